"""check() passes true models, finds real faults, and gives advice that the fit can take."""

import re

import numpy as np
import pytest
from scipy.special import expit

import linkwise as lw


def table(draw, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    group = np.arange(n_rows) % 25
    data = {"x": rng.normal(size=n_rows), "w": rng.uniform(0.2, 3, n_rows), "g": group}
    data["z"], data["u"] = rng.normal(size=(2, 25))[:, group]
    return data | {"people": 100 * data["w"], "y": draw(rng, data)}


def yes_or_no(rng, d):
    return rng.binomial(1, expit(d["x"]))


def counts(rng, d):
    return rng.poisson(np.exp(d["x"] / 2))


def wide_counts(rng, d):
    return rng.poisson(np.exp(1 + d["x"] / 2) * rng.gamma(1, 1, len(d["x"])))


def row(checks, name):
    return checks.table.filter(check=name).row(0, named=True)


TRUE_MODELS = {
    "skewed gamma": (lambda rng, d: rng.gamma(0.1, np.exp(d["x"] / 2)), "gamma", {"link": "log"}),
    "skewed inverse Gaussian": (lambda rng, d: rng.wald(np.exp(d["x"] / 2), 0.3), "inverse_gaussian", {"link": "log"}),
    "weighted yes or no": (yes_or_no, "binomial", {"weights": "w"}),
    "weighted quasi yes or no": (yes_or_no, "quasibinomial", {"weights": "w"}),
    "weighted counts": (counts, "poisson", {"weights": "w"}),
    "fractional frequencies": (counts, "poisson", {"frequency": "people"}),
    "modified Poisson": (lambda rng, d: rng.binomial(1, 0.4 * np.exp(d["x"] / 10)), "poisson", {"vcov": "HC0"}),
    "Poisson for amounts": (lambda rng, d: rng.gamma(0.5, np.exp(d["x"] / 2)), "poisson", {"vcov": "HC1"}),
    "unequal variances": (lambda rng, d: rng.normal(d["x"], np.exp(d["x"] / 2)), "gaussian", {"vcov": "HC3"}),
    "clusters": (lambda rng, d: rng.normal(d["z"] + d["u"]), "gaussian", {"cluster": "g"}),
    "clumped counts": (lambda rng, d: 3 * counts(rng, d), "quasipoisson", {}),
}


@pytest.mark.parametrize("name", TRUE_MODELS)
def test_a_true_model_seldom_fails(name):
    draw, family, options = TRUE_MODELS[name]
    fits = (lw.glm("y ~ x + z", table(draw, 5500, seed), family, **options) for seed in range(20))
    assert sum(bool(fit.check().problems) for fit in fits) <= 3


def test_a_quasi_yes_or_no_is_checked_for_its_mean():
    assert lw.glm("y ~ x", table(yes_or_no, 100), "quasibinomial").check()["check"].to_list() == [
        "curvature",
        "influence",
    ]


def test_a_table_of_counts_as_weights_is_not_overdispersed():
    counted = lw.glm("y ~ 1", {"y": np.arange(6), "n": [497, 348, 122, 28, 5, 1]}, "poisson", weights="n")
    cells = {"y": [0, 1] * 4, "x": np.repeat(np.arange(4), 2), "n": [80, 20, 66, 34, 50, 50, 34, 66]}
    for fit in (counted, lw.glm("y ~ x", cells, "binomial", weights="n")):
        assert not fit.check().problems
        assert "overdispersed" not in str(fit.summary())


@pytest.mark.parametrize("options", [{"vcov": "HC1"}, {"cluster": "g"}, {"weights": "w"}, {"frequency": "w"}])
def test_a_real_curve_is_still_found(options):
    data = table(lambda rng, d: rng.binomial(1, expit(d["x"] ** 2 - 1)), 500)
    assert "curvature" in lw.glm("y ~ x", data, "binomial", **options).check().problems


def test_robust_errors_leave_overdispersion_to_prediction_intervals():
    found = row(lw.glm("y ~ x", table(wide_counts, 200), "poisson", vcov="HC1").check(), "dispersion")
    assert found["verdict"] == "ok"
    assert re.search("overdispersed.*prediction intervals do not", found["finding"])


def test_a_dispersion_below_one_is_never_overdispersion():
    # Too many zeros and too few large counts: the normal scores are wide, though the variance is small.
    y = np.repeat([0, 3, 4, 5], [200, 300, 300, 200])
    found = row(lw.glm("y ~ 1", {"y": y}, "poisson").check(), "dispersion")
    assert found["statistic"] < 1
    assert "overdispersed" not in found["finding"]


@pytest.mark.parametrize(("fitter", "formula"), [(lw.gam, "y ~ s(x)"), (lw.glm, "y ~ ns(x, 4)"), (lw.glm, "y ~ x")])
def test_a_spread_that_swells_and_shrinks_is_found(fitter, formula):
    data = table(lambda rng, d: rng.normal(d["x"], 0.1 + np.exp(-(d["x"] ** 2))), 200)
    found = row(fitter(formula, data).check(), "spread")
    assert found["verdict"] == "problem"
    assert "changes with x" in found["finding"]
    assert ("vcov=" in found["advice"]) == (fitter is lw.glm)


def test_groups_with_one_mean_and_unequal_spread_are_found():
    data = table(lambda rng, d: rng.normal(5 * d["x"], 1 + 2 * (d["g"] % 2)), 200)
    assert "spread" in lw.glm("y ~ x + arm", data | {"arm": np.array(["a", "b"])[data["g"] % 2]}).check().problems


def test_a_smooth_of_yes_or_no_leaves_no_false_pattern():
    draw = lambda rng, d: rng.binomial(1, expit(3 * np.sin(d["x"]) - 2))  # noqa: E731
    fits = [lw.gam("y ~ s(x, bs = 'cr')", table(draw, 2000, seed), "binomial") for seed in range(20)]
    assert sum(fit.basis_check()["p_value"][0] < 0.05 for fit in fits) <= 3


@pytest.mark.parametrize(
    ("fitter", "formula", "family", "draw", "options"),
    [
        (lw.glm, "y ~ x", "poisson", wide_counts, {}),
        (lw.glm, "y ~ x", "poisson", wide_counts, {"zero": "~ 1"}),
        (lw.glm, "y ~ x", "poisson", lambda rng, d: wide_counts(rng, d) / d["w"], {"weights": "w"}),
        (lw.glm, "y ~ x", "poisson", lambda rng, d: rng.binomial(9, 0.7, len(d["x"])) / d["w"], {"weights": "w"}),
        (lw.glm, "y ~ x", "poisson", yes_or_no, {}),
        (lw.glm, "y ~ x", "gaussian", lambda rng, d: rng.gamma(3, np.exp(d["x"] / 2)), {}),
        (lw.gam, "y ~ x", "poisson", wide_counts, {}),
        (lw.glmm, "y ~ x + (1 | g)", "poisson", wide_counts, {}),
    ],
)
def test_every_argument_that_is_advised_is_accepted(fitter, formula, family, draw, options):
    data = table(draw, 250)
    advice = " ".join(fitter(formula, data, family, **options).check(simulations=19)["advice"])
    families = re.findall(r'(?:family=| or )"(\w+)"', advice)
    assert families
    for name in families:
        fitter(formula, data, name, **options)
    for argument, value in re.findall(r'(vcov|zero|link)="(.+?)"', advice):
        fitter(formula, data, family, **options | {argument: value})


def test_advice_on_a_curve_suits_the_number_of_distinct_values():
    data = table(lambda rng, d: rng.normal((d["g"] % 3 - 1.0) ** 2, 0.3), 150)
    assert row(lw.glm("y ~ dose", data | {"dose": data["g"] % 3}).check(), "curvature")["advice"] == "Try factor(dose)."
    data = table(lambda rng, d: rng.normal(np.sin(2 * d["g"]), 0.1), 300)
    assert "to 25" in row(lw.gam("y ~ s(g, k = 14)", data).check(simulations=19), "basis size of s(g)")["advice"]
