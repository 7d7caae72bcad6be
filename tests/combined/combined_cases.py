"""Data and reference values that the tests of combined models share."""

import json
from pathlib import Path

import numpy as np
import polars as pl

import linkwise as lw

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/combined.json").read_text())
DATA = pl.DataFrame(REFERENCE["data"], strict=False)
NEW = DATA[[0, 99, 199]]


def fit_of(formula, data=DATA, **options):
    """By the fitter that takes the formulas."""
    text = " ".join([formula, options.get("zero", ""), options.get("dispersion", "")])
    fitter = lw.gam if "s(" in text.replace("hits", "") else lw.glmm if "|" in text else lw.glm
    return fitter(formula, data, **options)


def columns(table, *names):
    return np.column_stack([np.asarray(table[name], dtype=float) for name in names]).squeeze()
