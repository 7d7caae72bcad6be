"""The functions of a formula that learn from all the rows once, and then treat any rows the same way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.columns import Factor
from linkwise.data.times import MOMENTS
from linkwise.errors import suggestion
from linkwise.terms.functions import make_factor
from linkwise.terms.operators import NotNumbers, numbers, plain
from linkwise.terms.polynomials import poly, polym
from linkwise.terms.scan import Scan
from linkwise.terms.splines import bs, ns
from linkwise.terms.values import (
    Unsuitable,
    Value,
    as_factor,
    as_numbers,
    as_tuple,
    collapsed,
    label_of,
    merged_levels,
    relabelled,
    value_label,
    whole_number,
)

type Transform = Callable[[Value], Value]


@dataclass(frozen=True)
class Statistic:
    value: float | tuple[float, ...]

    def __call__(self, x: Value) -> Value:
        return self.value


def _statistic(compute: Callable[[Scan], float]) -> Callable[..., Transform]:
    return lambda x, na_rm=True: Statistic(float(compute(x)))


def _quantile(x: Scan, probs: Value = (0.0, 0.25, 0.5, 0.75, 1.0), na_rm: Value = True) -> Transform:
    probabilities = as_numbers(probs, "probs")
    if ((probabilities < 0) | (probabilities > 1)).any():
        raise Unsuitable("probs must lie between 0 and 1")
    return Statistic(collapsed(x.quantiles(probabilities)))


def _factor(x: Scan, levels: Value = None, labels: Value = None) -> Transform:
    """Labels alone are for the levels of the training data."""
    return partial(make_factor, levels=x.levels() if levels is None and labels is not None else levels, labels=labels)


@dataclass(frozen=True)
class _Scale:
    centre: float
    spread: float

    def __call__(self, x: Value) -> Value:
        return plain((numbers(x) - self.centre) / self.spread)


def _scale(x: Scan, center: Value = True, scale: Value = True) -> Transform:
    centre = x.mean() if center is True else numbers(as_tuple(center))
    spread = x.variance(centre) ** 0.5 if scale is True else 1.0 if scale is False else numbers(as_tuple(scale))
    if not abs(spread) > 0:
        raise Unsuitable("its column does not vary, so it cannot be scaled")
    return _Scale(centre, spread)


@dataclass(frozen=True)
class _Relevel:
    levels: tuple[str, ...]

    def __call__(self, x: Value) -> Factor:
        # Levels that are new stay visible, so that the design can refuse them by name.
        factor = as_factor(x)
        return relabelled(factor, tuple(dict.fromkeys(self.levels + factor.levels)))


def _relevel(x: Scan, ref: Value) -> Transform:
    levels = x.levels()
    first = label_of(ref)
    if isinstance(ref, float) and ref.is_integer() and 1 <= ref <= len(levels):
        if first in levels and levels[int(ref) - 1] != first:
            raise Unsuitable(
                f'ref = {first} could be the level "{first}" or level number {first}. Put the level in quotes'
            )
        first = levels[int(ref) - 1]
    if first not in levels:
        raise Unsuitable(f"there is no level '{first}'. {suggestion(first, levels)}".rstrip(". "))
    return _Relevel((first, *(level for level in levels if level != first)))


@dataclass(frozen=True)
class _AsNumeric:
    levels: tuple[str, ...] | None
    whole: bool

    def __call__(self, x: Value) -> Value:
        if self.levels is None:
            return plain(np.trunc(numbers(x)) if self.whole else numbers(x))
        factor = as_factor(x)
        codes = relabelled(factor, self.levels).codes
        if (lost := factor.codes[(codes < 0) & (factor.codes >= 0)]).size:
            raise Unsuitable(f"'{factor.levels[lost[0]]}' is a level that the model was not fitted to")
        return np.where(codes < 0, np.nan, codes + 1.0)


def _as_numeric(whole: bool, x: Scan) -> Transform:
    def is_categorical(value: Value, counts: Floats | None) -> bool:
        if isinstance(value, Factor) and value.kind == "text":
            raise NotNumbers(value)
        return isinstance(value, Factor) and value.kind == "categorical"

    if not any(x.visit(is_categorical)):
        return _AsNumeric(None, whole)
    # As in R, a declared level keeps its number even if no row has it.
    return _AsNumeric(merged_levels(x.visit(lambda value, _: as_factor(value).levels)), whole)


@dataclass(frozen=True, eq=False)
class _Cut:
    breaks: Floats
    labels: tuple[str, ...]
    right: bool
    include_lowest: bool
    numbered: bool

    def __call__(self, x: Value) -> Value:
        values = np.atleast_1d(numbers(x))
        codes = np.searchsorted(self.breaks, values, side="left" if self.right else "right") - 1
        if self.include_lowest:
            codes[values == self.breaks[0 if self.right else -1]] = 0 if self.right else len(self.labels) - 1
        if (outside := ((codes < 0) | (codes >= len(self.labels))) & ~np.isnan(values)).any():
            lowest = ", or add include.lowest = TRUE" * (values[outside][0] in self.breaks)
            raise Unsuitable(f"the value {values[outside][0]:g} is in none of its intervals. Widen the breaks{lowest}")
        if self.numbered:
            return np.asarray(np.where(np.isnan(values), np.nan, codes + 1.0))
        return Factor(np.where(np.isnan(values), -1, codes), self.labels, "categorical")


def _cut(x: Scan, breaks: Value, labels: Value = None, include_lowest: Value = False, right: Value = True) -> Transform:
    if isinstance(breaks, tuple):
        ends = np.unique([numbers(end) for end in breaks])
    else:
        low, high = x.range()
        limits.COEFFICIENTS.check(count := whole_number(breaks, "breaks", 2), "cut")
        ends = np.linspace(low, high, count + 1)
        ends[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    if labels is None or labels is False:
        spellings = (
            [f"{end:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for end in ends]
            for digits in range(3, 18)
        )
        texts = next((texts for texts in spellings if len(set(texts)) == len(texts)), [])
        if x.kind in MOMENTS:
            texts = [value_label(end, x.kind) for end in ends.tolist()]
        names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
        if include_lowest and names:
            names[0 if right else -1] = f"[{names[0 if right else -1][1:-1]}]"
    else:
        names = list(dict.fromkeys(map(label_of, as_tuple(labels))))
    if len(ends) < 2 or len(names) != len(ends) - 1:
        raise Unsuitable("it needs two or more different breaks, and one label for each interval")
    return _Cut(ends, tuple(names), bool(right), bool(include_lowest), labels is False)


TRANSFORMS: frozendict[str, Callable[..., Transform]] = frozendict(
    {
        "IQR": _statistic(lambda x: np.ptp(x.quantiles(np.array([0.25, 0.75])))),
        "as.integer": partial(_as_numeric, True),
        "as.numeric": partial(_as_numeric, False),
        "bs": bs,
        "cut": _cut,
        "factor": _factor,
        "max": _statistic(lambda x: x.range()[1]),
        "mean": _statistic(Scan.mean),
        "median": _statistic(lambda x: x.quantiles(np.array([0.5]))[0]),
        "min": _statistic(lambda x: x.range()[0]),
        "ns": ns,
        "poly": poly,
        "polym": polym,
        "quantile": _quantile,
        "range": lambda x, na_rm=True: Statistic(x.range()),
        "relevel": _relevel,
        "scale": _scale,
        "sd": _statistic(lambda x: x.variance() ** 0.5),
        "sum": _statistic(lambda x: x.mean() * x.count()),
        "var": _statistic(Scan.variance),
    }
)
