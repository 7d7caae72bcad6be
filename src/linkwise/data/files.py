"""Frames from files."""

import os
from pathlib import Path

from linkwise.data.frame import Frame, as_frame


def read_file(path: "str | os.PathLike[str]") -> Frame:
    import polars as pl

    path = Path(path)
    if path.suffix == ".parquet":
        return as_frame(pl.read_parquet(path))
    return as_frame(pl.read_csv(path, null_values="NA", infer_schema_length=None, comment_prefix="#"))
