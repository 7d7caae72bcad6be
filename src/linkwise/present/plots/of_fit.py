"""The plots that every fit has. Each computes its tables, draws them on `ax` or in a new figure, and returns that."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.errors import MethodError, OptionError, as_list, choose, listing
from linkwise.inference.defaults import default_method
from linkwise.inference.displays import binned_means, counted_residuals, normal_order
from linkwise.inference.intervals import METHODS, Request, stacked
from linkwise.inference.parameters import Function, estimand_of, estimate_table, names_of, shown_intervals
from linkwise.inference.predictions import prediction_table
from linkwise.inference.predictive.distribution import PredictiveDistribution
from linkwise.inference.predictive.tables import probabilities
from linkwise.inference.profile.curve import profile_table
from linkwise.inference.reference import checked_level, critical_value, p_values
from linkwise.inference.residuals import KINDS, frequencies, has_weight
from linkwise.inference.slices import Slice
from linkwise.present import labels, numbers
from linkwise.present.plots import canvas, counts, effects, intervals, profiles, residuals, scenes
from linkwise.present.results import INTERVALS, intervals_caption, ratio_name
from linkwise.present.summary import forest_rows
from linkwise.results.base import FittedModel

CURVE_POINTS = 161
_REFITTED_POINTS = 41


def effect(
    model: FittedModel,
    ax: Axes | None,
    variable: str | None,
    by: str | None,
    at: Mapping[str, Any] | None,
    request: Request,
    *shown: Any,
) -> Axes:
    """`shown` are the further arguments of a `Scene`."""
    points = _REFITTED_POINTS if request.method in ("profile", "rstar") else CURVE_POINTS
    found = scenes.Scene(Slice.of(model, variable, by, at, points), request, *shown).effect()
    effects.draw_effect(ax := canvas.axes(ax), found)
    return ax


def coefficients(
    model: FittedModel,
    ax: Axes | None,
    terms: str | Sequence[str] | None,
    level: float,
    method: str | None,
    exponentiate: bool,
) -> Axes:
    rows, rest = forest_rows(model) if terms is None else ([], 0)
    if not (names := [model.names[model.tabled[row]] for row in rows] if terms is None else names_of(model, terms)):
        raise OptionError("There are no coefficients to draw.")
    table, method = shown_intervals(model, names, level, method, exponentiate=exponentiate)
    caption = intervals_caption(level, method)
    intervals.draw_forest(ax := canvas.axes(ax), table, ratio_name(model), exponentiate, caption, rest)
    return ax


def profile(model: FittedModel, ax: Axes | None, expression: Function, level: float) -> Axes:
    def interval(level: float, method: str) -> Table:
        return estimate_table(model, expression, Request.of(model, level, method))

    estimand = estimand_of(model, expression)
    curve, found = profile_table(model, estimand, 1 - (1 - level) / 15, 61), interval(level, "profile")
    df = model.profiled(estimand)[0].df
    traces = [profiles.Trace("Profile likelihood", curve["value"], curve["statistic"], _ends(found))]
    if np.isfinite(curve["wald_statistic"]).any():
        # The Wald limits at rising levels trace the whole parabola, which may reach past the profile.
        roots = np.linspace(0.02, 1.5, 30) * critical_value(level, df)
        levels = np.minimum(1 - p_values(roots, df), 1 - 1e-15)
        lows, highs = np.transpose([_ends(interval(one, "wald")) for one in levels.tolist()])
        values, squares = np.r_[lows[::-1], highs], np.r_[roots[::-1], roots] ** 2
        traces.append(profiles.Trace("Wald approximation", values, squares, _ends(interval(level, "wald"))))
    cutoff = float(critical_value(level, df)) ** 2
    profiles.draw_profile(ax := canvas.axes(ax), found["term"][0], traces, cutoff, numbers.percent(level))
    return ax


def methods(
    model: FittedModel,
    ax: Axes | None,
    target: Function | Rows,
    asked: Sequence[str] | None,
    level: float,
    bootstrap: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Axes:
    tables, refusals = {}, []
    if options and not isinstance(target, Rows):
        raise OptionError(f"{listing(options)} is for a row of new data, not for an expression. Leave it out.")
    usual = [name for name in METHODS[:-1] if name != "integrated" or default_method(model, "means") == name]
    for method in usual if asked is None else [choose("method", name, METHODS) for name in as_list(asked)]:
        request = Request.of(model, level, method, **bootstrap)
        try:
            tables[method] = (
                prediction_table(model, target, "response", request, False, options)
                if isinstance(target, Rows)
                else estimate_table(model, target, request)
            )
        except MethodError:
            if asked is not None:
                raise
            refusals.append(INTERVALS[method])
    if not tables:
        raise OptionError("methods= must name at least one method.")
    is_row = isinstance(target, Rows)
    name = labels.mean_name(model) if is_row else next(iter(tables.values()))["term"][0]
    table = stacked([{key: one[key] for key in ("estimate", "conf_low", "conf_high")} for one in tables.values()])
    names = [intervals.METHOD_NAMES[method] for method in tables]
    intervals.draw_intervals(ax := canvas.axes(ax), {"term": names, **table}, name)
    where = _where(model, target) if isinstance(target, Rows) else ""
    invalid = f"Not valid here: {'; '.join(refusals)}." if refusals else ""
    canvas.caption(ax, [f"{numbers.percent(level)} confidence intervals.", where, invalid])
    return ax


def distribution(predictive: PredictiveDistribution, ax: Axes | None, level: float) -> Axes:
    table = probabilities(predictive, None, level)
    if np.isnan(table["probability"]).all():
        raise MethodError("The model cannot predict that row, so it has no distribution. See summary().")
    name, is_discrete = labels.outcome_name(predictive.model), predictive.distribution.family.discrete
    counts.draw_distribution(ax := canvas.axes(ax), table, name, numbers.percent(level), is_discrete)
    canvas.caption(ax, [_where(predictive.model, predictive.rows)])
    return ax


def qq(model: FittedModel, ax: Axes | None, level: float, seed: int | None) -> Axes:
    table = normal_order(model, checked_level(level), seed)
    residuals.draw_qq(ax := canvas.axes(ax), table, numbers.percent(level))
    return ax


def against_fitted(model: FittedModel, ax: Axes | None, kind: str | None, seed: int | None) -> Axes:
    kind = ("quantile" if model.family.has_likelihood else "deviance") if kind is None else choose("kind", kind, KINDS)
    values, frequency = counted_residuals(model, kind, seed)
    fitted = model.fitted_means()[has_weight(model, "A residual")]
    if not (known := np.isfinite(values) & np.isfinite(fitted)).any():
        raise MethodError("The model fits every row exactly, so there are no residuals to draw.")
    fitted, values = fitted[known], values[known]
    trend = binned_means(fitted, values, None if frequency is None else frequency[known])
    name = labels.mean_name(model)
    fitted_name = f"Fitted {name[0].lower() + name[1:] if model.family.has_trials else name}"
    residuals.draw_residuals(ax := canvas.axes(ax), fitted, values, trend, fitted_name, f"{kind.capitalize()} residual")
    return ax


def rootogram(model: FittedModel, ax: Axes | None) -> Axes:
    table = frequencies(model)
    counts.draw_rootogram(ax := canvas.axes(ax), table, labels.outcome_name(model))
    return ax


def _where(model: FittedModel, rows: Rows) -> str:
    frame, kinds = rows.scope.frame, model.spec.learnt.kinds
    values = {name: frame.column_as(name, kinds.get(name, "number")) for name in model.shown_columns(frame)}
    return f"At {labels.settings(model, values)}." if values else ""


def _ends(table: Table) -> tuple[float, float]:
    return float(table["conf_low"][0]), float(table["conf_high"][0])
