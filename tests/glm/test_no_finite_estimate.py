"""Separation and all-zero cells, against closed forms, a linear programme and fits to the remaining rows."""

import numpy as np
import pytest
from glm_cases import LIMITS, close, columns, rows_of, sample
from scipy import optimize, special, stats

import linkwise as lw

DROP = stats.chi2.ppf(0.95, 1) / 2
DATA = sample()
ZEROED = DATA | {"count": DATA["count"] * (DATA["g"] != "a")}
SPLIT = {"x": np.arange(10.0), "y": (np.arange(10) > 4).astype(int)}


@pytest.mark.parametrize("options", [{}, {"exposure": "time"}, {"weights": "w"}, {"frequency": "w"}, {"vcov": "HC0"}])
def test_an_all_zero_reference_level_leaves_the_fit_to_the_other_rows(options):
    fit = lw.glm("count ~ g + x", ZEROED, "poisson", **options)
    rest = lw.glm("count ~ g + x", rows_of(ZEROED, DATA["g"] != "a"), "poisson", **options)
    close(fit.coef, [-np.inf, np.inf, np.inf, rest.coef[2]])
    close(fit.se, [np.nan, np.nan, np.nan, rest.se[2]])
    close([fit.deviance, fit.loglik], [rest.deviance, rest.loglik])
    names = ("estimate", "std_error", *LIMITS)
    expected = rest.confint("gc", method="wald" if {"vcov", "cluster"} & set(options) else "profile")
    close(columns(fit.estimate("gc - gb"), *names), columns(expected, *names), 1e-6)
    assert "separation" in str(fit.summary()).lower()


def test_a_mean_of_zero_gets_a_one_sided_limit():
    fit, rows = lw.glm("count ~ 0 + g", ZEROED, "poisson"), (DATA["g"] == "a").sum()
    close(columns(fit.confint("ga"), *LIMITS), [-np.inf, np.log(DROP / rows)], 1e-6)
    close(columns(fit.predict({"g": ["a"]}), "estimate", *LIMITS), [0, 0, DROP / rows], 1e-6)


def test_an_all_zero_cell_makes_only_its_interaction_infinite():
    data = DATA | {"count": DATA["count"] * ((DATA["g"] != "c") | (DATA["h"] != "v"))}
    fit = lw.glm("count ~ g * h", data, "poisson")
    assert np.isfinite(fit.coef[:-1]).all() and fit.coef[-1] == -np.inf
    close(fit.fitted(), [data["count"][i % 6 :: 6].mean() for i in range(36)])


def test_an_intercept_far_from_the_timestamps_is_still_infinite():
    fit = lw.glm("count ~ g + t + I(t^2)", ZEROED | {"t": 1.7e9 + 3600 * np.arange(36)}, "poisson")
    assert fit.coef[:3].tolist() == [-np.inf, np.inf, np.inf] and np.isfinite(fit.coef[3:]).all()


def test_the_limit_under_complete_separation_is_a_root_of_the_profile():
    fit, sign = lw.glm("y ~ x", SPLIT, "binomial"), 2 * SPLIT["y"] - 1
    low, high = columns(fit.confint("x"), *LIMITS)
    held = optimize.minimize_scalar(lambda a: -special.log_expit(sign * (a + low * SPLIT["x"])).sum())
    close([held.fun, high, fit.deviance], [DROP, np.inf, 0], 1e-6)
    close(columns(fit.predict({"x": [4, 4.5, 5]}), "estimate"), [0, np.nan, 1])


def _recedes(x, y, direction):
    faces = x * (2 * y - 1)[:, None]
    return -optimize.linprog(-direction, A_ub=-faces, b_ub=np.zeros(len(y)), bounds=(-1, 1)).fun > 1e-6


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("terms", ["x + g", "0 + x + z", "g * h", "x * h + offset(3 * z)"])
def test_infinite_coefficients_are_those_that_a_linear_programme_finds(terms, link):
    for seed in range(4):
        data = sample(seed, 14)
        fit = lw.glm(f"event ~ {terms}", data, "binomial", link=link)
        x = fit.model_matrix()
        for unit, value in zip(np.eye(len(fit.coef)), fit.coef, strict=True):
            ways = _recedes(x, data["event"], unit), _recedes(x, data["event"], -unit)
            assert ways == (not value < np.inf, not value > -np.inf)


def test_a_row_of_zero_weight_does_not_hide_separation():
    data = {"x": [*SPLIT["x"], 9], "y": [*SPLIT["y"], 0]}
    assert lw.glm("y ~ x", data, "binomial", weights=[1] * 10 + [0]).coef.tolist() == [-np.inf, np.inf]


def test_a_huge_finite_effect_in_a_saturated_model_raises_no_alarm():
    fit = lw.glm("cbind(s, f) ~ g", {"s": [1, 1e9], "f": [1e9, 1], "g": ["a", "b"]}, "binomial")
    close(fit.coef, np.log([1e-9, 1e18]))
    close(fit.se, [1, 2**0.5], 1e-6)
    assert "separation" not in str(fit.summary()).lower()


@pytest.mark.parametrize("far", [1e3, 1e6, 1e8, 1e9])
def test_one_far_row_that_is_fitted_perfectly_changes_nothing(far):
    data = {"y": [0, 0, 1, 0, 1, 1, 1], "x": [1, 2, 3, 4, 5, 6, far]}
    fit, near = (lw.glm("y ~ x", rows, "binomial") for rows in (data, rows_of(data, slice(6))))
    close([fit.coef, fit.se], [near.coef, near.se], 1e-6)
    close(fit.trace[-1].coef, fit.coef)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    fit = lw.glm("cbind(s, f) ~ g", {"s": [0, 6], "f": [8, 3], "g": ["a", "b"]}, "binomial", firth=True)
    close(np.cumsum(fit.coef), np.log([0.5 / 8.5, 6.5 / 3.5]))


def test_firth_limits_are_roots_of_the_penalised_profile():
    fit = lw.glm("y ~ x", SPLIT, "binomial", firth=True)
    x, sign = fit.model_matrix(), 2 * SPLIT["y"] - 1

    def loss(intercept, slope):
        eta = x @ [intercept, slope]
        weights = special.expit(eta) * special.expit(-eta)
        return -special.log_expit(sign * eta).sum() - np.linalg.slogdet(x.T * weights @ x)[1] / 2

    for slope in columns(fit.confint("x"), *LIMITS):
        held = optimize.minimize_scalar(loss, (-4.6 * slope, -4.4 * slope), args=(slope,))
        close(held.fun - loss(*fit.coef), DROP, 1e-6)


def test_the_summary_replaces_a_wald_test_that_misleads():
    fit = lw.glm("y ~ x", {"x": np.arange(20), "y": [0] * 9 + [1, 0] + [1] * 9}, "binomial")
    assert fit.coefficients()["p_value"][1] > 0.1 > 1e-5 > fit.test("x = 0", "lr")["p_value"][0]
    assert "likelihood" in str(fit.summary()).lower()
    assert "likelihood-ratio" not in str(lw.glm("count ~ x", DATA, "poisson").summary()).lower()


def test_a_wald_test_is_replaced_where_offsets_flatten_the_likelihood():
    data = {"y": [0, 1, 0, 1, 0, 1, 1, 0], "g": list("aabbbbbb"), "o": [14, 26, 0, 0, 0, 0, 0, 0]}
    assert "likelihood-ratio" in str(lw.glm("y ~ g + offset(o)", data, "binomial", link="probit").summary()).lower()


def test_the_inverse_gaussian_mean_may_be_infinite():
    data = {"x": np.array([0, 1, 2, 3, 4.0]), "y": np.array([0.5, 1, 400, 50, 4])}
    fit = lw.glm("y ~ x", data, "inverse_gaussian", link="inverse")
    # The deviance is the sum of y (eta - 1 / y)^2, and eta = a (4 - x) + b x with a and b not negative.
    root = np.sqrt(data["y"])
    distance = optimize.nnls(np.column_stack([4 - data["x"], data["x"]]) * root[:, None], 1 / root)[1]
    close(fit.deviance, distance**2)


def test_infinite_contrasts_count_toward_the_adjustment():
    fit = lw.glm("count ~ g + x", ZEROED, "poisson")
    adjusted, bonferroni = (fit.contrasts("g", "ratio", adjust=adjust) for adjust in ("max-t", "bonferroni"))
    close(columns(adjusted, *LIMITS), columns(bonferroni, *LIMITS), 1e-6)


@pytest.mark.parametrize("method", ["rstar", "bootstrap"])
def test_methods_that_need_a_finite_estimate_are_refused(method):
    with pytest.raises(lw.LinkwiseError, match="profile"):
        lw.glm("y ~ x", SPLIT, "binomial").confint(method=method)
