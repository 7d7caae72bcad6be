"""Each mistake is refused with its cause."""

import numpy as np
import polars as pl
import pytest

import linkwise as lw
from linkwise.data import streams

rng = np.random.default_rng(0)
g, x = np.repeat(np.arange(30), 6), rng.normal(size=180)
u = rng.normal(size=30)[g]
DATA = {"g": g, "x": x, "y": u + x + rng.normal(size=180), "u": u, "row": np.arange(180), "same": g * 0, "twin": g + 1}
DATA |= {"arm": g % 2, "coin": rng.integers(2, size=180), "count": rng.poisson(2, 180) * (g % 2)}
BINARY = {"family": "binomial"}


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ x + (1 | same)", {}, lw.DataError, "'same' has only one level"),
        ("y ~ x + (1 | row)", {}, lw.DataError, "'row' has one level for each row"),
        ("coin ~ x + (1 | row)", BINARY, lw.DataError, "'row' has one level for each row"),
        ("arm ~ x + (1 | g)", BINARY, lw.DataError, "never varies within a level of 'g'"),
        ("I(x + u > 0) ~ x + (1 | g)", BINARY, lw.ConvergenceError, "all but determine"),
        ("I(x + u > 0) ~ x + (1 | g)", BINARY | {"quadrature": 1}, lw.ConvergenceError, "all but determine"),
        ("u ~ 1 + (1 | g)", {}, lw.DataError, "fits the response exactly"),
        ("y ~ x + (arm | g)", {}, lw.DataError, r"cannot determine the variances of \(arm \| g\)"),
        ("y ~ x + (1 | g) + (1 | twin)", {}, lw.DataError, "cannot determine"),
        ("y ~ factor(g) + (1 | g)", {}, lw.DataError, "cannot determine"),
        ("y ~ x + (x + I(2 * x) | g)", {}, lw.DataError, "redundant"),
        ("y ~ x + (1 | g) + (x | g)", {}, lw.FormulaError, r"0 \+ x"),
        ("y ~ x + (0 | g)", {}, lw.FormulaError, "nothing that varies"),
        ("y ~ x + (1 | 1)", {}, lw.FormulaError, "grouping column"),
        ("y ~ x + (1 | gg)", {}, lw.FormulaError, "no column 'gg'"),
        ("y ~ x", {}, lw.FormulaError, "lw.glm"),
        ("y ~ x + (factor(row) | g)", {}, lw.LimitError, "effects in one random term"),
        ("count ~ x + (1 | g)", {"family": "quasipoisson"}, lw.MethodError, "negative_binomial"),
        ("coin ~ x + (x | g)", BINARY | {"quadrature": 7}, lw.OptionError, "one scalar random effect"),
        ("coin ~ x + (1 | g)", BINARY | {"quadrature": 0}, lw.OptionError, "whole number"),
        ("coin ~ x + (1 | g)", BINARY | {"quadrature": 10**6}, lw.LimitError, "quadrature points"),
        ("y ~ x + (1 | g)", {"reml": "no"}, lw.OptionError, "True or False"),
    ],
)
def test_refusals(formula, options, error, words):
    with pytest.raises(error, match=words):
        lw.glmm(formula, DATA, **options)


def test_lazy_data_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(streams, "SMALL_CELLS", 2 * 180)
    assert lw.glmm("y ~ 1 + (1 | g)", pl.LazyFrame(DATA)).nobs == 180
    with pytest.raises(lw.MethodError, match="mixed model needs every row in memory"):
        lw.glmm("y ~ x + (1 | g)", pl.LazyFrame(DATA))


def test_a_group_mean_has_no_profile():
    fit = lw.glmm("y ~ x + (1 | g)", DATA)
    with pytest.raises(lw.MethodError, match="not a parameter"):
        fit.predict({"x": [0], "g": [1]}, method="profile")
    with pytest.raises(lw.OptionError, match="typical"):
        fit.predict({"x": [0]}, group="mean")
