"""The profile of the REML or ML criterion in the family's shape, or in the SD of a random effect."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.families.base import Curvature
from linkwise.fitted.base import Likelihood
from linkwise.fitted.estimands import Estimands, LinearEstimands, Scale
from linkwise.fitting.smoothing.descent import Objective, Trial, descend
from linkwise.fitting.smoothing.objectives import ExactObjective
from linkwise.fitting.smoothing.search import Smoothed
from linkwise.fitting.surface import Point, Surface, Walls, crossed_bounds

_LEAST_SD = 1e-6
"""In standard errors of one level's effect. It stands for zero."""


class Axis(NamedTuple):
    """One parameter of the criterion. The coordinate of a shape is that parameter itself."""

    place: int
    scale: Scale
    log_unit: float | None = None
    """For a random effect, whose coordinate is its SD in some unit: log(weight / dispersion) where that is one."""
    size: float = 1.0
    """Of that unit."""

    def parameter(self, coordinate: float) -> tuple[float, float]:
        """With its derivative."""
        if self.log_unit is None:
            return coordinate, 1.0
        return self.log_unit - 2 * math.log(sd := max(coordinate, _LEAST_SD)), -2 / sd


def profile_of(smoothed: Smoothed, axis: Axis, estimate: float) -> tuple[Likelihood, Estimands]:
    """A likelihood in the one coordinate, whose `estimate` is in the units of the answer, and that answer."""
    best, trial = estimate / axis.size, smoothed.trial
    variance = 1 / max(abs(trial.hessian[axis.place, axis.place]) * axis.parameter(best)[1] ** 2, 1e-8)
    if axis.log_unit is not None:
        variance = min(variance, max(best, 1.0) ** 2 / 4)
    surface = _Profile(smoothed, axis, best, variance)
    likelihood = Likelihood(surface, np.array([best]), trial.value, np.array([[variance]]))
    return likelihood, LinearEstimands(np.array([[axis.size]]), scale=axis.scale)


class _Profile(Surface):
    """Every other parameter is chosen afresh at each point, starting from the nearest point that is known."""

    exact_expected = has_walls = True

    def __init__(self, smoothed: Smoothed, axis: Axis, best: float, variance: float) -> None:
        self._objective, self._axis, self._variance = smoothed.objective, axis, variance
        self._known = {best: smoothed.trial}

    def crossed_walls(self, params: Floats) -> Walls | None:
        return crossed_bounds(params, np.array([self._axis.scale.low]), np.array([self._axis.scale.high]))

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        information = None if curvature is None else np.array([[1 / self._variance]])
        at = float(np.clip(params[0], self._axis.scale.low, self._axis.scale.high))
        if not math.isfinite(at) or self.crossed_walls(params) or (trial := self._best_at(at)) is None:
            return Point(math.inf, np.full(1, np.nan), information)
        return Point(trial.value, -trial.gradient[[self._axis.place]] * self._axis.parameter(at)[1], information)

    def _best_at(self, at: float) -> Trial | None:
        if at not in self._known:
            axis, near = self._axis, self._known[min(self._known, key=lambda other: abs(other - at))]
            is_tied = axis.log_unit is not None and self._objective.criterion.has_dispersion_parameter
            held = _Held(self._objective, axis.place, axis.parameter(at)[0], is_tied)
            if (start := held.at(near.params, near)) is None:
                return None
            trial, converged = descend(held, start, 1e-11)
            if not converged or (whole := self._objective.at(trial.params, trial)) is None:
                return None
            self._known[at] = whole
        return self._known[at]


@dataclass
class _Held(Objective):
    """The criterion with one parameter at `value`, plus the log dispersion if it `is_tied` to that."""

    whole: ExactObjective
    place: int
    value: float
    is_tied: bool

    def __post_init__(self) -> None:
        self.bounds = self.whole.bounds
        self._slopes = np.eye(len(self.bounds.low))
        self._slopes[self.place, self.place] = 0.0
        self._slopes[self.place, -1] += self.is_tied

    def at(self, params: Floats, near: Trial) -> Trial | None:
        moved = self._slopes @ params
        moved[self.place] += self.value
        if (trial := self.whole.at(moved, near)) is None:
            return None
        hessian = self._slopes.T @ trial.hessian @ self._slopes
        hessian[self.place, self.place] = 1.0
        return replace(trial, gradient=trial.gradient @ self._slopes, hessian=hessian)
