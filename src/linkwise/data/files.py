"""Frames from files: delimited text, workbooks and Parquet."""

import io
import os
import re
from pathlib import Path
lazy import zipfile
lazy import zlib

import numpy as np
import polars as pl
lazy import fastexcel
lazy from fastexcel import ExcelReader

from linkwise.data.cells import NumberStyle
from linkwise.data.delimited import read_delimited
from linkwise.data.folders import expanded, parquet_files, unreadable
from linkwise.data.frame import Frame, as_frame
from linkwise.data.parquet import scan_files
from linkwise.data.sheets import HEAD_ROWS, Sheet, find_header
from linkwise.data.streams import refuse_after_fork
from linkwise.errors import DataError, suggestion

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_file(location: str | os.PathLike[str]) -> Frame:
    refuse_after_fork()
    path = expanded(Path(location))
    suffix = path.suffix.lower()
    try:
        if files := parquet_files(location):
            return as_frame(scan_files(files).collect())
        raw = path.read_bytes()
        return _read_workbook(raw, path.name) if suffix in _WORKBOOKS else read_delimited(raw, path.name)
    except FileNotFoundError:
        alike = sorted(other.name for other in path.parent.glob("*") if other.suffix.lower() == suffix)
        raise DataError(f"There is no file {path}. {suggestion(path.name, alike)}".rstrip()) from None
    except OSError as error:
        raise unreadable(path, error) from None
    except (UnicodeError, pl.exceptions.PolarsError) as error:
        raise _damaged(path.name, error) from None


def _damaged(file: str, error: Exception) -> DataError:
    cause = str(error).partition("\n")[0]
    return DataError(f"The file {file} cannot be read ({cause}). Save it again as UTF-8 CSV, xlsx or Parquet.")


def _read_workbook(raw: bytes, file: str) -> Sheet:
    try:
        book = fastexcel.read_excel(_errors_as_text(raw))
        name, cells = _data_sheet(book)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise _damaged(file, error) from None
    if len(book.sheet_names) > 1:
        file = f"{file} (sheet '{name}')"
    head = [[(cell or "").strip() for cell in row] for row in cells.head(HEAD_ROWS).rows()]
    at = find_header(head, file)
    style = NumberStyle.of(cell for row in head[at + 1 :] for cell in row)
    return Sheet(cells[at + 1 :], head[at], np.arange(at + 2, cells.height + 1), "row", file, style)


def _errors_as_text(raw: bytes) -> bytes:
    """fastexcel reads #DIV/0! as an empty cell, and needs pyarrow to tell. So give such a cell the type of text."""
    if not raw.startswith(b"PK"):
        return raw
    with zipfile.ZipFile(io.BytesIO(raw)) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    faulty = {name for name, part in parts.items() if name.startswith("xl/worksheets/") and b' t="e"' in part}
    if not faulty:
        return raw
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as book:
        for name, part in parts.items():
            book.writestr(name, re.sub(rb' t="e"(?=[^<>]*>)', b' t="str"', part) if name in faulty else part)
    return copy.getvalue()


def _data_sheet(book: ExcelReader) -> tuple[str, pl.DataFrame]:
    """The first visible sheet with a column of numbers, or else the largest, as the text that a CSV file would hold."""
    largest = book.sheet_names[0], pl.DataFrame()
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible != "visible" or not sheet.width:
            continue
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        cells = pl.DataFrame(list(map(_exact_text, sheet.to_polars(), numbers, strict=False)))
        if any(2 * number.count() > max(2, text.count()) for number, text in zip(numbers, cells, strict=True)):
            return name, cells
        if cells.height > largest[1].height:
            largest = name, cells
    return largest


def _exact_text(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number that it gives as text, and gives a date the time 00:00:00."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text.str.strip_suffix(" 00:00:00"))
