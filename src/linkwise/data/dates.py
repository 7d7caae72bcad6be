"""Dates and times from text, where the spelling leaves no doubt."""

import datetime as dt
from collections.abc import Sequence

import numpy as np
import polars as pl

from linkwise.data.columns import Factor
from linkwise.data.levels import WEEKDAY, DescribeRow
from linkwise.data.times import MOMENTS, SECONDS_PER_DAY, Kind, zoned
from linkwise.data.values import Typed, spread
from linkwise.errors import DataError

_PARTS = (
    rf"(?i)^(?:{WEEKDAY})?(?<date>.*?)"
    r"(?:(?:T|,? +)(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?:(?<utc>Z|UTC|GMT)|(?<sign>[+-])(?<zone_hour>[01][0-9]):?(?<zone_minute>[0-5][0-9])?)?)?$"
)
_DURATION = r"^(-?)([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"
_YEAR_FIRST = r"^[0-9]{4} "
_YEAR_LAST = r" [0-9]{4}$"


def read_dates(text: pl.Series) -> Typed | None:
    """The dates that the text spells. None if one value is no date, or if day and month could be either way round."""
    parts = text.str.strip_chars().str.extract_groups(_PARTS).struct.unnest()
    days = _days(parts["date"])
    if days is None or days.null_count() > text.null_count():
        return None
    if parts["hour"].null_count() == len(text):
        return Typed("date", days.to_numpy())

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = (60 * number("zone_hour") + number("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = parts.select(3600 * hour + 60 * (number("minute") - zone) + number("second")).to_series()
    offsets = parts.filter(pl.col("sign").is_not_null() | pl.col("utc").is_not_null()).select(zone).to_series().unique()
    shared = dt.timezone(dt.timedelta(minutes=offsets[0] if len(offsets) == 1 else 0))
    return Typed(zoned(shared if len(offsets) else None), (days * SECONDS_PER_DAY + seconds).to_numpy())


def read_durations(text: pl.Series) -> Typed | None:
    """Hours, minutes and perhaps seconds, such as 08:30 or 36:00:00."""
    sign, *parts = text.str.extract_groups(_DURATION).struct.unnest()
    if sign.null_count() > text.null_count():
        return None
    hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    length = (3600 * hours + 60 * minutes + seconds.fill_null(0)).to_numpy()
    return Typed("duration", np.where((sign == "-").fill_null(False), -length, length))


def read_time(labels: Sequence[str]) -> Typed | None:
    text = pl.Series(labels, dtype=pl.String)
    return read_durations(text) or read_dates(text)


def dates_from_labels(name: str, factor: Factor, kind: Kind, describe_row: DescribeRow) -> Typed:
    """The labels of new data as dates or durations, for a column that was of that kind when the model was fitted."""
    read = read_dates if kind in MOMENTS else read_durations
    used, first_rows, codes = np.unique(np.append(factor.codes, np.int8(-1)), return_index=True, return_inverse=True)
    labels = pl.Series([factor.levels[code] for code in used[1:]], dtype=pl.String)
    if dates := read(labels):
        return spread(dates, codes[:-1] - 1)
    rows = np.sort(first_rows[1:]).tolist()
    row = next((row for row in rows if not read(pl.Series([factor.levels[factor.codes[row]]]))), rows[0])
    needed, form = ("dates", "year-month-day, like 2024-01-31") if kind in MOMENTS else ("durations", "08:30:00")
    raise DataError(
        f"Column '{name}' needs {needed}, but has {factor.levels[factor.codes[row]]!r} in {describe_row(row)}. "
        f"Write it as {form}."
    )


def _days(dates: pl.Series) -> pl.Series | None:
    distinct = dates.drop_nulls().unique()
    words = distinct.str.replace(r"([0-9])(?:st|nd|rd|th)\b", "${1}").str.replace_all(r"[-/., ]+", " ")
    words = words.str.replace(r"^([0-9]+)([A-Za-z]+)([0-9]+)$", "${1} ${2} ${3}")

    def parsed(year_place: str, layout: str) -> pl.Series:
        # A two-digit year leaves both the century and the order in doubt.
        return words.set(~words.str.contains(year_place), None).str.to_date(layout, strict=False).cast(pl.Float64)

    certain = parsed(_YEAR_FIRST, "%Y %m %d")
    for layout in ("%d %B %Y", "%B %d %Y"):
        certain = certain.fill_null(parsed(_YEAR_LAST, layout))
    readings = [certain.fill_null(parsed(_YEAR_LAST, layout)) for layout in ("%d %m %Y", "%m %d %Y")]
    complete = [reading for reading in readings if not reading.has_nulls()]
    if not complete or not complete[0].equals(complete[-1]):
        return None
    return dates.replace_strict(distinct, complete[0], default=None, return_dtype=pl.Float64).cast(pl.Float64)
