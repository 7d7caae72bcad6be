"""Profile limits where the likelihood is flat, walled in or without a maximum, against closed forms."""

import numpy as np
import pytest
from glm_cases import DATA, LIMITS, close, columns
from scipy import optimize, stats

import linkwise as lw

CUT = stats.chi2.ppf(0.95, 1)


def test_many_empty_levels_each_get_their_one_sided_limit():
    # The reference level is so well known that an empty level of n rows has the limit log(CUT / (2 n)).
    levels = np.repeat(np.arange(150), 4)
    y = np.where(levels % 50 == 7, 0.0, 1.0)
    fit = lw.glm("y ~ factor(g)", {"y": y, "g": levels, "n": np.where(levels, 1, 1e9)}, "poisson", frequency="n")
    limits = columns(fit.confint(["factor(g)7", "factor(g)57"]), *LIMITS)
    close(limits, [[-np.inf, np.log(CUT / 8)]] * 2, 1e-6)
    close(fit.test("`factor(g)7` = 0")["statistic"], [8.0], 1e-6)


def test_a_limit_stops_at_the_wall_of_an_identity_link():
    fit = lw.glm("y ~ g", {"y": [0, 0, 0, 4, 6, 5], "g": list("aaabbb")}, "poisson", link="identity")
    close(columns(fit.confint("Intercept"), *LIMITS), [0.0, CUT / 6], atol=1e-12)


@pytest.mark.parametrize("expression", ["abs(z)", "z^2"])
def test_a_function_with_a_least_value_does_not_go_below_it(expression):
    fit = lw.glm("count ~ x + z", DATA, "poisson")
    low, high = columns(fit.confint("z"), *LIMITS)
    assert low < 0 < high
    found = columns(fit.estimate(expression), *LIMITS)
    assert 0 <= found[0] < 1e-8
    close(found[1], max(-low, high) ** (2 if "^" in expression else 1), 1e-6)


def test_a_ratio_of_normal_coefficients_has_fiellers_limits():
    fit = lw.glm("size ~ x", DATA)
    (a, b), v, t = fit.coef, fit.vcov(), stats.t.ppf(0.975, fit.df_resid)
    roots = np.roots([b * b - t * t * v[1, 1], 2 * (a * b - t * t * v[0, 1]), a * a - t * t * v[0, 0]])
    close(columns(fit.estimate("-Intercept / x"), *LIMITS), np.sort(roots))


def test_a_ratio_whose_denominator_may_be_zero_is_unbounded():
    fit = lw.glm("count ~ x + z", DATA, "poisson")
    assert columns(fit.estimate("x / z"), *LIMITS).tolist() == [-np.inf, np.inf]


def test_an_exact_fit_has_an_interval_of_no_width():
    x = np.linspace(0, 2, 30)
    close(columns(lw.glm("y ~ x", {"x": x, "y": 2 * x + 1}).confint(), *LIMITS), [[1, 1], [2, 2]], 1e-12)


def test_rstar_for_a_poisson_mean_has_its_closed_form():
    total, n = 7, 5

    def rstar(mean):
        root = np.sign(total - n * mean) * np.sqrt(2 * (total * np.log(total / (n * mean)) - total + n * mean))
        return root + np.log(np.log(total / (n * mean)) * np.sqrt(total) / root) / root

    ends = [
        optimize.brentq(lambda m, s=s: rstar(m) - s * CUT**0.5, *span) for s, span in ((1, (0.1, 1.3)), (-1, (1.5, 9)))
    ]
    fit = lw.glm("y ~ 1", {"y": [1, 0, 3, 2, 1]}, "poisson")
    close(columns(fit.confint(method="rstar", exponentiate=True), *LIMITS), ends)


def test_rstar_is_the_same_for_a_function_as_for_its_inverse_image():
    fit = lw.glm("event ~ x + z", DATA, "binomial", link="probit")
    direct = columns(fit.confint("x", method="rstar"), *LIMITS)
    close(columns(fit.estimate("x^3 + x", method="rstar"), *LIMITS), direct**3 + direct, 1e-6)


def test_the_profile_curve_meets_the_limits():
    fit = lw.glm("event ~ x + z", DATA, "binomial")
    curve = fit.profile("x", level=0.95)
    close(curve["statistic"].gather([0, -1]), [CUT, CUT], 1e-6)
    assert curve["statistic"].min() < 1e-9


def test_one_far_row_does_not_stop_the_solver_early():
    near = {"s": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5, 6]}
    far = {"s": [*near["s"], 1], "x": [*near["x"], 1e9]}
    close(lw.glm("s ~ x", far, "binomial").coef, lw.glm("s ~ x", near, "binomial").coef, 1e-5)


def test_limits_of_separated_rows_do_not_depend_on_their_company():
    data = {**DATA, "event": np.where(np.array(DATA["a"]) == "r", 1, DATA["event"])}
    fit, values = lw.glm("event ~ x + a", data, "binomial"), np.linspace(1, 3, 12)
    alone = [fit.predict({"x": value, "a": "r"}, scale="link")["conf_low"][0] for value in values]
    close(fit.predict({"x": values, "a": "r"}, scale="link")["conf_low"], alone)
