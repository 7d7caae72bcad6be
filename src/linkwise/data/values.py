"""Columns from NumPy arrays and plain Python values."""

import datetime as dt
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.collation import sorted_labels
from linkwise.data.columns import EXACT_INTEGERS, Column, Factor, NumberLevels, label_number, number_label
from linkwise.data.times import Kind, zoned
from linkwise.errors import DataError

_BOOLEANS = (bool, np.bool_)


class Typed(NamedTuple):
    """A column, and what its numbers stand for."""

    kind: Kind
    column: Column


def unsupported(label: str, dtype: object) -> DataError:
    return DataError(
        f"Column '{label}' holds values of type {dtype}, which a model cannot use. "
        "Give one number, label, boolean or date in each row."
    )


def logical(truth: NDArray[Any], missing: Bools | None = None) -> Typed:
    codes = truth.astype(np.int8)
    if missing is not None:
        codes[missing] = -1
    return Typed("factor", Factor(codes, ("FALSE", "TRUE"), "logical"))


def labelled(
    codes: Ints, labels: Sequence[str | None], kind: Literal["text", "categorical"], ordered: bool = False
) -> Typed:
    """The factor whose row i is `labels[codes[i]]`. Labels may repeat, and None or the code -1 is missing."""
    levels = [label for label in dict.fromkeys(labels) if label is not None]
    if kind == "text":
        levels = sorted_labels(levels)
    if levels != list(labels):
        position: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
        codes = np.array([*(position.get(label, -1) for label in labels), -1], dtype=np.int32).take(codes)
    return Typed("factor", Factor(codes, tuple(levels), kind, ordered=ordered))


def categorical(codes: Ints, categories: Sequence[object], ordered: bool) -> Typed:
    if set(map(type, categories)) in ({str}, {int}):
        labels: list[str | None] = list(map(str, categories))
    else:
        labels = [None if _is_missing(value) else _label(value) for value in categories]
    return labelled(codes, labels, "categorical", ordered)


def number_labels(factor: Factor) -> Factor:
    """Labels that spell numbers, in the order of those numbers."""
    levels = NumberLevels(sorted(factor.levels, key=label_number))
    place = {level: at for at, level in enumerate(levels)}
    return Factor(np.array([*map(place.get, factor.levels), -1], np.int32).take(factor.codes), levels, "categorical")


def long_integers(values: Sequence[Any]) -> Factor | None:
    """Whole numbers as labels with every digit. None if there are floats among them, whose digits are lost already."""
    position = {value: code for code, value in enumerate(dict.fromkeys(values))}
    if not all(_is_missing(value) or isinstance(value, Integral | Decimal) for value in position):
        return None
    codes = np.fromiter(map(position.__getitem__, values), np.int32, len(values))
    factor = categorical(codes, list(position), False).column
    assert isinstance(factor, Factor)
    return number_labels(factor)


def shortest_decimals(values: Floats, narrow: type[np.floating[Any]]) -> Floats:
    """The decimals that narrow floats stand for: 0.1 for the float32 whose value is 0.10000000149."""
    result, digits = values, np.finfo(narrow).precision
    with np.errstate(all="ignore"):
        exponent = np.floor(np.log10(np.abs(values)))
        for kept in (digits + 2, digits + 1, digits):
            shift = kept - 1 - exponent
            up, down = 10 ** np.maximum(shift, 0), 10 ** np.maximum(-shift, 0)
            rounded = np.rint(values * up / down) * down / up
            result = np.where(rounded.astype(narrow) == values, rounded, result)
    return result


def from_numpy(array: NDArray[Any], label: str) -> Typed:
    if array.ndim != 1:
        if array.size != (len(array) if array.ndim else 1):
            raise DataError(f"Column '{label}' has the shape {array.shape}. Give one value in each row.")
        array = np.ravel(array) if isinstance(array, np.matrix) else array.reshape(-1)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        return _from_masked(array, label)
    code = array.dtype.kind
    if code in "fiu":
        return Typed("number", np.asarray(array, dtype=np.float64))
    if code == "b":
        return logical(array)
    if code == "M":
        is_date = np.datetime_data(array.dtype)[0] in ("Y", "M", "W", "D")
        since_epoch = array - np.datetime64(0, "D")
        return Typed("date" if is_date else "datetime", since_epoch / np.timedelta64(1, "D" if is_date else "s"))
    if code == "m" and np.datetime_data(array.dtype)[0] not in ("Y", "M"):
        return Typed("duration", array / np.timedelta64(1, "s"))
    if code in "OUT":
        return from_objects(array.tolist(), label)
    raise unsupported(label, array.dtype)


def _from_masked(array: Any, label: str) -> Typed:
    present = ~np.broadcast_to(array.mask, array.shape)
    return spread(from_numpy(array.data[present], label), np.where(present, present.cumsum() - 1, -1))


def spread(typed: Typed, rows: Ints) -> Typed:
    """The values at `rows`, and a missing value for the row -1."""
    kind, column = typed
    if isinstance(column, Factor):
        codes = np.append(column.codes.astype(np.int32), np.int32(-1))
        return Typed(kind, replace(column, codes=codes.take(rows)))
    return Typed(kind, np.append(column, np.nan).take(rows))


def from_objects(values: Sequence[Any], label: str) -> Typed:
    if set(map(type, values)) <= {float, int, np.float64, type(None)}:
        return Typed("number", _floats(values, label))
    try:
        position = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        raise unsupported(label, "list or another container") from None
    codes = np.fromiter(map(position.__getitem__, values), np.int32, len(values))
    return from_distinct(codes, list(position), label)


def from_distinct(codes: Ints, distinct: Sequence[Any], label: str) -> Typed:
    """The column whose row i is the Python object `distinct[codes[i]]`, or missing for the code -1."""
    if set(map(type, distinct)) == {str}:
        return labelled(codes, distinct, "text")
    values = [None if _is_missing(value) else value for value in distinct]
    types = set(map(type, values)) - {type(None)}

    def all_are(*classes: type) -> bool:
        return all(issubclass(found, classes) for found in types)

    if types and all_are(*_BOOLEANS):
        typed = logical(np.array([-1 if value is None else int(value) for value in values]))
    elif types and all_are(dt.timedelta, np.timedelta64):
        typed = from_numpy(np.array(values, dtype="m8[us]"), label)
    elif types and all_are(dt.time):
        typed = from_objects([None if time is None else since_midnight(time) for time in values], label)
    elif all_are(Real, Decimal, np.bool_):
        typed = Typed("number", _floats(values, label))
    elif all_are(dt.date, np.datetime64):
        typed = _from_moments(values, label)
    elif all_are(str, Real, Decimal, np.bool_, dt.date):
        return labelled(codes, [None if value is None else _label(value) for value in values], "text")
    else:
        raise unsupported(label, " and ".join(sorted(found.__name__ for found in types)))
    return spread(typed, codes)


def _floats(values: Sequence[Any], label: str) -> Floats:
    try:
        return np.array(values, dtype=np.float64)
    except OverflowError:
        raise DataError(f"Column '{label}' holds a number past 1e308. Rescale it.") from None


def _from_moments(values: Sequence[Any], label: str) -> Typed:
    def without_zone(value: Any) -> Any:
        has_zone = isinstance(value, dt.datetime) and value.tzinfo is not None
        return value.astimezone(dt.UTC).replace(tzinfo=None) if has_zone else value

    moments = [np.datetime64("NaT", "D") if value is None else np.datetime64(without_zone(value)) for value in values]
    typed = from_numpy(np.array(moments), label)
    zones = [value.tzinfo for value in values if isinstance(value, dt.datetime) and value.tzinfo]
    return typed._replace(kind=zoned(zones[0] if len(set(map(str, zones))) == 1 else dt.UTC)) if zones else typed


def since_midnight(time: dt.time) -> dt.timedelta:
    return dt.datetime.combine(dt.date.min, time, None) - dt.datetime.min


def _is_missing(value: Any) -> bool:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return isinstance(value, Real | Decimal | dt.date | np.datetime64) and bool(value != value)


def _label(value: object) -> str:
    if isinstance(value, _BOOLEANS):
        return "TRUE" if value else "FALSE"
    if isinstance(value, Decimal) and EXACT_INTEGERS <= abs(value) < 1e40:
        return f"{value:f}".partition(".")[0] if value == int(value) else f"{value:f}"
    if isinstance(value, float | np.floating | Decimal):
        return number_label(float(str(value)))  # by its shortest spelling, so that a float32 0.1 is "0.1"
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
