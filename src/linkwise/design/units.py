"""Takes the response's units out of the solver's coefficients, for models that fit them beside unitless parameters."""

import math

import numpy as np

from linkwise.design.conditioning import Reduction
from linkwise.design.design import Design

_ORDINARY = 1e4
_MOST_CELLS = 2**26


def unitless(design: Design) -> Design:
    """Scaled columns are dense, so this is only for a response of extreme size, whose curvature would pass for none."""
    if design.family.link.name != "identity" or design.n_rows * design.rank > _MOST_CELLS:
        return design
    spread = float(design.whole("A mixed model").response.y.std())
    if not 0 < spread < math.inf or 1 / _ORDINARY < spread < _ORDINARY:
        return design
    rank, none = design.rank, Reduction.none(design.rank)
    scaling = np.eye(rank) * 2.0 ** round(math.log2(spread))
    step = Reduction(np.zeros(rank, dtype=bool), scaling, np.arange(rank), none.null, none.aliased)
    return design.reduced(step)
