"""The columns of one smooth or one random effect, once learnt. They hold no data, so they can go to workers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.roles import as_written
from linkwise.design.rows import Rows
from linkwise.formula.tree import Node
from linkwise.linalg.block import Slot
from linkwise.terms.bases import Basis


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

    def reported(self, working: Floats) -> Floats:
        return np.asarray(self.rotation @ working / self.unit)


@dataclass(frozen=True, eq=False)
class Grouping:
    """The crossed factors of a random effect, and the numbers whose slope it is."""

    factors: tuple[Node, ...]
    slopes: tuple[Node, ...]

    @property
    def names(self) -> list[str]:
        return [as_written(node).label for node in self.factors]

    def cells(self, rows: Rows) -> Ints:
        """Each row's combination of levels, the first factor's changing fastest, or -1 if one is new."""
        cells = np.zeros(rows.n_rows, dtype=np.int64)
        for node in reversed(self.factors):
            codes = rows.known_codes(node)
            cells = np.where((codes < 0) | (cells < 0), -1, cells * len(rows.levels[node.label]) + codes)
        return cells

    def labels(self, cells: Ints, levels: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        each = [levels[node.label] for node in self.factors]
        codes = np.unravel_index(cells, [len(names) for names in each], order="F")
        return {name: [names[at] for at in part] for name, names, part in zip(self.names, each, codes, strict=True)}

    def values(self, rows: Rows, by: By | None) -> Floats | None:
        parts = [*map(rows.number, self.slopes), *([] if by is None else [by.values(rows)])]
        return np.prod(parts, axis=0) if parts else None


@dataclass(frozen=True, eq=False)
class RandomTerm(PenalisedTerm):
    grouping: Grouping
    cells: Ints
    """Those that occur in the data, sorted. Each has a column."""

    @property
    def is_coded(self) -> bool:
        return True

    def places(self, rows: Rows) -> Ints:
        """Each row's column, or the number of columns if its group is new."""
        cells, width = self.grouping.cells(rows), len(self.cells)
        places = np.minimum(self.cells.searchsorted(cells), width - 1)
        return np.where(self.cells[places] == cells, places, width).astype(np.min_scalar_type(width))

    def build(self, rows: Rows) -> Slot:
        values = self.grouping.values(rows, self.by)
        return Slot(len(self.cells), self.places(rows), None if values is None else values / self.unit)

    def reported(self, working: Floats) -> Floats:
        return working / self.unit

    @property
    def sd_name(self) -> str:
        """As lw.glmm names it."""
        effect = ":".join(node.label for node in self.grouping.slopes) or "Intercept"
        own = f"s({','.join(as_written(node).label for node in self.covariates)})"
        return f"sd({effect} | {':'.join(self.grouping.names)}){self.label.removeprefix(own) if self.by else ''}"


def covariate_values(rows: Rows, nodes: Sequence[Node]) -> Floats:
    return rows.number(nodes[0]) if len(nodes) == 1 else np.column_stack([rows.number(node) for node in nodes])
