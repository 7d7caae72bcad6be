"""Parquet files and polars LazyFrames, read again for each pass so that memory does not grow with the rows."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from linkwise.data.frame import Frame, Kind, as_frame
from linkwise.data.partitions import KEPT_BYTES, Partitions
from linkwise.data.stores import Store, changed_items
from linkwise.errors import DataError
from linkwise.linalg.threads import parallel_map
from linkwise.progress import track

SMALL_CELLS = 25_000_000
"""Up to this many values, a fit in memory takes well under a gigabyte."""
_READ_CELLS = 10_000_000
PARTITION_ROWS = 2**16


class Stream(Partitions):
    """`files` are those that the query reads, where they are known."""

    library = "polars"

    def __init__(self, query: pl.LazyFrame, files: Sequence[Path] = ()) -> None:
        self._query, self._files = query, files
        self._stamps = self._current_stamps()
        with self._reading():
            self._schema = query.collect_schema()
        self.names = tuple(self._schema)

    @cached_property
    def n_rows(self) -> int:
        with self._reading():
            return int(self._query.select(pl.len()).collect(engine="streaming").item())

    @staticmethod
    def of_files(files: Sequence[Path]) -> Stream:
        return Stream(scan_files(files), files)

    def narrowed(self, columns: Sequence[str]) -> Frame | Partitions:
        if self.n_rows * max(len(columns), 1) > SMALL_CELLS:
            return self
        with self._reading():
            return as_frame(self._query.select(self._selection(columns)).collect(engine="streaming"))

    def kinds(self, columns: Sequence[str]) -> dict[str, Kind]:
        return as_frame(pl.DataFrame(schema={name: self._schema[name] for name in columns})).kinds(columns)

    def map[Result](self, task: Callable[[Frame], Result], columns: Sequence[str]) -> Iterator[Result]:
        results = parallel_map(task, self._frames(columns))
        return track(results, f"Reading {self.n_rows:,} rows", -(-self.n_rows // PARTITION_ROWS))

    def keep[Item](self, build: Callable[[Frame], list[Item]], columns: Sequence[str]) -> Store[Item]:
        return _StreamStore(self, columns, build)

    def lazy_table(self, function: Callable[[Any], Any]) -> pl.LazyFrame:
        schema = function(self._query.head(1).collect()).schema
        return self._query.map_batches(
            function, schema=schema, streamable=True, predicate_pushdown=False, projection_pushdown=False
        )

    def _frames(self, columns: Sequence[str]) -> Iterator[Frame]:
        if self._current_stamps() != self._stamps:
            raise self._changed()
        done = 0
        with self._reading():
            for batch in self._batches(columns):
                for part in batch.iter_slices(PARTITION_ROWS):
                    yield as_frame(part).numbered_from(done)
                    done += part.height
        if done != self.n_rows:
            raise self._changed()

    def _batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        query = self._query.select(self._selection(columns))
        if not _can_seek(query):
            return iter(query.collect_batches(chunk_size=PARTITION_ROWS, engine="streaming"))
        # One long query maps the whole file into memory as it goes. Each short one lets go of its part.
        size = min(max(_READ_CELLS // max(len(columns), 1) // PARTITION_ROWS, 1), 16) * PARTITION_ROWS
        return (query.slice(start, size).collect() for start in range(0, self.n_rows, size))

    def _selection(self, columns: Sequence[str]) -> pl.Expr:
        # By position, since polars takes a name such as ^a$ for a pattern.
        return pl.nth([self.names.index(name) for name in columns or self.names[:1]])

    def _current_stamps(self) -> list[tuple[int, int]]:
        with self._reading():
            return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, self._files)]

    @property
    def _title(self) -> str:
        if not self._files:
            return "The LazyFrame"
        return f"The file {self._files[0]}" + f" or one of the {len(self._files) - 1} after it" * (len(self._files) > 1)

    def _changed(self) -> DataError:
        return DataError(
            f"{self._title} has changed since the fit began. Large data are read again whenever they are needed, "
            "so they must stay the same. Fit the model again."
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        refuse_after_fork()
        try:
            yield
        except (OSError, pl.exceptions.PolarsError) as error:
            cause = str(error).partition("\n")[0]
            remedy = " Each must be a Parquet file, and all must have the same columns." * bool(self._files)
            raise DataError(f"{self._title} cannot be read ({cause}).{remedy}") from None


@cache
def _first_reader() -> int:
    return os.getpid()


def refuse_after_fork() -> None:
    """A forked process has none of polars' threads, and would wait for them for ever."""
    if _first_reader() != os.getpid():
        raise DataError(
            "This process was forked from one that had read a file, and polars cannot read after a fork. Give the data "
            'as a table in memory, or start processes by "forkserver" or "spawn", as Python does by default.'
        )


def scan_files(files: Sequence[Path]) -> pl.LazyFrame:
    """Folders named like year=2024 become columns, if there is more than one file."""
    return pl.scan_parquet(list(files), glob=False, hive_partitioning=len(files) > 1)


def _can_seek(query: pl.LazyFrame) -> bool:
    """Whether a slice of the query reads only its own part of a Parquet file, as it cannot after a filter."""
    plan = query.slice(7, 3).explain()
    return "Parquet SCAN" in plan and "SLICE: Positive { offset: 7, len: 3 }" in plan


class _StreamStore[Item](Store[Item]):
    """Builds its items again for each pass, unless the first pass finds that they are small enough to keep."""

    def __init__(self, stream: Stream, columns: Sequence[str], build: Callable[[Frame], list[Item]]) -> None:
        self._stream, self._columns, self._build = stream, columns, build
        self._kept: list[bytes] | None = None
        self._may_fit = True

    def __reduce__(self) -> tuple[Any, ...]:
        return _StreamStore, (self._stream, self._columns, self._build)

    def map[Result](self, task: Callable[[Item], Result]) -> Iterator[Result]:
        if self._kept is not None:
            parts = parallel_map(lambda packed: list(map(task, pickle.loads(packed))), self._kept)
        elif self._may_fit:
            parts = self._keeping(task)
        else:
            parts = self._stream.map(lambda frame: list(map(task, self._build(frame))), self._columns)
        return (result for part in parts for result in part)

    def _keeping[Result](self, task: Callable[[Item], Result]) -> Iterator[list[Result]]:
        def run(frame: Frame) -> tuple[list[Result], bytes, int]:
            items = self._build(frame)
            # A pickle has a known size, and holds no view that would keep the whole partition alive.
            packed = pickle.dumps(items, pickle.HIGHEST_PROTOCOL) if self._may_fit else b""
            return list(map(task, items)), packed, frame.n_rows

        kept, size, rows = [], 0, 0
        for results, packed, n_rows in self._stream.map(run, self._columns):
            kept.append(packed)
            size, rows = size + len(packed), rows + n_rows
            if size * self._stream.n_rows > KEPT_BYTES * rows:
                self._may_fit, kept = False, []
            yield results
        if self._may_fit:
            self._kept = kept

    def transformed(self, change: Callable[[Item], Item]) -> Store[Item]:
        return _StreamStore(self._stream, self._columns, partial(changed_items, change, self._build))
