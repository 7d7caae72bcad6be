"""One view of the caller's data, whatever library or file it is in. A column is converted when first asked for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal
lazy import json

import numpy as np
lazy import narwhals as nw

from linkwise.arrays import Floats
from linkwise.data.columns import EXACT_INTEGERS, Column, Factor
from linkwise.data.libraries import (
    convert,
    copied,
    from_pandas,
    is_scalar,
    library_of,
    listed,
    narrow_float,
    pandas_list,
)
from linkwise.data.times import MOMENTS, SECONDS, Kind, converted
from linkwise.data.values import Typed, long_integers, shortest_decimals, spread
from linkwise.errors import DataError, suggestion
from linkwise.linalg.threads import parallel_map
lazy from linkwise.data.dates import dates_from_labels

__all__ = ["Frame", "Kind", "Library", "as_frame", "column_from"]

type Library = Literal["pandas", "polars", "pyarrow"]

_REPEATED = -1
_MANY_ROWS = 100_000


class Frame:
    """Named columns of equal length. `source[position]` holds the values of the column at that place in `headers`."""

    is_native = False
    """Whether `source` is a table of `library`."""
    is_text = False
    """Whether `source` holds a file's cells, which only a whole column can give a meaning to."""
    index: Any = None
    """The rows' labels, if they came from pandas."""
    index_names: tuple[str, ...] = ()
    """The columns in which pandas stored an index."""
    path: Path | None = None
    """The file that a fitter read it from, which output must not replace."""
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
        self._owned: dict[str, Any] = {}
        self.written: dict[str, Factor | None] = {}
        """What `labels` has found."""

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
        if kind == "factor" and isinstance(column, np.ndarray):
            if (labels := self.labels(name)) is None and (np.abs(column) > EXACT_INTEGERS).any():
                raise DataError(
                    f"'{name}' has labels with more digits than floats hold. Give them as integers or text."
                )
            return labels or column
        if kind not in SECONDS:
            return column
        if isinstance(column, Factor):
            found, column = dates_from_labels(name, column, kind, self.describe_row)
        if found in SECONDS and (found in MOMENTS) != (kind in MOMENTS):
            raise DataError(f"Column '{name}' holds a {found}, but the model was fitted to a {kind}. Convert it.")
        result: Column = converted(column, found, kind)
        return result

    def labels(self, name: str) -> Factor | None:
        """A column of numbers as it was written, if floats would lose that: long identifiers, or a file's 007."""
        if name not in self.written:
            kind, column = self._typed(name)
            self.written[name] = None if kind != "number" or isinstance(column, Factor) else self._labels(name, column)
        return self.written[name]

    def _labels(self, name: str, numbers: Floats) -> Factor | None:
        if not (np.abs(numbers) >= EXACT_INTEGERS).any():
            return None
        factor = long_integers(listed(self.stored(name)))
        return factor and replace(factor, codes=np.resize(factor.codes, self.n_rows))

    def refuse_codes(self, name: str) -> None:
        """Refuses a column that is used as numbers if its file shows that it holds labels."""

    def decimals(self, name: str, numbers: Floats) -> Floats:
        """The column's `numbers` as the decimals that they stand for, if it was stored in fewer bits."""
        return shortest_decimals(numbers, narrow) if (narrow := narrow_float(self.stored(name))) else numbers

    def narrowed(self, names: Iterable[str]) -> Frame:
        """Copies of these columns alone, so that nothing the caller does afterwards can change them."""
        frame = object.__new__(type(self))
        owned = {name: self.stored(name) for name in names}
        if not self.is_text:
            each: Any = parallel_map if self.n_rows > _MANY_ROWS else map
            owned = dict(zip(owned, each(copied, list(owned.values())), strict=True))
        vars(frame).update(vars(self), source=None, names=tuple(owned), _owned=owned, _converted={}, written={})
        frame._positions = dict.fromkeys(owned, 0)
        return frame

    def stored(self, name: str) -> Any:
        """A column in the type that it came in."""
        return self._owned[name] if name in self._owned else self._stored(self.position(name), name)

    def describe_row(self, index: int) -> str:
        return f"row {self._rows_before + index + 1}{self._partition}"

    def numbered_from(self, rows_before: int, partition: str = "") -> Frame:
        """Makes messages name the rows by their places in larger data."""
        self._rows_before, self._partition = rows_before, partition
        return self

    def thinned(self, name: str, stride: int) -> Column:
        """Some of a column's values, without converting the rest."""
        values = self.stored(name)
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
        values = np.asarray(self.stored(name), dtype=object)
        return "".join([value for value in values.flat if type(value) is str]).isdecimal()

    def position(self, name: str) -> int:
        position = self._positions.get(name)
        if position is None:
            raise DataError(f"The data have no column '{name}'. {suggestion(name, self.names)}".rstrip())
        if position == _REPEATED:
            raise DataError(f"More than one column is named '{name}'. Give each its own name.")
        return position

    def holds_integers(self, name: str) -> bool:
        """Whether a numeric column came as integers."""
        values = self.stored(name)
        if isinstance(values, list | tuple):
            return set(map(type, values)) - {type(None)} == {int}
        return bool(
            re.match(r"(?i)u?int", str(getattr(values, "dtype", getattr(values, "type", type(values).__name__))))
        )

    def _typed(self, name: str) -> Typed:
        typed = self._converted.get(name)
        if typed is None:
            typed = self._converted[name] = self._read(self.stored(name), name)
        return typed

    def _stored(self, position: int, name: str) -> Any:
        return self.source[position]

    def _read(self, values: Any, name: str) -> Typed:
        typed = convert(values, name)
        is_short = _length(typed.column) != self.n_rows
        return spread(typed, np.zeros(self.n_rows, dtype=np.intp)) if is_short else typed


class _PandasFrame(Frame):
    is_native = True

    def _stored(self, position: int, name: str) -> Any:
        # Building a Series costs more than all the rest of a column's conversion, so skip it where pandas lets us.
        stored_array = getattr(self.source, "_get_column_array", None)
        return stored_array(position) if stored_array else self.source.iloc[:, position].array

    def _read(self, values: Any, name: str) -> Typed:
        return from_pandas(values, name)


class _ColumnarFrame(Frame):
    is_native = True

    def _stored(self, position: int, name: str) -> Any:
        return self.source[name]


def as_frame(data: Any) -> Frame:
    """A frame over a table or a mapping of columns."""
    if isinstance(data, Frame):
        return data
    library = library_of(data)
    if library == "pandas" and hasattr(type(data), "columns"):
        frame: Frame = _PandasFrame(data, pandas_list(data.columns.values), len(data), "pandas")
        frame.index = data.index
        return frame
    if library == "polars" and hasattr(type(data), "height"):
        return _ColumnarFrame(data, data.columns, data.height, "polars")
    if library == "pyarrow" and hasattr(data, "column_names"):
        frame = _ColumnarFrame(data, data.column_names, data.num_rows, "pyarrow")
        frame.index_names = stored_index((data.schema.metadata or {}).get(b"pandas"))
        return frame
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if library == "dask" and hasattr(type(data), "merge"):
        raise DataError("A Dask DataFrame cannot be used here, where every row is needed at once. Compute it first.")
    return _from_other_library(data)


def column_from(values: object, name: str, *, as_labels: bool = False) -> Column:
    """A copy of one array-like that is not part of a frame, such as an array of weights."""
    frame = Frame([values], [name], _length(values), "polars").narrowed([name])
    return frame.column_as(name, "factor" if as_labels else "number")


def stored_index(metadata: str | bytes | None) -> tuple[str, ...]:
    """The columns that pandas' metadata of an Arrow table or a Parquet file call its index."""
    return tuple(name for name in json.loads(metadata)["index_columns"] if isinstance(name, str)) if metadata else ()


def paired(values: Any, name: str, index: Any) -> Any:
    """A pandas Series in the order of these row labels. Any other column is paired by position."""
    if index is None or not _is_series(values) or values.index.equals(index):
        return values
    if not (values.index.is_unique and index.isin(values.index).all()):
        raise DataError(
            f"The index of {name} does not match that of the other columns, so its rows cannot be paired. "
            "Give them one index, or pair them by position with .to_numpy()."
        )
    return values.reindex(index)


def _is_series(values: Any) -> bool:
    return hasattr(type(values), "reindex") and library_of(values) == "pandas"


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
    series = {name: data[name] for name, _ in longer if _is_series(data[name])}
    index = next((values.index for values in series.values()), None)
    columns = [paired(values, f"'{name}'", index) if name in series else values for name, values in data.items()]
    if len(series) < len(longer) and not all(values.index.equals(index) for values in series.values()):
        plain = next(name for name, _ in longer if name not in series)
        raise DataError(
            f"The Series are in different orders, and '{plain}' has no index to say which it follows. "
            "Put the columns in one DataFrame."
        )
    frame = Frame(columns, data, n_rows, "polars")
    frame.index = index
    return frame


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
