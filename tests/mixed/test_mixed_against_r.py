"""Against lme4 with lmerTest (Gaussian models) and glmmTMB (the others)."""

import numpy as np
import pytest
from mixed.mixed_cases import DATA, REFERENCE, columns, fitted, limits
from numpy.testing import assert_allclose

import linkwise as lw

INFERENCE = REFERENCE["inference"]


@pytest.mark.parametrize("name", REFERENCE["fits"])
def test_estimates_errors_and_likelihood(name):
    fit, expected = fitted(name), REFERENCE["fits"][name]
    assert_allclose(fit.coef, expected["coef"], rtol=1e-5)
    assert_allclose(fit.se, expected["se"], rtol=1e-4)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-7)
    for key, value in expected["auxiliary"].items():
        assert fit.auxiliary[key] == pytest.approx(value, rel=1e-5, abs=1e-5), key
    if "df" in expected:
        assert_allclose(columns(fit.coefficients(), "df"), expected["df"], rtol=1e-4)


def test_profiles_of_every_parameter():
    case = REFERENCE["fits"]["slopes"]
    fit = lw.glmm(case["formula"], DATA[case["data"]], reml=False)
    # lme4 always profiles the full likelihood, and interpolates between the points of its profiles.
    assert_allclose(
        limits(fit.confint([*fit.auxiliary, *fit.names], method="profile")), INFERENCE["profile"], rtol=1e-4
    )


def test_conditional_modes():
    table, expected = fitted("slopes").random_effects(), INFERENCE["modes"]
    assert list(table["level"]) == expected["level"]
    assert list(table["term"]) == ["Intercept"] * 18 + ["Days"] * 18
    assert_allclose(columns(table, "estimate", "std_error").T, [expected["estimate"], expected["std_error"]], rtol=1e-4)


def test_satterthwaite_f_tests_when_unbalanced():
    oats = {name: np.delete(values, [2, 16, 39, 40, 65]) for name, values in DATA["oats"].items()}
    table, expected = (
        lw.glmm("yield ~ nitro + Variety + (1 | Block/Variety)", oats).anova(method="wald"),
        INFERENCE["oats"],
    )
    assert_allclose(columns(table, "statistic"), expected["statistic"], rtol=1e-5)
    # The df of a joint test depend a little on the contrasts that span it.
    assert_allclose(columns(table, "df_resid"), expected["df"], rtol=1e-3)


def test_known_groups_have_the_joint_uncertainty():
    fit = lw.glmm("TICKS ~ factor(YEAR) + (1 | BROOD) + (1 | LOCATION)", DATA["grouseticks"], "poisson")
    expected = INFERENCE["known"]
    table = fit.predict(expected["new"], scale="link")
    assert_allclose(columns(table, "estimate", "std_error").T, [expected["estimate"], expected["std_error"]], rtol=1e-5)
