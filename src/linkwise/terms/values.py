"""What an expression evaluates to, and conversions between those things."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.collation import sorted_labels
from linkwise.data.columns import EXACT_INTEGERS, Factor, NumberLevels, label_number, number_label
from linkwise.data.levels import NUMBER
from linkwise.data.times import SECONDS, Kind, time_label
from linkwise.formula.tree import LongInteger

LOGICAL_LEVELS = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Columns:
    """A variable of several columns, such as a spline basis."""

    matrix: Floats
    suffixes: tuple[str, ...]

    @staticmethod
    def numbered(matrix: Floats) -> Floats | Columns:
        count = matrix.shape[1]
        return matrix[:, 0] if count == 1 else Columns(matrix, tuple(str(at + 1) for at in range(count)))


class CrossedLevels(tuple[str, ...]):
    """Levels that join those of several factors (`orders`, the slowest first). `cells` has each one's parts."""

    orders: list[tuple[str, ...]]
    cells: list[tuple[str, ...]]

    @staticmethod
    def of(cells: dict[str, tuple[str, ...]], orders: list[tuple[str, ...]]) -> CrossedLevels:
        levels = CrossedLevels(cells)
        levels.orders, levels.cells = orders, list(cells.values())
        return levels


type Value = Floats | Factor | Columns | float | str | bool | tuple[Any, ...] | None
"""A column, or a constant. A tuple is R's c(...)."""


class Unsuitable(Exception):
    """An argument does not suit a function. The evaluator adds the place in the formula."""


def logical(truth: Bools, missing: Bools | None = None) -> Factor:
    codes = truth.astype(np.int8)
    if missing is not None:
        codes[missing] = -1
    return Factor(codes, LOGICAL_LEVELS, "logical")


def missing_rows(value: Value) -> Bools:
    if isinstance(value, Factor):
        return value.codes < 0
    if isinstance(value, Columns):
        return np.asarray(np.isnan(value.matrix).any(axis=1))
    return np.asarray(isinstance(value, np.ndarray | float) and np.isnan(value))


def label_of(constant: object) -> str:
    if isinstance(constant, bool):
        return LOGICAL_LEVELS[constant]
    if isinstance(constant, LongInteger):
        return constant.digits
    return number_label(constant) if isinstance(constant, float) else str(constant)


def value_label(value: float, kind: Kind) -> str:
    """A number, or the date or duration that it stands for."""
    return time_label(value, kind) if kind in SECONDS and kind != "days" and np.isfinite(value) else number_label(value)


def as_tuple(constant: Value) -> tuple[Any, ...]:
    if isinstance(constant, np.ndarray | Factor | Columns):
        raise Unsuitable("this argument must be a constant, such as 3 or c(1, 2), not a column")
    return constant if isinstance(constant, tuple) else (constant,)


def as_numbers(constant: Value, name: str) -> Floats:
    items = as_tuple(constant)
    if not all(isinstance(item, float) and np.isfinite(item) for item in items):
        raise Unsuitable(f"{name} must be numbers")
    return np.array(items, dtype=float)


def collapsed(numbers: Floats) -> float | tuple[float, ...]:
    """The numbers as a constant."""
    return float(numbers[0]) if len(numbers) == 1 else tuple(numbers.tolist())


def whole_number(constant: Value, name: str, least: int = 1) -> int:
    if isinstance(constant, bool) or not isinstance(constant, float | int) or constant % 1 != 0 or constant < least:
        raise Unsuitable(f"{name} must be a whole number, {least} or more")
    return int(constant)


def as_factor(value: Value, kind: Kind = "number") -> Factor:
    if isinstance(value, Factor):
        return value
    if not isinstance(value, np.ndarray):
        raise Unsuitable("only a single column can be a factor")
    distinct, codes = _distinct(value)
    if kind in SECONDS and kind != "days":
        labels = [value_label(number, kind) for number in distinct.tolist()]
        return relabelled(Factor(codes, tuple(labels), "categorical"), tuple(dict.fromkeys(labels)))
    if (np.abs(distinct) < 1e15).all() and np.array_equal(whole := distinct.astype(np.int64), distinct):
        return Factor(codes, NumberLevels(map(str, whole.tolist())), "categorical")
    if any(float(number_label(number)) != number for number in distinct[np.abs(distinct) > EXACT_INTEGERS].tolist()):
        raise Unsuitable(
            "the labels have more digits than floats hold, so some may have merged. "
            "Give them as integers or text, and use them only as labels"
        )
    # Numbers that differ only by rounding share a label.
    labels = [number_label(number) for number in distinct.tolist()]
    return relabelled(Factor(codes, tuple(labels), "categorical"), NumberLevels(dict.fromkeys(labels)))


def _distinct(numbers: Floats) -> tuple[Floats, Ints]:
    low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
    if 0 <= high - low <= 2 * len(numbers):
        # Whole numbers in a short range need no sort.
        shifted = numbers - low
        places = shifted.astype(np.intp)
        if low % 1 == 0 and np.array_equal(places, shifted):
            seen = np.bincount(places) > 0
            return np.flatnonzero(seen) + low, (np.cumsum(seen, dtype=np.int32) - 1)[places]
    distinct, codes = np.unique(numbers, return_inverse=True)
    known = ~np.isnan(distinct)
    return distinct[known], np.where(known[codes], codes, -1)


def relabelled(factor: Factor, levels: tuple[str, ...]) -> Factor:
    """The factor with these levels. Any other label becomes missing."""
    return Factor(level_lookup(factor.levels, levels).take(factor.codes), levels, "categorical")


def level_lookup(labels: Sequence[str], levels: Sequence[str]) -> Ints:
    """The place of each label among `levels`, or -1, with a last entry of -1 for the code -1.

    The number 7 is the level 007, unless another level spells it too.
    """
    place = {level: at for at, level in enumerate(levels)}
    if isinstance(labels, NumberLevels) and not all(label in place for label in labels):
        spelt = [(label_number(level), at) for level, at in place.items() if re.fullmatch(NUMBER, level)]
        counts = Counter(number for number, _ in spelt)
        sole = {number: at for number, at in spelt if counts[number] == 1}
        are_numbers = isinstance(levels, NumberLevels) and all(map(_is_plain, levels))
        others = [label for label in labels if label not in place and (are_numbers or _is_plain(label))]
        place |= {label: sole.get(label_number(label), -1) for label in others}
    return np.array([*(place.get(label, -1) for label in labels), -1], dtype=np.int32)


def _is_plain(label: str) -> bool:
    return label == number_label(float(label))


def used_levels(factor: Factor, rows: Ints | None = None) -> tuple[str, ...]:
    seen = np.zeros(len(factor.levels) + 1, dtype=bool)
    seen[factor.codes if rows is None else factor.codes[rows]] = True
    return factor.levels if seen[:-1].all() else tuple(factor.levels[at] for at in np.flatnonzero(seen[:-1]))


def merged_levels(parts: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """The levels of all partitions, in the order that they would have in one table."""
    orders = list(dict.fromkeys(parts))
    if len(orders) == 1:
        return orders[0]
    if crossed := [order for order in orders if isinstance(order, CrossedLevels)]:
        margins = [merged_levels(margin) for margin in zip(*(order.orders for order in crossed), strict=True)]
        places = [{level: at for at, level in enumerate(margin)} for margin in margins]
        cells = [item for order in crossed for item in zip(order, order.cells, strict=True)]
        cells.sort(key=lambda item: [place[level] for place, level in zip(places, item[1], strict=True)])
        return CrossedLevels.of(dict(cells), margins)
    union = tuple(dict.fromkeys(level for order in orders for level in order))
    if all(isinstance(order, NumberLevels) for order in orders if order):
        return NumberLevels(sorted(union, key=label_number))
    # Text is in the first of these orders. pandas gives the others to the categories that it finds in each partition.
    sorts: list[Any] = [sorted_labels, sorted, *[partial(sorted, key=int)] * all(map(str.isdecimal, union))]
    for sort in sorts:
        if all(list(order) == sort(order) for order in orders):
            return tuple(sort(union))
    return union
