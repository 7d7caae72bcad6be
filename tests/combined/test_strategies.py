"""Each way to fit a model gives the same answer, and its derivatives are exact."""

import numpy as np
import polars as pl
import pytest
from combined.combined_cases import DATA, NEW, columns, fit_of
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import linkwise as lw
from linkwise.design import build
from linkwise.families import as_family
from linkwise.families.distributional import Distributional
from linkwise.families.response import Response

PARTS = [
    *((name, {"zero": True, "hurdle": hurdle}) for name in ("poisson", "nb", "genpois") for hurdle in (False, True)),
    *(
        (name, {"dispersion": True})
        for name in ("gaussian", "gamma", "inverse_gaussian", "tweedie", "nb", "genpois", "beta", "betabinomial")
    ),
    *(("nb", {"zero": True, "hurdle": hurdle, "dispersion": True}) for hurdle in (False, True)),
]


@pytest.mark.parametrize(("name", "parts"), PARTS, ids=str)
def test_derivatives_in_every_linear_predictor(name, parts):
    rng = np.random.default_rng(0)
    base = as_family(name, "log" if name in ("gamma", "inverse_gaussian") else None)
    family, trials = Distributional(base, **parts), np.full(40, 6.0) if base.has_trials else None
    y = base.sample(rng, base.link.inverse(np.full(40, 0.5)), trials=6.0) / (6.0 if base.has_trials else 1.0)
    response, eta = Response(y, rng.uniform(0.5, 2, 40), trials), rng.uniform(0.1, 0.8, (len(family.predictors), 40))
    terms, third = family.shape_terms(response, eta), family.weight_slope(response, eta, "observed")
    for at, step in enumerate(1e-5 * np.eye(len(eta))[:, :, None]):
        up, down = family.shape_terms(response, eta + step), family.shape_terms(response, eta - step)
        for exact, part in ((-terms.score[at], 0), (-terms.weight[at], 1), (third[at], 2)):
            assert_allclose(exact, (up[part] - down[part]) / 2e-5, rtol=1e-5, atol=1e-6)
    if family.shape:
        up, down = (family.with_shape(np.add(family.shape, h)).shape_terms(response, eta) for h in (1e-5, -1e-5))
        for exact, part in (
            (terms.gradient, 0),
            (terms.score_slope, 1),
            (terms.weight_slope, 2),
            (terms.hessian[0], 3),
        ):
            assert_allclose(exact[0], np.squeeze(up[part] - down[part]) / 2e-5, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("wide ~ x + (1 | a)", {"family": "nb", "zero": "~ z", "dispersion": "~ x", "quadrature": 3}),
        ("count ~ x", {"family": "poisson", "zero": "~ z + (1 | a)", "quadrature": 3}),
        ("wide ~ x + (z | a)", {"family": "nb", "zero": "~ z + (1 | a) + (1 | b)"}),
        ("normal ~ x + (z | a) + (1 | b)", {"dispersion": "~ x + f"}),
        ("cost ~ x + (1 | a)", {"family": "tweedie", "dispersion": "~ z + (1 | b)"}),
    ],
)
def test_the_marginal_likelihood_has_an_exact_gradient(formula, options):
    model = lw.glmm(formula, DATA, **options)._model
    objective, params = model.fit.objective(reml=model.method.reml), model.params + 0.03
    steps = 1e-5 * np.eye(len(params))
    slopes = (objective.evaluate_many(params + steps)[0] - objective.evaluate_many(params - steps)[0]) / 2e-5
    assert_allclose(-objective.evaluate(params, None).score, slopes, rtol=1e-5, atol=1e-5)


def test_default_quadrature_integrates_a_zero_inflated_likelihood():
    fit = lw.glmm("count ~ x + (1 | a)", DATA, "poisson", zero="~ z")
    (intercept, slope, zero, zero_slope), sd = fit.coef, fit.auxiliary["sd(Intercept | a)"]
    y, x, z = (DATA[name].to_numpy().reshape(24, 15) for name in ("count", "x", "z"))
    grid, extra = np.linspace(-8, 8, 801), special.expit(zero + zero_slope * z)
    chances = extra * (y == 0) + (1 - extra) * stats.poisson.pmf(
        y, np.exp(intercept + slope * x + sd * grid[:, None, None])
    )
    assert fit.quadrature > 1
    assert fit.loglik == pytest.approx(np.log(0.02 * stats.norm.pdf(grid) @ chances.prod(axis=2)).sum(), abs=2e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("curved ~ f + s(x) + (z || a) + (1 | b)", {}),
        ("curved ~ s(x, bs = 'ts') + (1 | a)", {"method": "ML", "gamma": 1.3}),
        ("amount ~ s(x) + (1 | a) + (1 | b)", {"family": "gamma", "link": "log"}),
        ("spread ~ s(x) + s(a, bs = 're')", {"family": "nb"}),
        ("cost ~ s(x) + (1 | a)", {"family": "tweedie"}),
        ("wide ~ s(x) + (1 | a)", {"family": "nb", "zero": "~ s(z) + (1 | a)"}),
        ("curved ~ s(x) + (1 | a)", {"dispersion": "~ s(x)"}),
        ("I(spread * (f != 'r')) ~ f + s(x) + (1 | a)", {"family": "poisson"}),
    ],
)
def test_eliminated_random_effects_equal_those_with_columns(formula, options, monkeypatch):
    coded = lw.gam(formula, DATA, **options)
    monkeypatch.setattr(build, "_MOST_CODED", 0)
    eliminated = lw.gam(formula, DATA, **options)
    assert len(eliminated.names) < len(coded.names)
    assert eliminated.auxiliary == pytest.approx(coded.auxiliary, rel=1e-4)
    assert (eliminated.edf, eliminated.loglik) == pytest.approx((coded.edf, coded.loglik), abs=1e-3)
    for call, names in (
        (lambda fit: fit.predict(NEW[:2]), ["estimate", "std_error"]),
        (lambda fit: fit.predict(NEW[:2], group="new"), ["estimate", "std_error"]),
        (lambda fit: fit.smooths(), ["edf"]),
        (lambda fit: fit.smooth_effect("s(a)"), ["estimate", "std_error"]),
        (lambda fit: fit.random_effects(), ["estimate", "std_error"]),
        (lambda fit: fit.confint("sd(Intercept | a)"), ["std_error", "conf_low", "conf_high"]),
    ):
        assert_allclose(columns(call(eliminated), *names), columns(call(coded), *names), rtol=1e-3, atol=1e-4)


def test_a_gam_takes_tens_of_thousands_of_groups():
    rng = np.random.default_rng(1)
    group, x = np.repeat(np.arange(20_000), 3), rng.uniform(size=60_000)
    y = np.sin(6 * x) + rng.normal(0, 0.7, 20_000)[group] + rng.normal(size=60_000)
    fit = lw.gam("y ~ s(x) + (1 | g)", {"y": y, "x": x, "g": group})
    assert_allclose(list(fit.auxiliary.values()), [0.7, 1], atol=0.02)
    assert_allclose(fit.predict({"x": [0.2, 0.7]})["estimate"], np.sin([1.2, 4.2]), atol=0.05)
    assert fit.smooths()["p_value"].max() < 1e-10


@pytest.mark.parametrize("terms", ["x", "s(x)", "x + (1 | g)", "s(x) + (x | g)"])
def test_without_extra_zeros_the_fit_is_the_plain_one(terms):
    rng = np.random.default_rng(2)
    x, g = rng.uniform(-1, 1, 300), np.repeat(np.arange(20), 15)
    y = rng.binomial(8, special.expit(x + rng.normal(0, 0.8, 20)[g] * ("|" in terms))) + 1.0 * (x > 0)
    data = pl.DataFrame({"x": x, "g": g, "y": np.where(rng.random(300) < 0.99, np.maximum(y, 1), y)})
    plain, inflated = (fit_of(f"y ~ {terms}", data, family="poisson", **more) for more in ({}, {"zero": "~ 1"}))
    assert inflated.coef[-1] == -np.inf
    assert inflated.loglik == pytest.approx(plain.loglik, abs=1e-4)
    assert_allclose(
        *(columns(fit.predict(data[:3], method="wald"), "estimate", "conf_low") for fit in (inflated, plain)), rtol=1e-3
    )
    low, high = columns(inflated.confint("zero_(Intercept)"), "conf_low", "conf_high")
    assert low == -np.inf and -8 < high < -2


@pytest.mark.parametrize("terms", ["f", "f + s(x)", "f + (1 | a)"])
def test_a_level_no_more_variable_than_poisson_has_an_infinite_theta(terms):
    steady = pl.Series(np.random.default_rng(3).binomial(6, 0.7, len(DATA)))
    data = DATA.with_columns(y=pl.when(f="r").then(steady).otherwise("spread"))
    fit = fit_of(f"y ~ {terms}", data, family="nb", dispersion="~ f")
    assert dict(zip(fit.names, fit.coef, strict=True))["dispersion_fr"] == np.inf
    assert np.isfinite(columns(fit.predict_interval(data[:3]), "pred_low", "pred_high")).all()
    assert np.isfinite(columns(fit.predict(data[:3]), "std_error")).all()


@pytest.mark.parametrize("terms", ["f", "f + s(x)", "f + (1 | a)"])
def test_a_level_of_only_zeros_is_separated_beside_a_zero_part(terms):
    data = DATA.with_columns(y=pl.col("count") * (pl.col("f") != "r"))
    whole, rest = (
        fit_of(f"y ~ {terms}", rows, family="poisson", zero="~ z") for rows in (data, data.filter(pl.col("f") != "r"))
    )
    assert whole.coef[2] == -np.inf
    assert whole.coef[1] == pytest.approx(rest.coef[1], abs=0.01 if "s(" in terms else 1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("terms", ["x", "s(x)", "x + (1 | a)", "s(x) + (z | a)"])
def test_the_units_of_a_response_with_a_dispersion_predictor(terms, unit):
    one, other = (fit_of(f"I(curved * {size}) ~ {terms}", dispersion="~ x") for size in (1, unit))
    assert_allclose(
        *(columns(fit.predict(NEW), "estimate", "conf_high") / size for fit, size in ((one, 1), (other, unit))),
        rtol=1e-4,
    )


def test_two_variances_are_those_of_the_two_groups():
    data = DATA.filter(pl.col("f") != "r")
    fit = lw.glm("normal ~ f", data, dispersion="~ f")
    first, second = (data.filter(f=level)["normal"].to_numpy() for level in "pq")
    assert_allclose(fit.coef[2:], [np.log(first.std()), np.log(second.std() / first.std())])
    gain = len(data) * np.log(lw.glm("normal ~ f", data).deviance / len(data)) - sum(
        len(y) * np.log(y.var()) for y in (first, second)
    )
    assert lw.anova(lw.glm("normal ~ f", data), fit)["statistic"][1] == pytest.approx(gain)
    # With the mean profiled out, the variance's likelihood ratio has a closed form.
    critical = stats.chi2.ppf(0.95, 1) / len(first)
    high = optimize.brentq(lambda gap: 2 * gap + np.expm1(-2 * gap) - critical, 0, 1)
    assert fit.confint("dispersion_(Intercept)", method="profile")["conf_high"][0] == pytest.approx(fit.coef[2] + high)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"family": "poisson", "dispersion": "~ x"}, "negative_binomial"),
        ({"family": "quasipoisson", "dispersion": "~ x"}, "likelihood"),
        ({"family": lw.families.NegativeBinomial(2), "dispersion": "~ x"}, "fixes"),
        ({"dispersion": 2.0}, "formula"),
        ({"dispersion": "~ count"}, "response"),
        ({"dispersion": "~ s(x)"}, "lw.gam"),
        ({"family": "poisson", "zero": "~ (1 | a)"}, "lw.glmm"),
    ],
)
def test_mistaken_parts_are_explained(options, words):
    with pytest.raises(lw.LinkwiseError, match=words):
        lw.glm("count ~ x", DATA, **options)
