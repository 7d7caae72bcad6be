"""The plots that only a mixed model has."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import numpy as np
lazy from matplotlib.axes import Axes

from linkwise.data.frame import as_frame
from linkwise.design.random import RandomTerm
from linkwise.errors import OptionError, explained_methods, listing
from linkwise.inference.intervals import Request
from linkwise.models.computing import computing
from linkwise.models.fit import Fit
from linkwise.present import labels, numbers
lazy from linkwise.inference.slices import Slice, group_curves
lazy from linkwise.models.glmm import GlmmFit
lazy from linkwise.present.plots import canvas, effects, intervals, scenes

_CURVE_POINTS = 61


@explained_methods
class ShowingGroups(Fit):
    @computing
    def plot_groups(
        self,
        variable: str | None = None,
        factor: str | None = None,
        ax: Axes | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        data: bool = True,
    ) -> Axes:
        """A thin curve for each group of `factor`, by default the first, behind the typical group's curve and band.

        Of very many groups a random hundred are drawn. The other arguments are those of `plot`.
        """
        model, groups = self._model, self._term(factor).factor
        cut = Slice.of(model, variable, None, at, _CURVE_POINTS)
        scene = scenes.Scene(cut, Request.of(model, level, "wald"), data=data)
        curves = group_curves(cut, model.design.columns_of(groups.nodes), groups.codes)
        effects.draw_effect(ax := canvas.axes(ax), scene.with_groups(curves, groups.name, groups.size))
        return ax

    @computing
    def plot_random_effects(
        self, factor: str | None = None, term: str | None = None, ax: Axes | None = None, *, level: float = 0.95
    ) -> Axes:
        """A caterpillar plot of `random_effects`, for one grouping `factor` and one `term`, by default the first."""
        factor, table = self._term(factor).factor.name, self._modes(level)
        terms = list(dict.fromkeys(table["term"][table["group"] == factor]))
        spellings = {spelling: name for name in terms for spelling in (name, name.strip("()"), f"({name})")}
        if (chosen := terms[0] if term is None else spellings.get(term)) is None:
            raise OptionError(f"'{term}' does not vary by {factor}. Choose from: {listing(terms)}.")
        own = {name: values[(table["group"] == factor) & (table["term"] == chosen)] for name, values in table.items()}
        effect = f"Random {'intercept' if chosen.strip('()') == 'Intercept' else f'effect of {chosen}'}"
        intervals.draw_intervals(
            ax := canvas.axes(ax), own | {"term": own["level"]}, effect, factor, reference=0.0, by_size=True
        )
        canvas.caption(
            ax,
            [
                f"Effects on {labels.mean_name(self._model, 'link')}.",
                f"Conditional modes with {numbers.percent(level)} intervals.",
            ],
        )
        return ax

    def _term(self, factor: str | None) -> RandomTerm:
        terms = {term.factor.name: term for term in cast("GlmmFit", self)._model.terms}
        if factor is not None and factor not in terms:
            raise OptionError(f"'{factor}' is not a grouping factor of the model. Choose from: {listing(terms)}.")
        return next(iter(terms.values())) if factor is None else terms[factor]

    def _modes(self, level: float) -> dict[str, Any]:
        frame = as_frame(cast("GlmmFit", self).random_effects(level))
        table: dict[str, Any] = {name: frame.column(name) for name in frame.names}
        return table | {
            name: np.array(labels.value_names(self._model, name, table[name], exact=True))
            for name in ("group", "level", "term")
        }

    def _own_plots(self, level: float) -> dict[str, dict[str, Callable[[Axes], object]]]:
        table, model = self._modes(level), self._model
        plots: dict[str, Callable[[Axes], object]] = {
            f"The random effect {term} of each {factor}": partial(self.plot_random_effects, factor, term, level=level)
            for factor, term in dict.fromkeys(zip(table["group"].tolist(), table["term"].tolist(), strict=True))
        }
        for term in cast("GlmmFit", self)._model.terms:
            for name in model.design.columns_of([*term.bar.effects.variables, *model.predictors])[:1]:
                plots[f"The effect of {name} in each {term.factor.name}"] = partial(
                    self.plot_groups, name, term.factor.name, level=level
                )
        return {"Groups": plots}

    def _estimation(self) -> str:
        facts = self._model.facts()
        assert facts is not None
        return f"It was {facts[0][0].lower()}{facts[0][1:]}."
