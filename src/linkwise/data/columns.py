"""The two kinds of column that the layers above see, whatever library or file the data came from."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from linkwise.arrays import Floats, Ints


@dataclass(frozen=True)
class Factor:
    """Labels held as codes: `levels[codes[i]]`, or missing where the code is -1.

    "text" levels are in R's sorted order, "categorical" ones in the order that the user declared,
    and "logical" ones are always ("FALSE", "TRUE"). Some levels may be unused.
    """

    codes: Ints
    levels: tuple[str, ...]
    kind: Literal["text", "categorical", "logical"]


Column: TypeAlias = Floats | Factor
"""Numbers are float64 with NaN for missing. They may be views of the caller's data: never write to them."""


def level_order(label: str) -> tuple[str, str]:
    """The key that sorts text as R does in an English locale: without regard to case, then lower case first."""
    return label.casefold(), label.swapcase()


def number_label(value: float) -> str:
    """A number as R spells it in a level's name."""
    return f"{value + 0.0:.15g}"
