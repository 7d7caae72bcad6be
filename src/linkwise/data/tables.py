"""Result tables, in the caller's library."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa

from linkwise.arrays import Bools, Floats
from linkwise.data.columns import EXACT_INTEGERS, Factor
from linkwise.data.frame import Frame, Library
from linkwise.data.times import MOMENTS, SECONDS, Kind, on_clock

type Table = dict[str, Any]
"""Columns by name: NumPy arrays, lists or factors."""

type _Masked = tuple[NDArray[Any], Bools | None]


def to_native(
    table: Table,
    library: Library,
    *,
    beside: Frame | None = None,
    keep: Sequence[str] = (),
    missing: Bools | None = None,
) -> Any:
    """The table in `library`, after the columns `keep` of `beside`, with no value in the rows that are `missing`."""
    build, assemble = _BUILDERS[library]
    if missing is not None and not missing.any():
        missing = None
    columns: dict[str, Any] = {}
    index = None
    if beside is not None:
        is_native = beside.is_native and beside.library == library
        if is_native and library == "pandas":
            index = beside.index
        for name in dict.fromkeys(keep):
            heading = name
            while heading in table or (heading != name and heading in keep):
                heading += "_data"
            columns[heading] = beside.stored(name) if is_native else build(*_restored(beside, name))
    for name, values in table.items():
        columns[name] = build(as_array(values), missing)
    return assemble(columns, index)


def as_array(values: Any) -> NDArray[Any]:
    """Text comes back as an array of objects, with None for missing."""
    if isinstance(values, Factor):
        return np.asarray(np.array([*values.levels, None], dtype=object).take(values.codes))
    array = np.asarray(values)
    return np.array(values, dtype=object) if array.dtype.kind in "UT" else array


def _restored(frame: Frame, name: str) -> _Masked:
    """A converted column in the type that it came in, and its missing rows."""
    column = frame.written.get(name) or frame.column(name)
    if isinstance(column, Factor):
        values, missing = column.codes == 1 if column.kind == "logical" else as_array(column), column.codes < 0
    else:
        missing = np.isnan(column)
        values = restored(np.where(missing, 0.0, column), frame.kind(name), frame.holds_integers(name))
    return values, missing if missing.any() else None


def restored(values: Floats, kind: Kind, is_integer: bool) -> NDArray[Any]:
    """Numbers as the dates, durations or integers that they stand for. Date-times are on their zone's clock."""
    is_whole = np.array_equal(values, np.rint(values)) and np.abs(values).max(initial=0) <= EXACT_INTEGERS
    if kind == "date" and is_whole:
        return values.astype(np.int64).view("M8[D]")
    if kind in SECONDS:
        seconds = on_clock(values, kind) * SECONDS[kind]
        return np.asarray(np.rint(seconds * 1e6).astype(np.int64).view("M8[us]" if kind in MOMENTS else "m8[us]"))
    return values.astype(np.int64) if is_integer and is_whole else values


def _for_pandas(values: NDArray[Any], missing: Bools | None) -> Any:
    if values.dtype.kind == "O":
        return pd.Series(_listed(values, missing)).array
    if missing is None:
        return values
    if values.dtype.kind == "b":
        return pd.arrays.BooleanArray(values, missing)
    return np.where(missing, np.array("NaT", values.dtype) if values.dtype.kind in "mM" else np.nan, values)


def _for_polars(values: NDArray[Any], missing: Bools | None) -> Any:
    if values.dtype.kind == "O":
        return pl.Series(_listed(values, missing), strict=False)
    series = pl.Series(values.copy())  # polars would share the memory, which may be a fit's own
    return series if missing is None else series.scatter(np.flatnonzero(missing), None)


def _for_arrow(values: NDArray[Any], missing: Bools | None) -> Any:
    return pa.array(values.copy(), mask=missing)


def _listed(values: NDArray[Any], missing: Bools | None) -> Any:
    if missing is not None:
        values = values.copy()
        values[missing] = None
    return values.tolist()


def _pandas_table(columns: dict[str, Any], index: Any) -> Any:
    return pd.DataFrame(columns, index=index)


def _polars_table(columns: dict[str, Any], index: None) -> Any:
    return pl.DataFrame(columns)


def _arrow_table(columns: dict[str, Any], index: None) -> Any:
    return pa.table(columns)


_BUILDERS: frozendict[Library, tuple[Any, Any]] = frozendict(
    {
        "pandas": (_for_pandas, _pandas_table),
        "polars": (_for_polars, _polars_table),
        "pyarrow": (_for_arrow, _arrow_table),
    }
)
