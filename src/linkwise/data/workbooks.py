"""The cells of an xlsx, xls or ods workbook, as the text that a CSV file would hold."""

import datetime as dt
import io
import re
import zipfile
from itertools import product
from typing import Any
lazy from xml.etree import ElementTree as ET

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from linkwise.data.cells import TIMED, NumberStyle, is_number
from linkwise.data.levels import DATE_LIKE
from linkwise.data.sheets import HEAD_ROWS, Sheet, find_header
from linkwise.data.times import time_label
from linkwise.data.values import since_midnight

type _Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of the first and the last cell."""

_ODS_DURATION = re.compile(r"(-?)PT(\d+)H(\d\d)M([\d.]+)S")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(raw: bytes, file: str) -> Sheet:
    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    sheet, rows = _data_sheet(book, is_ods := _is_ods(raw))
    name = sheet.name
    merged = _merged_in_ods(raw, name) if is_ods else sheet.merged_cell_ranges
    if len(book.sheet_names) > 1:
        file = f"{file} (sheet '{name}')"
    left = next((at for at, column in enumerate(zip(*rows, strict=True)) if any(map(_text, column))), 0)
    head = [[_text(cell).strip() for cell in row[left:]] for row in rows[:HEAD_ROWS]]
    at = find_header(head, file)
    _fill(rows, merged, at, left)
    columns = list(zip(*rows[at + 1 :], strict=True))[left:] or [()] * len(head[at])
    cells = pl.DataFrame({str(n): pl.Series(map(_text, cells), dtype=pl.String) for n, cells in enumerate(columns)})
    texts = [n for n, cells in enumerate(columns) if not any(isinstance(cell, float | int) for cell in cells)]
    style = NumberStyle.of(cell for row in head[at + 1 :] for cell in row)
    header = [_text(cell).strip() for cell in rows[at][left:]]
    return Sheet(cells, header, np.arange(at + 2, len(rows) + 1), "row", file, style, texts)


def _data_sheet(book: CalamineWorkbook, is_ods: bool) -> tuple[CalamineSheet, list[list[Any]]]:
    """The first visible sheet with a column of numbers, or else the largest."""
    others = []
    for about in book.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible or about.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=not is_ods)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        filled = (list(filter(None, map(_text, column))) for column in zip(*rows[:HEAD_ROWS], strict=True))
        if any(2 * sum(map(_is_quantity, cells)) > max(2, len(cells)) for cells in filled):
            return sheet, rows
        others.append((sheet, rows))
    if not others:
        raise CalamineError("it has no visible sheet")
    return max(others, key=lambda pair: len(pair[1]))


def _is_quantity(text: str) -> bool:
    return is_number(text) and not DATE_LIKE.fullmatch(text)


def _text(cell: Any) -> str:
    match cell:
        case str() if cell.endswith("S") and (parts := _ODS_DURATION.fullmatch(cell)):
            return TIMED + parts.expand(r"\1\2:\3:\4")
        case str():
            return cell
        case float():
            return repr(cell).removesuffix(".0")
        case dt.time():
            return _text(since_midnight(cell))
        case dt.timedelta():
            return TIMED + time_label(cell.total_seconds(), "duration")
        case CellError():
            return cell.value
    return str(cell).removesuffix(" 00:00:00")


def _fill(rows: list[list[Any]], merged: list[_Range], header: int, left: int) -> None:
    """A merged cell's value stands for each cell that it covers, unless it is a title or a note across the table."""
    width = len(rows[header])
    for (top, first), (bottom, last) in merged:
        if top >= len(rows) or first >= width or (first <= left < width - 1 <= last):
            continue
        if top <= header:
            bottom, last = min(bottom, header), first
        for row, column in product(rows[top : bottom + 1], range(first, min(last + 1, width))):
            row[column] = rows[top][first]


def _is_ods(raw: bytes) -> bool:
    return raw.startswith(b"PK") and "content.xml" in zipfile.ZipFile(io.BytesIO(raw)).namelist()


def _merged_in_ods(raw: bytes, name: str) -> list[_Range]:
    """calamine finds merged cells only in the other formats."""
    content = ET.fromstring(zipfile.ZipFile(io.BytesIO(raw)).read("content.xml"))
    table = next(table for table in content.iter(f"{_TABLE}table") if table.get(f"{_TABLE}name") == name)
    merged, top = [], 0
    for line in table.iter(f"{_TABLE}table-row"):
        first = 0
        for cell in line:
            last = top + _count(cell, "rows-spanned") - 1, first + _count(cell, "columns-spanned") - 1
            if last != (top, first):
                merged.append(((top, first), last))
            first += _count(cell, "columns-repeated")
        top += _count(line, "rows-repeated")
    return merged


def _count(element: ET.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
