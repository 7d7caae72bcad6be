"""Boundaries, separation, invariances and refusals of the families with their own parameter, and of zero models."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import linkwise as lw
from linkwise import families as fam
from linkwise.results.distributional import DistributionalModel

DATA = pl.DataFrame(
    json.loads((Path(__file__).parents[1] / "reference" / "families.json").read_text())["data"], strict=False
)
MODELS = {
    "negative_binomial": ("count ~ x + g", "negative_binomial", {}),
    "generalized_poisson": ("under ~ x + g", "generalized_poisson", {}),
    "tweedie": ("amount ~ x + g", "tweedie", {}),
    "tweedie_fixed": ("amount ~ x + g", fam.Tweedie(1.5), {}),
    "beta": ("share ~ x + g", "beta", {}),
    "beta_binomial": ("cbind(hits, size - hits) ~ x + g", "beta_binomial", {}),
    "inflated": ("zeros ~ x + g", "negative_binomial", {"zero": "~ z + g"}),
    "hurdle": ("zeros ~ x + g", "negative_binomial", {"zero": "~ z + g", "hurdle": True}),
}
CUT = stats.chi2.ppf(0.95, 1) / 2


def fit_of(name, data=DATA, **more):
    formula, family, options = MODELS[name]
    return lw.glm(formula, data, family, **options, **more)


def numbers(fit):
    return [*fit.coef, *fit.se, *fit.auxiliary.values(), fit.loglik, fit.deviance, fit.null_deviance]


def ends(table):
    return [table["conf_low"][0], table["conf_high"][0]]


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=2, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 1000), vcov=st.sampled_from(["HC1", "model"]))
def test_frequencies_are_repeated_rows_in_any_order(name, seed, vcov):
    rng = np.random.default_rng(seed)
    copies = rng.integers(0, 4, len(DATA))
    repeated = DATA[rng.permutation(np.repeat(np.arange(len(DATA)), copies))]
    assert_allclose(
        numbers(fit_of(name, frequency=copies, vcov=vcov)), numbers(fit_of(name, repeated, vcov=vcov)), rtol=1e-6
    )


@pytest.mark.parametrize("name", MODELS)
def test_streamed_rows_and_pickles_give_the_same_fit(name):
    fit = fit_of(name, cluster="id")
    assert_allclose(numbers(fit_of(name, DATA.lazy(), cluster="id")), numbers(fit), rtol=1e-6)
    assert_allclose(numbers(pickle.loads(pickle.dumps(fit))), numbers(fit))


@pytest.mark.parametrize("name", ["negative_binomial", "tweedie", "inflated"])
def test_many_chunks_and_a_preview_give_the_same_fit(name):
    many = fit_of(name, pl.concat([DATA] * 350), vcov="HC0")
    few = fit_of(name, frequency=np.full(len(DATA), 350), vcov="HC0")
    assert_allclose(numbers(many), numbers(few), rtol=1e-6)


def test_a_preview_that_sees_only_zeros_is_passed_over():
    y = np.zeros(60_000)
    y[[1, 2, 40, 41]] = 1.3, 3.1, 2.2, 7.5
    assert_allclose(lw.glm("y ~ 1", {"y": y}, "tweedie").coef, np.log(y.mean()))


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_tweedie_does_not_depend_on_units(unit):
    plain, scaled = fit_of("tweedie"), fit_of("tweedie", DATA.with_columns(pl.col("amount") * unit))
    assert_allclose(
        [*scaled.coef[1:], *scaled.se, scaled.family.power], [*plain.coef[1:], *plain.se, plain.family.power], rtol=1e-7
    )
    assert_allclose(scaled.loglik + (DATA["amount"] > 0).sum() * np.log(unit), plain.loglik)


@pytest.mark.parametrize(
    ("formula", "family", "simpler", "name"),
    [
        ("under ~ x", fam.NegativeBinomial, "poisson", "theta"),
        ("cbind(under, 32 - under) ~ x + g", fam.BetaBinomial, "binomial", "precision"),
    ],
)
def test_without_overdispersion_the_fit_is_the_simpler_one(formula, family, simpler, name):
    data = DATA.with_columns(pl.col("under").clip(14, 19))
    fit, plain = lw.glm(formula, data, family), lw.glm(formula, data, simpler)
    assert fit.auxiliary == {name: np.inf}
    assert_allclose(
        [*fit.coef, *fit.se, fit.loglik, fit.deviance],
        [*plain.coef, *plain.se, plain.loglik, plain.deviance],
        rtol=1e-7,
    )
    low, high = ends(fit.confint([name]))
    assert high == np.inf
    assert_allclose(fit.loglik - lw.glm(formula, data, family(low)).loglik, CUT, rtol=1e-6)
    assert lw.anova(plain, fit)["p_value"][1] == 1
    assert "boundary" in str(fit.summary())


@pytest.mark.parametrize(
    ("name", "column"), [("negative_binomial", "count"), ("tweedie", "amount"), ("beta_binomial", "hits")]
)
def test_a_level_of_zeros_has_an_infinite_estimate_and_leaves_the_rest(name, column):
    fit = fit_of(name, DATA.with_columns(pl.col(column) * (pl.col("g") != "c")))
    rest = fit_of(name, DATA.filter(pl.col("g") != "c"))
    assert fit.coef[3] == -np.inf
    assert_allclose(
        [*fit.coef[:3], *fit.se[:3], fit.loglik, fit.deviance],
        [*rest.coef, *rest.se, rest.loglik, rest.deviance],
        rtol=1e-6,
    )
    assert_allclose(ends(fit.confint(["x"])), ends(rest.confint(["x"], method="profile")), rtol=1e-6)
    low, high = ends(fit.confint(["gc"]))
    assert low == -np.inf
    assert -20 < high < -2


def test_without_extra_zeros_the_fit_is_the_plain_one():
    data = DATA.with_columns(y=pl.col("count").clip(0, 2) + (pl.col("id") > 1))
    fit, plain = lw.glm("y ~ x", data, "poisson", zero="~ 1"), lw.glm("y ~ x", data, "poisson")
    assert fit.coef[2] == -np.inf
    assert_allclose([*fit.coef[:2], *fit.se[:2], fit.loglik], [*plain.coef, *plain.se, plain.loglik], rtol=1e-7)
    assert_allclose(fit.predict({"x": [0, 1]}), plain.predict({"x": [0, 1]}), rtol=1e-7)
    assert lw.anova(plain, fit)["p_value"][1] == 1
    y, x, zero = data["y"].to_numpy(), data["x"].to_numpy(), special.expit(ends(fit.confint(["zero_(Intercept)"]))[1])
    held = optimize.minimize(
        lambda b: -np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, np.exp(b[0] + b[1] * x))).sum(),
        plain.coef,
    )
    assert_allclose(held.fun + fit.loglik, CUT, rtol=1e-6)


def test_a_hurdle_says_what_levels_of_zeros_and_of_ones_leave_unknown():
    y = pl.when(pl.col("g") == "c").then(0).when(pl.col("g") == "b").then(pl.col("zeros").clip(0, 1)).otherwise("zeros")
    data = DATA.with_columns(y=y)
    fit = lw.glm("y ~ g", data, "poisson", zero="~ .", hurdle=True)
    assert_allclose(fit.coef[[1, 2, 5]], [-np.inf, np.nan, np.inf])
    means = data.group_by("g").agg(pl.col("y").mean()).sort("g")
    assert_allclose(fit.predict(means)["estimate"], means["y"], rtol=1e-7)


@pytest.mark.parametrize("name", ["inflated", "hurdle"])
def test_the_overall_mean_is_made_of_its_parts(name):
    fit, new = fit_of(name), DATA[:5]
    count, zero = (fit.predict(new, part=part)["estimate"].to_numpy() for part in ("count", "zero"))
    matrix, theta = fit.model_matrix(new), fit.auxiliary["theta"]
    assert_allclose([np.log(count), special.logit(zero)], [matrix[:, :4] @ fit.coef[:4], matrix[:, 4:] @ fit.coef[4:]])
    positive = stats.nbinom.sf(0, theta, theta / (theta + count)) if name == "hurdle" else 1
    table = fit.predict(new)
    assert_allclose(table["estimate"], (1 - zero) * count / positive)
    model = fit._model
    means = model.predictor(model.frame.sample.rows(""), "response").take(np.arange(5))
    jacobian = (
        np.transpose([means.values(model.params + h) - means.values(model.params - h) for h in 1e-6 * np.eye(9)]) / 2e-6
    )
    assert_allclose(
        table["std_error"] / table["estimate"], np.sqrt(np.diag(jacobian @ model.covariance @ jacobian.T)), rtol=1e-6
    )
    assert_allclose(means.pullback(model.params, np.arange(5.0)), np.arange(5.0) @ jacobian, atol=1e-7)
    draws = model.simulate(np.random.default_rng(0), 400)
    assert_allclose(draws.mean(), fit.fitted().mean(), rtol=0.02)


def test_a_row_that_lacks_a_zero_predictor_is_dropped_from_both_parts():
    gappy = DATA.with_columns(z=pl.when(pl.col("id") > 2).then("z"))
    assert_allclose(numbers(fit_of("inflated", gappy)), numbers(fit_of("inflated", gappy.drop_nulls())), rtol=1e-7)


@pytest.mark.parametrize(("scale", "tolerance"), [(1, 1e-7), (300, 2e-2)])
def test_summed_covariances_are_the_exact_ones_of_an_exponential_family(scale, tolerance):
    exact = lw.glm("count ~ x", DATA[:30].with_columns(pl.col("count") * scale), fam.NegativeBinomial(2))._model
    other = exact.params + np.array([0.2, -0.1])
    for summed, expected in zip(DistributionalModel(exact.frame).skovgaard(other), exact.skovgaard(other), strict=True):
        assert_allclose(summed, expected, atol=tolerance * np.abs(expected).max())


def test_rstar_for_a_precise_beta_nears_the_t_interval():
    y = 0.5 + 1e-3 * np.random.default_rng(2).normal(size=12)
    half = stats.t.ppf(0.975, 11) * stats.sem(y)
    found = ends(lw.glm("y ~ 1", {"y": y}, "beta", link="identity").confint(method="rstar"))
    assert_allclose(np.subtract(found, y.mean()), [-half, half], rtol=0.01)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("amount ~ x", {"family": "tweedie", "zero": "~ 1"}, "is for counts"),
        ("amount ~ x", {"family": "poisson", "zero": "~ 1"}, "whole number"),
        ("amount ~ x", {"family": "generalized_poisson"}, "whole number"),
        ("count ~ x", {"family": "poisson", "hurdle": True}, "needs a formula"),
        ("count ~ x", {"family": "poisson", "zero": "count ~ x"}, "nothing on the left"),
        ("count ~ x", {"family": "poisson", "zero": True}, "must be a formula"),
        ("count ~ x", {"family": "poisson", "zero": "~ s(x)"}, "lw.gam"),
        ("count ~ x", {"family": "poisson", "zero": "~ x", "vcov": "HC3"}, "HC1"),
        ("count ~ x", {"family": "negative_binomial", "firth": True}, "binomial and poisson"),
        ("I(0 * count) ~ x", {"family": "negative_binomial"}, "Every response is zero"),
        ("I(count > 1) ~ x", {"family": "beta_binomial"}, "single trial"),
        ("I(hits / size) ~ x", {"family": "beta"}, "strictly between"),
    ],
)
def test_refusals_name_the_cause(formula, options, message):
    with pytest.raises(lw.LinkwiseError, match=message):
        lw.glm(formula, DATA, **options)
