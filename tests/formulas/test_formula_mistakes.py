"""A mistake is shown in its place, and input past a limit is refused before its memory is taken."""

import re
import string
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import linkwise as lw
from linkwise import limits
from linkwise.errors import DataError, FormulaError, LimitError

RNG = np.random.default_rng(0)
DATA = {
    "y": RNG.normal(size=40),
    "height": RNG.uniform(1, 2, 40),
    "age": np.arange(40.0),
    "site": ["north", "south"] * 20,
    "leaf area": RNG.normal(size=40),
}


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("y ~ age + @hieght", "Did you mean 'height'"),
        ("y ~ log(@Height)", "Did you mean 'height'"),
        ("y ~ @leaf_area", "Did you mean 'leaf area'"),
        ("y ~ . - @hieght", "Did you mean 'height'"),
        ("@yy ~ age", "Did you mean 'y'"),
        ("y ~ leaf @area", "backticks"),
        ("y ~ @lgo(age)", "Did you mean 'log'"),
        ("y ~ @np.log(age)", "Did you mean 'log'"),
        ("y ~ @C(site)", r"factor\(x\)"),
        ("y ~ age +@", "ends"),
        ("y ~ age + @* height", "Expected a name"),
        ("y ~ log@(age", "never closed"),
        ("y ~ age@)", "no '\\('"),
        ("y ~ @`age", "never closed"),
        ("y ~ data@$age", "without its table"),
        ("y ~ @2 * age", r"inside I\(\)"),
        ("y ~ @1 / age", r"inside I\(\)"),
        ("y ~ age / @2", r"inside I\(\)"),
        ("y ~ age^@0.5", r"I\(x\^2\)"),
        ("y ~ (site @= 'north')", "=="),
        ("@age + height", "y ~ x"),
        ("@y ~ age ~ height", "one '~'"),
        ("y ~ poly(age, dgree = @2)", "Did you mean 'degree'"),
        ("y ~ @poly(age, 1.5)", "whole number"),
        ("y ~ @poly(age %% 2, 2)", "distinct values"),
        ("y ~ @ns(age, knots = 99)", "between 0 and 39"),
        ("y ~ @relevel(site, 'nort')", "Did you mean 'north'"),
        ("y ~ @cut(age, c(0, 20, 40))", "include.lowest"),
        ("y ~ age:@offset(height)", "interaction"),
        ("y ~ age - @offset(height)", "subtracted"),
        ("y ~ @__import__('os')", "no function"),
    ],
)
def test_a_mistake_is_pointed_at(marked, words):
    formula = marked.replace("@", "")
    with pytest.raises(FormulaError, match=words) as caught:
        lw.glm(formula, DATA)
    *_, shown, caret = str(caught.value).splitlines()
    assert shown.strip() == formula
    assert caret.index("^") - shown.index(formula) == marked.index("@")


def test_a_long_formula_shows_only_the_text_near_the_mistake():
    with pytest.raises(FormulaError) as caught:
        lw.glm("y ~ " + "age + " * 500 + "hieght" + " + age" * 500, DATA)
    *_, shown, caret = str(caught.value).splitlines()
    assert len(shown) < 120
    assert shown[caret.index("^") :].startswith("hieght")


@pytest.mark.parametrize(
    ("formula", "words"), [("y ~ log(site)", "'north' in row 1"), ("y ~ log(age - 5)", "row 1, where age is 0")]
)
def test_a_value_that_does_not_suit_a_function_is_named(formula, words):
    with pytest.raises(DataError, match=words):
        lw.glm(formula, DATA)


def refusal_and_peak(formula, data):
    tracemalloc.start()
    try:
        with pytest.raises(LimitError) as caught:
            lw.glm(formula, data)
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


LETTERS = string.ascii_lowercase
TOO_MUCH = {
    "length": ("Y ~ " + "a + " * 500_000 + "b", "characters"),
    "parentheses": ("Y ~ " + "(" * 5000 + "a" + ")" * 5000, "nesting"),
    "calls": ("Y ~ " + "exp(" * 5000 + "a" + ")" * 5000, "nesting"),
    "signs": ("Y ~ " + "-" * 5000 + "a", "nesting"),
    "powers": ("Y ~ I(a" + "^a" * 5000 + ")", "nesting"),
    "operators": ("Y ~ I" + "(" * 40 + "a" + "^1 %% 1 * 1 + 1 < 1 & 1 | 1)" * 40, "nesting"),
    "order": (f"Y ~ ({' + '.join(LETTERS)})^20", "terms"),
    "crossing": (f"Y ~ {' * '.join(LETTERS)}", "terms"),
    "dot": ("Y ~ .^20", "terms"),
    "cells": ("Y ~ factor(a):factor(b):factor(c)", "coefficients"),
    "bases": ("Y ~ poly(a, 20):poly(b, 20):poly(c, 20):poly(d, 20)", "coefficients"),
    "degree": ("Y ~ poly(a, 1000000)", "degree"),
    "raw degree": ("Y ~ poly(a, 1e9, raw = TRUE)", "degree"),
    "joint degree": (f"Y ~ poly({', '.join(LETTERS)}, degree = 20)", "basis functions"),
    "spline": ("Y ~ ns(a, df = 1e9)", "basis functions"),
    "breaks": ("Y ~ cut(a, 1e9)", "cut"),
    "range": ("Y ~ I(a %in% 1:1e9)", "past the limit"),
    "sequence": ("Y ~ bs(a, knots = seq(0, 1, 1e-12))", "seq"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_input_past_a_limit_is_refused_in_little_memory(kind):
    formula, words = TOO_MUCH[kind]
    message, peak = refusal_and_peak(formula, {name: RNG.normal(size=100) for name in "Y" + LETTERS})
    assert words in message
    assert peak < 20e6


@pytest.mark.parametrize("term", ["id", "factor(id)", "factor(number)", "x:id"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_million_identifiers_are_refused_before_they_are_sorted(term, library):
    number = np.arange(1_000_000)
    names = "id" + pl.Series(number).cast(pl.String)
    data = library(
        {
            "y": number / 7,
            "x": number % 5,
            "number": number,
            "id": names if library is pl.DataFrame else names.to_pandas(),
        }
    )
    message, peak = refusal_and_peak(f"y ~ {term}", data)
    assert term.removeprefix("x:") in message
    assert "random effect" in message
    assert peak < 30e6


def test_many_labels_in_rows_that_are_dropped_are_no_fault():
    number = np.arange(120_000)
    data = {"y": np.where(number < 30, number, np.nan), "id": np.where(number < 30, number % 3, number)}
    assert len(lw.glm("y ~ factor(id)", data).names) == 3


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text()
    stated = {int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+) \|\n", page)}
    assert stated == {limit.most for limit in vars(limits).values() if isinstance(limit, limits.Limit)}


def test_formulas_near_the_limits_work():
    wide = {f"x{at}": RNG.normal(size=400) for at in range(300)}
    assert len(lw.glm("x0 ~ " + " + ".join(list(wide)[1:]), wide).names) == 300
    assert len(lw.glm("x0 ~ " + "sin(" * 45 + "x1" + ")" * 45, wide).names) == 2
    assert lw.glm("x0 ~ poly(x1, 25)", wide).rank == 26
