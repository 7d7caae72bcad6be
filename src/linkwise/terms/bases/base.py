"""What every basis is learnt from, and what it offers once learnt."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import DataError, FormulaError, MethodError
from linkwise.limits import BASIS

BLOCK_CELLS = 1 << 15
"""Values in one block of rows, few enough for its temporaries to stay in the cache."""


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    step = max(BLOCK_CELLS // width, 16)
    return (slice(start, start + step) for start in range(0, rows, step))


@dataclass(frozen=True, eq=False)
class CovariateSummary:
    """The sorted distinct values of a covariate, or the distinct rows of several, and how often each occurs."""

    points: Floats
    counts: Floats

    @classmethod
    def of(cls, x: Floats, counts: Floats | None = None) -> Self:
        """From finite values, shaped (rows,) or (rows, covariates), each row taken `counts` times."""
        order = None
        if x.ndim > 1 and x.shape[1] > 1:
            ordered = x[order := np.lexsort(x.T[::-1])]
            changes = (ordered[1:] != ordered[:-1]).any(axis=1)
        else:
            ordered = np.sort(x, axis=None) if counts is None else x.ravel()[order := np.argsort(x, axis=None)]
            changes = ordered[1:] != ordered[:-1]
        ordered = ordered.astype(np.float64, copy=False)
        each = np.ones(len(x)) if counts is None else counts[order]
        if changes.all():
            return cls(ordered, each)
        starts = np.flatnonzero(np.concatenate([[True], changes]))
        return cls(ordered[starts], np.add.reduceat(each, starts))

    @classmethod
    def merged(cls, chunks: Sequence[Self]) -> Self:
        if len(chunks) == 1:
            return chunks[0]
        return cls.of(np.concatenate([c.points for c in chunks]), np.concatenate([c.counts for c in chunks]))

    def thinned(self, most: int) -> Self:
        """Evenly spaced points, the ends among them, each with the counts of those that it stands for."""
        if len(self.points) <= most:
            return self
        kept = np.linspace(0, len(self.points) - 1, most).round().astype(np.intp)
        return replace(self, points=self.points[kept], counts=np.add.reduceat(self.counts, kept))

    @property
    def ranges(self) -> Floats:
        """The least and greatest value of each covariate, one covariate in each row."""
        if self.points.ndim == 1:
            return self.points[None, [0, -1]]
        return np.column_stack([self.points.min(axis=0), self.points.max(axis=0)])

    @property
    def dimension(self) -> int:
        return 1 if self.points.ndim == 1 else int(self.points.shape[1])


@dataclass(frozen=True, eq=False)
class Spec:
    """What the user asked of one smooth or one margin. None and () stand for mgcv's defaults."""

    label: str
    bs: str | None = None
    k: int | None = None
    m: tuple[int, ...] = ()
    knots: Floats | None = None
    fixed: bool = False

    def size(self, default: int, least: int) -> int:
        """The number of basis functions. As in mgcv, a k below the least possible is raised to it."""
        size = max(default if self.k is None else self.k, least)
        BASIS.check(size, self.label)
        return size

    def require_distinct(self, found: int, size: int, least: int) -> None:
        if found >= size:
            return
        remedy = f"Set k={found} or less." if found >= least else "Enter it as a linear term or a factor instead."
        raise DataError(f"{self.label} has k={size}, but its data have only {found} distinct values. {remedy}")

    def increasing_knots(self) -> Floats | None:
        if self.knots is None:
            return None
        knots = np.sort(np.ravel(self.knots)).astype(np.float64)
        if not (np.isfinite(knots).all() and (np.diff(knots) > 0).all()):
            raise FormulaError(f"The knots of {self.label} must be finite and all different.")
        return knots

    def require_covered(self, sample: CovariateSummary, low: float, high: float) -> None:
        least, most = sample.points[[0, -1]]
        if least < low or most > high:
            raise DataError(
                f"The knots of {self.label} cover {low:.10g} to {high:.10g}, but its data run from {least:.10g} "
                f"to {most:.10g}. Widen the knots."
            )


@dataclass(frozen=True, eq=False)
class Summary:
    """What the constraint and the penalty's scale need of a model matrix. Chunks combine with `+`."""

    column_sums: Floats
    largest_row_norm: float

    def __add__(self, other: Summary) -> Summary:
        return Summary(self.column_sums + other.column_sums, max(self.largest_row_norm, other.largest_row_norm))


class Basis(ABC):
    """Functions of x, which is shaped (rows,) for one covariate and (rows, covariates) for more."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def matrix(self, x: Floats) -> Floats:
        """The value of each function at each row."""

    @abstractmethod
    def reflected(self, mirror: Floats) -> Basis:
        """The basis times all but the first column of I - mirror mirror'."""

    def derivative(self, x: Floats, order: int = 1) -> Floats:
        raise MethodError("Only a smooth of one covariate has a derivative. Ask for slopes in one covariate instead.")

    def slopes(self, x: Floats, change: Floats) -> Floats:
        """The rate of change of `matrix(x)`, given that of each covariate in a column of `change`."""
        return self.derivative(x) * change

    def summary(self, x: Floats, counts: Floats | None = None) -> Summary:
        """The summary of `matrix(x)`, with each row taken `counts` times, without holding that matrix."""
        total = Summary(np.zeros(self.size), 0.0)
        for rows in row_blocks(len(x), self.size // 8 + 1):
            block = self.matrix(x[rows])
            sums = block.sum(axis=0) if counts is None else counts[rows] @ block
            total += Summary(sums, float(np.abs(block).sum(axis=1).max()))
        return total


class TabledBasis(Basis):
    """A basis that is linear in small tables of its own, so that it is reparameterised at no cost per row."""

    @abstractmethod
    def transformed(self, by: Floats) -> Self:
        """The basis whose matrix is this one's times `by`."""

    def reflected(self, mirror: Floats) -> Self:
        return self.transformed(reflection(mirror))

    def column_squares(self, sample: CovariateSummary) -> Floats:
        """The sum of squares of each column of the model matrix."""
        total = np.zeros(self.size)
        for rows in row_blocks(len(sample.points), self.size):
            total += sample.counts[rows] @ self.matrix(sample.points[rows]) ** 2
        return total


def householder(vector: Floats, pivot: int) -> Floats:
    """The v for which I - v v' is orthogonal and maps `vector` on to the axis `pivot`."""
    mirror = vector / np.linalg.norm(vector)
    # Evenly spaced knots make the pivot zero, and rounding must not then choose between the two reflections.
    mirror[pivot] += 1.0 if mirror[pivot] > -1e-8 else -1.0
    return mirror / float(np.sqrt(abs(mirror[pivot])))


def reflection(mirror: Floats) -> Floats:
    return np.eye(len(mirror))[:, 1:] - np.outer(mirror, mirror[1:])


@dataclass(frozen=True, eq=False)
class Penalty:
    matrix: Floats
    rank: int

    def transformed(self, by: Floats) -> Self:
        """For the basis times `by`. A constraint that drops a direction costs rank only when the rank is full."""
        matrix = by.T @ self.matrix @ by
        return replace(self, matrix=(matrix + matrix.T) / 2, rank=min(self.rank, len(matrix)))


@dataclass(frozen=True, eq=False)
class Smooth:
    """A basis and its penalties. `null_dimension` counts the functions that no penalty touches."""

    basis: Basis
    penalties: tuple[Penalty, ...]
    null_dimension: int
    needs_centring: bool = True


@dataclass(frozen=True, eq=False)
class Spline:
    """A basis with one penalty, as a registered builder returns it. A `cardinal` one has values as parameters."""

    basis: TabledBasis
    penalty: Penalty
    cardinal: bool = False
    needs_centring: bool = True

    def transformed(self, by: Floats) -> Self:
        return replace(self, basis=self.basis.transformed(by), penalty=self.penalty.transformed(by))

    def smooth(self, fixed: bool) -> Smooth:
        if fixed:
            return Smooth(self.basis, (), self.basis.size, self.needs_centring)
        return Smooth(self.basis, (self.penalty,), self.basis.size - self.penalty.rank, self.needs_centring)
