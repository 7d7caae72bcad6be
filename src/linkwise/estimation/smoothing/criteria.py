"""The criteria for smoothness and their derivatives in the log smoothing parameters (Wood 2011).

With A = X'WX + S, each needs one sum over the rows: X'(w' * diag(X M X')) for some matrix M, where w' is the slope of
the weights. That is the gradient of tr(M X'WX) in the coefficients, and `PenalisedFit.drift` supplies it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats, Numbers, dot
from linkwise.estimation.smoothing.descent import Trial
from linkwise.linalg.cholesky import Cholesky, cholesky

_LARGEST_EXPONENT = 200.0


@dataclass(frozen=True, eq=False)
class Penalties:
    """Diagonals over the solver's columns: a row for each weight that is estimated, and the sum of the rest."""

    free: Floats
    fixed: Floats

    @cached_property
    def penalised(self) -> Bools:
        return np.asarray(self.free.any(axis=0) | (self.fixed > 0))

    def weighted(self, params: Floats) -> tuple[Floats, Floats]:
        """Each free penalty times its weight, and the total penalty."""
        exponents: Floats = np.minimum(params[: len(self.free), None], _LARGEST_EXPONENT)
        each = self.free * np.exp(exponents)
        return each, np.add.reduce(each) + self.fixed


class Drift(NamedTuple):
    """The derivatives of tr(M X'WX), with M held still."""

    in_coefficients: Floats
    in_shape: Floats
    log_determinant: float = 0.0
    """That of the curvature in any random effects that were eliminated. The derivatives include its own."""
    bending: Numbers = 0.0
    """What the coordinates of the random terms add to the Hessian."""


class Nuisance(NamedTuple):
    """Minus the log-likelihood at fixed coefficients, as a function of the family's shape and then log dispersion.

    `value` leaves out the half deviance over the dispersion, as do the derivatives in the dispersion alone.
    """

    value: float
    gradient: Floats
    hessian: Floats
    scores: Floats
    """The derivative of the deviance's score, in a row for each shape parameter."""


class PenalisedFit(NamedTuple):
    each: Floats
    total: Floats
    """As `Penalties.weighted` gives them."""
    coefficients: Floats
    loss: float
    """Half the penalised deviance."""
    information: Floats
    factor: Cholesky
    drift: Callable[[Floats], Drift] | None
    """None if the weights are constant."""
    nuisance: Nuisance | None
    expected_inverse: Floats | None = None
    """Of the penalised expected information, if that differs and the criterion counts degrees of freedom."""


@dataclass(frozen=True, eq=False)
class Criterion(ABC):
    penalties: Penalties
    n_observations: float
    estimates_dispersion: bool
    gamma: float
    least_loss: float
    """The size of rounding in the loss. It keeps an exact fit from having a dispersion of zero."""

    @property
    @abstractmethod
    def has_dispersion_parameter(self) -> bool:
        """Whether log dispersion is the last parameter."""

    @abstractmethod
    def trial(self, params: Floats, fit: PenalisedFit) -> Trial | None: ...

    def reported(self, value: float) -> float:
        """The criterion on the scale on which mgcv prints it."""
        return value


@dataclass(frozen=True, eq=False)
class Marginal(Criterion):
    """Minus the Laplace approximation to the log-likelihood, with some coefficients integrated out."""

    integrated: Bools
    """For ML the penalised ones, and for REML others too."""

    @property
    def has_dispersion_parameter(self) -> bool:
        return self.estimates_dispersion

    def trial(self, params: Floats, fit: PenalisedFit) -> Trial | None:
        each, coefficients, nuisance = fit.each, fit.coefficients, fit.nuisance
        assert nuisance is not None
        inverse, count = fit.factor.inverse(), len(each)
        log_dispersion = float(params[-1]) if self.estimates_dispersion else 0.0
        scale = math.exp(min(log_dispersion, 700.0)) * self.gamma
        pulls = each * coefficients
        pushes = np.concatenate([-pulls, nuisance.scores]) if len(nuisance.scores) else -pulls
        sensitivity, inner = dot(pushes, inverse), len(pushes)
        gradient, hessian = np.zeros(len(params)), np.zeros((len(params), len(params)))

        value, gradient[:inner], hessian[:inner, :inner] = self._determinants(fit, inverse, sensitivity)
        slopes = dot(pulls, coefficients) / (2 * scale)
        # Only a deviance cannot be negative.
        loss = (max(fit.loss, 0.0) + self.least_loss if self.estimates_dispersion else fit.loss) / scale
        gradient[:count] += slopes
        hessian[:inner, :inner] -= dot(pushes, sensitivity.T) / scale
        hessian.flat[: count * (len(params) + 1) : len(params) + 1] += gradient[:count]

        integrated = self._n_restricted
        value += (
            loss + nuisance.value / self.gamma - integrated / 2 * (math.log(2 * math.pi / self.gamma) + log_dispersion)
        )
        if len(params) > count:
            gradient[count:] += nuisance.gradient / self.gamma
            hessian[count:, count:] += nuisance.hessian / self.gamma
        if self.estimates_dispersion:
            gradient[-1] -= loss + integrated / 2
            hessian[-1, -1] += loss
            hessian[-1, :count] = hessian[:count, -1] = -slopes
            sensitivity = np.concatenate([sensitivity, np.zeros((1, len(coefficients)))])
        half_deviance = fit.loss - dot(fit.total * coefficients, coefficients) / 2
        return _finite(
            Trial(params, value, gradient, hessian, coefficients, sensitivity, float(half_deviance), inverse)
        )

    @cached_property
    def _n_restricted(self) -> int:
        return int((self.integrated & ~self.penalties.penalised).sum())

    @cached_property
    def _unpenalised(self) -> Floats:
        return np.where(self.penalties.penalised, 0.0, 1.0)

    def _determinants(self, fit: PenalisedFit, inverse: Floats, sensitivity: Floats) -> tuple[float, Floats, Floats]:
        """Half of log|A| - log|S|, its gradient, and its Hessian less the gradient on the diagonal."""
        each, count = fit.each, len(fit.each)
        log_determinant, marginal = fit.factor.log_determinant(), inverse
        if not self.integrated.all():
            kept = np.ix_(self.integrated, self.integrated)
            factor = cholesky(fit.information[kept])
            assert factor is not None
            log_determinant, marginal = factor.log_determinant(), np.zeros_like(inverse)
            marginal[kept] = factor.inverse()
        eigenvalues = fit.total + self._unpenalised
        shares, gradient = each / eigenvalues, np.zeros(len(sensitivity))
        gradient[:count] = dot(each, marginal.diagonal() - 1 / eigenvalues)
        hessian = np.zeros((len(sensitivity),) * 2)
        hessian[:count, :count] = dot(shares, shares.T) - dot(dot(each, marginal * marginal), each.T)
        if fit.drift is not None:
            drift = fit.drift(marginal)
            gradient += dot(sensitivity, drift.in_coefficients)
            gradient[count:] += drift.in_shape
            log_determinant += drift.log_determinant
            hessian[:count, :count] -= _crossed(each, dot(inverse, drift.in_coefficients), sensitivity[:count])
            hessian[count:, count:] = drift.bending
        return (log_determinant - float(np.add.reduce(np.log(eigenvalues)))) / 2, gradient / 2, hessian / 2


class PredictionError(Criterion):
    """GCV where the dispersion is estimated, else UBRE, each transformed to be like half of an AIC."""

    @property
    def has_dispersion_parameter(self) -> bool:
        return False

    def trial(self, params: Floats, fit: PenalisedFit) -> Trial | None:
        each, total, coefficients, inverse = fit.each, fit.total, fit.coefficients, fit.factor.inverse()
        pulls, pull = each * coefficients, total * coefficients
        sensitivity = -dot(pulls, inverse)
        loss, loss_slopes = fit.loss - float(dot(pull, coefficients)) / 2, -dot(sensitivity, pull)
        loss_bends = _crossed(each, dot(inverse, pull), sensitivity) - dot(pulls + sensitivity * total, sensitivity.T)
        loss_bends += np.diag(loss_slopes)

        counted = inverse if fit.expected_inverse is None else fit.expected_inverse
        shrunk = dot(counted * total, counted)
        edf = len(total) - float(dot(total, counted.diagonal()))
        edf_slopes = dot(each, shrunk.diagonal() - counted.diagonal())
        edf_bends = 2 * dot(dot(each, counted * (counted - shrunk)), each.T)
        if fit.drift is not None:
            drift = fit.drift(shrunk).in_coefficients
            edf_slopes += dot(sensitivity, drift)
            edf_bends -= _crossed(each, dot(inverse, drift), sensitivity)
        edf_bends += np.diag(edf_slopes)

        n, gamma = self.n_observations, self.gamma
        if not self.estimates_dispersion:
            value, gradient, hessian = (
                loss + gamma * edf,
                loss_slopes + gamma * edf_slopes,
                loss_bends + gamma * edf_bends,
            )
        elif (left := n / gamma - edf) > 0:
            size = max(loss, 0.0) + self.least_loss
            first, second = loss_slopes / size, edf_slopes / left
            value, gradient = n / 2 * math.log(2 * n * size / (gamma * left) ** 2), n * (first / 2 + second)
            hessian = n * (
                (loss_bends / size - np.outer(first, first)) / 2 + edf_bends / left + np.outer(second, second)
            )
        else:
            return None
        return _finite(Trial(params, value, gradient, hessian, coefficients, sensitivity, loss, inverse))

    def reported(self, value: float) -> float:
        mean = 2 * value / self.n_observations
        return math.exp(mean) if self.estimates_dispersion else mean - 1


def _crossed(each: Floats, solved: Floats, sensitivity: Floats) -> Floats:
    """u'S_j b_k + u'S_k b_j, which the second derivatives of the coefficients b bring in."""
    half = dot(each * solved, sensitivity.T)
    return half + half.T


def _finite(trial: Trial) -> Trial | None:
    return trial if math.isfinite(trial.value + np.add.reduce(trial.hessian, axis=None)) else None
