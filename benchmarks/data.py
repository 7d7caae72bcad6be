"""Seeded data. The response is `y`, numeric predictors are x0, x1, ... and factors are g0, g1, ..."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from linkwise.arrays import Floats, Ints


def numerics(rng: np.random.Generator, rows: int, count: int) -> tuple[dict[str, Floats], Floats]:
    """Correlated columns in assorted units, and a linear predictor of moderate size."""
    shared, columns, eta = rng.normal(size=rows), {}, np.zeros(rows)
    for at in range(count):
        standard = 0.6 * shared + 0.8 * rng.normal(size=rows)
        eta += standard * (-1) ** at * rng.uniform(0.5, 1.0) / np.sqrt(count)
        columns[f"x{at}"] = (standard + at % 4) * 10.0 ** (at % 3)
    return columns, eta


def factor(codes: Ints) -> pd.Categorical:
    """Labels of one width sort the same way in every library."""
    used, codes = np.unique(codes, return_inverse=True)
    return pd.Categorical.from_codes(codes, [f"L{level:06d}" for level in used])


def logistic(rows: int, count: int, intercept: float = -0.3) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    columns, eta = numerics(rng, rows, count)
    return pd.DataFrame({"y": (rng.random(rows) < expit(intercept + eta)).astype(float), **columns})


def positive(
    rows: int, count: int, levels: Sequence[int] = (), family: str = "poisson", mean: float = 2.0
) -> pd.DataFrame:
    """A response under a log link. A Poisson one has the offset `log_years`."""
    rng = np.random.default_rng(2)
    columns, eta = numerics(rng, rows, count)
    table = pd.DataFrame(columns)
    eta = 0.4 * eta + np.log(mean)
    for at, size in enumerate(levels):
        codes = rng.integers(0, min(size, max(rows // 20, 2)), rows)
        table[f"g{at}"], eta = factor(codes), eta + rng.normal(0, 0.2, size)[codes]
    if family == "poisson":
        table["log_years"] = np.log(rng.uniform(0.5, 2, rows))
        return table.assign(y=rng.poisson(np.exp(eta + table["log_years"])).astype(float))
    if family == "negative_binomial":
        return table.assign(y=rng.poisson(rng.gamma(2, np.exp(eta) / 2)).astype(float))
    return table.assign(y=rng.gamma(2.0 * rng.poisson(1, rows) if family == "tweedie" else 2.0, np.exp(eta) / 2))


def wiggly(rows: int) -> pd.DataFrame:
    """Counts from the four test functions of Gu & Wahba (1991), the last given a slight curve."""
    rng = np.random.default_rng(3)
    a, b, c, d = rng.random((4, rows))
    total = (
        2 * np.sin(np.pi * a) + np.exp(2 * b) + 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    )
    y = rng.poisson(np.exp(0.2 * (total + np.cos(2 * np.pi * d)))).astype(float)
    return pd.DataFrame({"y": y, "x0": a, "x1": b, "x2": c, "x3": d})


def grouped(rows: int, rows_per_group: Sequence[int], slope: float = 0.0) -> pd.DataFrame:
    """A binary response with a random intercept for each factor, and a random slope of x0 with the SD `slope`."""
    rng = np.random.default_rng(4)
    x = rng.normal(size=(3, rows))
    table, eta = pd.DataFrame({f"x{at}": column for at, column in enumerate(x)}), np.array([0.5, -0.3, 0.2]) @ x - 0.3
    for at, size in enumerate(rows_per_group):
        count = max(rows // size, 5)
        codes = rng.permutation(np.arange(rows) % count)
        table[f"g{at}"] = factor(codes)
        eta += rng.normal(0, 0.8, count)[codes] + rng.normal(0, slope, count)[codes] * x[0]
    return table.assign(y=(rng.random(rows) < expit(eta)).astype(float))


def inflated(rows: int) -> pd.DataFrame:
    """Overdispersed counts with extra zeros, in groups of fifty."""
    rng = np.random.default_rng(6)
    x, count = rng.normal(size=(3, rows)), rows // 50
    codes = rng.permutation(np.arange(rows) % count)
    mu = np.exp(1 + np.array([0.5, -0.3, 0.2]) @ x + rng.normal(0, 0.6, count)[codes])
    y = rng.negative_binomial(2, 2 / (2 + mu)) * (rng.random(rows) > expit(0.5 * x[0] - 1))
    return pd.DataFrame({f"x{at}": column for at, column in enumerate(x)}).assign(g0=factor(codes), y=y.astype(float))
