"""A REML fit's variances have intervals and tests from the restricted likelihood, computed here with dense matrices."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import linkwise as lw

CRITICAL = stats.chi2.ppf(0.95, 1)
PLOT, BLOCK = np.repeat(np.arange(10), 4), np.repeat(np.arange(5), 8)
X = np.eye(5)[BLOCK]
FORMULA = "y ~ factor(block) + (1 | plot)"
ADDITIVE = "y ~ factor(block) + s(plot, bs = 're')"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(8)
    return {"y": rng.normal(0, 2, 10)[PLOT] + rng.normal(size=40), "plot": PLOT, "block": BLOCK}


def restricted_deviance(y, between, within):
    v = between**2 * (PLOT[:, None] == PLOT) + within**2 * np.eye(40)
    solved = np.linalg.solve(v, X)
    residual = y - X @ np.linalg.solve(X.T @ solved, solved.T @ y)
    return np.linalg.slogdet(v)[1] + np.linalg.slogdet(X.T @ solved)[1] + residual @ np.linalg.solve(v, residual)


def rise(y, sds):
    """`sds` gives both SDs from the one that is free."""
    best = optimize.minimize(lambda logs: restricted_deviance(y, *np.exp(logs)), [0.0, 0.0]).fun
    return optimize.minimize_scalar(lambda log: restricted_deviance(y, *sds(np.exp(log))), (-1, 1)).fun - best


def ends(table):
    assert table["conf_low"][0] < table["estimate"][0] < table["conf_high"][0]
    return table["conf_low"][0], table["conf_high"][0]


@pytest.mark.parametrize(("fitter", "formula"), [(lw.glmm, FORMULA), (lw.gam, ADDITIVE)])
def test_the_sd_of_a_random_effect(data, fitter, formula):
    for end in ends(fitter(formula, data).confint("sd(Intercept | plot)")):
        assert rise(data["y"], lambda free, end=end: (end, free)) == approx(CRITICAL, abs=1e-3)


def test_the_residual_sd_and_the_intraclass_correlation(data):
    fit = lw.glmm(FORMULA, data)
    for end in ends(fit.confint("sd(residual)")):
        assert rise(data["y"], lambda free, end=end: (free, end)) == approx(CRITICAL, abs=1e-3)
    for end in ends(fit.icc()):
        ratio = np.sqrt(end / (1 - end))
        assert rise(data["y"], lambda free, ratio=ratio: (ratio * free, free)) == approx(CRITICAL, abs=1e-3)


def test_a_likelihood_ratio_test_of_an_sd(data):
    tested = lw.glmm(FORMULA, data).test("`sd(Intercept | plot)` = 1", method="lr")
    assert tested["statistic"][0] == approx(rise(data["y"], lambda free: (1.0, free)), abs=1e-4)
    with pytest.raises(lw.LinkwiseError, match="confint"):
        lw.gam(ADDITIVE, data).test("`sd(Intercept | plot)` = 1", method="lr")


def test_fixed_effects_keep_the_full_likelihood(data):
    reml, full = (
        lw.glmm(FORMULA, data, reml=flag).confint("factor(block)1", method="profile") for flag in (True, False)
    )
    assert ends(reml) == approx(ends(full), abs=1e-4)
