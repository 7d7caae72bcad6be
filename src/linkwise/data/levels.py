"""Guards against text that would quietly become the wrong factor."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from linkwise.data.columns import Factor
from linkwise.errors import DataError

type DescribeRow = Callable[[int], str]
type Tally = dict[str, tuple[int, str]]
"""How often each label occurs and where it first does, in the order of those places."""

NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf(?:inity)?)"
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."})

_PLAIN_NUMBER = re.compile(rf"\s*{NUMBER}\s*")
_WRITTEN_NUMBER = re.compile(
    rf"\s*(?:{NUMBER}|[-+\u2212(]?[$€£¥]?\s?[-\u2212]?\d+(?:[.,'\u2019\s]\d{{3}})*(?:[.,]\d+)?\s?[%$€£¥]?\)?)\s*"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +"
DATE_LIKE = re.compile(
    rf"\s*(?:{WEEKDAY})?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?(?P<mark>[-/.])\d\d?(?P=mark)(?:\d{{4}}|\d\d)"
    rf"|(?:\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*"
    rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?,? )(?:\d{{4}}|\d\d))"
    r"(?:(?:T|,? +)\d\d?:\d\d.*)?\s*",
    re.IGNORECASE,
)
_SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"})
_GENOTYPE = re.compile(r"(?:([a-z])/?\1[ ;]?)+", re.IGNORECASE)

_MOST_NUMERIC_LABELS = 10
"""More different numbers than this are measurements, not the names of doses or classes."""
_SMALLEST_GROUP = 0.4
"""A word is a label if it has at least this share of the rows that a number has on average."""


def check_text_levels(name: str, factor: Factor, describe_row: DescribeRow) -> None:
    """Refuse text that is really numbers or dates, or that spells one label in two ways."""
    problem = (
        _disguised_numbers(factor, describe_row)
        or _disguised_dates(factor, describe_row)
        or _spreadsheet_error(factor, describe_row)
        or _blank_label(factor, describe_row)
        or _two_spellings(factor, describe_row)
    )
    if problem:
        term = name if name.replace(".", "_").isidentifier() else f"`{name}`"
        raise DataError(f"Column '{name}' {problem}, or write factor({term}) to take the labels as they are.")


def tally_labels(factor: Factor, describe_row: DescribeRow) -> Tally:
    """All that `check_tallies` needs of one partition's text."""
    first = np.full(len(factor.levels) + 1, -1)
    first[factor.codes[::-1]] = np.arange(len(factor.codes))[::-1]
    counts = level_counts(factor)
    used = [code for code in np.argsort(first[:-1]).tolist() if counts[code]]
    return {factor.levels[code]: (counts[code], describe_row(int(first[code]))) for code in used}


def check_tallies(name: str, tallies: Iterable[Tally]) -> None:
    """`check_text_levels` for all partitions together, since one alone can hide a fault or feign one."""
    whole: Tally = {}
    for tally in tallies:
        for label, (count, place) in tally.items():
            before, place = whole.get(label, (0, place))
            whole[label] = before + count, place
    counts, places = [count for count, _ in whole.values()], [place for _, place in whole.values()]
    check_text_levels(name, _Counted(np.arange(len(whole)), tuple(whole), "text", counts), places.__getitem__)


@dataclass(frozen=True)
class _Counted(Factor):
    """One row for each label, which stands for `counts` of them."""

    counts: list[int]


def explain_not_numeric(name: str, factor: Factor, describe_row: DescribeRow) -> str:
    """A sentence that names the first value of the column that is not a number."""
    words = [code for code, level in enumerate(factor.levels) if not _PLAIN_NUMBER.fullmatch(level)]
    # Among numbers with decimal commas or units, the word is the one to point at.
    strays = [code for code in words if not _WRITTEN_NUMBER.fullmatch(factor.levels[code])]
    if place := _first(factor, strays, describe_row) or _first(factor, words, describe_row):
        return f"Column '{name}' has {place}, which is not a number."
    stored = "text" if factor.kind == "text" else "categories"
    return f"Column '{name}' holds numbers stored as {stored}: convert it to a numeric type."


def looks_like_quantities(levels: Sequence[str]) -> bool:
    """Whether these are numbers or dates, to judge by a few of them."""
    few = levels[:: len(levels) // 20 + 1]
    return 2 * sum(bool(_WRITTEN_NUMBER.fullmatch(level) or DATE_LIKE.fullmatch(level)) for level in few) > len(few)


def _first(factor: Factor, codes: list[int], describe_row: DescribeRow) -> str:
    """The first value that has one of these codes, with its row. Empty if no row has one."""
    rows = np.flatnonzero(np.isin(factor.codes, codes))
    return f"{factor.levels[factor.codes[rows[0]]]!r} in {describe_row(int(rows[0]))}" if rows.size else ""


def level_counts(factor: Factor) -> list[int]:
    if isinstance(factor, _Counted):
        return factor.counts
    counts: list[int] = np.bincount(factor.codes[factor.codes >= 0], minlength=len(factor.levels)).tolist()
    return counts


def _split(factor: Factor, pattern: re.Pattern[str]) -> tuple[list[int], list[int]]:
    """The codes of the levels that match, and of the others."""
    matching: list[int] = []
    others: list[int] = []
    for code, level in enumerate(factor.levels):
        (matching if pattern.fullmatch(level) else others).append(code)
    return matching, others


def _disguised_numbers(factor: Factor, describe_row: DescribeRow) -> str:
    numbers, words = _split(factor, _WRITTEN_NUMBER)
    if not numbers:
        return ""
    if not words:
        odd = [code for code in numbers if not _PLAIN_NUMBER.fullmatch(factor.levels[code])]
        place = _first(factor, odd or numbers, describe_row)
        return place and f"holds numbers stored as text, such as {place}. Convert it to plain numbers"
    strays = _stray_words(factor, numbers, words)
    place = _first(factor, strays, describe_row) if strays else ""
    return place and f"holds numbers, but has {place}. Correct that value or make it missing"


def _stray_words(factor: Factor, numbers: list[int], words: list[int]) -> list[int]:
    """The words that are slips among numbers. Honest labels, like "control" among doses, are groups like the rest."""
    counts = level_counts(factor)
    in_numbers, in_words = sum(counts[code] for code in numbers), sum(counts[code] for code in words)
    markers = [code for code in words if _marks_no_value(factor.levels[code])]
    if len(words) - len(markers) > len(numbers) and in_words >= in_numbers:
        return []
    if markers or len(numbers) > _MOST_NUMERIC_LABELS:
        return markers or words
    values = [float(factor.levels[code]) for code in numbers if _PLAIN_NUMBER.fullmatch(factor.levels[code])]
    seldom_repeat = 2 * len(numbers) > in_numbers
    smallest_group = max(2, _SMALLEST_GROUP * in_numbers / len(numbers))
    return [
        code
        for code in words
        if (seldom_repeat or counts[code] < smallest_group) and not _is_band(factor.levels[code], values)
    ]


def _is_band(level: str, values: list[float]) -> bool:
    """Whether a label such as "3+" or "4-6" stands for numbers that have no level of their own."""
    band = re.fullmatch(r"(\d+) ?(?:\+|or more|[-\u2013] ?(\d+))", level)
    return band is not None and not any(float(band[1]) <= value <= float(band[2] or "inf") for value in values)


def _marks_no_value(level: str) -> bool:
    word = level.strip().casefold()
    return word in MISSING_WORDS or bool(re.fullmatch(r"missing|n\.?[ad]\.?|#.+[!?]|[-?\u2013\u2014]+", word))


def _disguised_dates(factor: Factor, describe_row: DescribeRow) -> str:
    dates, others = _split(factor, DATE_LIKE)
    if not dates or len(dates) < len(others):
        return ""
    impossible = [code for code in dates if _is_impossible(factor.levels[code])]
    if place := _first(factor, others + impossible, describe_row):
        return f"holds dates, but has {place}. Correct that value or make it missing"
    place = _first(factor, dates, describe_row)
    return place and (
        f"holds dates as text, such as {place}. Convert it to a date type (in a file, write every date as "
        "year-month-day, like 2024-01-31, so that the order is certain)"
    )


def _is_impossible(date: str) -> bool:
    """Whether year-month-day names a day that no calendar has."""
    if parts := re.match(r"\s*(\d{4})\D(\d+)\D(\d+)", date):
        try:
            datetime.date(*map(int, parts.groups()))
        except ValueError:
            return True
    return False


def _spreadsheet_error(factor: Factor, describe_row: DescribeRow) -> str:
    errors = [code for code, level in enumerate(factor.levels) if level in _SPREADSHEET_ERRORS]
    place = _first(factor, errors, describe_row) if errors else ""
    return place and f"has the spreadsheet error {place}. Correct that value or make it missing"


def _blank_label(factor: Factor, describe_row: DescribeRow) -> str:
    blanks = [code for code, level in enumerate(factor.levels) if not level.strip()]
    place = _first(factor, blanks, describe_row) if blanks else ""
    return place and f"has the blank label {place}. Name it or make it missing"


def _two_spellings(factor: Factor, describe_row: DescribeRow) -> str:
    keeps_case = _are_genotypes(factor.levels)
    spellings: dict[str, list[int]] = {}
    for code, level in enumerate(factor.levels):
        plain = unicodedata.normalize("NFKC", level if keeps_case else level.casefold())
        spellings.setdefault(" ".join(plain.split()).removesuffix("."), []).append(code)
    if len(spellings) == len(factor.levels):
        return ""
    counts = level_counts(factor)
    for codes in spellings.values():
        used = sorted((code for code in codes if counts[code]), key=counts.__getitem__)
        if len(used) > 1:
            return (
                f"has {_first(factor, used[:1], describe_row)}, which differs from {factor.levels[used[-1]]!r} only "
                "by case, spaces or typography. Spell them alike"
            )
    return ""


def _are_genotypes(levels: tuple[str, ...]) -> bool:
    """Pairs of alleles such as AA, Aa and aa, in which case carries the meaning. A heterozygote must be among them."""
    return all(_GENOTYPE.fullmatch(level.strip()) for level in levels) and any(
        not (level.isupper() or level.islower()) for level in levels
    )
