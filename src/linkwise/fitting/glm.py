"""Maximises a GLM's likelihood, whether the maximum is inside, on a boundary or at infinity."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.errors import ConvergenceError, OptionError
from linkwise.families.base import Family
from linkwise.fitting.firth import FirthSurface
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.newton import Solution, minimise
from linkwise.fitting.peaks import MOST_ROWS, is_concave
from linkwise.fitting.penalised import PenalisedSurface
from linkwise.fitting.separation import Recession, find_recession
from linkwise.fitting.starts import starting_points
from linkwise.fitting.surface import Surface
from linkwise.linalg.cholesky import cholesky, damped_cholesky

# In working units and per unit of weight. Where the solver stops under separation, a variance is above 1e12.
_SUSPICIOUS_VARIANCE = 1e6
_WIDE = 150


@dataclass(frozen=True, eq=False)
class Optimum:
    surface: Surface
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
    plain = GlmSurface(chunks, family, costly_curvature=(preview is not None or is_wide) and start is None)
    if is_wide:
        plain.patience = 0.3
    surface = FirthSurface(plain) if firth else plain
    if start is not None and (plain.crossed_walls(start) or not math.isfinite(plain.evaluate(start, None).loss)):
        raise OptionError(
            f"start= gives a mean that is impossible for the {family.name} family. Change it or leave it out."
        )
    best, failed = None, None
    for first, information in _starts(plain, preview, start):
        solution = minimise(surface, first, information=information)
        if not math.isfinite(solution.loss):
            continue
        covariance = _inverse_information(plain, solution)
        is_suspect = not firth and _may_recede(plain, solution, covariance)
        if is_suspect and (recession := find_recession(plain, solution.params)) is not None:
            found = _limiting_optimum(plain, solution, recession)
        elif solution.converged:
            found = _optimum(surface, plain, solution, covariance)
        else:
            failed = solution
            continue
        if best is None or _is_higher_peak(found, best):
            best = found
        if start is not None or preview is not None or is_concave(family) or plain.n_rows > 10 * MOST_ROWS:
            break
    if best is not None:
        for first in surface.other_starts(best.solution.params) if start is None else ():
            if (solution := minimise(surface, first, iterations=50)).converged:
                found = _optimum(surface, plain, solution, _inverse_information(plain, solution))
                best = found if _is_higher_peak(found, best) else best
        return best
    if failed is None:
        raise ConvergenceError(
            f"No coefficients give every row a mean that the {family.name} family allows under the {family.link} link. "
            "Add an intercept, or choose another link."
        )
    raise failed.failure()


def _is_higher_peak(found: Optimum, best: Optimum) -> bool:
    """A search that ran off along a flat direction has found no peak at all."""
    spread, usual = (np.trace(one.unscaled_covariance) for one in (found, best))
    is_peak = found.flat is None and spread < _SUSPICIOUS_VARIANCE * usual
    return bool(is_peak and found.solution.loss < best.solution.loss - 1e-9 * abs(best.solution.loss))


def _starts(
    surface: GlmSurface, preview: Store[Chunk] | None, start: Floats | None
) -> Iterator[tuple[Floats, Floats | None]]:
    """Each start to try, with a guess at the information if there is one."""
    if start is not None:
        yield start, None
    elif preview is not None and not surface.has_walls:
        few = GlmSurface(preview, surface.family)
        rough = minimise(few, next(starting_points(few)), tolerance=1e-2, iterations=12, final_information=False)
        factor = cholesky(rough.information) if rough.converged else None
        # A level that the preview all but missed would be a poor start.
        if factor is not None and (
            surface.family.mean_range[0] < 0 or factor.pivots().min() > 0.25 * few.scale(rough.loss)
        ):
            yield rough.params, rough.information * (surface.mass / few.mass)
    for params in starting_points(surface):
        yield params, None


def _inverse_information(surface: GlmSurface, solution: Solution) -> Floats | None:
    information: Floats | None = solution.information
    if solution.curvature != "expected":
        information = surface.evaluate(solution.params, "expected").information
    assert information is not None
    return None if (factor := cholesky(information)) is None else factor.inverse()


def _may_recede(surface: GlmSurface, solution: Solution, covariance: Floats | None) -> bool:
    low, high = surface.family.edges
    if not (low.separates or high.separates):
        return False
    if covariance is None or not solution.converged or len(solution.path) > 20:
        return True
    return not max(covariance.diagonal().tolist(), default=0.0) * surface.mass / surface.n_rows < _SUSPICIOUS_VARIANCE


def _optimum(surface: Surface, plain: GlmSurface, solution: Solution, covariance: Floats | None) -> Optimum:
    if solution.binding is None and covariance is not None:
        return Optimum(surface, solution, covariance, plain.chunks)
    # On a wall the expected information is infinite, so the observed one serves.
    information = plain.evaluate(solution.params, "observed").information
    assert information is not None
    sizes, vectors = np.linalg.eigh(information)
    curved = sizes > 1e-12 * sizes.max()
    covariance = (vectors[:, curved] / sizes[curved]) @ vectors[:, curved].T
    return Optimum(surface, solution, covariance, plain.chunks, flat=vectors[:, ~curved])


def _limiting_optimum(surface: GlmSurface, stopped: Solution, recession: Recession) -> Optimum:
    """Fits the rows that are not separated, with the directions that they cannot see held at zero."""
    family, null = surface.family, recession.null
    finite = GlmSurface(surface.chunks.transformed(recession.finite_part), family)
    unseen = null @ null.T
    start = stopped.params - unseen @ stopped.params
    if null.shape[1] == len(null):
        solution, inner = replace(stopped, params=start, converged=True, binding=None), None
        covariance = np.zeros_like(unseen)
    else:
        weight = float(stopped.information.diagonal().max())
        held = PenalisedSurface(finite, weight * unseen)
        solution = minimise(held, start, curvature=stopped.curvature).required()
        information = held.evaluate(solution.params, "expected").information
        assert information is not None
        inner = None if solution.binding is None else _optimum(held, finite, solution, None)
        covariance = (
            damped_cholesky(information).inverse() - unseen / weight if inner is None else inner.unscaled_covariance
        )
    reach = max(surface.chunks.map(lambda chunk: float(np.abs(chunk.eta(solution.params)).max(initial=0.0))))
    far = solution.params + (reach + min(abs(float(family.link(1e-17))), 1e9)) * recession.direction
    loss = finite.evaluate(solution.params, None).loss + surface.chunks.total(partial(_limit_loss, family, recession))
    path = [*stopped.path[:-1], (far, loss)]
    solution = replace(solution, params=far, loss=loss, path=path, information=stopped.information)
    return Optimum(surface, solution, covariance, finite.chunks, recession, None if inner is None else inner.flat)


def _limit_loss(family: Family, recession: Recession, chunk: Chunk) -> float:
    """Zero, unless a response lies beyond the edge that its mean goes to."""
    sides, total = recession.sides(chunk.x), 0.0
    for edge in family.edges:
        beyond = chunk.response.take((sides == edge.side) & (chunk.response.y != edge.mean))
        deviance = family.unit_deviance(beyond.y, np.full(len(beyond.y), edge.mean))
        total += 0.5 * float(deviance.sum() if beyond.mass is None else deviance @ beyond.mass)
    return total
