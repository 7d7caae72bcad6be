import csv
import datetime as dt
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from linkwise.data.columns import Factor
from linkwise.data.exports import to_csv, to_json
from linkwise.data.frame import Frame, as_frame
from linkwise.data.tables import to_native

MISSING = np.array([False, True, False])
GROUP = Factor(np.array([1, 0, -1]), ("a", "b"), "text")


def test_pandas_keeps_its_index_and_dtypes():
    data = pd.DataFrame({"g": pd.Categorical(list("bab")), "estimate": np.int8([1, 2, 3])}, index=[7, 7, 2])
    estimate = np.array([1.0, 2.0, 3.0])
    table = {"estimate": estimate, "term": ["p", "q", "r"]}
    result = to_native(table, "pandas", beside=as_frame(data), keep=["g", "estimate"], missing=MISSING)
    assert list(result) == ["g", "estimate_data", "estimate", "term"]
    pd.testing.assert_frame_equal(result.iloc[:, :2], data.rename(columns={"estimate": "estimate_data"}))
    assert result["estimate"].isna().tolist() == result["term"].isna().tolist() == MISSING.tolist()
    result.iloc[0, 1] = result.iloc[0, 2] = 9
    assert data["estimate"].tolist() == estimate.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("library", "table"), [("polars", pl.DataFrame), ("pyarrow", pa.table)])
def test_missing_rows_are_null_and_nan_stays_nan(library, table):
    frame = as_frame(table({"x": np.int8([1, 2, 3])}))
    columns = {"estimate": np.array([1.0, 2.0, np.nan]), "g": GROUP, "n": [1, 2, 3]}
    result = to_native(columns, library, beside=frame, keep=["x"], missing=MISSING)
    assert isinstance(result, type(frame.source))
    result = pl.DataFrame(result)
    assert result.dtypes == [pl.Int8, pl.Float64, pl.String, pl.Int64]
    assert result["estimate"].is_nan().to_list() == [False, None, True]
    assert result.select("g", "n").rows() == [("b", 1), (None, None), (None, 3)]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_list_may_hold_missing_values(library):
    result = pl.DataFrame(to_native({"df": [None, 1, 2.5], "note": [None, "a", "b"]}, library))
    assert result.rows() == [(None, None), (1, "a"), (2.5, "b")]


def test_columns_of_a_mapping_come_back_as_they_were_given():
    data = {"i": [1, None], "f": [1.0, 2.0], "t": [True, None], "d": [dt.date(2024, 1, 2), None], "g": "a"}
    result = to_native({"y": np.zeros(2)}, "polars", beside=as_frame(data), keep=list(data))
    assert result.dtypes == [pl.Int64, pl.Float64, pl.Boolean, pl.Date, pl.String, pl.Float64]
    assert result.rows() == [(1, 1.0, True, dt.date(2024, 1, 2), "a", 0.0), (None, 2.0, None, None, "a", 0.0)]


def test_converted_columns_come_back_in_their_library():
    frame = Frame.of_columns({"g": GROUP, "x": np.array([1.0, np.nan, 2.0])}, "pandas")
    result = to_native({"y": np.ones(3)}, "pandas", beside=frame, keep=["g", "x"])
    assert result.fillna({"g": "-", "x": 0}).to_numpy().tolist() == [["b", 1, 1], ["a", 0, 1], ["-", 2, 1]]


def test_csv_text_cannot_run_as_a_formula():
    text = ["=1+1", "+a", "-a / b", "@x", " =1", "\t1", "a\r=1", "-2.5", 'a,"b"']
    rows = list(csv.reader(io.StringIO(to_csv({"=h": text, "x": np.full(9, -1e-5)}))))
    assert [row[0] for row in rows] == [
        *("'=h", "'=1+1", "'+a", "'-a / b", "'@x", "' =1", "'\t1"),
        *("a\n'=1", "-2.5", 'a,"b"'),
    ]
    assert {float(row[1]) for row in rows[1:]} == {-1e-5}


def test_values_that_are_not_finite():
    table = {"x": np.array([np.inf, -np.inf, np.nan]), "g": GROUP, "n": [np.int64(1), np.float64(0.1), None]}
    assert to_csv(table) == "x,g,n\nInf,b,1\n-Inf,a,0.1\nNaN,,\n"
    assert json.loads(to_json(table)) == [
        {"x": "Infinity", "g": "b", "n": 1},
        {"x": "-Infinity", "g": "a", "n": 0.1},
        {"x": None, "g": None, "n": None},
    ]


def test_predictors_can_be_printed_beside_a_result():
    frame = as_frame({"day": dt.date(2024, 1, 2), "x": [1, None, 3]})
    table = to_native({"y": np.ones(3)}, "polars", beside=frame, keep=["day", "x"], missing=MISSING).to_dict(
        as_series=False
    )
    assert to_csv(table) == "day,x,y\n2024-01-02,1,1.0\n2024-01-02,,\n2024-01-02,3,1.0\n"
