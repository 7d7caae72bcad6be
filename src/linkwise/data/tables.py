"""Result tables, in the caller's library."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa

from linkwise.arrays import Bools
from linkwise.data.columns import Factor
from linkwise.data.frame import Frame, Library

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
            index = beside.source.index
        for name in dict.fromkeys(keep):
            heading = name
            while heading in table or (heading != name and heading in keep):
                heading += "_data"
            columns[heading] = _native_column(beside, name) if is_native else build(*_restored(beside, name))
    for name, values in table.items():
        columns[name] = build(as_array(values), missing)
    return assemble(columns, index)


def as_array(values: Any) -> NDArray[Any]:
    """Text comes back as an array of objects, with None for missing."""
    if isinstance(values, Factor):
        return np.asarray(np.array([*values.levels, None], dtype=object).take(values.codes))
    array = np.asarray(values)
    return np.array(values, dtype=object) if array.dtype.kind in "UT" else array


def _native_column(frame: Frame, name: str) -> Any:
    position = frame.position(name)
    return frame.source.iloc[:, position].array if frame.library == "pandas" else frame.source[name]


def _restored(frame: Frame, name: str) -> _Masked:
    """A converted column in the type that it came in, and its missing rows."""
    column, kind = frame.column(name), frame.kind(name)
    if isinstance(column, Factor):
        values, missing = column.codes == 1 if column.kind == "logical" else as_array(column), column.codes < 0
    else:
        missing = np.isnan(column)
        values = np.where(missing, 0.0, column)
        if kind == "date":
            values = values.astype(np.int64).view("M8[D]")
        elif kind == "datetime":
            values = np.rint(values * 1e6).astype(np.int64).view("M8[us]")
        elif frame.holds_integers(name) and np.abs(values).max(initial=0) <= 2**53:
            values = values.astype(np.int64)
    return values, missing if missing.any() else None


def _for_pandas(values: NDArray[Any], missing: Bools | None) -> Any:
    if values.dtype.kind == "O":
        return pd.Series(_listed(values, missing)).array
    if missing is None:
        return values
    if values.dtype.kind == "b":
        return pd.arrays.BooleanArray(values, missing)
    return np.where(missing, np.datetime64("NaT") if values.dtype.kind == "M" else np.nan, values)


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
