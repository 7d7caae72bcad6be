"""Quantiles of distributions on the whole numbers."""

from collections.abc import Callable

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Ints, Numbers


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
