"""Makes a user's text short enough to show."""

from collections.abc import Sequence
from itertools import takewhile

from linkwise.errors import printable


def shortened(text: str, most: int) -> str:
    """The middle goes, because the names of related levels and terms tend to differ at an end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}\u2026{text[most // 2 + 1 - most :]}"


def abridged(names: Sequence[str], most: int) -> list[str]:
    """Each name shortened, but showing where it differs from any that would then look the same."""
    short = [shortened(name, most) for name in names]
    for spelling in set(short):
        twins = [place for place, name in enumerate(short) if name == spelling]
        if len(twins) > 1 and len(names[twins[0]]) > most:
            letters = zip(*(names[place] for place in twins), strict=False)
            shared = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, letters))
            start = max(shared - most // 4, 0)
            for place in twins:
                rest = printable(names[place][start:])
                short[place] = "\u2026" * bool(start) + (rest if len(rest) < most else f"{rest[: most - 2]}\u2026")
    return short
