"""Finds the smoothing parameters.

A few rounds choose them for a quadratic model of the likelihood, at one pass over the rows a round (Gu 1992). That
lands near the optimum, and Newton steps on the exact criterion finish.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.errors import ConvergenceError
from linkwise.families.base import Family
from linkwise.fitting.glm import maximise_glm
from linkwise.fitting.newton import Solution
from linkwise.fitting.penalised import PenalisedSurface
from linkwise.fitting.separation import Recession
from linkwise.fitting.smoothing.descent import Trial, descend
from linkwise.fitting.smoothing.objectives import ExactObjective, WorkingObjective
from linkwise.fitting.starts import starting_points
from linkwise.fitting.surface import Point, Surface
from linkwise.linalg.block import Gram
from linkwise.linalg.cholesky import cholesky

_TOLERANCE = 1e-11
_ROUGH = 1e-3
_ROUNDS = 8
_SUSPICIOUS_VARIANCE = 1e6


@dataclass(frozen=True, eq=False)
class Smoothed:
    objective: ExactObjective
    trial: Trial
    path: list[tuple[Floats, float]]
    """The coefficients and half the deviance at the start, after each round, and at the end."""

    def spread(self, exact: Bools | None = None, prior: float = 0.0) -> Floats:
        """Rows whose cross-product is the covariance of the parameters, by the criterion's curvature plus `prior`.

        One that rests on a bound or at infinity has none. `exact` marks the only ones that need to be precise.
        """
        hessian = self._hessian if exact is None else self.objective.exact_hessian(self.trial, exact)
        moving = ~self.objective.bounds.hold(self.trial)
        sizes, vectors = np.linalg.eigh(hessian[np.ix_(moving, moving)])
        curved = sizes > 1e-10
        return np.asarray((vectors[:, curved] / np.sqrt(sizes[curved] + prior)).T @ np.eye(len(moving))[moving])

    @cached_property
    def _hessian(self) -> Floats:
        return self.objective.exact_hessian(self.trial)


class Separated(Exception):
    """The unpenalised columns fit some rows perfectly."""

    def __init__(self, recession: Recession) -> None:
        self.recession = recession


def smooth(objective: ExactObjective, preview: Store[Chunk] | None = None) -> Smoothed:
    """Raises Separated if some coefficients have no finite estimate."""
    start = None
    if preview is not None and not objective.plain.has_walls:
        start = _previewed(objective.on(preview))
    params, path = _approach(objective, *(start or _shaped_start(objective)))
    solution = objective.solve(params, *(coefficients for coefficients, _ in path[:-3:-1]))
    if solution is None:
        raise _impossible(objective)
    _check_existence(objective, solution)
    trial, converged = objective.assess(params, solution), False
    if trial is not None:
        trial, converged = descend(objective, trial, _TOLERANCE)
    if trial is None or not converged:
        raise _failure(objective)
    return Smoothed(objective, trial, [*path[:-1], (trial.coefficients, trial.loss)])


def _previewed(few: ExactObjective) -> tuple[Floats, Floats] | None:
    """A start from some of the rows. A smoothing parameter is a prior's precision, so it carries over as it is."""
    try:
        params, path = _approach(few, *_shaped_start(few))
    except ConvergenceError:
        return None
    coefficients = path[-1][0]
    if few.family.shape and (solution := few.solve(params, coefficients)) and (trial := few.assess(params, solution)):
        trial = descend(few, trial, _ROUGH, iterations=20)[0]
        params, coefficients = trial.params, trial.coefficients
    return params, coefficients


def _shaped_start(objective: ExactObjective) -> tuple[Floats, Floats]:
    """`_start`, for a family with a shape at the one that the residuals of a rough fit suggest."""
    family = objective.family
    if family.shape:
        coefficients = _approach(objective, *_start(objective, family))[1][-2:][0][0]
        moments = objective.chunks.total(partial(_shape_moments, family, coefficients))
        family = family.with_shape(family.starting_shape(moments))
    return _start(objective, family)


def _shape_moments(family: Family, coefficients: Floats, chunk: Chunk) -> Floats:
    return family.shape_moments(chunk.response, family.link.inverse(chunk.eta(coefficients)))


def _start(objective: ExactObjective, family: Family) -> tuple[Floats, Floats]:
    """Parameters at which each penalty is about as strong as the data, and coefficients to go with them."""
    criterion, penalties = objective.criterion, objective.criterion.penalties
    gram = objective.chunks.total(partial(_rough_information, family, objective.plain.mean_response))
    diagonal = gram.matrix().diagonal()
    acts = (penalties.free > 0) & (diagonal > 0)
    ratios = np.log(diagonal / np.where(acts, penalties.free, 1.0), where=acts, out=np.zeros(acts.shape))
    log_weights = ratios.sum(axis=1) / np.maximum(acts.sum(axis=1), 1)
    params = np.concatenate([log_weights, family.shape, [0.0] * criterion.has_dispersion_parameter])
    surface = objective.surface_at(params)
    for coefficients in starting_points(surface, objective.penalty_at(params)):
        if family.canonical or math.isfinite(surface.evaluate(coefficients, None).loss):
            return params, coefficients
    raise _impossible(objective)


def _rough_information(family: Family, typical: float, chunk: Chunk) -> Gram:
    """As if every mean were the typical one."""
    eta = np.full(chunk.x.n_rows, float(family.link(typical)))
    weight = family.terms(chunk.response, eta, "expected").weight
    assert weight is not None
    return chunk.x.gram(weight if 0 < weight.sum() < math.inf else None)


def _approach(
    objective: ExactObjective, params: Floats, coefficients: Floats
) -> tuple[Floats, list[tuple[Floats, float]]]:
    """Parameters near the optimum, and the coefficients on the way, of which the last are not yet checked."""
    criterion, surface = objective.criterion, objective.surface_at(params)
    count, params = len(criterion.penalties.free), params.copy()
    working = [*range(count), *[len(params) - 1] * criterion.has_dispersion_parameter]
    path: list[tuple[Floats, float]] = []
    ceiling, total = math.inf, criterion.penalties.weighted(params)[1]
    for _ in range(_ROUNDS):
        point = _evaluated(objective, surface, coefficients)
        if not point.loss + total @ coefficients**2 / 2 < ceiling:
            break
        path.append((coefficients, point.loss))
        if criterion.has_dispersion_parameter:
            size = point.loss + total @ coefficients**2 / 2 + criterion.least_loss
            params[-1] = math.log(2 * size / criterion.n_observations)
        model = WorkingObjective(criterion, coefficients, point)
        if (trial := model.at(params[working])) is None:
            break
        trial = descend(model, trial, _ROUGH, iterations=30)[0]
        params[working], total = trial.params, criterion.penalties.weighted(trial.params)[1]
        ceiling = point.loss + float(total @ coefficients**2) / 2
        assert point.information is not None
        change, coefficients = trial.coefficients - coefficients, trial.coefficients
        if surface.crossed_walls(coefficients) or change @ point.information @ change < 2 * surface.scale(point.loss):
            break
    if path and not surface.crossed_walls(coefficients) and math.isfinite(point.loss):
        return params, [*path, (coefficients, math.nan)]
    return params, [*path, (path[-1][0] if path else coefficients, math.nan)]


def _evaluated(objective: ExactObjective, surface: Surface, coefficients: Floats) -> Point:
    held = surface if objective.held is None else PenalisedSurface(surface, objective.held)
    return held.evaluate(coefficients, "expected")


def _check_existence(objective: ExactObjective, solution: Solution) -> None:
    """A penalised coefficient is always finite, so only the other columns can separate the rows."""
    free, surface = ~objective.criterion.penalties.penalised, objective.plain
    if objective.held is not None or not free.any() or not any(edge.separates for edge in surface.family.edges):
        return
    factor = cholesky(solution.information[np.ix_(free, free)]) if solution.converged else None
    if factor is not None and factor.inverse().diagonal().max() * surface.mass / surface.n_rows < _SUSPICIOUS_VARIANCE:
        return
    recession = maximise_glm(objective.chunks.transformed(partial(_only, free)), objective.family).recession
    if recession is not None:
        null, direction = np.zeros((len(free), recession.null.shape[1])), np.zeros(len(free))
        null[free], direction[free] = recession.null, recession.direction
        raise Separated(Recession(null, recession.cone, direction))


def _only(columns: Bools, chunk: Chunk) -> Chunk:
    return chunk.with_x(chunk.x.select(columns, np.zeros((chunk.x.n_rows, 0))))


def _impossible(objective: ExactObjective) -> ConvergenceError:
    family = objective.family
    return ConvergenceError(
        f"No coefficients give every row a mean that the {family.name} family allows under the {family.link} link. "
        "Add an intercept, or choose another link."
    )


def _failure(objective: ExactObjective) -> ConvergenceError:
    cause = "A smooth may be able to fit the response perfectly. Lower its k, or fix its sp."
    if objective.plain.has_walls:
        cause = (
            f"Under the {objective.family.link} link a fitted mean may be at the end of its range. Choose another link."
        )
    return ConvergenceError(f"The search for the smoothing parameters did not converge. {cause}")
