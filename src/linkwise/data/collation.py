"""Sorts text as R does in an English locale (Unicode Technical Standard 10)."""

import string
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

lazy from pyuca.collator import Collator_10_0_0

_COLLATED = "_-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$" + string.digits + string.ascii_lowercase
_ASCII = str.maketrans(_COLLATED, "".join(sorted(_COLLATED)))


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Punctuation comes before digits, and digits before letters. Accents and then case only break ties."""
    labels = list(labels)
    if (text := "".join(labels)).isascii():
        return sorted(labels, key=lambda label: (label.lower().translate(_ASCII), label.swapcase()))
    characters = set(unicodedata.normalize("NFC", "\n".join(labels))) | set(text)
    tables = [{ord(character): _weights(character)[level] for character in characters} for level in range(3)]
    return sorted(labels, key=lambda label: (*map(unicodedata.normalize("NFC", label).translate, tables), label))


@cache
def _weights(character: str) -> list[str]:
    """A character's weights as a letter, an accent and a case, each as text that sorts as they do."""
    elements = _collator().collation_elements(unicodedata.normalize("NFD", character))
    return ["".join(chr(element[level]) for element in elements if element[level]) for level in range(3)]


@cache
def _collator() -> Any:
    return Collator_10_0_0()
