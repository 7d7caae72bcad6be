"""One view of the caller's data, whatever library or file it is in. A column is converted when first asked for."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
lazy import narwhals as nw

from linkwise.data.columns import Column, Factor
from linkwise.data.libraries import convert, from_pandas, is_scalar, library_of, pandas_list
from linkwise.data.values import SECONDS_PER_DAY, Kind, Typed, spread
from linkwise.errors import DataError, suggestion
lazy from linkwise.data.dates import dates_from_labels
lazy from linkwise.data.files import read_file

__all__ = ["Frame", "Kind", "Library", "as_frame", "column_from"]

type Library = Literal["pandas", "polars", "pyarrow"]

_REPEATED = -1


class Frame:
    """Named columns of equal length. `source[position]` holds the values of the column at that place in `headers`."""

    is_native = False
    """Whether `source` is a table of `library`."""
    is_text = False
    """Whether `source` holds a file's cells, which only a whole column can give a meaning to."""
    _rows_before, _partition = 0, ""

    def __init__(self, source: Any, headers: Iterable[object], n_rows: int, library: Library) -> None:
        positions: dict[str, int] = {}
        for position, header in enumerate(headers):
            name = header if type(header) is str else header_name(header)
            positions[name] = _REPEATED if name in positions else position
        self.source = source
        self.names = tuple(positions)
        self.n_rows = n_rows
        self.library = library
        self._positions = positions
        self._converted: dict[str, Typed] = {}

    @staticmethod
    def of_columns(columns: Mapping[str, Column], library: Library) -> Frame:
        """A frame over columns that are already converted. It pickles."""
        first = next(iter(columns.values()), ())
        return Frame(list(columns.values()), columns, _length(first), library)

    def column(self, name: str) -> Column:
        return self._typed(name).column

    def kind(self, name: str) -> Kind:
        return self._typed(name).kind

    def kinds(self, names: Iterable[str]) -> dict[str, Kind]:
        return {name: self._typed(name).kind for name in names}

    def column_as(self, name: str, kind: Kind) -> Column:
        """A column of new data, in the unit of a training column of this kind."""
        found, column = self._typed(name)
        if kind not in ("date", "datetime"):
            return column
        if isinstance(column, Factor):
            found, column = dates_from_labels(name, column, self.describe_row)
        if found in (kind, "number") or isinstance(column, Factor):
            return column
        return column / SECONDS_PER_DAY if kind == "date" else column * SECONDS_PER_DAY

    def describe_row(self, index: int) -> str:
        return f"row {self._rows_before + index + 1}{self._partition}"

    def numbered_from(self, rows_before: int, partition: str = "") -> Frame:
        """Makes messages name the rows by their places in larger data."""
        self._rows_before, self._partition = rows_before, partition
        return self

    def thinned(self, name: str, stride: int) -> Column:
        """Some of a column's values, without converting the rest."""
        values = self._stored(self.position(name), name)
        if (
            name in self._converted
            or self.is_text
            or isinstance(values, Typed | Factor)
            or _length(values) < self.n_rows
        ):
            return spread(self._typed(name), np.arange(0, self.n_rows, stride)).column
        return convert(values[::stride], name).column

    def holds_only_digits(self, name: str) -> bool:
        """Whether all the text in a column is digits, found without sorting its labels."""
        values = np.asarray(self._stored(self.position(name), name), dtype=object)
        return "".join([value for value in values.flat if type(value) is str]).isdecimal()

    def position(self, name: str) -> int:
        position = self._positions.get(name)
        if position is None:
            raise DataError(f"The data have no column '{name}'. {suggestion(name, self.names)}".rstrip())
        if position == _REPEATED:
            raise DataError(f"More than one column is named '{name}'. Give each its own name.")
        return position

    def holds_integers(self, name: str) -> bool:
        """Whether a numeric column of a frame that is not native came as integers."""
        values = self.source[self.position(name)]
        if isinstance(values, list | tuple):
            return set(map(type, values)) - {type(None)} == {int}
        return np.asarray(values).dtype.kind in "iu"

    def _typed(self, name: str) -> Typed:
        typed = self._converted.get(name)
        if typed is None:
            typed = self._converted[name] = self._read(self.position(name), name)
        return typed

    def _stored(self, position: int, name: str) -> Any:
        return self.source[position]

    def _read(self, position: int, name: str) -> Typed:
        typed = convert(self._stored(position, name), name)
        is_short = _length(typed.column) != self.n_rows
        return spread(typed, np.zeros(self.n_rows, dtype=np.intp)) if is_short else typed


class _PandasFrame(Frame):
    is_native = True

    def _stored(self, position: int, name: str) -> Any:
        # Building a Series costs more than all the rest of a column's conversion, so skip it where pandas lets us.
        stored_array = getattr(self.source, "_get_column_array", None)
        return stored_array(position) if stored_array else self.source.iloc[:, position].array

    def _read(self, position: int, name: str) -> Typed:
        return from_pandas(self._stored(position, name), name)


class _ColumnarFrame(Frame):
    is_native = True

    def _stored(self, position: int, name: str) -> Any:
        return self.source[name]


def as_frame(data: Any) -> Frame:
    """A frame over a table, a mapping of columns or the path of a file."""
    if isinstance(data, Frame):
        return data
    library = library_of(data)
    if library == "pandas" and hasattr(type(data), "columns"):
        return _PandasFrame(data, pandas_list(data.columns.values), len(data), "pandas")
    if library == "polars" and hasattr(type(data), "height"):
        return _ColumnarFrame(data, data.columns, data.height, "polars")
    if library == "pyarrow" and hasattr(data, "column_names"):
        return _ColumnarFrame(data, data.column_names, data.num_rows, "pyarrow")
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, str | os.PathLike):
        return read_file(data)
    if library == "dask" and hasattr(type(data), "merge"):
        raise DataError("A Dask DataFrame cannot be used here, where every row is needed at once. Compute it first.")
    return _from_other_library(data)


def column_from(values: object, label: str) -> Column:
    """One array-like that is not part of a frame, such as an array of weights."""
    return convert(values, label).column


def _from_mapping(data: Mapping[Any, Any]) -> Frame:
    lengths = {name: _length(values) for name, values in data.items()}
    longer = [(name, length) for name, length in lengths.items() if length != 1]
    first, n_rows = longer[0] if longer else (None, min(len(lengths), 1))
    for name, length in longer:
        if length != n_rows:
            raise DataError(
                f"Column '{name}' has {length} values but column '{first}' has {n_rows}. "
                "Give every column the same number of values, or a single value."
            )
    return Frame(list(data.values()), data, n_rows, "polars")


def _from_other_library(data: Any) -> Frame:
    table = nw.from_native(data, pass_through=True)
    if isinstance(table, nw.DataFrame):
        return as_frame(table.to_polars())
    remedy = "Give a pandas, polars or pyarrow table, a dict of columns, or the path of a CSV, xlsx or Parquet file"
    if isinstance(table, nw.LazyFrame):
        remedy = "Collect it into memory first"
    raise DataError(f"Data of type {type(data).__name__} cannot be used. {remedy}.")


def header_name(header: object) -> str:
    return "_".join(filter(None, map(str, header))) if isinstance(header, tuple) else str(header)


def _length(values: Any) -> int:
    if isinstance(values, Factor):
        return len(values.codes)
    return 1 if is_scalar(values) else len(values)
