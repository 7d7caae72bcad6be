"""The functions of a formula that treat each row by itself."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from linkwise import limits
from linkwise.data.collation import sorted_labels
from linkwise.data.columns import Factor, NumberLevels
from linkwise.terms.maths import SMOOTH
from linkwise.terms.operators import crossed, numbers, plain, truth
from linkwise.terms.units import CONVERTING
from linkwise.terms.values import (
    Columns,
    Unsuitable,
    Value,
    as_factor,
    as_numbers,
    as_tuple,
    collapsed,
    label_of,
    level_lookup,
    missing_rows,
    relabelled,
    whole_number,
)


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Value], Value]:
    return lambda x: plain(function(numbers(x)))


def _log(x: Value, base: Value = None) -> Value:
    return plain(np.log(numbers(x)) if base is None else np.log(numbers(x)) / np.log(numbers(base)))


def _round(x: Value, digits: Value = 0.0) -> Value:
    return plain(np.round(numbers(x), min(whole_number(digits, "digits", -300), 300)))


def _extreme(choose: np.ufunc, first: Value, *others: Value) -> Value:
    return plain(reduce(choose, map(numbers, others), numbers(first)))


def _combine(*items: Value) -> Value:
    limits.COEFFICIENTS.check(sum(len(as_tuple(part)) for part in items), "c")
    return tuple(item for part in items for item in as_tuple(part))


def _differences(x: Value) -> Value:
    return collapsed(np.diff(as_numbers(x, "its argument")))


def _sequence(from_: Value, to: Value, by: Value = None, length_out: Value = None) -> Value:
    start, stop, step = (numbers(as_tuple(part)) for part in (from_, to, 1.0 if by is None else by))
    step = -step if by is None and stop < start else step
    count = np.floor(np.divide(stop - start, step) + 1e-10) + 1 if length_out is None else length_out
    size = whole_number(count, "the length of the sequence")
    limits.COEFFICIENTS.check(size, "seq")
    return tuple((start + step * np.arange(size) if length_out is None else np.linspace(start, stop, size)).tolist())


def _bind(*parts: Value) -> Value:
    limits.BASIS.check(len(parts), "cbind")
    if not any(isinstance(part, np.ndarray | Factor) for part in parts):
        raise Unsuitable("it needs a column of numbers")
    return Columns.numbered(np.column_stack(np.broadcast_arrays(*map(numbers, parts))))


def make_factor(x: Value, levels: Value = None, labels: Value = None) -> Value:
    factor = as_factor(x)
    if levels is not None:
        wanted = tuple(dict.fromkeys(map(label_of, as_tuple(levels))))
        if all(isinstance(level, float) for level in as_tuple(levels)):
            wanted = NumberLevels(wanted)
        lost = np.flatnonzero((level_lookup(factor.levels, wanted).take(factor.codes) < 0) & (factor.codes >= 0))
        if lost.size:
            raise Unsuitable(f"the value '{factor.levels[factor.codes[lost[0]]]}' is not among its levels. Add it")
        factor = relabelled(factor, wanted)
    if labels is None:
        return Factor(factor.codes, factor.levels, "categorical")
    names = tuple(map(label_of, as_tuple(labels)))
    if levels is None or len(names) != len(factor.levels):
        raise Unsuitable("it needs one label for each level")
    return relabelled(Factor(factor.codes, names, "categorical"), tuple(dict.fromkeys(names)))


def _as_text(x: Value) -> Value:
    factor = as_factor(x)
    return relabelled(factor, tuple(sorted_labels(factor.levels)))


def _if_else(test: Value, yes: Value, no: Value) -> Value:
    condition = numbers(test)
    if not any(isinstance(side, str) or (isinstance(side, Factor) and side.kind != "logical") for side in (yes, no)):
        return plain(np.where(np.isnan(condition), np.nan, np.where(condition != 0, numbers(yes), numbers(no))))
    sides = [
        as_factor(side)
        if isinstance(side, np.ndarray | Factor)
        else Factor(np.array([-1 if missing_rows(side) else 0]), (label_of(side),), "text")
        for side in (yes, no)
    ]
    levels = tuple(sorted_labels({*sides[0].levels, *sides[1].levels}))
    codes = np.where(condition != 0, *(relabelled(side, levels).codes for side in sides))
    return Factor(np.where(np.isnan(condition), -1, codes), levels, "categorical")


def _interaction(first: Value, *others: Value, sep: Value = ".") -> Value:
    return crossed([as_factor(part) for part in (first, *others)], label_of(sep), first_fastest=True)


LABELLING = ("as.character", "as.factor", "factor", "interaction", "relevel")
"""The functions that take their columns as labels."""

FUNCTIONS: frozendict[str, Callable[..., Value]] = frozendict(
    {
        **{name: _elementwise(function) for name, (function, _) in SMOOTH.items()},
        "I": lambda x: x,
        **dict.fromkeys(CONVERTING, lambda x: x),
        "as.character": _as_text,
        "as.factor": make_factor,
        "as.logical": lambda x: truth(numbers(x) != 0, missing_rows(x)),
        "c": _combine,
        "cbind": _bind,
        "ceiling": _elementwise(np.ceil),
        "diff": _differences,
        "factor": make_factor,
        "floor": _elementwise(np.floor),
        "ifelse": _if_else,
        "interaction": _interaction,
        "is.na": lambda x: truth(missing_rows(x), False),
        "log": _log,
        "pmax": partial(_extreme, np.maximum),
        "pmin": partial(_extreme, np.minimum),
        "round": _round,
        "seq": _sequence,
        "sign": _elementwise(np.sign),
        "trunc": _elementwise(np.trunc),
        "xor": lambda x, y: truth((numbers(x) != 0) != (numbers(y) != 0), missing_rows(x) | missing_rows(y)),
    }
)
