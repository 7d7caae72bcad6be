"""An interval for the sum of many new observations, which share the uncertainty of the estimates."""

from typing import NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Numbers
from linkwise.data.tables import Table
from linkwise.errors import DataError, MethodError
from linkwise.families.gaussian import Gaussian
from linkwise.families.poisson import Poisson
from linkwise.fitted.estimands import EXPONENTIAL, IDENTITY, LinearEstimands
from linkwise.inference.predictive.averaging import Doubt, averaged, is_linear_normal
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.laws import LARGEST_COUNT, Law, taken
from linkwise.inference.predictive.outlook import Outlook
from linkwise.inference.predictive.simulation import simulated
from linkwise.inference.predictive.stand_ins import MatchedAmounts, MatchedCounts
from linkwise.inference.predictive.tables import expected
from linkwise.inference.reference import checked_level

_MOST_SIMULATED_ROWS = 1000
_DRAWS = (2_000, 100_000)
_CELLS = 20_000_000


class Total(NamedTuple):
    pred_low: float
    pred_high: float
    coverage: float


def total_interval(
    outlook: Outlook, frequency: Floats, units: Numbers, level: float, rng: np.random.Generator
) -> Table:
    """Each row stands for `frequency` independent responses, and each of those is multiplied by its `units`."""
    level = checked_level(level)
    _refuse_unknown_rows(outlook)
    if not frequency.any():
        total = Total(0.0, 0.0, 1.0)
    elif _needs_simulation(outlook, frequency, units):
        total = _by_simulation(outlook, frequency, units, level, rng)
    else:
        total = _by_moments(outlook, frequency, units, level)
    found = {"estimate": frequency @ (units * expected(outlook)), **total._asdict()}
    return {name: np.array([value]) for name, value in found.items()}


def _refuse_unknown_rows(outlook: Outlook) -> None:
    frame = outlook.rows.scope.frame
    unknown = np.ones(frame.n_rows, dtype=bool)
    unknown[outlook.rows.positions[outlook.known]] = False
    if unknown.any():
        place = frame.describe_row(int(unknown.argmax()))
        raise DataError(
            f"The total needs a prediction for every row, and {place} of the new data has none: a value is missing, "
            "its weight is zero, or the fit does not determine its mean. Complete or remove it."
        )


def _needs_simulation(outlook: Outlook, frequency: Floats, units: Numbers) -> bool:
    beliefs = [belief for belief in (outlook.link, outlook.zeros) if belief is not None]
    has_random_effects = np.any(outlook.extra) or outlook.link.holds_random_effects
    is_irregular = any(belief.found.irregular is not None for belief in beliefs)
    if has_random_effects or is_irregular or not np.isfinite(expected(outlook)).all():
        return True
    adds_up = is_linear_normal(outlook.law) or (_is_poisson(outlook, frequency, units) and outlook.law.family.canonical)
    return not adds_up and float(frequency.sum()) <= _MOST_SIMULATED_ROWS and not (frequency % 1).any()


def _is_count(outlook: Outlook, frequency: Floats, units: Numbers) -> bool:
    return outlook.law.family.discrete and bool(np.all(outlook.law.exposure == units)) and not (frequency % 1).any()


def _is_poisson(outlook: Outlook, frequency: Floats, units: Numbers) -> bool:
    return isinstance(outlook.law.family, Poisson) and outlook.zeros is None and _is_count(outlook, frequency, units)


def _gradient(outlook: Outlook, frequency: Floats) -> Floats:
    """Of the expected total, in the parameters. Rows without a finite linear predictor do not move."""
    model = outlook.model
    means = model.predictor(outlook.rows, "response", **outlook.options)
    slopes = frequency * outlook.law.trials * means.scale.slope(means.values(model.params))
    return means.pullback(
        model.params, np.where(np.isfinite(slopes) & np.isfinite(outlook.link.found.values), slopes, 0.0)
    )


def _by_simulation(
    outlook: Outlook, frequency: Floats, units: Numbers, level: float, rng: np.random.Generator
) -> Total:
    """The parameters move only along the direction that changes the total. Under a curved link the others would
    add a bias for each coefficient, on top of the same bias in the estimates.
    """
    if (frequency % 1).any():
        raise MethodError("This total is simulated row by row, so frequency= must be whole numbers.")
    limits.CELLS.check(frequency.sum())
    rows = np.repeat(np.arange(len(frequency)), frequency.astype(np.intp))
    gradient = _gradient(outlook, frequency * units)
    direction = np.nan_to_num(outlook.model.covariance) @ gradient
    root = np.nan_to_num(direction / np.sqrt(gradient @ direction))[:, None]
    count = int(np.clip(_CELLS // len(rows), *_DRAWS))
    batches = simulated(outlook, rng, count, root, rows)
    totals = np.concatenate([(draws * taken(units, rows)).sum(axis=1) for draws in batches])
    if _is_count(outlook, frequency, units):
        totals = np.round(totals)
    if outlook.law.family.discrete:
        totals[totals >= LARGEST_COUNT] = np.inf
    low, high = np.quantile(totals, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf").tolist()
    return Total(low, high, float(np.mean((totals >= low) & (totals <= high))))


def _by_moments(outlook: Outlook, frequency: Floats, units: Numbers, level: float) -> Total:
    """The total as one observation with its mean and variance. That is exact for normal and Poisson rows."""
    model, law = outlook.model, outlook.fitted_law()
    means, variances = law.moments(outlook.scale.answer(outlook.link.found.values))
    each = units / law.exposure
    mean, variance = float(frequency @ (means * each)), float((frequency * variances * each**2).sum())
    # A total near its ceiling is counted down from it, so that the interval stays below.
    ceiling = float((frequency * units * law.trials).sum() * law.family.mean_range[1])
    downwards = mean > ceiling / 2
    size = np.array([ceiling - mean if downwards else mean])
    total = LinearEstimands(_gradient(outlook, frequency * units)[None, :])
    error, df = np.sqrt(total.variances(model.params, model.covariance)), model.reference_df(total)
    dispersion = Dispersion(outlook.dispersion.df)
    if law.least < 0:
        forecast = averaged(Law(Gaussian(), variance), IDENTITY, Doubt(size, error, 0.0, df), dispersion)
    else:
        stand_in = MatchedCounts() if _is_count(outlook, frequency, units) else MatchedAmounts()
        whole = Law(Poisson()) if _is_poisson(outlook, frequency, units) else Law(stand_in, variance / size)
        forecast = averaged(whole, EXPONENTIAL, Doubt(np.log(size), error / size, 0.0, df), dispersion)
    low, high = forecast.quantile((1 - level) / 2), np.minimum(forecast.quantile((1 + level) / 2), ceiling)
    coverage = forecast.holds(low, high)[0]
    return Total(ceiling - high[0], ceiling - low[0], coverage) if downwards else Total(low[0], high[0], coverage)
