import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import linkwise as lw
from linkwise.families import Binomial, Gamma, Poisson
from linkwise.inference.predictive import moment_matched
from linkwise.inference.predictive.forecast import MixedForecast, Mixture
from linkwise.inference.predictive.response import ResponseDistribution
from linkwise.results.estimands import Scale

RNG = np.random.default_rng(11)
X = np.linspace(-1, 1, 40)
MU, TRIALS = np.exp(1.5 + 0.7 * X), RNG.integers(5, 15, 40)
DATA = {
    "x": X,
    "n": TRIALS,
    "g": np.tile(list("abcdefgh"), 5),
    "count": RNG.poisson(MU),
    "wide": RNG.negative_binomial(2, 2 / (2 + MU)),
    "amount": RNG.gamma(4, MU / 4),
    "s": RNG.binomial(TRIALS, RNG.beta(3 * special.expit(X), 3 * special.expit(-X))),
    "share": RNG.beta(8 * special.expit(X), 8 * special.expit(-X)),
    "claims": RNG.gamma(2 * RNG.poisson(MU / 3)),
    "sparse": RNG.poisson(MU) * RNG.binomial(1, 0.7, 40),
    "grouped": RNG.poisson(MU * np.tile(np.exp(RNG.normal(0, 0.6, 8)), 5)),
}


def limits(table):
    return np.column_stack([table["pred_low"], table["pred_high"]])


def forecast(conditional, centre, spread):
    return MixedForecast(
        [Mixture(conditional, Scale.of_mean(conditional.family), np.array([centre]), np.array([spread]))], np.ones(1)
    )


def by_swapping(link_of_crossing, centre, spread):
    """P(Y <= y) is the chance that eta is below where the response's own random variable crosses y."""

    def integrand(z):
        return stats.norm.pdf(z) * special.ndtr((link_of_crossing(special.ndtr(z)) - centre) / spread)

    return integrate.quad(integrand, -8, 8, points=np.arange(-7, 8), epsabs=1e-12, limit=200)[0]


@pytest.mark.parametrize("spread", [0.003, 0.05, 0.3, 1.0, 4.0])
@pytest.mark.parametrize("size", [0.05, 3.0, 400.0, 1e9])
def test_quadrature_is_accurate_however_narrow_the_response(spread, size):
    trials, shape = np.ceil(3 * size), min(max(size, 0.3), 1e7)
    for conditional, centre, crossing in [
        (ResponseDistribution(Poisson()), np.log(size), lambda y, u: np.log(special.gammaincinv(y + 1, u))),
        (
            ResponseDistribution(Binomial(), trials=trials),
            -1.0,
            lambda y, u: special.logit(special.betaincinv(y + 1, trials - y, u)),
        ),
        (
            ResponseDistribution(Gamma("log"), 1 / shape),
            1.0,
            lambda y, u: np.log(y * shape / special.gammainccinv(shape, u)),
        ),
    ]:
        with np.errstate(all="ignore"):
            found = forecast(conditional, centre, spread)
            for p in (0.025, 0.975):
                y = found.quantile(p)
                if conditional.family.has_trials and y[0] == trials:
                    continue
                exact = by_swapping(lambda u, y=y[0], crossing=crossing: crossing(y, u), centre, spread)
                assert found.cdf(y, np.array([0]))[0] == pytest.approx(exact, abs=2e-7)
                if conditional.family.discrete:
                    assert found.cdf(y - 1, np.array([0]))[0] < p <= exact + 2e-7
                else:
                    assert exact == pytest.approx(p, abs=2e-7)


def test_plugin_and_envelope_are_quantiles_of_the_family():
    fit, new = lw.glm("count ~ x", DATA, "poisson"), {"x": [-3, 0, 4]}
    mean = fit.predict(new)
    assert (
        stats.poisson.interval(0.95, mean["estimate"]) == limits(fit.predict_interval(new, method="plugin")).T
    ).all()
    envelope = fit.predict_interval(new, method="envelope")
    assert (envelope["pred_low"].to_numpy() == stats.poisson.ppf(0.025, mean["conf_low"])).all()
    assert (envelope["pred_high"].to_numpy() == stats.poisson.ppf(0.975, mean["conf_high"])).all()


def test_a_decreasing_link_swaps_the_envelope_and_stops_at_its_pole():
    fit = lw.glm("amount ~ x", DATA, "gamma")
    mean, table = fit.predict({"x": [0]}), fit.predict_interval({"x": [0, 1.7]}, method="envelope")
    shape = 1 / fit.dispersion
    assert_allclose(
        limits(table)[0], stats.gamma.ppf([0.025, 0.975], shape) * mean["conf_low", "conf_high"].row(0) / shape
    )
    assert table["pred_high"][1] == fit.predict_interval({"x": [1.7]})["pred_high"][0] == np.inf


def test_the_general_path_gives_the_t_interval_too():
    precise = {"x": X[:8], "y": 1e6 + DATA["amount"][:8]}
    exact = limits(lw.glm("y ~ x", precise).predict_interval({"x": [0]}))
    assert_allclose(limits(lw.glm("y ~ x", precise, link="log").predict_interval({"x": [0]})) - 1e6, exact - 1e6, 1e-4)


MODELS = {
    "gaussian": ("amount ~ x", "gaussian", {}),
    "poisson": ("count ~ x", "poisson", {}),
    "poisson identity": ("count ~ x", "poisson", {"link": "identity"}),
    "gamma": ("amount ~ x", "gamma", {"link": "log"}),
    "binomial": ("cbind(s, n - s) ~ x", "binomial", {}),
    "quasipoisson": ("wide ~ x", "quasipoisson", {}),
    "quasipoisson amounts": ("amount ~ x", "quasipoisson", {}),
    "quasibinomial": ("cbind(s, n - s) ~ x", "quasibinomial", {}),
    "negative binomial": ("wide ~ x", "negative_binomial", {}),
    "generalized poisson": ("wide ~ x", "generalized_poisson", {}),
    "beta": ("share ~ x", "beta", {}),
    "beta-binomial": ("cbind(s, n - s) ~ x", "beta_binomial", {}),
    "tweedie": ("claims ~ x", "tweedie", {}),
    "inflated": ("sparse ~ x", "poisson", {"zero": "~ x"}),
    "hurdle": ("sparse ~ x", "poisson", {"zero": "~ x", "hurdle": True}),
    "additive": ("count ~ s(x, k = 5)", "poisson", {}),
    "mixed": ("grouped ~ x + (1 | g)", "poisson", {}),
}


def fitted(name):
    formula, family, options = MODELS[name]
    return {"additive": lw.gam, "mixed": lw.glmm}.get(name, lw.glm)(formula, DATA, family, **options)


@pytest.mark.parametrize("name", MODELS)
def test_draws_agree_with_the_quadrature(name):
    fit, new = fitted(name), {"x": [-1.2, 1.5], "n": [30, 12]}
    table = fit.predict_interval(new, 0.8)
    draws = fit.simulate(10_000, seed=1, new=new, uncertainty=True).to_numpy()
    low, high = limits(table).T[:, :, None]
    assert_allclose(((draws >= low) & (draws <= high)).mean(axis=1), table["coverage"], atol=0.015)
    assert (table["coverage"] > 0.8 - 1e-6).all()


@pytest.mark.parametrize("name", ["poisson", "binomial", "quasipoisson", "negative binomial", "hurdle", "mixed"])
def test_probabilities_add_up_to_one_and_to_the_coverage(name):
    fit, new = fitted(name), {"x": [0.8], "n": [12]}
    table, interval = fit.predict_distribution(new), fit.predict_interval(new)
    assert table["probability"].sum() == pytest.approx(1, abs=3e-6)
    inside = table.filter(table["value"].is_between(*limits(interval)[0]))
    assert inside["probability"].sum() == pytest.approx(interval["coverage"][0], abs=1e-6)


def test_an_amount_has_a_density():
    fit = fitted("gamma")
    table = fit.predict_distribution({"x": [0]})
    assert np.trapezoid(table["probability"], table["value"]) == pytest.approx(0.998, abs=1e-4)
    assert fit.predict_distribution({"x": [0]}, [-1, 0])["probability"].to_list() == [0, 0]


@pytest.mark.parametrize(
    ("family", "mu", "dispersion", "trials"),
    [
        (moment_matched.MatchedCounts(), 6.0, 2.5, 1.0),
        (moment_matched.MatchedCounts(), 6.0, 0.4, 1.0),
        (moment_matched.MatchedSuccesses(), 0.3, 3.0, 12.0),
    ],
)
def test_stand_ins_match_two_moments(family, mu, dispersion, trials):
    counts = np.arange(200.0)
    with np.errstate(all="ignore"):
        mass = np.exp(family.log_likelihood(counts, mu, dispersion, trials))
        assert_allclose(family.cdf(counts, mu, dispersion, trials), np.cumsum(mass), atol=1e-12)
    assert mass @ counts == pytest.approx(mu * trials)
    assert mass @ (counts - mu * trials) ** 2 == pytest.approx(family.observation_variance(mu, dispersion, trials))


def test_trials_come_from_the_formula_the_fit_or_the_call():
    fit = fitted("binomial")
    expected = fit.predict_interval({"x": [0.5], "n": [20]})
    assert expected["estimate"][0] == pytest.approx(20 * fit.predict({"x": [0.5]})["estimate"][0])
    assert fit.predict_interval({"x": [0.5]}, trials=20).equals(expected)
    assert fit.predict_interval({"x": [0.5], "k": [20]}, trials="k").equals(expected)
    assert (
        limits(lw.glm("s / n ~ x", DATA, "binomial", weights="n").predict_interval({"x": [0.5], "n": [20]}))
        == limits(expected)
    ).all()
    orings = lw.glm("cbind(damage, 6 - damage) ~ temp", lw.datasets.challenger(), "binomial")
    assert orings.predict_interval({"temp": [30]})["pred_high"][0] == 6
    for options, message in [
        ({}, "Give trials="),
        ({"trials": 2.5}, "whole number"),
        ({"trials": [1, 2]}, "one for each"),
    ]:
        with pytest.raises(lw.LinkwiseError, match=message):
            fit.predict_interval({"x": [0.5]}, **options)


def test_a_weighted_rate_is_a_count_over_its_exposure():
    new = {"x": [0.3, 0.3], "n": [2, 50]}
    counts = lw.glm("count ~ x", DATA, "poisson", exposure="n").predict_interval(new)
    rates = lw.glm("count / n ~ x", DATA, "poisson", weights="n").predict_interval(new)
    assert_allclose(limits(rates) * [[2], [50]], limits(counts))


def test_no_exposure_gives_no_events():
    assert limits(
        lw.glm("count ~ x", DATA, "poisson", exposure="n").predict_interval({"x": [0], "n": [0]})
    ).tolist() == [[0, 0]]


def test_a_group_without_events_can_still_have_some():
    data = {"g": ["a"] * 4 + ["b"] * 4, "y": [0, 0, 0, 0, 3, 5, 2, 4], "t": [1] * 8}
    fit = lw.glm("y ~ g", data, "poisson", exposure="t")
    none = fit.predict_distribution({"g": ["a"], "t": [4]}, [0])
    # Jeffreys' posterior gives no events in as much exposure again a chance of sqrt(1 / 2).
    assert (none["probability"][0], none["plugin"][0]) == (pytest.approx(0.707, abs=0.02), 1)
    assert limits(fit.predict_interval({"g": ["a"], "t": [4]})).tolist() == [[0, 3]]


def test_missing_and_inestimable_rows_keep_their_places():
    fit = lw.glm("count ~ x + z", DATA | {"z": 2 * X}, "poisson")
    new = pd.DataFrame({"x": [0.5, np.nan, 0.5], "z": [1, 1, 5]}, index=[7, 8, 9])
    assert fit.predict_interval(new)["pred_high"].isna().to_dict() == {7: False, 8: True, 9: True}
    assert fit.predict_distribution(new, [3])["probability"].isna().tolist() == [False, True, True]
    assert fit.simulate(new=new)["sim_1"].isna().to_dict() == {7: False, 8: True, 9: True}
    assert len(fit.predict_interval(new[:0])) == 0
    assert fit.predict_interval(new[1:2])["pred_high"].isna().all()
    with pytest.raises(lw.LinkwiseError, match="every row"):
        fit.predict_total(new)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-20, 20), st.integers(0, 1000))
def test_units_order_and_repeats_do_not_matter(power, seed):
    rng, unit, new = np.random.default_rng(seed), 10**power, {"x": [0, 2]}
    repeats = rng.integers(0, 3, 40)
    order = rng.permutation(np.repeat(np.arange(40), repeats))
    short = lw.glm("amount ~ x", DATA, "gamma", link="log", frequency=repeats)
    long = lw.glm("y ~ x", {"x": X[order], "y": unit * DATA["amount"][order]}, "gamma", link="log")
    assert_allclose(limits(long.predict_interval(new)) / unit, limits(short.predict_interval(new)), 1e-6)


def test_many_rows_get_what_each_gets_alone():
    fit, x = fitted("poisson"), np.linspace(-3, 3, 40_001)
    assert (limits(fit.predict_interval({"x": x}))[::2000] == limits(fit.predict_interval({"x": x[::2000]}))).all()


def test_a_gaussian_total_is_a_t_interval():
    fit, x = fitted("gaussian"), np.array([0.2, 1, 3])
    row = np.array([3, x.sum()])
    exact = stats.t.interval(0.95, 38, row @ fit.coef, np.sqrt(row @ fit.vcov() @ row + 3 * fit.dispersion))
    assert_allclose(limits(fit.predict_total({"x": x}))[0], exact)


def test_a_poisson_total_is_one_long_exposure():
    fit = lw.glm("count ~ x", DATA, "poisson", exposure="n")
    expected = limits(fit.predict_interval({"x": [1], "n": [600]}))
    assert (limits(fit.predict_total({"x": np.ones(200), "n": np.full(200, 3)})) == expected).all()
    assert (limits(fit.predict_total({"x": [1], "n": [3]}, frequency=200)) == expected).all()


@pytest.mark.parametrize("name", ["gamma", "binomial", "negative binomial", "inflated"])
def test_the_total_of_many_rows_agrees_with_simulation(name):
    fit, new = fitted(name), {"x": np.linspace(-1, 1, 1001), "n": np.full(1001, 8)}
    totals = fit.simulate(3000, seed=2, new=new, uncertainty=True).to_numpy().sum(axis=0)
    low, high = limits(fit.predict_total(new))[0]
    assert np.mean((totals >= low) & (totals <= high)) == pytest.approx(0.95, abs=0.015)


def test_rows_of_one_new_group_share_its_effect():
    fit = fitted("mixed")
    one, many = (
        np.ptp(limits(fit.predict_total({"x": np.zeros(30), "g": g}, group="new"))) for g in (["z"] * 30, np.arange(30))
    )
    assert one > 1.5 * many


def test_simulating_the_data():
    fit = lw.glm("cbind(s, n - s) ~ x", DATA, "binomial")
    draws = fit.simulate(2000, seed=0)
    assert draws.equals(fit.simulate(2000, seed=0))
    assert_allclose(draws.to_numpy().mean(axis=1), TRIALS * fit.fitted(), atol=0.15)
    weights, repeats = np.r_[0, np.ones(39)], np.r_[1, 0, 3, np.ones(37)]
    for options in ({}, {"uncertainty": True}):
        column = lw.glm("amount ~ x", DATA, weights=weights, frequency=repeats).simulate(**options)["sim_1"]
        assert np.isnan(column.to_numpy()).tolist() == [True] + [False] * 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"method": "wald"}, "envelope"),
        ({"trials": 3}, "no meaning"),
        ({"group": "new"}, "lw.glmm"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(lw.LinkwiseError, match=message):
        fitted("poisson").predict_interval({"x": [0]}, **options)


def test_many_rough_coefficients_do_not_shift_a_total():
    data = {"g": np.arange(400) % 200, "y": np.random.default_rng(0).gamma(2, size=400)}
    total = lw.glm("y ~ factor(g)", data, "gamma", link="log").predict_total(data)
    assert limits(total).mean() == pytest.approx(total["estimate"][0], rel=0.03)
