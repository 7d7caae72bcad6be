import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from linkwise.data.collation import sorted_labels
from linkwise.data.columns import Factor
from linkwise.data.frame import Frame, as_frame, column_from
from linkwise.errors import DataError

TABLES = {
    "dict": dict,
    "object arrays": lambda data: {name: np.array(values, dtype=object) for name, values in data.items()},
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas series": lambda data: dict(pd.DataFrame(data).items()),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
    "pyarrow chunks": lambda data: pa.concat_tables([pa.table(data)[:1], pa.table(data)[1:]]),
}
every_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
ZONE = dt.timezone(dt.timedelta(hours=2))


def labels(factor):
    return [factor.levels[code] if code >= 0 else None for code in factor.codes]


@every_table
@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, None, 3], "number", [1, np.nan, 3]),
        ([1.5, float("nan"), None], "number", [1.5, np.nan, np.nan]),
        ([Decimal("1.25"), None, Decimal("2.50")], "number", [1.25, np.nan, 2.5]),
        ([None, None, None], "number", [np.nan] * 3),
        ([dt.date(2024, 1, 2), None, dt.date(1969, 12, 31)], "date", [19724, np.nan, -1]),
        ([dt.datetime(1970, 1, 2, 0, 0, 1, 500000), None], "datetime", [86401.5, np.nan]),
        ([dt.datetime(1970, 1, 1, 3, tzinfo=ZONE), None], "datetime", [3600, np.nan]),
        ([dt.timedelta(minutes=2), None], "duration", [120, np.nan]),
    ],
)
def test_numbers_and_dates_are_the_same_in_every_library(table, values, kind, expected):
    frame = as_frame(table({"x": values}))
    assert frame.kind("x") == kind
    assert frame.column("x").dtype == np.float64
    assert_array_equal(frame.column("x"), expected)


@every_table
@pytest.mark.parametrize("n", [1, 200])
def test_text_and_booleans_are_the_same_in_every_library(table, n):
    frame = as_frame(table({"g": ["b", "C", None, "a", "B"] * n, "t": [True, None, False, True, True] * n}))
    text, truth = frame.column("g"), frame.column("t")
    assert (text.kind, text.levels, text.codes.tolist()) == ("text", ("a", "b", "B", "C"), [1, 3, -1, 0, 2] * n)
    assert (truth.kind, truth.levels, truth.codes.tolist()) == ("logical", ("FALSE", "TRUE"), [1, -1, 0, 1, 1] * n)


@every_table
@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.none() | st.text("aAbé 1", max_size=3), min_size=1, max_size=12))
def test_text_survives_coding(table, values):
    values = [*values, "z"]
    factor = as_frame(table({"g": values})).column("g")
    assert labels(factor) == values
    assert list(factor.levels) == sorted_labels(set(values) - {None})


@pytest.mark.parametrize("missing", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")])
def test_every_missing_value_is_missing_among_objects(missing):
    assert labels(column_from(["a", missing], "g")) == ["a", None]
    assert labels(column_from(pd.Series([True, missing], dtype=object), "g")) == ["TRUE", None]
    assert_array_equal(column_from([2, missing], "x"), [2, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(["hi", None, "lo"], categories=["lo", "mid", "hi"], ordered=True),
        pl.Series(["hi", None, "lo"], dtype=pl.Enum(["lo", "mid", "hi"])),
        pa.DictionaryArray.from_arrays(pa.array([2, None, 0], pa.uint8()), ["lo", "mid", "hi"]),
    ],
)
def test_categories_keep_their_order(values):
    factor = column_from(values, "g")
    assert (factor.kind, factor.levels, factor.codes.tolist()) == ("categorical", ("lo", "mid", "hi"), [2, -1, 0])


def test_other_categories():
    assert column_from(pd.Categorical([10.0, 2.5]), "g").levels == ("2.5", "10")
    assert column_from(pd.Categorical(pd.to_datetime(["2024-01-02"])), "g").levels == ("2024-01-02",)
    assert column_from(pd.Categorical([10, 2]), "g").levels == ("2", "10")
    assert column_from(pd.cut([1, 3], [0, 2, 4]), "g").levels == ("(0, 2]", "(2, 4]")
    factor = column_from(pl.Series(["b", None, "a"], dtype=pl.Categorical), "g")
    assert (factor.kind, factor.levels, labels(factor)) == ("text", ("a", "b"), ["b", None, "a"])


def test_columns_on_two_levels_are_joined():
    assert as_frame(pd.DataFrame({("x", "mean"): [1], ("g", ""): [2]})).names == ("x_mean", "g")


def test_floats_are_not_copied():
    values = np.arange(4.0)
    for data in ({"x": values}, pd.DataFrame({"x": values}, copy=False), pl.DataFrame({"x": values})):
        assert np.shares_memory(as_frame(data).column("x"), values)
    assert values.flags.writeable


def test_a_mapping_broadcasts_single_values():
    frame = as_frame({"x": range(3), "g": "a", "z": [2], "m": np.ma.array([1, 2, 3], mask=[0, 1, 0]), 4: np.int8(1)})
    assert (frame.names, frame.n_rows, frame.library) == (("x", "g", "z", "m", "4"), 3, "polars")
    assert labels(frame.column("g")) == ["a"] * 3
    assert_array_equal([frame.column(name) for name in "xzm4"], [[0, 1, 2], [2] * 3, [1, np.nan, 3], [1] * 3])
    assert as_frame({"x": 1.5}).n_rows == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"w": [1, 2], "x": [1, 2, 3]}, "'x' has 3 values but column 'w' has 2"),
        ({"xx": [1]}, "no column 'x'. Did you mean 'xx'"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "More than one column is named 'x'"),
        ({"x": [[1], [2, 3]]}, "'x' holds values of type list"),
        ({"x": np.ones((2, 2))}, "'x' has the shape"),
        ({"x": [1j, 2j]}, "complex"),
        ({"x": [10**400, 1]}, "past 1e308"),
        (pd.DataFrame({"x": [[1], [2]]}), "'x' holds values of type list"),
        (pl.DataFrame({"x": [[1]]}), "'x' holds values of type List"),
        (pa.table({"x": [[1]]}), "'x' holds values of type list"),
        (pl.LazyFrame({"x": [1]}), "Collect it"),
        (pd.Series([1]), "type Series"),
        ([1, 2], "type list"),
        (None, "type NoneType"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(DataError, match=message):
        as_frame(data).column("x")


def test_an_unusable_column_does_no_harm_until_asked_for():
    frame = as_frame(pd.DataFrame([[1, 2, [3], 4]], columns=["a", "a", "b", 0]))
    assert frame.column("0").tolist() == [4]


@pytest.mark.parametrize(
    "value", ["2024-01-02", "2 Jan 2024", "2024-01-02T00:00Z", dt.date(2024, 1, 2), pd.Timestamp("2024-01-02")]
)
def test_new_dates_take_the_training_unit(value):
    frame = as_frame({"day": [value, None]})
    assert_array_equal(frame.column_as("day", "date"), [19724, np.nan])
    assert_array_equal(frame.column_as("day", "datetime"), [19724 * 86400, np.nan])


def test_new_dates_must_be_certain():
    with pytest.raises(DataError, match="'01/02/2024' in row 2"):
        as_frame({"day": ["2024-01-02", "01/02/2024"]}).column_as("day", "date")


def test_a_frame_of_columns_pickles():
    frame = Frame.of_columns({"g": Factor(np.array([1, 0]), ("a", "b"), "text"), "x": np.ones(2)}, "pandas")
    copy = pickle.loads(pickle.dumps(frame))
    assert (copy.n_rows, copy.library, labels(copy.column("g"))) == (2, "pandas", ["b", "a"])
    assert as_frame(copy) is copy


def test_only_what_is_needed_is_imported(tmp_path):
    (tmp_path / "clean.csv").write_text("x,g\n1.5,a\n2,b\n")
    script = """
import sys
from linkwise.data import frame, levels, sources, tables
frame.as_frame({"g": ["a", "b"]}).column("g")
assert "polars" not in sys.modules
sources.read_frame("clean.csv").column("g")
print(*{"pandas", "pyarrow", "narwhals", "chardet", "clevercsv", "python_calamine", "pyuca"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.strip() == ""


def test_text_levels_are_in_the_order_of_r_in_an_english_locale():
    # From R 4.5: icuSetCollate(locale = "en_US"), then sort().
    labels = (
        "(none)|<18|>60|18-30|60+|a b|a_b|a-b|a.b|a1|ab|emile|Emile|émile|Émile|eve|Eve|Östra|Oz|straße|strasst|zoe"
    )
    assert "|".join(as_frame({"g": labels.split("|")[::-1]}).column("g").levels) == labels


@pytest.mark.parametrize("ordered", [False, True])
def test_a_categorical_column_says_whether_it_is_ordered(ordered):
    table = pd.DataFrame({"g": pd.Categorical([10, 2, 10], [10, 2], ordered=ordered)})
    for data in (table, pa.table(table)):
        factor = as_frame(data).column("g")
        assert (factor.levels, factor.ordered) == (("10", "2"), ordered)
