"""Under separation a mixed model is the fit to the other rows, with one-sided limits for what is infinite."""

import numpy as np
import pytest
from mixed.mixed_cases import limits
from numpy.testing import assert_allclose

import linkwise as lw


def make():
    rng = np.random.default_rng(1)
    group, x, arm = np.repeat(np.arange(20), 10), rng.normal(size=200), rng.choice(list("abc"), 200)
    arm[group == 0] = "c"
    eta = 0.3 + 0.4 * x + 0.7 * rng.normal(size=20)[group]
    count = rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, 200)) * (arm != "c")
    return {"g": group, "h": rng.integers(6, size=200), "x": x, "arm": arm, "count": count, "any": (count > 0) * 1}


DATA = make()
REST = {name: column[DATA["arm"] != "c"] for name, column in DATA.items()}


@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ("count ~ x + arm + (1 | g)", "poisson", None),
        ("count ~ x + arm + (1 | g)", "negative_binomial", None),
        ("any ~ x + arm + (1 | g) + (1 | h)", "binomial", "probit"),
    ],
)
def test_the_rest_is_the_fit_to_the_other_rows(formula, family, link):
    fit, rest = (lw.glmm(formula, data, family, link=link) for data in (DATA, REST))
    assert_allclose(fit.coef, [*rest.coef, -np.inf], rtol=1e-5)
    assert_allclose(fit.se, [*rest.se, np.nan], rtol=1e-4)
    assert fit.loglik == pytest.approx(rest.loglik, abs=1e-7)
    assert fit.auxiliary == pytest.approx(rest.auxiliary, rel=1e-4)
    assert_allclose(*(limits(one.confint("sd(Intercept | g)")) for one in (fit, rest)), rtol=1e-4)
    assert not np.asarray(fit.fitted())[DATA["arm"] == "c"].any()
    assert "Separation" in str(fit.summary())


def test_the_one_sided_limit_is_a_root_of_the_profile():
    fit = lw.glmm("count ~ x + arm + (1 | g)", DATA, "poisson")
    low, high = limits(fit.confint("armc"))
    held = lw.glmm("count ~ x + I(arm == 'b') + (1 | g)", DATA, "poisson", offset=high * (DATA["arm"] == "c"))
    assert low == -np.inf
    assert 2 * (fit.loglik - held.loglik) == pytest.approx(3.841459, abs=1e-3)


def test_no_row_left_is_refused():
    with pytest.raises(lw.DataError, match="leave none"):
        lw.glmm("I(x > 0) ~ x + (1 | g)", DATA, "binomial")


def test_a_separated_level_still_has_tests_and_predictions():
    fit, without = (lw.glmm(f"count ~ {terms} + (1 | g)", DATA, "poisson") for terms in ("x + arm", "x"))
    assert fit.anova()["statistic"][1] == pytest.approx(2 * (fit.loglik - without.loglik), rel=1e-4)
    assert (fit.contrasts("arm")["p_value"][1:] < 1e-10).all()
    new = {"x": [0, 0], "arm": ["a", "c"], "g": [1, 1]}
    ordinary, separated = limits(fit.predict(new))
    rest = lw.glmm("count ~ x + arm + (1 | g)", REST, "poisson")
    assert_allclose(
        ordinary, limits(rest.predict({name: column[:1] for name, column in new.items()}, method="wald")), rtol=1e-4
    )
    assert separated[0] == 0 < separated[1] < 0.2
