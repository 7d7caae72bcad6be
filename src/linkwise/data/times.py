"""The units of dates, date-times and durations: conversions between them, and their labels."""

import datetime as dt
from typing import Any, Literal, cast
lazy from zoneinfo import ZoneInfo

import numpy as np

type Kind = Literal["number", "date", "datetime", "duration", "days", "factor"]
"""What a column's numbers stand for. "days" is a difference of dates."""

SECONDS_PER_DAY = 86_400
SECONDS: frozendict[Kind, int] = frozendict(
    {"date": SECONDS_PER_DAY, "days": SECONDS_PER_DAY, "datetime": 1, "duration": 1}
)
"""The length of each kind's unit."""
MOMENTS = ("date", "datetime")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class _Zoned(str):
    zone: dt.tzinfo


def zoned(zone: dt.tzinfo | str | None) -> Kind:
    """The kind "datetime", which remembers its time zone."""
    if isinstance(zone, str):
        zone = dt.datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)
    if zone is None:
        return "datetime"
    kind = _Zoned("datetime")
    kind.zone = zone
    return cast("Kind", kind)


def zone_of(kind: Kind) -> dt.tzinfo | None:
    return getattr(kind, "zone", None)


def converted(values: Any, found: Kind, wanted: Kind) -> Any:
    """In the unit of another kind. A value with no time zone is read on the clock of the one that has."""
    if found not in SECONDS or wanted not in SECONDS:
        return values
    if wanted == "date":
        values = on_clock(values, found)
    if SECONDS[found] != SECONDS[wanted]:
        values = values * SECONDS[found] / SECONDS[wanted]
    return values - _offsets(values, wanted, is_local=True) if zone_of(wanted) and not zone_of(found) else values


def on_clock(values: Any, kind: Kind) -> Any:
    """Date-times as the clocks of their time zone show them."""
    return values + _offsets(values, kind, is_local=False) if zone_of(kind) else values


def _offsets(seconds: Any, kind: Kind, is_local: bool) -> Any:
    """How far the zone is ahead of UTC. Clocks change only on a quarter of an hour."""
    zone = zone_of(kind)
    quarters, places = np.unique(np.nan_to_num(seconds // 900, posinf=0, neginf=0), return_inverse=True)
    moments = (_EPOCH + dt.timedelta(minutes=15 * quarter) for quarter in quarters.tolist())
    local = (moment.replace(tzinfo=zone) if is_local else moment.astimezone(zone) for moment in moments)
    return np.array([(moment.utcoffset() or dt.timedelta()).total_seconds() for moment in local])[places]


def time_label(value: float, kind: Kind) -> str:
    """Such as 2024-01-31, 2024-01-31 08:30:00 or, for a duration, 36:00:00."""
    span = dt.timedelta(seconds=value * SECONDS[kind])
    if kind not in MOMENTS:
        hours, rest = divmod(abs(span), dt.timedelta(hours=1))
        return f"{'-' * (value < 0)}{hours:02}{str(rest)[1:]}"
    moment = (_EPOCH + span).astimezone(zone_of(kind) or dt.UTC)
    # The hour that comes twice when clocks go back is told apart by its offset.
    return str(moment if moment.fold else moment.replace(tzinfo=None)).removesuffix(" 00:00:00")
