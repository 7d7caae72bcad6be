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
from linkwise.design.frame import ModelFrame
from linkwise.errors import ConvergenceError, DataError, MethodError, listing
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.mixed.identifiability import refuse_undetermined
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.newton import Solution
from linkwise.estimation.objective import Objective, Point
from linkwise.estimation.penalised import PenalisedObjective
from linkwise.estimation.separation import Separated, Separation
from linkwise.estimation.smoothing.criteria import Criterion, Marginal, Penalties, PredictionError
from linkwise.estimation.smoothing.descent import Trial, descend
from linkwise.estimation.smoothing.eliminated import EliminatedObjective, with_random_effects
from linkwise.estimation.smoothing.objectives import ExactObjective, WorkingObjective
from linkwise.estimation.starts import (
    distributional_start,
    impossible_means,
    moment_family,
    rough_information,
    starting_points,
    zero_shares,
)
from linkwise.families.base import Family
from linkwise.families.response import weighted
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
        hessian = (
            self.hessian
            if exact is None or isinstance(self.objective, EliminatedObjective)
            else self.objective.exact_hessian(self.trial, exact)
        )
        moving = ~self.objective.bounds.hold(self.trial)
        sizes, vectors = np.linalg.eigh(hessian[np.ix_(moving, moving)])
        curved = sizes > 1e-10
        roots: Floats = np.sqrt(sizes[curved] + prior)
        return np.asarray((vectors[:, curved] / roots).T @ np.eye(len(moving))[moving])

    @cached_property
    def hessian(self) -> Floats:
        return self.objective.exact_hessian(self.trial)


@dataclass(frozen=True)
class SmoothingMethod:
    name: str = "REML"
    gamma: float = 1.0


def fit_smooths(frame: ModelFrame, method: SmoothingMethod) -> Smoothed:
    """Under separation, the fit is that of the limiting model."""
    spec, separation, problem = frame.spec, None, None
    criterion, whole = _criterion(frame, method), GlmObjective(frame.chunks, spec.family)
    if spec.eliminates:
        problem = Problem.of(spec.random, frame.whole("This"), spec.family)
        refuse_undetermined(problem, spec.family, frame.n_observations)
    while True:
        try:
            return _smooth(ExactObjective(criterion, whole, separation), None if separation else frame.preview, problem)
        except Separated as found:
            _refuse_unfittable(frame, separation := found.separation)


def _criterion(frame: ModelFrame, method: SmoothingMethod) -> Criterion:
    spec, family, layout = frame.spec, frame.spec.family, frame.spec.penalties
    is_free = np.isnan(layout.given)
    penalties = Penalties(layout.diagonals[is_free], layout.given[~is_free] @ layout.diagonals[~is_free])
    least = frame.chunks.total(partial(_rounding, family)) if family.estimates_dispersion else 0.0
    common = penalties, frame.n_observations, family.estimates_dispersion, method.gamma, least
    if method.name != "GCV":
        integrated = np.full(spec.rank, method.name == "REML")
        # Under a flat prior, the integral over a coefficient whose likelihood levels off at infinity has no value.
        for span, is_unbounded in zip(spec.spans[1:], family.unbounded, strict=True):
            integrated[span] &= not is_unbounded
        return Marginal(*common, integrated | penalties.penalised)
    if family.base is not family:
        raise MethodError('GCV measures errors in the mean alone, so it cannot choose the rest. Use method="REML".')
    if family.shape:
        name = family.shape_names[0]
        raise MethodError(f'GCV cannot estimate the family\'s {name}. Use method="REML", or fix {name} in the family.')
    return PredictionError(*common)


def _rounding(family: Family, chunk: Chunk) -> float:
    """A loss too small to tell from an exact fit."""
    y = chunk.response.y
    relative = y * y / family.variance(np.minimum(y, family.mean_range[1] / 2))
    share = 1e-26 if family.is_gaussian else 1e-13
    return share * float(weighted(np.nan_to_num(relative), chunk.response.mass).sum()) or 1e-200


def _refuse_unfittable(frame: ModelFrame, separation: Separation) -> None:
    spec, recession = frame.spec, separation.recession
    if recession is None:
        return
    moves = np.abs(recession.null[spec.spans[0]]).max(axis=1, initial=0.0) > 1e-7
    if any(moves[placed.columns].any() for placed in spec.penalties.placed if not placed.predictor):
        layout, columns = spec.mean.layout, spec.mean.coordinates.columns[moves]
        terms = [layout.term_labels[place] for place in np.unique(layout.terms[columns]) if place >= 0]
        raise DataError(
            f"Separation: straight lines in {listing(terms)} fit some rows perfectly, so a smooth has no finite "
            "estimate. Leave out the term or level that separates them, or use lw.glm, which gives one-sided limits."
        )
    if not frame.chunks.total(lambda chunk: int((np.atleast_2d(recession.sides(chunk))[0] == 0).sum())):
        raise DataError(
            "Separation: the parametric terms fit every row perfectly, and leave none for the smooths. "
            "Use lw.glm, which gives one-sided limits."
        )


def _smooth(objective: ExactObjective, preview: Store[Chunk] | None, problem: Problem | None) -> Smoothed:
    """Raises Separated if some coefficients have no finite estimate."""
    start, family = None, objective.family
    if preview is not None and not objective.plain.is_constrained:
        start = _previewed(objective.on(preview))
    params, path = _approach(objective, *(start or _shaped_start(objective)))
    starts = [coefficients for coefficients, _ in path[:-3:-1]]
    if problem is not None:
        objective, params = with_random_effects(objective, problem, params, starts[-1])
    if (solution := objective.solve(params, *starts)) is None:
        raise impossible_means(family)
    _check_existence(objective, params, solution)
    trial, converged = objective.assess(params, solution), False
    if trial is not None:
        trial, converged = descend(objective, trial, _TOLERANCE)
    if family.base is not family:
        objective.check_finite(*((params, solution.params) if trial is None else (trial.params, trial.coefficients)))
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
    if family.shape and family.base is family:
        family = moment_family(objective.chunks, family, _approach(objective, *_start(objective, family))[1][-2:][0][0])
    return _start(objective, family)


def _start(objective: ExactObjective, family: Family) -> tuple[Floats, Floats]:
    """Parameters at which each penalty is about as strong as the data, and coefficients to go with them."""
    criterion, penalties, inner = objective.criterion, objective.criterion.penalties, objective.plain
    if family.base is family:
        inner = inner if family is inner.family else GlmObjective(objective.chunks, family)
        start, diagonal = None, rough_information(inner)
    else:
        start = distributional_start(objective.whole, np.mean(zero_shares(family)).item(), penalties.penalised)
        start = start if objective.separation is None else start - objective.separation.pinning @ start
        diagonal = np.diag(np.asarray(inner.evaluate(start, "expected").information))
    acts = (penalties.free > 0) & (diagonal > 0)
    ratios = np.log(diagonal / np.where(acts, penalties.free, 1.0), where=acts, out=np.zeros(acts.shape))
    log_weights = ratios.sum(axis=1) / np.maximum(acts.sum(axis=1), 1)
    params = np.concatenate([log_weights, family.shape, [0.0] * criterion.has_dispersion_parameter])
    for coefficients in starting_points(inner, objective.penalty_at(params)) if start is None else [start]:
        if family.canonical or math.isfinite(inner.evaluate(coefficients, None).loss):
            return params, coefficients
    raise impossible_means(family)


def _approach(
    objective: ExactObjective, params: Floats, coefficients: Floats
) -> tuple[Floats, list[tuple[Floats, float]]]:
    """Parameters near the optimum, and the coefficients on the way, of which the last are not yet checked."""
    criterion, inner = objective.criterion, objective.inner_at(params)
    count, params = len(criterion.penalties.free), params.copy()
    working = [*range(count), *[len(params) - 1] * criterion.has_dispersion_parameter]
    path: list[tuple[Floats, float]] = []
    ceiling, total = math.inf, criterion.penalties.weighted(params)[1]
    for _ in range(_ROUNDS):
        point = _evaluated(objective, inner, coefficients)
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
        if inner.violated(coefficients) or change @ point.information @ change < 2 * inner.scale(point.loss):
            break
    if path and not inner.violated(coefficients) and math.isfinite(point.loss):
        return params, [*path, (coefficients, math.nan)]
    return params, [*path, (path[-1][0] if path else coefficients, math.nan)]


def _evaluated(objective: ExactObjective, inner: Objective, coefficients: Floats) -> Point:
    held = inner if objective.held is None else PenalisedObjective(inner, objective.held)
    return held.evaluate(coefficients, "expected")


def _check_existence(objective: ExactObjective, params: Floats, solution: Solution) -> None:
    """Of the mean's coefficients. Whether the others are finite depends on the smoothness, so that waits."""
    inner, size = objective.plain, len(solution.params)
    free = ~objective.criterion.penalties.penalised
    free[size if inner.family.base is inner.family else inner.spans[0].stop :] = False
    if not free.any() or not any(edge.separates for edge in inner.family.edges):
        return
    factor = cholesky(solution.information[np.ix_(free, free)]) if solution.converged else None
    if factor is None or factor.inverse().diagonal().max() * inner.mass / inner.n_rows >= _SUSPICIOUS_VARIANCE:
        objective.check_finite(params, solution.params)


def _failure(objective: ExactObjective) -> ConvergenceError:
    cause = "A smooth may be able to fit the response perfectly. Lower its k, or fix its sp."
    if objective.plain.is_constrained:
        cause = (
            f"Under the {objective.family.link} link a fitted mean may be at the end of its range. Choose another link."
        )
    return ConvergenceError(f"The search for the smoothing parameters did not converge. {cause}")
