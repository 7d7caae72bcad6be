"""The sums over rows that the criteria need beyond the score and the information."""

from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.estimation.smoothing.criteria import Drift, Nuisance
from linkwise.families.base import Curvature, Family
from linkwise.families.derivatives import contracted


def drift(
    chunks: Store[Chunk], family: Family, curvature: Curvature, coefficients: Floats, dispersion: float, matrix: Floats
) -> Drift:
    return Drift(*chunks.total(partial(_drift, family, curvature, coefficients, dispersion, matrix)))


def nuisance(chunks: Store[Chunk], family: Family, coefficients: Floats, dispersion: float) -> Nuisance:
    """Its value is zero for a family with neither shape nor dispersion, which the criterion then has no use for."""
    if not (family.shape or family.estimates_dispersion):
        return Nuisance(0.0, np.zeros(0), np.zeros((0, 0)), np.zeros((0, len(coefficients))))
    task = partial(_with_shape, coefficients) if family.shape else _saturated
    value, gradient, hessian, scores = chunks.total(partial(task, family, dispersion))
    return Nuisance(value, gradient, hessian, scores)


def _drift(
    family: Family, curvature: Curvature, coefficients: Floats, dispersion: float, matrix: Floats, chunk: Chunk
) -> tuple[Floats, Floats]:
    eta, spread = chunk.eta(coefficients), chunk.matrix.row_quadratic(matrix)
    in_shape = np.zeros(0)
    if family.shape:
        slopes = family.shape_terms(chunk.response, eta, dispersion).weight_slope[: len(family.shape)]
        in_shape = np.tensordot(slopes, spread, spread.ndim)
    curvatures = contracted(family.weight_slope(chunk.response, eta, curvature), spread)
    return chunk.matrix.transposed_times(curvatures), in_shape * dispersion


def _with_shape(
    coefficients: Floats, family: Family, dispersion: float, chunk: Chunk
) -> tuple[float, Floats, Floats, Floats]:
    eta = chunk.eta(coefficients)
    terms = family.shape_terms(chunk.response, eta, dispersion, order=2)
    loss = float(family.terms(chunk.response, eta, None).loss.sum()) / dispersion
    gradient, hessian = terms.gradient.sum(axis=-1), terms.hessian.sum(axis=-1)
    if family.estimates_dispersion:
        gradient[-1] += loss
        hessian[-1, -1] -= loss
    scores = chunk.matrix.transposed_times(terms.score_slope[: len(family.shape)]) * dispersion
    return float(terms.loss.sum()) - loss, gradient, hessian, scores


def _saturated(family: Family, dispersion: float, chunk: Chunk) -> tuple[float, Floats, Floats, Floats]:
    loss, first, second = (part.sum() for part in family.saturated_terms(chunk.response, dispersion))
    return float(loss), np.array([first]), np.array([[second]]), np.zeros((0, chunk.x.n_columns))
