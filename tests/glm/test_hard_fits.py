"""Fits that defeat plain scoring, the ends of intervals, extreme scales, rank, and models with nothing in them."""

import pickle

import mpmath
import numpy as np
import pytest
from glm_cases import LIMITS, close, columns, rows_of, sample
from scipy import optimize

import linkwise as lw

DATA = sample()


@pytest.mark.parametrize(
    ("family", "link", "response"),
    [
        ("binomial", "log", "event"),
        ("binomial", "identity", "event"),
        ("poisson", "identity", "floor(count / 5)"),
        ("poisson", "sqrt", "floor(count / 5)"),
        ("gamma", "inverse", "I(amount^4)"),
        ("gamma", "identity", "I(amount^4)"),
        ("inverse_gaussian", "inverse_squared", "I(amount^3)"),
        ("gaussian", "log", "I(amount - 0.7)"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_no_search_finds_a_lower_deviance(family, link, response, seed):
    data = sample(seed, 18)
    fit = lw.glm(f"{response} ~ x", data, family, link=link)
    x, y = fit.model_matrix(), (fit.fitted() + fit.residuals("response")).round(12)
    low, high = fit.family.edges

    def deviance(beta):
        eta = x @ beta
        inside = low.eta < eta.min() and eta.max() < high.eta
        return fit.family.unit_deviance(y, fit.family.inverse_link(eta)).sum() if inside else 1e30

    found = optimize.minimize(deviance, [float(fit.family.link(y.mean())), 0], method="Nelder-Mead")
    assert fit.deviance <= found.fun + 1e-8 < fit.deviance * 1.05


@pytest.mark.parametrize("start", [[50, -500], [5, -5], [-30, 0]])
def test_a_start_that_overshoots_reaches_the_same_fit(start):
    close(lw.glm("event ~ x", DATA, "binomial", start=start).coef, lw.glm("event ~ x", DATA, "binomial").coef)


def test_the_higher_of_two_peaks_is_found():
    data = {"x": np.arange(6), "y": np.array([3, 1.4, 0.9, 0.8, 0.5, -0.01])}
    fit = lw.glm("y ~ x", data, link="inverse")
    close(fit.coef, optimize.curve_fit(lambda x, a, b: 1 / (a + b * x), data["x"], data["y"], [0.3, 0.3])[0], 1e-4)


def test_an_optimum_on_the_boundary_is_exact():
    fit = lw.glm("y ~ x", {"x": [0, 0, 1, 2, 3, 4], "y": [0, 0, 1, 2, 7, 9]}, "poisson", link="identity")
    close(fit.coef, [0, 19 / 10], atol=1e-12)
    assert "boundary" in str(fit.summary())


def test_a_decreasing_link_swaps_the_ends_and_stops_at_its_pole():
    fit, new = lw.glm("amount ~ x", DATA, "gamma"), {"x": np.linspace(0, 6, 61)}
    eta, low, high = columns(fit.predict(new, scale="link"), "estimate", *LIMITS).T
    assert ((eta > 0) & (low < 0)).any()
    expected = np.column_stack([1 / high, np.where(low > 0, 1 / low, np.inf)])
    close(columns(fit.predict(new), *LIMITS)[eta > 0], expected[eta > 0])


@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity"), ("poisson", "sqrt")])
def test_interval_ends_stay_in_range(family, link):
    fit = lw.glm("event ~ x", DATA, family, link=link)
    table = columns(fit.predict({"x": np.linspace(-9, 9, 19)}), "conf_low", "estimate", "conf_high")
    assert (np.diff(table) >= 0).all() and table.min() >= 0 and table.max() <= fit.family.valid_range[1]


@pytest.mark.parametrize(
    "t",
    [
        1990 + np.arange(36),
        1_700_000_000 + 3600 * np.arange(36, dtype=np.int32),
        1_700_000_000_000_000_000 + 3_600_000_000_000 * np.arange(36),
        np.arange(0, 108, 3, dtype=np.int8),
    ],
    ids=["years", "seconds", "nanoseconds", "int8"],
)
@pytest.mark.parametrize("terms", ["t + I(t * t) + I(t^3)", "g * (t + I(t^2))"])
def test_powers_of_times_lose_nothing(t, terms):
    fit, plain = (lw.glm(f"count ~ {terms}", DATA | {"t": values}, "poisson") for values in (t, np.arange(36.0)))
    close(columns(fit.predict(), "estimate", *LIMITS), columns(plain.predict(), "estimate", *LIMITS))


def test_a_raw_polynomial_matches_exact_arithmetic():
    x = np.linspace(3, 9, 36)
    fit = lw.glm("amount ~ " + " + ".join(f"I(x^{k})" for k in range(1, 10)), DATA | {"x": x})
    with mpmath.workdps(60):
        powers = mpmath.matrix([[mpmath.mpf(value) ** k for k in range(10)] for value in x])
        close(fit.coef, list(mpmath.lu_solve(powers, mpmath.matrix(DATA["amount"].tolist()))), 1e-6)


def test_a_sentinel_value_costs_the_standard_errors_no_digits():
    data = {"y": [9, 7, 4, 5, 2, 1, 0], "x": [1, 2, 3, 4, 5, 6, 99_999_999]}
    fit, near = (lw.glm("y ~ x + I(2 * x)", rows, "poisson") for rows in (data, rows_of(data, slice(6))))
    names = ("estimate", "std_error", *LIMITS)
    close(columns(pickle.loads(pickle.dumps(fit)).confint(), *names), columns(near.confint(), *names), 1e-6)


@pytest.mark.parametrize(
    ("terms", "aliased"),
    [
        ("x + z + I(x + z)", ["I(x + z)"]),
        ("I(x + z) + x + z", ["z"]),
        ("I(0 * x + 3.3) + x", ["I(0 * x + 3.3)"]),
        ("g:h", ["gc:hv"]),
        ('I(g == "a") + g', ["gc"]),
    ],
)
def test_the_later_of_aliased_columns_is_dropped(terms, aliased):
    fit = lw.glm(f"count ~ {terms}", DATA, "poisson")
    assert [name for name, value in zip(fit.names, fit.coef, strict=True) if np.isnan(value)] == aliased
    assert fit.rank == len(fit.names) - 1 == 36 - fit.df_resid


def test_only_what_is_not_estimable_is_nan():
    data = DATA | {"twice": 2 * DATA["x"]}
    fit, plain = lw.glm("count ~ x + twice + z", data, "poisson"), lw.glm("count ~ x + z", data, "poisson")
    new = {"x": [1, 1], "twice": [2, 3], "z": [0, 0]}
    close(fit.predict(new)["conf_low"], [plain.predict(new)["conf_low"][0], np.nan])
    close(fit.estimate(["x + 2 * twice", "x + z"])["estimate"], [plain.coef[1], np.nan])
    close(fit.anova(1)["df"], [1, 0, 1])
    close(fit.anova(2)["statistic"], [np.nan, np.nan, plain.anova()["statistic"][1]])


def test_a_model_with_no_coefficients_answers_everything():
    fit = lw.glm("count ~ 0 + offset(x)", DATA, "poisson")
    close(columns(fit.predict(), "estimate", *LIMITS), np.tile(np.exp(DATA["x"]), (3, 1)).T)
    close(fit.means(at={"x": 1})["estimate"], [np.e])
    close(fit.slopes("x")["estimate"], [np.exp(DATA["x"]).mean()])
    assert len(fit.confint()) == len(fit.confint(method="bootstrap", replicates=50)) == len(fit.anova()) == 0
    assert fit.deviance == pytest.approx(fit.null_deviance) and "deviance" in str(fit.summary())


def test_an_intercept_alone_is_the_mean():
    fit = lw.glm("count ~ 1", DATA, "poisson")
    close([fit.coef[0], fit.se[0]], [np.log(DATA["count"].mean()), DATA["count"].sum() ** -0.5])
