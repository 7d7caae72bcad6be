"""More starts for a small sample whose likelihood may have several peaks."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.families.base import Family

MOST_ROWS, MOST_COLUMNS = 100, 12
_SUBSETS = 96


def is_concave(family: Family) -> bool:
    """Whether the log-likelihood has one peak in the coefficients, whatever the data (Wedderburn 1976)."""
    name, link = family.name.removeprefix("quasi"), family.link.name
    if family.canonical or link in ("logit", "probit", "cloglog"):
        return True
    if link == "log":
        return name not in ("gaussian", "inverse_gaussian")
    return name in ("binomial", "poisson") and link in ("identity", "sqrt")


def elemental_fits(chunk: Chunk, family: Family) -> Floats:
    """Coefficients that fit a few rows exactly (Rousseeuw 1984), as each peak fits some rows and gives up on others."""
    x, target = chunk.x.expanded(), family.link.forward(family.starting_mean(chunk.response))
    if chunk.offset is not None:
        target = target - chunk.offset
    # Sorted, so that the order of the rows plays no part.
    order = np.lexsort([*x.T, target])
    order = order[np.isfinite(target[order])]
    places = np.random.default_rng(0).random((_SUBSETS, len(order))).argsort(axis=1)
    weighted = x[order].T * np.where(places < x.shape[1], 1.0, 1e-4)[:, None, :]
    return np.asarray(np.matvec(np.linalg.pinv(weighted @ x[order], hermitian=True), weighted @ target[order]))
