"""The rows at which effects are evaluated: a reference grid (Searle, Speed & Milliken 1980), or the data."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame, as_frame
from linkwise.design.responses import ResponseReader
from linkwise.design.rows import Rows
from linkwise.errors import DataError, OptionError, suggestion
from linkwise.formula.tree import Call, Name, Node
from linkwise.results.base import FittedModel
from linkwise.terms.derivatives import varies
from linkwise.terms.scope import Scope
from linkwise.terms.values import Columns, Value, level_lookup, merged_levels, used_levels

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


def places_in(column: Column, values: Column) -> Ints:
    """The place of each entry among some distinct values, or -1."""
    if isinstance(column, Factor) and isinstance(values, Factor):
        return level_lookup(column.levels, [values.levels[code] for code in values.codes]).take(column.codes)
    assert isinstance(column, np.ndarray) and isinstance(values, np.ndarray)
    places = np.minimum(np.searchsorted(values, column), len(values) - 1)
    return np.where(values[places] == column, places, -1)


def group_columns(model: FittedModel) -> list[str]:
    """The columns that only name the groups of random effects."""
    design = model.frame
    read = design.spec.columns_of([*model.predictors, *design.spec.offset_nodes])
    every = Frame.of_columns(dict.fromkeys(design.spec.columns, np.zeros(1)), "polars")
    return [name for name in model.shown_columns(every) if name not in read]


def counts_of(reader: ResponseReader, rows: Rows) -> Floats:
    """How many individuals each row stands for: its frequency times its trials, or none if it has no weight."""
    response = reader.read(rows)
    counts = np.ones(rows.n_rows) if response.mass is None else (response.mass > 0).astype(float)
    return math.prod((part for part in (response.frequency, response.trials) if part is not None), start=counts)


class _SetScope(Scope):
    """A variable that is `given` under its label is taken as it is, whatever its columns hold."""

    def value(self, node: Node) -> Value:
        return self.given[node.label] if node.label in self.given else super().value(node)


class Grid:
    """The typical values of the columns that predictions need, and of any `also` that the model reads.

    `steps` are the variables, such as cut(x, 3) or I(x > 0), that make a factor of a number. They have values too.
    """

    def __init__(self, model: FittedModel, also: Sequence[str] = ()) -> None:
        design = model.frame
        self.model, sample = model, design.sample
        self.predictors, self.groups = design.spec.columns_of(model.predictors), group_columns(model)
        self.offsets = [
            name for name in design.spec.columns_of(design.spec.offset_nodes) if name not in self.predictors
        ]
        derived = {node.label: node for node in model.predictors if not isinstance(node, Name)}
        for name in also:
            if name not in (*sample.columns, *self.offsets, *derived):
                raise OptionError(f"'{name}' is not a predictor in the model. {suggestion(str(name), self.predictors)}")
        names = list(dict.fromkeys([*self.predictors, *self.offsets, *(name for name in also if name not in derived)]))
        nodes = [*sample.variables.free, *sample.variables.factors]
        labelled = {name for node in nodes if node.label in sample.levels for name in _labelled(node)}
        parts = sample.each(partial(_summaries, names, derived, labelled, design.spec.reader))
        found = {key: _merged([part[key] for part in parts], key in labelled, key in self.offsets) for key in parts[0]}
        numbers = {name for name in names if not found[name].is_categorical and size_of(found[name].typical) == 1}
        self.steps = {key: node for key, node in derived.items() if key in found and _reads([node]) & numbers}
        self._flat = set(derived) & set(found)
        self.variables = {key: found[key] for key in (*names, *self.steps)}
        for name in set(also) - set(self.variables):
            raise OptionError(f"Name a column, not {name}. {suggestion(name, self.predictors)}")

    def node(self, key: str) -> Node:
        return self.steps.get(key) or Name(key, 0, key)

    def reads(self, key: str) -> set[str]:
        return _reads([self.node(key)])

    def is_stepped(self, name: str) -> bool:
        """Whether the model sees this number only through steps."""
        nodes = [*self.model.predictors, *self.model.spec.offset_nodes]
        return all(node.label in self._flat for node in nodes if name in _reads([node])) and name in self.predictors

    def stands_for(self, name: str) -> list[str]:
        keys = [key for key in self.steps if name in self.reads(key)]
        is_number = size_of(self.variables[name].typical) == 1
        are_factors = all(size_of(self.variables[key].typical) > 1 for key in keys)
        return keys if is_number and are_factors and self.is_stepped(name) else [name]

    def given(self, at: Mapping[str, Any] | None) -> dict[str, Column]:
        """The user's values for some columns, each as a column of its own length."""
        kinds = self.model.spec.learnt.kinds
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
        rows = self.model.new_rows(frame, columns, **options)
        if not (steps := [node for key, node in self.steps.items() if key in columns]):
            return rows
        # The design looks inside I() for a number.
        inner = {
            node.children[0].label: columns[node.label]
            for node in steps
            if isinstance(node, Call) and node.function == "I" and not isinstance(columns[node.label], Factor)
        }
        return Rows(_SetScope(frame, rows.scope.learnt, {**rows.scope.given, **inner}), rows.at, rows.levels)

    def data(self, what: str, with_groups: bool) -> tuple[dict[str, Column], Floats]:
        """The rows of the fit, and how many individuals each stands for."""
        design = self.model.frame
        rows, keys = design.weighty_rows(what), [*self.variables, *(self.groups if with_groups else ())]
        return {key: column_of(rows, self.node(key)) for key in keys}, counts_of(design.spec.reader, rows)

    @cached_property
    def terms(self) -> list[set[str]]:
        """The columns that each term of the model reads."""
        formulas = [design.formula for design in self.model.spec.predictors]
        singles = [(node,) for formula in formulas for node in (*formula.smooths, *formula.bars, *formula.offsets)]
        return [_reads(term) for term in (*(term for formula in formulas for term in formula.terms), *singles)]

    def clusters(self, has_zeros: bool) -> list[set[str]]:
        """Sets of columns whose effects add up on the scale of the link. The log of an overall mean is not linear in
        the zero part nor, in a hurdle, in the count's.
        """
        model = self.model
        curved = model.spec.predictors[not model.spec.family.hurdle :] if has_zeros else ()
        return self.joined([*self.terms, *(_reads([*one.variables(), *one.offset_nodes]) for one in curved)])

    @staticmethod
    def joined(sets: Iterable[set[str]]) -> list[set[str]]:
        """With any that overlap made one."""
        groups: list[set[str]] = []
        for one in sets:
            groups = [g for g in groups if not g & one] + [one.union(*(g for g in groups if g & one))]
        return groups


def _reads(nodes: Iterable[Node]) -> set[str]:
    return {name.name for node in nodes for name in node.names}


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


def column_of(rows: Rows, node: Node) -> Column:
    value = rows.scope.variable(node)
    assert isinstance(value, np.ndarray | Factor)
    return taken(value, rows.at)


def _summaries(
    names: list[str], derived: dict[str, Node], labelled: set[str], reader: ResponseReader, rows: Rows
) -> dict[str, Any]:
    counts, scope = counts_of(reader, rows), rows.scope
    steps = {
        key: node
        for key, node in derived.items()
        if not isinstance(scope.variable(node), Columns) and not any(varies(scope, node, n.name) for n in node.names)
    }
    found: dict[str, Any] = {}
    for name, node in ({name: Name(name, 0, name) for name in names} | steps).items():
        if isinstance(column := column_of(rows, node), Factor):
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
