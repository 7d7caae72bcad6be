"""Remainders of log(1 + z) and of Stirling's formula, with their derivatives.

Likelihoods written in these keep their digits for huge counts and all the way to the Poisson limit (Loader 2000).
Each function returns a list: the value, then its derivatives up to `order`.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from scipy import special

from linkwise.arrays import Floats, Numbers

_BERNOULLI: Floats = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510])
_EVEN = 2.0 * np.arange(1, 9)
_TETRAGAMMA: Floats = np.asarray(_BERNOULLI * (_EVEN + 1), dtype=np.float64)
_STIRLING = np.column_stack([np.zeros(8), _BERNOULLI / (_EVEN * (_EVEN - 1))]).ravel()
_STIRLING_SERIES = [np.asarray(polynomial.polyder(_STIRLING, order), dtype=float) for order in range(4)]
_LOG_SERIES = [polynomial.polyder((-1.0) ** np.arange(12) / np.arange(2, 14), order) for order in range(3)]


def horner(coefficients: NDArray[np.floating[Any]], x: Floats) -> Floats:
    total = np.full(x.shape, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total *= x
        total += coefficient
    return total


def polygamma(order: int, z: Floats) -> Floats:
    """Of order 1 or 2, by eight steps of the recurrence and then the asymptotic series. SciPy's is far slower."""
    total = np.zeros(z.shape)
    for step in range(8):
        inverse = 1 / (z + step)
        total += inverse * inverse if order == 1 else inverse * inverse * inverse
    inverse = 1 / (z + 8)
    square = inverse * inverse
    if order == 1:
        return total + inverse * (1 + 0.5 * inverse + square * horner(_BERNOULLI, square))
    return -2 * total - square * (1 + inverse + square * horner(_TETRAGAMMA, square))


def log_remainder(z: Floats, order: int, log: Floats | None = None) -> list[Floats]:
    """(z - log(1 + z)) / z^2. `log` is log(1 + z), if that is at hand."""
    near = np.abs(z) < 0.02
    inverse = 1 / (z + near)
    found = [np.asarray((1 - (np.log1p(z) if log is None else log) * inverse) * inverse)]
    for k in range(1, order + 1):
        found.append(np.asarray(((1 / (1 + z) if k == 1 else -1 / (1 + z) ** 2) - (k + 1) * found[-1]) * inverse))
    if near.any():
        small = np.asarray(z[near], dtype=np.float64)
        for values, series in zip(found, _LOG_SERIES, strict=False):
            values[near] = horner(series, small)
    return found


def stirling_error(u: Floats, order: int) -> list[Floats]:
    """log Gamma(z) - (z - 1/2) log z + z - log(2 pi) / 2 as a function of u = 1 / z, which may be zero."""
    far = u > 0.1
    found = [np.empty(u.shape) for _ in range(order + 1)]
    if not far.all():
        small = u[~far]
        for values, series in zip(found, _STIRLING_SERIES, strict=False):
            values[~far] = horner(series, small)
    if far.any():
        for values, exact in zip(found, _exact_stirling_error(1 / u[far], order), strict=True):
            values[far] = exact
    return found


def _exact_stirling_error(z: Floats, order: int) -> list[Floats]:
    log = np.log(z)
    found = [special.gammaln(z) - (z - 0.5) * log + z - 0.5 * math.log(2 * math.pi)]
    if order > 0:
        first = z * (special.digamma(z) - log) + 0.5
        found.append(-z * first)
    if order > 1:
        second = z * z * polygamma(1, z) - z - 0.5
        found.append(z * z * (2 * first + second))
    if order > 2:
        third = z**3 * polygamma(2, z) + z + 1
        found.append(-(z**3) * (6 * first + 6 * second + third))
    return found


def rising_remainder(y: Floats, step: Numbers, order: int) -> list[Floats]:
    """The sum of log(1 + j step) over j < y, less its integral from 0 to y. Derivatives are in `step`."""
    shrink = 1 / (1 + y * step)
    end, start = stirling_error(np.asarray(step * shrink), order), stirling_error(np.asarray(step), order)
    found = [end[0] - start[0] - 0.5 * np.log1p(y * step)]
    rate, square = y * shrink, shrink * shrink
    if order > 0:
        found.append(end[1] * square - start[1] - 0.5 * rate)
    if order > 1:
        found.append(square * (end[2] * square - 2 * rate * end[1]) - start[2] + 0.5 * rate * rate)
    if order > 2:
        inner = square * (end[3] * square - 6 * rate * end[2]) + 6 * rate * rate * end[1]
        found.append(square * inner - start[3] - rate * rate * rate)
    return found


def log_rising(y: Floats, step: Numbers, order: int) -> list[Floats]:
    """The sum of log(1 + j step) over j < y, for any real y. Derivatives are in `step`."""
    z = np.asarray(y * step)
    log = np.log1p(z)
    found = rising_remainder(y, step, order)
    found[0] = found[0] + y * ((1 + z) * log / (z + (z == 0)) - (z != 0))
    if order > 0:
        power = y
        for k, integral in enumerate(log_remainder(z, order - 1, log), 1):
            power = power * y
            found[k] = found[k] + power * integral
    return found


def poisson_peak(y: Floats) -> Floats:
    """The log of the Poisson probability of y at a mean of y."""
    positive = y + (y == 0)
    return np.where(y == 0, 0.0, -stirling_error(np.asarray(1 / positive), 0)[0] - 0.5 * np.log(2 * math.pi * positive))
