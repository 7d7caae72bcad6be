"""Columns, order and names against R's model.matrix (tests/reference/formulas.R)."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linkwise as lw

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "formulas.json").read_text())
CASES = REFERENCE["cases"]


def table(columns):
    frame = pd.DataFrame(columns)
    return frame.assign(dose=pd.Categorical(frame["dose"], ["low", "mid", "high", "unused"]))


DATA, NEW = table(REFERENCE["data"]), table(REFERENCE["new"])


def fitted(case):
    family = "binomial" if case["formula"].startswith("cbind") else "gaussian"
    return lw.glm(case["formula"], DATA[case.get("used", DATA.columns)], family)


def assert_columns(matrix, columns):
    expected = np.array(columns, dtype=float).T
    assert matrix.shape == expected.shape
    np.testing.assert_allclose(matrix, expected, rtol=1e-9, atol=1e-10 * np.abs(expected).max())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_the_model_matrix_is_that_of_r(case):
    fit = fitted(case)
    assert list(fit.names) == case["names"]
    assert_columns(fit.model_matrix(), case["columns"])
    if "new" in case:
        assert_columns(fit.model_matrix(NEW), case["new"])


@pytest.mark.parametrize("case", [case for case in CASES if "(" in case["formula"]], ids=lambda case: case["formula"])
def test_a_row_alone_gets_the_columns_that_it_had_in_training(case):
    fit = pickle.loads(pickle.dumps(fitted(case)))
    for row in (0, 1):
        assert_columns(fit.model_matrix(DATA.iloc[[row]]), [column[row : row + 1] for column in case["columns"]])


def test_a_transform_counts_frequencies_as_repeated_rows():
    counted = DATA.assign(times=np.arange(len(DATA)) % 3)
    repeated = counted.loc[counted.index.repeat(counted["times"])]
    formula = "y ~ ns(x, 3) + poly(z, 2) + scale(w) + I(s > median(s))"
    np.testing.assert_allclose(lw.glm(formula, counted, frequency="times").coef, lw.glm(formula, repeated).coef)


def test_new_data_need_no_column_that_only_a_summary_read():
    fit = lw.glm("y ~ I(x - mean(z))", DATA)
    np.testing.assert_allclose(fit.model_matrix({"x": [3.0]}), [[1, 3 - DATA["z"].mean()]])
