"""Reads --at: values for predictors, typed as the model's own columns are."""

import csv
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linkwise.data.columns import EXACT_INTEGERS
from linkwise.errors import OptionError, suggestion
from linkwise.limits import Limit
from linkwise.results.base import FittedModel

_ROWS = Limit("rows from --at", 1_000_000, "Take longer steps, or give the rows in a file with --new.")
_TRUTHS = frozendict({"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False})


def read_at(settings: Sequence[str], model: FittedModel) -> dict[str, list[Any]]:
    kinds = model.spec.learnt.kinds
    found: dict[str, list[Any]] = {}
    for setting in settings:
        name, text = _split(setting, list(kinds))
        items = [item.strip() for item in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])]
        if not items or "" in items:
            raise OptionError(f"--at {setting} lacks a value. Write it as --at {name}=1,2,3.")
        found.setdefault(name, [])
        if kinds[name] == "number" or (kinds[name] == "duration" and ":" not in text):
            numbers = [value for item in items for value in _numbers(name, item)]
            is_whole = all(value % 1 == 0 and abs(value) < EXACT_INTEGERS for value in numbers)
            found[name] += map(int, numbers) if is_whole else numbers
        elif model.frame.sample.declared_levels.get(name) == ("FALSE", "TRUE"):
            found[name] += [_truth(name, item) for item in items]
        else:
            found[name] += items
    return found


def combinations(values: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A row for each, the last predictor changing fastest."""
    _ROWS.check(math.prod(map(len, values.values())))
    return dict(zip(values, map(list, zip(*itertools.product(*values.values()), strict=True)), strict=True))


def _split(setting: str, columns: list[str]) -> tuple[str, str]:
    """A column's own name may hold an equals sign."""
    for name in sorted(columns, key=len, reverse=True):
        if setting.startswith(f"{name}="):
            return name, setting[len(name) + 1 :]
    name, equals, text = setting.partition("=")
    name = name.strip().strip("`")
    if not equals:
        raise OptionError(f"--at {setting} must have the form NAME=VALUES, such as --at temp=30,70.")
    if name not in columns:
        raise OptionError(f"--at names '{name}', which is not in the model. {suggestion(name, columns)}")
    return name, text


def _numbers(name: str, item: str) -> list[float]:
    """One number, or FROM:TO or FROM:TO:STEP with both ends included."""
    try:
        parts = [float(part) for part in item.split(":")]
    except ValueError:
        parts = []
    if not 1 <= len(parts) <= 3 or not all(map(math.isfinite, parts)):
        raise OptionError(
            f"--at gives '{item}' for '{name}', which needs numbers, such as 30,70, or a range, such as 30:70:5."
        )
    if len(parts) == 1:
        return parts
    start, stop, step = (*parts, 1.0)[:3]
    if step <= 0 or stop < start:
        raise OptionError(f"The range {item} for '{name}' must run upwards, as FROM:TO:STEP.")
    _ROWS.check((stop - start) / step, f"the range {item}")
    return [float(f"{value:.15g}") for value in start + step * np.arange(math.floor((stop - start) / step + 1e-9) + 1)]


def _truth(name: str, item: str) -> bool:
    if item.casefold() not in _TRUTHS:
        raise OptionError(f"--at gives '{item}' for '{name}', which is TRUE or FALSE.")
    return _TRUTHS[item.casefold()]
