"""Piecewise polynomials: the form in which every basis of one covariate is evaluated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.terms.bases.base import CovariateSummary, Summary, TabledBasis, row_blocks

_MANY_ROWS = 2048
_CELLS_PER_BREAK = 32
_STRIDE = 32
"""Rows between the probes that bound the largest row norm."""


@dataclass(frozen=True, eq=False)
class Piecewise(TabledBasis):
    """Continuous functions that are polynomials between `breaks` and beyond each end.

    `table[r, i]` multiplies ((x - a) / unit)^r, where i breaks lie at or below x and a is the last of them, or
    the first break if there is none. Measuring from a break keeps the origin and units of x out of the table.
    """

    breaks: Floats
    unit: float
    table: Floats
    cyclic: bool = False

    @classmethod
    def with_linear_tails(cls, breaks: Floats, unit: float, inner: Floats, cyclic: bool = False) -> Self:
        """From the table of the pieces between the breaks, continued along the tangent at each end."""
        table = np.zeros((len(inner), len(breaks) + 1, inner.shape[2]))
        table[:, 1:-1] = inner
        table[:2, 0] = inner[:2, 0]
        degrees = np.arange(len(inner))
        powers = ((breaks[-1] - breaks[-2]) / unit) ** degrees
        table[0, -1] = powers @ inner[:, -1]
        table[1, -1] = (degrees[1:] * powers[:-1]) @ inner[1:, -1]
        return cls(breaks, unit, table, cyclic)

    @property
    def size(self) -> int:
        return int(self.table.shape[2])

    def transformed(self, by: Floats) -> Self:
        return replace(self, table=self.table @ by)

    def matrix(self, x: Floats) -> Floats:
        piece, offset = self._locate(x)
        # The design keeps columns contiguous, and a block is turned that way cheaply while it is in the cache.
        values = np.empty((len(piece), self.size), order="F")
        for rows in row_blocks(len(piece), self.size):
            pieces, offsets = piece[rows], offset[rows, None]
            block = self.table[-1].take(pieces, axis=0, mode="clip")
            for coefficients in self.table[-2::-1]:
                block *= offsets
                block += coefficients.take(pieces, axis=0, mode="clip")
            values[rows] = block
        return values

    def derivative(self, x: Floats, order: int = 1) -> Floats:
        table = np.polynomial.polynomial.polyder(self.table, order, 1 / self.unit)
        # The last break belongs to the piece before it, not to the straight tail.
        x, last = self._wrapped(x), self.breaks[-1]
        inside = np.where(x == last, np.nextafter(last, -np.inf), x)
        return replace(self, table=np.asarray(table, np.float64)).matrix(inside)

    def summary(self, x: Floats, counts: Floats | None = None) -> Summary:
        if len(x) < 100 * _STRIDE:
            return super().summary(x, counts)
        x = self._wrapped(x)
        if not (x[1:] >= x[:-1]).all():
            order = np.argsort(x)
            x, counts = x[order], None if counts is None else counts[order]
        sums = np.einsum("ri,rij->j", self._moments(x, counts, len(self.table)), self.table)
        return Summary(sums, self._largest_row_norm(x))

    def column_squares(self, sample: CovariateSummary) -> Floats:
        if self.cyclic or len(sample.points) < 100 * _STRIDE:
            return super().column_squares(sample)
        terms = len(self.table)
        moments = self._moments(sample.points, sample.counts, 2 * terms - 1)
        total = np.zeros(self.size)
        for degree, coefficients in enumerate(self.table):
            total += np.tensordot(moments[degree : degree + terms], coefficients * self.table)
        return total

    def _wrapped(self, x: Floats) -> Floats:
        x = np.ravel(x)
        if not self.cyclic:
            return x
        low, high = self.breaks[[0, -1]]
        return np.where((x < low) | (x > high), low + (x - low) % (high - low), x)

    def _anchors(self) -> Floats:
        return np.concatenate([self.breaks[:1], self.breaks])

    def _locate(self, x: Floats) -> tuple[Ints, Floats]:
        x = self._wrapped(x)
        piece = self.breaks.searchsorted(x, side="right") if len(x) < _MANY_ROWS else self._look_up(x)
        return piece, (x - self._anchors().take(piece)) / self.unit

    def _look_up(self, x: Floats) -> Ints:
        """By a table over an even grid of cells. Only a row whose cell holds a break needs a search."""
        count = _CELLS_PER_BREAK * len(self.breaks)
        density = count / (self.breaks[-1] - self.breaks[0])
        own, cells = (np.clip((at - self.breaks[0]) * density, 0, count).astype(np.intp) for at in (self.breaks, x))
        table = np.repeat(np.arange(len(own), dtype=np.int32), np.diff(own, prepend=-1))
        table[own] = -1
        piece = table.take(cells, mode="clip").astype(np.intp)
        unsure = np.flatnonzero(piece < 0)
        piece[unsure] = self.breaks.searchsorted(x[unsure], side="right")
        return np.asarray(piece)

    def _moments(self, ordered: Floats, counts: Floats | None, terms: int) -> Floats:
        """Sums over each piece of the first powers of the offset, from which any polynomial's sum follows."""
        edges = np.concatenate([[0], ordered.searchsorted(self.breaks), [len(ordered)]])
        lengths = np.diff(edges)
        offset = (ordered - np.repeat(self._anchors(), lengths)) / self.unit
        power = np.ones(len(ordered)) if counts is None else counts.copy()
        occupied = np.flatnonzero(lengths)
        moments = np.zeros((terms, len(lengths)))
        for moment in moments:
            moment[occupied] = np.add.reduceat(power, edges[occupied])
            power *= offset
        return moments

    def _largest_row_norm(self, ordered: Floats) -> float:
        """Exact, but skips each run of rows that a bound on the slope shows cannot hold the largest."""
        probes = np.append(ordered[::_STRIDE], ordered[-1])
        norms = np.abs(self.matrix(probes)).sum(axis=1)
        ends = np.concatenate([[min(ordered[0], self.breaks[0])], self.breaks, [max(ordered[-1], self.breaks[-1])]])
        degrees = np.arange(1, len(self.table))[:, None]
        slopes = degrees * np.abs(self.table[1:]).sum(axis=2) * (np.diff(ends) / self.unit) ** (degrees - 1)
        rise = slopes.sum(axis=0).max() * np.diff(probes) / self.unit
        open_runs = (norms[:-1] + norms[1:] + rise) / 2 > norms.max()
        candidates = ordered[np.repeat(open_runs, _STRIDE)[: len(ordered)]]
        return max(float(norms.max()), super().summary(candidates).largest_row_norm)
