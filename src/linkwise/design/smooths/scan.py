"""What smooths learn from the rows that carry weight, as small summaries of each partition."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.responses import ResponseReader
from linkwise.design.rows import Rows
from linkwise.design.sample import Sample
from linkwise.design.smooths.terms import covariate_values
from linkwise.errors import DataError
from linkwise.formula.tree import Node
from linkwise.linalg.threads import parallel_map
from linkwise.terms import bases

MOST_POINTS = 1_000_000
"""Streamed data with more rows than this place their knots among so many evenly spaced order statistics."""
_QR_ROWS = 4096


class WeightyRows:
    def __init__(self, sample: Sample, reader: ResponseReader) -> None:
        self.sample, self._reader = sample, reader
        self._share = 1.0 if sample.in_memory else min(MOST_POINTS / sample.n_rows, 1.0)

    def each[Result](self, task: Callable[[Rows, Floats | None], Result]) -> list[Result]:
        """task(rows, frequency) for each partition that has any such rows."""
        results = [result for part in self.sample.each(partial(_on_weighty, self._reader, task)) for result in part]
        if not results:
            raise DataError("Every row has a weight, frequency or number of trials of zero. Give some that do not.")
        return results

    def distinct(self, margins: Sequence[Sequence[Node]]) -> list[bases.CovariateSummary]:
        """The distinct values of each of these sets of covariates."""
        parts = self.each(partial(_distinct, margins, self._share))
        return [bases.CovariateSummary.merged(samples) for samples in zip(*parts, strict=True)]

    def summary(
        self, basis: bases.Basis, nodes: Sequence[Node], margins: Sequence[bases.CovariateSummary]
    ) -> bases.Summary:
        if len(margins) == 1 and self._share == 1:
            return basis.summary(margins[0].points, margins[0].counts)
        return reduce(add, self.each(partial(_summary, basis, nodes)))

    def range(self, node: Node) -> tuple[float, float]:
        lows, highs = zip(*self.each(partial(_range, node)), strict=True)
        return min(lows), max(highs)

    def levels(self, factor: Node) -> list[int]:
        """The places of those that occur."""
        return sorted({code for codes in self.each(partial(_codes, factor)) for code in codes})

    @cached_property
    def n_observations(self) -> float:
        return sum(self.each(_n_observations))

    def is_ordered(self, factor: Node) -> bool:
        return all(self.each(partial(_is_ordered, factor)))

    def mass(self) -> float:
        return sum(self.each(partial(_mass, self._reader)))

    def triangle(self, columns: Callable[[Rows], Floats]) -> Floats:
        """The R of a QR decomposition of some columns."""
        return _triangle_of(np.vstack(self.each(partial(_triangle, columns))))


def _on_weighty[Result](
    reader: ResponseReader, task: Callable[[Rows, Floats | None], Result], rows: Rows
) -> list[Result]:
    frequency = None
    if reader.counts or reader.roles.weights is not None or reader.roles.frequency is not None:
        response = reader.read(rows)
        frequency = response.frequency
        if response.mass is not None and not response.mass.all():
            kept = response.mass > 0
            rows = Rows(rows.scope, rows.positions[kept], rows.levels)
            frequency = None if frequency is None else frequency[kept]
    return [task(rows, frequency)] if rows.n_rows else []


def _distinct(
    margins: Sequence[Sequence[Node]], share: float, rows: Rows, counts: Floats | None
) -> list[bases.CovariateSummary]:
    def distinct(x: Floats) -> bases.CovariateSummary:
        sample = bases.CovariateSummary.of(x, counts)
        return sample if share == 1 else sample.thinned(max(int(share * len(x)), 2000))

    values = [covariate_values(rows, nodes) for nodes in margins]
    return list(parallel_map(distinct, values) if rows.n_rows > 50_000 else map(distinct, values))


def _summary(basis: bases.Basis, nodes: Sequence[Node], rows: Rows, counts: Floats | None) -> bases.Summary:
    return basis.summary(covariate_values(rows, nodes), counts)


def _is_ordered(factor: Node, rows: Rows, _: Floats | None) -> bool:
    return rows.scope.factor(factor).ordered


def _mass(reader: ResponseReader, rows: Rows, _: Floats | None) -> float:
    mass = reader.read(rows).mass
    return rows.n_rows if mass is None else float(mass.sum())


def _range(node: Node, rows: Rows, _: Floats | None) -> tuple[float, float]:
    values = rows.number(node)
    return float(values.min()), float(values.max())


def _codes(factor: Node, rows: Rows, _: Floats | None) -> list[int]:
    return list(np.unique(rows.codes(factor)).tolist())


def _n_observations(rows: Rows, counts: Floats | None) -> float:
    return rows.n_rows if counts is None else float(counts.sum())


def _triangle(columns: Callable[[Rows], Floats], rows: Rows, counts: Floats | None) -> Floats:
    parts: list[Floats] = []
    for start in range(0, rows.n_rows, _QR_ROWS):
        block = columns(rows.part(start, start + _QR_ROWS))
        if counts is not None:
            block = block * np.sqrt(counts[start : start + _QR_ROWS, None])
        parts = [_triangle_of(np.vstack([*parts, block]))]
    return parts[0]


def _triangle_of(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"), dtype=float)
