"""A robust variance that is zero by construction is no evidence, and what does not rest on it is unchanged."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import linkwise as lw

KINDS = [
    {},
    {"family": "poisson"},
    {"family": "negative_binomial"},
    {"family": "poisson", "zero": "~ 1"},
    {"family": "poisson", "zero": "~ 1", "hurdle": True},
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    site, time, x = np.repeat(np.arange(8), 30), np.tile(np.arange(15), 16), rng.normal(size=240)
    y = rng.negative_binomial(4, 4 / (4 + np.exp(2 + 0.3 * x))) * (rng.random(240) > 0.2)
    y[0] = 6
    level = np.where(np.arange(240) == 0, "alone", np.where(time % 2, "odd", "even"))
    columns = {"site": site, "time": time, "x": x, "y": y, "level": level, "treated": site == 3}
    return pl.DataFrame(columns).with_columns(name=pl.format("s{}", "site"))


def unknown(table, *columns):
    return np.isnan(table.select(columns).to_numpy().astype(float)).all(axis=1).tolist()


@pytest.mark.parametrize("options", KINDS)
def test_a_level_of_one_row(data, options):
    fit = lw.glm("y ~ x + level", data, vcov="HC1", **options)
    assert np.isnan(fit.se[:4]).tolist() == [True, False, True, True]
    assert unknown(fit.means("level"), "conf_low", "conf_high") == [True, False, False]
    assert sorted(unknown(fit.contrasts("level"), "conf_low", "p_value")) == [False, True, True]
    assert unknown(fit.predict(data[:2]), "conf_low", "conf_high") == [True, False]
    assert unknown(fit.anova(), "p_value") == [False, True]
    assert unknown(fit.test(["levelodd = 0", "leveleven = 0"]), "p_value") == [True]
    assert unknown(fit.test("levelodd = leveleven"), "p_value") == [False]
    assert unknown(fit.confint(["x", "levelodd"], adjust="max-t"), "conf_low") == [False, True]
    assert "no robust standard error" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("term", ["treated", "name"])
def test_a_predictor_that_marks_out_clusters(data, options, term):
    fit = lw.glm(f"y ~ x + {term}", data, cluster="site", **options)
    assert fit.se[1] > 0
    assert np.isnan(fit.se[2])
    assert unknown(fit.anova(), "p_value") == [False, True]
    assert all(unknown(fit.contrasts(term), "conf_low", "p_value"))


@pytest.mark.parametrize("streamed", [False, True])
def test_more_coefficients_than_clusters_keep_their_errors(data, streamed):
    fit = lw.glm("y ~ x + factor(time) + name", data.lazy() if streamed else data, cluster="site", vcov="HC1")
    dummies = [data[name].to_numpy()[:, None] == np.arange(1, size) for name, size in (("time", 15), ("site", 8))]
    x = np.column_stack([np.ones(240), data["x"], *dummies])
    pushed = np.linalg.pinv(x) * (data["y"].to_numpy() - x @ fit.coef)
    by_hand = np.sqrt((pushed.reshape(23, 8, 30).sum(axis=2) ** 2).sum(axis=1) * 8 / 7 * 239 / 217)
    assert fit.se[1:16] == approx(by_hand[1:16])
    assert np.isnan(fit.se[16:]).all()
    assert np.isfinite(lw.glm("y ~ x + factor(time)", data, cluster="site").se).all()


@pytest.mark.parametrize("formula", ["y ~ name", "y ~ 0 + name"])
def test_clusters_that_are_the_only_predictor(data, formula):
    assert np.isnan(lw.glm(formula, data, cluster="name").se).all()


def test_a_saturated_table_and_tied_responses():
    assert np.isnan(lw.glm("y ~ g", {"g": list("abc"), "y": [4, 9, 5]}, "poisson", vcov="HC0").se).all()
    tied = lw.glm("y ~ 0 + g", {"g": list("aabbb"), "y": [4, 4, 5, 7, 2]}, vcov="HC3")
    assert np.isnan(tied.se).tolist() == [True, False]


def test_a_new_observation_has_no_interval_from_a_missing_variance(data):
    fit = lw.glm("y ~ x + level", data, vcov="HC1")
    assert unknown(fit.predict_interval(data[:2]), "pred_low", "pred_high") == [True, False]
