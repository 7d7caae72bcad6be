"""What must not change a mixed model's answers."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixed.mixed_cases import DATA, columns, limits
from numpy.testing import assert_allclose

import linkwise as lw

MADE = DATA["made"]
quick = settings(max_examples=8, deadline=None, derandomize=True, database=None)
models = st.sampled_from(
    [
        ("normal ~ x + (x | a) + (1 | b)", {}),
        ("binary ~ x + (1 | a)", {"family": "binomial"}),
        ("amount ~ x + (1 | c/a)", {"family": "gamma", "link": "log"}),
        ("hits ~ x + (x || a) + (1 | b)", {"family": "negative_binomial"}),
    ]
)
seeds = st.integers(0, 1000)


def taken(rows):
    return {name: values[rows] for name, values in MADE.items()}


def assert_same(first, second):
    new = {"x": [0.5, -1], "a": [3, 99], "b": [2, 5], "c": [0, 1]}
    assert_allclose(*(np.r_[fit.coef, fit.se, fit.loglik, fit.nobs] for fit in (first, second)), rtol=1e-5)
    assert_allclose(*(list(fit.auxiliary.values()) for fit in (first, second)), rtol=1e-5)
    assert_allclose(*(columns(fit.predict(new), "estimate", "conf_low") for fit in (first, second)), rtol=1e-4)


@quick
@given(models, seeds)
def test_row_order(model, seed):
    order = np.random.default_rng(seed).permutation(360)
    first, second = (lw.glmm(model[0], data, **model[1]) for data in (MADE, taken(order)))
    assert_same(first, pickle.loads(pickle.dumps(second)))
    assert_allclose(first.fitted()[order], second.fitted(), rtol=1e-5, atol=1e-6)


@quick
@given(models, seeds)
def test_frequencies_equal_repeated_rows(model, seed):
    counts = np.random.default_rng(seed).integers(3, size=360)
    repeated = taken(np.repeat(np.arange(360), counts))
    assert_same(lw.glmm(model[0], MADE, frequency=counts, **model[1]), lw.glmm(model[0], repeated, **model[1]))


@quick
@given(models)
def test_rows_and_whole_groups_of_zero_weight_count_for_nothing(model):
    kept = (MADE["a"] != 7) & (MADE["w"] > 1)
    weighted, dropped = (
        lw.glmm(model[0], MADE, weights=kept * 1.0, **model[1]),
        lw.glmm(model[0], taken(kept), **model[1]),
    )
    assert_same(weighted, dropped)
    assert_allclose(weighted.fitted(), columns(dropped.predict(MADE), "estimate"), rtol=1e-5, atol=1e-6)


@quick
@given(st.integers(-8, 8), st.sampled_from([0, 2000, 1e6]), st.integers(-9, 9))
def test_units_and_origin(x_power, origin, y_power):
    x_unit, y_unit, formula = 10.0**x_power, 10.0**y_power, "normal ~ x + (x | a)"
    plain = lw.glmm(formula, MADE, reml=False)
    moved = lw.glmm(formula, MADE | {"x": (MADE["x"] + origin) * x_unit, "normal": MADE["normal"] * y_unit}, reml=False)
    assert_allclose(moved.fitted() / y_unit, plain.fitted(), atol=1e-6)
    assert_allclose(moved.loglik + 360 * np.log(y_unit), plain.loglik)
    slope, expected = (columns(fit.confint("sd(x | a)"), "estimate", "conf_low", "conf_high") for fit in (moved, plain))
    assert_allclose(slope * x_unit / y_unit, expected, rtol=1e-5)


def test_a_common_factor_in_the_weights_only_rescales_the_dispersion():
    first, second = (lw.glmm("amount ~ x + (1 | a)", MADE, "gamma", link="log", weights=k * MADE["w"]) for k in (1, 50))
    assert_allclose(
        np.r_[second.coef, second.loglik, second.dispersion / 50],
        np.r_[first.coef, first.loglik, first.dispersion],
        rtol=1e-6,
    )


def test_a_number_may_be_both_a_trend_and_a_group():
    both, apart = lw.glmm("normal ~ b + (1 | b)", MADE), lw.glmm("normal ~ b + (1 | copy)", MADE | {"copy": MADE["b"]})
    assert both.names == ("(Intercept)", "b")
    assert_allclose(both.se, apart.se)
    assert_allclose(columns(both.slopes("b"), "estimate", "std_error"), [apart.coef[1], apart.se[1]], rtol=1e-6)


def test_a_response_far_from_zero():
    y = (MADE["normal"] + 1e10) - 1e10
    near, far = (lw.glmm("y ~ x + (x | a)", MADE | {"y": y + shift}, reml=False) for shift in (0, 1e10))
    assert_allclose(*(np.r_[fit.se, list(fit.auxiliary.values()), fit.null_deviance] for fit in (near, far)), rtol=1e-4)
    assert_allclose(*(columns(fit.coefficients(), "df") for fit in (near, far)), rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1e6, 1e9])
def test_likelihood_methods_at_a_zero_variance_do_not_depend_on_units(unit):
    rng = np.random.default_rng(1)
    group, x = np.repeat(np.arange(10), 8), rng.normal(size=80)
    data = {"g": group, "h": np.tile([0, 1, 2, 3], 20), "x": x}
    y = 0.3 * x + rng.normal(size=10)[group] + rng.normal(size=80)
    y -= (np.bincount(data["h"], y) / 20)[data["h"]]
    plain, scaled = (lw.glmm("y ~ x + (1 | g) + (1 | h)", data | {"y": y * size}) for size in (1, unit))
    assert plain.auxiliary["sd(Intercept | h)"] == 0
    assert_allclose(*(columns(fit.anova(method="lr"), "statistic") for fit in (scaled, plain)), rtol=1e-6)
    expected = limits(plain.confint(["x", *plain.auxiliary], method="profile"))
    assert_allclose(limits(scaled.confint(["x", *plain.auxiliary], method="profile")) / unit, expected, rtol=1e-6)
