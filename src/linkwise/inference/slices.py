"""A slice through a model, for a plot: one predictor varies, at a few values of a second, and the rest are held."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import ndimage

from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame
from linkwise.design.chunk import Chunk
from linkwise.design.rows import Rows
from linkwise.errors import OptionError, listing, suggestion
from linkwise.formula.tree import Name
from linkwise.inference.grids import Grid, counts_of, crossed, size_of, taken
from linkwise.results.base import FittedModel
from linkwise.terms.values import level_lookup

MOST_CURVES = 8
MOST_POINTS = 3000
_MOST_GROUPS = 100
_FAR = 0.1
_SPLITS = (0.1, 0.5, 0.9)


class Seen(NamedTuple):
    """Some rows of the data. `curve` is the one that each belongs with, or -1."""

    rows: Rows
    x: Floats
    y: Floats
    curve: Ints
    mass: Floats | None


class Slice:
    """Numbers are held at their mean, and factors and two-valued numbers at their first level, unless `at` says."""

    def __init__(self, grid: Grid, variable: str, by: str | None, at: Mapping[str, Any] | None, points: int) -> None:
        self.grid, self.model, self.variable, self.by = grid, grid.model, variable, by
        given, known = grid.given(at), grid.variables[variable]
        self.x = given.pop(variable, known.typical)
        self.is_continuous = not known.is_categorical and (size_of(known.typical) == 1 or variable in (at or ()))
        if self.is_continuous:
            if isinstance(self.x, Factor):
                raise OptionError(f"at= must give numbers for '{variable}': the two ends of the range to draw.")
            low, high = (self.x.min(), self.x.max()) if variable in (at or ()) else (known.low, known.high)
            if variable in (at or ()) and low == high:
                raise OptionError(
                    f"at= gives one value of '{variable}', which is to vary. Give the two ends of its range."
                )
            self.x = np.linspace(low, high, points)
        every = np.zeros(1) if by is None else given.pop(by) if by in given else self._splits(by)
        self.n_splits, self.splits = size_of(every), taken(every, slice(MOST_CURVES))
        for name, column in given.items():
            if size_of(column) > 1:
                raise OptionError(
                    f"at= gives several values of '{name}'. Give one, or draw a curve for each with by=\"{name}\"."
                )
        others = [name for name in (*grid.predictors, *grid.offsets) if name not in (variable, by)]
        self.held = {name: taken(grid.variables[name].typical, slice(1)) for name in others} | given

    @staticmethod
    def of(
        model: FittedModel, variable: str | None, by: str | None, at: Mapping[str, Any] | None, points: int
    ) -> Slice:
        if at is not None and not isinstance(at, Mapping):
            raise OptionError("at= must be a dict of predictors and their values, such as {'size': 2}.")
        predictors = model.spec.columns_of(model.predictors)
        if variable is None and len(predictors) != 1:
            raise OptionError(
                f"Say which predictor to draw: {listing(predictors)}."
                if predictors
                else "The model has no predictor to draw."
            )
        variable = predictors[0] if variable is None else variable
        if variable == by:
            raise OptionError(f"by= must be another predictor than '{variable}'. Leave it out for one curve.")
        names = [variable, *([] if by is None else [by]), *(at or ())]
        sample = model.frame.sample
        usable = model.shown_columns(
            Frame.of_columns(dict.fromkeys([*sample.columns, *sample.roles.given], np.zeros(1)), "polars")
        )
        for name in names:
            if name not in usable:
                raise OptionError(f"'{name}' is not a predictor in the model. {suggestion(str(name), usable)}".rstrip())
        return Slice(Grid(model, names), variable, by, at, points)

    def _splits(self, by: str) -> Column:
        known, sample = self.grid.variables[by], self.model.frame.sample
        if known.is_categorical or size_of(known.typical) > 1:
            return known.typical
        if not sample.in_memory:
            return np.asarray(np.interp(_SPLITS, [0, 1], [known.low, known.high]))
        rows = self.model.frame.weighty_rows("A plot")
        values = rows.number(_name(by))
        if len(np.unique(values[:1000])) <= 5 and len(distinct := np.unique(values)) <= 5:
            return np.asarray(distinct)
        frequency = counts_of(self.model.spec.reader, rows)
        return np.asarray(np.unique(np.quantile(values, _SPLITS, method="inverted_cdf", weights=frequency)))

    def columns(self) -> dict[str, Column]:
        """The rows to predict: all of the first curve, then all of the next."""
        return crossed({self.variable: self.x, **({} if self.by is None else {self.by: self.splits}), **self.held})

    @cached_property
    def rescales(self) -> bool:
        """Whether the data can be moved to the offset at which the curves are drawn, so that the two compare."""
        design = self.model.frame
        offsets = design.spec.columns_of(design.spec.offset_nodes)
        varies = self.variable in offsets or self.by in offsets
        return (
            bool(offsets)
            and not varies
            and not design.spec.family.has_trials
            and design.spec.family.link.name in ("log", "identity")
        )

    def seen(self, at_rows: Rows) -> Seen:
        """The data, or a sample if there are too many to draw. `at_rows` are those of `columns`."""
        design = self.model.frame
        rows = _drawn_rows(self.model)
        response = design.spec.reader.read(rows)
        y = response.y
        if self.rescales:
            own, held = (design.spec.mean.offset(part, zero_exposure=True) for part in (rows, at_rows))
            assert own is not None and held is not None
            y = y * np.exp(held[0] - own) if design.spec.family.link.name == "log" else y + held[0] - own
        curve = np.zeros(rows.n_rows, dtype=np.intp) if self.by is None else self._places(rows, self.by, self.splits)
        if self.is_continuous:
            x = rows.number(_name(self.variable))
            inside = (x >= np.min(self.x)) & (x <= np.max(self.x))  # type: ignore[arg-type]
        else:
            x = self._places(rows, self.variable, self.x).astype(float)
            inside = x >= 0
        return Seen(rows, x, y, np.where(inside, curve, -1), response.mass)

    def _places(self, rows: Rows, name: str, values: Column) -> Ints:
        """Each row's place among the values: that of its own level, or of the nearest number."""
        if isinstance(values, Factor):
            own = rows.scope.factor(_name(name))
            return level_lookup(own.levels, tuple(values.levels[code] for code in values.codes)).take(
                own.codes[rows.at]
            )
        numbers, order = rows.number(_name(name)), np.argsort(values)
        nearest = order[np.searchsorted((values[order][1:] + values[order][:-1]) / 2, numbers)]
        return (
            np.where(values[nearest] == numbers, nearest, -1) if self.grid.variables[name].is_categorical else nearest
        )


def sampled(count: int, most: int = MOST_POINTS) -> Ints:
    """Which of so many things to draw: all, or the same random few each time."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _drawn_rows(model: FittedModel) -> Rows:
    """Of a yes or no, the rarer outcome gets up to half of the places."""
    rows = model.frame.weighty_rows("A plot of the data")
    if rows.n_rows <= MOST_POINTS:
        return rows
    strata = [rows.positions]
    if is_binary(model):
        successes = model.spec.reader.read(rows).y > 0
        strata = [rows.positions[successes], rows.positions[~successes]]
    kept = [part[sampled(len(part), MOST_POINTS // len(strata))] for part in strata]
    return Rows(rows.scope, np.sort(np.concatenate(kept)), rows.levels)


def natural_split(grid: Grid, variable: str) -> str | None:
    """A predictor that shares a term with this one, so that one curve would not tell its effect. Factors come first."""
    formulas = [design.formula for design in grid.model.spec.predictors]
    terms = [term for formula in formulas for term in (*formula.terms, *((smooth,) for smooth in formula.smooths))]
    reads = [[name.name for node in term for name in node.names] for term in terms]
    partners = [
        name for read in reads if variable in read for name in read if name != variable and name in grid.predictors
    ]
    return min(partners, key=lambda name: not grid.variables[name].is_categorical, default=None)


def group_curves(cut: Slice, columns: Sequence[str], codes: Ints) -> Floats:
    """The mean along a slice for each group, or for some of very many. `codes` give each row's group."""
    model, count = cut.model, size_of(cut.x)
    data, firsts = model.frame.weighty_rows("A plot"), np.unique(codes, return_index=True)[1]
    chosen = data.positions[firsts[sampled(len(firsts), _MOST_GROUPS)]]
    grid = {name: taken(column, np.tile(np.arange(count), len(chosen))) for name, column in cut.columns().items()}
    for name in set(columns) - {cut.variable}:
        column = data.scope.value(_name(name))
        assert isinstance(column, np.ndarray | Factor)
        grid[name] = taken(column, np.repeat(chosen, count))
    means = model.predictor(rows := cut.grid.rows(grid), "response")
    return with_gaps(means.scale.answer(model.settle(means).values), rows).reshape(len(chosen), count)


def with_gaps(values: Floats, rows: Rows) -> Floats:
    """With nan for each row of a grid that an expression made missing."""
    whole = np.full(rows.scope.frame.n_rows, np.nan)
    whole[rows.at] = values
    return whole


def far_from_data(grids: Sequence[Floats], seen: Sequence[Floats]) -> Bools:
    """Which nodes of an even grid have no row of the data within a tenth of its width."""
    empty = np.ones([len(grid) for grid in grids], dtype=bool)
    if not len(seen[0]):
        return ~empty
    empty[
        tuple(np.searchsorted((grid[1:] + grid[:-1]) / 2, values) for grid, values in zip(grids, seen, strict=True))
    ] = False
    return np.asarray(ndimage.distance_transform_edt(empty, [1 / (len(grid) - 1) for grid in grids]) > _FAR)


def is_binary(model: FittedModel) -> bool:
    return model.family.has_trials and not model.frame.chunks.total(_not_binary)


def _not_binary(chunk: Chunk) -> int:
    response = chunk.response
    return int(
        (response.y * (1 - response.y) != 0).any() or (response.trials is not None and (response.trials != 1).any())
    )


def usual_trials(model: FittedModel) -> float:
    """For a new binomial observation that is not told its own: the median of the fit's, near enough."""
    return float(max(np.round(np.median(list(model.frame.chunks.map(_median_trials)))), 1))


def _median_trials(chunk: Chunk) -> float:
    return 1.0 if chunk.response.trials is None else float(np.median(chunk.response.trials))


def _name(column: str) -> Name:
    return Name(column, 0, column)
