"""Totals and new observations count exposure and trials."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linkwise as lw


def policies(n_rows=300, years=None):
    rng = np.random.default_rng(0)
    years = rng.uniform(0.1, 1, n_rows) if years is None else rng.choice(years, n_rows)
    x = rng.normal(size=n_rows)
    claims = rng.poisson(years * np.exp(x / 2))
    cost = rng.gamma(claims, 2.0)
    return {"x": x, "g": np.arange(n_rows) % 10, "years": years, "claims": claims, "rate": claims / years, "cost": cost}


@pytest.mark.parametrize("years", [None, [0.25, 0.5, 1.0]])
@pytest.mark.parametrize(
    ("fitter", "terms", "family"),
    [
        (lw.glm, "x", "poisson"),
        (lw.glm, "x", "quasipoisson"),
        (lw.gam, "s(x)", "poisson"),
        (lw.glmm, "x + (1 | g)", "poisson"),
    ],
)
def test_rates_total_as_counts_with_an_exposure_do(fitter, terms, family, years):
    data = policies(60, years)
    rates = fitter(f"rate ~ {terms}", data, family, weights="years").predict_total(data)
    counts = fitter(f"claims ~ {terms}", data, family, exposure="years").predict_total(data)
    assert_allclose(rates.to_numpy(), counts.to_numpy(), rtol=1e-4)


@pytest.mark.parametrize("n_rows", [100, 1500])
@pytest.mark.parametrize("family", ["quasipoisson", lw.families.Tweedie(power=1.5)])
def test_amounts_a_year_total_to_amounts(family, n_rows):
    data = policies(n_rows)
    fit = lw.glm("I(cost / years) ~ 1", data, family, weights="years")
    estimate, low, high, _ = fit.predict_total(data).row(0)
    assert estimate == pytest.approx(data["cost"].sum())
    # The new total and the estimate of its mean each have this variance.
    variance = fit.dispersion * data["years"].sum() * fit.family.variance(fit.fitted()[0])
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(2 * variance), rel=0.06)


def test_a_weighted_gamma_total_must_say_what_the_weights_are():
    data = {name: column[policies()["claims"] > 0] for name, column in policies().items()}
    fit = lw.glm("I(cost / claims) ~ 1", data, "gamma", weights="claims")
    with pytest.raises(lw.LinkwiseError, match="rates=True"):
        fit.predict_total(data)
    assert fit.predict_total(data, rates=True)["estimate"][0] == pytest.approx(data["cost"].sum())
    assert fit.predict_total(data, rates=False)["estimate"][0] == pytest.approx(fit.fitted().sum())


def test_a_total_of_rates_needs_the_exposures():
    data = policies()
    fit = lw.glm("rate ~ x", data, "poisson", weights=data["years"])
    with pytest.raises(lw.LinkwiseError, match="weights="):
        fit.predict_total(data)
    assert fit.predict_total(data, weights="years")["estimate"][0] == pytest.approx(data["claims"].sum())
    with pytest.raises(lw.LinkwiseError, match="exposure="):
        lw.glm("rate ~ x", data, "negative_binomial", weights="years").predict_total(data)


def test_a_total_of_proportions_counts_fractional_trials():
    data = policies() | {"share": np.random.default_rng(1).beta(4, 6, 300)}
    total = lw.glm("share ~ x", data, "quasibinomial", weights="years").predict_total(data)
    assert total["pred_low"][0] < total["estimate"][0] == pytest.approx(data["share"] @ data["years"])


@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
def test_a_yes_or_no_with_sampling_weights_stays_a_yes_or_no(family):
    data = policies()
    fit = lw.glm("I(claims > 0) ~ x", data, family, weights=3 * data["years"])
    assert set(fit.simulate(5, seed=0).to_numpy().ravel()) == {0, 1}
    assert fit.predict_interval({"x": [0]}).select("pred_low", "pred_high").row(0) == (0, 1)
    assert fit.predict_interval({"x": [0]}, trials=50)["estimate"][0] == pytest.approx(
        50 * fit.predict({"x": [0]})["estimate"][0]
    )
    assert fit.predict_total(data)["estimate"][0] == pytest.approx(fit.fitted().sum())
