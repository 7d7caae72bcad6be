"""The parts of a Parquet data set, as one polars query."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
lazy import importlib.util

import polars as pl
lazy from deltalake import DeltaTable
lazy from deltalake.exceptions import DeltaError

from linkwise.data.folders import Parts
from linkwise.data.metadata import with_declared_levels
from linkwise.errors import DataError

_PATH = "\0path"


def scan_files(parts: Parts) -> pl.LazyFrame:
    files = list(parts)
    if files[0].is_dir():
        return _scan_delta(files[0])
    schemas = {file: _scan([file]).collect_schema() for file in files}
    first = schemas[files[0]]
    for file, schema in schemas.items():
        for name in {**first, **schema}:
            if (name not in first or name not in schema) and not name.startswith("__index_level_"):
                raise DataError(
                    f"Only one of {files[0]} and {file} has the column '{name}', and all parts must have the same "
                    'columns. To take it as missing, use polars.scan_parquet with missing_columns="insert".'
                )
    for name in first:
        if len(kinds := {_kind(schema.get(name, pl.Null())) for schema in schemas.values()} - {"Null"}) > 1:
            raise DataError(
                f"The column '{name}' is of different types ({', '.join(sorted(kinds))}) in {files[0]} and the parts "
                "after it. Write them again with one type."
            )
    keys = [key for key in dict.fromkeys(key for own in parts.values() for key in own) if key not in first]
    paths = _PATH if keys else None
    if all(dict(schema) == dict(first) for schema in schemas.values()):
        query = _scan(files, paths)
    else:
        query = pl.concat([_scan([file], paths) for file in files], how="diagonal_relaxed")
    query = with_declared_levels(query, files)
    if not keys:
        return query
    # polars' own reading of these names merges 007 with 7, and puts them in place of a file's columns.
    names = [file.as_posix() for file in files]
    columns = {key: pl.col(_PATH).replace_strict(names, _key_values(parts, key)) for key in keys}
    return query.with_columns(**columns).drop(_PATH)


def _scan(files: list[Path], paths: str | None = None) -> pl.LazyFrame:
    names = [file.as_posix() for file in files]
    return pl.scan_parquet(names, glob=False, hive_partitioning=False, include_file_paths=paths)


def _kind(dtype: pl.DataType) -> str:
    """Types of one kind can be stacked without a value changing its meaning."""
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "number" if dtype.is_numeric() else type(dtype).__name__


def _key_values(parts: Parts, key: str) -> pl.Series:
    """A partition column's value in each part, in the first type that keeps different names apart."""
    text = pl.Series([own.get(key) for own in parts.values()]).replace("__HIVE_DEFAULT_PARTITION__", None)
    readings: tuple[Callable[[], pl.Series], ...] = (
        lambda: text.cast(pl.Int64),
        lambda: text.cast(pl.Float64),
        lambda: text.str.to_date("%F"),
        lambda: text.str.to_datetime("%F %T%.f"),
        lambda: text.str.to_lowercase().replace_strict({"true": True, "false": False}),
    )
    for read in readings:
        with suppress(pl.exceptions.PolarsError):
            if (values := read()).n_unique() == text.n_unique():
                return values
    return text


def _scan_delta(folder: Path) -> pl.LazyFrame:
    if not importlib.util.find_spec("deltalake"):
        raise DataError(f"{folder} is a Delta table. To read it by its log, install the extra linkwise[delta].")
    try:
        return pl.scan_delta(DeltaTable(folder))
    except DeltaError as error:
        raise DataError(f"The log of the Delta table {folder} cannot be read ({str(error).strip()}).") from None
