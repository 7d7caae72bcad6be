"""Sums over the rows that describe a fit."""

import math
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk, Part
from linkwise.design.frame import ModelFrame
from linkwise.design.spec import ModelSpec
from linkwise.estimation.distributional.objective import DistributionalObjective
from linkwise.estimation.distributional.optimum import maximise_distributional
from linkwise.estimation.glm import maximise_glm
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.families.base import Family
from linkwise.families.response import weighted
from linkwise.linalg.block import Block
from linkwise.results.estimands import Scale
from linkwise.results.estimates import LinearPredictors


def pearson_statistic(frame: ModelFrame, family: Family, eta: LinearPredictors) -> float:
    return frame.chunks.total(partial(_pearson, family, eta))


def log_likelihood(frame: ModelFrame, family: Family, eta: LinearPredictors, dispersion: float) -> float:
    if not family.has_likelihood:
        return math.nan
    if dispersion == 0:
        return math.inf
    return frame.chunks.total(partial(_log_likelihood, family, eta, dispersion))


def null_deviance(frame: ModelFrame, family: Family) -> float:
    """With the offsets, and with an intercept for each linear predictor that has one."""
    if family.base is not family:
        size = sum(predictor.formula.intercept for predictor in frame.spec.predictors)
        chunks = frame.chunks.transformed(partial(intercepts_only, frame.spec))
        return 2 * maximise_distributional(DistributionalObjective(chunks, frame.spec.family, size)).solution.loss
    if not frame.spec.mean.formula.intercept:
        return frame.chunks.total(partial(_offset_deviance, family))
    constant = frame.chunks.transformed(partial(intercepts_only, frame.spec))
    if not frame.spec.offset_nodes and family.canonical_link is not None:
        # In an exponential family the best constant mean is the mean of the responses.
        objective = GlmObjective(constant, family)
        if math.isfinite(loss := objective.evaluate(family.link([objective.mean_response]), None).loss):
            return max(2 * loss, 0.0)
    return max(2 * maximise_glm(constant, family).solution.loss, 0.0)


def means(family: Family, eta: Floats) -> Floats:
    """Of the responses, any zero part included."""
    if "zero" in family.predictors:
        return np.exp(family.log_means(eta)[0])
    return Scale.of_mean(family).answer(family.row_parameters(eta, 1.0).eta)


def intercepts_only(spec: ModelSpec, chunk: Chunk) -> Chunk:
    pairs = zip(spec.predictors, chunk.parts, strict=True)
    return chunk.with_parts(
        [Part(Block(np.ones((x.n_rows, int(one.formula.intercept)))), offset) for one, (x, offset) in pairs]
    )


def _pearson(family: Family, eta: LinearPredictors, chunk: Chunk) -> float:
    mu = Scale.of_mean(family).answer(eta(chunk))
    residual = chunk.response.y - mu
    return float(weighted(np.where(residual == 0, 0.0, residual**2 / family.variance(mu)), chunk.response.mass).sum())


def _log_likelihood(family: Family, eta: LinearPredictors, dispersion: float, chunk: Chunk) -> float:
    return float(family.row_log_likelihood(chunk.response, Scale.of_mean(family).answer(eta(chunk)), dispersion).sum())


def _offset_deviance(family: Family, chunk: Chunk) -> float:
    mu = family.link.inverse(np.zeros(chunk.x.n_rows) if chunk.offset is None else chunk.offset)
    return float(weighted(family.unit_deviance(chunk.response.y, mu), chunk.response.mass).sum())


def fletcher_statistic(frame: ModelFrame, family: Family, eta: LinearPredictors) -> float:
    """Pearson's statistic with Fletcher's (2012) correction for skewness."""
    skew = frame.chunks.total(partial(_skew, family, eta)) / frame.n_observations
    return pearson_statistic(frame, family, eta) / (1 + max(skew, -0.9))


def unexplained_variance(frame: ModelFrame, family: Family, eta: LinearPredictors) -> float:
    """The variance of the weighted residuals over that of the weighted response."""
    mean = frame.chunks.total(_response_total) / frame.mass
    sums, squares = frame.chunks.total(partial(_moments, family, eta, mean))
    residual, total = squares - sums**2 / frame.n_observations
    return float(residual / total)


def _skew(family: Family, eta: LinearPredictors, chunk: Chunk) -> float:
    mu = Scale.of_mean(family).answer(eta(chunk))
    step = 1e-5 * np.abs(mu)
    slope = (family.variance(mu + step) - family.variance(mu - step)) / (2 * step * family.variance(mu))
    return float(weighted(np.nan_to_num(slope * (chunk.response.y - mu)), chunk.response.frequency).sum())


def _response_total(chunk: Chunk) -> float:
    return float(weighted(chunk.response.y, chunk.response.mass).sum())


def _moments(family: Family, eta: LinearPredictors, mean: float, chunk: Chunk) -> tuple[Floats, Floats]:
    response = chunk.response
    gaps = np.array([response.y - means(family, eta(chunk)), response.y - mean])
    gaps = weighted(gaps, None if response.precision is None else np.sqrt(response.precision))
    return weighted(gaps, response.frequency).sum(axis=1), weighted(gaps * gaps, response.frequency).sum(axis=1)
