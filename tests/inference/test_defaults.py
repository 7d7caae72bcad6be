"""The default intervals, against refits, closed forms and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import linkwise as lw


def ends(table):
    return np.column_stack([table["conf_low"], table["conf_high"]])


def grouped(seed, n_groups=8):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(n_groups), 10)
    x, arm = rng.normal(size=len(g)), g % 2
    return {"g": g, "x": x, "arm": arm, "y": rng.poisson(np.exp(1 + 0.3 * x + rng.normal(0, 0.5, n_groups)[g]))}


def test_clustered_errors_are_those_of_leaving_each_cluster_out():
    data = grouped(0)
    fit, x = lw.glm("y ~ x + arm", data, cluster="g"), np.column_stack([np.ones(80), data["x"], data["arm"]])
    maps = np.array([np.linalg.pinv(x * (data["g"] != g)[:, None]) - np.linalg.pinv(x) for g in range(8)])
    # Hansen's scale: the jackknife variance's mean over the true variance, under independent errors.
    scales = np.sqrt(np.square(maps).sum(axis=(0, 2)) / np.linalg.inv(x.T @ x).diagonal())
    changes = maps @ data["y"] / scales
    assert_allclose(fit.vcov(), changes.T @ changes, rtol=1e-8)


def test_the_jackknife_of_equal_clusters_is_the_t_test_of_their_means():
    data = grouped(1)
    expected = stats.ttest_1samp(data["y"].reshape(8, 10).mean(axis=1), 0).confidence_interval()
    assert_allclose(ends(lw.glm("y ~ 1", data, cluster="g").confint())[0], expected, rtol=1e-8)


def test_integrating_over_a_large_variance_gives_the_t_interval_of_the_group_means():
    rng = np.random.default_rng(2)
    y = 20 * rng.normal(size=(8, 1)) + rng.normal(size=(8, 5))
    fit = lw.glmm("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(8), 5)})
    expected = stats.ttest_1samp(y.mean(axis=1), 0).confidence_interval()
    assert_allclose(ends(fit.confint())[0] - y.mean(), np.array(expected) - y.mean(), rtol=0.02)


@pytest.mark.parametrize("formula", ["y ~ x + arm + (1 | g)", "y ~ arm + s(x, k = 5)"])
def test_row_order_and_units_leave_the_interval_alone(formula):
    data, order = grouped(3), np.random.default_rng(0).permutation(80)
    other = {name: column[order] for name, column in data.items()} | {"x": 1000 * data["x"][order]}
    first, second = (ends(lw.gam(formula, one, "poisson").confint("arm")) for one in (data, other))
    assert_allclose(first, second, atol=1e-3)


def test_a_small_glm_gets_r_star():
    fit = lw.glm("y ~ x", grouped(4), "poisson")
    assert_allclose(ends(fit.confint()), ends(fit.confint(method="rstar")))


def test_a_group_level_effect_is_covered_with_few_groups():
    fits = (lw.glmm("y ~ x + arm + (1 | g)", grouped(seed, 6), "poisson") for seed in range(150))
    found = np.array([[ends(fit.confint("arm", method=method))[0] for method in (None, "wald")] for fit in fits])
    default, wald = ((found[..., 0] < 0) & (found[..., 1] > 0)).mean(axis=0)
    assert wald < 0.9 < default
