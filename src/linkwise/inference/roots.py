"""Inverts many continuous cdfs at once."""

from collections.abc import Callable

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Ints

_CLOSE = 1e-7


def invert(cdf: Callable[[Floats, Ints], Floats], p: float, guess: Floats, step: Floats, bound: float) -> Floats:
    """For each entry, where cdf(t, entry) = p, or an infinity if that is past the bound. `step` is about one standard
    deviation. Secant steps on the normal score, which is nearly straight in t, are kept inside a bracket.
    """
    found, open_ = np.empty(len(guess)), np.arange(len(guess))
    low, high = np.full(len(guess), -np.inf), np.full(len(guess), np.inf)
    at, last, last_gap, tries = np.clip(guess, -bound, bound), np.nan, np.nan, 0
    while open_.size:
        gap = special.ndtri(np.clip(cdf(at, open_), 1e-300, 1 - 1e-16)) - special.ndtri(p)
        low, high = np.where(gap < 0, at, low), np.where(gap < 0, high, at)
        secant = (at - last) / (gap - last_gap)
        step = np.where(secant > 0, np.minimum(secant, 8 * step), 4 * step if tries else step)
        following, tries = at - gap * step, tries + 1
        close = ~(np.abs(gap) > _CLOSE)
        astray = ~((following > low) & (following < high)) | (tries > 8 and tries % 2 == 0)
        following = np.where(astray & ~close & np.isfinite(high - low), (low + high) / 2, following)
        found[open_] = np.where(low >= bound, np.inf, np.where(high <= -bound, -np.inf, following))
        following = np.clip(following, -bound, bound)
        going = ~close & (following > low) & (following < high)
        open_, low, high, step = open_[going], low[going], high[going], step[going]
        at, last, last_gap = following[going], at[going], gap[going]
    return found
