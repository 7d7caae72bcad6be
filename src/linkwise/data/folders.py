"""The Parquet files that a path, a folder or a pattern stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
lazy from urllib.parse import unquote

from linkwise.errors import DataError

type Parts = dict[Path, dict[str, str]]
"""Each file, with the columns that folders named like year=2024 give it. A Delta table is one part: its folder."""

_PARQUET = (".parquet", ".pq", ".parq")
_NOT_DATA = re.compile(r"(?i)(readme|licen[cs]e).*|.*\.(crc|md|log|ya?ml|toml|py|r|sql|ipynb|html?|pdf|png|svg)")
_WILDCARD = re.compile(r"[*?[]")
_LOGS = frozendict(
    {
        "_delta_log": ("a Delta table", "Name the table's own folder, or use polars.scan_delta."),
        "metadata/*.metadata.json": ("an Iceberg table", "Give the LazyFrame that polars.scan_iceberg makes of it."),
        ".hoodie": ("a Hudi table", "Read it with a Hudi reader, and give the table that results."),
        "_spark_metadata": ("a Spark stream's output", "Write it out again from Spark as plain Parquet."),
    }
)


def parquet_files(location: str | os.PathLike[str]) -> Parts:
    """The files that a path, a folder or a pattern stands for, or none if it names a file of another kind."""
    if not os.fspath(location):
        raise DataError("The path of the data is empty. Name a file.")
    path = Path(location)
    try:
        path = expanded(path)
        if (path / "_delta_log").is_dir():
            return {path.absolute(): {}}
        if path.is_dir():
            root, matches = path, [path]
        elif not path.exists() and _WILDCARD.search(str(path)):
            root = Path(*takewhile(lambda name: not _WILDCARD.search(name), path.parts))
            found = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            matches = [match for match in found if not any(map(_is_hidden, match.relative_to(root).parts))]
        else:
            return {path.absolute(): {}} if path.is_file() and _is_parquet(path) else {}
        files = [file for match in matches for file in _files(match.absolute())]
        return _parts(path, root.absolute(), files)
    except OSError as error:
        raise unreadable(Path(error.filename or path), error) from None


def _files(path: Path, above: Sequence[Path] = ()) -> Iterator[Path]:
    """Follows links, and fails on a folder that cannot be listed. `rglob` would pass over both."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in above:
        for entry in path.iterdir():
            if not _is_hidden(entry.name):
                yield from _files(entry, [*above, real])


def _parts(path: Path, root: Path, files: list[Path]) -> Parts:
    for folder in {folder for file in files for folder in file.resolve().parents[: len(_folders(root, file)) + 1]}:
        _refuse_logged(folder)
    # A link such as latest -> 2024 adds no rows. Of a file's names, its own comes last and wins.
    by_target = {file.resolve(): file for file in sorted(files, key=lambda file: (file == file.resolve(), file))}
    parts: Parts = {}
    for file in sorted(by_target.values()):
        if _is_parquet(file):
            pairs = (name.split("=", 1) for name in _folders(root, file) if "=" in name)
            parts[file] = {unquote(key): unquote(value) for key, value in pairs}
        elif file.stat().st_size and not _NOT_DATA.fullmatch(file.name):
            raise DataError(
                f"{path} cannot be read: {file} is not Parquet, and any rows in it would be lost. Name one file, "
                "or a pattern such as *.parquet. For many files of text use polars.scan_csv."
            )
    if not parts:
        raise DataError(f"{path} has no Parquet files. Name one file, or for many files of text use polars.scan_csv.")
    return parts


def _folders(root: Path, file: Path) -> list[str]:
    """The names of a file's folders, from the top of its data set, of which `root` may be one partition."""
    above = takewhile(lambda name: "=" in name, reversed(root.parts))
    return [*reversed(list(above)), *file.parent.relative_to(root).parts]


def _refuse_logged(folder: Path) -> None:
    for table in (folder, folder.parent) if folder.name == "data" else (folder,):
        for pattern, (kind, remedy) in _LOGS.items():
            if any(table.glob(pattern)):
                raise DataError(f"{table} is {kind}, and only its log says which files hold its rows now. {remedy}")


def _is_parquet(file: Path) -> bool:
    """Hive and Athena give their parts no ending."""
    if file.suffix.lower() in _PARQUET:
        return True
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(5) == b"PAR1\x15"


def _is_hidden(name: str) -> bool:
    """Writers keep their unfinished work and their logs under such names."""
    return name[0] == "." or (name[0] == "_" and "=" not in name)


def expanded(path: Path) -> Path:
    return path.expanduser() if path.parts[:1] == ("~",) else path


def unreadable(path: Path, error: OSError) -> DataError:
    return DataError(f"The file {path} cannot be read: {error.strerror or error}.")
