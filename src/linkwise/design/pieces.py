"""Splits a formula's terms into pieces: a product of numbers, crossed with the levels of some factors."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from linkwise import limits
from linkwise.design.roles import spoken
from linkwise.design.sample import Sample
from linkwise.errors import DataError
from linkwise.formula.model import Formula, Term, term_label
from linkwise.formula.tree import Call, Chain, Constant, Group, Node
from linkwise.terms.polynomials import RawPolynomial

type AtomKey = tuple[str, int | None]
type Monomial = dict[AtomKey, int]
"""The power of each numeric column: a variable's label, and which of its columns if it has several."""


class Coding(NamedTuple):
    """A factor in a term. Treatment contrasts `skip` its first level."""

    node: Node
    skip: int
    width: int


class Piece(NamedTuple):
    term: int
    """The place of its term in the formula, or -1 for the intercept."""
    monomial: Monomial
    codings: tuple[Coding, ...]
    columns: list[int]
    """The places of its columns in R's order, the first factor's level changing fastest."""


class Lowering(NamedTuple):
    """One term of the binomial expansion of a centred `piece`: a multiple of `target`."""

    piece: Piece
    target: Piece
    powers: list[tuple[AtomKey, int, int]]
    """Each atom, its power in the piece, and its power in the target."""


class _Shape(NamedTuple):
    """What the data make of a variable."""

    levels: tuple[str, ...] | None
    suffixes: tuple[str, ...] | None
    is_raw_polynomial: bool


def pieces_of(formula: Formula, sample: Sample) -> Pieces:
    levels, suffixes, transforms = sample.levels, sample.suffixes, sample.learnt.transforms
    labels = (node.label for node in formula.variables)
    shapes = (_Shape(levels.get(at), suffixes.get(at), isinstance(transforms.get(at), RawPolynomial)) for at in labels)
    return _pieces(formula, tuple(shapes))


@lru_cache(maxsize=32)
def _pieces(formula: Formula, shapes: tuple[_Shape, ...]) -> Pieces:
    """Simulations and resampling fit one formula again and again."""
    return Pieces(formula, {node.label: shape for node, shape in zip(formula.variables, shapes, strict=True)})


class Pieces:
    """The pieces of a formula's parametric terms, and the names that R gives their columns. Fits share one."""

    def __init__(self, formula: Formula, shapes: dict[str, _Shape]) -> None:
        self._shapes = shapes
        self.atoms: dict[AtomKey, Node] = {}
        self.names = ["(Intercept)"] if formula.intercept else []
        self.pieces = [Piece(-1, {}, (), [0])] if formula.intercept else []
        coded = list(zip(formula.terms, _codings(formula, shapes), strict=True))
        widths = [
            math.prod(
                codings[node.label].width if node.label in codings else len(shapes[node.label].suffixes or "1")
                for node in term
            )
            for term, codings in coded
        ]
        if (total := sum(widths) + formula.intercept) > limits.COEFFICIENTS.most:
            widest = max(widths)
            limits.COEFFICIENTS.check(
                min(total, 10**30), f"{term_label(formula.terms[widths.index(widest)])} has {widest:,}"
            )
        for place, (term, codings) in enumerate(coded):
            self._add(place, term, codings)
        self.labels = [term_label(term) for term in formula.terms]
        self.terms = [term for _, term in sorted((at, piece.term) for piece in self.pieces for at in piece.columns)]
        """The term of each column."""
        self.unshiftable = _unshiftable(self.pieces)
        """The atoms that cannot be centred, as no earlier columns could absorb the shift."""
        self.lowerings = list(_lowerings(self.pieces, self.unshiftable))

    def _add(self, place: int, term: Term, codings: dict[str, Coding]) -> None:
        choices: list[list[tuple[str, Monomial | None]]] = []
        for node in term:
            if coding := codings.get(node.label):
                levels = self._shapes[node.label].levels or ()
                choices.append([(node.label + level, None) for level in levels[coding.skip :]])
            else:
                choices.append(list(self._numeric_columns(node)))
        pieces: dict[tuple[str, ...], Piece] = {}
        for backwards in product(*reversed(choices)):
            key = tuple(name for name, monomial in backwards if monomial is not None)
            if key not in pieces:
                whole = _product([monomial for _, monomial in backwards if monomial is not None])
                pieces[key] = Piece(place, whole, tuple(codings.values()), [])
            pieces[key].columns.append(len(self.names))
            self.names.append(":".join(name for name, _ in reversed(backwards)))
        self.pieces += pieces.values()

    def _numeric_columns(self, node: Node) -> Iterator[tuple[str, Monomial]]:
        _, suffixes, is_raw_polynomial = self._shapes[node.label]
        if suffixes is None:
            is_protected = isinstance(node, Call) and node.function == "I"
            yield node.label, self._monomial(node.children[0]) if is_protected else self._atom(node)
        elif is_raw_polynomial:
            (key,) = self._atom(node.children[0])
            yield from ((node.label + suffix, {key: power}) for power, suffix in enumerate(suffixes, 1))
        else:
            yield from ((node.label + suffix, self._atom(node, column)) for column, suffix in enumerate(suffixes))

    def _atom(self, node: Node, column: int | None = None) -> Monomial:
        self.atoms[node.label, column] = node
        return {(node.label, column): 1}

    def _monomial(self, node: Node) -> Monomial:
        """Sees through I(x^2) and I(x * z), so that x can be centred before rounding spoils its powers."""
        match node:
            case Group(inner=inner):
                return self._monomial(inner)
            case Chain(operators=("^",), operands=(base, Constant(value=float(power)))) if (
                power.is_integer() and 1 <= power <= limits.DEGREE.most
            ):
                return {key: exponent * int(power) for key, exponent in self._monomial(base).items()}
            case Chain() if set(node.operators) == {"*"} and all(part.names for part in node.operands):
                return _product([self._monomial(part) for part in node.operands])
        return self._atom(node)


def _product(monomials: list[Monomial]) -> Monomial:
    whole: Monomial = {}
    for monomial in monomials:
        for key, power in monomial.items():
            whole[key] = whole.get(key, 0) + power
    return whole


def _key(piece: Piece, monomial: Monomial) -> tuple[object, ...]:
    codings = tuple((coding.node.label, coding.skip) for coding in piece.codings)
    return codings, frozenset(item for item in monomial.items() if item[1])


def _unshiftable(pieces: list[Piece]) -> set[AtomKey]:
    seen: set[tuple[object, ...]] = set()
    found: set[AtomKey] = set()
    for piece in pieces:
        powers = piece.monomial
        found.update(key for key, power in powers.items() if _key(piece, powers | {key: power - 1}) not in seen)
        seen.add(_key(piece, powers))
    return found


def _lowerings(pieces: list[Piece], unshiftable: set[AtomKey]) -> Iterator[Lowering]:
    by_key = {_key(piece, piece.monomial): piece for piece in reversed(pieces)}
    for piece in pieces:
        powers = piece.monomial
        for kept in product(*([power] if key in unshiftable else range(power + 1) for key, power in powers.items())):
            lower = dict(zip(powers, kept, strict=True))
            target = piece if lower == powers else by_key[_key(piece, lower)]
            yield Lowering(piece, target, [(key, power, lower[key]) for key, power in powers.items()])


def _codings(formula: Formula, shapes: dict[str, _Shape]) -> Iterator[dict[str, Coding]]:
    """A factor gets contrasts where the term without it is already in the model (Chambers & Hastie 1992, 2.4.1)."""
    earlier: list[set[str]] = []
    needs_constant = not formula.intercept
    for term in formula.terms:
        labels, codings = {node.label for node in term}, {}
        for node in term:
            if (levels := shapes[node.label].levels) is None:
                continue
            if len(levels) < 2:
                raise DataError(
                    f"{spoken(node)} has only the level '{levels[0]}' in the rows used, "
                    "so it has no effect to estimate. Remove it from the formula."
                )
            rest = labels - {node.label}
            skip = int((not rest or any(rest <= other for other in earlier)) and not needs_constant)
            codings[node.label], needs_constant = Coding(node, skip, len(levels) - skip), False
        earlier.append(labels)
        yield codings
