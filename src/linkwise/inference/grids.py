"""The rows at which effects are evaluated: a reference grid (Searle, Speed & Milliken 1980), or the data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame, as_frame
from linkwise.design.rows import Rows
from linkwise.errors import DataError, OptionError, suggestion
from linkwise.fitted.base import FittedModel
from linkwise.formula.tree import Call, Name, Node
from linkwise.terms.values import merged_levels, used_levels

_LABELLING = ("factor", "as.factor", "relevel", "ordered", "interaction")
_FEW = 2


class Variable(NamedTuple):
    """A column that the model reads."""

    typical: Column
    """Every value of a categorical or two-valued column, or else the mean."""
    is_categorical: bool
    low: float = math.nan
    high: float = math.nan


def size_of(column: Column) -> int:
    return len(column.codes if isinstance(column, Factor) else column)


def taken(column: Column, rows: Ints | slice) -> Column:
    return Factor(column.codes[rows], column.levels, column.kind) if isinstance(column, Factor) else column[rows]


def labels_of(column: Column) -> Any:
    """As a column of a result table."""
    return column.codes == 1 if isinstance(column, Factor) and column.kind == "logical" else column


class Grid:
    """The typical values of the columns that predictions need, and of any `also` that the model reads."""

    def __init__(self, model: FittedModel, also: Sequence[str] = ()) -> None:
        design = model.design
        self.model, sample = model, design.sample
        self.predictors = design.columns_of(model.predictors)
        self.offsets = [name for name in design.columns_of(design.offset_nodes) if name not in self.predictors]
        for name in also:
            if name not in (*sample.columns, *self.offsets):
                raise OptionError(f"'{name}' is not a predictor in the model. {suggestion(str(name), self.predictors)}")
        names = list(dict.fromkeys([*self.predictors, *self.offsets, *also]))
        nodes = [*sample.variables.free, *sample.variables.factors]
        labelled = {name for node in nodes if node.label in sample.levels for name in _labelled(node)}
        parts = sample.each(partial(_summaries, names, labelled, sample.roles.frequency, sample.roles.weights))
        self.variables = {
            name: _merged([part[name] for part in parts], name in labelled, name in self.offsets) for name in names
        }

    def given(self, at: Mapping[str, Any] | None) -> dict[str, Column]:
        """The user's values for some columns, each as a column of its own length."""
        kinds = self.model.design.sample.learnt.kinds
        columns = {
            name: as_frame({name: values}).column_as(name, kinds.get(name, "number"))
            for name, values in (at or {}).items()
        }
        for name, column in columns.items():
            if not size_of(column) or (column.codes < 0 if isinstance(column, Factor) else ~np.isfinite(column)).any():
                raise DataError(f"at= gives '{name}' no value, or one that is missing or infinite.")
        return columns

    def rows(self, columns: Mapping[str, Column], **options: Any) -> Rows:
        """For columns of equal length, in the units of the data."""
        frame = Frame.of_columns(columns or {"": np.zeros(1)}, "polars")
        return self.model.new_rows(frame, columns, **options)

    def data(self, what: str) -> tuple[dict[str, Column], Floats]:
        """The rows of the fit, and the frequency of each."""
        rows = self.model.design.weighty_rows(what)
        names = dict.fromkeys([*self.variables, *self.model.shown_columns(rows.scope.frame)])
        frequency = rows.optional(self.model.design.sample.roles.frequency)
        return {name: _column(rows, name) for name in names}, np.ones(rows.n_rows) if frequency is None else frequency

    def clusters(self, names: Sequence[str]) -> list[list[str]]:
        """Groups of columns such that no term of the model reads columns of two groups."""
        groups = [{name} for name in names]
        for _, design in self.model.designs:
            for term in (*design.formula.terms, *((smooth,) for smooth in design.formula.smooths)):
                read = {name.name for node in term for name in node.names}
                joined = set().union(*(group for group in groups if group & read))
                groups = [group for group in groups if not group & read] + [joined] * bool(joined)
        return [[name for name in names if name in group] for group in groups]


def crossed(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Every combination of the columns' values, the first column changing fastest."""
    total, stride, result = math.prod(map(size_of, columns.values())), 1, {}
    limits.CELLS.check(total * (len(columns) + 8), "the grid of predictors' values")
    for name, column in columns.items():
        result[name] = taken(column, np.arange(total) // stride % size_of(column))
        stride *= size_of(column)
    return result


def _labelled(node: Node) -> Iterator[str]:
    """The columns that a factor takes its labels from."""
    if isinstance(node, Name):
        yield node.name
    elif not isinstance(node, Call) or node.function in _LABELLING:
        is_crossing = isinstance(node, Call) or getattr(node, "operators", ("",))[0] == ":"
        for child in node.children if is_crossing else ():
            yield from _labelled(child)


def _column(rows: Rows, name: str) -> Column:
    value = rows.scope.value(Name(name, 0, name))
    assert isinstance(value, np.ndarray | Factor)
    return taken(value, rows.at)


def _summaries(
    names: list[str], labelled: set[str], frequency: Node | None, weights: Node | None, rows: Rows
) -> dict[str, Any]:
    counts = np.ones(rows.n_rows) if frequency is None else rows.number(frequency)
    if weights is not None:
        counts = counts * (rows.number(weights) > 0)
    found: dict[str, Any] = {}
    for name in names:
        if isinstance(column := _column(rows, name), Factor):
            found[name] = Factor(np.zeros(0, dtype=int), column.levels, column.kind), used_levels(column)
            continue
        known = ~np.isnan(column) & (counts > 0)
        values, shares = column[known], counts[known]
        distinct = np.unique(values[:1000])
        if name in labelled or len(distinct) <= _FEW:
            distinct = np.unique(values)
        if name not in labelled and len(distinct) > _FEW:
            distinct = np.array([values.min(), distinct[1], values.max()])
        found[name] = distinct, float(values @ shares), float(shares.sum())
    return found


def _merged(parts: list[Any], is_labelled: bool, is_offset: bool) -> Variable:
    if factors := [part for part in parts if isinstance(part[0], Factor)]:
        levels, used = (
            merged_levels(part[0].levels for part in factors),
            {level for part in factors for level in part[1]},
        )
        return Variable(Factor(np.flatnonzero([level in used for level in levels]), levels, factors[0][0].kind), True)
    distinct = np.unique(np.concatenate([part[0] for part in parts]))
    mean = np.array([sum(part[1] for part in parts) / sum(part[2] for part in parts)])
    is_few = is_labelled or (len(distinct) <= _FEW and not is_offset)
    return Variable(distinct if is_few else mean, is_labelled, float(distinct[0]), float(distinct[-1]))
