"""An interval for the sum of many new observations, which share the uncertainty of the estimates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Numbers
from linkwise.data.tables import Table
from linkwise.errors import DataError, MethodError
from linkwise.families.gaussian import Gaussian
from linkwise.families.poisson import Poisson
from linkwise.inference.predictive.averaging import ParameterUncertainty, averaged, is_linear_normal
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.distribution import PredictiveDistribution
from linkwise.inference.predictive.moment_matched import MatchedAmounts, MatchedCounts
from linkwise.inference.predictive.response import LARGEST_COUNT, ResponseDistribution, taken
from linkwise.inference.predictive.simulation import simulated
from linkwise.inference.predictive.tables import expected
from linkwise.inference.reference import checked_level
from linkwise.results.estimands import EXPONENTIAL, IDENTITY, LinearEstimands

_MOST_SIMULATED_ROWS = 1000
_DRAWS = (2_000, 100_000)
_CELLS = 20_000_000


class Total(NamedTuple):
    pred_low: float
    pred_high: float
    coverage: float


def total_interval(
    predictive: PredictiveDistribution, frequency: Floats, units: Numbers, level: float, rng: np.random.Generator
) -> Table:
    """Each row stands for `frequency` independent responses, and each of those is multiplied by its `units`."""
    level = checked_level(level)
    _refuse_unknown_rows(predictive)
    if not frequency.any():
        total = Total(0.0, 0.0, 1.0)
    elif _needs_simulation(predictive, frequency, units):
        total = _by_simulation(predictive, frequency, units, level, rng)
    else:
        total = _by_moments(predictive, frequency, units, level)
    found = {"estimate": frequency @ (units * expected(predictive)), **total._asdict()}
    return {name: np.array([value]) for name, value in found.items()}


def _refuse_unknown_rows(predictive: PredictiveDistribution) -> None:
    frame = predictive.rows.scope.frame
    unknown = np.ones(frame.n_rows, dtype=bool)
    unknown[predictive.rows.positions[predictive.known]] = False
    if unknown.any():
        place = frame.describe_row(int(unknown.argmax()))
        raise DataError(
            f"The total needs a prediction for every row, and {place} of the new data has none: a value is missing, "
            "its weight is zero, or the fit does not determine its mean. Complete or remove it."
        )


def _needs_simulation(predictive: PredictiveDistribution, frequency: Floats, units: Numbers) -> bool:
    predictors = predictive.predictors
    has_random_effects = any(np.any(one.extra) or one.holds_random_effects for one in predictors)
    is_irregular = any(one.found.irregular is not None for one in predictors)
    if has_random_effects or is_irregular or not np.isfinite(expected(predictive)).all():
        return True
    adds_up = is_linear_normal(predictive.conditional) or (
        _is_poisson(predictive, frequency, units) and predictive.conditional.family.canonical
    )
    return not adds_up and float(frequency.sum()) <= _MOST_SIMULATED_ROWS and not (frequency % 1).any()


def _is_count(predictive: PredictiveDistribution, frequency: Floats, units: Numbers) -> bool:
    return (
        predictive.conditional.family.discrete
        and bool(np.all(predictive.conditional.exposure == units))
        and not (frequency % 1).any()
    )


def _is_poisson(predictive: PredictiveDistribution, frequency: Floats, units: Numbers) -> bool:
    return (
        isinstance(predictive.conditional.family, Poisson)
        and predictive.zeros is None
        and _is_count(predictive, frequency, units)
    )


def _gradient(predictive: PredictiveDistribution, frequency: Floats) -> Floats:
    """Of the expected total, in the parameters. Rows without a finite linear predictor do not move."""
    model = predictive.model
    means = model.predictor(predictive.rows, "response", **predictive.options)
    slopes = frequency * predictive.conditional.trials * means.scale.slope(means.values(model.params))
    return means.pullback(
        model.params, np.where(np.isfinite(slopes) & np.isfinite(predictive.link.found.values), slopes, 0.0)
    )


def _by_simulation(
    predictive: PredictiveDistribution, frequency: Floats, units: Numbers, level: float, rng: np.random.Generator
) -> Total:
    """The parameters move only along the direction that changes the total. Under a curved link the others would
    add a bias for each coefficient, on top of the same bias in the estimates.
    """
    if (frequency % 1).any():
        raise MethodError("This total is simulated row by row, so frequency= must be whole numbers.")
    limits.CELLS.check(frequency.sum())
    rows = np.repeat(np.arange(len(frequency)), frequency.astype(np.intp))
    gradient = _gradient(predictive, frequency * units)
    direction = np.nan_to_num(predictive.model.covariance) @ gradient
    root = np.nan_to_num(direction / np.sqrt(gradient @ direction))[:, None]
    count = int(np.clip(_CELLS // len(rows), *_DRAWS))
    batches = simulated(predictive, rng, count, root, rows)
    totals = np.concatenate([(draws * taken(units, rows)).sum(axis=1) for draws in batches])
    if _is_count(predictive, frequency, units):
        totals = np.round(totals)
    if predictive.conditional.family.discrete:
        totals[totals >= LARGEST_COUNT] = np.inf
    low, high = np.quantile(totals, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf").tolist()
    return Total(low, high, float(np.mean((totals >= low) & (totals <= high))))


def _by_moments(predictive: PredictiveDistribution, frequency: Floats, units: Numbers, level: float) -> Total:
    """The total as one observation with its mean and variance. That is exact for normal and Poisson rows."""
    model, conditional = predictive.model, predictive.fitted_conditional()
    means, variances = conditional.moments(predictive.scale.answer(predictive.link.found.values))
    each = units / conditional.exposure
    mean, variance = float(frequency @ (means * each)), float((frequency * variances * each**2).sum())
    # A total near its ceiling is counted down from it, so that the interval stays below.
    ceiling = float((frequency * units * conditional.trials).sum() * conditional.family.mean_range[1])
    downwards = mean > ceiling / 2
    size = np.array([ceiling - mean if downwards else mean])
    total = LinearEstimands(_gradient(predictive, frequency * units)[None, :])
    error, df = np.sqrt(total.variances(model.params, model.covariance)), model.reference_df(total)
    dispersion = Dispersion(predictive.dispersion.df)
    if predictive.spreads is not None and model.family.estimates_dispersion:
        known = predictive.uncertain_dispersion[1]
        dispersion = replace(known, log_variance=float(np.average(known.log_variance, weights=frequency * variances)))
    if conditional.least < 0:
        forecast = averaged(
            ResponseDistribution(Gaussian(), variance), IDENTITY, ParameterUncertainty(size, error, 0.0, df), dispersion
        )
    else:
        matched = MatchedCounts() if _is_count(predictive, frequency, units) else MatchedAmounts()
        whole = (
            ResponseDistribution(Poisson())
            if _is_poisson(predictive, frequency, units)
            else ResponseDistribution(matched, variance / size)
        )
        forecast = averaged(whole, EXPONENTIAL, ParameterUncertainty(np.log(size), error / size, 0.0, df), dispersion)
    low, high = forecast.quantile((1 - level) / 2), np.minimum(forecast.quantile((1 + level) / 2), ceiling)
    coverage = forecast.holds(low, high)[0]
    return Total(ceiling - high[0], ceiling - low[0], coverage) if downwards else Total(low[0], high[0], coverage)
