"""Adjusted means and average slopes: weighted sums of predictions, one for each cell of some predictors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.columns import Column, Factor
from linkwise.errors import MethodError, OptionError
from linkwise.fitted.base import FittedModel
from linkwise.fitted.estimands import IDENTITY, Estimands, Scale
from linkwise.formula.tree import Call
from linkwise.inference.grids import Grid, crossed, size_of, taken

AVERAGES = ("grid", "data")
_LARGE_GRID = 2000


class _Sum(NamedTuple):
    """weights @ values, on the scale of the answer if `of_answers` and else on that of the intervals."""

    rows: Estimands
    weights: Floats
    of_answers: bool

    def at(self, params: Floats) -> tuple[float, Floats]:
        values, scale = self.rows.values(params), self.rows.scale if self.of_answers else IDENTITY
        return float(self.weights @ scale.answer(values)), self.rows.pullback(
            params, self.weights * scale.slope(values)
        )


class Sums(Estimands):
    """Each is the `scale`'s link of a sum of answers, or a sum of values that are already on that scale."""

    def __init__(self, sums: Sequence[_Sum], scale: Scale) -> None:
        estimable = np.array([part.rows.estimable is None or part.rows.estimable.all() for part in sums], dtype=bool)
        super().__init__(len(sums), scale, estimable)
        self._sums, self.not_profilable = sums, sums[0].rows.not_profilable if sums else None

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        found = [part.at(params) for part in self._sums]
        values, jacobian = (
            np.array([value for value, _ in found]),
            np.reshape([row for _, row in found], (len(found), len(params))),
        )
        if not self._sums or not self._sums[0].of_answers:
            return values, jacobian
        top = self.scale.link.mean_range[1]
        # Probabilities of one must average to exactly one.
        values = self.scale.link.forward(np.where(values > top - 1e-14, top, values))
        return values, jacobian / self.scale.link.derivative(values)[:, None]

    def take(self, which: Any) -> Estimands:
        return Sums([self._sums[at] for at in which], self.scale)

    def simplified(self, params: Floats) -> Estimands:
        if not all(
            part.rows.is_linear and (not part.of_answers or part.rows.scale.link.name == "identity")
            for part in self._sums
        ):
            return self
        return self.as_linear(len(params))


class Averages:
    """`cells` holds the values of `by` for each result. Other columns are held as `at` says, or averaged over."""

    def __init__(
        self,
        model: FittedModel,
        by: Sequence[str],
        at: Mapping[str, Any] | None,
        average: str,
        options: Mapping[str, Any],
    ) -> None:
        self.model, self.average, self.options = model, average, options
        self.grid = grid = Grid(model, [*by, *(at or ())])
        self.given = grid.given(at)
        self.by = list(dict.fromkeys([*by, *(name for name, column in self.given.items() if size_of(column) > 1)]))
        self.cells = crossed({name: self.given.get(name, grid.variables[name].typical) for name in self.by})
        self.size = max(map(size_of, self.cells.values()), default=1)
        limits.CELLS.check(self.size * len(model.params), "cells times coefficients")

    def means(self, scale: Literal["response", "link"]) -> Estimands:
        """A grid is averaged on the link scale, as emmeans does, and the data on the scale asked for."""
        sums = [
            _Sum(self._predicted(columns, scale), weights, self.average == "data")
            for columns, weights in self._each_cell(
                len(self.model.designs) == 1 and self.options.get("group") != "average"
            )
        ]
        return Sums(sums, sums[0].rows.scale).simplified(self.model.params)

    def slopes(self, variable: str, scale: Literal["response", "link"]) -> Estimands:
        found = Grid(self.model, [variable]).variables[variable]
        if found.is_categorical:
            raise MethodError(f"'{variable}' is a factor, so it has no slope. Use contrasts('{variable}').")
        # A function such as log() bends on the scale of the value itself, so near zero the step must shrink with it.
        nodes = [*self.model.predictors, *self.model.design.offset_nodes]
        calls = (part for node in nodes for part in node.walk() if isinstance(part, Call))
        is_bent = found.low > 0 and any(name.name == variable for call in calls for name in call.names)
        sums = []
        for columns, weights in self._each_cell(False, subgroups=True):
            values = columns[variable]
            assert isinstance(values, np.ndarray)
            steps = 3e-6 * np.minimum((found.high - found.low) or 1.0, 3 * np.abs(values) if is_bent else math.inf)
            twice = {name: taken(column, np.tile(np.arange(len(values)), 2)) for name, column in columns.items()}
            twice[variable] = np.concatenate([above := values + steps, below := values - steps])
            shares = weights / (above - below)
            sums.append(_Sum(self._predicted(twice, scale), np.concatenate([shares, -shares]), True))
        return Sums(sums, IDENTITY).simplified(self.model.params)

    def held(self) -> dict[str, Column]:
        """The offsets and exposures that the results are for, where they are not the data's own."""
        names = (
            self.grid.offsets if self.average == "grid" else [name for name in self.grid.offsets if name in self.given]
        )
        first = np.zeros(self.size, dtype=np.intp)
        return {name: taken(self._values(name), first) for name in names if name not in self.cells}

    def _values(self, name: str) -> Column:
        return self.given.get(name, self.grid.variables[name].typical)

    def _predicted(self, columns: Mapping[str, Column], scale: Literal["response", "link"]) -> Estimands:
        predicted = self.model.predictor(self.grid.rows(columns, **self.options), scale, **self.options)
        if predicted.has_own_variance:
            raise MethodError(
                'Means and slopes are not of particular groups. Use group="typical" or "average", or predict().'
            )
        return predicted

    def _each_cell(self, additive: bool, subgroups: bool = False) -> Iterator[tuple[dict[str, Column], Floats]]:
        if self.average == "data":
            columns, weights = self.grid.data('average="data"')
        else:
            columns, weights = self._balanced(additive)
        split = [name for name in self.by if subgroups and self.average == "data" and name not in self.given]
        split = [name for name in split if size_of(self.grid.variables[name].typical) > 1]
        limits.CELLS.check(
            len(weights) * (1 if split else self.size) * (self.model.design.layout.n_dense + 1), "rows times cells"
        )
        for cell in range(self.size):
            members = np.ones(len(weights), dtype=bool)
            for name in split:
                members &= _equal(columns[name], taken(self.cells[name], np.array([cell])))
            if not members.any():
                raise OptionError('Some combination of the by= columns has no rows in the data. Use average="grid".')
            rows, shares = np.flatnonzero(members), weights[members]
            fixed = {name: taken(column, np.zeros(len(rows), dtype=np.intp)) for name, column in self.given.items()}
            fixed |= {name: taken(column, np.full(len(rows), cell)) for name, column in self.cells.items()}
            yield (
                {name: taken(column, rows) for name, column in columns.items() if name not in fixed} | fixed,
                shares / shares.sum(),
            )

    def _balanced(self, additive: bool) -> tuple[dict[str, Column], Floats]:
        """Equal weights on every combination of the other predictors.

        A linear predictor is a sum of terms, so a huge grid has the mean of a few small ones, less their shared row.
        """
        others = {name: self._values(name) for name in self.grid.variables if name not in self.by}
        total = math.prod(map(size_of, others.values()))
        if total <= _LARGE_GRID or not additive:
            return crossed(others), np.ones(total)
        places, weights = {name: [np.zeros(1, dtype=np.intp)] for name in others}, [np.ones(1)]
        for cluster in self.grid.clusters([name for name, column in others.items() if size_of(column) > 1]):
            part = crossed({name: np.arange(size_of(others[name]), dtype=float) for name in cluster})
            count = size_of(part[cluster[0]])
            for name in others:
                places[name].append(np.asarray(part.get(name, np.zeros(count)), dtype=np.intp))
            weights.append(np.full(count, 1 / count))
            weights[0] -= 1
        return {name: taken(others[name], np.concatenate(places[name])) for name in others}, np.concatenate(weights)


def _equal(column: Column, value: Column) -> Any:
    if isinstance(column, Factor) and isinstance(value, Factor):
        return column.codes == column.levels.index(value.levels[value.codes[0]])
    return column == value
