"""What the tests of GLMs and their inference share."""

import json
from pathlib import Path

import numpy as np

REFERENCE = json.loads((Path(__file__).parent / "reference/glm.json").read_text())
DATA = REFERENCE["data"]
LIMITS = ("conf_low", "conf_high")


def columns(table, *names):
    return np.column_stack([np.asarray(table[name], dtype=float) for name in names]).squeeze()


def close(got, expected, rtol=1e-7, atol=0.0):
    np.testing.assert_allclose(np.asarray(got, dtype=float), np.asarray(expected, dtype=float), rtol=rtol, atol=atol)


def sample(seed=1, n=36):
    """A small data set with a response for each family, and numbers, factors and weights to go with them."""
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n).round(2), np.resize(list("abc"), n)
    eta = 0.5 * x + 0.4 * (g == "b")
    return {
        "x": x,
        "z": rng.random(n).round(2),
        "g": g,
        "h": np.resize(list("uuuvvv"), n),
        "site": np.arange(n) % 7,
        "w": rng.integers(1, 4, n),
        "time": rng.integers(1, 9, n).astype(float),
        "count": rng.poisson(np.exp(1.5 + eta)),
        "event": (rng.random(n) < 1 / (1 + np.exp(-eta))).astype(int),
        "amount": np.exp(eta) * rng.gamma(6, 1 / 6, n),
    }


def rows_of(data, rows):
    return {name: np.asarray(values)[rows] for name, values in data.items()}
