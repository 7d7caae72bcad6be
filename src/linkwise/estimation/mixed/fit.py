"""Fits a mixed model by its marginal or restricted likelihood, from scratch or from a neighbouring fit."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.frame import ModelFrame
from linkwise.errors import DataError
from linkwise.estimation.distributional.objective import DistributionalObjective
from linkwise.estimation.distributional.optimum import newton
from linkwise.estimation.glm import maximise_glm
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.mixed.identifiability import refuse_undetermined
from linkwise.estimation.mixed.objective import MixedObjective, Parameters
from linkwise.estimation.mixed.optimum import MixedOptimum, enough_points, maximise_mixed
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.mixed.starts import off_boundary, starting_point
from linkwise.estimation.newton import minimise
from linkwise.estimation.separation import Separated, Separation
from linkwise.estimation.starts import distributional_start, zero_shares
from linkwise.families.base import Family
from linkwise.linalg.cholesky import damped_cholesky


@dataclass(frozen=True)
class MixedMethod:
    reml: bool = False
    points: int | None = 1
    """None for as many as accuracy needs."""


@dataclass(frozen=True, eq=False)
class MixedFit:
    problem: Problem
    optimum: MixedOptimum
    separation: Separation | None = None
    """If there is one, the other two are of its limiting model."""

    def objective(self, parameters: Parameters | None = None, *, reml: bool = False) -> MixedObjective:
        optimum = self.optimum
        return MixedObjective(
            self.problem, parameters or optimum.parameters, optimum.points, reml, optimum.mode, self.separation
        )

    def by(self, method: MixedMethod, problem: Problem | None = None) -> MixedFit:
        """By another method, or for another response, in the same coordinates."""
        parameters, params = self.optimum.parameters.bounded(self.optimum.params, bounded=False)
        objective = MixedObjective(
            problem or self.problem, parameters, method.points or 1, method.reml, None, self.separation
        )
        optimum = maximise_mixed(objective, off_boundary(parameters, params), choose_points=method.points is None)
        return MixedFit(objective.problem, optimum, self.separation)

    def refined(self) -> MixedFit:
        """With enough quadrature points for the larger variances that profiles visit."""
        optimum, objective = self.optimum, self.objective()
        params, at = optimum.params, optimum.parameters.n_fixed
        information = objective.evaluate(params, "expected").information
        assert information is not None
        spread = optimum.covariance if optimum.covariance[at, at] else damped_cholesky(information).inverse()
        far = np.clip(params + 5 * spread[at] / np.sqrt(spread[at, at]), *optimum.parameters.bounds)
        if (finer := enough_points(objective, far, information) or objective) is objective:
            return self
        solution = minimise(finer, params, information=information, tolerance=1e-13, final_information=False).required()
        return replace(self, optimum=replace(optimum, params=solution.params, loss=solution.loss, points=finer.points))


def fit_mixed(
    frame: ModelFrame, problem: Problem, method: MixedMethod, start: Floats | None = None, near: MixedFit | None = None
) -> MixedFit:
    """From `near`, which is the fit to another response, or else from `start` or the fit without random effects."""
    family = frame.spec.family
    near = near if near is not None and near.separation is None else None
    if near is not None and (family.is_gaussian or problem.chunk.others):
        with suppress(Separated):
            return near.by(method, problem.centred(near.problem.origin))
        near = None
    family, coefficients, separation = _without_random_effects(frame, start)
    refuse_undetermined(problem, family, frame.n_observations)
    if near is not None and separation is None:
        return near.by(method, problem)
    problem = problem.centred(coefficients if problem.is_normal else None)
    while True:
        try:
            return _fit_afresh(problem, family, method, coefficients, separation)
        except Separated as found:
            separation, coefficients = found.separation, found.separation.far


def _without_random_effects(frame: ModelFrame, start: Floats | None) -> tuple[Family, Floats, Separation | None]:
    """A direction in which that fit of the mean alone improves for ever does the same with them (Geyer 2009)."""
    family, size = frame.spec.family, frame.chunks.items("A mixed model")[0].matrix.n_columns
    if not size:
        return family, np.zeros(0), None
    if family.base is not family:
        rows = frame.preview or frame.chunks
        if start is None:
            start = distributional_start(GlmObjective(rows, family), np.mean(zero_shares(family)).item())
        # A few steps only, so that a zero part that would vanish without the random effects can still come back.
        params = newton(
            DistributionalObjective(rows, family, size), np.concatenate([start, family.shape]), iterations=4
        ).params
        return family.with_shape(params[size:]), params[:size], None
    optimum = maximise_glm(frame.chunks, family, preview=frame.preview, start=start)
    if optimum.recession is None:
        return family, optimum.solution.params if start is None else start, None
    if not GlmObjective(optimum.chunks, family).n_rows:
        raise DataError(
            "Separation: the fixed effects fit every row perfectly, and leave none for the random effects. "
            "Use lw.glm, which gives one-sided limits."
        )
    return family, optimum.solution.params, Separation.along(optimum.recession, optimum.solution.params)


def _fit_afresh(
    problem: Problem, family: Family, method: MixedMethod, coefficients: Floats, separation: Separation | None
) -> MixedFit:
    if separation is not None:
        problem, coefficients = (
            replace(problem, chunk=separation.limiting(problem.chunk)),
            coefficients - separation.centre,
        )
    parameters, params, mode = starting_point(problem, family, coefficients)
    objective = MixedObjective(problem, parameters, method.points or 1, method.reml, mode, separation)
    return MixedFit(problem, maximise_mixed(objective, params, choose_points=method.points is None), separation)
