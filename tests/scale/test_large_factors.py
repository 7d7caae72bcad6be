"""A factor of thousands of levels is fitted and summarised without a matrix over all its levels."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linkwise as lw
from linkwise.linalg import block, cholesky
from linkwise.linalg.operators import Operator

RNG = np.random.default_rng(0)
G, H, X = np.arange(8800) % 1100, RNG.integers(4, size=8800), RNG.normal(size=8800)
ETA = 2 + 0.3 * X + 0.2 * H + RNG.normal(0, 0.3, 1100)[G]
DATA = pl.DataFrame(
    {
        "g": np.char.add("g", G.astype(str)),
        "h": np.array(list("pqrs"))[H],
        "x": X,
        "y": ETA + RNG.normal(size=8800),
        "n": RNG.poisson(np.exp(ETA)),
    }
)
NEW = DATA[:3]
QUICK = [
    lambda fit: fit.coefficients().select("estimate", "std_error"),
    lambda fit: fit.predict(NEW).select("estimate", "std_error"),
    lambda fit: fit.predict_interval(NEW).select("pred_low", "pred_high"),
    lambda fit: fit.confint("x").select("conf_low", "conf_high"),
    lambda fit: fit.slopes("x").select("estimate", "std_error"),
    lambda fit: fit.test("x = 0.3")["statistic"],
    lambda fit: pickle.loads(pickle.dumps(fit)).leverage(),
]
OTHERS = [
    lambda fit: fit.vcov()[:5, -5:],
    lambda fit: fit.information(np.nan_to_num(fit.coef, neginf=-30))[:5, :5],
    lambda fit: fit.predict(NEW, simultaneous=True)["conf_high"],
]


def test_it_is_the_within_estimator_and_builds_no_whole_matrix(monkeypatch):
    monkeypatch.setattr(Operator, "_whole", property(lambda _: pytest.fail("The whole matrix was built.")))
    fit = lw.glm("y ~ x + g", DATA)
    x, y = (DATA.select(pl.col(name) - pl.col(name).mean().over("g"))[name].to_numpy() for name in "xy")
    slope = x @ y / (x @ x)
    variance = np.sum((y - slope * x) ** 2) / (8800 - 1101)
    assert_allclose([fit.coef[1], fit.se[1]], [slope, np.sqrt(variance / (x @ x))], rtol=1e-10)
    assert "Coefficients" in str(fit.summary())
    assert all(np.isfinite(np.asarray(call(fit))).all() for call in QUICK)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * h + g", {}),
        ("y ~ 0 + g + x + I(2 * x)", {}),
        ("y ~ x + g", {"vcov": "HC1"}),
        ("n ~ x + h + g", {"family": "poisson"}),
        ("n ~ x + g", {"family": "negative_binomial"}),
        ("I(n * (g != 'g7')) ~ x + g", {"family": "poisson"}),
        ("I(n + 1) ~ x + g", {"family": "gamma", "link": "log"}),
    ],
)
def test_the_parts_give_what_the_whole_matrix_does(formula, options, monkeypatch):
    def results():
        fit = lw.glm(formula, DATA, **options)
        return [np.asarray(call(fit)) for call in (*QUICK, *OTHERS)]

    in_parts = results()
    for module in (block, cholesky):
        monkeypatch.setattr(module, "is_large_factor", lambda *_: False)
    for found, expected in zip(in_parts, results(), strict=True):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-9)
