import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import linkwise as lw
from linkwise.inference.checks import overdispersion_note


def fit_to(family, draw, n_rows=200, seed=0, **options):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, n_rows)
    return lw.glm("y ~ x", {"x": x, "y": draw(rng, x)}, family, **options)


def counts(rng, x):
    return rng.poisson(np.exp(1.5 + x))


def wide_counts(rng, x):
    return rng.poisson(np.exp(1.5 + x) * rng.gamma(3, 1 / 3, len(x)))


FAULTS = [
    ("dispersion", "negative_binomial", "poisson", wide_counts),
    ("dispersion", "generalized_poisson", "poisson", lambda rng, x: rng.binomial(10, 0.4 * np.exp(x / 2))),
    ("zeros", "zero=", "poisson", lambda rng, x: counts(rng, x) * (rng.random(len(x)) > 0.15)),
    ("distribution", "QQ", "gaussian", lambda rng, x: x + rng.exponential(size=len(x))),
    ("spread", "HC3", "gaussian", lambda rng, x: 3 * x + np.exp(x) * rng.normal(size=len(x))),
    ("curvature", "ns(x, 3)", "binomial", lambda rng, x: rng.binomial(1, special.expit(4 * x * x - 1.5))),
    ("outliers", "mistake", "gaussian", lambda rng, x: x + rng.normal(size=len(x)) + 9 * (np.arange(len(x)) == 5)),
]


@pytest.mark.parametrize("n_rows", [200, 20_000])
@pytest.mark.parametrize(("check", "advice", "family", "draw"), FAULTS)
def test_faults_are_found_and_a_remedy_named(check, advice, family, draw, n_rows):
    checks = fit_to(family, draw, n_rows).check()
    assert check in checks.problems
    assert advice in checks["advice"][checks["check"].to_list().index(check)]


def test_an_influential_row_is_named():
    rng = np.random.default_rng(1)
    x = np.r_[rng.normal(size=50), 6]
    checks = lw.glm("y ~ x", {"x": x, "y": x + rng.normal(size=51) - 12 * (x == 6)}).check()
    assert "influence" in checks.problems
    assert "row 51" in checks["finding"][-1]
    assert "PROBLEM" in str(checks)


@pytest.mark.parametrize(
    ("family", "draw", "n_rows"),
    [
        ("binomial", lambda rng, x: rng.binomial(1, special.expit(2 * x - 1)), 60),
        ("poisson", lambda rng, x: rng.poisson(np.exp(2 * x - 1.5)), 60),
        ("poisson", lambda rng, x: rng.poisson(np.exp(2 * x - 1.5)), 6000),
    ],
)
def test_a_right_model_seldom_fails(family, draw, n_rows):
    assert sum(bool(fit_to(family, draw, n_rows, seed).check(seed).problems) for seed in range(25)) <= 4


def test_checks_are_seeded_and_take_frequencies_as_repeats():
    fit = fit_to("poisson", counts, 30)
    assert fit.check(3) == fit.check(3) != fit.check(4)
    x, y, repeats = np.linspace(-1, 1, 30), np.arange(30) % 7, np.arange(30) % 3 + 1
    short = lw.glm("y ~ x", {"x": x, "y": y}, "poisson", frequency=repeats).check()
    long = lw.glm("y ~ x", {"x": np.repeat(x, repeats), "y": np.repeat(y, repeats)}, "poisson").check()
    for column in ("statistic", "p_value"):
        np.testing.assert_allclose(short[column], long[column], 1e-5)


def test_an_exact_fit_has_nothing_to_check():
    with pytest.raises(lw.LinkwiseError, match="no residuals"):
        lw.glm("y ~ x", {"x": [1, 2], "y": [3, 5]}, "poisson").check()


def test_only_clear_overdispersion_is_noted():
    assert "negative_binomial" in str(fit_to("poisson", wide_counts, 60).summary())
    assert overdispersion_note(fit_to("quasipoisson", wide_counts)._model) is None
    shares = fit_to("binomial", lambda rng, x: rng.binomial(10, rng.beta(2, 2, len(x))) / 10, weights=10)
    assert "beta_binomial" in overdispersion_note(shares._model)
    sparse = [fit_to("poisson", lambda rng, x: rng.poisson(np.exp(4 * x - 2)), 60, seed) for seed in range(300)]
    assert sum(overdispersion_note(fit._model) is not None for fit in sparse) <= 4


def test_exact_intervals_cover_as_they_claim():
    fit = fit_to("gaussian", lambda rng, x: x + rng.normal(size=len(x)), 8)
    table = fit.coverage(600, 0.8, ["wald", "predictive", "plugin"], new={"x": [-1, 0, 2]})
    assert set(table["target"]) == {"parameter", "mean", "band", "prediction"}
    exact, plugin = table.filter(table["method"] != "plugin"), table.filter(method="plugin")
    assert ((exact["coverage"] - 0.8).abs() < 3 * exact["mc_error"]).all()
    assert (plugin["coverage"] < 0.75).all()
    np.testing.assert_allclose(table["coverage"] + table["miss_low"] + table["miss_high"], 1)


def test_coverage_leaves_out_methods_that_are_not_valid():
    fit = fit_to("quasipoisson", wide_counts, 30)
    assert fit.coverage(5, terms="x")["method"].to_list() == ["wald", "profile"]
    with pytest.raises(lw.LinkwiseError, match="None of these methods"):
        fit.coverage(5, methods="rstar")


def test_the_study_is_seeded_and_tabulates_only_finished_parts(tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("coverage_study", Path(__file__).parents[2] / "studies/coverage.py")
    study = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, study)
    spec.loader.exec_module(study)
    monkeypatch.setattr(study, "BATCH", 5)
    monkeypatch.setattr(study.Design, "runs", 5)
    task = (study.DESIGNS[5], "prediction", 0)
    first, second = (dict(np.load(study.run_batch(tmp_path, task))) for _ in range(2))
    np.testing.assert_equal(first, second)
    filled = [line for line in study.tables(tmp_path).splitlines() if "±" in line]
    assert len(filled) == 1
    assert filled[0].startswith("| Poisson, 20 | 9")
