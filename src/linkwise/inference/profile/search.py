"""Finds one profile limit by a safeguarded search, however flat, skewed or walled in the likelihood is."""

import math
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import ConvergenceError
from linkwise.fitted.estimands import Estimands
from linkwise.inference.profile.held import Holder, multiplier


class Limit(NamedTuple):
    value: float
    params: Floats | None = None
    """Where it is reached, unless that is at infinity, on a wall or at the end of the estimand's range."""
    past_pole: bool = False
    """Whether the estimand runs through infinity and comes back from the other side, as a ratio can."""


class _Inside(NamedTuple):
    value: float
    params: Floats
    root: float


def search(
    holder: Holder, estimand: Estimands, side: int, critical: float, start: Floats, tolerance: float = 1e-13
) -> Limit:
    """The value, on one side of its value at `start`, at which the root deviance has risen to `critical`."""
    likelihood = holder.likelihood
    values, jacobian = estimand.at(start)
    origin, steepness = float(values[0]), float(np.linalg.norm(jacobian))
    spread = math.sqrt(max(float(jacobian[0] @ likelihood.covariance @ jacobian[0]), 0.0))
    if not likelihood.is_regular:
        spread = min(spread, steepness) or 0.1 * steepness
    if not spread > 0:
        return Limit(origin if estimand.is_linear else math.nan)
    bound = estimand.scale.high if side > 0 else estimand.scale.low
    inside = before = _Inside(origin, start, 0.0)
    outside, nearest, is_walled = None, start, False
    value = origin + side * critical * spread
    for _ in range(1000):
        value = bound if side * (value - bound) > 0 else value
        stride = abs(value - inside.value)
        if stride <= 1e-11 * spread + 4e-16 * abs(value):
            flattened = np.linalg.norm(estimand.at(inside.params)[1]) < 1e-3 * steepness
            if outside is None and value != bound and not is_walled and not flattened:
                break
            return Limit(value)
        solution = holder.fit(estimand, value, nearest, tolerance)
        root = math.sqrt(holder.chi_square(solution.loss)) if solution.feasible else math.nan
        if not (root < critical or (solution.converged and root >= critical)):
            # Out of reach, or too far for one jump.
            is_walled = is_walled or likelihood.surface.has_walls
            value, nearest = inside.value + side * stride / 2, inside.params
            continue
        slope = side * multiplier(solution, estimand.at(solution.params)[1][0]) / likelihood.dispersion
        newton = (critical - root) * root / slope if slope > 0 and root > 1e-3 else math.inf
        if abs(critical - root) < 1e-9 or (
            abs(critical - root) < 1e-6 and math.isfinite(newton) and tolerance >= 1e-13
        ):
            on_wall = solution.binding is not None and len(solution.binding)
            return Limit(
                value + side * newton if math.isfinite(newton) else value, None if on_wall else solution.params
            )
        if root < critical:
            before, inside = inside, _Inside(value, solution.params, root)
        else:
            outside = value
        nearest = solution.params if root < 2 * critical + 1 else inside.params
        if outside is not None:
            following = value + side * newton
            between = side * (following - inside.value) > 0 and side * (outside - following) > 0
            value = following if between else (inside.value + outside) / 2
        elif abs(value) > 1e300 or (
            abs(value - origin) > 1e6 * spread and critical - root > 1e3 * (root - before.root)
        ):
            return Limit(side * math.inf, None, _has_pole(holder, estimand, side, critical, before, inside))
        else:
            value += side * min(newton, 4 * stride)
    raise ConvergenceError('A profile limit could not be found. Use method="wald", or simplify the model.')


def _has_pole(
    holder: Holder, estimand: Estimands, side: int, critical: float, before: _Inside, inside: _Inside
) -> bool:
    beyond = inside.params + 2 * (inside.params - before.params)
    if estimand.is_linear or not side * estimand.values(beyond)[0] < 0:
        return False
    return holder.chi_square(holder.likelihood.surface.evaluate(beyond, None).loss) < critical * critical
