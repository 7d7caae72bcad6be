"""What must hold of any additive fit: invariances, limits with closed forms, and exact derivatives."""

import pickle

import mpmath
import numpy as np
import polars as pl
import pytest
from additive.additive_data import generated, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import linkwise as lw
from linkwise.data import streams
from linkwise.design.frame import ModelFrame
from linkwise.design.smooths import scan
from linkwise.inference.smooths.tails import chi_square_sum_tail

DATA = generated()
NEW = DATA.head(6)
FAMILIES = ["gaussian", "poisson", "binomial", "gamma", "negative_binomial", "tweedie"]
TERMS = [
    "s(x) + s(z, bs = 'ps')",
    "g + s(x, by = g, bs = 'cr', k = 5)",
    "s(x, k = 6) + te(x, z, k = 4)",
    "s(x) + (1 | h)",
]
few = settings(max_examples=12, deadline=None, derandomize=True, database=None)
models = given(st.sampled_from(FAMILIES), st.sampled_from(TERMS), st.integers(0, 1000))


def fit_of(family, terms, data, **options):
    return lw.gam(f"{family} ~ {terms}", data, family, link="log" if family == "gamma" else None, **options)


def assert_same(first, second, new=NEW, other_new=NEW, rtol=1e-5):
    assert_allclose(numbers(first.predict(new)), numbers(second.predict(other_new)), rtol=rtol, atol=1e-8)
    tested = (numbers(fit.smooths(), "edf", "p_value") for fit in (first, second))
    assert_allclose(*tested, rtol=10 * rtol, atol=1e-5)
    assert first.loglik == pytest.approx(second.loglik, rel=rtol)


@few
@models
def test_row_order(family, terms, seed):
    first, second = (fit_of(family, terms, data) for data in (DATA, DATA.sample(fraction=1, shuffle=True, seed=seed)))
    assert_same(first, second)
    assert_allclose(first.coef, second.coef, atol=1e-5)


@few
@models
def test_units_and_origin(family, terms, seed):
    moved = DATA.with_columns(x=(pl.col("x") + seed) * 10.0 ** (seed % 13 - 6), z=pl.col("z") * 1e7)
    assert_same(fit_of(family, terms, DATA), fit_of(family, terms, moved), other_new=moved.head(6))


@few
@models
def test_frequency_is_repeated_rows(family, terms, seed):
    data = generated(120, seed)
    repeated = data[np.repeat(np.arange(120), data["times"])]
    assert_same(fit_of(family, terms, data, frequency="times"), fit_of(family, terms, repeated))


@pytest.mark.parametrize("terms", TERMS)
def test_zero_weights_count_toward_nothing(terms):
    assert_same(*(fit_of("gaussian", terms, d, weights="times") for d in (DATA, DATA.filter(pl.col("times") > 0))))


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_units_of_the_response_and_of_a_numeric_by(size):
    scaled = DATA.with_columns(pl.col("gaussian", "z") * size)
    plain, other = (lw.gam("gaussian ~ s(x, by = z) + (0 + z | h)", data) for data in (DATA, scaled))
    assert_allclose(other.fitted() / size, plain.fitted(), atol=1e-6)


@pytest.mark.parametrize(("family", "terms"), list(zip(FAMILIES[1:5], TERMS, strict=True)))
def test_streamed_data(family, terms, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "SMALL_CELLS", 100)
    monkeypatch.setattr(streams, "PARTITION_ROWS", 70)
    for place, part in enumerate(DATA.iter_slices(70)):
        part.write_parquet(tmp_path / f"{place}.parquet")
    streamed = fit_of(family, terms, pl.scan_parquet(tmp_path / "*.parquet"))
    assert not streamed._model.frame.sample.in_memory
    assert_same(streamed, fit_of(family, terms, DATA), rtol=1e-9)


def test_streamed_data_with_too_many_values_to_hold(monkeypatch):
    data, terms = generated(12_000), "s(x, bs = 'cr')"
    whole = fit_of("poisson", terms, data)
    monkeypatch.setattr(streams, "SMALL_CELLS", 100)
    monkeypatch.setattr(streams, "PARTITION_ROWS", 6000)
    monkeypatch.setattr(scan, "MOST_POINTS", 4000)
    thinned = fit_of("poisson", terms, data.lazy())
    gaps = (thinned.predict(NEW)["estimate"] - whole.predict(NEW)["estimate"]) / whole.predict(NEW)["std_error"]
    assert 0 < gaps.abs().max() < 0.05
    assert thinned.smooth_effect("s(x)", data)["estimate"].sum() == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_start_from_some_rows_ends_at_the_same_fit(family, monkeypatch):
    data, terms = generated(52_000), "s(x, bs = 'cr') + s(times, k = 4)"
    previewed = fit_of(family, terms, data)
    assert previewed._model.frame.preview is not None
    monkeypatch.setattr(ModelFrame, "preview", None)
    assert_same(previewed, fit_of(family, terms, data))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_an_infinite_penalty_leaves_the_glm(family):
    smooth, line = fit_of(family, "s(x) + g", DATA, sp=1e20), lw.glm(f"{family} ~ x + g", DATA, family)
    assert_allclose(numbers(smooth.predict(NEW)), numbers(line.predict(NEW)), rtol=1e-7)
    assert smooth.aic == pytest.approx(line.aic)
    assert smooth.smooths()["p_value"][0] == pytest.approx(line.coefficients()["p_value"][1], rel=1e-6)


def test_smooths_shrink_to_a_line_or_to_nothing():
    x = np.tile(np.arange(10.0), 2)
    data = {"x": x, "line": 2 * x + np.repeat([-1, 1], 10), "flat": np.repeat([-1.0, 1], 10), "exact": 3 * x}
    assert lw.gam("line ~ s(x)", data).smooths()["edf"][0] == pytest.approx(1, abs=1e-6)
    assert lw.gam("flat ~ s(x)", data, select=True).smooths()["edf"][0] == pytest.approx(0, abs=1e-6)
    assert_allclose(lw.gam("exact ~ s(x)", data).fitted(), 3 * x, atol=1e-10)
    assert lw.gam("I(0 * x + 3) ~ s(x)", data).smooths()["p_value"][0] > 0.5


def test_a_balanced_random_effect_has_the_anova_estimate():
    rng = np.random.default_rng(1)
    y = rng.normal(size=(500, 1)) + rng.normal(size=(500, 4))
    data = {"y": y.ravel(), "id": np.repeat(np.arange(500), 4)}
    within, between = y.var(axis=1, ddof=1).mean(), 4 * y.mean(axis=1).var(ddof=1)
    fit = lw.gam("y ~ s(id, bs = 're')", data)
    assert list(fit.auxiliary.values()) == pytest.approx(np.sqrt([(between - within) / 4, within]), rel=1e-6)
    assert fit.dispersion == pytest.approx(within, rel=1e-6)
    exact = special.fdtrc(499, round(fit.df_resid), between / within)
    assert np.log(fit.smooths()["p_value"][0]) == pytest.approx(np.log(exact), rel=1e-5)


@pytest.mark.parametrize("method", ["REML", "ML", "GCV"])
@pytest.mark.parametrize("family", FAMILIES)
def test_derivatives_of_the_criteria(family, method):
    if method == "GCV" and family in FAMILIES[4:]:
        with pytest.raises(lw.MethodError, match="REML"):
            fit_of(family, "s(x)", DATA, method=method)
        return
    smoothed = fit_of(family, "te(x, z, k = 4) + (1 | h)", DATA, method=method, gamma=1.2)._model.smoothed
    objective, point = smoothed.objective, smoothed.trial.params * 0.9
    point[:3] = 0.5, 1.0, 1.5
    with np.errstate(all="ignore"):
        centre = objective.at(point, smoothed.trial)
        ends = [[objective.at(point + s * step, centre) for s in (1, -1)] for step in 1e-4 * np.eye(len(point))]
    assert_allclose(centre.gradient, [(up.value - down.value) / 2e-4 for up, down in ends], rtol=1e-4, atol=1e-4)
    if family == "gaussian":
        assert_allclose(centre.hessian, [(up.gradient - down.gradient) / 2e-4 for up, down in ends], atol=1e-5)


@pytest.mark.parametrize("statistic", [1e-3, 1, 8, 60, 900])
def test_tails_of_chi_square_sums(statistic):
    for count in (1, 2, 7, 30, 300, 5000):
        one, many = np.ones(1), np.array([count], dtype=float)
        assert chi_square_sum_tail(statistic, one, many) == pytest.approx(
            special.chdtrc(count, statistic), rel=1e-8, abs=0
        )
        exact = special.fdtrc(count, 11, statistic / count)
        assert chi_square_sum_tail(statistic, one, many, 11) == pytest.approx(exact, rel=1e-8, abs=0)
    # A sum of two exponentials.
    exact = float((mpmath.exp(-statistic / 2) - 0.3 * mpmath.exp(-statistic / 0.6)) / 0.7)
    assert chi_square_sum_tail(statistic, np.array([1, 1, 0.3, 0.3])) == pytest.approx(exact, rel=1e-8, abs=0)


def test_a_fit_pickles():
    fit = fit_of("negative_binomial", TERMS[3], DATA)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())
