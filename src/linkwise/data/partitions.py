"""Data that are never all in memory at once, and so are seen one partition at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from linkwise.data.frame import Frame, Kind, Library
from linkwise.data.stores import Store

KEPT_BYTES = 2**27
"""Items that take less than this are kept in this machine's memory. Others are built again for each pass."""


class Partitions(ABC):
    names: tuple[str, ...]
    library: Library
    index_names: tuple[str, ...] = ()
    """The columns in which pandas stored an index."""
    path: Path | None = None
    is_ordered = True
    """Whether the rows have an order that the caller can know, as they have not after a join."""

    @abstractmethod
    def map[Result](self, task: Callable[[Frame], Result], columns: Sequence[str]) -> Iterable[Result]:
        """The task's result for a frame of each partition's `columns`, in order. Empty partitions are left out."""

    @abstractmethod
    def keep[Item](self, build: Callable[[Frame], list[Item]], columns: Sequence[str]) -> Store[Item]:
        """A store of the items that `build` makes from each partition."""

    @abstractmethod
    def kinds(self, columns: Sequence[str]) -> dict[str, Kind]: ...

    @abstractmethod
    def lazy_table(self, function: Callable[[Any], Any]) -> Any:
        """A lazy table in the data's own library. `function` gives its rows for a table of each partition's rows."""

    def narrowed(self, columns: Sequence[str]) -> Frame | Partitions:
        """These columns in memory, if that is better."""
        return self
