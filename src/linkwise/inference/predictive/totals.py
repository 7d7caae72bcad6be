"""An interval for the sum of many new observations, which share the uncertainty of the estimates."""

import math

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.errors import DataError, MethodError
from linkwise.families.gaussian import Gaussian
from linkwise.families.links import LINKS
from linkwise.families.poisson import Poisson
from linkwise.fitted.estimands import EXPONENTIAL, IDENTITY, LinearEstimands
from linkwise.inference.predictive.averaging import Doubt, averaged, is_linear_normal
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.laws import Law
from linkwise.inference.predictive.outlook import Outlook
from linkwise.inference.predictive.simulation import simulated
from linkwise.inference.predictive.stand_ins import MatchedAmounts, MatchedCounts
from linkwise.inference.predictive.tables import expected
from linkwise.inference.reference import checked_level

_MOST_SIMULATED_ROWS = 1000
_DRAWS = (2_000, 100_000)
_CELLS = 20_000_000


def total_interval(outlook: Outlook, frequency: Floats, level: float, rng: np.random.Generator) -> Table:
    level = checked_level(level)
    _refuse_unknown_rows(outlook)
    estimate = float(frequency @ expected(outlook))
    if not frequency.any():
        low, high, coverage = 0.0, 0.0, 1.0
    elif _needs_simulation(outlook, frequency):
        low, high, coverage = _by_simulation(outlook, frequency, level, rng)
    else:
        low, high, coverage = _by_moments(outlook, frequency, level)
    return {
        "estimate": np.array([estimate]),
        "pred_low": np.array([low]),
        "pred_high": np.array([high]),
        "coverage": np.array([coverage]),
    }


def _refuse_unknown_rows(outlook: Outlook) -> None:
    frame = outlook.rows.scope.frame
    unknown = np.ones(frame.n_rows, dtype=bool)
    unknown[outlook.rows.positions[outlook.known]] = False
    if unknown.any():
        raise DataError(
            f"The total needs a prediction for every row, and {frame.describe_row(int(unknown.argmax()))} of the new data has "
            "none: a value is missing, its weight is zero, or the fit does not determine its mean. Complete or remove it."
        )


def _needs_simulation(outlook: Outlook, frequency: Floats) -> bool:
    beliefs = [outlook.link, *([] if outlook.zeros is None else [outlook.zeros])]
    if np.any(outlook.extra) or any(belief.found.irregular is not None for belief in beliefs):
        return True
    adds_up = is_linear_normal(outlook.law) or (
        isinstance(outlook.law.family, Poisson)
        and outlook.law.family.canonical
        and _are_counts(outlook, frequency)
        and outlook.zeros is None
    )
    return not adds_up and frequency.sum() <= _MOST_SIMULATED_ROWS and not (frequency % 1).any()


def _are_counts(outlook: Outlook, frequency: Floats) -> bool:
    return outlook.law.family.discrete and bool(np.all(outlook.law.exposure == 1)) and not (frequency % 1).any()


def _by_simulation(
    outlook: Outlook, frequency: Floats, level: float, rng: np.random.Generator
) -> tuple[float, float, float]:
    if (frequency % 1).any():
        raise MethodError("This total is simulated row by row, so frequency= must be whole numbers.")
    limits.CELLS.check(frequency.sum())
    rows = np.repeat(np.arange(len(frequency)), frequency.astype(np.intp))
    count = int(np.clip(_CELLS // len(rows), *_DRAWS))
    totals = np.concatenate([draws.sum(axis=1) for draws in simulated(outlook, rng, count, True, rows)])
    low, high = np.quantile(totals, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf").tolist()
    return low, high, float(np.mean((totals >= low) & (totals <= high)))


def _by_moments(outlook: Outlook, frequency: Floats, level: float) -> tuple[float, float, float]:
    """The total as one observation with its mean and variance. That is exact for normal and Poisson rows."""
    model, law = outlook.model, outlook.fitted_law()
    means, variances = law.moments(outlook.scale.answer(outlook.link.found.values))
    mean, variance = (
        float(frequency @ (means / law.exposure)),
        float(frequency @ np.broadcast_to(variances / law.exposure**2, means.shape)),
    )
    each = model.predictor(outlook.rows, "response", **outlook.options)
    gradient = each.pullback(
        model.params,
        np.where(
            means > 1e-140 if law.least == 0 else True,
            frequency * law.trials * each.scale.slope(each.values(model.params)),
            0.0,
        ),
    )
    total = LinearEstimands(gradient[None, :])
    error = np.sqrt(total.variances(model.params, model.covariance))
    # A total near its ceiling is counted down from it, so that the interval stays below.
    ceiling = float((frequency * law.trials).sum() * law.family.mean_range[1])
    downwards = mean > ceiling / 2
    size = ceiling - mean if downwards else mean
    if law.least < 0:
        whole, scale, doubt = (
            Law(Gaussian(), variance),
            IDENTITY,
            Doubt(np.array([size]), error, 0.0, model.reference_df(total)),
        )
    else:
        family = (MatchedCounts if _are_counts(outlook, frequency) else MatchedAmounts)(LINKS["log"])
        whole = (
            Law(Poisson())
            if family.discrete and isinstance(law.family, Poisson) and math.isclose(variance, size)
            else Law(family, variance / size)
        )
        scale, doubt = EXPONENTIAL, Doubt(np.log([size]), error / size, 0.0, model.reference_df(total))
    forecast = averaged(whole, scale, doubt, Dispersion(outlook.dispersion.df))
    low, high = forecast.quantile((1 - level) / 2), np.minimum(forecast.quantile((1 + level) / 2), ceiling)
    coverage = float(forecast.holds(low, high)[0])
    return (ceiling - high[0], ceiling - low[0], coverage) if downwards else (low[0], high[0], coverage)
