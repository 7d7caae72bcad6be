"""What a fitter reads: one frame in memory, or many partitions that are never all there at once."""

import os
from pathlib import Path
from typing import Any

from linkwise.data.frame import Frame, as_frame
from linkwise.data.libraries import library_of
from linkwise.data.partitions import Partitions
lazy from linkwise.data.dask import DaskPartitions
lazy from linkwise.data.files import read_file
lazy from linkwise.data.folders import expanded, parquet_files
lazy from linkwise.data.streams import Stream

__all__ = ["Partitions", "Source", "as_source", "index_names", "lazy_source", "read_frame"]

type Source = Frame | Partitions


def read_frame(data: Any) -> Frame:
    """Over any data in memory, or the path of a file."""
    return read_file(data) if isinstance(data, str | os.PathLike) else as_frame(data)


def as_source(data: Any) -> Source:
    if isinstance(data, str | os.PathLike):
        source = as_source(Stream(files)) if (files := parquet_files(data)) else read_file(data)
        source.path = expanded(Path(data)).absolute()
        return source
    lazy = lazy_source(data)
    if lazy is None:
        return as_frame(data)
    # Rows in no order stay lazy for now, so that an array of weights cannot be paired with them.
    return lazy.narrowed(lazy.names) if lazy.is_ordered else lazy


def lazy_source(data: Any) -> Partitions | None:
    """The partitions of a polars LazyFrame or a Dask DataFrame."""
    if isinstance(data, Partitions):
        return data
    library = library_of(data)
    if library == "polars" and hasattr(type(data), "collect_schema") and not hasattr(type(data), "height"):
        return Stream(data)
    if library == "dask" and hasattr(type(data), "merge"):
        return DaskPartitions(data)
    return None


def index_names(source: Source) -> set[str]:
    """The columns that only hold a pandas index, by the file's own word or by the names that pandas makes up."""
    made_up = ("__index_level_", "__null_dask_index__", "Unnamed: 0")
    return {*source.index_names, *(name for name in source.names if name.startswith(made_up))}
