"""The table among a file's rows, below its titles and comments, for text files and workbooks alike."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from linkwise.arrays import Floats, Ints
from linkwise.data.cells import MISSING_LABELS, QUOTED, TIMED, NumberStyle, is_number, read_cells, written_labels
from linkwise.data.columns import Factor
from linkwise.data.frame import Frame
from linkwise.data.values import Typed
from linkwise.errors import DataError

HEAD_ROWS = 200
"""The header, the separator and the decimal mark are judged from this many rows."""

_TOTAL = re.compile(r"(?:grand |sub-? ?)?total(?:s|e|es)?:?|gesamt:?|summe:?", re.IGNORECASE)
_SUMMARY = re.compile(r"(?:sum|all|overall|mean|average|avg|total\b.*):?", re.IGNORECASE)


class Sheet(Frame):
    """The cells under a header. `places` numbers the rows as the user sees them, in a `unit` of lines or rows.

    `quoted` are the positions of the columns whose cells were in quotation marks.
    """

    is_text = True

    def __init__(
        self,
        cells: pl.DataFrame,
        header: Sequence[str],
        places: Ints,
        unit: str,
        file: str,
        style: NumberStyle,
        quoted: Collection[int] = (),
    ) -> None:
        is_empty = _empty_rows(cells)
        if is_empty.any():
            cells, places = cells.filter(~is_empty), places[~is_empty.to_numpy()]
        names, columns = [], []
        self._quoted = {cells.columns[position] for position in quoted if position < cells.width}
        for position, (heading, column) in enumerate(zip(header, cells, strict=True)):
            if heading or (position > 0 and not _is_blank(column).all()):
                heading = heading.strip(QUOTED + TIMED)
                names.append(unicodedata.normalize("NFC", " ".join(heading.splitlines())) or f"column_{position + 1}")
                columns.append(column)
        super().__init__(columns, names, cells.height, "polars")
        self._places, self._unit, self._file, self._style = places, unit, file, style
        for row in {0, self.n_rows - 1} if self.n_rows > 2 else ():
            if _sums_up(cells, row, style):
                raise DataError(
                    f"The values in {self.describe_row(row)} ({excerpt(cells.row(row))}) are totals or means of the "
                    "other rows, not an observation. Delete that row."
                )

    def describe_row(self, index: int) -> str:
        return f"{self._unit} {self._places[index]} of {self._file}"

    def holds_integers(self, name: str) -> bool:
        column = self.column(name)
        return isinstance(column, np.ndarray) and np.array_equal(column, np.rint(column), equal_nan=True)

    def _read(self, values: Any, name: str) -> Typed:
        return read_cells(values, name, self._style, self.describe_row)

    def _labels(self, name: str, numbers: Floats) -> Factor | None:
        cells = self.stored(name)
        return written_labels(cells, numbers, cells.name in self._quoted) if cells.dtype == pl.String else None

    def refuse_codes(self, name: str) -> None:
        if self.stored(name).name not in self._quoted or not (labels := self.labels(name)):
            return
        if codes := [
            level for level in labels.levels if re.fullmatch(r"0\d+", level) and level.lstrip("0") in labels.levels
        ]:
            raise DataError(
                f'Column \'{name}\' has both "{codes[0]}" and "{codes[0].lstrip("0")}" in quotes, so it holds '
                f"labels, not numbers. Write factor({name})."
            )


def excerpt(row: Sequence[object]) -> str:
    text = ", ".join("" if cell is None else str(cell).strip(QUOTED + TIMED) for cell in row)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def extent(row: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def find_header(rows: Sequence[Sequence[str]], file: str) -> int:
    """Which of the first rows names the columns: the fullest one above the first row of data."""
    filled = {index: _filled(row) for index, row in enumerate(rows) if any(row)}
    if not filled:
        raise DataError(f"The file {file} is empty.")
    lower_half = list(filled)[len(filled) // 2 :]
    usual = sorted(filled[index] for index in lower_half)[len(lower_half) // 2]
    width = max(extent(rows[index]) for index in lower_half)
    above: list[int] = []
    has_data = False
    for index, count in filled.items():
        has_names = any(2 * filled[earlier] > usual and not _is_comment(rows[earlier]) for earlier in above)
        is_full = count >= usual or count > max(2, usual / 2)
        if has_data := has_names and is_full and not _is_comment(rows[index]) and any(map(is_number, rows[index])):
            break
        above.append(index)

    def merit(index: int) -> tuple[object, ...]:
        row = rows[index]
        is_set_apart = has_data and index + 1 not in filled
        has_name = any(cell.removeprefix(QUOTED) not in MISSING_LABELS and not is_number(cell) for cell in row)
        return has_name, min(filled[index], width), not _is_comment(row), not is_set_apart, -index

    best = max(above, key=merit)
    if all(is_number(cell) for cell in rows[best] if cell):
        raise DataError(f"The file {file} starts with {excerpt(rows[best])}. Add a first row that names the columns.")
    return best


def _filled(row: Sequence[str]) -> int:
    """R and pandas leave the first column, of row names, unnamed."""
    return sum(map(bool, row)) + (len(row) > 1 and not row[0] and bool(row[1]))


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#")


def _is_blank(column: pl.Series) -> pl.Series:
    return (column.str.strip_chars() == "").fill_null(True) if column.dtype == pl.String else column.is_null()


def _empty_rows(cells: pl.DataFrame) -> pl.Series:
    is_empty = pl.repeat(True, cells.height, eager=True)
    for column in sorted(cells, key=lambda column: column.dtype == pl.String):
        is_empty &= _is_blank(column)
        if not is_empty.any():
            break
    return is_empty


def _sums_up(cells: pl.DataFrame, row: int, style: NumberStyle) -> bool:
    """Whether a row is a spreadsheet's line of totals: by its label, its gaps and its arithmetic."""
    values = ["" if cell is None else str(cell).strip() for cell in cells.row(row)]
    lead = next(position for position, value in enumerate(values) if value)
    label = values[lead]
    is_labelled = bool(_TOTAL.fullmatch(label) or _SUMMARY.fullmatch(label))
    if is_labelled and (cells[:, lead].str.strip_chars() == label).sum() > 1:
        return False
    has_gap = any(not value and _is_blank(column).sum() == 1 for value, column in zip(values, cells, strict=True))
    if _TOTAL.fullmatch(label) and (has_gap or cells.height > 10):
        return True
    if not (is_labelled or has_gap):
        return False
    matches = [
        _is_summary(column, row, style, allow_mean=is_labelled and cells.height > 3)
        for value, column in zip(values, cells, strict=True)
        if is_number(value)
    ]
    return any(matches) if is_labelled else len(matches) > 1 and all(matches) and cells.height > 4


def _is_summary(cells: pl.Series, row: int, style: NumberStyle, allow_mean: bool) -> bool:
    try:
        column = read_cells(cells, "", style, str).column
    except DataError:
        return False
    if not isinstance(column, np.ndarray):
        return False
    others = np.delete(column, row)
    others = others[np.isfinite(others)]
    if np.count_nonzero(others) < 2 or column[row] in others:
        return False
    summaries = [others.sum(), others.mean()] if allow_mean else [others.sum()]
    return any(math.isclose(column[row], summary, rel_tol=1e-3) for summary in summaries)
