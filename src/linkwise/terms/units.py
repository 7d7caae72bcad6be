"""Keeps dates, date-times and durations in their units through an expression."""

from collections.abc import Mapping, Sequence

import numpy as np

from linkwise.data.columns import Factor
from linkwise.data.times import MOMENTS, SECONDS, Kind, converted, zone_of
from linkwise.formula.tree import Call, Chain, Name, Node
from linkwise.terms.operators import ARITHMETIC, plain
from linkwise.terms.values import Unsuitable, Value, as_factor, value_label
lazy from linkwise.data.dates import read_time

MIXING = ("c", "ifelse", "pmax", "pmin", "seq")
"""Functions that choose among their arguments, which must therefore be in one unit."""
CONVERTING: frozendict[str, Kind] = frozendict({"as.Date": "date", "as.POSIXct": "datetime"})
_KEEPING = (
    "I",
    "abs",
    "ceiling",
    "floor",
    "max",
    "mean",
    "median",
    "min",
    "quantile",
    "range",
    "round",
    "sum",
    "trunc",
)


def kind_of(node: Node, columns: Mapping[str, Kind]) -> Kind:
    """What an expression's numbers stand for, given the kinds of the columns."""
    if isinstance(node, Name):
        return columns.get(node.name, "number")
    kinds = [kind_of(child, columns) for child in node.children] or ["number"]
    if isinstance(node, Chain):
        kind = kinds[0]
        for operator, other in zip(node.operators, kinds[1:], strict=True):
            kind = result_kind(operator, kind, other)
        return kind
    if not isinstance(node, Call) or node.function in _KEEPING:
        return kinds[0]
    if node.function in CONVERTING:
        return kinds[0] if kinds[0] == CONVERTING[node.function] else CONVERTING[node.function]
    if node.function in ("IQR", "diff", "sd"):
        return result_kind("-", kinds[0], kinds[0])
    return next((kind for kind in common_kinds(kinds) if kind in SECONDS and node.function in MIXING), "number")


def common_kinds(kinds: Sequence[Kind]) -> list[Kind]:
    """The kinds that these take when they meet: seconds if any is in seconds, and the first time zone."""
    if all(SECONDS.get(kind) != 1 for kind in kinds):
        return list(kinds)
    moment: Kind = next(filter(zone_of, kinds), "datetime")
    return [moment if kind in MOMENTS else "duration" if kind in SECONDS else kind for kind in kinds]


def result_kind(operator: str, left: Kind, right: Kind) -> Kind:
    timed = [kind for kind in common_kinds([left, right]) if kind in SECONDS]
    moments = [kind for kind in timed if kind in MOMENTS]
    if not timed or operator not in ("+", "-", "*", "%%"):
        return "number"
    if operator == "-" and len(moments) == 2:
        return "days" if moments[0] == "date" else "duration"
    if operator in "+-":
        return "number" if len(moments) == 2 else (moments or timed)[0]
    return "number" if moments or (operator == "*" and len(timed) == 2) else timed[0]


def in_common_unit(values: Sequence[Value], kinds: Sequence[Kind], operator: str = "") -> Sequence[Value]:
    """The operands in one unit. Text beside a date or a duration is read as one."""
    if not any(kind in SECONDS for kind in kinds):
        return values
    values, kinds = zip(*(read_constant(*pair) for pair in zip(values, kinds, strict=True)), strict=True)
    if operator not in (*ARITHMETIC, "seq") and len({kind in MOMENTS for kind in kinds if kind in SECONDS}) > 1:
        raise Unsuitable("a date cannot stand beside a duration. Subtract another date from it first")
    pairs = zip(values, kinds, strict=True)
    zones = {str(zone_of(kind)) for value, kind in pairs if kind == "datetime" and isinstance(value, np.ndarray)}
    if "None" in zones and zones - {"None", "UTC"}:
        raise Unsuitable("one column has a time zone and another has none. Give both a time zone, or neither")
    return list(map(in_unit, values, kinds, common_kinds(kinds), strict=True))


def read_constant(value: Value, kind: Kind) -> tuple[Value, Kind]:
    """Text such as "2024-01-31", or several such, as numbers and their kind. Any other value is left as it is."""
    texts = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(text, str) for text in texts):
        return value, kind
    found = read_time(list(map(str, texts)))
    if found is None or isinstance(found.column, Factor):
        raise Unsuitable('write a date as "2024-01-31" or "2024-01-31 08:30", and a duration as "08:30:00"')
    return tuple(found.column.tolist()) if isinstance(value, tuple) else float(found.column[0]), found.kind


def in_unit(value: Value, found: Kind, wanted: Kind) -> Value:
    if isinstance(value, tuple):
        return tuple(in_unit(item, found, wanted) for item in value)
    return (
        plain(converted(value, found, wanted)) if found in SECONDS and isinstance(value, np.ndarray | float) else value
    )


def as_labels(value: Value, kind: Kind) -> Value:
    if isinstance(value, tuple):
        return tuple(as_labels(item, kind) for item in value)
    if kind in SECONDS and isinstance(value, float):
        return value_label(value, kind)
    return as_factor(value, kind) if kind in SECONDS else value


def as_moment(function: str, value: Value, found: Kind) -> Value:
    """as.Date or as.POSIXct. A number is taken to be in the unit already."""
    wanted = CONVERTING[function]
    if isinstance(value, Factor):
        days, found = read_constant(value.levels, found)
        value = np.append(np.asarray(days), np.nan).take(value.codes)
    elif isinstance(value, str | tuple):
        value, found = read_constant(value, found)
        if zone_of(found) and wanted == "datetime":
            raise Unsuitable("a time with an offset needs no as.POSIXct(). Compare with the text itself")
    if found in ("duration", "days"):
        raise Unsuitable("a duration is not a date")
    value = in_unit(value, found, wanted)
    if found != "datetime" or wanted != "date":
        return value
    return tuple(np.floor(value).tolist()) if isinstance(value, tuple) else plain(np.floor(np.asarray(value)))
