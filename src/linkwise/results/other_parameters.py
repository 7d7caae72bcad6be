"""An additive model's variances, shape and dispersion: from the criterion's parameters to those of any mixed model."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats
from linkwise.design.spec import ModelSpec
from linkwise.errors import ConvergenceError
from linkwise.estimation.mixed.optimum import snapped_to_bounds
from linkwise.estimation.mixed.parameterisations import Triangular
from linkwise.estimation.objective import Constraints, DerivedObjective, Objective, Point
from linkwise.estimation.smoothing.criteria import Marginal
from linkwise.estimation.smoothing.eliminated import EliminatedObjective
from linkwise.estimation.smoothing.search import Smoothed
from linkwise.families.base import Curvature
from linkwise.results.base import Likelihood
from linkwise.results.components import Component, Coordinate
from linkwise.results.criterion_profiles import Axis, profile_of
from linkwise.results.estimands import Estimands, Scale
from linkwise.results.posterior import Posterior


class OtherParameters:
    def __init__(self, spec: ModelSpec, smoothed: Smoothed, dispersion: float) -> None:
        self._spec, self._smoothed, self._dispersion = spec, smoothed, dispersion
        objective, trial = smoothed.objective, smoothed.trial
        held, unit = objective.bounds.hold(trial), np.eye(len(trial.params))
        self._is_marginal = isinstance(objective.criterion, Marginal)
        in_dispersion, n_shapes = unit[-1] * objective.criterion.has_dispersion_parameter, len(spec.family.shape)
        end = len(unit) - objective.criterion.has_dispersion_parameter
        self._places: list[int | None] = []
        """That of each random term's smoothing parameter, if it has columns and is estimated."""
        if isinstance(objective, EliminatedObjective):
            self.parameterisations, first = list(objective.parameters.parameterisations), objective.bounds.n_weights
            relative = snapped_to_bounds(objective.parameters, trial.params, smoothed.hessian)[first : end - n_shapes]
            roots = relative * math.sqrt(dispersion)
            slopes = unit[first : end - n_shapes] * math.sqrt(dispersion) + np.outer(roots / 2, in_dispersion)
            slopes[relative == 0] = 0.0
        else:
            self.parameterisations, layout = [Triangular(np.eye(1), False)] * len(spec.random), spec.penalties
            roots, slopes = np.zeros(len(spec.random)), np.zeros((len(spec.random), len(unit)))
            for at, placed in enumerate(one for one in layout.placed if one.term.is_coded):
                given, place = (
                    layout.given[placed.weights.start],
                    int(np.isnan(layout.given[: placed.weights.start]).sum()),
                )
                self._places.append(place if math.isnan(given) else None)
                if not math.isnan(given):
                    roots[at] = min(np.sqrt(dispersion / given), 1e150)
                elif not held[place]:
                    roots[at] = math.sqrt(dispersion) * math.exp(-trial.params[place] / 2)
                    slopes[at] = roots[at] / 2 * (in_dispersion - unit[place]) * self._is_marginal
        own = [unit[place] * ~held[place] for place in range(end - n_shapes, end)]
        jacobian = np.vstack([slopes, *own, *[in_dispersion] * spec.family.estimates_dispersion])
        self.values = np.concatenate([roots, objective.family_at(trial.params).own_parameters(dispersion)])
        moved = smoothed.spread(np.asarray(jacobian.any(axis=0))) @ jacobian.T
        self.covariance = moved.T @ moved

    def values_at(self, params: Floats, dispersion: float) -> Floats:
        """At other parameters of the criterion."""
        objective, values = self._smoothed.objective, self.values.copy()
        own = objective.family_at(params).own_parameters(dispersion)
        count = len(values) - len(own)
        if isinstance(objective, EliminatedObjective):
            values[:count] = params[objective.bounds.n_weights :][:count] * math.sqrt(dispersion)
        for at, place in enumerate(self._places):
            if place is not None:
                values[at] = math.sqrt(dispersion) * math.exp(-params[place] / 2)
        return np.concatenate([values[:count], own])

    def has_likelihood(self, estimand: Estimands) -> bool:
        is_fixed = isinstance(estimand, Component) and bool(self._places) and self._places[estimand.place] is None
        return self._is_marginal and not is_fixed

    def profile(self, estimand: Component | Coordinate, posterior: Posterior) -> tuple[Likelihood, Estimands]:
        spec, objective, trial = self._spec, self._smoothed.objective, self._smoothed.trial
        if isinstance(estimand, Coordinate):
            place = estimand.place - spec.rank - len(self.values) + len(trial.params)
            return profile_of(objective, trial, Axis(place, estimand.scale, estimand.unit), float(trial.params[place]))
        if isinstance(objective, EliminatedObjective):
            parameterisations, own = estimand.as_coordinate(objective.parameters)
            reparameterised, params = objective.reparameterised(trial.params, parameterisations)
            if (start := reparameterised.at(params, replace(trial, params=params))) is None:
                raise ConvergenceError(f'The profile of {estimand.name} could not be started. Use method="wald".')
            axis = Axis(own.place, own.scale, own.unit, is_relative=estimand.kind == "sd")
            return profile_of(
                reparameterised, start, axis, float(params[own.place]) * self._dispersion ** (axis.is_relative / 2)
            )
        placed = [one for one in spec.penalties.placed if one.term.is_coded][estimand.place]
        # The unit is the SD at which the penalty is as strong as the data.
        ratio = float(posterior.gram.diagonal()[placed.columns].mean()) / self._dispersion
        weight = self._places[estimand.place]
        assert weight is not None
        axis = Axis(weight, Scale(low=0.0), 1 / math.sqrt(ratio) / placed.term.unit, log_unit=math.log(ratio))
        return profile_of(objective, trial, axis, float(self.values[estimand.place]) * math.sqrt(ratio))


class WithOthers(DerivedObjective):
    """An objective over the coefficients, and then independent parabolas for the other parameters."""

    def __init__(self, inner: Objective, centre: Floats, curvatures: Floats) -> None:
        super().__init__(inner)
        self.centre, self.curvatures, self.costly_curvature = centre, curvatures, False

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.objective.evaluate(params[: -len(self.centre)], curvature)
        gaps = self.centre - params[-len(self.centre) :]
        whole = None if information is None else linalg.block_diag(information, np.diag(self.curvatures))
        return Point(loss + float(self.curvatures @ gaps**2) / 2, np.append(score, self.curvatures * gaps), whole)

    def violated(self, params: Floats) -> Constraints | None:
        constraints = self.objective.violated(params[: -len(self.centre)])
        return constraints and Constraints(
            np.pad(constraints.normals, ((0, 0), (0, len(self.centre)))), constraints.limits
        )
