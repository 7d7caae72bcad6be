"""A fit's plots. Each draws on `ax`, or in a new figure, and returns the Axes. matplotlib loads with the first."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, cast

import numpy as np
lazy from matplotlib.axes import Axes

from linkwise.data.frame import as_frame
from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.errors import ConvergenceError, MethodError, OptionError, choose, explained_methods
from linkwise.inference.intervals import METHODS, Request, stacked
from linkwise.inference.reference import checked_level, critical_value, p_values
from linkwise.models.computing import computing
from linkwise.models.core import FitCore, as_list
from linkwise.present import labels, numbers
from linkwise.present.results import INTERVALS, intervals_caption, ratio_name
lazy from linkwise.inference.displays import binned_means, counted_residuals, normal_order
lazy from linkwise.inference.predictive.tables import probabilities
lazy from linkwise.inference.residuals import KINDS, frequencies, has_weight
lazy from linkwise.inference.slices import Slice
lazy from linkwise.models.fit import Fit
lazy from linkwise.present.plots import canvas, counts, effects, intervals, profiles, residuals, scenes
lazy from linkwise.present.summary import forest_rows

CURVE_POINTS = 161
_REFITTED_POINTS = 41
_MOST_PROFILED = 200


@explained_methods
class Plotting(FitCore):
    @property
    def _whole(self) -> Fit:
        """Plots draw the tables of the other mixins."""
        return cast("Fit", self)

    @computing
    def plot(
        self,
        variable: str | None = None,
        by: str | None = None,
        ax: Axes | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
        level: float = 0.95,
        method: str | None = "wald",
        simultaneous: bool = False,
        prediction: bool = False,
        data: bool = True,
        trials: int | None = None,
        **options: Any,
    ) -> Axes:
        """The mean against one predictor, with its band and the data, and with `by` a curve for each level of another.

        Other numbers are held at their mean and factors at their first level, as the plot says. `at` holds them
        elsewhere, picks the levels of `by`, or gives `variable` a range: at={"temp": [30, 85]}. `simultaneous` adds
        the band that holds the whole curve, and `prediction` that for a new observation, of `trials` if binomial.
        `scale`, `level`, `method` and any other options are those of `predict`.
        """
        model, options = self._model.adjusted(**options)
        request = Request.of(model, level, method)
        cut = Slice.of(
            model, variable, by, at, _REFITTED_POINTS if request.method in ("profile", "rstar") else CURVE_POINTS
        )
        chosen = cast(Literal["response", "link"], choose("scale", scale, ("response", "link")))
        effect = scenes.Scene(cut, request, chosen, simultaneous, prediction, data, trials, options).effect()
        effects.draw_effect(ax := canvas.axes(ax), effect)
        return ax

    @computing
    def plot_coefficients(
        self,
        terms: str | Sequence[str] | None = None,
        ax: Axes | None = None,
        *,
        level: float = 0.95,
        method: str | None = None,
        exponentiate: bool = False,
    ) -> Axes:
        """A forest plot of `confint`, of ratios on a log axis with `exponentiate`.

        By default it leaves out the intercept, and all but the first few coefficients of a very large term. Name
        such a term in `terms` to see them all, in order of size.
        """
        model, rest = self._model, 0
        if terms is None:
            rows, rest = forest_rows(model)
            names = [model.names[model.tabled[row]] for row in rows]
        else:
            names = [name for term in as_list(terms) for name in self._whole._names_of(term)]
        if not names:
            raise OptionError("There are no coefficients to draw.")
        table, method = self._shown_intervals(names, level, method, exponentiate=exponentiate)
        intervals.draw_forest(
            ax := canvas.axes(ax), table, ratio_name(model), exponentiate, intervals_caption(level, method), rest
        )
        return ax

    @computing
    def plot_profile(self, expression: Any, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """The profile likelihood of a coefficient, or of a function of them, against the parabola that Wald assumes."""
        fit, level = self._whole, checked_level(level)
        curve = fit._profile(expression, 1 - (1 - level) / 15)
        found = fit._estimate(expression, level, "profile")
        df = self._model.profiled(fit._estimand(expression))[0].df
        traces = [profiles.Trace("Profile likelihood", curve["value"], curve["statistic"], _ends(found))]
        if np.isfinite(curve["wald_statistic"]).any():
            # The Wald limits at rising levels trace the whole parabola, which may reach past the profile.
            roots = np.linspace(0.02, 1.5, 30) * critical_value(level, df)
            levels = np.minimum(1 - p_values(roots, df), 1 - 1e-15)
            lows, highs = np.transpose([_ends(fit._estimate(expression, one, "wald")) for one in levels.tolist()])
            limits = _ends(fit._estimate(expression, level, "wald"))
            traces.append(
                profiles.Trace("Wald approximation", np.r_[lows[::-1], highs], np.r_[roots[::-1], roots] ** 2, limits)
            )
        cutoff = float(critical_value(level, df)) ** 2
        profiles.draw_profile(ax := canvas.axes(ax), found["term"][0], traces, cutoff, numbers.percent(level))
        return ax

    @computing
    def plot_methods(
        self,
        target: Any,
        methods: Sequence[str] | None = None,
        ax: Axes | None = None,
        *,
        level: float = 0.95,
        **options: Any,
    ) -> Axes:
        """Each method's interval for one quantity: an expression as in `estimate`, or the mean at one row of new data.

        By default, all the methods that are valid but the bootstrap, which is slow.
        """
        is_expression = isinstance(target, str) or callable(target)
        rows = None if is_expression else self._one_row(target, options)
        tables, refusals = {}, []
        for method in (
            METHODS[:-1] if methods is None else [choose("method", name, METHODS) for name in as_list(methods)]
        ):
            try:
                fit = self._whole
                tables[method] = (
                    fit._estimate(target, level, method, **options)
                    if rows is None
                    else fit._predict(rows, "response", level, method, **options)
                )
            except MethodError:
                if methods is not None:
                    raise
                refusals.append(INTERVALS[method])
        if not tables:
            raise OptionError("methods= must name at least one method.")
        name = labels.mean_name(self._model) if rows is not None else next(iter(tables.values()))["term"][0]
        table = stacked(
            [{column: found[column] for column in ("estimate", "conf_low", "conf_high")} for found in tables.values()]
        )
        intervals.draw_intervals(
            ax := canvas.axes(ax), {"term": [intervals.METHOD_NAMES[method] for method in tables], **table}, name
        )
        invalid = f"Not valid here: {'; '.join(refusals)}." if refusals else ""
        canvas.caption(ax, [f"{numbers.percent(level)} confidence intervals.", self._where(rows), invalid])
        return ax

    @computing
    def plot_distribution(self, new: Any, ax: Axes | None = None, *, level: float = 0.95, **options: Any) -> Axes:
        """`predict_distribution` for one row of new data: predictive, at the fitted mean, and at its two limits."""
        self._one_row(new, {})
        outlook = self._whole._outlook(new, **options)[1]
        table = probabilities(outlook, None, level)
        if np.isnan(table["probability"]).all():
            raise MethodError("The model cannot predict that row, so it has no distribution. See summary().")
        name, is_discrete = labels.outcome_name(self._model), outlook.distribution.family.discrete
        counts.draw_distribution(ax := canvas.axes(ax), table, name, numbers.percent(level), is_discrete)
        canvas.caption(ax, [self._where(outlook.rows)])
        return ax

    @computing
    def plot_qq(self, ax: Axes | None = None, *, level: float = 0.95, seed: int | None = 0) -> Axes:
        """Quantile residuals, randomised for counts, against the normal distribution that a right model gives."""
        table = normal_order(self._model, checked_level(level), seed)
        residuals.draw_qq(ax := canvas.axes(ax), table, numbers.percent(level))
        return ax

    @computing
    def plot_residuals(self, kind: str | None = None, ax: Axes | None = None, *, seed: int | None = 0) -> Axes:
        """Residuals against the fitted means, with their trend.

        `kind` is as in `residuals`. The default is "quantile", which does not fall in stripes for counts, or "deviance"
        for a quasi family.
        """
        model = self._model
        kind = (
            ("quantile" if model.family.has_likelihood else "deviance") if kind is None else choose("kind", kind, KINDS)
        )
        values, frequency = counted_residuals(model, kind, seed)
        fitted = self.fitted()[has_weight(model, "A residual")]
        if not (known := np.isfinite(values) & np.isfinite(fitted)).any():
            raise MethodError("The model fits every row exactly, so there are no residuals to draw.")
        fitted, values = fitted[known], values[known]
        trend = binned_means(fitted, values, None if frequency is None else frequency[known])
        name = labels.mean_name(model)
        fitted_name = f"Fitted {name[0].lower() + name[1:] if model.family.has_trials else name}"
        residuals.draw_residuals(
            ax := canvas.axes(ax), fitted, values, trend, fitted_name, f"{kind.capitalize()} residual"
        )
        return ax

    @computing
    def plot_rootogram(self, ax: Axes | None = None) -> Axes:
        """How often each count occurs, hung from how often the model expects it."""
        table = frequencies(self._model)
        counts.draw_rootogram(ax := canvas.axes(ax), table, labels.outcome_name(self._model))
        return ax

    def _shown_intervals(
        self, names: Sequence[str] | None, level: float, method: str | None, **options: Any
    ) -> tuple[Table, str]:
        """Intervals for a display that names their method, and that method.

        The default is that of `confint`, but Wald's if a profile fails, or the coefficients run to hundreds.
        """
        model, find = self._model, partial(self._whole._confint, names, level, **options)
        if method is not None:
            return find(method=method), choose("method", method, METHODS)
        is_auxiliary = bool(names) and all(name in model.auxiliary for name in names or ())
        best = model.auxiliary_method if is_auxiliary else model.default_method
        if best == "profile" and len(model.tabled) <= _MOST_PROFILED:
            with suppress(ConvergenceError):
                return find(method=best), best
        return find(method="wald"), "wald"

    def _one_row(self, new: Any, options: Mapping[str, Any]) -> Rows:
        frame, rows = self._new(as_frame(new), self._model.adjusted(**options)[1])
        if frame.n_rows != 1 or rows.n_rows != 1:
            raise OptionError(
                f"This plot is of one row of new data with no missing value, not of {frame.n_rows:,} "
                f"with {rows.n_rows:,} complete."
            )
        return rows

    def _where(self, rows: Rows | None) -> str:
        if rows is None:
            return ""
        frame, kinds = rows.scope.frame, self._model.design.sample.learnt.kinds
        values = {name: frame.column_as(name, kinds.get(name, "number")) for name in self._model.shown_columns(frame)}
        return f"At {labels.settings(self._model, values)}." if values else ""


def _ends(table: Table) -> tuple[float, float]:
    return float(table["conf_low"][0]), float(table["conf_high"][0])
