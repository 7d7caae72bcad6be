"""Zero parts, dispersion predictors, smooths and random terms together, against glmmTMB, nlme and mgcv."""

import numpy as np
import pytest
from combined.combined_cases import DATA, NEW, REFERENCE, columns, fit_of
from numpy.testing import assert_allclose

import linkwise as lw


@pytest.mark.parametrize("case", REFERENCE["likelihood"], ids=lambda case: f"{case['formula']} {case['options']}")
def test_maximum_likelihood_agrees_with_glmmtmb(case):
    is_mixed = "|" in case["formula"] + case["options"].get("zero", "")
    fit = fit_of(case["formula"], **case["options"], **({"quadrature": 1, "reml": False} if is_mixed else {}))
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-5)
    assert_allclose((fit.coef - case["coef"]) / fit.se, 0, atol=1e-3)
    assert_allclose(columns(fit.predict(NEW), "estimate"), case["known"], rtol=1e-3, atol=1e-4)
    # A Gaussian mean has the errors of generalized least squares, which the next test compares.
    is_least_squares = is_mixed and case["options"]["family"] == "gaussian" and "|" not in case["options"]["dispersion"]
    compared = np.strings.startswith(fit.names, "dispersion_") | (not is_least_squares)
    assert_allclose(fit.se[compared], np.array(case["se"])[compared], rtol=1e-3)


def test_reml_with_a_dispersion_predictor_agrees_with_nlme():
    case = REFERENCE["restricted"]
    fit = lw.glmm(case["formula"], DATA, dispersion=case["dispersion"])
    assert fit.reml
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert_allclose(fit.coef, case["coef"], atol=1e-4)
    assert_allclose(fit.se[:4], case["se"], rtol=1e-4)


@pytest.mark.parametrize("case", REFERENCE["location_scale"], ids=lambda case: case["formula"])
def test_smooth_dispersion_agrees_with_gaulss(case):
    fit = lw.gam(case["formula"], DATA, dispersion=case["dispersion"])
    for at, part in enumerate(["mean", "dispersion"]):
        found = fit.predict(NEW, scale="link", part=part)
        assert_allclose(found["estimate"], np.array(case["link"])[:, at], atol=1e-4)
        assert_allclose(found["std_error"], np.array(case["se"])[:, at], rtol=1e-3)
    assert_allclose(fit.smooths()["edf"], case["smooth_edf"], rtol=1e-3)


def test_a_smooth_with_correlated_slopes_agrees_with_gamm():
    case = REFERENCE["slopes"]
    fit = lw.glmm(case["formula"], DATA)
    assert_allclose(
        columns(fit.predict(NEW, group="typical"), "estimate", "std_error").T, [case["link"], case["se"]], rtol=1e-3
    )
    assert_allclose(fit.predict(NEW)["estimate"], case["known"], rtol=1e-3)
    assert_allclose(list(fit.auxiliary.values()), case["components"], rtol=1e-3)
