"""Partial derivatives of each row's loss in several variables, to the third order."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, reduce
from itertools import combinations_with_replacement

import numpy as np

from linkwise.arrays import Floats

type Key = tuple[int, ...]
"""The variables of one derivative, in order. The empty key is the value itself."""
type Partials = dict[Key, Floats]
"""Those that are missing are zero."""


@cache
def keys(count: int, order: int, first_shape: int) -> tuple[Key, ...]:
    """The derivatives that the solvers use: of the third order, those with at most one variable past `first_shape`."""
    every = (key for size in range(1, order + 1) for key in combinations_with_replacement(range(count), size))
    return tuple(key for key in every if len(key) < 3 or key[1] < first_shape)


def composed(outer: Sequence[Floats], inner: Partials, wanted: Sequence[Key]) -> Partials:
    """Of f(inner), where `outer` holds the derivatives of f from the first on (Faa di Bruno's formula)."""
    found: Partials = {}
    for key in wanted:
        for parts, count in _partitions(key):
            if all(part in inner for part in parts):
                term = reduce(np.multiply, (inner[part] for part in parts), outer[len(parts) - 1])
                term = term if count == 1 else count * term
                found[key] = found[key] + term if key in found else term
    return found


@cache
def _partitions(key: Key) -> tuple[tuple[tuple[Key, ...], int], ...]:
    """Each way to split the variables among factors, and how often it occurs."""
    ways: list[list[Key]] = [[]]
    for variable in key:
        joined = [[*way[:at], (*part, variable), *way[at + 1 :]] for way in ways for at, part in enumerate(way)]
        ways = joined + [[*way, (variable,)] for way in ways]
    return tuple(Counter(tuple(sorted(way)) for way in ways).items())


def gathered(partials: Partials, *axes: range, n_leading: int = 0, sign: float = 1.0) -> Floats:
    """The derivatives in one variable from each of `axes`, as an array.

    The first `n_leading` of those axes come first, and the others just before the rows.
    """
    *stack, n_rows = partials[()].shape
    sizes = [len(axis) for axis in axes]
    array = np.empty((*sizes[:n_leading], *stack, *sizes[n_leading:], n_rows))
    for place in np.ndindex(*sizes):
        key = tuple(sorted(axis[at] for axis, at in zip(axes, place, strict=True)))
        np.multiply(partials.get(key, 0.0), sign, out=array[*place[:n_leading], ..., *place[n_leading:], :])
    return array
