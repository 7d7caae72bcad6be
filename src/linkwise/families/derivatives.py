"""The derivatives that a family hands to the solvers, for each row."""

from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Numbers

type MeanDerivatives = tuple[Numbers, Numbers, Numbers]


class RowTerms(NamedTuple):
    """For each row: half its deviance, minus that loss's derivative in eta, and its curvature in eta if asked for."""

    loss: Floats
    score: Floats
    weight: Floats | None

    def over(self, dispersion: float) -> RowTerms:
        return RowTerms(
            self.loss / dispersion, self.score / dispersion, None if self.weight is None else self.weight / dispersion
        )


class ShapeTerms(NamedTuple):
    """For each row, weighted: minus its whole log-likelihood, constants included, and the derivatives of that.

    The leading axes run over `family.shape` and then, if the family estimates a dispersion, over its logarithm.
    `score` and `weight` are those of `terms` with observed curvature, divided by the dispersion.
    """

    loss: Floats
    score: Floats
    weight: Floats
    gradient: Floats
    """The derivatives of the loss."""
    hessian: Floats
    """Its second derivatives, along two leading axes."""
    score_slope: Floats
    """The derivatives of `score`."""
    weight_slope: Floats
    """The derivatives of `weight`."""


def third_derivative(in_mean: MeanDerivatives, slope: Numbers, curvatures: tuple[Numbers, Numbers]) -> Numbers:
    """Faa di Bruno's formula: from derivatives in the mean to the third one in eta."""
    first, second, third = in_mean
    return slope * (slope * (third * slope + 3 * second * curvatures[0]) + first * curvatures[1])


def filled(values: Numbers, like: Floats) -> Floats:
    """`values` with the shape of `like`."""
    if isinstance(values, np.ndarray) and values.shape == like.shape:
        return values
    return np.full(np.broadcast_shapes(like.shape, np.shape(values)), values)


def weighed(weight: Floats, change: Floats) -> Floats:
    """Each row's curvature times a change in its linear predictors."""
    return weight * change if weight.ndim == 1 else np.asarray(np.einsum("abn,...bn->...an", weight, change))


def contracted(slopes: Floats, variances: Floats) -> Floats:
    """For each row, the trace of each derivative of its curvature times the covariance of its linear predictors."""
    return slopes * variances if variances.ndim == 1 else np.asarray(np.einsum("...abn,abn->...n", slopes, variances))
