"""Each way in which data can depart from a fit, as a statistic that is cheap to repeat on simulated data.

Counts enter through the whole step of the cdf at each one (Czado, Gneiting & Held 2009), so nothing is randomised.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from linkwise.arrays import Floats
from linkwise.inference.predictive.observed import Observed

_LEVELS = special.ndtr(np.linspace(-2.5, 2.5, 21))
_NARROW = 1e-9


class Measure(NamedTuple):
    shown: float
    """The size of the departure, in terms that a reader knows."""
    score: float
    """What is compared with its values in simulated data."""
    p_value: float
    """With the estimates taken as true, which is right or cautious in large samples."""
    is_large: bool
    """Whether it would matter, if real."""
    where: int = 0
    """The row or the variable that departs most."""


def dispersion(seen: Observed, df: float) -> Measure:
    """The score is from the mean square of the normal scores, which one rare event cannot swamp."""
    below, upto = np.clip(seen.steps, 1e-15, 1 - 1e-15)
    low, high = special.ndtri(below), special.ndtri(upto)
    across = (low * np.exp(-0.5 * low * low) - high * np.exp(-0.5 * high * high)) / math.sqrt(2 * math.pi)
    excess = np.where(upto - below > _NARROW, across / (upto - below), np.minimum(low * high, 64) - 1)
    ratio = float(seen.frequency @ seen.pearson**2) / df
    score = float(seen.frequency @ excess / seen.frequency.sum())
    return Measure(ratio, score, _two_sided(seen, excess), abs(ratio - 1) > 0.1)


def zeros(seen: Observed) -> Measure:
    chance = seen.law.cdf(np.zeros(len(seen.mu)), seen.mu)
    observed, expected = float(seen.frequency @ (seen.outcome == 0)), float(seen.frequency @ chance)
    # The fit of a hurdle matches the zeros up to rounding, which is no departure.
    gap = observed - expected if abs(observed - expected) > 1e-3 else 0.0
    score = gap / math.sqrt(seen.frequency @ (chance * (1 - chance)) + 0.25)
    return Measure(
        observed / expected if gap else 1.0, score, 2 * float(special.ndtr(-abs(score))), abs(gap) > 0.03 * expected
    )


def shape(seen: Observed) -> Measure:
    """Kolmogorov's distance from uniform is shown, and the score weights the tails as Anderson & Darling's does."""
    (below, upto), count = seen.steps, seen.frequency.sum()
    steep = 1 / np.maximum(upto - below, 1e-300)
    gaps = np.array([seen.frequency @ np.clip((level - below) * steep, 0, 1) for level in _LEVELS]) / count - _LEVELS
    distance, weighted = float(np.abs(gaps).max()), float(np.mean(gaps * gaps / (_LEVELS * (1 - _LEVELS))))
    return Measure(
        distance,
        math.log(count * weighted + 1e-6),
        float(special.kolmogorov(distance * math.sqrt(count))),
        distance > 0.01,
    )


def spread(seen: Observed) -> Measure:
    """The correlation of the fitted mean with how far from its median each response lies."""
    below, upto = np.subtract(seen.steps, 0.5)
    across = (upto * np.abs(upto) - below * np.abs(below)) / (2 * (upto - below))
    distance = np.where(upto - below > _NARROW, across, np.abs(upto)) - 0.25
    size = _centred(seen, np.clip(_standardised(seen, np.where(np.isfinite(seen.eta), seen.eta, 0.0)), -2.5, 2.5))
    terms = size * distance * (1 if seen.law.family.link.increasing else -1)
    correlation = float(
        seen.frequency @ terms / math.sqrt((seen.frequency @ size**2) * (seen.frequency @ distance**2) + 1e-300)
    )
    return Measure(correlation, correlation, _two_sided(seen, terms), abs(correlation) > 0.03)


def curvature(seen: Observed, bends: Floats) -> Measure:
    """The largest score statistic for adding a square (Pregibon 1980). `bends` has a row of unit length for each."""
    # Overdispersion is no curve, so it must not raise the score.
    noise = max(float(np.average(seen.pearson**2, weights=seen.frequency)), 1.0)
    scores = np.abs(bends @ (seen.frequency * seen.pearson)) / math.sqrt(noise)
    largest = float(scores.max())
    # Predictors come before the linear predictor, and one that does nearly as well says more.
    named = int((scores > 0.9 * largest).argmax())
    p_value = min(2 * len(scores) * float(special.ndtr(-largest)), 1.0)
    return Measure(largest, largest, p_value, bool(largest**2 > 0.001 * seen.frequency.sum()), named)


def outliers(seen: Observed) -> Measure:
    """The normal score of the least likely response, with Bonferroni's bound."""
    below, upto = seen.steps
    tails = np.maximum(np.minimum(upto, 1 - below), 1e-16)
    row = int(np.where(tails == tails.min(), np.abs(seen.pearson), -1).argmax())
    score = max(-float(special.ndtri(tails[row])), 0.0)
    return Measure(score, score, min(2 * float(seen.frequency.sum() * tails[row]), 1.0), True, row)


def influence(seen: Observed, hat: Floats) -> Measure:
    """The largest Cook's distance, and the chances, added over the rows, that each would reach it."""
    usable = (hat > 0) & (hat < 1)
    reach = np.where(usable, hat / ((1 - hat) ** 2 * (seen.frequency @ hat)), 0.0)
    distances = seen.pearson**2 * reach
    row = int(distances.argmax())
    needed = np.sqrt(distances[row] * (1 - hat) / reach)
    near = np.flatnonzero(usable & (needed < 50))
    some = seen.take(near)
    mean, gap = (
        some.moments[0],
        needed[near] * np.sqrt(some.moments[1] / np.where(some.law.family.discrete, 1 - hat[near], 1)) * (1 - 1e-9),
    )
    chance = some.law.cdf(mean - gap, some.mu) + 1 - some.law.cdf(mean + gap, some.mu)
    p_value = min(float(some.frequency @ chance), 1.0) if distances[row] > 0 else 1.0
    return Measure(float(distances[row]), float(distances[row]), p_value, bool(distances[row] > 0.5), row)


def _centred(seen: Observed, values: Floats) -> Floats:
    return np.asarray(values - np.average(values, weights=seen.frequency))


def _standardised(seen: Observed, values: Floats) -> Floats:
    centred = _centred(seen, values)
    return centred / math.sqrt(np.average(centred**2, weights=seen.frequency) + 1e-300)


def _two_sided(seen: Observed, terms: Floats) -> float:
    """For a sum of independent terms, each of mean zero."""
    return 2 * float(special.ndtr(-abs(seen.frequency @ terms) / math.sqrt(seen.frequency @ terms**2 + 1e-300)))
