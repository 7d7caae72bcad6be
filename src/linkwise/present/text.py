"""Lays blocks out as plain text."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from linkwise.errors import printable
from linkwise.present.document import Block, Cells, Grid, Note

_WIDTH = 100


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(as_lines(blocks))


def as_lines(blocks: Iterable[Block]) -> Iterator[str]:
    """One at a time, so that a long table is never held as a whole."""
    for place, block in enumerate(blocks):
        yield from chain([""] if place else [], _lines(block))


def _lines(block: Block) -> Iterable[str]:
    if isinstance(block, Note):
        return _wrapped(f"Note: {block.text}")
    if not isinstance(block, Grid):
        return [part for line in block.lines for part in (_wrapped(line, "  ") if block.wraps else [printable(line)])]
    rows = map(str.rstrip, map("  ".join, zip(*map(_padded, block.columns), strict=True)))
    caption = [f"{printable(block.caption)}:"] if block.caption else []
    footnotes = [line for footnote in block.footnotes for line in _wrapped(footnote)]
    return chain(caption, rows, ["---", *footnotes] if footnotes else [])


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _padded(column: Cells) -> Iterable[str]:
    if (whole := "".join(plain := [column.heading, *column.cells])).isascii() and whole.isprintable():
        return map(str.ljust if column.is_text else str.rjust, plain, repeat(max(map(len, plain))))
    cells = [printable(cell) for cell in (column.heading, *column.cells)]
    widths = [_width(cell) for cell in cells]
    widest = max(widths)
    gaps = (" " * (widest - width) for width in widths)
    return [cell + gap if column.is_text else gap + cell for cell, gap in zip(cells, gaps, strict=True)]


def _width(text: str) -> int:
    """In a terminal's columns: an ideograph takes two, and an accent none."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text if not unicodedata.combining(letter)
    )
