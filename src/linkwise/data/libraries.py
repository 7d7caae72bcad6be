"""Columns from pandas, polars and pyarrow, each by its own cheapest route. None is imported before the caller has."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa

from linkwise.data.columns import Factor
from linkwise.data.times import zoned
from linkwise.data.values import (
    Typed,
    categorical,
    from_distinct,
    from_numpy,
    from_objects,
    labelled,
    logical,
    unsupported,
)

_FEW_ROWS = 500
"""Up to here a dict codes text sooner than a library can start its hash routine."""


def library_of(value: object) -> str:
    """The top-level package of a value's class, or of the frame library's class that it extends."""
    for ancestor in type(value).__mro__:
        package = ancestor.__module__.partition(".")[0]
        if package in ("pandas", "polars", "pyarrow", "dask"):
            return package
    return ""


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def convert(values: Any, label: str) -> Typed:
    """Any array-like, or a single value, as a column."""
    if isinstance(values, np.ndarray):
        return from_numpy(values, label)
    if isinstance(values, Typed):
        return values
    if isinstance(values, list | tuple):
        return from_objects(values, label)
    if isinstance(values, Factor):
        return Typed("factor", values)
    if isinstance(values, range):
        return Typed("number", np.arange(values.start, values.stop, values.step).astype(np.float64))
    if is_scalar(values):
        return from_objects([values], label)
    library = library_of(values)
    if isinstance(values, Mapping | set | frozenset) or (library and hasattr(values, "columns")):
        raise unsupported(label, type(values).__name__)
    if library == "pandas":
        return from_pandas(getattr(values, "array", values), label)
    if library == "polars":
        return from_polars(values, label)
    if library == "pyarrow":
        return from_arrow(values, label)
    return from_numpy(np.asarray(values), label) if hasattr(values, "__array__") else from_objects([*values], label)


def copied(values: Any) -> Any:
    """A column that shares no memory with the caller's. Even polars and Arrow may be views of a NumPy array."""
    if isinstance(values, np.ndarray | list):
        return values.copy()
    library = library_of(values)
    if is_scalar(values) or hasattr(type(values), "columns"):
        return values
    if library == "polars":
        if type(dtype := values.dtype) in (pl.Float64, pl.Int64) and not values.has_nulls():
            return values.to_numpy().copy()
        return values.gather(np.arange(len(values))) if dtype.is_numeric() or dtype.is_temporal() else values.clone()
    if library == "pyarrow":
        return pa.chunked_array([pa.concat_arrays([part]) for part in getattr(values, "chunks", [values])], values.type)
    if library == "pandas" and hasattr(array := getattr(values, "array", values), "copy"):
        return type(array)(copied(array.__arrow_array__())) if hasattr(array.dtype, "pyarrow_dtype") else array.copy()
    return np.array(values) if hasattr(values, "__array__") else copy.copy(values)


def listed(values: Any) -> list[Any]:
    """Any array-like, or a single value, as Python objects."""
    if library_of(values) == "pyarrow":
        return list(values.to_pylist())
    if isinstance(values, np.ndarray):
        return list(values.ravel().tolist())
    return [values] if is_scalar(values) else list(values)


def narrow_float(values: Any) -> type[np.floating[Any]] | None:
    """The type of a column of floats that have fewer than 64 bits."""
    sample = values[0] if isinstance(values, list | tuple) and values else values
    name = str(getattr(sample, "dtype", getattr(sample, "type", ""))).lower().removesuffix("[pyarrow]")
    return np.float32 if name in ("float32", "float") else np.float16 if name in ("float16", "halffloat") else None


def from_pandas(array: Any, label: str) -> Typed:
    """One of the arrays that pandas keeps its columns in."""
    dtype = array.dtype
    if hasattr(dtype, "numpy_dtype") and type(array).__name__ == "NumpyExtensionArray":
        array, dtype = np.asarray(array), dtype.numpy_dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind != "O":
            return from_numpy(np.asarray(array), label)
    elif dtype.name == "category":
        names = dtype.categories
        labels = names.tolist() if names.dtype.kind in "mM" else pandas_list(names.values)
        return categorical(array.codes, _narrowed(labels, names), bool(dtype.ordered))
    elif dtype.name in ("str", "string") and len(array) <= _FEW_ROWS:
        # Text stays text when every value is missing, as in one partition of many.
        typed = from_objects(pandas_list(array), label)
        return typed if typed.kind == "factor" else labelled(np.full(len(array), -1), [], "text")
    elif hasattr(dtype, "pyarrow_dtype"):
        return from_arrow(array.__arrow_array__(), label)
    elif dtype.kind in "fiu":
        return Typed("number", array.to_numpy(dtype=np.float64, na_value=np.nan))
    elif dtype.kind == "b":
        return logical(array.to_numpy(dtype=bool, na_value=False), np.asarray(array.isna()))
    elif dtype.kind == "M":
        return from_numpy(np.asarray(array.tz_convert(None)), label)._replace(kind=zoned(dtype.tz))

    try:
        codes, distinct = pd.factorize(array)
    except TypeError:
        raise unsupported(label, "list or another container") from None
    return from_distinct(codes, pandas_list(distinct), label)


def _narrowed(labels: list[Any], source: Any) -> list[Any]:
    """Python's floats spell a float32 with digits that nobody wrote."""
    return list(np.array(labels, dtype=narrow)) if (narrow := narrow_float(source)) else labels


def pandas_list(array: Any) -> list[Any]:
    """As `tolist`, which takes text out of Arrow storage with several calls for each value."""
    is_arrow = getattr(array.dtype, "storage", None) == "pyarrow"
    values: list[Any] = array.__arrow_array__().to_pylist() if is_arrow else array.tolist()
    return values


def from_polars(series: Any, label: str) -> Typed:
    dtype = series.dtype
    base = type(dtype)
    if base in (pl.Float64, pl.Int64, pl.Int32, pl.Date, pl.Duration):
        return from_numpy(series.to_numpy(), label)
    if base is pl.Datetime:
        return from_numpy(series.to_numpy(), label)._replace(kind=zoned(dtype.time_zone))
    if base is pl.Time:
        return Typed("duration", series.to_physical().to_numpy() / 1e9)
    if base is pl.Object or (base in (pl.String, pl.Categorical) and series.null_count() < len(series) <= _FEW_ROWS):
        return from_objects(series.to_list(), label)
    if base in (pl.String, pl.Categorical):
        labels = series.unique().drop_nulls().cast(pl.String).to_list()
        return labelled(_enum_codes(series.cast(pl.Enum(labels))), labels, "text")
    if base is pl.Enum:
        return labelled(_enum_codes(series), dtype.categories.to_list(), "categorical")
    if base is pl.Boolean:
        return logical(series.cast(pl.Int8).fill_null(-1).to_numpy())
    if base is pl.Null or dtype.is_numeric():
        return Typed("number", series.cast(pl.Float64).to_numpy())
    raise unsupported(label, dtype)


def _enum_codes(series: Any) -> Any:
    codes = series.to_physical().cast(pl.Int32)
    return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def from_arrow(array: Any, label: str) -> Typed:
    dtype, types = array.type, pa.types
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype) or types.is_null(dtype):
        return Typed("number", np.asarray(array.cast(pa.float64(), safe=False)))
    if types.is_boolean(dtype):
        return logical(np.asarray(array.cast(pa.int8()).fill_null(-1)))
    if types.is_date(dtype):
        return from_numpy(np.asarray(array.cast(pa.date32(), safe=False)), label)
    if types.is_timestamp(dtype):
        return from_numpy(np.asarray(array), label)._replace(kind=zoned(dtype.tz))
    if types.is_time(dtype):
        array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if types.is_duration(array.type):
        return from_numpy(np.asarray(array), label)
    if types.is_dictionary(dtype):
        return categorical(*_dictionary_parts(array), dtype.ordered)
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        return labelled(*_dictionary_parts(array.dictionary_encode()), "text")
    raise unsupported(label, dtype)


def _dictionary_parts(array: Any) -> tuple[Any, list[Any]]:
    """Codes into the dictionaries of all chunks, end to end. Arrow cannot unify dictionaries that hold a null."""
    codes, labels, start, previous = [np.zeros(0, np.int32)], list[Any](), 0, None
    for chunk in getattr(array, "chunks", [array]):
        if previous is None or not chunk.dictionary.equals(previous):
            start, previous = len(labels), chunk.dictionary
            labels += _narrowed(previous.to_pylist(), previous)
        own = np.asarray(chunk.indices.cast(pa.int32()).fill_null(-1))
        codes.append(np.where(own < 0, -1, own + start) if start else own)
    return np.concatenate(codes), labels
