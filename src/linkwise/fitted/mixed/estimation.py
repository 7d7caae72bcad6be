"""Fits a mixed model from scratch or from a neighbouring fit, and gives its likelihood to profiles."""

from dataclasses import dataclass, replace

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.design import Design
from linkwise.errors import ConvergenceError
from linkwise.fitted.base import Likelihood
from linkwise.fitted.mixed.checks import refuse_undetermined
from linkwise.fitted.mixed.separated import Separation
from linkwise.fitting.glm import maximise_glm
from linkwise.fitting.mixed.charts import Chart
from linkwise.fitting.mixed.conditional import Conditional
from linkwise.fitting.mixed.optimum import MixedOptimum, enough_points, maximise_mixed
from linkwise.fitting.mixed.problem import Problem
from linkwise.fitting.mixed.starts import off_boundary, starting_point
from linkwise.fitting.mixed.surface import MixedSurface
from linkwise.fitting.newton import minimise
from linkwise.fitting.separation import Recession
from linkwise.linalg.cholesky import damped_cholesky


@dataclass(frozen=True)
class Method:
    reml: bool = False
    points: int | None = 1
    """None for as many as accuracy needs."""


@dataclass(frozen=True, eq=False)
class Estimate:
    problem: Problem
    optimum: MixedOptimum
    separation: Separation | None = None
    """If there is one, the other two are of its limiting model."""


def estimate(
    design: Design, problem: Problem, method: Method, start: Floats | None = None, near: MixedOptimum | None = None
) -> Estimate:
    """From `near`, which is the fit to another response, or else from `start` or the fit without random effects."""
    family, separation = design.family, None
    if near is not None and family.mean_range[0] < 0:
        return Estimate(problem, fit_from(near, problem, method))
    coefficients, recession = _without_random_effects(design, start)
    refuse_undetermined(problem, family, design.n_observations)
    if recession is not None:
        separation = Separation.of(recession, problem, family)
        problem, coefficients = separation.finite, separation.reduced(coefficients)
    elif near is not None:
        return Estimate(problem, fit_from(near, problem, method))
    problem = problem.centred(coefficients if Conditional(family).is_normal else None)
    return Estimate(problem, _fit_afresh(design, problem, method, coefficients), separation)


def _without_random_effects(design: Design, start: Floats | None) -> tuple[Floats, Recession | None]:
    if not design.rank:
        return np.zeros(0), None
    optimum = maximise_glm(design.chunks, design.family, preview=design.preview, start=start)
    return optimum.solution.params if start is None else start, optimum.recession


def _fit_afresh(design: Design, problem: Problem, method: Method, coefficients: Floats) -> MixedOptimum:
    try:
        parameters, params, mode = starting_point(problem, design.family, coefficients)
    except ArithmeticError:
        raise ConvergenceError(
            f"Under the {design.family.link} link the random effects push a mean out of its range. Choose another link."
        ) from None
    surface = MixedSurface(problem, parameters, method.points or 1, method.reml, mode)
    return maximise_mixed(surface, params, choose_points=method.points is None)


def fit_from(other: MixedOptimum, problem: Problem, method: Method) -> MixedOptimum:
    """In the same coordinates as `other`."""
    parameters, params = other.parameters.walled(other.params, walled=False)
    surface = MixedSurface(problem, parameters, method.points or 1, method.reml)
    return maximise_mixed(surface, off_boundary(parameters, params), choose_points=method.points is None)


def refined(problem: Problem, optimum: MixedOptimum) -> MixedOptimum:
    """With enough quadrature points for the larger variances that profiles visit."""
    surface, params = MixedSurface(problem, optimum.parameters, optimum.points, near=optimum.mode), optimum.params
    information = surface.evaluate(params, "expected").information
    assert information is not None
    at, covariance = optimum.parameters.n_fixed, damped_cholesky(information).inverse()
    spread = optimum.covariance if optimum.covariance[at, at] else covariance
    far = np.clip(params + 5 * spread[at] / np.sqrt(spread[at, at]), *optimum.parameters.bounds)
    finer = enough_points(surface, far, information) or surface
    if finer is surface:
        return optimum
    solution = minimise(finer, params, information=information, tolerance=1e-13, final_information=False).required()
    return replace(optimum, params=solution.params, loss=solution.loss, points=finer.points)


def likelihood_of(
    problem: Problem, optimum: MixedOptimum, charts: list[Chart] | None = None, reml: bool = False
) -> Likelihood:
    """A surface of its own each time, so that no answer depends on what was asked before."""
    parameters, params, covariance = optimum.parameters, optimum.params, optimum.covariance
    if charts is not None:
        parameters, params = parameters.recharted(params, charts)
    surface = MixedSurface(problem, parameters, optimum.points, reml, optimum.mode)
    if charts is not None or not covariance.diagonal().all():
        information = surface.evaluate(params, "expected").information
        assert information is not None
        covariance = damped_cholesky(information).inverse()
    return Likelihood(surface, params, optimum.loss, covariance)
