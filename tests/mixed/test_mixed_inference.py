"""Predictions, boundaries and comparisons."""

import numpy as np
import pytest
from mixed.mixed_cases import DATA, columns, fitted, limits
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import linkwise as lw

MADE, SLEEP = DATA["made"], DATA["sleepstudy"]


def test_each_question_has_its_own_answer():
    fit, new = fitted("herds"), {"period": [1]}
    eta, error, sd = fit.coef[0], fit.se[0], fit.auxiliary["sd(Intercept | herd)"]
    assert_allclose(columns(fit.predict(new, scale="link"), "estimate", "std_error"), [eta, error])
    wide = np.hypot(error, sd) * stats.norm.ppf([0.025, 0.975])
    assert_allclose(limits(fit.predict(new, group="new", method="wald")), special.expit(eta + wide))

    def average(eta, log_sd):
        return integrate.quad(lambda u: special.expit(eta + np.exp(log_sd) * u) * stats.norm.pdf(u), -12, 12)[0]

    assert columns(fit.predict(new, group="average"), "estimate") == pytest.approx(average(eta, np.log(sd)), rel=1e-9)


def test_the_average_of_a_log_link_and_its_error():
    fit = fitted("poisson_slopes")
    formula = (
        "exp(Intercept + 2 * period + (`sd(Intercept | subject)`^2 + 4 * `sd(period | subject)`^2 + 4 * "
        "`cor(Intercept, period | subject)` * `sd(Intercept | subject)` * `sd(period | subject)`) / 2)"
    )
    table = fit.predict({"lbase": [0], "trt": ["placebo"], "period": [2]}, group="average")
    expected = fit.estimate(formula, method="delta")
    assert_allclose(columns(table, "estimate", "std_error"), columns(expected, "estimate", "std_error"), rtol=1e-6)


def test_an_unseen_group_is_new_and_is_marked():
    fit = fitted("probit")
    table = fit.predict({"x": [0, 0, 0], "a": [1, 99, 99], "b": [1, 1, 99]})
    assert list(table["group_status"]) == ["known", "partly new", "new"]
    assert_allclose(limits(table)[2], limits(fit.predict({"x": [0]}, group="new")))
    assert list(fit.predict({"x": [0], "a": [1]})["group_status"]) == ["partly typical"]
    with pytest.raises(lw.DataError, match="'a', 'b'"):
        fit.predict({"x": [0]}, group="known")


def test_known_means_match_hendersons_equations():
    fit, data = fitted("crossed"), DATA["penicillin"]
    plate, sample, residual = np.square(list(fit.auxiliary.values()))
    dummies = [data[name][:, None] == np.unique(data[name]) for name in ("plate", "sample")]
    whole = np.hstack([np.ones((144, 1)), *dummies])
    inverse = np.linalg.inv(whole.T @ whole / residual + np.diag(np.repeat([0, 1 / plate, 1 / sample], [1, 24, 6])))
    assert_allclose(fit.fitted(), whole @ inverse @ whole.T @ data["diameter"] / residual)
    model = fit._model
    means, fixed_only = model.predictor(model.frame.sample.rows("This"), "link"), np.zeros((4, 4))
    fixed_only[0, 0] = model.covariance[0, 0]
    assert_allclose(means.covariance(model.params, fixed_only), whole @ inverse @ whole.T, atol=1e-10)
    assert_allclose(means.variances(model.params, fixed_only), (whole @ inverse * whole).sum(axis=1))


def test_prediction_intervals_widen_from_known_to_new():
    fit, new = fitted("slopes"), {"Days": [6], "Subject": [308]}
    known, fresh = (
        np.ptp(columns(fit.predict_interval(new, group=g), "pred_low", "pred_high")) for g in ("known", "new")
    )
    assert 3.92 * fit.auxiliary["sd(residual)"] < known < 0.6 * fresh


def test_slopes_are_of_the_typical_group():
    fit = fitted("slopes")
    assert_allclose(columns(fit.slopes("Days"), "estimate", "std_error"), [fit.coef[1], fit.se[1]], rtol=1e-6)


@pytest.fixture(scope="module")
def alike():
    """Every group has the same rows."""
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.normal(size=(2, 6)), 5)
    return {
        "x": x,
        "y": y + 0.3 * rng.normal(size=30),
        "k": np.tile([2, 3, 2, 4, 3, 3], 5),
        "g": np.repeat(range(5), 6),
    }


def test_a_zero_variance_is_the_glm(alike):
    fit, plain = lw.glmm("k ~ x + (1 | g)", alike, "negative_binomial"), lw.glm("k ~ x", alike, "poisson")
    assert fit.auxiliary == {"sd(Intercept | g)": 0, "theta": np.inf}
    assert_allclose(np.r_[fit.coef, fit.se, fit.loglik], np.r_[plain.coef, plain.se, plain.loglik], rtol=1e-5)
    assert "boundary" in str(fit.summary())
    low, high = limits(fit.confint("sd(Intercept | g)", method="wald"))
    assert low == 0 < high < 1
    assert columns(lw.anova(plain, fit), "p_value")[1] == 1


def test_a_profile_lets_zero_variances_grow(alike):
    fit = lw.glmm("y ~ x + (x | g)", alike, reml=False)
    assert fit.auxiliary["sd(Intercept | g)"] == fit.auxiliary["sd(x | g)"] == 0
    z, y = np.column_stack([np.ones(6), alike["x"][:6]]), alike["y"].reshape(5, 6)

    def loss(free, intercept):
        scaled = z @ np.array([[free[1], 0], free[2:4]])
        covariance = scaled @ scaled.T + np.exp(free[4]) * np.eye(6)
        return -stats.multivariate_normal(z @ [intercept, free[0]], covariance).logpdf(y).sum()

    for limit in limits(fit.confint("(Intercept)", level=0.9999, method="profile")):
        held = optimize.minimize(loss, [fit.coef[1], 0.3, 0.1, 0.1, 0], limit)
        assert 2 * (held.fun + fit.loglik) == pytest.approx(stats.chi2.ppf(0.9999, 1), abs=1e-4)


def test_a_correlation_of_one_is_legal():
    rng = np.random.default_rng(4)
    x, noise = np.tile(np.arange(6.0), 10), np.tile(rng.normal(size=6), 10)
    g = np.repeat(np.arange(10), 6)
    fit = lw.glmm("y ~ x + (x | g)", {"x": x, "g": g, "y": rng.normal(size=10)[g] * (1 + x) + noise})
    assert fit.auxiliary["cor(Intercept, x | g)"] == 1
    assert "perfectly correlated" in str(fit.summary())
    low, high = limits(fit.confint("cor(Intercept, x | g)"))
    assert 0 < low < high == 1


def test_reml_is_kept_only_where_it_is_valid():
    big, flat = fitted("slopes"), "Reaction ~ 1 + (Days | Subject)"
    gain = fitted("slopes_ml").loglik - lw.glmm(flat, SLEEP, reml=False).loglik
    assert columns(lw.anova(lw.glmm(flat, SLEEP), big), "statistic")[1] == pytest.approx(2 * gain)
    assert columns(big.anova(method="lr"), "statistic") == pytest.approx(2 * gain)
    small = lw.glmm("Reaction ~ Days + (1 | Subject)", SLEEP)
    statistic, p_value = columns(lw.anova(small, big), "statistic", "p_value")[1]
    assert statistic == pytest.approx(2 * (big.loglik - small.loglik))
    assert p_value == pytest.approx(stats.chi2.sf(statistic, [1, 2]).mean())


def test_models_are_compared_on_one_approximation():
    small, laplace = (lw.glmm("binary ~ x + (1 | a)", MADE, "binomial", link="probit", quadrature=q) for q in (None, 1))
    gain = fitted("probit").loglik - laplace.loglik
    assert columns(lw.anova(small, fitted("probit")), "statistic")[1] == pytest.approx(2 * gain)
    with pytest.raises(lw.MethodError, match="not nested"):
        lw.anova(lw.glmm("binary ~ x + (1 | c)", MADE, "binomial", link="probit"), fitted("probit"))


def test_a_gamma_glm_is_compared_at_its_best_dispersion(alike):
    mixed, plain = (
        fitter(f"k ~ x{bar}", alike, "gamma", link="log") for fitter, bar in ((lw.glmm, " + (1 | g)"), (lw.glm, ""))
    )
    assert columns(lw.anova(plain, mixed), "statistic")[1] == pytest.approx(0, abs=1e-8)


def test_the_bootstrap_draws_new_groups():
    fit = lw.glmm("normal ~ x + (1 | a)", MADE, frequency=1 + (MADE["w"] == 1))
    assert_allclose(limits(fit.confint(method="bootstrap", replicates=120)), limits(fit.confint()), atol=0.1)


def test_the_null_deviance_keeps_the_random_effects():
    assert np.isnan(fitted("slopes").null_deviance)
    herds = fitted("herds")
    null = lw.glmm("cbind(incidence, size - incidence) ~ 1 + (1 | herd)", DATA["cbpp"], "binomial", quadrature=1)
    assert herds.null_deviance == pytest.approx(null.deviance)


def test_icc_of_a_binary_response_follows_the_sd():
    fit = fitted("herds")
    variances = columns(fit.variance_components(), "estimate", "conf_low", "conf_high") ** 2
    assert_allclose(
        columns(fit.icc(), "estimate", "conf_low", "conf_high"), variances / (variances + np.pi**2 / 3), rtol=1e-5
    )


def test_a_variance_near_zero_does_not_blow_up_a_new_groups_interval():
    rng = np.random.default_rng(5)
    within, between = rng.normal(size=(12, 6)), rng.normal(size=(12, 1))
    within -= within.mean(axis=1, keepdims=True)
    y = within + between / between.std(ddof=1) * np.sqrt(1.01 * within.var(axis=1, ddof=1).mean() / 6)
    fit = lw.glmm("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(12), 6)})
    error, low, high = columns(fit.predict({"g": [99]}, method="wald"), "std_error", "conf_low", "conf_high")
    assert fit.auxiliary["sd(Intercept | g)"] > 0
    assert 2.2 < (high - low) / (2 * error) < 2.6
