"""The two kinds of column that the layers above see, whatever library or file the data came from."""

import string
import unicodedata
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


type Column = Floats | Factor
"""Numbers are float64 with NaN for missing. They may be views of the caller's data: never write to them."""


_COLLATED = "_-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$" + string.digits + string.ascii_lowercase
_COLLATION = str.maketrans(_COLLATED, "".join(sorted(_COLLATED)))


def level_order(label: str) -> tuple[str, str, str]:
    """The key that sorts text as R does in an English locale (Unicode Technical Standard 10).

    Punctuation comes before digits, and digits before letters. Accents and then case only break ties.
    """
    accented = letters = label.casefold()
    if not label.isascii():
        accented = unicodedata.normalize("NFD", letters)
        letters = "".join(character for character in accented if not unicodedata.combining(character))
    return letters.translate(_COLLATION), accented, label.swapcase()


def number_label(value: float) -> str:
    """A number as R spells it in a level's name."""
    return f"{value + 0.0:.15g}"
