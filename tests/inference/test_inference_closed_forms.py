"""Intervals, tests and effects where the answer can be written down."""

import math
import pickle

import numpy as np
import pytest
from glm_cases import LIMITS, close, columns, rows_of, sample
from scipy import stats

import linkwise as lw

DATA = sample()
LINEAR = lw.glm("amount ~ x + z", DATA)
COUNTS = lw.glm("count ~ x + g", DATA, "poisson")


def least_squares(*predictors):
    x = np.column_stack([np.ones(36), *(DATA[name] for name in predictors)])
    coef, (squares,), *_ = np.linalg.lstsq(x, DATA["amount"])
    return coef, np.linalg.inv(x.T @ x) * squares / (36 - len(coef)), squares


@pytest.mark.parametrize("method", ["wald", "profile", "rstar"])
def test_gaussian_intervals_are_exactly_t(method):
    coef, covariance, _ = least_squares("x", "z")
    expected = np.transpose(stats.t.interval(0.9, 33, coef, np.sqrt(covariance.diagonal())))
    close(columns(LINEAR.confint(level=0.9, method=method), *LIMITS), expected, 1e-6)


@pytest.mark.parametrize("method", ["wald", "lr", "score"])
def test_gaussian_tests_are_exactly_f(method):
    whole, null = least_squares("x", "z")[2], least_squares()[2]
    f = (null - whole) / 2 / (whole / 33)
    for table in LINEAR.test(["x = 0", "z = 0"], method), LINEAR.omnibus(method):
        close(columns(table, "statistic", "p_value"), [f, stats.f.sf(f, 2, 33)], 1e-6)


def test_the_profile_of_a_ratio_is_fiellers_interval():
    (_, x, z), v, _ = least_squares("x", "z")
    square = stats.t.ppf(0.975, 33) ** 2
    roots = np.roots([x * x - square * v[1, 1], -2 * (x * z - square * v[1, 2]), z * z - square * v[2, 2]])
    close(columns(LINEAR.estimate("z / x"), *LIMITS), np.sort(roots), 1e-6)
    assert z * z < square * v[2, 2] and np.isinf(columns(LINEAR.estimate("x / z"), *LIMITS)).any()


@pytest.mark.parametrize("method", ["delta", "profile"])
def test_a_callable_equals_its_expression(method):
    tables = [COUNTS.estimate(f, method=method) for f in ("exp(x) * gb", lambda b: math.exp(b["x"]) * b["gb"])]
    close(*(columns(table, "estimate", "std_error", *LIMITS) for table in tables), 1e-6)


@pytest.mark.parametrize(("function", "message"), [("log(x - 5)", "undefined"), (lambda b: b["q"], "no coefficient")])
def test_a_function_that_has_no_value_is_refused(function, message):
    with pytest.raises(lw.LinkwiseError, match=message):
        COUNTS.estimate(function)


@pytest.mark.parametrize("method", ["wald", "lr", "score", "rstar"])
def test_each_test_of_a_poisson_mean(method):
    total, expected = DATA["count"].sum(), 36 * math.exp(1.6)
    wald = math.log(total / expected) * math.sqrt(total)
    root = math.copysign(math.sqrt(2 * (total * math.log(total / expected) - total + expected)), wald)
    score = (total - expected) / math.sqrt(expected)
    z = {"wald": wald, "lr": root, "score": score, "rstar": root + math.log(wald / root) / root}[method]
    fit = lw.glm("count ~ 1", DATA, "poisson")
    found = [fit.test("Intercept = 1.6", method, side)["p_value"][0] for side in ("less", "greater", "two-sided")]
    close(found, [stats.norm.cdf(z), stats.norm.sf(z), 2 * stats.norm.sf(abs(z))], 1e-6)


@pytest.mark.parametrize("method", ["wald", "lr", "score"])
def test_type_3_does_not_depend_on_the_reference_levels(method):
    data = rows_of(DATA, slice(31))
    formulas = "count ~ g * h", 'count ~ relevel(g, "c") * relevel(h, "v")'
    close(*(lw.glm(formula, data, "poisson").anova(3, method)["statistic"] for formula in formulas), 1e-6)


@pytest.mark.parametrize(
    ("formula", "rows", "options", "message"),
    [
        ("count ~ z", 36, {}, "not nested"),
        ("count ~ x", 30, {}, "different rows"),
        ("event ~ x", 36, {}, "responses"),
        ("count ~ x", 36, {"weights": "w"}, "weights"),
        ("count ~ x", 36, {"firth": True}, "Firth"),
    ],
)
def test_models_that_do_not_compare_are_refused(formula, rows, options, message):
    with pytest.raises(lw.LinkwiseError, match=message):
        lw.anova(lw.glm(formula, rows_of(DATA, slice(rows)), "poisson", **options), COUNTS)


@pytest.mark.parametrize("method", ["profile", "rstar", "bootstrap"])
def test_robust_errors_refuse_likelihood_methods(method):
    with pytest.raises(lw.LinkwiseError, match='method="wald"'):
        lw.glm("count ~ x", DATA, "poisson", vcov="HC3").confint(method=method)


def test_a_band_over_independent_means_is_sidaks():
    fit, new = lw.glm("count ~ g", DATA, "poisson"), {"g": list("abc")}
    band = columns(fit.predict(new, scale="link", simultaneous=True), "estimate", "std_error", "conf_high")
    close((band[:, 2] - band[:, 0]) / band[:, 1], [stats.norm.ppf((1 + 0.95 ** (1 / 3)) / 2)] * 3, 1e-3)
    again = pickle.loads(pickle.dumps(fit)).predict(new, scale="link", simultaneous=True)
    assert again["conf_high"].to_list() == band[:, 2].tolist()


def test_pairwise_contrasts_are_tukeys():
    table = lw.glm("amount ~ g", DATA).contrasts("g")
    close(table["p_value"], stats.studentized_range.sf(np.abs(table["statistic"]) * 2**0.5, 3, 33), atol=1e-3)


def test_the_bootstrap_is_seeded_and_near_the_normal_interval():
    first, again, other = (columns(LINEAR.confint(method="bootstrap", seed=seed), *LIMITS) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()
    close((first - LINEAR.coef[:, None]) / LINEAR.se[:, None], [[-1.96, 1.96]] * 3, atol=0.2)


def test_means_and_ratios_honour_the_exposure():
    fit = lw.glm("count ~ g", DATA, "poisson", exposure="time")
    totals, times = (DATA[name].reshape(-1, 3).sum(axis=0) for name in ("count", "time"))
    rates = totals / times
    close(fit.means("g", at={"time": 10})["estimate"], 10 * rates)
    ratios = fit.contrasts("g", "ratio", reference="a", adjust=None, method="wald")
    close(ratios["conf_high"], rates[1:] / rates[0] * np.exp(1.959963985 * np.sqrt(1 / totals[1:] + 1 / totals[0])))


def test_an_average_slope_under_a_log_link():
    close(COUNTS.slopes("x")["estimate"], [COUNTS.coef[1] * DATA["count"].mean()])
