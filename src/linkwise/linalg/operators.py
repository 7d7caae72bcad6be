"""Symmetric matrices over a large factor, held in parts that grow with its levels and not with their square.

Each stands in for an array. Products, scaling and the diagonal use the parts. Anything else builds the whole matrix.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from linkwise.arrays import Floats


def is_large_factor(n_levels: int, n_others: int) -> bool:
    return n_levels > max(1000, 8 * n_others)


class Operator(NDArrayOperatorsMixin, ABC):
    @abstractmethod
    def diagonal(self) -> Floats: ...

    @abstractmethod
    def times(self, rows: Floats) -> Floats:
        """A vector, or each row of a stack, times the matrix."""

    @abstractmethod
    def scaled(self, factor: float) -> Self: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def as_array(self) -> Floats:
        """Itself, for the type checker."""
        return cast(Floats, self)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self)

    @property
    def size(self) -> int:
        return len(self) ** 2

    @cached_property
    def _whole(self) -> Floats:
        return self.times(np.eye(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._whole, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and len(inputs) == 2:
            other = inputs[inputs[0] is self]
            if ufunc is np.matmul and isinstance(other, np.ndarray) and other.ndim <= 2:
                return self.times(other.T).T if inputs[0] is self else self.times(other)
            if ufunc is np.multiply and isinstance(other, float):
                return self.scaled(other)
        return getattr(ufunc, method)(*(one._whole if isinstance(one, Operator) else one for one in inputs), **options)

    def __getitem__(self, key: Any) -> Any:
        is_all = isinstance(key, tuple) and all(isinstance(k, slice) and k == slice(len(self)) for k in key)
        return self if is_all else self._whole[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._whole, name)


@dataclass(frozen=True, eq=False)
class Arrowhead(Operator):
    """An information matrix whose trailing block is diagonal."""

    head: Floats
    cross: Floats
    """The trailing rows of the leading columns."""
    tail: Floats

    def __len__(self) -> int:
        return len(self.head) + len(self.tail)

    def diagonal(self) -> Floats:
        return np.concatenate([self.head.diagonal(), self.tail])

    def times(self, rows: Floats) -> Floats:
        first, last = np.split(rows, [len(self.head)], axis=-1)
        return np.concatenate([first @ self.head + last @ self.cross, first @ self.cross.T + last * self.tail], axis=-1)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.head * factor, self.cross * factor, self.tail * factor)


@dataclass(frozen=True, eq=False)
class LowRankPlusDiagonal(Operator):
    """The inverse of an `Arrowhead`: root' root, plus `tail` at the end of the diagonal."""

    root: Floats
    tail: Floats

    def __len__(self) -> int:
        return int(self.root.shape[1])

    @cached_property
    def added(self) -> Floats:
        return np.pad(self.tail, (len(self) - len(self.tail), 0))

    def diagonal(self) -> Floats:
        return np.asarray(np.square(self.root).sum(axis=0) + self.added)

    def times(self, rows: Floats) -> Floats:
        return np.asarray(rows @ self.root.T @ self.root + rows * self.added)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.root * np.sqrt(factor), self.tail * factor)
