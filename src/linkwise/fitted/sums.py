"""Sums over the rows that describe a fit with one linear predictor."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.families.base import Family
from linkwise.families.response import weighted
from linkwise.fitted.estimands import Scale
from linkwise.fitting.glm import maximise_glm
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.linalg.block import Block

Eta = Callable[[Chunk], Floats]
"""A chunk's linear predictor. It goes to workers, so it must not hold the data."""


def pearson_statistic(design: Design, family: Family, eta: Eta) -> float:
    return design.chunks.total(partial(_pearson, family, eta))


def log_likelihood(design: Design, family: Family, eta: Eta, dispersion: float) -> float:
    if not family.has_likelihood:
        return math.nan
    if dispersion == 0:
        return math.inf
    return design.chunks.total(partial(_log_likelihood, family, eta, dispersion))


def null_deviance(design: Design, family: Family) -> float:
    """With the offset, and with an intercept if the model has one."""
    if not design.formula.intercept:
        return design.chunks.total(partial(_offset_deviance, family))
    constant = design.chunks.transformed(_intercept_only)
    if not design.offset_nodes and family.canonical_link is not None:
        # In an exponential family the best constant mean is the mean of the responses.
        surface = GlmSurface(constant, family)
        if math.isfinite(loss := surface.evaluate(family.link([surface.mean_response]), None).loss):
            return max(2 * loss, 0.0)
    return max(2 * maximise_glm(constant, family).solution.loss, 0.0)


def _pearson(family: Family, eta: Eta, chunk: Chunk) -> float:
    mu = Scale.of_mean(family).answer(eta(chunk))
    residual = chunk.response.y - mu
    return float(weighted(np.where(residual == 0, 0.0, residual**2 / family.variance(mu)), chunk.response.mass).sum())


def _log_likelihood(family: Family, eta: Eta, dispersion: float, chunk: Chunk) -> float:
    return float(family.row_log_likelihood(chunk.response, Scale.of_mean(family).answer(eta(chunk)), dispersion).sum())


def _intercept_only(chunk: Chunk) -> Chunk:
    return chunk.with_x(Block(np.ones((chunk.x.n_rows, 1))))


def _offset_deviance(family: Family, chunk: Chunk) -> float:
    mu = family.link.inverse(np.zeros(chunk.x.n_rows) if chunk.offset is None else chunk.offset)
    return float(weighted(family.unit_deviance(chunk.response.y, mu), chunk.response.mass).sum())
