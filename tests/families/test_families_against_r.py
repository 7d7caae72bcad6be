"""Fits of the families with a parameter of their own, and of zero models, against R."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import linkwise as lw
from linkwise import families as fam

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "families.json").read_text())
DATA, FITS = REFERENCE["data"], REFERENCE["fits"]
CASES = {
    "negbin": ("count ~ x + g", "negative_binomial", {"exposure": "t"}),
    "negbin_weights": ("count ~ x + g", "negative_binomial", {"weights": "w"}),
    "negbin_sqrt": ("count ~ z + g", "negative_binomial", {"link": "sqrt"}),
    "negbin_fixed": ("count ~ x + g", fam.NegativeBinomial(theta=2), {}),
    "tweedie": ("amount ~ x + g", "tweedie", {}),
    "tweedie_fixed": ("amount ~ x + g", fam.Tweedie(power=1.3), {"weights": "w"}),
    "genpois_over": ("count ~ x + g", "generalized_poisson", {}),
    "genpois_under": ("under ~ x + g", "generalized_poisson", {}),
    "beta": ("share ~ x + g", "beta", {}),
    "beta_cloglog": ("share ~ x + g", "beta", {"link": "cloglog", "weights": "w"}),
    "beta_fixed": ("share ~ x + g", fam.Beta(precision=8), {}),
    "betabinomial": ("cbind(hits, size - hits) ~ x + g", "beta_binomial", {}),
    **{
        f"{kind}_{name}": ("zeros ~ x + g", name, {"exposure": "t", "zero": "~ z", "hurdle": kind == "hurdle"})
        for kind in ("inflated", "hurdle")
        for name in ("poisson", "negbin", "genpois")
    },
}


@cache
def fitted(case, **more):
    formula, family, options = CASES[case]
    return lw.glm(formula, DATA, family, **options, **more)


def ends(table):
    return [table["conf_low"][0], table["conf_high"][0]]


FOUND = {
    "shape": lambda fit: next(iter(fit.auxiliary.values())),
    "x_profile": lambda fit: ends(fit.confint(["x"], method="profile")),
    "shape_profile": lambda fit: ends(fit.confint(["theta"], method="profile")),
    "pscl_loglik": lambda fit: fit.loglik,
    "lr_g": lambda fit: fit.anova()["statistic"][1],
}


@pytest.mark.parametrize("case", CASES)
def test_fit(case):
    fit = fitted(case)
    for name, expected in FITS[case].items():
        if name in FOUND or name in ("coef", "se", "loglik", "aic", "deviance", "null_deviance"):
            found = FOUND[name](fit) if name in FOUND else getattr(fit, name)
            assert_allclose(found, expected, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("case", [case for case in FITS if "fitted" in FITS[case]])
def test_overall_means_as_pscl(case):
    fit = fitted(case)
    assert_allclose(fit.fitted()[:8], FITS[case]["fitted"], rtol=1e-5)
    assert_allclose(fit.predict()["estimate"], fit.fitted())


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("negbin", "HC1"),
        ("negbin", "HC3"),
        ("negbin", "clustered"),
        ("inflated_poisson", "HC0"),
        ("inflated_poisson", "clustered"),
    ],
)
def test_robust_errors_as_sandwich(case, kind):
    fit = fitted(case, cluster="id", vcov="HC1") if kind == "clustered" else fitted(case, vcov=kind)
    # pscl's Hessian is by differences.
    assert_allclose(fit.se, FITS[case][kind], rtol=1e-6 if case == "negbin" else 1e-4)


def test_standard_error_of_theta_as_mass():
    # MASS takes it one Newton step before the end.
    assert_allclose(
        fitted("negbin").confint(["theta"], method="wald")["std_error"][0], FITS["negbin"]["shape_se"], rtol=1e-4
    )


def test_poisson_against_negative_binomial_halves_the_p_value():
    table = lw.anova(lw.glm("count ~ x + g", DATA, "poisson", exposure="t"), fitted("negbin"))
    statistic = FITS["negbin"]["lr_poisson"]
    assert_allclose(
        [table["statistic"][1], table["p_value"][1]], [statistic, stats.chi2.sf(statistic, 1) / 2], rtol=1e-6
    )


@pytest.mark.parametrize("case", CASES)
def test_every_method_of_inference_roughly_agrees(case):
    fit, term = fitted(case), fitted(case).names[1]
    profile, error = ends(fit.confint([term], method="profile")), fit.se[1]
    # Where weights multiply the log-likelihood, the bootstrap still draws one response for each row.
    for method in ("wald", "rstar", "bootstrap")[: 2 if "weights" in CASES[case][2] else 3]:
        found = ends(fit.confint([term], method=method, replicates=119))
        assert np.abs(np.subtract(found, profile)).max() < (1.3 if method == "bootstrap" else 0.3) * error, method
    for method in ("lr", "score", "rstar"):
        assert 0.02 < fit.test(f"{term} = {profile[0]:.12f}", method=method)["p_value"][0] < 0.1, method
    for name, value in fit.auxiliary.items():
        for method in ("wald", "profile", "rstar"):
            low, high = ends(fit.confint([name], method=method))
            assert 0 < low < value < high
