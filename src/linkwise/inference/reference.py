"""The reference distributions: normal and chi-square where df is infinite, else t and F."""

import math
import numbers

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Numbers
from linkwise.errors import OptionError

ALTERNATIVES = ("two-sided", "less", "greater")


def checked_level(level: object) -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise OptionError(f"level={level!r} must be between 0 and 1, such as 0.95.")
    return float(level)


def critical_value(level: float, df: Numbers) -> Floats:
    tail = (1 - level) / 2
    return np.asarray(np.where(np.isinf(df), -special.ndtri(tail), -special.stdtrit(df, tail)))


def p_values(statistics: Numbers, df: Numbers, alternative: str = "two-sided") -> Floats:
    """For signed statistics."""
    lower = {"less": statistics, "greater": np.negative(statistics), "two-sided": -np.abs(statistics)}[alternative]
    tail = np.where(np.isinf(df), special.ndtr(lower), special.stdtr(df, lower))
    return np.asarray(2 * tail if alternative == "two-sided" else tail)


def joint_test(chi_square: float, count: float, df: float) -> tuple[float, float]:
    """The statistic, which is F if df is finite, and its p-value."""
    if not count > 0:
        return math.nan, math.nan
    chi_square = max(chi_square, 0.0)
    if math.isinf(df):
        return chi_square, float(special.chdtrc(count, chi_square))
    return chi_square / count, float(special.fdtrc(count, df, chi_square / count))
