"""Where the chunks of a model live between passes. The solver sees only sums over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from linkwise.errors import MethodError
from linkwise.linalg.threads import parallel_map


class Store[Item](ABC):
    @abstractmethod
    def map[Result](self, task: Callable[[Item], Result]) -> Iterator[Result]:
        """The task's result for each item, in a fixed order. Keep results small: they may cross a network."""

    @abstractmethod
    def transformed(self, change: Callable[[Item], Item]) -> Store[Item]: ...

    def total[Result](self, task: Callable[[Item], Result]) -> Result:
        """The sum of the results, entry by entry if they are tuples, in a fixed order."""
        return reduce(add, self.map(task))

    def items(self, what: str) -> list[Item]:
        """The items themselves, for `what`, which needs every row at once."""
        raise not_in_memory(what)


class MemoryStore[Item](Store[Item]):
    def __init__(self, items: list[Item]) -> None:
        self._items = items

    def map[Result](self, task: Callable[[Item], Result]) -> Iterator[Result]:
        return parallel_map(task, self._items)

    def total[Result](self, task: Callable[[Item], Result]) -> Result:
        return task(self._items[0]) if len(self._items) == 1 else super().total(task)

    def transformed(self, change: Callable[[Item], Item]) -> MemoryStore[Item]:
        return MemoryStore(list(self.map(change)))

    def items(self, what: str) -> list[Item]:
        return self._items


def changed_items[Item](change: Callable[[Item], Item], build: Callable[[Any], list[Item]], frame: Any) -> list[Item]:
    return list(map(change, build(frame)))


def add(first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(map(add, first, second, strict=False))
    return None if first is None else first + second


def not_in_memory(what: str) -> MethodError:
    return MethodError(
        f"{what} needs every row in memory, and these data are streamed or distributed. "
        "Fit to a table in memory, such as a sample of the rows, to use it."
    )
