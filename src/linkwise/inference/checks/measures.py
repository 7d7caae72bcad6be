"""Each way in which data can depart from a fit, as a statistic that is cheap to repeat on simulated data.

Counts enter through the whole step of the cdf at each one (Czado, Gneiting & Held 2009), so nothing is randomised.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Ints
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
    side: float = 0.0
    """Positive if `shown` is above what the model implies, and negative if below."""


def dispersion(seen: Observed, df: float) -> Measure:
    """The score is from the mean square of the normal scores, which one rare event cannot swamp."""
    below, upto = np.clip(seen.steps, 1e-15, 1 - 1e-15)
    low, high = special.ndtri(below), special.ndtri(upto)
    across = (low * np.exp(-0.5 * low * low) - high * np.exp(-0.5 * high * high)) / math.sqrt(2 * math.pi)
    excess = np.where(upto - below > _NARROW, across / (upto - below), np.minimum(low * high, 64) - 1)
    ratio = float(seen.frequency @ seen.pearson**2) / df
    score = float(seen.frequency @ excess / seen.frequency.sum())
    return Measure(ratio, score, _two_sided(seen, excess), abs(ratio - 1) > 0.1, side=ratio - 1)


def zeros(seen: Observed) -> Measure:
    chance = seen.conditional.cdf(np.zeros(len(seen.mu)), seen.mu)
    observed, expected = float(seen.frequency @ (seen.outcome == 0)), float(seen.frequency @ chance)
    # The fit of a hurdle matches the zeros up to rounding, which is no departure.
    gap = observed - expected if abs(observed - expected) > 1e-3 else 0.0
    score = gap / math.sqrt(seen.frequency @ (chance * (1 - chance)) + 0.25)
    ratio = observed / expected if gap else 1.0
    return Measure(ratio, score, 2 * float(special.ndtr(-abs(score))), abs(gap) > 0.03 * expected, side=gap)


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


def spread(seen: Observed, bands: Sequence[Ints], hat: Floats | None = None) -> Measure:
    """Whether the size of a residual has a trend in the fitted mean, or differs between the `bands` of a predictor.

    Size is the distance from the median, in chance. A quasi family claims only a variance, so given the leverages
    `hat` it is the squared Pearson residual (Koenker 1981). The trend has half of Bonferroni's bound.
    """
    if hat is None:
        below, upto = np.subtract(seen.steps, 0.5)
        across = (upto * np.abs(upto) - below * np.abs(below)) / (2 * (upto - below))
        size = np.where(upto - below > _NARROW, across, np.abs(upto))
    else:
        size = seen.pearson**2 / np.maximum(1 - hat, 1e-9)
    size, frequency = _standardised(seen, size), seen.frequency
    mean = np.clip(_standardised(seen, np.where(np.isfinite(seen.eta), seen.eta, 0.0)), -2.5, 2.5)
    terms = _standardised(seen, mean) * size * (1 if seen.conditional.family.link.increasing else -1)
    count, trend = float(frequency.sum()), float(frequency @ terms)
    # A sum's own variance is too small where rare events are absent, and the pooled one where they abound.
    squares, dfs = [trend**2 / max(frequency @ terms**2, count)], [1]
    for codes in bands:
        rows, first, second = (np.bincount(codes, frequency * size**power) for power in range(3))
        squares.append((first**2 / np.maximum(second, rows + 1e-300)).sum())
        dfs.append(max(int(np.count_nonzero(rows)) - 1, 1))
    chances = np.maximum(special.chdtrc(dfs, squares), 1e-300) * [1, *[len(bands)] * len(bands)]
    least = float(chances.min())
    # A trend in the mean says more, since another family can follow it.
    where = 0 if chances[0] < max(least * (1 + 1e-9), 1e-4) else int(chances.argmin())
    shown = math.sqrt(squares[where] / count) if where else trend / count
    p_value = min(least * (1 + bool(bands)), 1.0)
    return Measure(shown, math.sqrt(-2 * math.log(min(least, 1.0))), p_value, abs(shown) > 0.03, where, shown)


def curvature(seen: Observed, curvatures: Floats, clusters: Ints | None = None) -> Measure:
    """The largest score statistic for adding a square (Pregibon 1980). `bends` has a row of unit length for each.

    With `clusters`, only they are taken to be independent, and the model's variance is not trusted.
    """
    # Overdispersion is no curve, so it must not raise the score.
    noise = np.full(len(curvatures), np.average(seen.pearson**2, weights=seen.frequency))
    if clusters is None:
        noise = np.maximum(noise, 1.0)
    else:
        repeats = np.sqrt(seen.frequency) if clusters.max() + 1 == len(clusters) else seen.frequency
        noise = np.maximum(
            noise, [(np.bincount(clusters, bend * repeats * seen.pearson) ** 2).sum() for bend in curvatures]
        )
    scores = np.abs(curvatures @ (seen.frequency * seen.pearson)) / np.sqrt(noise)
    largest = float(scores.max())
    # Predictors come before the linear predictor, and one that does nearly as well says more.
    named = int((scores > 0.9 * largest).argmax())
    p_value = min(2 * len(scores) * float(special.ndtr(-largest)), 1.0)
    return Measure(largest, largest, p_value, bool(largest**2 > 0.001 * seen.frequency.sum()), named)


def outliers(seen: Observed, count: float) -> Measure:
    """The normal score of the least likely response, with Bonferroni's bound for `count` of them."""
    below, upto = seen.steps
    tails = np.maximum(np.minimum(upto, 1 - below), 1e-16)
    row = int(np.where(tails == tails.min(), np.abs(seen.pearson), -1).argmax())
    score = max(-float(special.ndtri(tails[row])), 0.0)
    return Measure(score, score, min(2 * float(count * tails[row]), 1.0), True, row)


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
        needed[near]
        * np.sqrt(some.moments[1] / np.where(some.conditional.family.discrete, 1 - hat[near], 1))
        * (1 - 1e-9),
    )
    chance = some.conditional.cdf(mean - gap, some.mu) + 1 - some.conditional.cdf(mean + gap, some.mu)
    p_value = min(float(some.frequency @ chance), 1.0) if distances[row] > 0 else 1.0
    return Measure(float(distances[row]), float(distances[row]), p_value, bool(distances[row] > 0.5), row)


def _standardised(seen: Observed, values: Floats) -> Floats:
    centred = np.asarray(values - np.average(values, weights=seen.frequency))
    return centred / math.sqrt(np.average(centred**2, weights=seen.frequency) + 1e-300)


def _two_sided(seen: Observed, terms: Floats) -> float:
    """For a sum of independent terms, each of mean zero."""
    return 2 * float(special.ndtr(-abs(seen.frequency @ terms) / math.sqrt(seen.frequency @ terms**2 + 1e-300)))
