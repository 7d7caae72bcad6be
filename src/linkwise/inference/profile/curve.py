"""The profile likelihood of one estimand, as a table."""

import math

import numpy as np

from linkwise.data.tables import Table
from linkwise.errors import MethodError
from linkwise.inference.profile.held import Holder
from linkwise.inference.profile.limits import profile_limits
from linkwise.inference.reference import p_values
from linkwise.inference.wald import estimates
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands


def profile_table(model: FittedModel, estimand: Estimands, level: float, points: int) -> Table:
    """Evenly spaced between the limits at `level`, with the estimate itself among the points."""
    likelihood, own = model.profiled(estimand)
    holder, found = Holder(likelihood), estimates(model, estimand)
    ends = np.concatenate(profile_limits(model, estimand, level))
    if not holder.resolves:
        raise MethodError("The model fits the data exactly, so there is no profile to draw.")
    if np.isnan(ends).any():
        raise MethodError("The data do not determine this quantity, so it has no profile. See summary().")
    if own.scale != estimand.scale:
        ends = np.sort(own.scale.link.forward(estimand.scale.answer(ends)))
    start = likelihood.params if np.isfinite(found.values[0]) or own is not estimand else holder.anchor(0.1)
    centre = float(own.values(start)[0])
    reach = 3 * max((abs(end - centre) for end in ends if math.isfinite(end)), default=abs(centre) + 1)
    low, high = np.clip(np.where(np.isinf(ends), centre + np.sign(ends) * reach, ends), own.scale.low, own.scale.high)
    grid = np.linspace(low, high, points)
    middle = int(np.abs(grid - centre).argmin())
    grid[middle] = centre
    rises = np.full(points, np.nan)
    for outwards in (range(middle, points), range(middle - 1, -1, -1)):
        nearest = start
        for at in outwards:
            if (held := holder.best_of(holder.fit(own, grid[at], nearest), own, grid[at])).converged:
                rises[at], nearest = holder.chi_square(held.loss), held.params
    answers, best = own.scale.answer(grid), own.scale.answer(own.values(likelihood.params))
    order = np.argsort(answers)
    working = grid if own is estimand else estimand.scale.link.forward(answers)
    table = {
        "value": answers,
        "statistic": rises,
        "signed_root": np.sign(answers - best) * np.sqrt(rises),
        "wald_statistic": ((working - found.values) / found.errors) ** 2,
        "p_value": p_values(np.sqrt(rises), likelihood.df),
    }
    return {name: column[order] for name, column in table.items()}
