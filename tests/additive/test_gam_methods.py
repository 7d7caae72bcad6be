"""The methods of a GAM's fit, and what it refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from additive.additive_data import generated, numbers
from numpy.testing import assert_allclose

import linkwise as lw

DATA = generated(300)
AT = {"x": [0.2, 0.7], "z": [0.5, 0.5], "g": ["a", "a"]}


@pytest.fixture(scope="module")
def grouped():
    return lw.gam("gaussian ~ s(x) + z + (1 | h)", DATA)


@pytest.fixture(scope="module")
def by_level():
    return lw.gam("poisson ~ g + s(x, by = g, k = 6)", DATA, "poisson")


def test_coefficients_covariance_and_model_matrix_agree(by_level):
    matrix, link = by_level.model_matrix(AT), by_level.predict(AT, scale="link")
    assert by_level.names[2:5] == ("gc", "s(x):ga.1", "s(x):ga.2")
    assert_allclose(matrix @ by_level.coef, link["estimate"])
    assert_allclose(np.sqrt(np.diag(matrix @ by_level.vcov() @ matrix.T)), link["std_error"])
    residuals = DATA["poisson"].to_numpy() - by_level.fitted()
    assert_allclose(by_level.score(by_level.coef), residuals @ by_level.model_matrix(), atol=1e-8)


def test_smoothing_parameters_can_be_given_back(by_level):
    again = lw.gam(by_level.formula, DATA, "poisson", sp=list(by_level.smoothing_parameters.values()))
    assert_allclose(again.coef, by_level.coef, atol=1e-7)


def test_partial_effects_add_up_and_are_centred(grouped):
    smooth, groups = (grouped.smooth_effect(term, DATA)["estimate"] for term in ("s(x)", "s(h)"))
    assert_allclose(grouped.coef[0] + grouped.coef[1] * DATA["z"] + smooth + groups, grouped.fitted())
    assert smooth.sum() == pytest.approx(0, abs=1e-9)
    assert grouped.smooth_effect("s(h)")["h"].to_list() == [str(level) for level in range(12)]


def test_grids():
    fit = lw.gam("gaussian ~ te(x, z, k = 4)", DATA)
    objective = fit.smooth_effect("te(x, z)", points=5)
    assert objective.columns == ["x", "z", "estimate", "std_error", "conf_low", "conf_high"]
    assert (objective.height, objective["z"].min(), objective["x"].max()) == (25, DATA["z"].min(), DATA["x"].max())
    assert_allclose(objective["estimate"] + fit.coef[0], fit.predict(objective.select("x", "z"))["estimate"])


def test_derivatives(grouped):
    x = 0.4 + np.array([-1e-4, 0, 1e-4])
    values = grouped.smooth_effect("s(x)", {"x": x})["estimate"].to_numpy()
    slope, bend = (grouped.smooth_effect("s(x)", {"x": [0.4]}, derivative=order) for order in (1, 2))
    assert_allclose(numbers(slope), numbers(grouped.slopes("x", at={"x": 0.4})), rtol=1e-5)
    assert bend["estimate"][0] == pytest.approx(np.diff(values, 2)[0] / 1e-8, rel=1e-4)


def test_difference_of_two_smooths(by_level):
    rows = by_level.model_matrix(AT | {"g": ["b", "b"]}) - by_level.model_matrix(AT)
    expected = [rows @ by_level.coef, np.sqrt(np.diag(rows @ by_level.vcov() @ rows.T))]
    assert_allclose(numbers(by_level.smooth_difference("s(x):gb", "s(x):ga", AT)).T, expected)


def test_a_simultaneous_band_holds_the_posterior_curves(grouped):
    band = grouped.smooth_effect("s(x)", points=40, simultaneous=True, level=0.9, unconditional=False)
    rows = grouped.model_matrix({"x": band["x"], "z": np.zeros(40)})[:, 2:11]
    curves = (
        np.random.default_rng(0).multivariate_normal(grouped.coef[2:11], grouped.vcov()[2:11, 2:11], 20_000) @ rows.T
    )
    inside = (curves > band["conf_low"].to_numpy()) & (curves < band["conf_high"].to_numpy())
    assert inside.all(axis=1).mean() == pytest.approx(0.9, abs=0.01)


def test_known_typical_and_new_groups(grouped):
    new = AT | {"h": [3, 99]}
    mixed, typical, fresh = (grouped.predict(new, group=group) for group in (None, "typical", "new"))
    assert mixed["new_group"].to_list() == [False, True]
    assert_allclose(numbers(mixed)[1], numbers(fresh)[1])
    assert mixed["estimate"][0] - typical["estimate"][0] == pytest.approx(grouped.smooth_effect("s(h)")["estimate"][3])
    assert_allclose(fresh["std_error"] ** 2 - typical["std_error"] ** 2, grouped.auxiliary["sd(Intercept | h)"] ** 2)
    assert_allclose(numbers(grouped.predict(AT)), numbers(typical))
    assert_allclose(numbers(grouped.predict(new, exclude="s(h)")), numbers(typical))
    assert grouped.predict({"z": [0]}, exclude=["s(x)"])["estimate"][0] == pytest.approx(grouped.coef[0])


def test_bars_are_random_effect_smooths():
    bars = lw.gam("gaussian ~ s(x) + (z || h) + (1 | g:h)", DATA)
    smooths = "s(h, bs = 're') + s(z, factor(h), bs = 're') + s(g, factor(h), bs = 're')"
    assert_allclose(bars.fitted(), lw.gam(f"gaussian ~ s(x) + {smooths}", DATA).fitted())
    assert list(bars.auxiliary) == ["sd(Intercept | h)", "sd(z | h)", "sd(Intercept | g:h)", "sd(residual)"]


def test_an_ordered_column_gives_differences_from_its_first_level():
    data = pd.DataFrame(DATA.to_dict(as_series=False)).astype({"g": pd.CategoricalDtype(list("cab"), ordered=True)})
    fit = lw.gam("gaussian ~ g + s(x) + s(x, by = g)", data)
    assert list(fit.smooths()["term"]) == ["s(x)", "s(x):ga", "s(x):gb"]


def test_thetas_standard_error_is_from_the_curvature_of_its_profile():
    formula = "negative_binomial ~ x + z"
    theta, error = numbers(lw.gam(formula, DATA, "negative_binomial", method="ML").confint("theta"))[0]
    profile = [lw.glm(formula, DATA, lw.families.NegativeBinomial(theta + step)).loglik for step in (-1e-3, 0, 1e-3)]
    assert theta == pytest.approx(lw.glm(formula, DATA, "negative_binomial").auxiliary["theta"], rel=1e-6)
    assert error == pytest.approx(1e-3 / np.sqrt(-np.diff(profile, 2)[0]), rel=1e-4)


def test_a_level_with_no_events_has_an_infinite_estimate():
    data = DATA.with_columns(pl.col("poisson") * (pl.col("g") != "c"))
    fit = lw.gam("poisson ~ g + s(x, bs = 'cr', k = 4)", data, "poisson", knots={"x": [0, 0.3, 0.6, 1]})
    rest = lw.gam(fit.formula, data.filter(pl.col("g") != "c"), "poisson", knots={"x": [0, 0.3, 0.6, 1]})
    assert fit.coef[2] == -np.inf
    assert_allclose(numbers(fit.predict(AT)), numbers(rest.predict(AT)), rtol=1e-5)
    assert -10 < fit.confint("gc")["conf_high"][0] < -3
    assert "Separation" in str(fit.summary())


def test_a_line_that_is_in_the_model_twice():
    both = lw.gam("gaussian ~ x + s(x)", DATA)
    assert_allclose(numbers(both.predict(AT)), numbers(lw.gam("gaussian ~ s(x)", DATA).predict(AT)), rtol=1e-5)
    assert "already in the model" in str(both.summary())


def test_checks_find_a_small_basis_and_concurvity():
    data = DATA.with_columns(
        y=(20 * pl.col("x")).sin() + pl.col("gaussian") / 5, twin=pl.col("x") ** 2 + pl.col("z") / 20
    )
    small, large = (lw.gam(f"y ~ s(x, k = {k})", data).basis_check() for k in (4, 20))
    assert small["p_value"][0] < 0.01 < large["p_value"][0]
    tangled = lw.gam("y ~ s(x, k = 4) + s(twin)", data)
    assert tangled.concurvity(pairwise=True)["worst"].min() > 0.95
    assert "concurvity(pairwise=True)" in " ".join(str(tangled.check()).split())


def test_comparisons(grouped, by_level):
    line = lw.glm("poisson ~ g * x", DATA, "poisson")
    assert lw.anova(line, by_level)["statistic"][1] == pytest.approx(line.deviance - by_level.deviance)
    assert by_level.omnibus()["statistic"][0] == pytest.approx(by_level.null_deviance - by_level.deviance)
    assert grouped.anova()["term"].to_list() == ["z", "s(x)", "s(h)"]
    with pytest.raises(lw.MethodError, match="smooths"):
        lw.anova(lw.gam("gaussian ~ s(x) + z", DATA), grouped)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.predict(AT, method="bootstrap"), "bias"),
        (lambda fit: fit.predict(AT, group="known"), "'h'"),
        (lambda fit: fit.estimate("2 * `sd(Intercept | h)`", method="profile"), "wald"),
        (lambda fit: fit.smooth_effect("s(w)"), r"s\(x\), s\(h\)"),
        (lambda fit: fit.smooth_effect("s(x)", points=1), "points"),
        (lambda fit: fit.smooth_effect("s(h)", {"h": [99]}), "99"),
        (lambda fit: fit.smooth_difference("s(x)", "s(h)"), "same covariates"),
    ],
)
def test_refused_calls(grouped, call, words):
    with pytest.raises(lw.LinkwiseError, match=words):
        call(grouped)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("gaussian ~ s(times)", {}, r"s\(times\).*k=4"),
        ("gaussian ~ s(g)", {}, r"s\(g\) needs numbers"),
        ("gaussian ~ s(x, k = 160) + s(z, k = 170)", {}, r"Lower k in s\(z\)"),
        ("gaussian ~ s(x, 5)", {}, "by name"),
        ("gaussian ~ s(x, k = 4.5)", {}, "whole number"),
        ("gaussian ~ s(x, bss = 'cr')", {}, "'bs'"),
        ("gaussian ~ te(x, z, k = c(3, 4, 5))", {}, "2 margins"),
        ("gaussian ~ te(x, z, gamma, bs = 'cs', k = 4)", {}, "select=True"),
        ("gaussian ~ t2(x, z)", {}, r"te\(\)"),
        ("gaussian ~ s(x) + (z | h)", {"method": "GCV"}, "REML"),
        ("gaussian ~ s(x) + (1 | z)", {}, "every row"),
        ("gaussian ~ s(x) + s(I(z * 0), bs = 're')", {}, "one level"),
        ("gaussian ~ s(x)", {"sp": [1, 2]}, "sp="),
        ("gaussian ~ s(x)", {"knots": {"z": [0, 1]}}, "'z'"),
        ("gaussian ~ s(x)", {"method": "AIC"}, "REML"),
        ("gaussian ~ s(x)", {"gamma": 0}, "gamma="),
        ("x > 0.5 ~ s(x)", {"family": "binomial"}, "Separation"),
        ("x > 0.5 ~ x + s(z, bs = 'ts')", {"family": "binomial"}, "Separation"),
    ],
)
def test_refused_models(formula, options, words):
    with pytest.raises(lw.LinkwiseError, match=words):
        lw.gam(formula, DATA, **options)
