"""What an expression evaluates to, and conversions between those things."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.columns import Factor, level_order, number_label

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


class NumberLevels(tuple[str, ...]):
    """Levels that spell numbers, and so sort by value."""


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
    return number_label(constant) if isinstance(constant, float) else str(constant)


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


def as_factor(value: Value) -> Factor:
    if isinstance(value, Factor):
        return value
    if not isinstance(value, np.ndarray):
        raise Unsuitable("only a single column can be a factor")
    distinct, codes = _distinct(value)
    if (np.abs(distinct) < 1e15).all() and np.array_equal(whole := distinct.astype(np.int64), distinct):
        return Factor(codes, NumberLevels(map(str, whole.tolist())), "categorical")
    labels = [number_label(number) for number in distinct.tolist()]
    if len(set(labels)) < len(labels):
        # Long identifiers are exact, so they get all their digits. Other numbers differ only by rounding.
        pairs = zip(distinct.tolist(), labels, strict=True)
        labels = [str(int(number)) if number.is_integer() and abs(number) >= 1e15 else label for number, label in pairs]
        return relabelled(Factor(codes, tuple(labels), "categorical"), NumberLevels(dict.fromkeys(labels)))
    return Factor(codes, NumberLevels(labels), "categorical")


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
    """The place of each label among `levels`, or -1, with a last entry of -1 for the code -1."""
    place = {level: at for at, level in enumerate(levels)}
    return np.array([*(place.get(label, -1) for label in labels), -1], dtype=np.int32)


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
        return NumberLevels(sorted(union, key=float))
    # Text is in the first of these orders. pandas gives the others to the categories that it finds in each partition.
    keys: list[Any] = [level_order, str, *[int] * all(map(str.isdecimal, union))]
    for key in keys:
        if all(list(order) == sorted(order, key=key) for order in orders):
            return tuple(sorted(union, key=key))
    return union
