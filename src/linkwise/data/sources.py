"""What a fitter reads: one frame in memory, or many partitions that are never all there at once."""

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from linkwise.data.frame import Frame, Library, as_frame
from linkwise.data.libraries import library_of
from linkwise.data.stores import Item, Result, Store


class Partitions(ABC):
    names: tuple[str, ...]
    library: Library

    @abstractmethod
    def map(self, task: Callable[[Frame], Result], columns: Sequence[str]) -> list[Result]:
        """The task's result for a frame of each partition's `columns`, in order."""

    @abstractmethod
    def keep(self, build: Callable[[Frame], list[Item]], columns: Sequence[str]) -> Store[Item]:
        """A store of the items that `build` makes from each partition."""


Source: TypeAlias = Frame | Partitions


def as_source(data: Any) -> Source:
    return data if isinstance(data, Partitions) else as_frame(_snapshot(data))


def _snapshot(data: Any) -> Any:
    """A fit reads its data again later, and must not see what the caller has done to it since."""
    library = library_of(data)
    if library == "pandas":
        copies_on_write = not sys.modules["pandas"].__version__.startswith(("1.", "2."))
        return data.copy(deep=not copies_on_write)
    if library == "polars":
        return data.clone()
    if isinstance(data, Mapping):
        return {name: copy.copy(values) for name, values in data.items()}
    return data
