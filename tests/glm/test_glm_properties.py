"""What must not change a fit: row order, units, how repeated rows are written, rows of no weight, and chunking."""

from unittest import mock

import numpy as np
import pytest
from glm_cases import LIMITS, close, columns, rows_of, sample
from hypothesis import given, settings
from hypothesis import strategies as st

import linkwise as lw
from linkwise.design.spec import ModelSpec

quick = settings(max_examples=12, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10_000)
MODELS = [
    ("count", "poisson", "log"),
    ("count", "quasipoisson", "log"),
    ("event", "binomial", "probit"),
    ("amount", "gamma", "log"),
    ("amount", "gaussian", "identity"),
]
models = st.sampled_from(MODELS)
errors = st.sampled_from([{}, {"vcov": "HC1"}, {"vcov": "HC3"}, {"cluster": "site"}])


def fitted(model, data, **options):
    response, family, link = model
    return lw.glm(f"{response} ~ x + g", data, family, link=link, **options)


def numbers(fit):
    totals = [fit.deviance, fit.null_deviance, fit.aic, fit.bic, fit.dispersion, fit.nobs, fit.df_resid]
    return np.r_[totals, columns(fit.confint(), "estimate", "std_error", *LIMITS).ravel(), fit.anova()["p_value"]]


@quick
@given(seeds, models, errors)
def test_row_order(seed, model, options):
    data = sample(seed)
    shuffled = rows_of(data, np.random.default_rng(seed).permutation(36))
    close(numbers(fitted(model, shuffled, **options)), numbers(fitted(model, data, **options)), 1e-6, 1e-9)


@quick
@given(seeds, models, st.integers(-9, 9), st.sampled_from([0, 2000, 1e6]))
def test_units_and_origin_of_a_predictor(seed, model, power, origin):
    data, unit = sample(seed), 10.0**power
    moved, plain = fitted(model, data | {"x": (data["x"] + origin) * unit}), fitted(model, data)
    names = ("estimate", "std_error", *LIMITS)
    close(columns(moved.confint("x"), *names) * unit, columns(plain.confint("x"), *names), 1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e9])
@pytest.mark.parametrize("link", ["identity", "log", "inverse"])
@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_units_of_the_response(family, link, unit):
    data = sample()
    scaled, plain = (fitted(("amount", family, link), data | {"amount": data["amount"] * u}) for u in (unit, 1))
    close(scaled.fitted() / unit, plain.fitted(), 1e-6)
    close(scaled.anova()["statistic"], plain.anova()["statistic"], 1e-6)


@quick
@given(seeds, models, errors)
def test_frequencies_equal_repeated_rows(seed, model, options):
    data = sample(seed)
    repeated = rows_of(data, np.repeat(np.arange(36), data["w"]))
    close(
        numbers(fitted(model, data, frequency="w", **options)), numbers(fitted(model, repeated, **options)), 1e-6, 1e-9
    )


@pytest.mark.parametrize("model", [MODELS[0], MODELS[3]], ids=["poisson", "gamma"])
@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.confint(method="rstar")["conf_low"],
        lambda fit: fit.confint(method="bootstrap", replicates=50)["conf_low"],
        lambda fit: fit.test("x = 0.3", method="score")["statistic"],
        lambda fit: fit.means("g")["conf_low"],
        lambda fit: fit.contrasts("g", average="data")["conf_low"],
        lambda fit: fit.slopes("x")["conf_low"],
    ],
    ids=["rstar", "bootstrap", "score", "means", "contrasts", "slopes"],
)
def test_frequencies_equal_repeated_rows_in_every_method(model, ask):
    data = sample()
    repeated = rows_of(data, np.repeat(np.arange(36), data["w"]))
    close(ask(fitted(model, data, frequency="w")), ask(fitted(model, repeated)), 1e-6)


@quick
@given(seeds, models, errors)
def test_zero_weights_count_toward_nothing(seed, model, options):
    data = sample(seed)
    data["w"] = data["w"] * (data["site"] != 3)
    both = [fitted(model, rows, weights="w", **options) for rows in (data, rows_of(data, data["w"] > 0))]
    close(*(np.r_[numbers(fit), fit.means("g")["estimate"], fit.slopes("x")["estimate"]] for fit in both), 1e-6, 1e-9)


@quick
@given(seeds, models, errors, st.integers(5, 20))
def test_chunking(seed, model, options, size):
    def small_parts(_, rows):
        return [rows.part(start, start + size) for start in range(0, rows.n_rows, size)]

    data = sample(seed)
    with mock.patch.object(ModelSpec, "parts", small_parts):
        chunked = numbers(fitted(model, data, **options))
    close(chunked, numbers(fitted(model, data, **options)), 1e-6, 1e-9)
