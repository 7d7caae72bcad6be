"""Generated data for the tests of additive models."""

import numpy as np
import polars as pl


def generated(n=200, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, n))
    h = rng.integers(12, size=n)
    eta = np.sin(5 * x) + 0.5 * z + 0.5 * rng.normal(size=12)[h]
    mu = np.exp(eta)
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(["a", "b", "c"], n),
            "h": h,
            "times": rng.integers(4, size=n),
            "gaussian": rng.normal(eta, 0.4),
            "poisson": rng.poisson(mu),
            "binomial": rng.binomial(1, mu / (1 + mu)),
            "gamma": rng.gamma(4, mu / 4),
            "negative_binomial": rng.poisson(mu * rng.gamma(2, 0.5, n)),
            "tweedie": rng.gamma(rng.poisson(2 * mu**0.5), 0.5 * mu**0.5),
        }
    )


def numbers(table, *names):
    return table.select(names or ("estimate", "std_error")).to_numpy()
