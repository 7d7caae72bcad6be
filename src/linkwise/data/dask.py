"""Dask DataFrames. Workers build and keep their own items, and only the results of tasks come back."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import cloudpickle  # type: ignore[import-untyped, import-not-found, unused-ignore]
import dask

from linkwise.arrays import quiet
from linkwise.data.frame import Frame, Kind, as_frame, header_name
from linkwise.data.partitions import KEPT_BYTES, Partitions
from linkwise.data.stores import Store, add, changed_items, not_in_memory
from linkwise.linalg.threads import single_threaded_blas

_FAN_IN = 8


class DaskPartitions(Partitions):
    library = "pandas"

    def __init__(self, table: Any) -> None:
        self._table = table.copy()
        self.names = tuple(map(header_name, table.columns))

    def kinds(self, columns: Sequence[str]) -> dict[str, Kind]:
        blank = self._selected(columns)._meta
        kinds = as_frame(blank).kinds(columns)
        # Only the values can show what a column of Python objects holds.
        if objects := [header_name(header) for header, dtype in blank.dtypes.items() if dtype.name == "object"]:
            for found in self.map(lambda frame: frame.kinds(objects), objects):
                kinds |= {name: kind for name, kind in found.items() if kind != "number"}
        return kinds

    def map[Result](self, task: Callable[[Frame], Result], columns: Sequence[str]) -> list[Result]:
        return _joined(dask.compute(*self.blocks(lambda frame: [task(frame)], columns)))

    def keep[Item](self, build: Callable[[Frame], list[Item]], columns: Sequence[str]) -> Store[Item]:
        return _DaskStore(self, columns, build)

    def lazy_table(self, function: Callable[[Any], Any]) -> Any:
        blank = _Shipped(function)(self._table._meta)
        # Any partition may have a missing row, or no other, and pandas would then give it other types.
        roomy = {"bool": "boolean", "object": "str"}
        added = blank.dtypes.drop(self._table.columns, errors="ignore")
        types = {name: roomy.get(dtype.name, dtype) for name, dtype in added.items()}
        return self._table.map_partitions(_Shipped(lambda part: function(part).astype(types)), meta=blank.astype(types))

    def blocks[Item](self, build: Callable[[Frame], list[Item]], columns: Sequence[str]) -> list[Any]:
        """A delayed list of items for each partition."""
        return _delayed(partial(_from_partition, build), self._selected(columns).to_delayed(), numbered=True)

    def _selected(self, columns: Sequence[str]) -> Any:
        wanted = set(columns or self.names[:1])
        return self._table[[header for header in self._table.columns if header_name(header) in wanted]]


class _DaskStore[Item](Store[Item]):
    """A cluster keeps the items, and rebuilds those of a worker that dies. Without one, only small items are kept."""

    def __init__(self, source: DaskPartitions, columns: Sequence[str], build: Callable[[Frame], list[Item]]) -> None:
        self._source, self._columns, self._build = source, columns, build
        self._client: Any = None
        self._blocks: list[Any] | None = None
        self._unweighed: tuple[list[Any], list[Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _DaskStore, (self._source, self._columns, self._build)

    def map[Result](self, task: Callable[[Item], Result]) -> Iterator[Result]:
        return iter(_joined(self._compute(_delayed(partial(_each, task), self._current()))))

    def total[Result](self, task: Callable[[Item], Result]) -> Result:
        sums = _delayed(lambda items: _sum([_each(task, items)]), self._current())
        while len(sums) > 1:
            sums = [dask.delayed(_sum)(sums[start : start + _FAN_IN]) for start in range(0, len(sums), _FAN_IN)]
        total: Result = self._compute(sums)[0][0]
        return total

    def transformed(self, change: Callable[[Item], Item]) -> Store[Item]:
        store = _DaskStore(self._source, self._columns, partial(changed_items, change, self._build))
        store._hold(_delayed(partial(_each, change), self._current()))
        return store

    def _current(self) -> list[Any]:
        # A fit may outlive the client that made it.
        if self._blocks is None or self._client is not _client():
            return self._hold(self._source.blocks(self._build, self._columns))
        return self._blocks

    def _hold(self, blocks: list[Any]) -> list[Any]:
        self._client = client = _client()
        if client is None:
            # Tasks wait for the weighing, since they fill caches in the items, and pickle cannot read what is changing.
            weighed = _delayed(lambda items: (items, len(pickle.dumps(items, pickle.HIGHEST_PROTOCOL))), blocks)
            self._unweighed, self._blocks = (blocks, [one[1] for one in weighed]), [one[0] for one in weighed]
        else:
            self._unweighed, self._blocks = None, client.persist(blocks)
        return self._blocks

    def _compute(self, results: list[Any]) -> Any:
        if self._unweighed is None:
            return dask.compute(*results)
        blocks, sizes = self._unweighed
        values, sizes = dask.compute(results, sizes)
        self._unweighed, self._blocks = None, list(dask.persist(*blocks)) if sum(sizes) <= KEPT_BYTES else blocks
        return values


def _client() -> Any:
    """The distributed client that Dask would use, if any."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _delayed(function: Callable[..., Any], parts: Sequence[Any], *, numbered: bool = False) -> list[Any]:
    call = dask.delayed(_Shipped(function), name="linkwise", pure=False)
    return [call(part, number) if numbered else call(part) for number, part in enumerate(parts)]


def _from_partition[Item](build: Callable[[Frame], list[Item]], table: Any, number: int) -> list[Item]:
    return build(as_frame(table).numbered_from(0, f" of partition {number}")) if len(table) else []


def _each[Item, Result](task: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return list(map(task, items))


def _joined[Result](lists: Sequence[list[Result]]) -> list[Result]:
    return [value for values in lists for value in values]


def _sum[Result](lists: Sequence[list[Result]]) -> list[Result]:
    """The sum of all their values, in a list that is empty if there are none."""
    values = _joined(lists)
    return [reduce(add, values)] if values else []


class _Shipped:
    """A function on its way to workers, without any distributed data that it happens to refer to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        buffer = io.BytesIO()
        _Packer(buffer).dump(function)
        self.packed = buffer.getvalue()

    @quiet
    def __call__(self, *arguments: Any) -> Any:
        with single_threaded_blas():
            return pickle.loads(self.packed)(*arguments)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        is_distributed = isinstance(value, DaskPartitions | _DaskStore)
        return (_Elsewhere, ()) if is_distributed else super().reducer_override(value)


class _Elsewhere:
    """Stands on a worker for data that only the client can reach."""

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise not_in_memory("This method, with a Dask DataFrame as new data,")

    map = total = transformed = items = keep = _refuse
