"""Missing values, the caller's tables, and messages about bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from glm_cases import close, rows_of, sample

import linkwise as lw

DATA = sample()
LIBRARIES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_incomplete_rows_go_with_their_weights_offsets_and_clusters(library):
    gappy = {name: values.tolist() for name, values in DATA.items()}
    for row, name in enumerate(["count", "x", "g", "w", "time", "site", "z"]):
        gappy[name][row] = None
    gappy["x"][10] = np.nan
    options = {"weights": "w", "exposure": "time", "cluster": "site"}
    fit = lw.glm("count ~ x + g", LIBRARIES[library](gappy), "poisson", **options)
    clean = lw.glm("count ~ x + g", rows_of(DATA, np.r_[6:10, 11:36]), "poisson", **options)
    close([fit.coef, fit.se], [clean.coef, clean.se])
    assert (fit.nobs, fit.n_dropped) == (29, 7)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_come_back_in_the_callers_library(make):
    frame = make(DATA)
    assert type(lw.glm("count ~ x", frame, "poisson").confint()) is type(frame)


def test_the_pandas_index_is_kept_and_the_data_are_unchanged():
    frame = pd.DataFrame(DATA, index=np.arange(36)[::-1] * 3)
    frame.iloc[2, 0] = np.nan
    before = frame.copy(deep=True)
    table = lw.glm("count ~ scale(x) + g", frame, "poisson", weights="w").predict(frame)
    assert table.index.equals(frame.index) and np.flatnonzero(table["estimate"].isna()).tolist() == [2]
    pd.testing.assert_frame_equal(frame, before)


def test_a_series_of_weights_is_matched_by_label():
    frame = pd.DataFrame(DATA)
    close(lw.glm("amount ~ x", frame[::-1], weights=frame["w"]).coef, lw.glm("amount ~ x", frame, weights="w").coef)


@pytest.mark.parametrize("method", ["wald", "profile"])
def test_new_data_may_be_empty_or_all_missing(method):
    fit = lw.glm("count ~ x + g", DATA, "poisson")
    assert len(fit.predict(rows_of(DATA, slice(0)), method=method, simultaneous=True)) == 0
    close(fit.predict({"x": [None, None], "g": [None, "a"]}, method=method)["estimate"], [np.nan, np.nan])


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("count ~ tme", {}, {}, "no column 'tme'.*time"),
        ("x ~ z", {}, {}, "'x' is -1.3 in row 4"),
        ("count ~ x", {"x": np.r_[np.inf, DATA["x"][1:]]}, {}, "'x' is infinite .* row 1"),
        ("count ~ log(x)", {}, {}, "row 4, where x is -1.3"),
        ("count ~ x", {}, {"weights": "x"}, "'x' is -1.3 .* cannot be negative"),
        ("count ~ x", {}, {"weights": [1, 2]}, "2 values.* 36 rows"),
        ("count ~ x", {}, {"weights": 0}, "Every row has a weight"),
        ("count ~ x", {}, {"exposure": "x"}, "above zero"),
        ("count ~ x", rows_of(DATA, slice(0)), {}, "no rows"),
        ("count ~ x", {"x": np.full(36, np.nan)}, {}, "missing value in one of: 'x'"),
    ],
)
def test_bad_input_is_named(formula, changes, options, message):
    with pytest.raises(lw.LinkwiseError, match=message):
        lw.glm(formula, DATA | changes, "poisson", **options)


@pytest.mark.parametrize(("new", "message"), [({"g": ["d"], "time": [1]}, "'g' is 'd'"), ({"g": ["a"]}, "'time'")])
def test_bad_new_data_are_named(new, message):
    with pytest.raises(lw.LinkwiseError, match=message):
        lw.glm("count ~ g", DATA, "poisson", exposure="time").predict(new)
