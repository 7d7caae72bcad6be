"""The observed side of a set of rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Response:
    """Rows lie along the last axis, so `y` may be a stack of simulated responses. None stands for all ones.

    A binomial `y` is a proportion of `trials`. `weights` are precisions, and `frequency` repeats a row.
    """

    y: Floats
    weights: Floats | None = None
    trials: Floats | None = None
    frequency: Floats | None = None

    @cached_property
    def precision(self) -> Floats | None:
        """What divides the variance of one observation."""
        return product(self.weights, self.trials)

    @cached_property
    def mass(self) -> Floats | None:
        """What multiplies a row's unit deviance."""
        return product(self.precision, self.frequency)

    @cached_property
    def log_y(self) -> Floats:
        """log(y), and zero where y is."""
        return np.asarray(np.log(self.y + (self.y == 0)))

    @cached_property
    def has_huge_values(self) -> bool:
        return bool(self.y.max(initial=0.0) > 1e8)

    @cached_property
    def negative_entropy(self) -> Floats:
        """The log-likelihood of one trial when its probability is y."""
        return np.asarray(special.xlogy(self.y, self.y) + special.xlog1py(1 - self.y, -self.y))

    @cached_property
    def distinct(self) -> tuple[Floats, Ints]:
        """Values that include every y, and where each y is among them, so that costly functions can be tabulated."""
        most = self.y.max(initial=0.0)
        if most < self.y.size and ((places := self.y.astype(np.intp)) == self.y).all():
            return np.arange(most + 1), places
        values, places = np.unique(self.y, return_inverse=True)
        return values, places.reshape(self.y.shape)

    def remembered(self, key: Hashable, compute: Callable[[], Floats]) -> Floats:
        """`compute()`, which is kept until another key is asked for."""
        kept: tuple[Hashable, Floats] | None = vars(self).get("_remembered")
        if kept is None or kept[0] != key:
            kept = vars(self)["_remembered"] = key, compute()
        return kept[1]

    def take(self, rows: Ints | Bools | slice) -> Self:
        parts = (self.weights, self.trials, self.frequency)
        return type(self)(self.y[..., rows], *(None if part is None else part[rows] for part in parts))

    def with_y(self, y: Floats) -> Self:
        return replace(self, y=y)


def product(first: Floats | None, second: Floats | None) -> Floats | None:
    if first is None:
        return second
    return first if second is None else first * second


def weighted(values: Floats, weights: Floats | None) -> Floats:
    return values if weights is None else values * weights
