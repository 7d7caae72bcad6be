"""What the text cells of one column of a file stand for: numbers, booleans, dates or labels."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from linkwise.arrays import Floats
from linkwise.data.columns import Factor, number_label
from linkwise.data.dates import read_dates, read_durations
from linkwise.data.levels import DATE_LIKE, MISSING_WORDS, NUMBER, DescribeRow, level_counts
from linkwise.data.libraries import from_polars
from linkwise.data.values import Typed, labelled, logical, number_labels
from linkwise.errors import DataError

MISSING_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL")
"""Missing in any column. Other spellings count only among numbers, since "Na" and "null" are honest labels."""
QUOTED, TIMED = "\ufdd0", "\ufdd1"
"""Marks, which Unicode reserves for a program's own use, before a quoted "NA" and before a workbook's time."""

_EITHER_WAY = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_SPACED_THOUSANDS = r"^[+-]?[0-9]{1,3}(?:[\s'\u2019][0-9]{3})+(?:[.,][0-9]+)?$"
_TRUE, _FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")


def _number_pattern(decimal: str) -> str:
    group = "," if decimal == "." else "."
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[0-9]*)"
    return rf"^(?:[+-]?{whole}(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+)?|[+-]?(?i:inf|infinity))$"


@dataclass(frozen=True)
class NumberStyle:
    """The decimal mark by which a file's 1.234 and 1,234 are read. None where the file leaves it in doubt."""

    with_point: str | None
    with_comma: str | None

    @staticmethod
    def of(cells: Iterable[str], separator: str = "") -> NumberStyle:
        """Judge by the cells that can be read in only one way, and then by the separator."""
        telling = [cell for cell in cells if re.search(r"[.,]\d", cell) and not re.fullmatch(_EITHER_WAY, cell)]
        points, commas = (any(map(re.compile(_number_pattern(mark)).match, telling)) for mark in ".,")
        if points and not commas:
            return NumberStyle(".", ".")
        if not points and (commas or separator == ";"):
            return NumberStyle(None, ",")
        return NumberStyle(None if separator == ";" else ".", None)


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number or a date, as a column's name seldom does."""
    return bool(re.fullmatch(rf"{NUMBER}|[+-]?\d[\d.,]*|{TIMED}.*", cell) or DATE_LIKE.fullmatch(cell))


def read_cells(cells: pl.Series, name: str, style: NumberStyle, describe_row: DescribeRow) -> Typed:
    if cells.dtype != pl.String:
        return from_polars(cells, name)
    if style.with_point == "." and cells.head(20).cast(pl.Float64, strict=False).count():
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return from_polars(plain, name)
    marked = cells.str.strip_chars()
    text = _present(marked.str.strip_prefix(QUOTED))
    # The first few values rule out most readings without a pass over the column.
    sample = text.drop_nulls().head(20).to_list()
    if all(re.search(r"\d|^\W*inf", cell, re.IGNORECASE) or cell.casefold() in MISSING_WORDS for cell in sample):
        values = text.set(text.str.to_lowercase().is_in(MISSING_WORDS).fill_null(False), None)
        numbers = _numbers(values, name, style, describe_row)
        if numbers is not None and (numbers.count() or not sample):
            return from_polars(numbers, name)
        if any(map(DATE_LIKE.fullmatch, sample)) and (dates := read_dates(values)):
            return dates
        if any(TIMED in cell for cell in sample) and (durations := read_durations(values.str.strip_prefix(TIMED))):
            return durations
    factor = _factor(_present(marked))
    labels = [unicodedata.normalize("NFC", level.strip("\0" + QUOTED + TIMED)) for level in factor.levels]
    return _answers(factor) or labelled(factor.codes, labels, "text")


def written_labels(cells: pl.Series, numbers: Floats, is_quoted: bool) -> Factor | None:
    """Cells that read as `numbers`, as labels. None if the numbers say as much, as 1.5 does for an unquoted 1.50."""
    factor = _factor(_present(cells.str.strip_chars()))
    if any(level.startswith(QUOTED) for level in factor.levels):
        labels = [level.removeprefix(QUOTED) for level in factor.levels]
        return cast("Factor", labelled(factor.codes, labels, "text").column)
    values = np.full(len(factor.levels) + 1, np.nan)
    values[factor.codes] = numbers
    found = {level: value for level, value in zip(factor.levels, values.tolist(), strict=False) if value == value}
    odd = [level for level, value in found.items() if level != number_label(value)]
    if not odd or not all(re.fullmatch(NUMBER, level) and float(level) == found[level] for level in odd):
        return None
    if is_quoted or len(set(found.values())) < len(found) or any(re.match(r"0\d|-?\d{16,}$", level) for level in odd):
        kept = labelled(factor.codes, [level if level in found else None for level in factor.levels], "categorical")
        return number_labels(cast("Factor", kept.column))
    return None


def _present(text: pl.Series) -> pl.Series:
    return text.set(text.is_in(MISSING_LABELS).fill_null(False), None)


def _factor(text: pl.Series) -> Factor:
    return cast("Factor", from_polars(text, "").column)


def _numbers(text: pl.Series, name: str, style: NumberStyle, describe_row: DescribeRow) -> pl.Series | None:
    if style.with_point == ".":
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            return plain
    text = text.str.replace("\u2212", "-", literal=True)
    text = text.str.replace_all(r"[\s'\u2019]", "").zip_with(text.str.contains(_SPACED_THOUSANDS), text)
    readings = {}
    for decimal, group in (".,", ",."):
        if text.str.contains(_number_pattern(decimal)).all():
            digits = text.str.replace_all(group, "", literal=True).str.replace(decimal, ".", literal=True)
            numbers = digits.cast(pl.Float64, strict=False)
            if numbers.null_count() == text.null_count():
                readings[decimal] = numbers
    if len(readings) < 2 or readings["."].equals(readings[","]):
        return next(iter(readings.values()), None)
    row = int((readings["."] != readings[","]).arg_true()[0])
    has_point, has_comma = (text.str.contains(mark, literal=True).any() for mark in ".,")
    mark = style.with_comma if has_comma else style.with_point
    if mark and not (has_point and has_comma):
        return readings[mark]
    # Whatever wrote 197 without decimals would not keep the last zero of a decimal 1,680.
    if has_point != has_comma and all(text.str.contains(sign).any() for sign in (r"^[0-9]{3}$", r"[.,][0-9]{2}0$")):
        return readings["." if has_comma else ","]
    raise DataError(
        f"Column '{name}' has {text[row]!r} in {describe_row(row)}, which could be {readings['.'][row]:g} or "
        f"{readings[','][row]:g}. Save the file with commas between columns, decimal points and no thousands marks."
    )


def _answers(factor: Factor) -> Typed | None:
    """Booleans however they are spelled. Yes and no stay labels, as in R, each in its commonest spelling."""
    words = [level.casefold() for level in factor.levels]
    if not set(words) <= {*_TRUE, *_FALSE}:
        return None
    if {"true", "false"} & set(words) or set(factor.levels) == {"T", "F"}:
        truth = np.array([word in _TRUE for word in words])
        return logical(truth[factor.codes], factor.codes < 0)
    if not {"yes", "no"} & set(words) or {"t", "f"} & set(words):
        return None
    rarest_first = sorted(range(len(words)), key=level_counts(factor).__getitem__)
    usual = {words[code] in _TRUE: factor.levels[code] for code in rarest_first}
    return labelled(factor.codes, [usual[word in _TRUE] for word in words], "text")
