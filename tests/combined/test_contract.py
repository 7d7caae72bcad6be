"""What every kind of model promises, whatever its parts."""

import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from combined.combined_cases import DATA, NEW, columns, fit_of
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import linkwise as lw

ROWS = DATA.filter(pl.col("a") <= "a14")
COUNTS = {"family": "poisson", "zero": "~ z"}
MODELS = {
    "linear": ("normal ~ f + x", {}),
    "shape": ("spread ~ f + x", {"family": "negative_binomial"}),
    "zero": ("count ~ f + x", COUNTS),
    "dispersion": ("amount ~ f + x", {"family": "gamma", "link": "log", "dispersion": "~ z"}),
    "hurdle dispersion": ("wide ~ f + x", {**COUNTS, "family": "nbinom2", "hurdle": True, "dispersion": "~ x"}),
    "smooth": ("spread ~ f + s(x, k = 5)", {"family": "poisson"}),
    "smooth zero": ("count ~ f + s(x, k = 5)", {**COUNTS, "zero": "~ s(z, k = 5)"}),
    "smooth dispersion": ("curved ~ f + s(x, k = 6)", {"dispersion": "~ s(x, k = 5)"}),
    "smooth groups": ("count ~ f + s(x, k = 5) + (1 | a)", {**COUNTS, "hurdle": True}),
    "smooth slopes": ("curved ~ f + s(x, k = 6) + (z | a)", {}),
    "mixed": ("normal ~ f + x + (1 | a)", {}),
    "mixed zero": ("count ~ f + x + (1 | a)", {**COUNTS, "quadrature": 3}),
    "mixed hurdle": ("count ~ f + x + (1 | a)", {**COUNTS, "zero": "~ z + (1 | a)", "hurdle": True}),
    "mixed dispersion": ("normal ~ f + x + (1 | a)", {"dispersion": "~ x"}),
    "random dispersion": ("normal ~ f + x", {"dispersion": "~ x + (1 | b)"}),
}
TYPICAL = NEW.select("x", "z", "f")
every_model = pytest.mark.parametrize("name", MODELS)


@cache
def fitted(name):
    formula, options = MODELS[name]
    return fit_of(formula, ROWS, **options)


def assert_inside(table, low="conf_low", high="conf_high"):
    estimate, low, high = np.atleast_2d(columns(table, "estimate", low, high)).T
    assert np.isfinite([low, high]).all()
    assert (low <= estimate).all() and (estimate <= high).all() and (low < high).all()


@every_model
def test_coefficients_intervals_and_tests_agree(name):
    fit = fitted(name)
    at, table = fit.names.index("fq"), fit.coefficients()
    assert table["estimate"][at] == fit.coef[at]
    assert_allclose(np.sqrt(fit.vcov().diagonal()), fit.se)
    assert fit.estimate("2 * fq", method="wald")["std_error"][0] == pytest.approx(2 * fit.se[at])
    for interval, test in (("wald", "wald"), ("profile", "lr")):
        assert_inside(limits := fit.confint("fq", method=interval))
        assert fit.test(f"fq = {limits['conf_high'][0]}", method=test)["p_value"][0] == pytest.approx(0.05, abs=1e-4)
    joint = fit.test(["fq = 0", "fr = 0"], method="wald")["p_value"][0]
    assert fit.anova(method="wald").filter(term="f")["p_value"][0] == pytest.approx(joint)


@every_model
def test_the_other_parameters_lie_in_their_intervals(name):
    fit = fitted(name)
    names = list(fit.auxiliary) or [fit.coefficients()["term"][-1]]
    assert_inside(fit.confint(names))


@every_model
def test_predictions_of_the_data_are_the_fitted_means(name):
    fit = fitted(name)
    assert_allclose(fit.predict(ROWS)["estimate"], fit.fitted(), rtol=1e-8)
    assert_allclose(fit.fitted() + fit.residuals("response"), ROWS[fit.formula.split()[0]], atol=1e-9)
    assert_inside(pointwise := fit.predict(NEW))
    assert_inside(band := fit.predict(NEW, simultaneous=True))
    assert (band["conf_high"] >= pointwise["conf_high"]).all()


@every_model
def test_effects_are_those_of_the_predictions(name):
    fit, rows = fitted(name), ROWS.select("x", "z", "f")
    options = {"group": "typical"} if "|" in str(MODELS[name]) else {}

    def mean(**changes):
        return fit.predict(rows.with_columns(**changes))["estimate"].mean()

    means = [mean(f=pl.lit(level)) for level in "pqr"]
    assert_allclose(fit.means("f", average="data", **options)["estimate"], means)
    assert fit.contrasts("f", average="data", **options)["estimate"][0] == pytest.approx(means[1] - means[0])
    slope = (mean(x=pl.col("x") + 1e-5) - mean(x=pl.col("x") - 1e-5)) / 2e-5
    assert fit.slopes("x", **options)["estimate"][0] == pytest.approx(slope, rel=1e-5)
    assert_inside(fit.means("f"))


@every_model
def test_new_observations_follow_their_predictive_distribution(name):
    fit = fitted(name)
    for new in (NEW, TYPICAL):
        low, high, coverage = columns(fit.predict_interval(new, 0.8), "pred_low", "pred_high", "coverage").T
        draws = fit.simulate(4000, 1, new=new, uncertainty=True).to_numpy()
        assert (coverage > 0.8 - 1e-6).all()
        assert_allclose(((draws >= low[:, None]) & (draws <= high[:, None])).mean(axis=1), coverage, atol=0.03)
    assert_inside(total := fit.predict_total(NEW), "pred_low", "pred_high")
    assert total["estimate"][0] == pytest.approx(fit.predict(NEW)["estimate"].sum())
    if fit.family.discrete:
        assert fit.predict_distribution(NEW[:1])["probability"].sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if "| a" in str(model)])
def test_groups(name):
    fit = fitted(name)
    typical, new, average = (fit.predict(TYPICAL, group=group) for group in ("typical", "new", "average"))
    assert_allclose(new["estimate"], typical["estimate"])
    assert (new["std_error"] > typical["std_error"]).all()
    unseen = fit.predict(TYPICAL.with_columns(a=pl.lit("elsewhere")))
    assert_allclose(unseen["std_error"], new["std_error"])
    assert set(unseen["group_status"]) == {"new"}
    draws = fit.simulate(40_000, 1, new=TYPICAL, group="new").to_numpy()
    assert (np.abs(draws.mean(axis=1) - average["estimate"].to_numpy()) < 4 * draws.std(axis=1) / 200).all()
    assert_inside(fit.random_effects())
    assert_inside(fit.icc(method="wald"))


@every_model
def test_a_simulated_response_passes_the_checks(name):
    (formula, options), fit = MODELS[name], fitted(name)
    again = fit_of(formula, ROWS.with_columns(fit.simulate(1, 3)["sim_1"].alias(formula.split()[0])), **options)
    residuals = again.residuals("quantile")
    assert abs(residuals.mean()) < 0.2 and 0.8 < residuals.std() < 1.15
    assert 0.7 < again.residuals("pearson").std() / np.nan_to_num(again.dispersion, nan=1.0) ** 0.5 < 1.25
    assert (again.leverage() >= 0).all() and (again.leverage() < 1).all()
    assert len(again.check(simulations=19).problems) <= 1


@every_model
def test_it_is_shown_and_pickled(name):
    fit = fitted(name)
    text = str(fit.summary())
    assert all(term in text for term in fit.coefficients()["term"])
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == text
    assert fit.plot("x", ax=Figure().subplots(), prediction=True).lines


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.to_dict, pl.DataFrame.lazy]
)
def test_a_fit_holds_only_the_columns_that_it_uses(convert):
    fit = lw.glm("normal ~ x", convert(ROWS.with_columns(patient=pl.lit("confidential"))))
    assert b"confidential" not in pickle.dumps(fit)


@pytest.mark.parametrize("name", ["hurdle dispersion", "smooth groups", "smooth slopes", "mixed hurdle"])
def test_the_report_leaves_nothing_out(name, tmp_path):
    page = fitted(name).report(tmp_path / "report.html", method="wald").read_text()
    assert "<svg" in page or "<img" in page
    assert "Not available" not in page and "is not drawn" not in page


@every_model
def test_row_order_and_frequencies(name):
    (formula, options), fit = MODELS[name], fitted(name)
    shuffled = fit_of(formula, ROWS.sample(fraction=1.0, shuffle=True, seed=1), **options)
    assert_allclose(
        columns(shuffled.predict(NEW), "estimate", "std_error"),
        columns(fit.predict(NEW), "estimate", "std_error"),
        rtol=1e-4,
    )
    counted = ROWS.with_columns(n=1 + pl.int_range(len(ROWS)) % 2)
    one, other = (
        fit_of(formula, counted, frequency="n", **options),
        fit_of(formula, pl.concat([ROWS, counted.filter(n=2).drop("n")]), **options),
    )
    assert_allclose(
        columns(one.predict(NEW), "estimate", "std_error"),
        columns(other.predict(NEW), "estimate", "std_error"),
        rtol=1e-4,
    )
    assert one.aic == pytest.approx(other.aic, abs=1e-3)


@pytest.mark.parametrize("formula", ["count ~ x + (1 | a)", "count ~ s(x) + (1 | a)"])
def test_the_formula_decides_the_estimator(formula):
    one, other = (fitter(formula, ROWS, **COUNTS) for fitter in (lw.gam, lw.glmm))
    assert str(one.summary()) == str(other.summary())
    assert one.predict_interval(TYPICAL).equals(other.predict_interval(TYPICAL))


@pytest.mark.parametrize(
    ("name", "call", "reason"),
    [
        ("linear", lambda fit: fit.smooths(), "no smooth"),
        ("linear", lambda fit: fit.random_effects(), "no random"),
        ("mixed", lambda fit: fit.plot_smooth(), "no smooth"),
        ("smooth", lambda fit: fit.icc(), "no random"),
        ("random dispersion", lambda fit: fit.icc(), "mean"),
        ("smooth zero", lambda fit: fit.confint(method="bootstrap"), "bias"),
        ("mixed zero", lambda fit: fit.confint(method="rstar"), "not available"),
    ],
)
def test_what_does_not_apply_says_why(name, call, reason):
    with pytest.raises(lw.MethodError, match=reason):
        call(fitted(name))


def test_a_part_is_compared_and_drawn_as_what_it_is():
    fit = lw.glm("cbind(pmin(spread, 30), 30 - pmin(spread, 30)) ~ x", DATA, "beta_binomial", dispersion="~ f")
    precisions = fit.means("f", part="dispersion")["estimate"]
    assert fit.contrasts("f", part="dispersion")["estimate"][0] == pytest.approx(precisions[1] - precisions[0])
    assert fit.plot("f", part="dispersion", ax=Figure().subplots()).get_ylabel() == "Precision"
    inflated = lw.glm("count ~ x", DATA, "poisson", zero="~ f")
    odds_ratio = inflated.contrasts("f", "odds_ratio", part="zero")["estimate"][0]
    assert odds_ratio == pytest.approx(np.exp(inflated.coef[3]))
    assert inflated.plot("f", part="zero", ax=Figure().subplots()).get_ylim()[1] <= 1
    with pytest.raises(lw.OptionError, match="part="):
        inflated.predict_interval(NEW, part="zero")
