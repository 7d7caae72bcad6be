"""Result tables as CSV or JSON. Cells are converted a column at a time, since a table may have millions of rows."""

import csv
import io
import json
import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from linkwise.data.tables import Table, as_array
from linkwise.errors import printable

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\n]))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])(?!-\d*\.?\d+\Z)|^(?=[\t\n])")
"""Where the comma is a decimal mark, a spreadsheet starts a cell after a semicolon, a tab or any line break."""


def to_csv(table: Table) -> str:
    """CSV in which no text can steer a terminal or run as a formula. A missing value is empty; NaN and Inf are R's."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, table))
    writer.writerows(zip(*(_converted(values, _csv_cell) for values in table.values()), strict=True))
    return text.getvalue()


def to_json(table: Table, margin: str = "") -> str:
    """A list of rows, laid out as `json.dumps` would with an indent of 2, which it does slowly."""
    # A line break inside a value is escaped, so each line is one cell.
    columns = [
        json.dumps(_converted(values, json_value), separators=("\n", ":"), allow_nan=False)[1:-1].splitlines()
        for values in table.values()
    ]
    fields = ",".join(f"\n{margin}    {json.dumps(name).replace('%', '%%')}: %s" for name in table)
    rows = ",".join(map(f"\n{margin}  {{{fields}\n{margin}  }}".__mod__, zip(*columns, strict=True)))
    return f"[{rows}\n{margin}]" if rows else "[]"


def json_value(value: Any) -> Any:
    """For strict JSON: NaN and missing values are None, and infinities are "Infinity" and "-Infinity"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _converted(values: Any, convert: Callable[[Any], Any]) -> list[Any]:
    """`convert` must leave alone None and every finite number."""
    cells: list[Any] = values.copy() if isinstance(values, list) else as_array(values).tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds <= {int, float}:
        return list(map(cache(convert) if kinds == {str} else convert, cells))
    for at in np.flatnonzero(~np.isfinite(np.array(cells, dtype=float))).tolist():
        cells[at] = convert(cells[at])
    return cells


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        # A bare carriage return is not quoted by every version of the csv module, and would start a new row.
        value = value.replace("\r\n", "\n").replace("\r", "\n")
        return _FORMULA_START.sub("'", _CONTROLS.sub(lambda found: printable(found[0]), value))
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    return value
