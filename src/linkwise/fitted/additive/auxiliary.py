"""The parameters beside the coefficients: the family's shape and the log SDs of random effects."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import block_diag

from linkwise.arrays import Bools, Floats
from linkwise.design.smooths.terms import RandomTerm
from linkwise.families.base import Curvature
from linkwise.fitted.additive.profiles import Axis
from linkwise.fitted.additive.structure import Structure
from linkwise.fitted.estimands import EXPONENTIAL, Scale
from linkwise.fitting.smoothing.criteria import Marginal
from linkwise.fitting.smoothing.search import Smoothed
from linkwise.fitting.surface import DerivedSurface, Point, Surface, Walls

_LOG_OF_ZERO = -800.0
"""Finite, so that it can be multiplied by zero."""


class Auxiliary(NamedTuple):
    names: list[str]
    scales: list[Scale]
    values: Floats
    covariance: Floats
    irregular: Bools
    """Those that were fixed, or are on their boundary, or come from a criterion that is not a likelihood."""
    axes: list[Axis | None]
    """How each is profiled, unless it was fixed or the criterion is not a likelihood."""


def auxiliary_of(structure: Structure, smoothed: Smoothed, information: Floats, dispersion: float) -> Auxiliary:
    objective, trial = smoothed.objective, smoothed.trial
    held, unit = objective.bounds.hold(trial), np.eye(len(trial.params))
    found: list[tuple[str, Scale, float, Floats | None, Axis | None]] = []
    for place, shape in enumerate(objective.family.shape_parameters, objective.bounds.n_weights):
        scale = Scale(shape.link, shape.low, shape.high)
        found.append((shape.name, scale, trial.params[place], None if held[place] else unit[place], Axis(place, scale)))
    for placed in structure.placed:
        if not isinstance(term := placed.term, RandomTerm):
            continue
        given, gradient, axis = structure.given[placed.weights.start], None, None
        place = int(np.isnan(structure.given[: placed.weights.start]).sum())
        log_weight = trial.params[place] if math.isnan(given) else np.log(given)
        value = min((np.log(dispersion) - log_weight) / 2 - math.log(term.unit), -_LOG_OF_ZERO)
        if math.isnan(given) and held[place]:
            value = _LOG_OF_ZERO
        if math.isnan(given) and isinstance(objective.criterion, Marginal):
            # The unit is the SD at which the penalty is as strong as the data.
            ratio = float(information.diagonal()[placed.columns].sum() / structure.penalties.free[place].sum())
            axis = Axis(place, Scale(low=0.0), math.log(ratio / dispersion), math.sqrt(dispersion / ratio) / term.unit)
            if not held[place]:
                gradient = (unit[-1] * objective.criterion.has_dispersion_parameter - unit[place]) / 2
        found.append((term.sd_name, EXPONENTIAL, max(value, _LOG_OF_ZERO), gradient, axis))
    names, scales, values, gradients, axes = (list(column) for column in zip(*found, strict=True))
    jacobian = np.array([np.zeros(len(unit)) if gradient is None else gradient for gradient in gradients])
    moved = smoothed.spread(np.asarray(jacobian.any(axis=0))) @ jacobian.T
    return Auxiliary(names, scales, np.array(values), moved.T @ moved, np.asarray(~jacobian.any(axis=1)), axes)


class WithAuxiliary(DerivedSurface):
    """A surface over the coefficients, and then independent parabolas for the other parameters."""

    def __init__(self, surface: Surface, centre: Floats, curvatures: Floats) -> None:
        super().__init__(surface)
        self.centre, self.curvatures, self.costly_curvature = centre, curvatures, False

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.surface.evaluate(params[: -len(self.centre)], curvature)
        gaps = self.centre - params[-len(self.centre) :]
        whole = None if information is None else block_diag(information, np.diag(self.curvatures))
        return Point(loss + float(self.curvatures @ gaps**2) / 2, np.append(score, self.curvatures * gaps), whole)

    def crossed_walls(self, params: Floats) -> Walls | None:
        walls = self.surface.crossed_walls(params[: -len(self.centre)])
        return walls and Walls(np.pad(walls.normals, ((0, 0), (0, len(self.centre)))), walls.limits)
