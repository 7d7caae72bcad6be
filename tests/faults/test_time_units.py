"""Dates, date-times and durations keep their units."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import linkwise as lw

N = 60
DAY = pd.date_range("2024-03-01", periods=N)
STAY = pd.to_timedelta(np.arange(N) % 7 * 24 + 3, unit="h")
TABLE = pd.DataFrame(
    {
        "day": DAY.date,
        "due": (DAY + pd.Timedelta(days=3)).date,
        "left": DAY + STAY,
        "stay": STAY,
        "local": (DAY + pd.Timedelta(hours=5)).tz_localize("Australia/Sydney"),
        "y": np.random.default_rng(0).normal(size=N),
    }
)
SECONDS, ROW = STAY.total_seconds().to_numpy(), np.arange(N)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, lambda table: table.to_dict("list")])
@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("left - day", SECONDS),
        ("left - (day + 1)", SECONDS - 86_400),
        ("(day + stay) - left + stay", SECONDS),
        ("as.Date(left) - day", SECONDS // 86_400),
        ("stay / (due - day)", SECONDS / 86_400 / 3),
        ("stay > due - day", SECONDS > 3 * 86_400),
        ("stay > '48:00'", SECONDS > 48 * 3600),
        ("left > due", SECONDS > 3 * 86_400),
        ("pmin(left, due) - day", np.minimum(SECONDS, 3 * 86_400)),
        ("ifelse(y > 0, left, due) - day", np.where(TABLE.y > 0, SECONDS, 3 * 86_400)),
        ("left - min(day)", SECONDS + 86_400 * ROW),
        ("day >= '2024-03-11'", ROW >= 10),
        ("day > as.POSIXct('2024-03-11 12:00')", ROW > 10),
        ("day %in% c('2024-03-02', '2024-03-04')", np.isin(ROW, [1, 3])),
        ("local >= as.Date('2024-03-11')", ROW >= 10),
        ("local >= '2024-04-20 05:00'", ROW >= 50),
        ("local > '2024-03-10T18:00Z'", ROW > 10),
        ("as.Date(local) - min(day)", ROW),
        ("local - day", np.where(ROW == 37, 6, 5) * 3600),  # The clocks went back on 7 April.
    ],
)
def test_an_expression_keeps_its_units(convert, term, expected):
    data = convert(TABLE)
    fit = lw.glm(f"y ~ I({term})", data)
    assert np.asarray(fit.model_matrix(data))[:, 1] == approx(np.asarray(expected, dtype=float))


def test_breaks_and_knots_take_the_unit_of_their_column():
    fit = lw.glm("y ~ 0 + cut(local, as.Date(c('2024-03-01', '2024-03-11', '2024-06-01')))", TABLE)
    assert fit.names[0].endswith("(2024-03-01,2024-03-11]")
    assert fit.coef == approx([TABLE.y[:10].mean(), TABLE.y[10:].mean()])
    dated, counted = (
        lw.glm(f"y ~ ns(left, knots = {knot})", TABLE) for knot in ("as.Date('2024-04-01')", 19_814 * 86_400)
    )
    assert dated.coef == approx(counted.coef)


def test_new_times_without_a_zone_are_on_the_clock_of_the_fit():
    fit = lw.glm("y ~ local", TABLE)
    for new in ("2024-03-01 05:00", TABLE.local[0], TABLE.local[0].tz_convert("UTC")):
        assert fit.predict({"local": [new]})["estimate"][0] == approx(fit.fitted()[0])


def test_dates_as_groups_and_as_a_trend():
    data = pd.concat([TABLE.assign(y=TABLE.y * 3 + np.roll(TABLE.y, shift)) for shift in (1, 2, 3)])
    fit = lw.glmm("y ~ day + (1 | day)", data)
    assert fit.names == ("(Intercept)", "day")
    assert "2024-03-01" in fit.random_effects().iloc[0].to_list()


@pytest.mark.parametrize(
    ("term", "reason"),
    [("left > stay", "beside a duration"), ("local - left", "time zone"), ("day > '01/02/2024'", "write a date")],
)
def test_what_has_no_one_meaning_is_refused(term, reason):
    with pytest.raises(lw.FormulaError, match=reason):
        lw.glm(f"y ~ I({term})", TABLE)


def test_a_slope_is_per_unit_of_its_own_column():
    fit = lw.glm("y ~ I(left - day)", TABLE)
    assert fit.slopes("day")["estimate"][0] == approx(-86_400 * fit.coef[1], rel=1e-4)
    assert fit.slopes("left")["estimate"][0] == approx(fit.coef[1], rel=1e-4)


def test_result_tables_show_dates_and_integers():
    data = TABLE.assign(week=DAY.date[ROW // 20 * 7], arm=ROW % 2)
    fit = lw.glm("y ~ factor(week) + factor(arm)", data)
    assert fit.means("week")["week"].to_list() == list(DAY[[0, 7, 14]])
    assert fit.means("arm")["arm"].dtype == np.int64
    assert fit.contrasts("week", reference=DAY.date[7])["term"][0] == "2024-03-01 - 2024-03-08"
