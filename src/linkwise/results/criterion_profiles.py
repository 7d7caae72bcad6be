"""The profile of the REML or ML criterion for smoothness, in one parameter that is no coefficient."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.estimation.objective import Constraints, Objective, Point, violated_bounds
from linkwise.estimation.smoothing.descent import OuterObjective, Trial, descend
from linkwise.estimation.smoothing.objectives import ExactObjective
from linkwise.families.base import Curvature
from linkwise.results.base import Likelihood
from linkwise.results.components import Angle
from linkwise.results.estimands import Estimands, LinearEstimands, Scale

_LEAST_SD = 1e-6
"""In standard errors of one level's effect. It stands for zero."""


class Axis(NamedTuple):
    """One parameter of the criterion, as a function of a coordinate and of the log of the dispersion."""

    place: int
    scale: Scale
    size: float = 1.0
    """The answer is the coordinate times this."""
    is_relative: bool = False
    """Whether the parameter is the coordinate over the root of the dispersion."""
    log_unit: float | None = None
    """If it is a ridge penalty's log weight, and the coordinate an SD: log(weight / dispersion) where that is one."""

    def parameter(self, coordinate: float, log_dispersion: float) -> tuple[float, float, float]:
        """With its derivatives in those two."""
        if self.log_unit is not None:
            return self.log_unit + log_dispersion - 2 * math.log(sd := max(coordinate, _LEAST_SD)), -2 / sd, 1.0
        ratio = math.exp(-log_dispersion / 2) if self.is_relative else 1.0
        return coordinate * ratio, ratio, -0.5 * coordinate * ratio * self.is_relative


def profile_of(objective: ExactObjective, trial: Trial, axis: Axis, best: float) -> tuple[Likelihood, Estimands]:
    """A likelihood in the one coordinate, whose estimate is `best`, and the answer that it gives."""
    slope = _Held(objective, axis, best).parameter(trial.params)[1]
    variance = 1 / max(abs(trial.hessian[axis.place, axis.place]) * slope**2, 1e-8)
    if axis.log_unit is not None or axis.is_relative:
        variance = min(variance, max(best, slope**-1 if axis.is_relative else 1.0) ** 2 / 4)
    inner = _Profile(
        objective, trial, axis, best, min(variance, 1.0) if isinstance(axis.scale.link, Angle) else variance
    )
    likelihood = Likelihood(inner, np.array([best]), trial.value, np.array([[inner.variance]]))
    return likelihood, LinearEstimands(np.array([[axis.size]]), scale=axis.scale)


class _Profile(Objective):
    """Every other parameter is chosen afresh at each point, starting from the nearest point that is known."""

    exact_expected = is_constrained = True

    def __init__(self, objective: ExactObjective, trial: Trial, axis: Axis, best: float, variance: float) -> None:
        self._objective, self._axis, self.variance = objective, axis, variance
        self._known = {best: trial}

    def violated(self, params: Floats) -> Constraints | None:
        return violated_bounds(params, np.array([self._axis.scale.low]), np.array([self._axis.scale.high]))

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        information = None if curvature is None else np.array([[1 / self.variance]])
        at = float(np.clip(params[0], self._axis.scale.low, self._axis.scale.high))
        if not math.isfinite(at) or self.violated(params) or (trial := self._best_at(at)) is None:
            return Point(math.inf, np.full(1, np.nan), information)
        slope = _Held(self._objective, self._axis, at).parameter(trial.params)[1]
        return Point(trial.value, -trial.gradient[[self._axis.place]] * slope, information)

    def _best_at(self, at: float) -> Trial | None:
        if at not in self._known:
            near = self._known[min(self._known, key=lambda other: abs(other - at))]
            held = _Held(self._objective, self._axis, at)
            if (start := held.at(near.params, near)) is None:
                return None
            trial, converged = descend(held, start, 1e-11)
            if not converged or (whole := self._objective.at(trial.params, trial)) is None:
                return None
            self._known[at] = whole
        return self._known[at]


@dataclass
class _Held(OuterObjective):
    """The criterion with one coordinate held."""

    whole: ExactObjective
    axis: Axis
    coordinate: float

    def __post_init__(self) -> None:
        self.bounds = self.whole.bounds

    def parameter(self, params: Floats) -> tuple[float, float, float]:
        has_dispersion = self.whole.criterion.has_dispersion_parameter
        value, slope, tie = self.axis.parameter(self.coordinate, float(params[-1]) * has_dispersion)
        return value, slope, tie * has_dispersion

    def at(self, params: Floats, near: Trial) -> Trial | None:
        moved, place, slopes = params.copy(), self.axis.place, np.eye(len(params))
        slopes[place, place] = 0.0
        moved[place], _, slopes[place, -1] = self.parameter(params)
        if (trial := self.whole.at(moved, near)) is None:
            return None
        hessian = slopes.T @ trial.hessian @ slopes
        hessian[place, place] = 1.0
        return replace(trial, gradient=trial.gradient @ slopes, hessian=hessian)

    def exact_hessian(self, trial: Trial, only: Bools | None = None) -> Floats:
        hessian = super().exact_hessian(trial, np.arange(len(trial.params)) != self.axis.place)
        hessian[self.axis.place] = hessian[:, self.axis.place] = np.eye(len(hessian))[self.axis.place]
        return hessian
