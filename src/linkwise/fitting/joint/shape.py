"""Maximises a likelihood over the coefficients and the family's own parameters at once."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.errors import ConvergenceError
from linkwise.families.base import Family
from linkwise.fitting.glm import maximise_glm
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.joint.surface import JointSurface, RowModel
from linkwise.fitting.newton import Solution, minimise
from linkwise.fitting.separation import Recession
from linkwise.linalg.block import Block
from linkwise.linalg.cholesky import cholesky
from linkwise.linalg.quadratic import split_space

# An estimate that is running off to infinity takes over thirty steps.
_QUICK_STEPS = 14


@dataclass(frozen=True, eq=False)
class JointOptimum:
    solution: Solution
    covariance: Floats
    """It is zero for what is infinite or on a bound."""
    chunks: Store[Chunk]
    """The rows that the likelihood depends on."""
    at_bound: Bools
    recession: Recession | None = None
    flat: Floats | None = None
    """The directions, in columns, in which the likelihood has no curvature."""


def maximise_shape(
    rows: RowModel, chunks: Store[Chunk], preview: Store[Chunk] | None = None, start: Floats | None = None
) -> JointOptimum:
    """A fit at a fixed shape comes first: whether the coefficients are finite does not depend on the shape."""
    if preview is not None and start is None:
        try:
            rough = maximise_shape(rows, preview)
        except ConvergenceError:
            pass
        else:
            if (found := from_rough(rows, chunks, rough)) is not None:
                return found
    pilot = maximise_glm(chunks, rows.family, preview=preview, start=start)
    coefficients, finite = pilot.solution.params, pilot.chunks
    first = np.concatenate([coefficients, _starting_shape(rows.family, finite, pilot.solution)])
    held = np.zeros((0, len(first)))
    if pilot.recession is not None:
        held = np.pad(pilot.recession.null.T, ((0, 0), (0, len(first) - len(coefficients))))
    solution = newton(rows, finite, first, held)
    if not solution.converged:
        raise failure(rows.family)
    for other in JointSurface(rows, finite).other_starts(solution.params) if start is None and not len(held) else ():
        if (again := newton(rows, finite, other, iterations=50)).converged and again.loss < solution.loss - 1e-8:
            solution = again
    before = [
        (np.append(params, first[len(params) :]), loss - pilot.solution.loss + solution.path[0][1])
        for params, loss in pilot.solution.path[:-1]
    ]
    return described(rows, finite, replace(solution, path=before + solution.path), held, pilot.recession)


def failure(family: Family) -> ConvergenceError:
    remedy = "Use fewer terms or more rows"
    if family.name == "generalized_poisson":
        remedy = (
            "Small counts that are far less variable than Poisson ones do this: use the quasipoisson or binomial family"
        )
    elif family.shape:
        remedy += f", or fix it, as in lw.families.{type(family).__name__}({family.shape_names[0]}=...)"
    subject = f"The estimate of {family.shape_names[0]}" if family.shape else "The fit"
    return ConvergenceError(f"{subject} did not converge: the likelihood may have no maximum for these data. {remedy}.")


def newton(
    rows: RowModel, chunks: Store[Chunk], start: Floats, held: Floats | None = None, iterations: int = 200
) -> Solution:
    """`held` has rows whose products with the parameters stay as they are."""
    constraint = None if held is None or not len(held) else partial(_moved, held, start)
    return minimise(JointSurface(rows, chunks, newton=True), start, constraint=constraint, iterations=iterations)


def _moved(held: Floats, start: Floats, params: Floats) -> tuple[Floats, Floats]:
    return held @ (params - start), held


def quick_newton(rows: RowModel, chunks: Store[Chunk], start: Floats) -> Solution | None:
    """From a start that is near a finite optimum. None if that turns out not to be so."""
    solution = newton(rows, chunks, start, iterations=_QUICK_STEPS)
    if not solution.converged or (solution.binding is not None and solution.binding[:, : rows.n_coefficients].any()):
        return None
    factor = cholesky(solution.information[: rows.n_coefficients, : rows.n_coefficients])
    pivots = np.zeros(1) if factor is None else factor.pivots()
    return solution if pivots.min(initial=np.inf) > 1e-7 * pivots.max(initial=1.0) else None


def from_rough(rows: RowModel, chunks: Store[Chunk], rough: JointOptimum) -> JointOptimum | None:
    """Finishes, on all the rows, a fit to some of them."""
    if rough.recession is not None or rough.flat is not None or rows.family.walls:
        return None
    solution = quick_newton(rows, chunks, rough.solution.params)
    return None if solution is None else described(rows, chunks, solution)


def _starting_shape(family: Family, chunks: Store[Chunk], pilot: Solution) -> Floats:
    shape = np.array(family.starting_shape(chunks.total(partial(_moments, family, pilot.params))))
    if not family.estimates_dispersion:
        return shape
    return np.append(shape, np.log(2 * pilot.loss / max(GlmSurface(chunks, family).n_rows, 1)))


def _moments(family: Family, coefficients: Floats, chunk: Chunk) -> Floats:
    return family.shape_moments(chunk.response, family.link.inverse(chunk.eta(coefficients)))


def described(
    rows: RowModel,
    chunks: Store[Chunk],
    solution: Solution,
    held: Floats | None = None,
    recession: Recession | None = None,
) -> JointOptimum:
    """Adds the covariance, and what is on a bound or not determined."""
    lower, upper = rows.bounds
    params = np.where(
        solution.params < lower + 1e-12, lower, np.where(solution.params > upper - 1e-12, upper, solution.params)
    )
    at_bound = (params == lower) | (params == upper)
    surface = JointSurface(rows, chunks)
    on_wall = solution.binding is not None and solution.binding[:, : rows.n_coefficients].any()
    information = surface.evaluate(params, "observed" if on_wall else surface.fisher_curvature).information
    assert information is not None
    fixed = np.vstack([np.eye(len(params))[at_bound], *([] if held is None else [held])])
    if not len(fixed) and not on_wall and (factor := cholesky(information)) is not None:
        covariance, flat = factor.inverse(), None
    else:
        free = split_space(fixed)[1]
        sizes, vectors = np.linalg.eigh(free.T @ information @ free)
        vectors, curved = free @ vectors, sizes > 1e-12 * sizes.max(initial=1.0)
        covariance = (vectors[:, curved] / sizes[curved]) @ vectors[:, curved].T
        covariance[at_bound] = covariance[:, at_bound] = 0.0
        flat = vectors[:, ~curved] if on_wall or not curved.all() else None
    return JointOptimum(replace(solution, params=params), covariance, chunks, at_bound, recession, flat)


def steering_covariance(optimum: JointOptimum) -> Floats:
    """The covariance, with a spread for what is on a bound too, so that a search can leave it."""
    covariance, solution = optimum.covariance.copy(), optimum.solution
    at = np.flatnonzero(optimum.at_bound)
    covariance[at, at] = 1 / (np.abs(solution.information[at, at]) + solution.score[at] ** 2 + 1e-2)
    return covariance


def likeliest_dispersion(family: Family, chunks: Store[Chunk], coefficients: Floats, start: float) -> float:
    """The maximum-likelihood dispersion at given coefficients."""
    fixed = chunks.transformed(partial(_as_offset, coefficients))
    return float(np.exp(newton(RowModel(family, (0,)), fixed, np.log([start])).required("The dispersion").params[0]))


def _as_offset(coefficients: Floats, chunk: Chunk) -> Chunk:
    return Chunk(Block(np.zeros((chunk.x.n_rows, 0))), chunk.response, chunk.eta(coefficients))
