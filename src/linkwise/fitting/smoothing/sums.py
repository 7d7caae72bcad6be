"""The sums over rows that the criteria need beyond the score and the information."""

import math
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.families.base import Curvature, Family
from linkwise.families.response import weighted
from linkwise.fitting.smoothing.criteria import Drift, Nuisance

_STEP = 1e-3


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
    eta, spread = chunk.eta(coefficients), chunk.x.row_quadratic(matrix)
    in_shape = np.zeros(0)
    if family.shape:
        in_shape = family.shape_terms(chunk.response, eta, dispersion).weight_slope[: len(family.shape)] @ spread
    return chunk.x.transposed_times(family.weight_slope(chunk.response, eta, curvature) * spread), in_shape * dispersion


def _with_shape(
    coefficients: Floats, family: Family, dispersion: float, chunk: Chunk
) -> tuple[float, Floats, Floats, Floats]:
    eta = chunk.eta(coefficients)
    terms = family.shape_terms(chunk.response, eta, dispersion)
    loss = float(family.terms(chunk.response, eta, None).loss.sum()) / dispersion
    gradient, hessian = terms.gradient.sum(axis=-1), terms.hessian.sum(axis=-1)
    if family.estimates_dispersion:
        gradient[-1] += loss
        hessian[-1, -1] -= loss
    scores = chunk.x.transposed_times(terms.score_slope[: len(family.shape)]) * dispersion
    return float(terms.loss.sum()) - loss, gradient, hessian, scores


def _saturated(family: Family, dispersion: float, chunk: Chunk) -> tuple[float, Floats, Floats, Floats]:
    """Minus the log-likelihood when every mean is its response. A quasi family's is Nelder and Pregibon's (1987)."""
    response, no_scores = chunk.response, np.zeros((0, chunk.x.n_columns))
    y, precision = response.y, 1.0 if response.precision is None else response.precision

    def at(factor: float) -> float:
        own = dispersion * factor / precision
        rows = -family.log_likelihood(y, y, own) if family.has_likelihood else np.broadcast_to(np.log(own) / 2, y.shape)
        return float(weighted(rows, response.frequency).sum())

    value = at(1.0)
    if not family.has_likelihood or family.mean_range[0] < 0:
        half = (len(y) if response.frequency is None else float(response.frequency.sum())) / 2
        return value, np.array([half]), np.zeros((1, 1)), no_scores
    above, below = at(math.exp(_STEP)), at(math.exp(-_STEP))
    return (
        value,
        np.array([(above - below) / (2 * _STEP)]),
        np.array([[(above + below - 2 * value) / _STEP**2]]),
        no_scores,
    )
