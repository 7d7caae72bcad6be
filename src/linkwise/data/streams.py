"""Parquet files and polars LazyFrames, read again for each pass so that memory does not grow with the rows."""

import os
import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any
lazy import shutil
lazy import tempfile
lazy import weakref

import numpy as np
import polars as pl

from linkwise.data.folders import Parts
from linkwise.data.frame import Frame, Kind, as_frame
from linkwise.data.metadata import index_columns
from linkwise.data.parquet import scan_files
from linkwise.data.partitions import KEPT_BYTES, Partitions
from linkwise.data.stores import Store, changed_items
from linkwise.errors import DataError
from linkwise.linalg.threads import parallel_map
from linkwise.progress import track

SMALL_CELLS = 25_000_000
"""Up to this many values, a fit in memory takes well under a gigabyte."""
_READ_CELLS = 10_000_000
PARTITION_ROWS = 2**16
_UNREPEATABLE = re.compile(r"JOIN|AGGREGATE|UNIQUE|SORT|maintain_order: false|\.(sample|shuffle|unique)")
"""Steps of a query's plan after which the order of the rows, or which of them are kept, may differ from run to run."""


class Stream(Partitions):
    """The rows of a query, or of Parquet files."""

    library = "polars"

    def __init__(self, data: pl.LazyFrame | Parts) -> None:
        self._files = [] if isinstance(data, pl.LazyFrame) else list(data)
        self._stamps = self._current_stamps()
        with self._reading():
            self._query = data if isinstance(data, pl.LazyFrame) else scan_files(data)
            self._schema = self._query.collect_schema()
            self.index_names = index_columns(self._files)
            # The last step comes first in a plan.
            step = None if self._files else _UNREPEATABLE.search(self._query.explain())
        self._is_repeatable, self.is_ordered = step is None, step is None or step[0] == "SORT"
        self.names = tuple(self._schema)
        self._wanted: Sequence[str] = ()
        self._copy: pl.LazyFrame | None = None
        self._sums: dict[str, float] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copy": None}

    @cached_property
    def n_rows(self) -> int:
        with self._reading():
            return int(self._query.select(pl.len()).collect(engine="streaming").item())

    def narrowed(self, columns: Sequence[str]) -> Frame | Partitions:
        if self.n_rows * max(len(columns), 1) > SMALL_CELLS:
            self._wanted = list(columns)
            return self
        with self._reading():
            frame = as_frame(self._query.select(self._selection(columns)).collect(engine="streaming"))
        frame.index_names, frame.path = self.index_names, self.path
        return frame.narrowed(frame.names)

    def kinds(self, columns: Sequence[str]) -> dict[str, Kind]:
        return as_frame(pl.DataFrame(schema={name: self._schema[name] for name in columns})).kinds(columns)

    def map[Result](self, task: Callable[[Frame], Result], columns: Sequence[str]) -> Iterator[Result]:
        if self._copy is None and not self._is_repeatable:
            self._run_once()
        results = parallel_map(task, self._frames(columns))
        return track(results, f"Reading {self.n_rows:,} rows", -(-self.n_rows // PARTITION_ROWS))

    def keep[Item](self, build: Callable[[Frame], list[Item]], columns: Sequence[str]) -> Store[Item]:
        return _StreamStore(self, columns, build)

    def lazy_table(self, function: Callable[[Any], Any]) -> pl.LazyFrame:
        with self._reading():
            blank = function(self._query.head(1).collect())
        # Text that is all missing has no type.
        schema = blank.cast({pl.Null: pl.String}).schema
        return self._query.map_batches(
            lambda part: function(part).cast(schema),
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
        )

    def _run_once(self) -> None:
        """Keeps one run's rows in a temporary file, so that every pass sees the same ones."""
        path = Path(tempfile.mkdtemp(prefix="linkwise-"), "rows.parquet")
        weakref.finalize(self, _remove, path.parent, os.getpid())
        with self._reading():
            self._query.select(self._selection(self._wanted)).sink_parquet(path, compression="lz4")
            self._copy = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self.n_rows = self._copy.select(pl.len()).collect().item()

    def _frames(self, columns: Sequence[str]) -> Iterator[Frame]:
        if self._current_stamps() != self._stamps:
            raise self._changed()
        done, sums = 0, Counter[str]()
        with self._reading():
            for batch in self._batches(columns):
                if not self._files:
                    sums.update(_sums(batch))
                for part in batch.iter_slices(PARTITION_ROWS):
                    yield as_frame(part).numbered_from(done)
                    done += part.height
        earlier = [self._sums.setdefault(name, total) for name, total in sums.items()]
        if done != self.n_rows or not np.allclose(earlier, list(sums.values()), rtol=1e-9, atol=0.0):
            raise self._changed()

    def _batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        if self._copy is not None and set(columns) <= set(self._wanted):
            query = self._copy.select(pl.nth([self._wanted.index(name) for name in columns] or [0]))
        else:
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
        # A Delta table is read at one version, whose files never change.
        files = [file for file in self._files if not file.is_dir()]
        with self._reading():
            return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]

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


def _can_seek(query: pl.LazyFrame) -> bool:
    """Whether a slice of the query reads only its own part of a Parquet file, as it cannot after a filter."""
    plan = query.slice(7, 3).explain()
    return plan.count("SCAN") == 1 and "Parquet SCAN" in plan and "SLICE: Positive { offset: 7, len: 3 }" in plan


def _sums(batch: pl.DataFrame) -> dict[str, float]:
    """A query has no time stamp, so these show whether its values have changed, whatever their order."""
    numbers = (column for column in batch if column.dtype.is_numeric())
    return {column.name: float(column.cast(pl.Float64).abs().fill_nan(None).sum()) for column in numbers}


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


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
