"""Profile limits beside huge counts, and for separated rows beside new groups."""

import numpy as np
from pytest import approx

import linkwise as lw


def test_small_counts_keep_their_profile_beside_huge_ones():
    alone = lw.glm("y ~ 1", {"y": [1, 2]}, "poisson").confint(method="profile")
    both = lw.glm("y ~ 0 + g", {"g": list("aabb"), "y": [1, 2, 1e15, 1e15 + 3e7]}, "poisson").confint(method="profile")
    for end, side in (("conf_low", -1), ("conf_high", 1)):
        assert both[end][0] == approx(alone[end][0], abs=1e-4)
        assert both[end][1] - both["estimate"][1] == approx(side * 1.96 / np.sqrt(2e15), rel=1e-2)


def test_a_new_group_does_not_remove_the_limits_of_separated_rows():
    rng = np.random.default_rng(2)
    g, arm, x = np.repeat(np.arange(10), 12), np.tile(list("abc"), 40), rng.uniform(size=120)
    y = rng.poisson(np.exp(1 + x + rng.normal(0, 0.5, 10)[g])) * (arm != "c")
    fit = lw.gam("y ~ arm + s(x, k = 4) + (1 | g)", {"y": y, "arm": arm, "x": x, "g": g}, "poisson")
    alone = fit.predict({"arm": ["c"], "x": [0.5], "g": [1]})
    mixed = fit.predict({"arm": ["c", "c", "a"], "x": [0.5] * 3, "g": [1, 99, 99]})
    typical = fit.predict({"arm": ["c"], "x": [0.5]})
    assert list(mixed["conf_low"][:2]) == [0, 0]
    assert mixed["conf_high"][0] == approx(alone["conf_high"][0])
    assert typical["conf_high"][0] < mixed["conf_high"][1] < np.inf
