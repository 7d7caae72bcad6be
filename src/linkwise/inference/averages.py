"""Adjusted means and average slopes: weighted sums of predictions, one for each cell of some predictors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.columns import Column
from linkwise.design.rows import Rows
from linkwise.design.tangents import Tangent
from linkwise.errors import MethodError, OptionError, choose
from linkwise.inference.grids import Grid, crossed, group_columns, places_in, size_of, taken
from linkwise.inference.nesting import Nest, nests_of
from linkwise.inference.sums import Mean, Secant, Slope, summed
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands
from linkwise.results.estimators import is_mixed

AVERAGES = ("grid", "data")
_LARGE_GRID = 2000

type _Scale = Literal["response", "link"]


class _Table(NamedTuple):
    """Rows of some columns, with weights that add up to one."""

    columns: dict[str, Column]
    weights: Floats


class _Cell(NamedTuple):
    """The rows that one result averages, as `Mean` takes them."""

    rows: Rows
    weights: Floats
    parts: Ints
    signs: Floats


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
        several = [name for name, column in self.given.items() if size_of(column) > 1]
        self.by = self.keys([*by, *several])
        self._names = {keys[0]: name for name in by if len(keys := self.keys([name])) == 1}
        self._groups = [name for name in (*by, *self.given) if name in grid.groups]
        if self._groups and options.get("group") not in (None, "known"):
            raise OptionError(f"group=\"{options['group']}\" is the same for every '{self._groups[0]}'. Leave it out.")
        fixed = {*self.by, *self.given}
        # A factor that is made from a given number follows from it.
        steps = [key for key, node in grid.steps.items() if key in fixed or not {n.name for n in node.names} & fixed]
        self._keys = [key for key in grid.variables if key not in grid.steps or key in steps]
        self._nests = nests_of(grid, [key for key in self._keys if key not in grid.groups or key in fixed])
        cells = crossed({name: self._values(name) for name in (*self.by, *self.given)})
        exists = np.ones(max(map(size_of, cells.values()), default=1), dtype=bool)
        for nest in self._nests:
            exists &= nest.holds(cells)
        if not exists.any():
            raise OptionError("These factors are nested, and the data have no such combination of their levels.")
        self._fixed = {name: taken(column, np.flatnonzero(exists)) for name, column in cells.items()}
        self.cells, self.size = {name: self._fixed[name] for name in self.by}, int(exists.sum())
        limits.CELLS.check(self.size * len(model.params), "cells times coefficients")

    @staticmethod
    def of(model: FittedModel, by: Sequence[str], at: object, average: str, options: Mapping[str, Any]) -> Averages:
        if at is not None and not isinstance(at, Mapping):
            raise OptionError("at= must be a dict of predictors and their values, such as {'temp': [30, 70]}.")
        model, options = model.adjusted(**options)
        if is_mixed(model) and not options.get("group"):
            # The data's own rows name their groups, but a mean or a slope is about one only if asked by group.
            options["group"] = "known" if set(group_columns(model)) & {*by, *(at or ())} else "typical"
        return Averages(model, by, at, choose("average", average, AVERAGES), options)

    def keys(self, names: Sequence[str]) -> list[str]:
        """A number that the formula only turns into factors stands for those, unless at= gives it values."""
        each = ([name] if name in self.given else self.grid.stands_for(name) for name in names)
        return list(dict.fromkeys(key for keys in each for key in keys))

    def shown(self) -> dict[str, Column]:
        """The cells, and the offsets and exposures that they are for, where those are not the data's own."""
        names = [name for name in self.grid.offsets if self.average == "grid" or name in self.given]
        held = {name: taken(self._values(name), np.zeros(self.size, dtype=np.intp)) for name in names}
        cells = {self._names.get(key, key): column for key, column in self.cells.items()}
        return cells | {name: column for name, column in held.items() if name not in cells}

    def means(self, scale: _Scale, on_link: bool = False) -> Estimands:
        """`on_link` averages a grid on the scale of the link even where that makes a mean infinite."""
        return summed([mean for mean, _ in self._means(scale, None, on_link)], self.model.params)

    def slopes(self, variable: str, scale: _Scale) -> Estimands:
        grid = self.grid if variable in self.grid.variables else Grid(self.model, [variable])
        found = grid.variables[variable]
        if found.is_categorical or grid.is_stepped(variable):
            raise MethodError(
                f"The model takes '{variable}' as a factor: it has no slope. Use contrasts('{variable}')."
            )
        width = (found.high - found.low) or 1.0
        sums: list[Slope | Secant] = []
        for mean, rows in self._means(scale, variable):
            tangent = Tangent(rows, variable, 0, width)
            if mean.rows.is_linear or (mean.rows.has_own_variance and not self._is_overall(scale)):
                sums.append(Slope(mean, self._predicted(tangent, scale), width))
                continue
            built_columns, predictors = (
                self.model.predictions(tangent, **self.options).built_columns,
                self.model.spec.predictors,
            )
            changes = (_largest(*one.encode(tangent, built_columns(at))[:2]) for at, one in enumerate(predictors))
            step = 1e-5 * width / max(1.0, *changes)
            above, below = (self._predicted(Tangent(rows, variable, 1, side * step), scale) for side in (1, -1))
            sums.append(Secant(mean._replace(rows=above), mean._replace(rows=below), step))
        return summed(sums, self.model.params)

    def _is_overall(self, scale: _Scale) -> bool:
        """Whether the mean joins a zero part and a count."""
        part = self.options.get("part") or ("mean" if scale == "response" else "count")
        return "zero" in self.model.spec.family.predictors and part == "mean"

    def _values(self, name: str) -> Column:
        return self.given.get(name, self.grid.variables[name].typical)

    def _predicted(self, rows: Rows, scale: _Scale) -> Estimands:
        if self.options.get("group") == "new":
            raise MethodError('Means and slopes are not of new groups. Use group="typical" or "average", or predict().')
        return self.model.predictor(rows, scale, **self.options)

    def _means(self, scale: _Scale, slope: str | None, on_link: bool = False) -> list[tuple[Mean, Rows]]:
        """A grid is averaged on the scale of the link, as emmeans does, if one linear predictor gives the mean."""
        model, has_zeros = self.model, self._is_overall(scale)

        def means(of_answers: bool, clusters: list[set[str]] | None) -> list[tuple[Mean, Rows]]:
            return [
                (Mean(self._predicted(rows, scale), weights, parts, signs, of_answers), rows)
                for rows, weights, parts, signs in self._each_cell(slope, clusters)
            ]

        def is_infinite(mean: Mean) -> Any:
            return ~np.isfinite(model.settle(mean.rows).values)

        adds_up = self.options.get("group") != "average" or model.family.link.name in ("identity", "log")
        clusters = self.grid.clusters(has_zeros) if adds_up else None
        found = means(self.average == "data" or (has_zeros and scale == "response"), clusters)
        # One level at infinity would take the whole mean with it.
        may_change = not found[0][0].of_answers and scale == "response" and not on_link
        if may_change and any(0 < is_infinite(mean).mean() < 1 for mean, _ in found):
            found = means(True, None)
        if found[0][0].of_answers and scale == "response" and model.errors != "model":
            # No likelihood gives limits here, so they are those of the limiting model (Geyer 2009).
            ends = [np.isinf(model.settle(mean.rows).values) for mean, _ in found]
            found = [(m._replace(held=end & ~end.all()), rows) for (m, rows), end in zip(found, ends, strict=True)]
        return found

    def _each_cell(self, slope: str | None, clusters: list[set[str]] | None) -> Iterator[_Cell]:
        data = _Table(*self.grid.data('average="data"', not self._groups)) if self.average == "data" else None
        # A slope is averaged over a cell's own rows, and a mean over all rows.
        split = [key for key in self.by if data and slope and key not in self.given and size_of(self._values(key)) > 1]
        places = {key: places_in(data.columns[key], self._values(key)) for key in split} if data else {}
        for cell in range(self.size):
            fixed = {name: taken(column, np.array([cell])) for name, column in self._fixed.items()}
            # The data's own rows keep their nesting, unless the cell moves one of its factors.
            moved = set(fixed) - (set(split) - set(self._groups))
            nests = [nest for nest in self._nests if not data or set(nest.keys) & moved]
            tables = [_Table(fixed, np.ones(1)), *(_within(nest, fixed, data is not None) for nest in nests)]
            known = {name for table in tables for name in table.columns}
            if data is None:
                free = [key for key in self._keys if key not in known]
                free = [k for k in free if k not in self.grid.steps or slope not in self.grid.reads(k)]
                tables += [_Table({k: self._values(k)}, np.full(n := size_of(self._values(k)), 1 / n)) for k in free]
            else:
                members = np.ones(len(data.weights), dtype=bool)
                for key in split:
                    members &= places[key] == places_in(fixed[key], self._values(key))
                if not members.any():
                    raise OptionError(
                        'Some combination of the by= columns has no rows in the data. Use average="grid".'
                    )
                rows = np.flatnonzero(members)
                own = {
                    k: taken(c, rows) for k, c in data.columns.items() if k not in known and k not in self.grid.steps
                }
                tables.append(_Table(own, data.weights[rows] / data.weights[rows].sum()))
            yield self._crossed(tables, None if data else clusters, 1 if split else self.size)

    def _crossed(self, tables: list[_Table], clusters: list[set[str]] | None, copies: int) -> _Cell:
        """Every combination of the tables' rows.

        Where the clusters' effects add up, a huge grid has the mean of a few small ones, less their shared row.
        """
        sizes = [len(table.weights) for table in tables]
        parts = [list(range(len(tables)))]
        if clusters is not None and math.prod(sizes) > _LARGE_GRID:
            reads = [{name for key in table.columns for name in self.grid.reads(key)} for table in tables]
            joined = Grid.joined([*clusters, *(read for read, size in zip(reads, sizes, strict=True) if size > 1)])
            parts = [[at for at, read in enumerate(reads) if read & one and sizes[at] > 1] for one in joined]
            parts = [*filter(None, parts), []]
        counts = [math.prod(sizes[at] for at in part) for part in parts]
        limits.CELLS.check(sum(counts) * copies * (self.model.spec.mean.layout.n_dense + 1), "rows times cells")
        places, weights = np.zeros((len(tables), sum(counts)), dtype=np.intp), np.ones(sum(counts))
        which = np.repeat(np.arange(len(parts)), counts)
        for number, part in enumerate(parts):
            rest, span = np.arange(counts[number]), which == number
            for at in part:
                rest, places[at, span] = np.divmod(rest, sizes[at])
                weights[span] *= tables[at].weights[places[at, span]]
        signs = np.append(np.ones(len(parts) - 1), 2 - len(parts))
        columns = {k: taken(c, own) for t, own in zip(tables, places, strict=True) for k, c in t.columns.items()}
        return _Cell(self.grid.rows(columns, **self.options), weights, which, signs)


def _within(nest: Nest, fixed: Mapping[str, Column], as_in_data: bool) -> _Table:
    columns, weights = nest.within(fixed, as_in_data)
    return _Table({key: column for key, column in columns.items() if key not in fixed}, weights / weights.sum())


def _largest(x: Any, offset: Floats | None) -> float:
    dense, slots = x.parts
    return max(float(np.abs(a).max(initial=0)) for a in (dense, offset, *(s.values for s in slots)) if a is not None)
