"""Maximises the marginal likelihood, with as many quadrature points as its accuracy needs."""

import math
from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import MemoryStore
from linkwise.errors import ConvergenceError, DataError, listing
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.mixed.modes import Mode
from linkwise.estimation.mixed.objective import MixedObjective, Parameters
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.newton import Solution, minimise
from linkwise.estimation.separation import Separation, refuse_further
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.linalg.quadratic import upper_root

LADDER = (5, 7, 11, 15, 21, 31, 45, 65, 95, 141, 211, 301)
_TOLERANCE = 1e-13
_FLAT = 1e-5
_FEW_ROWS = 2000
_RUNAWAY = (
    "The groups and the predictors all but determine the response, so the random effects' variance is too large to "
    "estimate and may be infinite. Use fewer terms, or summarise each group in one row and use lw.glm."
)


@dataclass(frozen=True, eq=False)
class MixedOptimum:
    parameters: Parameters
    """In bounded parameterisations."""
    params: Floats
    loss: float
    covariance: Floats
    """A parameter on its boundary counts as known."""
    points: int
    mode: Mode
    path: list[tuple[Floats, float]]


def maximise_mixed(objective: MixedObjective, start: Floats, *, choose_points: bool = False) -> MixedOptimum:
    """The coordinates must not be bounded. With `choose_points` it is Laplace's, and quadrature takes over."""
    objective, solution = (
        _with_enough_points(objective, start) if choose_points else (objective, _minimum(objective, start))
    )
    path = solution.path
    for _ in range(4):
        hessian = objective.evaluate(solution.params, "observed").information
        assert hessian is not None
        params = snapped_to_bounds(objective.parameters, solution.params, hessian)
        lower, upper = objective.parameters.bounds
        free = (params > lower) & (params < upper)
        covariance, escape = _inverse(objective, params, hessian, free)
        if escape is None:
            break
        solution = _minimum(objective, np.clip(params + escape, lower, upper))
        path = path + solution.path
    else:
        raise _failure(objective)
    _refuse_runaway(objective.parameters, params)
    found = objective.at(params)
    parameters, bounded = objective.parameters.bounded(params, bounded=True)
    slopes = np.ones(len(params))
    for parameterisation, span in zip(parameters.parameterisations, parameters.spans, strict=True):
        # Changing the parameterisation makes the diagonal positive, which may flip a whole column.
        signs = np.where(params[span][np.equal(*parameterisation.entries)] < 0, -1.0, 1.0)[parameterisation.entries[1]]
        slopes[span] = np.where(parameterisation.squared, 2 * params[span], signs)
    covariance *= np.outer(slopes, slopes)
    return MixedOptimum(parameters, bounded, found.point.loss, covariance, objective.points, found.working.mode, path)


def _minimum(objective: MixedObjective, start: Floats, information: Floats | None = None) -> Solution:
    solution = minimise(
        objective, start, information=information, tolerance=_TOLERANCE, iterations=300, final_information=False
    )
    if objective.problem.chunk.others and math.isfinite(solution.loss):
        check_finite(
            objective.problem,
            objective.at(solution.params).working.mode,
            solution.params[: objective.parameters.n_fixed],
            objective.separation,
        )
    if not solution.converged:
        raise _failure(objective)
    return solution


def check_finite(
    problem: Problem, mode: Mode, coefficients: Floats, known: Separation | None, free: Bools | None = None
) -> None:
    """Raises Separated if more is infinite than is `known`. Whether a zero part vanishes depends on the effects."""
    chunk = problem.given(mode.effects)
    if known is not None:
        chunk, coefficients = chunk.shifted(-chunk.matrix.times(known.centre)), coefficients + known.centre
    refuse_further(GlmObjective(MemoryStore([chunk]), mode.conditional.family), coefficients, known, free)


def _failure(objective: MixedObjective) -> ConvergenceError:
    family = objective.parameters.family
    if family.constraints:
        return ConvergenceError(
            f"The mixed model did not converge. Under the {family.link} link a random effect can push a mean out of "
            f'its range. Use link="{"logit" if math.isfinite(family.mean_range[1]) else "log"}".'
        )
    return ConvergenceError(
        "The mixed model did not converge, and may have no finite optimum: that happens when the predictors and the "
        "groups together determine the response. Use fewer terms or simpler random effects."
    )


def _with_enough_points(laplace: MixedObjective, start: Floats) -> tuple[MixedObjective, Solution]:
    rough = minimise(laplace, start, tolerance=1e-2, iterations=4, final_information=False)
    params, information = rough.params, rough.information
    objective, solution = laplace.with_points(15 if laplace.problem.chunk.x.n_rows < _FEW_ROWS else LADDER[0]), None
    while (enough := enough_points(objective, params, information)) is not None:
        if solution is not None and enough is objective:
            return objective, solution
        objective, solution = enough, _minimum(enough, params, information)
        params, information = solution.params, solution.information
    if laplace.parameters.family.constraints:
        # The integrand is cut off where the mean leaves its range, so no rule settles.
        return laplace, _minimum(laplace, rough.params)
    raise ConvergenceError(_RUNAWAY)


def enough_points(
    objective: MixedObjective, params: Floats, information: Floats, tolerance: float = 1e-4
) -> MixedObjective | None:
    """The first rule from this one on whose log-likelihood and estimates (in standard errors) the next confirms."""
    point, factor, gap = objective.evaluate(params, None), damped_cholesky(information), math.inf
    for points in (points for points in LADDER if points > objective.points):
        finer = objective.with_points(points)
        better = finer.evaluate(params, None)
        change = better.score - point.score
        gap = max(
            abs(better.loss - point.loss) / (1 + 1e-4 * abs(better.loss)), math.sqrt(abs(change @ factor.solve(change)))
        )
        if gap <= tolerance:
            return objective
        objective, point = finer, better
    return objective if gap < 1e-2 else None


def _refuse_runaway(parameters: Parameters, params: Floats) -> None:
    """Where the likelihood of a binary response rises for ever, Laplace's approximation still has a maximum."""
    if parameters.family.has_trials:
        low, high = parameters.family.link([0.001, 0.999])
        if math.sqrt(sum(np.square(root).sum() for root in parameters.exact_roots(params))) > 1.5 * abs(high - low):
            raise ConvergenceError(_RUNAWAY)


def snapped_to_bounds(parameters: Parameters, params: Floats, hessian: Floats) -> Floats:
    """Makes exactly zero each column of a root that the likelihood cannot tell from zero."""
    snapped, lost = params.copy(), params * params * (np.abs(hessian.diagonal()) + _FLAT) < 1e-9
    for parameterisation, span in zip(parameters.parameterisations, parameters.spans, strict=True):
        rows, columns = parameterisation.entries
        snapped[span] = np.where(lost[span] & lost[span][rows == columns][columns], 0.0, params[span])
    lower, upper = parameters.bounds
    return np.where(snapped < lower + 1e-12, lower, np.where(snapped > upper - 1e-12, upper, snapped))


def _inverse(objective: MixedObjective, params: Floats, hessian: Floats, free: Bools) -> tuple[Floats, Floats | None]:
    """The covariance and, if this is only a saddle, a step downhill."""
    first, at = objective.parameters.n_fixed, np.flatnonzero(free)
    rest = at[first:]
    root = np.linalg.inv(upper_root(hessian[:first, :first])) if first else np.zeros((0, 0))
    fixed = root @ root.T
    follow = -fixed @ hessian[:first, rest]
    profiled = hessian[np.ix_(rest, rest)] + hessian[rest, :first] @ follow
    sizes = np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1 / (1 + params * params)))[rest]
    values, vectors = np.linalg.eigh(profiled / np.outer(sizes, sizes))
    ways = np.zeros((len(rest), len(params)))
    ways[:, rest] = vectors.T / sizes
    ways[:, :first] = ways[:, rest] @ follow.T
    for way in ways[np.abs(values) <= _FLAT]:
        _refuse_unidentified(objective, params, way)
    curved = ways[values > _FLAT] / np.sqrt(values[values > _FLAT])[:, None]
    covariance = curved.T @ curved
    covariance[:first, :first] += fixed
    if objective.problem.is_normal:
        # The expected information, as in generalized least squares, has no cross terms.
        size = objective.problem.chunk.x.n_columns
        gls = fixed if size == first else np.linalg.inv(objective.at(params).working.fixed_information[:size, :size])
        covariance[:size], covariance[:, :size] = 0.0, 0.0
        covariance[:size, :size] = gls
    return covariance, 0.3 * ways[0] if values[0] < -_FLAT else None


def _refuse_unidentified(objective: MixedObjective, params: Floats, way: Floats) -> None:
    """A flat direction is harmless only if it merely rotates a root."""
    parameters, named = objective.parameters, []
    reach = np.abs(way[parameters.n_fixed :]).max()
    each = zip(
        objective.problem.terms, parameters.parameterisations, parameters.spans, parameters.changes(params), strict=True
    )
    for term, parameterisation, span, changes in each:
        change = np.abs(np.tensordot(way[span], changes, 1)).max() / np.abs(parameterisation.basis).max() ** 2
        if change > 1e-3 * reach * np.abs(params[span]).max() and np.abs(params[span]).max() > 0:
            named.append(term.label)
    if named:
        raise DataError(
            f"These data cannot determine the variances of {listing(dict.fromkeys(named))}: other values fit "
            "as well. That happens when a grouping factor is also a fixed effect or repeats another, when a slope's "
            "variable does not vary within groups, or when groups have too few rows. Remove or simplify that term."
        )
