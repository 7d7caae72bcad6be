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
