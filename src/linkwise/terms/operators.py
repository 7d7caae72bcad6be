"""R's operators on columns and constants. A missing operand gives a missing result."""

from typing import Any

import numpy as np

from linkwise import limits
from linkwise.data.collation import sorted_labels
from linkwise.data.columns import EXACT_INTEGERS, Factor, NumberLevels, label_number
from linkwise.formula.tree import LongInteger
from linkwise.terms.values import (
    Columns,
    CrossedLevels,
    Unsuitable,
    Value,
    as_tuple,
    label_of,
    logical,
    missing_rows,
    whole_number,
)

ARITHMETIC: frozendict[str, np.ufunc] = frozendict(
    {
        "+": np.add,
        "-": np.subtract,
        "*": np.multiply,
        "/": np.divide,
        "^": np.power,
        "%%": np.mod,
        "%/%": np.floor_divide,
    }
)
_COMPARISONS: frozendict[str, np.ufunc] = frozendict(
    {
        "<": np.less,
        ">": np.greater,
        "<=": np.less_equal,
        ">=": np.greater_equal,
        "==": np.equal,
        "!=": np.not_equal,
    }
)
COMPARING = (*_COMPARISONS, "%in%")


class NotNumbers(Unsuitable):
    """Labels stand where numbers are needed."""

    def __init__(self, factor: Factor) -> None:
        super().__init__("it needs numbers, not labels")
        self.factor = factor


def numbers(value: Value) -> Any:
    """An array or a float. TRUE and FALSE are 1 and 0."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Factor):
        if value.kind != "logical":
            raise NotNumbers(value)
        return np.where(value.codes < 0, np.nan, value.codes)
    if isinstance(value, float | bool):
        return float(value)
    if isinstance(value, tuple) and len(value) == 1:
        return numbers(value[0])
    raise Unsuitable("it needs one column or one number" + (", not text" if isinstance(value, str) else ""))


def plain(result: Any) -> Value:
    return result if isinstance(result, np.ndarray) and result.ndim else float(result)


def operate(operator: str, left: Value, right: Value) -> Value:
    if operator in ARITHMETIC:
        if isinstance(left, tuple) and isinstance(right, float):
            return tuple(operate(operator, item, right) for item in left)
        if isinstance(left, float) and isinstance(right, tuple):
            return tuple(operate(operator, left, item) for item in right)
        if operator in ("%%", "%/%") and np.any(np.abs(numbers(left)) > EXACT_INTEGERS):
            raise Unsuitable("the numbers have more digits than floats hold. Compute this as a column of the data")
        return plain(ARITHMETIC[operator](numbers(left), numbers(right)))
    if isinstance(left, np.ndarray) and isinstance(right, str | tuple) and np.isnan(left).all():
        # A column in which every value is missing looks like numbers, whatever it stands for.
        left = Factor(np.full(len(left), -1), (), "text")
    if operator in _COMPARISONS:
        first, second = _comparable(operator, left, right)
        return truth(_COMPARISONS[operator](first, second), np.isnan(first) | np.isnan(second))
    if operator == "%in%":
        if isinstance(left, Factor):
            items = as_tuple(right)
            wanted: set[str | float] = set(map(label_of, items))
            hits = [level in wanted for level in left.levels]
            if isinstance(left.levels, NumberLevels):
                wanted = {_exact(item) for item in items if isinstance(item, float)}
                hits = [hit or label_number(level) in wanted for hit, level in zip(hits, left.levels, strict=True)]
            found = np.array([*hits, False]).take(left.codes)
        else:
            found = np.isin(numbers(left), [numbers(item) for item in as_tuple(right)])
        return truth(found, missing_rows(left))
    if operator == ":":
        if isinstance(left, Factor) and isinstance(right, Factor):
            return crossed([left, right], ":", first_fastest=False)
        start, stop = (whole_number(end, "each end of a range", -(10**9)) for end in (left, right))
        limits.COEFFICIENTS.check(abs(stop - start) + 1, f"{start}:{stop}")
        return tuple(np.linspace(start, stop, abs(stop - start) + 1).tolist())
    if operator in ("&", "&&", "|", "||"):
        first, second = numbers(left), numbers(right)
        decisive = operator[0] == "|"
        decided = ((first != 0) == decisive) & ~np.isnan(first) | ((second != 0) == decisive) & ~np.isnan(second)
        return truth(decided == decisive, ~decided & (np.isnan(first) | np.isnan(second)))
    raise Unsuitable(f"'{operator}' has no meaning here")


def negate(operator: str, operand: Value) -> Value:
    if operator == "!":
        return truth(numbers(operand) == 0, missing_rows(operand))
    if operator == "~":
        raise Unsuitable("'~' has no meaning here")
    if operator == "-" and isinstance(operand, LongInteger):
        return LongInteger.of(str(-int(operand.digits)))
    return operate("*", operand, -1.0 if operator == "-" else 1.0)


def truth(holds: Any, missing: Any) -> Value:
    if np.ndim(holds):
        return logical(holds, np.broadcast_to(missing, holds.shape))
    return float("nan") if missing else bool(holds)


def crossed(factors: list[Factor], separator: str, first_fastest: bool) -> Factor:
    """A level for each combination that occurs."""
    ordered = factors[::-1] if first_fastest else factors
    absent = np.any([factor.codes < 0 for factor in factors], axis=0)
    cells = np.zeros(len(absent), dtype=np.int64)
    for factor in ordered:
        cells = np.where(absent, -1, cells * len(factor.levels) + factor.codes)
        _, first_rows, cells = np.unique(cells, return_index=True, return_inverse=True)
    skipped = int(absent.any())
    parts = [[factor.levels[code] for code in factor.codes[first_rows[skipped:]].tolist()] for factor in ordered]
    labelled = {separator.join(cell[::-1] if first_fastest else cell): cell for cell in zip(*parts, strict=True)}
    if len(labelled) < len(parts[0]):
        raise Unsuitable(f"two combinations of levels get the same name when joined by '{separator}'. Rename a level")
    return Factor(cells - skipped, CrossedLevels.of(labelled, [factor.levels for factor in ordered]), "categorical")


def _exact(number: float) -> float:
    return int(number.digits) if isinstance(number, LongInteger) else number


def _ranks(*sides: Any) -> tuple[Any, Any]:
    """The places of numbers in their joint order, which keeps long integers apart."""
    values, codes = [], []
    for side in sides:
        if isinstance(side, Factor):
            distinct, places = list(map(label_number, side.levels)), side.codes
        else:
            found, places = np.unique(side, return_inverse=True)
            distinct = [_exact(side)] if isinstance(side, float) else found.tolist()
        values.append(distinct)
        codes.append(places)
    rank = {
        value: at for at, value in enumerate(sorted({value for part in values for value in part if value == value}))
    }
    first, second = (
        np.array([*(rank.get(value, np.nan) for value in part), np.nan]).take(places)
        for part, places in zip(values, codes, strict=True)
    )
    return first, second


def _comparable(operator: str, left: Value, right: Value) -> tuple[Any, Any]:
    """Numbers that compare as the operands do."""
    labelled = [side for side in (left, right) if isinstance(side, Factor) and side.kind != "logical"]
    if not labelled:
        return numbers(left), numbers(right)
    are_numbers = all(isinstance(side.levels, NumberLevels) for side in labelled)
    if are_numbers and all(isinstance(side, np.ndarray | float | Factor) for side in (left, right)):
        return _ranks(*(numbers(side) if getattr(side, "kind", "") == "logical" else side for side in (left, right)))
    if any(isinstance(side, np.ndarray | Columns | tuple) for side in (left, right)):
        raise NotNumbers(labelled[0])
    labels = [side.levels if isinstance(side, Factor) else (label_of(side),) for side in (left, right)]
    order = list(dict.fromkeys([*labelled[0].levels, *labels[0], *labels[1]]))
    if operator not in ("==", "!="):
        if labelled[0].kind == "text" and not any(isinstance(side, float) for side in (left, right)):
            order = sorted_labels(order)
        elif labelled[0].kind == "text" or len(order) > len(labelled[0].levels):
            raise NotNumbers(labelled[0])
    rank = {label: float(at) for at, label in enumerate(order)}
    first, second = (
        np.array([*map(rank.get, names), np.nan]).take(side.codes) if isinstance(side, Factor) else rank[names[0]]
        for side, names in zip((left, right), labels, strict=True)
    )
    return first, second
