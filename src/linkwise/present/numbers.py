"""Numbers as people read them. NA, Inf and -Inf are spelt as R spells them."""

import math
from collections.abc import Sequence

import numpy as np

from linkwise.arrays import Floats

_MOST_DECIMALS = 7
_MOST_DIGITS = 10
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
STARS_KEY = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def number(value: float, digits: int = 5) -> str:
    """To `digits` significant digits, or to the units if it is larger than that."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def fixed(value: float, decimals: int) -> str:
    if not abs(value) < 1e7:
        return number(value)
    return f"{value:z.{decimals}f}"


def aligned(values: Sequence[float], guide: Sequence[float] = (), digits: int = 4) -> list[str]:
    """With the same decimals: enough to show `digits` of the smallest in `guide`, or failing that in `values`."""
    sizes, guiding = _sizes(values), _sizes(guide)
    if not guide and not (sizes % 1).any():
        return [number(value) for value in values]
    shown = guiding if guiding.size else sizes
    decimals = max(digits - 1 - math.floor(math.log10(shown.min() if shown.size else 1.0)), 0)
    if decimals > _MOST_DECIMALS or sizes.max(initial=0.0) >= min(10.0 ** (_MOST_DIGITS - decimals), 1e7):
        return [number(value, digits + 2 * bool(guide)) for value in values]
    cells = list(map(f"{{:z.{decimals}f}}".format, values))
    for at in np.flatnonzero(~np.isfinite(values)).tolist():
        cells[at] = number(values[at])
    return cells


def _sizes(values: Sequence[float]) -> Floats:
    sizes = np.abs(np.asarray(values, dtype=float))
    return np.asarray(sizes[(sizes > 0) & (sizes < math.inf)])


def p_value(p: float) -> str:
    if math.isnan(p):
        return "NA"
    return "<2e-16" if p < 2e-16 else f"{p:.2e}" if p < 1e-4 else f"{p:#.3g}"


def stars(p: float) -> str:
    return next((mark for below, mark in _STARS if p < below), "")


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
