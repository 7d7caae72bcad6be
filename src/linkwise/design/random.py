"""Random terms, once learnt. They hold no rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Floats, Ints, distinct
from linkwise.design.roles import as_written
from linkwise.design.rows import Rows
from linkwise.design.tangents import Tangent
from linkwise.formula.tree import Node


@dataclass(frozen=True, eq=False)
class GroupingFactor:
    """The combinations of some variables' levels that occur in the rows that carry weight."""

    nodes: tuple[Node, ...]
    """The first one's level changes most slowly."""
    levels: tuple[tuple[str, ...], ...]
    cells: Ints
    """The number of each combination among all that are possible, in order."""

    @property
    def size(self) -> int:
        return len(self.cells)

    def lookup(self, rows: Rows) -> Ints:
        """Each row's level, or -1 for one that the fit has not seen."""
        cells = cells_of(self.nodes, rows)
        if self.cells[-1] == self.size - 1:
            return np.where(cells < self.size, cells, -1)
        places = np.minimum(self.cells.searchsorted(cells), self.size - 1)
        return np.where(self.cells[places] == cells, places, -1)

    def partition(self, rows: Rows) -> Ints:
        """Numbers the groups of new rows from zero, whether or not the fit has seen them."""
        codes = np.zeros(rows.n_rows, dtype=np.intp)
        for node in self.nodes:
            factor = rows.scope.factor(node)
            codes = codes * (len(factor.levels) + 1)
            codes += factor.codes[rows.at]
            codes = distinct(codes + 1)[1]
        return codes

    def labels(self) -> dict[str, list[str]]:
        """The label of each level, by variable."""
        codes = np.unravel_index(self.cells, [len(levels) for levels in self.levels])
        each = zip(self.nodes, self.levels, codes, strict=True)
        return {as_written(node).label: [levels[at] for at in own.tolist()] for node, levels, own in each}


def cells_of(nodes: Sequence[Node], rows: Rows) -> Ints:
    """Each row's combination of levels, or -1 if one of them is new."""
    cells = rows.known_codes(nodes[0]).astype(np.intp)
    for node in nodes[1:]:
        codes = rows.known_codes(node)
        cells = np.where((codes < 0) | (cells < 0), -1, cells * len(rows.levels[node.label]) + codes)
    return cells


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Effects that vary by the levels of a factor, as normal variables with one covariance matrix.

    Its working columns have unit size, and are orthogonal if its effects may be correlated. So the units and the origin
    of a slope's variable play no part in the fit.
    """

    label: str
    """As it was written or, for a single effect among smooths, as mgcv has it."""
    factor: GroupingFactor
    groups: tuple[str, ...]
    """The factor's variables, in the order of its name."""
    names: tuple[str, ...]
    """Of its effects."""
    correlated: bool
    variables: tuple[Node, ...]
    """Those of its slopes."""
    effects: Callable[[Rows], Floats] | None
    """Gives the working columns, unless there is only an intercept."""
    to_reported: Floats
    """The effects of R's columns are this times the working ones."""
    predictor: int = 0
    prefix: str = ""
    suffix: str = ""

    @property
    def group(self) -> str:
        return ":".join(self.groups)

    @property
    def width(self) -> int:
        return len(self.names)

    def level_labels(self) -> list[str]:
        labels = self.factor.labels()
        return list(map(":".join, zip(*(labels[name] for name in self.groups), strict=True)))

    def component(self, *effects: int) -> str:
        """The name of one effect's SD, or of the correlation of two."""
        kind, names = "sd" if len(effects) == 1 else "cor", ", ".join(self.names[at] for at in effects)
        return f"{self.prefix}{kind}({names} | {self.group}){self.suffix}"

    def columns(self, rows: Rows) -> Floats:
        """The working columns, one in each row of the result."""
        if self.effects is not None:
            return self.effects(rows)
        return np.full((1, rows.n_rows), float(rows.keep) if isinstance(rows, Tangent) else 1.0)
