"""The series of the compound Poisson-gamma distribution (Dunn & Smyth 2005).

A Poisson number of gamma variables is added: `rate` is the Poisson mean and `size` the shape of each gamma.
Where the terms form a wide bell, only every few are taken: the trapezoid rule is then exact to rounding, so the
work for one value is bounded.
"""

import math

import numpy as np
from scipy import special

from linkwise.arrays import Floats
from linkwise.families.stirling import log_remainder, poisson_peak, stirling_error

_NODES = np.cos(np.pi * (np.arange(8) + 0.5) / 8)
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))
_BATCH = 512


def peak_density(log_rate: Floats, size: float, *, derivatives: bool) -> Floats:
    """log(y f(y)) where the mean is y. With `derivatives` six rows: that, then its derivatives in log(rate) and in
    size, then the second ones (rate-rate, rate-size, size-size).

    It is a smooth function of one variable, so many values are read from Chebyshev interpolants, good to 1e-12.
    """
    flat = log_rate.ravel()
    position = flat * (per_unit := 4 * max(2.0, 1 + size))
    panel = np.floor(position)
    if flat.size > 200 and (span := panel.max() - (first := panel.min())) < 1e6:
        places = (panel - first).astype(np.intp)
        used = np.flatnonzero(np.bincount(places))
        if len(used) * len(_NODES) < flat.size:
            nodes = (used[:, None] + first + 0.5 + 0.5 * _NODES) / per_unit
            exact = _summed(nodes.ravel(), size, derivatives).reshape(-1, *nodes.shape)
            tables = np.zeros((len(exact), len(_NODES), int(span) + 1))
            tables[..., used] = _TO_POWERS @ exact.transpose(0, 2, 1)
            within = 2 * (position - panel) - 1
            found = np.zeros((len(tables), flat.size))
            for total, table in zip(found, tables, strict=True):
                for coefficients in table[::-1]:
                    total *= within
                    total += coefficients.take(places)
            return found.reshape(-1, *log_rate.shape)
    return _summed(flat, size, derivatives).reshape(6 if derivatives else 1, *log_rate.shape)


def _summed(log_rate: Floats, size: float, derivatives: bool) -> Floats:
    found = np.full((6 if derivatives else 1, len(log_rate)), np.nan)
    usable = np.flatnonzero(np.abs(log_rate) < 600)
    usable = usable[np.argsort(log_rate[usable])]
    for start in range(0, len(usable), _BATCH):
        at = usable[start : start + _BATCH]
        found[:, at] = _series(np.exp(log_rate[at]), size, derivatives)
    return found


def _window(rate: Floats, reach: Floats, size: float) -> tuple[Floats, Floats, Floats]:
    """The first count to take, the stride, and how many are needed to cover nine times `reach` on each side."""
    spread = np.sqrt(rate / (1 + size))
    stride = np.where(rate * (1 + size) > 60, np.maximum(np.floor(spread / 1.5), 1), 1.0)
    first = np.maximum(np.floor(rate - 9 * reach), 1)
    return first, stride, np.ceil((np.minimum(rate - 1, 9 * reach) + 9 * reach + 14) / stride) + 2


def _poisson_deviance(count: Floats, rate: Floats) -> Floats:
    """Half of it, with a small relative error."""
    gap = count - rate
    half = count * np.log(count / rate) - gap
    if rate.max(initial=0.0) > 100:
        z = gap / rate
        half = np.where(np.abs(z) < 0.5, gap * z * (1 - (1 + z) * log_remainder(z, 0)[0]), half)
    return np.asarray(half)


def _series(rate: Floats, size: float, derivatives: bool) -> list[Floats]:
    rate = np.minimum(rate, 1e24)
    first, stride, needed = _window(rate, np.sqrt(rate / (1 + size)), size)
    count = first + stride * np.arange(needed.max())[:, None]
    whole = count.max() < count.size
    distinct, places = (np.arange(1, count.max() + 1), count.astype(np.intp) - 1) if whole else (count, ...)
    inverse = 1 / (distinct * size)
    errors = stirling_error(inverse, 2 * derivatives)
    deviance = _poisson_deviance(count, rate)
    logs = -(1 + size) * deviance - (errors[0] + stirling_error(1 / distinct, 0)[0])[places]
    terms = np.exp(logs - (top := logs.max(axis=0)))
    total = terms.sum(axis=0)
    value = top + np.log(total * stride * math.sqrt(size) / (2 * math.pi))
    if not derivatives:
        return [value]

    def mean(values: Floats) -> Floats:
        return np.asarray((terms * values).sum(axis=0) / total)

    gap, in_size = count - rate, ((errors[1] * inverse + 0.5) / size)[places] - deviance
    bend = ((inverse * (errors[2] * inverse + 2 * errors[1]) + 0.5) / (size * size))[places]
    mean_gap, mean_in_size = mean(gap), mean(in_size)
    gap, in_size = (1 + size) * (gap - mean_gap), in_size - mean_in_size
    second = mean(gap * gap) - (1 + size) * rate, mean(gap * in_size) + mean_gap, mean(in_size * in_size - bend)
    return [value, (1 + size) * mean_gap, mean_in_size, *second]


def compound_cdf(x: Floats, rate: Floats, size: float) -> Floats:
    """The probability of at most x, with gammas of unit scale. Both arrays are flat."""
    first, stride, _ = _window(rate, np.sqrt(rate), size)
    stride = np.where(rate > 60, stride, 1.0)
    total = np.exp(-rate)
    active, count = np.flatnonzero((x > 0) & (rate > 0) & (rate < math.inf)), first
    # Far above the mean the Poisson terms no longer matter, and far above x the gamma ones do not.
    while active.size:
        at, mean = count[active], rate[active]
        if mean.max() < 1e3:
            log_probability = at * np.log(mean) - mean - special.gammaln(at + 1)
        else:
            log_probability = poisson_peak(at) - _poisson_deviance(at, mean)
        below = special.gammainc(at * size, x[active])
        term = stride[active] * np.exp(log_probability) * below
        total[active] += term
        count[active] += stride[active]
        active = active[((at < mean) & (below > 1e-17 * total[active])) | (term > 1e-17 * total[active])]
    return np.asarray(np.minimum(total, 1.0))
