"""The columns of one smooth or one random effect, once learnt. They hold no data, so they can go to workers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.random import RandomTerm
from linkwise.design.rows import Rows
from linkwise.design.tangents import Tangent
from linkwise.formula.tree import Node
from linkwise.linalg.block import Slot
from linkwise.terms.bases import Basis
lazy from linkwise.terms.derivatives import times


@dataclass(frozen=True, eq=False)
class By:
    """What multiplies a smooth: a number, or whether a factor is at the level whose place is `level`."""

    node: Node
    level: int | None = None

    def values(self, rows: Rows) -> Floats:
        return rows.number(self.node) if self.level is None else (rows.codes(self.node) == self.level).astype(float)


@dataclass(frozen=True, eq=False)
class PenalisedTerm(ABC):
    label: str
    names: tuple[str, ...]
    covariates: tuple[Node, ...]
    by: By | None
    unit: float
    """The size of the numbers that multiply the columns. The working columns are divided by it."""
    penalties: Floats
    """The diagonal of one penalty in each row, over the working columns."""
    given: tuple[float | None, ...]
    """For each penalty, the smoothing parameter that the formula fixes."""

    @property
    def variables(self) -> tuple[Node, ...]:
        return self.covariates if self.by is None else (*self.covariates, self.by.node)

    @property
    def is_free(self) -> Bools:
        """The working columns that no penalty touches. They come last."""
        return np.asarray(~self.penalties.any(axis=0))

    @property
    def penalty_names(self) -> list[str]:
        count = len(self.penalties)
        return [self.label] if count == 1 else [f"{self.label}{place + 1}" for place in range(count)]

    @property
    @abstractmethod
    def is_coded(self) -> bool: ...

    @abstractmethod
    def build(self, rows: Rows) -> Floats | Slot: ...

    def slopes(self, rows: Tangent) -> Floats:
        """The derivative of dense columns."""
        raise NotImplementedError

    @abstractmethod
    def reported(self, working: Floats) -> Floats:
        """mgcv's coefficients from working ones, which lie along the first axis."""


@dataclass(frozen=True, eq=False)
class SmoothTerm(PenalisedTerm):
    basis: Basis
    rotation: Floats
    ranges: Floats
    """The least and greatest value of each covariate, one covariate in each row."""

    @property
    def is_coded(self) -> bool:
        return False

    def build(self, rows: Rows) -> Floats:
        x = covariate_values(rows, self.covariates)
        if self.by is None:
            return self.basis.matrix(x)
        by = self.by.values(rows)
        columns, used = np.zeros((rows.n_rows, self.basis.size)), np.flatnonzero(by)
        columns[used] = self.basis.matrix(x[used]) * (by[used, None] / self.unit)
        return columns

    def slopes(self, rows: Tangent) -> Floats:
        x, by = covariate_values(rows, self.covariates), self.by
        slopes = self.basis.slopes(x, np.column_stack([rows.slope(node) for node in self.covariates]))
        if by is None:
            return slopes
        slopes = times(slopes, by.values(rows)[:, None])
        if by.level is None:
            slopes += self.basis.matrix(x) * rows.slope(by.node)[:, None]
        return np.asarray(slopes / self.unit)

    def reported(self, working: Floats) -> Floats:
        return np.asarray(self.rotation @ working / self.unit)


@dataclass(frozen=True, eq=False)
class RandomSmooth(PenalisedTerm):
    """A random term of one effect as mgcv has it: a column for each level, under a ridge penalty."""

    random: RandomTerm

    @property
    def is_coded(self) -> bool:
        return True

    def build(self, rows: Rows) -> Slot:
        return self.slot(self.random.factor.lookup(rows), self.random.columns(rows))

    def slot(self, codes: Ints, columns: Floats) -> Slot:
        width, is_plain = self.random.factor.size, self.random.effects is None and bool((columns == 1).all())
        places = np.where(codes < 0, width, codes).astype(np.min_scalar_type(width))
        return Slot(width, places, None if is_plain else columns[0])

    def reported(self, working: Floats) -> Floats:
        return working / self.unit


def covariate_values(rows: Rows, nodes: Sequence[Node]) -> Floats:
    return rows.number(nodes[0]) if len(nodes) == 1 else np.column_stack([rows.number(node) for node in nodes])
