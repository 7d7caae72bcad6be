"""The Parquet files that a path, a folder or a pattern stands for."""

import glob
import os
from pathlib import Path

from linkwise.errors import DataError

_PARQUET = (".parquet", ".pq", ".parq")


def parquet_files(location: str | os.PathLike[str]) -> list[Path]:
    """The files that a path, a folder or a pattern stands for, or none if it names a file of another kind."""
    if not os.fspath(location):
        raise DataError("The path of the data is empty. Name a file.")
    path = Path(location)
    try:
        path = expanded(path)
        if path.is_dir():
            found = [file for file in path.rglob("*") if file.suffix.lower() in _PARQUET and not _is_hidden(file, path)]
        elif not path.exists() and any(mark in str(path) for mark in "*?["):
            found = [file for file in map(Path, glob.glob(str(path), recursive=True)) if file.name[0] != "_"]  # noqa: PTH207
        else:
            return [path.absolute()] if path.suffix.lower() in _PARQUET and path.exists() else []
        files = sorted(file.absolute() for file in found if file.is_file())
    except OSError as error:
        raise unreadable(path, error) from None
    if not files or any(file.suffix.lower() not in _PARQUET for file in files):
        problem = "matches files that are not Parquet" if files else "has no Parquet files"
        raise DataError(f"{path} {problem}. Name one file, or for many files of text use polars.scan_csv.")
    return files


def _is_hidden(file: Path, folder: Path) -> bool:
    """Writers keep their unfinished work and their logs under such names."""
    return any(part[0] in "._" for part in file.relative_to(folder).parts)


def expanded(path: Path) -> Path:
    return path.expanduser() if path.parts[:1] == ("~",) else path


def unreadable(path: Path, error: OSError) -> DataError:
    return DataError(f"The file {path} cannot be read: {error.strerror or error}.")
