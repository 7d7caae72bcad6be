"""With no smooth, a GAM's ML criterion is a likelihood that the other fitters also profile."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linkwise as lw

RNG = np.random.default_rng(1)
GROUP, X = np.repeat(np.arange(20), 12), RNG.normal(size=240)
DATA = {
    "g": GROUP.astype(str),
    "h": np.tile(list("abcd"), 60),
    "x": X,
    "y": X + RNG.normal(size=20)[GROUP] + RNG.normal(size=(4, 1)).repeat(60) + RNG.normal(size=240),
    "wide": RNG.negative_binomial(2, 0.4, 240),
    "narrow": RNG.binomial(10, 0.3, 240),
}


def limits(fit, names):
    return fit.confint(names).select("conf_low", "conf_high").to_numpy()


@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_sds_have_the_profile_of_the_mixed_model(unit):
    data, names = DATA | {"y": DATA["y"] * unit}, ["sd(Intercept | g)", "sd(Intercept | h)"]
    additive = lw.gam("y ~ x + s(g, bs='re') + s(h, bs='re')", data, method="ML")
    expected = limits(lw.glmm("y ~ x + (1 | g) + (1 | h)", data, reml=False), names)
    assert expected[1, 0] == 0
    assert_allclose(limits(additive, names), expected, rtol=1e-5)


@pytest.mark.parametrize("response", ["wide", "narrow"])
def test_theta_has_the_profile_of_the_glm(response):
    expected = limits(lw.glm(f"{response} ~ x", DATA, "negative_binomial"), "theta")
    assert np.isinf(expected[0, 1]) == (response == "narrow")
    assert_allclose(limits(lw.gam(f"{response} ~ x", DATA, "negative_binomial", method="ML"), "theta"), expected, 1e-5)


def test_the_smoothing_parameters_are_chosen_afresh():
    fit = lw.gam("wide ~ s(x)", DATA, "negative_binomial")
    for theta in limits(fit, "theta")[0]:
        held = lw.gam("wide ~ s(x)", DATA, lw.families.NegativeBinomial(theta))
        assert 2 * (held.criterion - fit.criterion) == pytest.approx(3.841459, abs=1e-4)
