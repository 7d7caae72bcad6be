"""Quantiles and cumulative sums of distributions on the whole numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Ints, Numbers
from linkwise.limits import Limit

_COLUMNS = 4096
_SUMMED_COUNTS = Limit(
    "probabilities in one sum", 100_000_000, "For counts this large use the negative_binomial or beta family."
)


def cornish_fisher(p: Numbers, mean: Numbers, variance: Numbers, third_moment: Numbers) -> Floats:
    """A first guess at a quantile, from three moments."""
    z = special.ndtri(p)
    skew = np.divide(third_moment, np.maximum(variance, 1e-300))
    return np.asarray(np.round(mean + z * np.sqrt(variance) + skew * (z * z - 1) / 6))


def smallest_count(cdf: Callable[[Floats, Ints], Floats], p: Floats, guess: Floats, most: Floats) -> Floats:
    """For each entry of three flat arrays, the least whole k in [0, most] with cdf(k, entry) >= p.

    Steps double outwards from the guess and then bisect, so a good guess costs two evaluations.
    """
    undefined = np.isnan(p) | (p < 0) | (p > 1) | (np.isnan(guess) & (p > 0) & (p < 1))
    settled = undefined | (p <= 0) | (p >= 1) | np.isinf(guess)
    below, above = np.full(p.shape, -1.0), np.where(p <= 0, 0.0, most)
    probe, step = np.clip(guess, 0, most), 1.0
    open_ = np.flatnonzero(~settled)
    while open_.size:
        at = probe[open_]
        enough = cdf(at, open_) >= p[open_] * (1 - 1e-14)
        low, high = np.where(enough, below[open_], at), np.where(enough, at, above[open_])
        below[open_], above[open_] = low, high
        outwards = np.where(enough, at - step, at + step)
        following = np.where((outwards > low) & (outwards < high), outwards, np.floor((low + high) / 2))
        probe[open_] = following
        open_ = open_[(following > low) & (following < high)]
        step *= 2
    return np.where(undefined, np.nan, above)


def count_quantile(
    cdf: Callable[..., Floats], p: Numbers, guess: Floats, most: Numbers, *parameters: Numbers
) -> Floats:
    """The quantile of `cdf(k, *parameters)`, with every argument broadcast."""
    arrays = np.broadcast_arrays(p, guess, most, *parameters)
    flat_p, flat_guess, flat_most, *flat = (np.asarray(array, dtype=float).ravel() for array in arrays)
    counts = smallest_count(lambda k, at: cdf(k, *(values[at] for values in flat)), flat_p, flat_guess, flat_most)
    return counts.reshape(arrays[0].shape)


@dataclass(frozen=True, eq=False)
class SummedCounts:
    """A distribution whose cdf is a sum of probabilities. Only counts from `first` to `last` have any that matters.

    `probabilities(counts, *parameters)` gets a run of counts down each column, and a parameter for each column.
    """

    probabilities: Callable[..., Floats]
    first: Numbers
    last: Numbers
    parameters: tuple[Numbers, ...]

    def total(self) -> Floats:
        return self._scan(self.last, math.inf)[1]

    def cdf(self, y: Numbers, total: Numbers = 1.0) -> Floats:
        beyond = np.greater_equal(y, self.last)
        sums = self._scan(np.where(beyond, -1.0, np.floor(y)), math.inf)[1] / total
        return np.where(beyond, 1.0, np.where(np.isnan(np.add(y, self.last)), np.nan, np.minimum(sums, 1.0)))

    def quantile(self, p: Numbers, total: Numbers = 1.0) -> Floats:
        inside = np.greater(p, 0) & np.less(p, 1)
        counts = self._scan(np.where(inside, self.last, -1.0), np.multiply(p, total) * (1 - 1e-14))[0]
        return np.where(inside, counts, np.where(np.equal(p, 0), 0.0, np.where(np.equal(p, 1), self.last, np.nan)))

    def _scan(self, stop: Numbers, target: Numbers) -> tuple[Floats, Floats]:
        """Adds probabilities up to the count `stop`, or until they reach `target`: the last count, and the sum."""
        arrays = np.broadcast_arrays(self.first, stop, target, *self.parameters)
        count, stops, targets, *flat = (np.array(array, dtype=float).ravel() for array in arrays)
        sums, waiting = np.zeros(len(count)), np.flatnonzero((count <= stops) & np.isfinite(stops))
        if np.isinf(targets).all():
            _SUMMED_COUNTS.check((stops - count)[waiting].max(initial=0.0))
        for start in range(0, len(waiting), _COLUMNS):
            active, length = waiting[start : start + _COLUMNS], 8
            while active.size:
                length = int(min(2 * length, 16 * _COLUMNS // active.size, (stops[active] - count[active]).max() + 1))
                counts = count[active] + np.arange(length)[:, None]
                probabilities = self.probabilities(counts, *(values[active] for values in flat))
                running = sums[active] + np.cumsum(np.where(counts <= stops[active], probabilities, 0.0), axis=0)
                passed = ((running < targets[active]) & (counts < stops[active])).sum(axis=0)
                sums[active], count[active] = running[-1], count[active] + passed
                active = active[passed == length]
        return np.where(np.isfinite(stops), count, stops).reshape(arrays[0].shape), sums.reshape(arrays[0].shape)
