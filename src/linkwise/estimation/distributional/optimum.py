"""Maximises a likelihood over the coefficients of every linear predictor and the family's own parameters at once."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.errors import ConvergenceError, DataError
from linkwise.estimation.distributional.objective import DistributionalObjective
from linkwise.estimation.glm import maximise_glm
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.newton import Solution, minimise
from linkwise.estimation.separation import Recession, find_separation
from linkwise.estimation.starts import distributional_start, moment_family, zero_shares
from linkwise.families.base import Family
from linkwise.linalg.block import Block
from linkwise.linalg.cholesky import cholesky
from linkwise.linalg.quadratic import split_space

# An estimate that is running off to infinity takes over thirty steps.
_QUICK_STEPS = 14


@dataclass(frozen=True, eq=False)
class DistributionalOptimum:
    solution: Solution
    covariance: Floats
    """It is zero for what is infinite or on a bound."""
    chunks: Store[Chunk]
    """The rows that the likelihood depends on."""
    at_bound: Bools
    recession: Recession | None = None
    flat: Floats | None = None
    """The directions, in columns, in which the likelihood has no curvature."""


def maximise_distributional(
    objective: DistributionalObjective, preview: Store[Chunk] | None = None, start: Floats | None = None
) -> DistributionalOptimum:
    if preview is not None and start is None and not objective.family.constraints:
        with suppress(ConvergenceError, DataError):
            rough = maximise_distributional(objective.on(preview))
            is_regular = rough.recession is None and rough.flat is None
            if is_regular and (solution := quick_newton(objective, rough.solution.params)):
                return described(objective, solution)
    if objective.family.base is objective.family:
        return _after_pilot(objective, preview, start)
    family, means = objective.family, GlmObjective(objective.chunks, objective.family)
    starts = [distributional_start(means, share) for share in zero_shares(family)] if start is None else [start]
    solutions = [newton(objective, np.concatenate([first, family.shape])) for first in starts]
    for solution in sorted((one for one in solutions if math.isfinite(one.loss)), key=lambda one: one.loss):
        if (optimum := _settled(objective, means, solution)) is not None:
            return optimum
    raise failure(family)


def _settled(
    objective: DistributionalObjective, means: GlmObjective, stopped: Solution
) -> DistributionalOptimum | None:
    """Sends to infinity what is on its way there, and finishes the rest."""
    coefficients, own = np.split(stopped.params, [objective.n_coefficients])
    if (separation := find_separation(means, coefficients)) is not None:
        held, flat = (np.pad(part, ((0, len(own)), (0, 0))) for part in (separation.null, separation.flat))
        solution = newton(objective, np.concatenate([separation.far, own]), held.T)
        # Otherwise the rows were near their limits by chance.
        if solution.converged and solution.loss <= stopped.loss + 1e-7:
            solution = replace(solution, path=[*stopped.path[:-1], solution.path[-1]])
            optimum = described(objective, solution, held.T, separation.recession)
            flat = flat if optimum.flat is None else np.hstack([flat, optimum.flat])
            return replace(optimum, flat=flat) if flat.size else optimum
    return described(objective, stopped) if stopped.converged else None


def _after_pilot(
    objective: DistributionalObjective, preview: Store[Chunk] | None, start: Floats | None
) -> DistributionalOptimum:
    """A fit at a fixed shape comes first: whether the coefficients are finite does not depend on the shape."""
    family = objective.family
    pilot = maximise_glm(objective.chunks, family, preview=preview, start=start)
    coefficients, finite = pilot.solution.params, objective.on(pilot.chunks)
    dispersion = (
        2 * pilot.solution.loss / max(GlmObjective(pilot.chunks, family).n_rows, 1)
        if family.estimates_dispersion
        else 1.0
    )
    first = np.concatenate([coefficients, moment_family(pilot.chunks, family, coefficients).own_parameters(dispersion)])
    held = np.zeros((0, len(first)))
    if pilot.recession is not None:
        held = np.pad(pilot.recession.null.T, ((0, 0), (0, len(first) - len(coefficients))))
    solution = newton(finite, first, held)
    if not solution.converged:
        raise failure(family)
    for other in finite.other_starts(solution.params) if start is None and not len(held) else ():
        if (again := newton(finite, other, iterations=50)).converged and again.loss < solution.loss - 1e-8:
            solution = again
    before = [
        (np.append(params, first[len(params) :]), loss - pilot.solution.loss + solution.path[0][1])
        for params, loss in pilot.solution.path[:-1]
    ]
    return described(finite, replace(solution, path=before + solution.path), held, pilot.recession)


def failure(family: Family) -> ConvergenceError:
    remedy = "Use fewer terms or more rows"
    if "dispersion" in family.predictors:
        remedy = (
            "That happens where some rows are fitted exactly, as in a level of one row: use fewer terms in dispersion="
        )
    elif family.name == "generalized_poisson":
        remedy = (
            "Small counts that are far less variable than Poisson ones do this: use the quasipoisson or binomial family"
        )
    elif family.shape:
        remedy += f", or fix it, as in lw.families.{type(family.base).__name__}({family.shape_names[0]}=...)"
    subject = f"The estimate of {family.shape_names[0]}" if family.shape else "The fit"
    return ConvergenceError(f"{subject} did not converge: the likelihood may have no maximum for these data. {remedy}.")


def newton(
    objective: DistributionalObjective, start: Floats, held: Floats | None = None, iterations: int = 200
) -> Solution:
    """`held` has rows whose products with the parameters stay as they are."""
    equality = None if held is None or not len(held) else partial(_moved, held, start)
    return minimise(objective.on(objective.chunks, newton=True), start, equality=equality, iterations=iterations)


def _moved(held: Floats, start: Floats, params: Floats) -> tuple[Floats, Floats]:
    return held @ (params - start), held


def quick_newton(objective: DistributionalObjective, start: Floats) -> Solution | None:
    """From a start that is near a finite optimum. None if that turns out not to be so."""
    solution = newton(objective, start, iterations=_QUICK_STEPS)
    if not solution.converged or (
        solution.binding is not None and solution.binding[:, : objective.n_coefficients].any()
    ):
        return None
    factor = cholesky(solution.information[: objective.n_coefficients, : objective.n_coefficients])
    pivots = np.zeros(1) if factor is None else factor.pivots()
    return solution if pivots.min(initial=np.inf) > 1e-7 * pivots.max(initial=1.0) else None


def described(
    objective: DistributionalObjective,
    solution: Solution,
    held: Floats | None = None,
    recession: Recession | None = None,
) -> DistributionalOptimum:
    """Adds the covariance, and what is on a bound or not determined."""
    lower, upper = objective.bounds
    params = np.where(
        solution.params < lower + 1e-12, lower, np.where(solution.params > upper - 1e-12, upper, solution.params)
    )
    at_bound = (params == lower) | (params == upper)
    is_binding = solution.binding is not None and solution.binding[:, : objective.n_coefficients].any()
    information = objective.evaluate(params, "observed" if is_binding else objective.fisher_curvature).information
    assert information is not None
    fixed = np.vstack([np.eye(len(params))[at_bound], *([] if held is None else [held])])
    if not len(fixed) and not is_binding and (factor := cholesky(information)) is not None:
        covariance, flat = factor.inverse(), None
    else:
        free = split_space(fixed)[1]
        sizes, vectors = np.linalg.eigh(free.T @ information @ free)
        vectors, curved = free @ vectors, sizes > 1e-12 * sizes.max(initial=1.0)
        covariance = (vectors[:, curved] / sizes[curved]) @ vectors[:, curved].T
        covariance[at_bound] = covariance[:, at_bound] = 0.0
        flat = vectors[:, ~curved] if is_binding or not curved.all() else None
    return DistributionalOptimum(
        replace(solution, params=params), covariance, objective.chunks, at_bound, recession, flat
    )


def steering_covariance(optimum: DistributionalOptimum) -> Floats:
    """The covariance, with a spread for what is on a bound too, so that a search can leave it."""
    covariance, solution = optimum.covariance.copy(), optimum.solution
    at = np.flatnonzero(optimum.at_bound)
    covariance[at, at] = 1 / (np.abs(solution.information[at, at]) + solution.score[at] ** 2 + 1e-2)
    return covariance


def likeliest_dispersion(family: Family, chunks: Store[Chunk], coefficients: Floats, start: float) -> Solution:
    """Maximises the likelihood over the log of the dispersion, at given coefficients."""
    fixed = chunks.transformed(partial(_as_offset, coefficients))
    return newton(DistributionalObjective(fixed, family, 0), np.log([start])).required("The dispersion")


def _as_offset(coefficients: Floats, chunk: Chunk) -> Chunk:
    return Chunk(Block(np.zeros((chunk.x.n_rows, 0))), chunk.response, chunk.eta(coefficients))
