"""The columns of a model matrix: R's names for them, and the centred blocks that the solver works on.

Working columns are centred and scaled, with the dense ones first. They span the same space as R's columns, and
`expansion` maps coefficients back.
"""

import math
from bisect import bisect_right
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.design.pieces import AtomKey, Coding, Monomial, Piece, Pieces, pieces_of
from linkwise.design.rows import Rows
from linkwise.design.sample import Sample
from linkwise.design.tangents import Tangent
from linkwise.formula.model import Formula
from linkwise.formula.tree import Node
from linkwise.linalg.block import Block, Slot

_EPSILON = float(np.finfo(float).eps)
_GLANCE = 2048
_NONE: Mapping[str, Floats | Slot] = frozendict()


class ExtraTerm(Protocol):
    """A term that builds its own columns, such as a smooth. They follow the parametric ones, as they are."""

    @property
    def label(self) -> str: ...

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def is_coded(self) -> bool:
        """Whether `build` gives a Slot, and not a matrix."""

    def build(self, rows: Rows) -> Floats | Slot: ...

    def slopes(self, rows: Tangent) -> Floats: ...


class Layout:
    def __init__(self, formula: Formula, sample: Sample, extras: Sequence[ExtraTerm] = ()) -> None:
        self._found = found = pieces_of(formula, sample)
        self._atoms, names, terms = found.atoms, [*found.names], [*found.terms]
        self.term_labels = [*found.labels, *(extra.label for extra in extras)]
        self.n_parametric = len(names)
        parts: list[tuple[Piece | ExtraTerm, list[int], bool]] = [
            (piece, piece.columns, bool(piece.codings) and len(piece.columns) > 1) for piece in found.pieces
        ]
        for place, extra in enumerate(extras, len(formula.terms)):
            parts.append((extra, list(range(len(names), len(names) + len(extra.names))), extra.is_coded))
            names += extra.names
            terms += [place] * len(extra.names)
        limits.COEFFICIENTS.check(len(names))
        self.names = tuple(names)
        self.terms: Ints = np.array(terms, dtype=np.intp)
        """For each of R's columns, the place of its term in `term_labels`, or -1 for the intercept."""
        # The widest factor goes last, where the Cholesky factorisation can eliminate it.
        parts.sort(key=lambda part: len(part[1]) if part[2] else 0)
        self._dense = [part for part, _, is_coded in parts if not is_coded]
        self._coded = [part for part, _, is_coded in parts if is_coded]
        self.n_coded = len(self._coded)
        self.n_dense = sum(len(columns) for _, columns, is_coded in parts if not is_coded)
        self.places: Ints = np.array([column for _, columns, _ in parts for column in columns]).argsort()
        """The working column of each of R's columns."""
        self.pieces = found.pieces
        self._standard, self._noise = _standardisation(found, sample)

    def reported(self, rows: Rows, built: Mapping[str, Floats | Slot] = _NONE) -> Floats:
        """R's columns for these rows."""
        return self._block(rows, dict.fromkeys(self._standard, (0.0, 1.0)), built).expanded()[:, self.places]

    def block(self, rows: Rows, built: Mapping[str, Floats | Slot] = _NONE) -> Block:
        """`built` stands in for the columns of some extra terms, by label."""
        block = self._block(rows, self._standard, built)
        if not isinstance(rows, Tangent):
            return block
        dense, slots = block.parts
        slopes = np.column_stack([dense[:, :0], *(self._slopes(rows, part, built) for part in self._dense)])
        # A random term's columns follow the tangent by themselves.
        moved = [
            slot._replace(
                values=rows.moved(1.0 if slot.values is None else slot.values, self._slopes(rows, part, built))
            )
            if isinstance(part, Piece)
            else slot
            for slot, part in zip(slots, self._coded, strict=True)
        ]
        return Block(rows.moved(dense, slopes), moved)

    def _slopes(self, rows: Tangent, part: Piece | ExtraTerm, built: Container[str]) -> Floats:
        if not isinstance(part, Piece):
            return np.zeros((rows.n_rows, len(part.names))) if part.label in built else part.slopes(rows)
        values, slopes = [], []
        for key, power in part.monomial.items():
            node, (centre, scale) = self._atoms[key], self._standard[key]
            values += [(rows.number(node, key[1]) - centre) * scale] * power
            slopes += [rows.slope(node, key[1]) * scale] * power
        total = rows.product(values, slopes)
        return np.where(_cells(rows, part.codings) < len(part.columns), total, 0.0) if part.codings else total

    def _block(
        self, rows: Rows, standard: dict[AtomKey, tuple[float, float]], built: Mapping[str, Floats | Slot]
    ) -> Block:
        atoms: dict[AtomKey, Floats] = {}

        def standardised(key: AtomKey, out: Floats | None = None) -> Floats:
            centre, scale = standard[key]
            atoms[key] = np.subtract(rows.number(self._atoms[key], key[1]), centre, out=out)
            atoms[key] *= scale
            return atoms[key]

        def values(monomial: Monomial) -> Floats | None:
            whole = None
            for key, power in monomial.items():
                atom = atoms[key] if key in atoms else standardised(key)
                atom = atom if power == 1 else atom**power
                whole = atom if whole is None else whole * atom
            return whole

        def extra(term: ExtraTerm) -> Floats | Slot:
            return built[term.label] if term.label in built else term.build(rows)

        dense, at = np.empty((self.n_dense, rows.n_rows)), 0
        for part in self._dense:
            if not isinstance(part, Piece):
                dense[at : at + len(part.names)] = np.asarray(extra(part)).T
                at += len(part.names)
                continue
            if not part.codings and sum(part.monomial.values()) == 1:
                standardised(next(iter(part.monomial)), out=dense[at])
            else:
                dense[at] = 1.0 if (column := values(part.monomial)) is None else column
                if part.codings:
                    dense[at] *= _cells(rows, part.codings) == 0
            at += 1
        slots = []
        for part in self._coded:
            slot = (
                Slot(len(part.columns), _cells(rows, part.codings), values(part.monomial))
                if isinstance(part, Piece)
                else extra(part)
            )
            assert isinstance(slot, Slot)
            slots.append(slot)
        return Block(dense.T, slots)

    def expansion(self) -> Block:
        """R's coefficients are these rows times the working ones, by the binomial theorem."""
        size = len(self.names)
        dense, starts, slots = np.zeros((size, self.n_dense)), [self.n_dense], []
        for part in self._coded:
            width = len(part.columns if isinstance(part, Piece) else part.names)
            slots.append((width, np.full(size, width), np.zeros(size)))
            starts.append(starts[-1] + width)
        for rows, columns, factor in self._expansion_entries():
            if not slots or (at := bisect_right(starts, np.max(columns)) - 1) < 0:
                dense[rows, columns] = factor
            else:
                _, codes, values = slots[at]
                codes[rows], values[rows] = columns - starts[at], factor
        return Block(dense, [Slot(*parts) for parts in slots])

    def _expansion_entries(self) -> Iterator[tuple[Any, Any, float]]:
        """Rows, their working columns, which all lie in one term, and the value there."""
        for term in range(len(self._found.labels), len(self.term_labels)):
            if (own := np.flatnonzero(self.terms == term)).size:
                yield own, self.places[own], 1.0
        for piece, target, powers in self._found.lowerings:
            factor = 1.0
            for key, power, kept in powers:
                centre, scale = self._standard[key]
                # Products overflow quietly, where ** would raise.
                factor *= math.prod([-centre * scale] * (power - kept) + [scale] * kept, start=math.comb(power, kept))
            if piece.codings:
                yield target.columns, self.places[piece.columns], factor
            else:
                yield target.columns[0], self.places[piece.columns[0]], factor

    def noise(self) -> Floats:
        """The rounding error that each working column inherits from the data, relative to its size."""
        noise = np.full(len(self.names), _EPSILON)
        for piece in self.pieces:
            noise[self.places[piece.columns]] += sum(self._noise[key] * power for key, power in piece.monomial.items())
        return noise

    @property
    def is_noisy(self) -> bool:
        return max(self._noise.values(), default=0.0) > 1e-6


def _cells(rows: Rows, codings: tuple[Coding, ...]) -> Ints:
    """Each row's column among those of the crossed factors, or their number if it has none."""
    width = math.prod(coding.width for coding in codings)
    cells, stride = None, 1
    for node, skip, size in codings:
        lookup = np.arange(-skip, size, dtype=np.int32) * stride
        lookup[:skip] = width
        if len(codings) == 1:
            return np.asarray(lookup.astype(np.min_scalar_type(width)).take(rows.codes(node)))
        cells = lookup.take(rows.codes(node)) if cells is None else cells + lookup.take(rows.codes(node))
        stride *= size
    assert cells is not None
    return np.asarray(np.minimum(cells, width), dtype=np.min_scalar_type(width))


def _standardisation(found: Pieces, sample: Sample) -> tuple[dict[AtomKey, tuple[float, float]], dict[AtomKey, float]]:
    """Each atom's centre and scale, and its noise."""
    glances = [glance for glance in sample.each(partial(_glance, found.atoms)) if glance]
    if len(glances) > 1:
        lows, middles, highs = np.transpose(glances)
        glances = [np.column_stack([lows.min(axis=1), middles.mean(axis=1), highs.max(axis=1)]).tolist()]
    standard, noise = {}, {}
    for key, (low, middle, high) in zip(found.atoms, *glances, strict=True):
        centre, size = 0.0 if key in found.unshiftable else middle, max(-low, high)
        spread = max(high - centre, centre - low) / 2
        if spread <= 64 * _EPSILON * size:
            spread = size or 1.0
        standard[key], noise[key] = (centre, 1 / spread), _EPSILON * size / spread
    return standard, noise


def _glance(atoms: dict[AtomKey, Node], rows: Rows) -> list[Sequence[float]]:
    """The least, middle and greatest value of each atom. Only their rough size matters, so some rows will do."""
    if not rows.n_rows or not atoms:
        return []
    stride = rows.n_rows // _GLANCE | 1
    few = rows if stride == 1 else Rows(rows.scope, rows.positions[::stride], rows.levels)
    values = np.array([few.number(node, key[1]) for key, node in atoms.items()])
    values.sort()
    summary: list[Sequence[float]] = values.take([0, few.n_rows // 2, -1], axis=1).tolist()
    for at, (key, node) in enumerate(atoms.items() if stride > 1 else ()):
        if summary[at][0] == summary[at][2]:
            whole = rows.number(node, key[1])
            summary[at] = float(whole.min()), summary[at][1], float(whole.max())
    return summary
