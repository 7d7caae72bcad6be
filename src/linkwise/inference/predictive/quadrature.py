"""Rules for averaging over a normal variable, and over an estimated variance."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Ints, Numbers

Integrand = Callable[[Floats, Ints], Floats]
"""From standard normal points, a column of them for each of some entries, to the values there."""

_HERMITE_SIZES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 0])
_HERMITE_ERROR = 1e-9
_FIRST_EDGES = np.array([-7.5, -3.0, 0.0, 3.0, 7.5])
_PANEL_ERROR = 1e-7
_PANEL_ENTRIES = 2048


@cache
def hermite(size: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite points and weights for a standard normal variable."""
    points, weights = special.roots_hermitenorm(size)
    return points, weights / weights.sum()


def hermite_sizes(steepness: Floats) -> Ints:
    """The points needed for a cdf like that of steepness * z, or 0 if it is too steep for a fixed rule.

    The error falls by steepness^2 / (2 + steepness^2) with each point.
    """
    needed = -math.log(_HERMITE_ERROR) / np.log1p(2 / steepness**2)
    return np.asarray(_HERMITE_SIZES[np.searchsorted(_HERMITE_SIZES[:-1], needed)])


def adaptive_average(cdf: Integrand, count: int, other: Integrand | None = None) -> Floats:
    """For each of `count` entries, the average of `cdf` or, on the panels that it needs, of `other`."""
    runs = np.array_split(np.arange(count), -(-count // _PANEL_ENTRIES))
    return np.concatenate([_average_by_panels(cdf, entries, other) for entries in runs])


def _average_by_panels(cdf: Integrand, entries: Ints, other: Integrand | None) -> Floats:
    """Halves each panel until nested Clenshaw-Curtis rules agree. They include the ends, so no step is missed."""
    (points, fine), (_, coarse) = _clenshaw_curtis(17), _clenshaw_curtis(9)
    total = np.zeros(len(entries))
    owner = np.repeat(np.arange(len(entries)), len(_FIRST_EDGES) - 1)
    low, high = np.tile(_FIRST_EDGES[:-1], len(entries)), np.tile(_FIRST_EDGES[1:], len(entries))
    while owner.size:
        z = low + (high - low) * points[:, None]
        density, chance = np.exp(-0.5 * z * z), np.abs(special.ndtr(-np.abs(low)) - special.ndtr(-np.abs(high)))
        values = cdf(z, entries[owner])
        scale = chance / (fine @ density)
        found = fine @ (values * density) * scale
        rough = coarse @ (values * density)[::2] * chance / (coarse @ density[::2])
        split = np.abs(found - rough) > _PANEL_ERROR
        if other is not None:
            found[~split] = fine @ (other(z[:, ~split], entries[owner[~split]]) * density[:, ~split]) * scale[~split]
        total += np.bincount(owner[~split], found[~split], len(entries))
        low, high, owner = low[split], high[split], np.tile(owner[split], 2)
        middle = (low + high) / 2
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
    return total


@cache
def _clenshaw_curtis(size: int) -> tuple[Floats, Floats]:
    """Points on [0, 1], and weights up to a factor."""
    points = -np.cos(np.linspace(0, math.pi, size))
    integrals = [0.0 if degree % 2 else 1 / (1 - degree * degree) for degree in range(size)]
    weights = np.linalg.solve(np.polynomial.chebyshev.chebvander(points, size - 1).T, integrals)
    return (points + 1) / 2, weights.astype(float)


def variance_rule(df: float) -> tuple[Floats, Floats]:
    """Normal scores and weights for averaging over a variance that was estimated on so many degrees of freedom."""
    sizes = ((math.inf, 1), (2000, 2), (200, 3), (50, 5), (20, 7), (8, 12), (3, 24))
    return hermite(next((size for least, size in sizes if df >= least), 48))


def variance_ratio(df: Numbers, score: Numbers) -> Floats:
    """The true variance over its estimate, df / chi-square, at a normal score."""
    below = special.gammaincinv(np.divide(df, 2), special.ndtr(np.negative(score)))
    above = special.gammainccinv(np.divide(df, 2), special.ndtr(score))
    return np.where(np.isinf(df), 1.0, np.divide(df, 2) / np.where(np.greater(score, 0), below, above))
