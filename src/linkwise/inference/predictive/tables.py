"""Prediction intervals, and the probability of each value."""

from functools import partial
from typing import Any

import numpy as np

from linkwise import limits
from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.tables import Table
from linkwise.errors import OptionError, choose
from linkwise.inference.predictive.distribution import PredictiveDistribution
from linkwise.inference.predictive.forecast import Forecast
from linkwise.inference.predictive.response import taken
from linkwise.inference.reference import checked_level
from linkwise.linalg.threads import parallel_map

METHODS = ("predictive", "plugin", "envelope")

_COUNT_TAIL = 1e-6
_TAILS = np.array([0.001, 0.025, 0.25])
_MOST_COUNTS = 1_000_000
_GRID = 201
_RUN = 65_536


def prediction_intervals(predictive: PredictiveDistribution, level: float, method: str) -> Table:
    task = partial(_intervals, checked_level(level), choose("method", method, METHODS))
    columns = np.hstack(list(parallel_map(task, list(predictive.parts()))))
    return {
        **size_columns(predictive),
        **dict(zip(("estimate", "pred_low", "pred_high", "coverage"), columns, strict=True)),
    }


def outcome_limits(predictive: PredictiveDistribution, level: float, method: str) -> tuple[Floats, Floats]:
    """For the known rows."""
    if method == "envelope":
        lower, upper = predictive.at_limits(level)
    else:
        lower = upper = predictive.plugin() if method == "plugin" else predictive.forecast
    return lower.quantile((1 - level) / 2), upper.quantile((1 + level) / 2)


def expected(predictive: PredictiveDistribution) -> Floats:
    """The estimate of each row's mean, in successes if it has trials."""
    model, values = predictive.model, predictive.link.found.values
    if predictive.zeros is None and not predictive.options:
        return predictive.scale.answer(values) * predictive.conditional.trials
    mean = model.predictor(predictive.rows, "response", **predictive.options)
    return np.where(
        np.isnan(values), np.nan, mean.scale.answer(model.settle(mean).values) * predictive.conditional.trials
    )


def size_columns(predictive: PredictiveDistribution) -> Table:
    """The trials and weights that were used, unless they can only be one, whatever the rows' values."""
    weights, trials = predictive.sizes
    table = {"trials": trials} if np.ndim(trials) or trials != 1 else {}
    weighted_fit = predictive.model.spec.roles.weights is not None and not predictive.model.family.has_trials
    if np.ndim(weights) or weights != 1 or (weighted_fit and predictive.distribution.uses_weights):
        table["weight"] = weights
    return {name: np.full(predictive.rows.n_rows, values) for name, values in table.items()}


def _intervals(level: float, method: str, predictive: PredictiveDistribution) -> Floats:
    columns = np.full((4, predictive.rows.n_rows), np.nan)
    columns[0] = expected(predictive)
    if predictive.known.any():
        forecast = predictive.forecast
        low, high = outcome_limits(predictive, level, method)
        exposure = forecast.conditional.exposure
        columns[1:, predictive.known] = low / exposure, high / exposure, forecast.holds(low, high)
    return columns


def probabilities(predictive: PredictiveDistribution, values: Any, level: float) -> Table:
    """A row for each value of each row of the new data, numbered from 0. Rows without a forecast get nan."""
    rows, known, level = predictive.rows, predictive.known, checked_level(level)
    forecast, (lower, upper) = predictive.forecast, predictive.at_limits(level)
    forecasts = {"probability": forecast, "plugin": predictive.plugin(), "at_conf_low": lower, "at_conf_high": upper}
    conditional, n_rows = forecast.conditional, rows.scope.frame.n_rows
    place = np.full(n_rows, -1)
    place[rows.positions[known]] = np.arange(forecast.n_rows)
    if values is None:
        row, outcome = _likely_outcomes(forecast, place)
    else:
        wanted = _checked_values(values)
        limits.CELLS.check(n_rows * len(wanted))
        row, outcome = np.repeat(np.arange(n_rows), len(wanted)), np.tile(wanted, n_rows)
    at, exposure = place[row], np.ones(len(row))
    exposure[at >= 0] = taken(conditional.exposure, at[at >= 0])
    value, outcome = (outcome / exposure, outcome) if values is None else (outcome, outcome * exposure)
    possible = (at >= 0) & _is_possible(forecast, outcome)
    outcome, unit = (np.round(outcome), 1.0) if conditional.family.discrete else (outcome, exposure)
    table: Table = {
        "row": row,
        "value": value.astype(np.int64) if conditional.family.discrete and not (value % 1).any() else value,
    }
    for name, one in forecasts.items():
        column = np.where(at >= 0, 0.0, np.nan)
        for run in np.array_split(np.flatnonzero(possible), len(row) // _RUN + 1):
            column[run] = one.mass(outcome[run], at[run])
        table[name] = column * unit
    return table


def _is_possible(forecast: Forecast, outcome: Floats) -> Bools:
    family = forecast.conditional.family
    if family.discrete:
        return np.asarray((outcome >= 0) & (np.abs(outcome - np.round(outcome)) < 1e-9))
    return family.in_support(outcome)


def _likely_outcomes(forecast: Forecast, place: Ints) -> tuple[Ints, Floats]:
    """Every count that is not far in a tail, or a grid of amounts. A row without a forecast has one nan."""
    conditional, known = forecast.conditional, place >= 0
    first, last, lengths = np.full(len(place), np.nan), np.full(len(place), np.nan), np.ones(len(place))
    if conditional.family.discrete:
        low, high = forecast.quantile(_COUNT_TAIL), forecast.quantile(1 - _COUNT_TAIL)
        first[known] = np.where(high <= 200, 0, low)
        last[known] = np.where(
            conditional.family.has_trials & np.less_equal(conditional.trials, 200), conditional.trials, high
        )
        lengths[known] = (last - first + 1)[known]
        if not lengths.max(initial=0) <= _MOST_COUNTS:
            raise OptionError("A row has too many likely counts to list. Give values=, or use predict_interval().")
    else:
        first[known], last[known], lengths[known] = (
            _finite_quantile(forecast, _TAILS),
            _finite_quantile(forecast, 1 - _TAILS),
            _GRID,
        )
    limits.CELLS.check(6 * lengths.sum())
    row = np.repeat(np.arange(len(place)), lengths.astype(np.intp))
    steps = np.arange(len(row)) - (np.cumsum(lengths) - lengths)[row]
    return row, first[row] + steps * ((last - first) / np.maximum(lengths - 1, 1))[row]


def _finite_quantile(forecast: Forecast, chances: Floats) -> Floats:
    """At the first of these chances at which it is finite."""
    found = np.full(forecast.n_rows, np.inf)
    for chance in chances.tolist():
        found = np.where(np.isinf(found), forecast.quantile(chance), found)
        if not np.isinf(found).any():
            return found
    raise OptionError("A row's distribution has no finite range to list. Give values=.")


def _checked_values(values: Any) -> Floats:
    try:
        wanted = np.array(values, dtype=float, ndmin=1)
    except TypeError, ValueError:
        wanted = np.full(1, np.nan)
    if wanted.ndim != 1 or not np.isfinite(wanted).all():
        raise OptionError("values= must be a list of finite numbers, such as [0, 1, 2].")
    return wanted
