"""Whole fits against mgcv's, on twelve data sets that come with R. See tests/reference/additive.R."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linkwise as lw

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "additive.json").read_text())
CASES = REFERENCE["cases"]


def is_nested(case):
    """Here mgcv's side constraint splits the shared line between the smooths in another way."""
    return "s(Wind" in case["formula"] and "+ te(Wind" in case["formula"]


def each(condition=lambda case: True):
    chosen = [place for place, case in enumerate(CASES) if condition(case)]
    labels = [f"{CASES[place]['formula']} {list(CASES[place]['options'].values())}" for place in chosen]
    return pytest.mark.parametrize("place", chosen, ids=labels)


@cache
def fitted(place):
    case = CASES[place]
    data = pl.DataFrame(REFERENCE["data"][case["data"]], strict=False)
    return lw.gam(case["formula"], data, **case["options"]), data[case["rows"]], case


@each()
def test_predictions_and_edf(place):
    fit, new, case = fitted(place)
    link = fit.predict(new, scale="link")
    assert_allclose(link["estimate"], case["eta"], rtol=1e-4)
    assert_allclose(link["std_error"], case["se"], rtol=2e-4)
    assert_allclose(fit.smooths()["edf"], np.array(case["smooths"])[:, 0], rtol=2e-4, atol=1e-4)


@each()
def test_measures_of_fit(place):
    fit, _, case = fitted(place)
    ours = [fit.dispersion, fit.adjusted_r_squared, fit.deviance_explained, *fit.coef[: len(case["coef"])]]
    assert_allclose(ours, [case["scale"], case["r_squared"], case["explained"], *case["coef"]], rtol=2e-4)
    if not is_nested(case):
        assert fit.criterion == pytest.approx(case["criterion"], abs=1e-4)
    if case["shape"]:
        assert list(fit.auxiliary.values()) == pytest.approx([case["shape"]], rel=2e-4)


@each(lambda case: not is_nested(case))
def test_tests_of_smooths(place):
    fit, _, case = fitted(place)
    ours, (edf, ref_df, statistic, p_value) = fit.smooths(), np.array(case["smooths"]).T
    # mgcv's p-values are good to about 2e-5, and the rank of a term that has all but vanished rests on rounding.
    assert_allclose(ours["p_value"], p_value, rtol=1e-3, atol=2e-5)
    assert_allclose(ours["ref_df"].to_numpy()[edf > 0.1], ref_df[edf > 0.1], rtol=2e-4)
    assert_allclose(ours["statistic"].to_numpy()[edf > 0.1], statistic[edf > 0.1], rtol=2e-3)


@each(lambda case: case["unconditional"] and not is_nested(case))
def test_uncertainty_of_the_smoothing_parameters(place):
    fit, new, case = fitted(place)
    assert_allclose(fit.predict(new, scale="link", unconditional=True)["std_error"], case["unconditional"], rtol=2e-3)
    if fit.family.has_likelihood:
        assert fit.aic / 2 + fit.loglik == pytest.approx(case["df"], abs=1e-3)


def has_comparable_likelihood(case):
    family, is_weighted = case["options"]["family"], case["options"].get("weights")
    return family not in ("inverse_gaussian", "quasipoisson") and not (family == "gamma" and is_weighted)


@each(has_comparable_likelihood)
def test_log_likelihood(place):
    fit, _, case = fitted(place)
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-3)


@each(lambda case: case["concurvity"] and not is_nested(case))
def test_concurvity(place):
    fit, _, case = fitted(place)
    assert_allclose(fit.concurvity().drop("term").to_numpy(), case["concurvity"], rtol=1e-3, atol=1e-6)


@each(lambda case: case["k_index"])
def test_k_index(place):
    fit, _, case = fitted(place)
    assert_allclose(fit.basis_check()["k_index"], case["k_index"], rtol=1e-4)
