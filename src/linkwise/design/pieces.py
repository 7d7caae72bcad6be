"""Splits a formula's terms into pieces: a product of numbers, crossed with the levels of some factors."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, TypeAlias

from linkwise import limits
from linkwise.design.roles import spoken
from linkwise.design.sample import Sample
from linkwise.errors import DataError
from linkwise.formula.model import Formula, Term, term_label
from linkwise.formula.tree import Call, Chain, Constant, Group, Node
from linkwise.terms.polynomials import RawPolynomial

AtomKey: TypeAlias = tuple[str, int | None]
Monomial: TypeAlias = dict[AtomKey, int]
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


class Pieces:
    """The pieces of a formula's parametric terms, and the names that R gives their columns."""

    def __init__(self, formula: Formula, sample: Sample) -> None:
        self._sample = sample
        self.atoms: dict[AtomKey, Node] = {}
        self.names = ["(Intercept)"] if formula.intercept else []
        self.pieces = [Piece(-1, {}, (), [0])] if formula.intercept else []
        coded = list(zip(formula.terms, _codings(formula, sample), strict=True))
        widths = [
            math.prod(
                codings[node.label].width if node.label in codings else len(sample.suffixes.get(node.label, "1"))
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

    def _add(self, place: int, term: Term, codings: dict[str, Coding]) -> None:
        choices: list[list[tuple[str, Monomial | None]]] = []
        for node in term:
            if coding := codings.get(node.label):
                choices.append([(node.label + level, None) for level in self._sample.levels[node.label][coding.skip :]])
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
        suffixes = self._sample.suffixes.get(node.label)
        if suffixes is None:
            is_protected = isinstance(node, Call) and node.function == "I"
            yield node.label, self._monomial(node.children[0]) if is_protected else self._atom(node)
        elif isinstance(self._sample.learnt.transforms.get(node.label), RawPolynomial):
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


def _codings(formula: Formula, sample: Sample) -> Iterator[dict[str, Coding]]:
    """A factor gets contrasts where the term without it is already in the model (Chambers & Hastie 1992, 2.4.1)."""
    earlier: list[set[str]] = []
    needs_constant = not formula.intercept
    for term in formula.terms:
        labels, codings = {node.label for node in term}, {}
        for node in term:
            if (levels := sample.levels.get(node.label)) is None:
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
