"""Data and reference values that the tests of mixed models share."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import linkwise as lw

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/mixed.json").read_text())
DATA = {name: {key: np.array(values) for key, values in frame.items()} for name, frame in REFERENCE["data"].items()}


@cache
def fitted(name):
    case = REFERENCE["fits"][name]
    return lw.glmm(case["formula"], DATA[case["data"]], **case["options"])


def columns(table, *names):
    return np.column_stack([np.asarray(table[name], dtype=float) for name in names]).squeeze()


def limits(table):
    return columns(table, "conf_low", "conf_high")
