"""Sums over the rows that describe an additive fit as mgcv does."""

from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.families.base import Family
from linkwise.families.response import weighted
from linkwise.fitted.estimands import Scale
from linkwise.fitted.sums import Eta, pearson_statistic


def fletcher_statistic(design: Design, family: Family, eta: Eta) -> float:
    """Pearson's statistic with Fletcher's (2012) correction for skewness."""
    skew = design.chunks.total(partial(_skew, family, eta)) / design.n_observations
    return pearson_statistic(design, family, eta) / (1 + max(skew, -0.9))


def unexplained_variance(design: Design, family: Family, eta: Eta) -> float:
    """The variance of the weighted residuals over that of the weighted response."""
    mean = design.chunks.total(_response_total) / design.mass
    sums, squares = design.chunks.total(partial(_moments, family, eta, mean))
    residual, total = squares - sums**2 / design.n_observations
    return float(residual / total)


def _skew(family: Family, eta: Eta, chunk: Chunk) -> float:
    mu = Scale.of_mean(family).answer(eta(chunk))
    step = 1e-5 * np.abs(mu)
    slope = (family.variance(mu + step) - family.variance(mu - step)) / (2 * step * family.variance(mu))
    return float(weighted(np.nan_to_num(slope * (chunk.response.y - mu)), chunk.response.frequency).sum())


def _response_total(chunk: Chunk) -> float:
    return float(weighted(chunk.response.y, chunk.response.mass).sum())


def _moments(family: Family, eta: Eta, mean: float, chunk: Chunk) -> tuple[Floats, Floats]:
    response = chunk.response
    gaps = np.array([response.y - Scale.of_mean(family).answer(eta(chunk)), response.y - mean])
    gaps = weighted(gaps, None if response.precision is None else np.sqrt(response.precision))
    return weighted(gaps, response.frequency).sum(axis=1), weighted(gaps * gaps, response.frequency).sum(axis=1)
