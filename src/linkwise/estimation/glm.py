"""Maximises a GLM's likelihood, whether the maximum is inside, on a boundary or at infinity."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.errors import OptionError
from linkwise.estimation.firth import FirthObjective
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.newton import Solution, minimise
from linkwise.estimation.objective import Objective
from linkwise.estimation.peaks import MOST_ROWS, is_concave
from linkwise.estimation.penalised import PenalisedObjective
from linkwise.estimation.separation import Recession, distance_to_limit, find_separation
from linkwise.estimation.starts import impossible_means, starting_points
from linkwise.families.base import Family
from linkwise.linalg.cholesky import cholesky, damped_cholesky

# In working units and per unit of weight. Where the solver stops under separation, a variance is above 1e12.
_SUSPICIOUS_VARIANCE = 1e6
_WIDE = 150


@dataclass(frozen=True, eq=False)
class Optimum:
    objective: Objective
    """What was minimised, over all the rows."""
    solution: Solution
    """Under separation its parameters are so far along the recession that the separated rows fit to rounding."""
    unscaled_covariance: Floats
    chunks: Store[Chunk]
    """The rows whose linear predictor is finite."""
    recession: Recession | None = None
    flat: Floats | None = None
    """At a boundary, the directions (in columns) along which the likelihood has no curvature."""


def maximise_glm(
    chunks: Store[Chunk],
    family: Family,
    *,
    preview: Store[Chunk] | None = None,
    start: Floats | None = None,
    firth: bool = False,
    n_dense: int = 0,
) -> Optimum:
    """`n_dense` is the number of dense columns. With many, an information matrix costs many passes for the score."""
    is_wide = n_dense >= _WIDE
    plain = GlmObjective(chunks, family, costly_curvature=(preview is not None or is_wide) and start is None)
    if is_wide:
        plain.patience = 0.3
    objective = FirthObjective(plain) if firth else plain
    if start is not None and (plain.violated(start) or not math.isfinite(plain.evaluate(start, None).loss)):
        raise OptionError(
            f"start= gives a mean that is impossible for the {family.name} family. Change it or leave it out."
        )
    best, failed = None, None
    for first, information in _starts(plain, preview, start):
        solution = minimise(objective, first, information=information)
        if not math.isfinite(solution.loss):
            continue
        covariance = _inverse_information(plain, solution)
        is_suspect = not firth and _may_recede(plain, solution, covariance)
        if is_suspect and (separation := find_separation(plain, solution.params)) and separation.recession:
            found = _limiting_optimum(plain, solution, separation.recession)
        elif solution.converged:
            found = _optimum(objective, plain, solution, covariance)
        else:
            failed = solution
            continue
        if best is None or _is_higher_peak(found, best):
            best = found
        if start is not None or preview is not None or is_concave(family) or plain.n_rows > 10 * MOST_ROWS:
            break
    if best is not None:
        for first in objective.other_starts(best.solution.params) if start is None else ():
            if (solution := minimise(objective, first, iterations=50)).converged:
                found = _optimum(objective, plain, solution, _inverse_information(plain, solution))
                best = found if _is_higher_peak(found, best) else best
        return best
    if failed is None:
        raise impossible_means(family)
    raise failed.failure()


def _is_higher_peak(found: Optimum, best: Optimum) -> bool:
    """A search that ran off along a flat direction has found no peak at all."""
    spread, usual = (np.trace(one.unscaled_covariance) for one in (found, best))
    is_peak = found.flat is None and spread < _SUSPICIOUS_VARIANCE * usual
    return bool(is_peak and found.solution.loss < best.solution.loss - 1e-9 * abs(best.solution.loss))


def _starts(
    objective: GlmObjective, preview: Store[Chunk] | None, start: Floats | None
) -> Iterator[tuple[Floats, Floats | None]]:
    """Each start to try, with a guess at the information if there is one."""
    if start is not None:
        yield start, None
    elif preview is not None and not objective.is_constrained:
        few = GlmObjective(preview, objective.family)
        rough = minimise(few, next(starting_points(few)), tolerance=1e-2, iterations=12, final_information=False)
        factor = cholesky(rough.information) if rough.converged else None
        # A level that the preview all but missed would be a poor start.
        if factor is not None and (
            objective.family.is_gaussian or factor.pivots().min() > 0.25 * few.scale(rough.loss)
        ):
            yield rough.params, rough.information * (objective.mass / few.mass)
    for params in starting_points(objective):
        yield params, None


def _inverse_information(objective: GlmObjective, solution: Solution) -> Floats | None:
    information: Floats | None = solution.information
    if solution.curvature != "expected":
        information = objective.evaluate(solution.params, "expected").information
    assert information is not None
    return None if (factor := cholesky(information)) is None else factor.inverse_operator()


def _may_recede(objective: GlmObjective, solution: Solution, covariance: Floats | None) -> bool:
    low, high = objective.family.edges
    if not (low.separates or high.separates):
        return False
    if covariance is None or not solution.converged or len(solution.path) > 20:
        return True
    return (
        not max(covariance.diagonal().tolist(), default=0.0) * objective.mass / objective.n_rows < _SUSPICIOUS_VARIANCE
    )


def _optimum(objective: Objective, plain: GlmObjective, solution: Solution, covariance: Floats | None) -> Optimum:
    if solution.binding is None and covariance is not None:
        return Optimum(objective, solution, covariance, plain.chunks)
    # On a constraint the expected information is infinite, so the observed one serves.
    information = plain.evaluate(solution.params, "observed").information
    assert information is not None
    sizes, vectors = np.linalg.eigh(information)
    curved = sizes > 1e-12 * sizes.max()
    covariance = (vectors[:, curved] / sizes[curved]) @ vectors[:, curved].T
    return Optimum(objective, solution, covariance, plain.chunks, flat=vectors[:, ~curved])


def _limiting_optimum(objective: GlmObjective, stopped: Solution, recession: Recession) -> Optimum:
    """Fits the rows that are not separated, with the directions that they cannot see held at zero."""
    family, null = objective.family, recession.null
    finite = GlmObjective(objective.chunks.transformed(recession.finite_part), family)
    unseen = null @ null.T
    start = stopped.params - unseen @ stopped.params
    if null.shape[1] == len(null):
        solution, inner = replace(stopped, params=start, converged=True, binding=None), None
        covariance = np.zeros_like(unseen)
    else:
        weight = float(stopped.information.diagonal().max())
        held = PenalisedObjective(finite, weight * unseen)
        solution = minimise(held, start, curvature=stopped.curvature).required()
        information = held.evaluate(solution.params, "expected").information
        assert information is not None
        inner = None if solution.binding is None else _optimum(held, finite, solution, None)
        covariance = (
            damped_cholesky(information).inverse() - unseen / weight if inner is None else inner.unscaled_covariance
        )
    reach = max(objective.chunks.map(lambda chunk: float(np.abs(chunk.eta(solution.params)).max(initial=0.0))))
    far = solution.params + (reach + distance_to_limit(family)) * recession.direction
    loss = finite.evaluate(solution.params, None).loss + objective.chunks.total(partial(_limit_loss, family, recession))
    path = [*stopped.path[:-1], (far, loss)]
    solution = replace(solution, params=far, loss=loss, path=path, information=stopped.information)
    return Optimum(objective, solution, covariance, finite.chunks, recession, None if inner is None else inner.flat)


def _limit_loss(family: Family, recession: Recession, chunk: Chunk) -> float:
    """Zero, unless a response lies beyond the edge that its mean goes to."""
    sides, total = recession.sides(chunk), 0.0
    for edge in family.edges:
        beyond = chunk.response.take((sides == edge.side) & (chunk.response.y != edge.mean))
        deviance = family.unit_deviance(beyond.y, np.full(len(beyond.y), edge.mean))
        total += 0.5 * float(deviance.sum() if beyond.mass is None else deviance @ beyond.mass)
    return total
