"""Finds one profile limit by a safeguarded search, however flat, skewed or constrained the likelihood is."""

import math
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import ConvergenceError
from linkwise.inference.profile.held import Holder, multiplier
from linkwise.results.estimands import Estimands


class Limit(NamedTuple):
    value: float
    params: Floats | None = None
    """Where it is reached, unless that is at infinity, on a constraint or at the end of the estimand's range."""
    past_pole: bool = False
    """Whether the estimand runs through infinity and comes back from the other side, as a ratio can."""


class _Inside(NamedTuple):
    distance: float
    params: Floats
    root: float


class _Blocked(NamedTuple):
    """A distance at which the fit failed, the length of that jump, and whether the value was even reached."""

    distance: float
    stride: float
    reached: bool


class Search:
    """Walks from `start`, up if `side` is 1 and down if it is -1, until the root deviance has risen to `critical`."""

    def __init__(self, holder: Holder, estimand: Estimands, side: int, critical: float, start: Floats) -> None:
        self.holder, self.estimand, self.side, self.critical = holder, estimand, side, critical
        likelihood, (values, jacobian) = holder.likelihood, estimand.at(start)
        self.origin, self.steepness = float(values[0]), float(np.linalg.norm(jacobian))
        self.spread = math.sqrt(max(float(jacobian[0] @ likelihood.covariance @ jacobian[0]), 0.0))
        if not likelihood.is_regular:
            is_telling = self.spread > 1e-6 * self.steepness
            self.spread = min(self.spread, self.steepness) if is_telling else 0.1 * self.steepness
        self.end = estimand.scale.high if side > 0 else estimand.scale.low
        self.inside = self.before = _Inside(0.0, start, 0.0)
        self.outside = math.inf
        self.blocked: _Blocked | None = None

    def limit(self, exact: bool) -> Limit:
        """`exact` settles all the parameters at the limit, and not only the estimand."""
        if not self.spread > 0:
            return Limit(self.origin if self.estimand.is_linear else math.nan)
        holder, critical, room = self.holder, self.critical, self.side * (self.end - self.origin)
        distance, nearest = critical * self.spread, self.inside.params
        for _ in range(1000):
            distance = min(distance, room)
            stride, value = distance - self.inside.distance, self.origin + self.side * distance
            if stride <= 1e-9 * self.spread + 4e-16 * (abs(value) + distance):
                if distance == room:
                    return Limit(self.end)
                if math.isfinite(self.outside) or self._cannot_go_on():
                    return Limit(float(self.estimand.values(self.inside.params)[0]))
                break
            solution = holder.fit(self.estimand, value, nearest, 1e-17 if exact else 1e-13)
            root = math.sqrt(holder.chi_square(solution.loss)) if solution.feasible else math.nan
            if not (root < critical or (solution.converged and root >= critical)):
                self.blocked = _Blocked(distance, stride, solution.feasible)
                distance, nearest = distance - stride / 2, self.inside.params
                continue
            gradient = self.estimand.at(solution.params)[1][0]
            slope = self.side * multiplier(solution, gradient) / holder.likelihood.dispersion
            newton = (critical - root) * root / slope if slope > 0 and root > 1e-3 else math.inf
            if abs(critical - root) < (1e-9 if exact or math.isinf(newton) else 1e-6):
                is_binding = solution.binding is not None and len(solution.binding)
                last_step = self.side * newton if math.isfinite(newton) else 0.0
                return Limit(value + last_step, None if is_binding else solution.params)
            if root < critical:
                self.before, self.inside = self.inside, _Inside(distance, solution.params, root)
            else:
                self.outside = distance
            if math.isinf(self.outside) and self._has_levelled_off():
                return Limit(self.end, None, math.isinf(self.end) and self._has_pole())
            nearest = solution.params if root < 2 * critical + 1 else self.inside.params
            distance = self._following(distance + min(newton, 4 * stride))
        raise ConvergenceError("A profile limit could not be found. Simplify the model, or choose another link.")

    def _following(self, proposed: float) -> float:
        inside, blocked = self.inside.distance, self.blocked
        if not inside < proposed < self.outside:
            proposed = (inside + self.outside) / 2
        if blocked is None or not inside < blocked.distance < proposed:
            return proposed
        # The jump may only have been too long, so it is tried again from much nearer.
        gap = blocked.distance - inside
        return blocked.distance if gap < blocked.stride / 12 else inside + gap / 2

    def _cannot_go_on(self) -> bool:
        """Whether no parameters give a value further out, for a constraint or an extreme of the function."""
        if self.blocked is None or self.blocked.reached:
            return False
        (value,), (gradient,) = self.estimand.at(self.inside.params)
        if self.holder.likelihood.objective.is_constrained or np.linalg.norm(gradient) < 1e-2 * self.steepness:
            return True
        # At a kink, such as that of abs(), a nudge along the gradient brings the value back.
        nudge = 1e-6 * self.spread
        moved = self.estimand.values(self.inside.params + self.side * nudge * gradient / (gradient @ gradient))[0]
        return bool(abs(moved - value) < 2 * nudge and self.side * (moved - value) < 0)

    def _has_levelled_off(self) -> bool:
        (distance, _, root), rise = self.inside, self.inside.root - self.before.root
        here, end = self.estimand.scale.answer(np.array([self.origin + self.side * distance, self.end]))
        if distance > 1e300 or abs(here - end) < 1e-100:
            return True
        if distance < 2 * self.before.distance:
            return False
        is_slowing = root > 1e-3 and abs(rise) < 1e-3 * root
        return distance > (30 if is_slowing else 1e6) * self.spread and self.critical - root > 1e3 * rise

    def _has_pole(self) -> bool:
        beyond = self.inside.params + 2 * (self.inside.params - self.before.params)
        if self.estimand.is_linear or not self.side * self.estimand.values(beyond)[0] < 0:
            return False
        return self.holder.chi_square(self.holder.likelihood.objective.evaluate(beyond, None).loss) < self.critical**2
