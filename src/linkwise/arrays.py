"""Names for the array types that every layer passes around."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Numbers = Floats | float
"""An array, or one number that stands for all of its entries."""

quiet = np.errstate(all="ignore")
"""Decorates code in which an overflow or 0/0 is an answer (inf or nan) and not a mistake."""

dot: Callable[[Floats, Floats], Floats] = np.dot
"""The matrix product. On small arrays it is quicker than the @ operator."""


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct values of some non-negative integers, and each one's place among them."""
    if not 0 < keys.max(initial=0) <= 16 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(keys.max() + 1, dtype=bool)
    seen[keys] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1).take(keys)
