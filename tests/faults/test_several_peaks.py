"""Small samples whose likelihood has several peaks, against a search of a grid over both coefficients."""

import numpy as np
import pytest
from scipy import special, stats

import linkwise as lw

GRID = np.sinh(np.linspace(-5, 5, 201)) / 2


def sample(seed, family):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(3, rng.integers(6, 13)).round(1)
    if family == "binomial":
        return x, 1.0 * (rng.random(len(x)) < special.expit(2 * x))
    return x, np.exp(rng.normal(0.3 * x.clip(-3, 3), 1.2)).round(2) + 0.01


@np.errstate(all="ignore")
def deviance(family, link, x, y, intercept, slope):
    eta = np.asarray(intercept)[..., None] + np.asarray(slope)[..., None] * x
    if link == "logit":
        w = special.expit(eta) * special.expit(-eta)
        determinant = w.sum(-1) * (w * x * x).sum(-1) - (w * x).sum(-1) ** 2
        total = 2 * (np.logaddexp(0, eta) - y * eta).sum(-1) - np.log(determinant)
    else:
        mu = {"log": np.exp(eta), "identity": np.where(eta > 0, eta, np.nan), "cauchit": stats.cauchy.cdf(eta)}[link]
        total = {
            "gaussian": (y - mu) ** 2,
            "gamma": 2 * (y / mu - 1 - np.log(y / mu)),
            "inverse_gaussian": (y - mu) ** 2 / (y * mu * mu),
            "binomial": -2 * np.log(np.where(y, mu, 1 - mu)),
        }[family].sum(-1)
    return np.where(np.isfinite(total), total, np.inf)


@pytest.mark.parametrize(
    ("family", "link", "seed"),
    [
        (family, link, seed)
        for family, link, seeds in [
            ("gaussian", "log", (18, 29)),
            ("gamma", "identity", (41,)),
            ("inverse_gaussian", "log", (8, 9, 12)),
            ("inverse_gaussian", "identity", (8, 16)),
            ("binomial", "cauchit", (12, 30)),
            ("binomial", "logit", (23, 34, 40, 53)),
        ]
        for seed in seeds
    ],
)
def test_the_fit_and_its_profile_find_the_highest_peak(family, link, seed):
    x, y = sample(seed, family)
    fit = lw.glm("y ~ x", {"x": x, "y": y}, family, link=link, firth=link == "logit")
    best = deviance(family, link, x, y, *fit.coef)
    rises = (deviance(family, link, x, y, GRID[:, None], GRID).min(axis=0) - best) / fit.dispersion
    assert rises.min() > -1e-6
    critical = stats.chi2.ppf(0.95, 1) if family == "binomial" else stats.f.ppf(0.95, 1, len(x) - 2)
    limits = fit.confint("x")
    low, high = limits["conf_low"][0], limits["conf_high"][0]
    assert low <= GRID[rises < critical].min(initial=np.inf)
    assert high >= GRID[rises < critical].max(initial=-np.inf)
    for end in filter(np.isfinite, (low, high)):
        lowest = deviance(family, link, x, y, np.sinh(np.linspace(-7, 7, 6001)) / 2, end).min()
        assert (lowest - best) / fit.dispersion > 0.995 * critical
    assert fit.test("x = 0")["statistic"][0] <= rises[100] + 1e-6


@pytest.mark.parametrize("seed", [4, 10, 12, 16])
def test_no_fixed_power_beats_the_estimated_one(seed):
    rng = np.random.default_rng(seed)
    y = rng.gamma(rng.poisson(2, 10) * 4, 0.25).round(2)
    fit = lw.glm("y ~ 1", {"y": y}, "tweedie")
    for power in (1.02, 1.03, 1.05, 1.1, 1.3, 1.6, 1.9):
        family = lw.families.Tweedie(power)
        best = max(family.log_likelihood(y, y.mean(), dispersion).sum() for dispersion in np.geomspace(0.1, 2, 80))
        assert fit.loglik >= best - 1e-6
