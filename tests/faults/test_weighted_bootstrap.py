"""The bootstrap and coverage() find in weighted rows the information that the fit does."""

import numpy as np
import pytest
from pytest import approx

import linkwise as lw


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    x, g = rng.normal(size=48), np.repeat(np.arange(8), 6)
    eta = 0.4 * x + rng.normal(0, 0.6, 8)[g]
    share = rng.beta(3 * np.exp(eta), 3)
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1.5 + eta))) * (rng.random(48) > 0.2)
    return {"x": x, "g": g, "p": share, "k": rng.binomial(10, share), "n": counts, "w": np.tile([0, 3, 5, 4], 12)}


MODELS = [
    (lw.glm, "cbind(k, 10 - k) ~ x", "binomial", {}),
    (lw.glm, "k > 5 ~ x", "binomial", {}),
    (lw.glm, "cbind(k, 10 - k) ~ x", "beta_binomial", {}),
    (lw.glm, "p ~ x", "beta", {}),
    (lw.glm, "n ~ x", "negative_binomial", {}),
    (lw.glm, "n ~ x", lw.families.NegativeBinomial(2), {}),
    (lw.glm, "n ~ x", "generalized_poisson", {}),
    (lw.glm, "n ~ x", "poisson", {"zero": "~ 1"}),
    (lw.glm, "n ~ x", "poisson", {"zero": "~ 1", "hurdle": True}),
    (lw.gam, "cbind(k, 10 - k) ~ x", "binomial", {}),
]
PRECISIONS = [(lw.glm, "n ~ x", "poisson", {}), (lw.glm, "p ~ x", "gaussian", {}), (lw.glm, "p ~ x", "gamma", {})]


def width(table):
    return table["conf_high"][0] - table["conf_low"][0]


@pytest.mark.parametrize(("fitter", "formula", "family", "options"), MODELS + PRECISIONS)
def test_the_bootstrap_is_as_wide_as_the_wald_interval(data, fitter, formula, family, options):
    fit = fitter(formula, data, family, weights="w", **options)
    bootstrap, wald = fit.confint("x", method="bootstrap", replicates=199), fit.confint("x", method="wald")
    assert width(bootstrap) == approx(width(wald), rel=0.25)
    assert np.size(fit.simulate(1)) < 2 * 48 + 1


@pytest.mark.parametrize(("formula", "family"), [("cbind(k, 10 - k)", "binomial"), ("n", "negative_binomial")])
def test_a_mixed_model(data, formula, family):
    fit = lw.glmm(f"{formula} ~ x + (1 | g)", data, family, weights="w", quadrature=1)
    bootstrap = fit.confint("x", level=0.8, method="bootstrap", replicates=59)
    assert width(bootstrap) == approx(width(fit.confint("x", level=0.8)), rel=0.35)


@pytest.mark.parametrize(("fitter", "formula", "family", "options"), MODELS)
def test_fractions_of_a_row_are_refused(data, fitter, formula, family, options):
    with pytest.raises(lw.LinkwiseError, match="not whole"):
        fitter(formula, data, family, weights="w / 7", **options).confint("x", method="bootstrap")


@pytest.mark.parametrize(("formula", "family"), [("cbind(k, 10 - k) ~ x", "binomial"), ("n ~ x", "negative_binomial")])
def test_coverage(data, formula, family):
    table = lw.glm(formula, data, family, weights="w").coverage(methods=["wald"], runs=150)
    assert min(table["coverage"][:2]) > 0.88
