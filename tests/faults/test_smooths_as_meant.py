"""Cycles, curves by a factor, their differences and their derivatives."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linkwise as lw


def estimates(table):
    return table["estimate"].to_numpy()


def wave(values, period):
    rng, t = np.random.default_rng(0), np.tile(values, 720 // len(values))
    x = rng.uniform(size=len(t))
    return {"t": t, "x": x, "y": np.sin(2 * np.pi * t / period) + rng.normal(0, 0.1, len(t))}


@pytest.mark.parametrize("term", ["s(t, bs = 'cc')", "te(t, x, bs = c('cc', 'cr'), k = c(7, 3))"])
@pytest.mark.parametrize(
    ("values", "period"),
    [
        (np.arange(1, 13), 12),
        (np.delete(np.arange(1, 13), 6), 12),
        (np.arange(24), 24),
        (np.arange(0, 24, 3), 24),
        (np.arange(48) / 2, 24),
        (np.arange(12) / 12, 1),
        (np.arange(1, 8), 7),
        (np.arange(25), 24),
        (np.arange(-180, 181, 30), 360),
        (np.linspace(0, 1, 40), 1),
    ],
)
def test_a_cycle_has_its_true_period(term, values, period):
    fit = lw.gam(f"y ~ {term}", wave(values, period))
    first, later = (
        estimates(fit.predict({"t": values + shift, "x": np.full(len(values), 0.5)})) for shift in (0, period)
    )
    assert_allclose(first, later, atol=1e-9)
    assert_allclose(first, np.sin(2 * np.pi * values / period), atol=0.05)


def test_knots_still_set_the_cycle():
    fit = lw.gam("y ~ s(t, bs = 'cc')", wave(np.arange(1, 13), 12), knots={"t": [1, 12]})
    assert np.ptp(estimates(fit.predict({"t": [1, 12]}))) < 1e-12


def test_curvature_is_continuous_around_a_cycle():
    fit = lw.gam("y ~ s(t, bs = 'cc')", wave(np.arange(24) + 0.25, 24), knots={"t": [-0.5, 23.5]})
    curvatures = estimates(fit.smooth_effect("s(t)", {"t": [23.5 - 1e-7, -0.5, 23.5, 47.5]}, derivative=2))
    assert_allclose(curvatures, curvatures[0], rtol=1e-4)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x, code = rng.uniform(1, 9, 300), np.arange(300) % 3
    y = 2.0 * code + np.sin(2 * np.log(x) + code) + rng.normal(0, 0.2, 300)
    return pl.DataFrame({"x": x, "code": code, "g": np.array(list("abc"))[code], "z": rng.normal(size=300), "y": y})


@pytest.mark.parametrize(
    ("short", "whole"),
    [
        ("s(x, by = g)", "g + s(x, by = g)"),
        ("0 + s(x, by = g)", "0 + g + s(x, by = g)"),
        ("s(x, by = factor(code))", "factor(code) + s(x, by = factor(code))"),
        ("s(x) + s(x, by = ordered(g))", "g + s(x) + s(x, by = ordered(g))"),
        ("z + z:g + te(x, z, by = g, k = 3)", "z + g + z:g + te(x, z, by = g, k = 3)"),
    ],
)
def test_curves_by_a_factor_get_its_term(data, short, whole):
    first, second = (lw.gam(f"y ~ {terms}", data) for terms in (short, whole))
    assert first.names == second.names
    assert_allclose(first.fitted(), second.fitted(), atol=1e-6)


@pytest.mark.parametrize(
    "terms", ["factor(g) + s(x, by = g)", "(1 | g) + s(x, by = g)", "s(x, by = g) - g", "s(x, by = z)"]
)
def test_no_term_is_added_twice_or_against_the_formula(data, terms):
    assert not {"gb", "z"} & set(lw.gam(f"y ~ {terms}", data).names)


@pytest.mark.parametrize("terms", ["", "0 + g +", "z + factor(g) +", "(1 | g) +", "s(x) +"])
def test_a_difference_of_curves_is_that_of_the_predictions(data, terms):
    fit, x = lw.gam(f"y ~ {terms} s(x, by = g)", data), [1.5, 4.0, 8.0]
    table = fit.smooth_difference("s(x):gc", "s(x):gb", {"x": x})
    c, b = (fit.model_matrix({"x": x, "z": x, "g": [level] * 3}) for level in "cb")
    assert_allclose(estimates(table), (c - b) @ np.nan_to_num(fit.coef), atol=1e-9)
    assert_allclose(table["std_error"], np.sqrt(np.diag((c - b) @ np.nan_to_num(fit.vcov()) @ (c - b).T)), rtol=1e-6)


def test_a_difference_that_depends_on_another_variable_is_refused(data):
    fit = lw.gam("y ~ g * z + s(x, by = g)", data)
    with pytest.raises(lw.LinkwiseError, match="g:z"):
        fit.smooth_difference("s(x):gc", "s(x):gb")
    assert len(fit.smooth_difference("s(x):gc", "s(x):gb", derivative=1)) == 100


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("term", ["s(log(x))", "s(scale(x))", "s(I(1/x))"])
def test_derivatives_are_in_the_column(data, term, order):
    fit = lw.gam(f"y ~ {term}", data.filter(g="a"))
    table = fit.smooth_effect(fit.smooths()["term"][0], derivative=order, points=9)
    x, step = table["x"].to_numpy(), 1e-4
    low, middle, high = (estimates(fit.predict({"x": x + shift})) for shift in (-step, 0, step))
    differenced = (high - low) / (2 * step) if order == 1 else (high - 2 * middle + low) / step**2
    assert_allclose(estimates(table), differenced, atol=2e-3)
    assert_allclose(
        estimates(fit.smooth_effect(fit.smooths()["term"][0], {"x": x}, derivative=order)), estimates(table)
    )
    axes = fit.plot_smooth(derivative=order)
    assert axes.get_xlabel() == "x"
    axes.figure.clear()


def test_streamed_fits_agree(data, tmp_path):
    data.sort("g").write_parquet(tmp_path / "d.parquet", row_group_size=50)
    fits = [lw.gam("y ~ s(log(x), by = g)", source) for source in (data, pl.scan_parquet(tmp_path / "d.parquet"))]
    for order in (0, 1):
        tables = [fit.smooth_difference("s(log(x)):gc", "s(log(x)):ga", derivative=order) for fit in fits]
        assert_allclose(*map(estimates, tables), atol=1e-5)
