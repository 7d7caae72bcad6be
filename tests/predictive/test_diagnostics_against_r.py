import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import linkwise as lw
from linkwise.inference.residuals import frequencies

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/diagnostics.json").read_text())
DATA = REFERENCE["data"]


def diagnostics(fit):
    kinds = {kind: fit.residuals(kind) for kind in ("deviance", "pearson", "response", "working")}
    return kinds | {"leverage": fit.leverage(), "cooks": fit.cooks_distance()}


def assert_all_match(found, expected, rtol=1e-6):
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=rtol, atol=rtol / 10, err_msg=name)


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["family"])
def test_residuals_and_influence(case):
    fit = lw.glm(case["formula"], DATA, case["family"], link=case["link"], weights=case["weights"])
    assert_all_match(diagnostics(fit), case["expect"])


def test_negative_binomial():
    assert_all_match(diagnostics(lw.glm("count ~ x", DATA, "negative_binomial")), REFERENCE["negative_binomial"])


def test_robust_errors_leave_leverage_alone():
    assert_allclose(
        lw.glm("count ~ x + g", DATA, "poisson", vcov="HC3").leverage(),
        REFERENCE["cases"][0]["expect"]["leverage"],
        1e-6,
    )


def test_additive_model():
    assert_all_match(diagnostics(lw.gam("count ~ s(x, k = 6)", DATA, "poisson")), REFERENCE["smooth"], 2e-3)


def test_mixed_model():
    assert_all_match(diagnostics(lw.glmm("level ~ x + (1 | g)", DATA)), REFERENCE["mixed"], 1e-4)


@pytest.mark.parametrize("kind", ["inflated", "hurdle"])
def test_zero_models(kind):
    fit, expected = lw.glm("sparse ~ x", DATA, "poisson", zero="~ 1", hurdle=kind == "hurdle"), REFERENCE["zeros"][kind]
    assert_allclose(fit.residuals("pearson"), expected["pearson"], atol=1e-5)
    assert_allclose(fit.predict_distribution({"x": DATA["x"][:1]}, range(6))["plugin"], expected["first_row"], 1e-5)


def test_continuous_quantile_residuals():
    assert_allclose(
        lw.glm("amount ~ x", DATA, "gamma", link="log").residuals("quantile"), REFERENCE["gamma_quantile"], atol=1e-6
    )


def test_weighted_prediction_interval_is_lm():
    new = {name: DATA[name][:5] for name in ("x", "g", "w")}
    table = lw.glm("amount ~ x + g", DATA, weights="w").predict_interval(new, 0.9)
    assert_allclose(table["estimate", "pred_low", "pred_high"].to_numpy(), REFERENCE["linear"], 1e-8)


def test_quantile_residuals_of_counts_are_normal_and_seeded():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    fit = lw.glm("y ~ x", {"x": x, "y": rng.poisson(np.exp(x - 1))}, "poisson")
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    assert (fit.residuals("quantile", seed=3) == fit.residuals("quantile", seed=3)).all()
    assert (fit.residuals("quantile", seed=3) != fit.residuals("quantile", seed=4)).any()


def test_a_frequency_is_repeated_rows():
    repeats = np.arange(40) % 3 + 1
    short = lw.glm("amount ~ x", DATA, "gamma", link="log", frequency=repeats)
    long = lw.glm("amount ~ x", {name: np.repeat(DATA[name], repeats) for name in ("amount", "x")}, "gamma", link="log")
    assert_all_match(
        {name: np.repeat(values, repeats) for name, values in diagnostics(short).items()}, diagnostics(long)
    )


def test_expected_frequencies():
    fit = lw.glm("count ~ x", DATA, "poisson")
    table = frequencies(fit._model)
    assert table["observed"].tolist() == np.bincount(DATA["count"]).tolist()
    assert_allclose(table["expected"], stats.poisson.pmf(table["value"][:, None], fit.fitted()).sum(axis=1))


def test_an_unknown_kind_is_refused():
    with pytest.raises(lw.LinkwiseError, match="pearson"):
        lw.glm("amount ~ x", DATA).residuals("studentised")
