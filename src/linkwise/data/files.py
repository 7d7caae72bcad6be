"""Frames from files: delimited text, workbooks and Parquet."""

import os
from pathlib import Path
lazy import zipfile
lazy import zlib

import polars as pl
lazy from python_calamine import CalamineError

from linkwise.data.delimited import read_delimited
from linkwise.data.folders import expanded, parquet_files, unreadable
from linkwise.data.frame import Frame, as_frame
from linkwise.data.parquet import scan_files
from linkwise.data.streams import refuse_after_fork
from linkwise.errors import DataError, suggestion
lazy from linkwise.data.workbooks import read_workbook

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


def _read_workbook(raw: bytes, file: str) -> Frame:
    try:
        return read_workbook(raw, file)
    except (CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError, EOFError) as error:
        raise _damaged(file, error) from None


def _damaged(file: str, error: Exception) -> DataError:
    cause = str(error).partition("\n")[0]
    return DataError(f"The file {file} cannot be read ({cause}). Save it again as UTF-8 CSV, xlsx or Parquet.")
