"""CSV and its relatives. Polars splits a regular file; the csv module splits, or finds the fault in, any other."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl
lazy import chardet
lazy import clevercsv

from linkwise.arrays import Ints
from linkwise.data.cells import MISSING_LABELS, QUOTED, NumberStyle
from linkwise.data.levels import NUMBER
from linkwise.data.sheets import HEAD_ROWS, Sheet, excerpt, extent, find_header
from linkwise.errors import DataError

# A table has too few words to tell one legacy code page from another, so only the commonest is a candidate.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = ",;\t|"


class _Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


def read_delimited(raw: bytes, file: str) -> Sheet:
    content = _as_utf8(raw, file)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = [line.decode() for line in islice(io.BytesIO(content), HEAD_ROWS)]
    declared = re.match(r'"?sep=(.)"?\W*$', lines[0]) if lines else None
    separator = declared[1] if declared else _separator(lines, file)
    if any(f'"{label}"'.encode() in content for label in MISSING_LABELS[1:]):
        # No parser says which cells were quoted, and "NA" in quotes is a label.
        edge, words = re.escape(separator), "|".join(map(re.escape, MISSING_LABELS[1:]))
        content = re.sub(
            rf'(?m)((?:^|{edge}) *")(?=(?:{words})"(?:$|{edge}))'.encode(), rf"\1{QUOTED}".encode(), content
        )
    head = list(islice(_records(content, separator, file), bool(declared), HEAD_ROWS))
    at = find_header([record.cells for record in head], file)
    header, rows = head[at].cells, [record.cells for record in head[at + 1 :] if any(record.cells)]
    if _has_row_names(header, rows, separator, lines[head[at].first_line - 1 :]):
        header = ["", *header]
    style = NumberStyle.of(chain.from_iterable(rows), separator)
    below = "".join(lines[head[at].last_line :])
    quoted = {position for row in rows[:5] for position, cell in enumerate(row) if cell and f'"{cell}"' in below}
    numeric = _measurements(rows) - quoted if style.with_point else set()
    start = head[at].last_line
    cells, places = _split_regular(content, start, separator, header, numeric) or _split_carefully(
        content, start, separator, header, file
    )
    return Sheet(cells, header, places, "line", file, style, quoted)


def _as_utf8(raw: bytes, file: str) -> bytes:
    if raw.isascii() and b"\0" not in raw:
        return raw
    encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(f"The file {file} is not text. Save it as CSV, or end its name in .xlsx or .parquet.")
    return raw.decode(encoding).encode()


def _separator(lines: list[str], file: str) -> str:
    sample = "".join(lines)
    present = [mark for mark in _SEPARATORS if mark in sample]
    if not present and not file.lower().endswith((".csv", ".tsv")):
        return " "
    if len(present) < 2:
        return present[0] if present else ","
    dialect = clevercsv.Sniffer().sniff(sample[:50_000], delimiters=present)
    if dialect is None:
        raise DataError(f"The separator of {file} is unclear. Name it in a first line such as sep=;")
    return dialect.delimiter or ","


def _records(content: bytes, separator: str, file: str) -> Iterator[_Record]:
    reader = csv.reader(map(bytes.decode, io.BytesIO(content)), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield _Record(line, reader.line_num, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        raise _open_quote(line, file) from None


def _open_quote(line: int, file: str) -> DataError:
    return DataError(f"A quotation mark in line {line} of {file} swallows the lines below it. Close it or delete it.")


def _has_row_names(header: list[str], rows: list[list[str]], separator: str, lines: list[str]) -> bool:
    """R's write.table names one column fewer than it writes. Unquoted, a decimal comma would look the same."""
    return (
        {len(row) for row in rows} == {len(header) + 1}
        and any(row[-1] for row in rows)
        and len({row[0] for row in rows}) == len(rows)
        and (separator in "\t;|" or all(line.startswith('"') for line in lines[:2]))
    )


def _measurements(rows: list[list[str]]) -> set[int]:
    """The columns that polars may parse at once. Whole numbers and short decimals may be labels, so they stay text."""
    is_plain, is_fine = re.compile(rf"{NUMBER}|NA|").fullmatch, re.compile(r"\.\d{3}").search
    columns = enumerate(zip(*rows, strict=False))
    return {position for position, cells in columns if all(map(is_plain, cells)) and any(map(is_fine, cells))}


def _split_regular(
    content: bytes, start: int, separator: str, header: list[str], numeric: set[int]
) -> tuple[pl.DataFrame, Ints] | None:
    """The cells below line `start` if each line is one whole row, and otherwise None."""
    if separator == " " or not separator.isascii() or f'{separator} "'.encode() in content:
        return None
    schema = {str(position): pl.Float64 if position in numeric else pl.String for position in range(len(header))}
    stream = io.BytesIO(content)
    body = content[sum(map(len, islice(stream, start))) :]
    try:
        cells = pl.read_csv(body, has_header=False, separator=separator, schema=schema, null_values="NA")
    except pl.exceptions.PolarsError:
        return _split_regular(content, start, separator, header, set()) if numeric else None
    if cells.height != body.count(b"\n") + (not body.endswith(b"\n")):
        return None
    # Polars pads a short line, and reads NA as it reads nothing: look again at lines with no last value.
    doubtful = cells[:, extent(header) - 1].is_null().arg_true()
    if len(doubtful):
        lines = body.split(b"\n")
        rows = csv.reader((lines[row].decode() for row in doubtful), delimiter=separator)
        if any(any(row) and (len(row) < extent(header) or set(row) <= {"", "NA"}) for row in rows):
            return None
    return cells, np.arange(start + 1, start + 1 + cells.height)


def _split_carefully(
    content: bytes, start: int, separator: str, header: list[str], file: str
) -> tuple[pl.DataFrame, Ints]:
    lines = content.split(b"\n")
    width, named = len(header), extent(header)
    rows, places = [], []
    for first_line, last_line, cells in _records(content, separator, file):
        if first_line <= start or not any(cells):
            continue
        if last_line > first_line and _swallows_rows(lines[first_line - 1 : last_line], separator, width):
            raise _open_quote(first_line, file)
        if len(cells) < named and cells[0].startswith(("#", "```")):
            continue
        if len(cells) < named or any(cells[width:]):
            raise DataError(
                f"The header of {file} names {named} columns, but line {first_line} ({excerpt(cells)}) has "
                f"{len(cells)}. Give every line one value for each column, write NA for a missing one, put quotes "
                f"around a value that contains {separator!r}, and start a note with #."
            )
        rows.append(cells[:width] + [""] * (width - len(cells)))
        places.append(first_line)
    schema = {str(position): pl.String for position in range(width)}
    return pl.DataFrame(rows, schema=schema, orient="row"), np.array(places, dtype=np.int64)


def _swallows_rows(lines: Iterable[bytes], separator: str, width: int) -> bool:
    """Whether a record of several lines comes from a stray quote, and not from a line break within a value."""
    texts = [line.decode() for line in lines if line]
    is_open = sum(text.count('"') for text in texts) % 2 == 1
    return is_open or (width > 1 and all(text.count(separator) == width - 1 for text in texts))
