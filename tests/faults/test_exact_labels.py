"""A label is never changed by being read as a float."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import linkwise as lw

SMALL = np.repeat(np.arange(6), 8)
IDS = (310_000_000_000_000_001 + SMALL).tolist()
X = np.random.default_rng(0).normal(size=48)
Y = SMALL**2 + X + np.random.default_rng(1).normal(size=48)
MEANS = Y.reshape(6, 8).mean(axis=1)


def saved(write, path):
    write(path)
    return path


SOURCES = {
    "list": lambda ids, _: {"id": ids},
    "array": lambda ids, _: {"id": np.array(ids, dtype=np.uint64)},
    "decimal": lambda ids, _: {"id": list(map(Decimal, ids))},
    "pandas": lambda ids, _: pd.DataFrame({"id": ids}),
    "nullable": lambda ids, _: pd.DataFrame({"id": pd.array(ids, dtype="Int64")}),
    "pandas arrow": lambda ids, _: pd.DataFrame({"id": pd.array(ids, dtype="int64[pyarrow]")}),
    "polars": lambda ids, _: pl.DataFrame({"id": ids}),
    "polars decimal": lambda ids, _: pl.DataFrame({"id": ids}).cast(pl.Decimal(20, 0)),
    "arrow": lambda ids, _: pa.table({"id": ids}),
    "csv": lambda ids, folder: saved(pl.DataFrame({"id": ids, "z": 1}).write_csv, folder / "new.csv"),
    "parquet": lambda ids, folder: saved(pl.DataFrame({"id": ids}).write_parquet, folder / "new.parquet"),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=list(SOURCES))
def test_long_ids_are_found_in_new_data_of_every_kind(tmp_path, source):
    fit = lw.glm("y ~ factor(id)", {"id": IDS, "y": Y})
    table = pl.DataFrame(fit.predict(source([IDS[-1], IDS[8]], tmp_path)))
    assert table["estimate"].to_list() == approx(MEANS[[5, 1]])
    assert list(map(int, table["id"])) == [IDS[-1], IDS[8]]


@pytest.fixture(params=["memory", "csv", "stream"])
def data(request, tmp_path, monkeypatch):
    table = pl.DataFrame({"id": IDS, "small": SMALL, "other": IDS[::-1], "x": X, "y": Y})
    if request.param == "stream":
        monkeypatch.setattr("linkwise.data.streams.SMALL_CELLS", 0)
        monkeypatch.setattr("linkwise.data.streams.PARTITION_ROWS", 20)
        return table.lazy()
    return saved(table.write_csv, tmp_path / "d.csv") if request.param == "csv" else table


def test_long_ids_are_levels_with_every_digit(data):
    fit = lw.glm("y ~ 0 + factor(id)", data)
    assert list(fit.names) == [f"factor(id){id_}" for id_ in IDS[::8]]
    means = fit.means("id")
    assert means["estimate"].to_list() == approx(MEANS)
    assert list(map(int, means["id"])) == IDS[::8]
    assert fit.means(at={"id": IDS[8]})["estimate"].to_list() == approx([MEANS[1]])


@pytest.mark.parametrize(
    ("fitter", "formula", "options"),
    [
        (lw.glm, "y ~ x", {"cluster": "{0}"}),
        (lw.glm, "y ~ relevel(factor({0}), ref = '{1}') + x", {}),
        (lw.glm, "y ~ interaction({0}, x > 0)", {}),
        (lw.glm, "y ~ I({0} == {1}) + I({0} == {2})", {}),
        (lw.glm, "y ~ I({0} %in% c({1}, {2})) + I({0} > {2})", {}),
        (lw.glm, "y ~ factor({0}) + x:I({0} <= {2})", {}),
        (lw.glmm, "y ~ x + (1 | {0})", {}),
        (lw.gam, "y ~ x + s({0}, bs = 're')", {}),
        (lw.gam, "y ~ factor({0}) + s(x, by = factor({0}), k = 3)", {}),
    ],
)
def test_long_ids_act_as_short_ones_in_every_role(data, fitter, formula, options):
    if fitter is lw.glmm and isinstance(data, pl.LazyFrame):
        data = data.collect()
    long, short = (
        fitter(formula.format(*names), data, **{key: value.format(*names) for key, value in options.items()})
        for names in (("id", IDS[8], IDS[16]), ("small", 1, 2))
    )
    assert long.coef == approx(short.coef)
    assert long.se == approx(short.se)


def test_two_columns_of_long_ids_compare_exactly(data):
    assert lw.glm("y ~ I(id > other)", data).coef[0] == approx(Y[:24].mean())


def test_ids_that_went_through_floats_are_refused():
    with pytest.raises(lw.LinkwiseError, match="more digits than floats hold"):
        lw.glm("y ~ factor(id)", {"id": np.array(IDS) + 100.0 * SMALL, "y": Y})
    with pytest.raises(lw.LinkwiseError, match="more digits than floats hold"):
        lw.glm("y ~ factor(id %% 10)", {"id": IDS, "y": Y})
    with pytest.raises(lw.LinkwiseError, match="more digits than floats hold"):
        lw.glmm("y ~ (1 | id)", {"id": IDS, "y": Y}).predict({"id": [float(IDS[0])]})


def test_a_long_constant_survives_a_pickle():
    fit = pickle.loads(pickle.dumps(lw.glm(f"y ~ I(id == {IDS[8]})", {"id": IDS, "y": Y})))
    assert fit.predict({"id": [IDS[8]]})["estimate"][0] == approx(MEANS[1])


def csv(folder, cells, name="d.csv", repeats=4):
    rows = (f"{cell},{at + row / 100}\n" for at, cell in enumerate(cells) for row in range(repeats))
    (folder / name).write_text("code,y\n" + "".join(rows))
    return folder / name


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (['"010"', '"10"', '"9"'], ["9", "010", "10"]),
        (["010", "10", "9", "NA"], ["9", "010", "10"]),
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (['"1.50"', '"2.000"'], ["1.50", "2.000"]),
        (["1.0", "2.0", "2.50"], ["1", "2", "2.5"]),
        (['"NA"', '"SA"', "NA", '""'], ["NA", "SA"]),
        (['"NA"', '"NULL"', '"01"'], ["01", "NA", "NULL"]),
    ],
)
def test_a_file_keeps_its_labels(tmp_path, cells, levels):
    fit = lw.glm("y ~ 0 + factor(code)", csv(tmp_path, cells))
    assert [name.removeprefix("factor(code)") for name in fit.names] == levels
    assert fit.nobs == 4 * len(levels)


def test_a_label_far_down_a_file_is_kept(tmp_path):
    assert lw.glm("y ~ factor(code)", csv(tmp_path, ["5", "05"], repeats=300)).rank == 2


def test_padded_numbers_are_still_numbers(tmp_path):
    path = csv(tmp_path, ["01", "02", "10", '"NA"'])
    assert lw.glm("y ~ code", path).names == ("(Intercept)", "code")
    path = csv(tmp_path, ["01", "02", "10"])
    assert lw.glm("y ~ I(code == 2)", path).coef[1] == approx(0, abs=1e-12)
    assert lw.glm("y ~ factor(code, levels = c(10, 2, 1))", path).coef[1:] == approx([-1, -2])
    fit = lw.glm("y ~ factor(code)", path)
    for new in ([2], ["02"]):
        assert fit.predict({"code": new})["estimate"][0] == approx(1.015)
    assert lw.glm("y ~ factor(code)", {"code": [1, 2, 10] * 2, "y": range(6)}).predict(path).height == 12


def test_quoted_codes_are_no_slope(tmp_path):
    with pytest.raises(lw.DataError, match=r"factor\(code\)"):
        lw.glm("y ~ code", csv(tmp_path, ['"007"', '"7"', '"8"']))


DOSES = np.array([0.1, 0.3, 0.7, 1.1, 2.3, 1e-5], dtype=np.float32)[SMALL]


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_float32_is_the_decimal_that_it_shows(table):
    data = table({"dose": DOSES, "y": Y})
    fit = lw.glm("y ~ factor(dose)", data)
    assert fit.names[1:3] == ("factor(dose)0.1", "factor(dose)0.3")
    assert pl.DataFrame(fit.predict({"dose": [0.7]}))["estimate"][0] == approx(MEANS[2])
    assert lw.glm("y ~ I(dose == 0.3)", data).coef.sum() == approx(MEANS[1])
    assert lw.glm("y ~ cut(dose, c(0, 0.1, 3))", data).coef[0] == approx(MEANS[[0, 5]].mean())


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 999_999), st.integers(-12, 12))
def test_any_six_digits_survive_float32(digits, exponent):
    value = float(f"{digits}e{exponent}")
    fit = lw.glm(f"y ~ I(x == {value!r})", {"x": np.array([value, value, 0, 0], np.float32), "y": [1, 2, 4, 5]})
    assert fit.coef[1] == approx(-3)


@pytest.mark.parametrize(
    ("values", "label"),
    [
        (pd.Categorical(np.array([0.1, 0.2], np.float32)), "0.2"),
        (pd.Categorical(pd.to_datetime(["2024-01-01", "2024-01-09"]).as_unit("ns")), "2024-01-09"),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 9)], "2024-01-09"),
        (pd.to_datetime(["2024-01-01 00:00", "2024-01-01 23:30"]).tz_localize("Asia/Tokyo"), "2024-01-01 23:30:00"),
        ([dt.timedelta(hours=1), dt.timedelta(hours=36)], "36:00:00"),
        ([dt.time(8), dt.time(9, 30)], "09:30:00"),
    ],
)
def test_levels_print_as_written(values, label):
    data = pd.DataFrame({"g": values}).iloc[[0, 1, 0, 1]].assign(y=[1, 5, 2, 7])
    fit = lw.glm("y ~ factor(g)", data)
    assert fit.names[1] == f"factor(g){label}"
    assert fit.predict({"g": [label]})["estimate"][0] == approx(6)
    assert fit.means("g")["estimate"].to_list() == approx([1.5, 6])


def test_levels_beyond_ascii_sort_as_in_r():
    # R 4.5: icuSetCollate(locale = "en_US"), then sort().
    levels = ["<5", "≥5", "€9", "1", "Ærø", "Afrika", "Łódź", "Lublin", "Øst", "Ouest", "Zug", "ґанок", "дім"]
    fit = lw.glm("y ~ 0 + g", {"g": levels[::-1] * 2, "y": Y[:26]})
    assert [name[1:] for name in fit.names] == levels


def test_a_chunked_dictionary_may_hold_nulls():
    chunks = [pa.array(part).dictionary_encode(null_encoding="encode") for part in (["b", None, "a"], [None, "a", "b"])]
    fit = lw.glm("y ~ 0 + g", pa.table({"g": pa.chunked_array(chunks), "y": [1, 9, 4, 9, 6, 3]}))
    assert dict(zip(fit.names, fit.coef, strict=True)) == approx({"gb": 2, "ga": 5})
