"""The two kinds of column that the layers above see, whatever library or file the data came from."""

from dataclasses import dataclass, field
from typing import Literal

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
    ordered: bool = field(default=False, kw_only=True)
    """Whether the user's column says that its levels are ranked."""


class NumberLevels(tuple[str, ...]):
    """Levels that spell numbers, and so sort and compare by value."""


EXACT_INTEGERS = 2**53
"""Past this, a float cannot tell one whole number from the next."""

type Column = Floats | Factor
"""Numbers are float64 with NaN for missing. They may be views of the caller's data: never write to them."""


def number_label(value: float) -> str:
    """A number as R spells it in a level's name, except that a long identifier keeps all its digits."""
    return f"{value:.0f}" if 1e15 <= abs(value) <= EXACT_INTEGERS else f"{value + 0.0:.15g}"


def label_number(label: str) -> float:
    """The number that a label spells, exactly if it is whole."""
    return int(label) if label.removeprefix("-").isdecimal() else float(label)
