"""Starting coefficients, with no help from the user."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.errors import ConvergenceError, DataError
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.newton import Solution, minimise
from linkwise.estimation.penalised import PenalisedObjective
from linkwise.estimation.steps import nearest_inside
from linkwise.families.base import Family
from linkwise.families.binomial import QuasiBinomial
from linkwise.families.gaussian import Gaussian
from linkwise.families.poisson import Poisson
from linkwise.families.response import Response, weighted
from linkwise.linalg.block import Gram
from linkwise.linalg.cholesky import damped_cholesky


def starting_points(objective: GlmObjective, penalty: Floats | None = None) -> Iterator[Floats]:
    """The usual start, one scoring step from means near the data; then a cautious one, with nearly equal means.

    Neither is past a constraint, but the first may have an infinite loss.
    """
    family, typical = objective.family, _typical_mean(objective)

    def least_squares(flat: bool) -> tuple[Floats, Floats]:
        gram, right = objective.chunks.total(partial(_working_sums, family, typical, flat))
        matrix = gram.operator() if penalty is None else gram.matrix() + penalty
        return damped_cholesky(matrix).solve(right), matrix

    try:
        usual = least_squares(False)[0]
    except FloatingPointError:
        pass
    else:
        if objective.violated(usual) is None:
            yield usual
    cautious, metric = least_squares(True)
    if not family.constraints:
        yield cautious
        return
    room = min(abs(float(family.link(typical)) - edge.eta) for edge in family.constraints)
    for share in (0.5, 1e-3, 1e-7):
        if (inside := nearest_inside(partial(objective.violated, margin=share * room), cautious, metric)) is not None:
            yield inside
            return


def _typical_mean(objective: GlmObjective) -> float:
    (low, high), mean = objective.family.valid_range, objective.mean_response
    if low < mean < high and (mean or objective.family.link.increasing):
        return mean
    return (low + high) / 2 if math.isfinite(high) else abs(mean) or 1.0


def _working_sums(family: Family, typical: float, flat: bool, chunk: Chunk) -> tuple[Gram, Floats]:
    response = chunk.response
    eta = family.link.forward(np.full(len(response.y), typical) if flat else family.starting_mean(response))
    low, high = family.edges
    if not (eta.min(initial=math.inf) > low.eta and eta.max(initial=-math.inf) < high.eta):
        eta = np.where((eta > low.eta) & (eta < high.eta), eta, family.link(typical))
    _, score, weight = family.terms(response, eta, "expected")
    assert weight is not None
    working = weight * (eta if chunk.offset is None else eta - chunk.offset)
    return chunk.x.gram(weight), chunk.x.transposed_times(working if flat else working + score)


def rough_information(objective: GlmObjective) -> Floats:
    """The diagonal of the information, as if every mean were the typical one."""
    return (
        objective.chunks.total(partial(_rough_information, objective.family, objective.mean_response))
        .matrix()
        .diagonal()
    )


def _rough_information(family: Family, typical: float, chunk: Chunk) -> Gram:
    weight = family.terms(chunk.response, np.full(chunk.x.n_rows, float(family.link(typical))), "expected").weight
    assert weight is not None
    return chunk.x.gram(weight if 0 < weight.sum() < math.inf else None)


def moment_family(chunks: Store[Chunk], family: Family, coefficients: Floats) -> Family:
    """At the shape that the residuals of a rough fit suggest."""
    return family.with_shape(family.starting_shape(chunks.total(partial(_shape_moments, family, coefficients))))


def _shape_moments(family: Family, coefficients: Floats, chunk: Chunk) -> Floats:
    return family.shape_moments(chunk.response, family.link.inverse(chunk.eta(coefficients)))


def zero_shares(family: Family) -> tuple[float, ...]:
    """The shares of each zero for the zero part to explain at the start. A mixture can have several peaks."""
    return (0.7, 0.15) if "zero" in family.predictors and not family.hurdle else (1.0,)


def distributional_start(objective: GlmObjective, share: float, penalised: Bools | None = None) -> Floats:
    """Fits each linear predictor alone. With a zero part the responses are nudged inwards, so that all are finite."""
    family, chunks, spans = objective.family, objective.chunks, objective.spans
    marks = [None if penalised is None else penalised[span] for span in spans]
    if "zero" in family.predictors:
        counts = GlmObjective(
            chunks.transformed(partial(_count_guess, share, 0.02 * objective.mean_response)), Poisson()
        )
        zeros = GlmObjective(chunks.transformed(partial(_zero_guess, share)), QuasiBinomial())
        parts, level = [_rough_fit(counts, marks[0]).params, _rough_fit(zeros, marks[1]).params], 0.0
    else:
        means = GlmObjective(chunks.transformed(Chunk.alone), family.base)
        parts, level = [(pilot := _rough_fit(means, marks[0])).params], _dispersion_level(means, pilot)
    if "dispersion" in family.predictors:
        constant = GlmObjective(chunks.transformed(partial(_dispersion_guess, level)), Gaussian())
        parts.append(_rough_fit(constant, marks[-1]).params)
    return np.concatenate(parts)


def _rough_fit(objective: GlmObjective, penalised: Bools | None) -> Solution:
    penalty = None if penalised is None else np.diag(0.02 * penalised * rough_information(objective))
    for start in starting_points(objective, penalty):
        held = objective if penalty is None else PenalisedObjective(objective, penalty)
        solution = minimise(held, start, tolerance=1e-4, iterations=25, final_information=False)
        if math.isfinite(solution.loss):
            return solution
    raise impossible_means(objective.family)


def impossible_means(family: Family) -> ConvergenceError:
    return ConvergenceError(
        f"No coefficients give every row a mean that the {family.name} family allows under the {family.link} link. "
        "Add an intercept, or choose another link."
    )


def _dispersion_level(means: GlmObjective, pilot: Solution) -> float:
    """The constant that suits the dispersion's linear predictor."""
    family = means.family
    assert family.dispersion_power is not None
    if not family.estimates_dispersion:
        (parameter,), shape = family.shape_parameters, moment_family(means.chunks, family, pilot.params).shape
        value = float(parameter.link.inverse(np.array(shape[0])))
        return math.log(min(value, 20.0) if math.isfinite(parameter.low) else value)
    if not pilot.loss > 0.5 * means.n_rows * means.scale(0.0) * 1e-10:
        raise DataError("The model fits every row exactly, which leaves no dispersion to model. Use fewer terms.")
    return math.log(2 * pilot.loss / means.n_rows) / family.dispersion_power


def _count_guess(share: float, nudge: float, chunk: Chunk) -> Chunk:
    y = chunk.response.y
    weights = weighted(np.where(y == 0, 1.001 - share, 1.0), chunk.response.mass)
    return Chunk(chunk.x, Response(y + nudge * (y == 0), weights), chunk.offset)


def _zero_guess(share: float, chunk: Chunk) -> Chunk:
    return replace(
        chunk.alone(1), response=Response(0.02 + 0.96 * share * (chunk.response.y == 0), chunk.response.mass)
    )


def _dispersion_guess(level: float, chunk: Chunk) -> Chunk:
    return replace(chunk.alone(-1), response=Response(np.full(chunk.x.n_rows, level)))
