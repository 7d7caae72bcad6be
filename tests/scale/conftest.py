import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Sorted by x, with gaps, and with levels that only the last rows have: no part is like the whole."""
    rng, size = np.random.default_rng(8), 1200
    x, z = np.sort(rng.uniform(1000, 1010, size)), rng.normal(size=size)
    site = rng.choice(["north", "South", "west"], size).astype(object)
    site[-40:] = "east"
    dose = rng.choice(["10", "20"], size).astype(object)
    dose[:500] = "control"
    years = rng.uniform(0.5, 2, size)
    eta = np.sin(x / 2) + 0.4 * z + 0.5 * (site == "west")
    return pd.DataFrame(
        {
            "count": rng.poisson(years * np.exp(eta)),
            "event": rng.random(size) < 1 / (1 + np.exp(-eta)),
            "amount": rng.gamma(4, np.exp(eta) / 4),
            "x": x,
            "z": np.where(rng.random(size) < 0.03, np.nan, z),
            "site": pd.array(site, dtype="string"),
            "dose": pd.array(dose, dtype="string"),
            "late": pd.array(np.where(np.arange(size) < 450, None, rng.choice(["u", "v"], size)), dtype="string"),
            "batch": np.repeat([10, 9, 100], size // 3),
            "clinic": rng.integers(0, 30, size),
            "years": years,
            "times": rng.integers(0, 4, size),
        }
    )
