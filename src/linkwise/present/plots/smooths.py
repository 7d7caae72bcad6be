"""One smooth of a GAM, from its table of partial effects."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from linkwise.arrays import Floats
from linkwise.data.columns import Factor
from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import PenalisedTerm, SmoothTerm
from linkwise.errors import MethodError
from linkwise.formula.tree import Node
from linkwise.inference.slices import far_from_data, sampled
from linkwise.present import labels, numbers
from linkwise.present.plots import canvas
from linkwise.present.plots.effects import Curve, Effect, Points, Predictor, draw_effect
from linkwise.present.plots.intervals import draw_intervals
from linkwise.present.plots.surfaces import draw_surface
from linkwise.results.base import FittedModel

_LIMITS = ("estimate", "conf_low", "conf_high")
_DERIVATIVES = ("{}", "Slope of {}", "Second derivative of {}")


def refuse_undrawable(term: PenalisedTerm) -> None:
    if isinstance(term, SmoothTerm) and len(term.covariates) > 2:
        raise MethodError(
            f"{term.label} has more than two covariates, so it has no map. Draw slices with plot(by=, at=)."
        )


@dataclass
class SmoothView:
    """`table` has the covariates first, on an even grid in which the last changes fastest."""

    model: FittedModel
    term: PenalisedTerm
    axes: tuple[Node, ...]
    table: Table
    name: str
    level: float
    simultaneous: bool
    derivative: int

    def draw(self, ax: Axes) -> None:
        if not isinstance(self.term, SmoothTerm):
            self._caterpillar(ax)
        elif len(self.term.covariates) == 1:
            self._curve(ax)
        else:
            self._surface(ax)

    @property
    def _band(self) -> str:
        return f"{numbers.percent(self.level)} {'simultaneous' if self.simultaneous else 'confidence'}"

    @property
    def _scale(self) -> str:
        by = self.term.by
        each = f", for each unit of {labels.node_name(by.node)}" if by is not None and by.level is None else ""
        what = "Partial effect on" if self.name == self.term.label else "Difference in"
        at = next(at for at, one in enumerate(self.model.spec.predictors) if self.term in one.penalised)
        return f"{what} {labels.predictor_name(self.model, at)}{each}."

    def _predictors(self) -> list[Predictor]:
        kinds = self.model.spec.learnt.kinds
        return [Predictor(name, kinds.get(name, "number")) for name in map(labels.node_name, self.axes)]

    def _covariates(self) -> list[Floats]:
        """Of all the rows that the smooth applies to, or of none if they are not in memory."""
        design = self.model.frame
        if not design.sample.in_memory:
            return [np.zeros(0)] * len(self.term.covariates)
        rows = design.weighty_rows("A plot")
        if (by := self.term.by) is not None and by.level is not None and self.name == self.term.label:
            rows = Rows(rows.scope, rows.positions[by.values(rows) > 0], rows.levels)
        return [rows.number(node) for node in self.axes]

    def _curve(self, ax: Axes) -> None:
        x, (seen,) = next(iter(self.table.values())), self._covariates()
        curve = Curve(x, {name: self.table[name] for name in _LIMITS}, Points(seen[sampled(len(seen))]))
        name = _DERIVATIVES[self.derivative].format(self.name)
        draw_effect(
            ax, Effect(self._predictors()[0], name, [curve], [self._scale, f"{self._band} band."], reference=0.0)
        )

    def _surface(self, ax: Axes) -> None:
        grids = [np.unique(values) for values in list(self.table.values())[:2]]
        estimate, low, high = (self.table[name].reshape(len(grids[0]), -1).T for name in _LIMITS)
        seen = self._covariates()
        hidden = np.where(far_from_data(grids, seen).T, np.nan, 0.0)
        unsure = np.minimum(-low, high) + hidden
        caption = [
            self._scale,
            f"The dashed line is where the {self._band} interval reaches zero."
            if np.nanmin(unsure) < 0 < np.nanmax(unsure)
            else "",
        ]
        caption.append("Blank parts are far from the data." if np.isnan(hidden).any() else "")
        points = [values[sampled(len(values))] for values in seen]
        draw_surface(ax, self._predictors(), grids, estimate + hidden, unsure, points, self.name, caption)

    def _caterpillar(self, ax: Axes) -> None:
        groups = {name: column for name, column in self.table.items() if isinstance(column, Factor)}
        names = [
            ":".join(parts)
            for parts in zip(*(labels.value_names(self.model, *pair) for pair in groups.items()), strict=True)
        ]
        table = {"term": names, **{name: self.table[name] for name in _LIMITS}}
        draw_intervals(ax, table, self.name, ":".join(groups), reference=0.0, by_size=True)
        canvas.caption(ax, [self._scale, f"{self._band} intervals."])
