"""The Poisson family and its quasi-likelihood."""

import math

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import Curvature, Family
from linkwise.families.derivatives import MeanDerivatives, RowTerms
from linkwise.families.discrete import cornish_fisher, count_quantile
from linkwise.families.response import Response


class _PoissonVariance(Family):
    default_link = canonical_link = "log"
    support = "zero or more"
    discrete = True

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(mu, dtype=float)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (special.rel_entr(y, mu) - np.subtract(y, mu)))

    def in_support(self, y: Floats) -> Bools:
        return y >= 0

    def starting_mean(self, response: Response) -> Floats:
        # Rates far below one must not be swamped by the usual 0.1.
        return response.y + 0.1 * min(1.0, float(response.y.max(initial=0.0)) or 1.0)

    def mean_derivatives(self, y: Floats, mu: Floats) -> MeanDerivatives:
        return mu - y, y, -2 * y

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        if not self.canonical:
            return super().unit_terms(response, eta, curvature)
        mu = np.exp(eta)
        residual = response.y - mu
        gap = response.log_y - eta
        if response.has_huge_values:
            # Rounding then cancels between the two parts of the loss.
            residual = np.where(response.y > 1e6, -response.y * np.expm1(-gap), residual)
        return RowTerms(response.y * gap - residual, residual, None if curvature is None else mu)

    def unit_weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        return np.exp(eta) if self.canonical else super().unit_weight_slope(response, eta, curvature)

    def natural_parameter(self, eta: Floats) -> Floats:
        return eta if self.canonical else np.log(self.link.inverse(eta))


class QuasiPoisson(_PoissonVariance):
    name = "quasipoisson"
    estimates_dispersion = True
    has_likelihood = False


class Poisson(_PoissonVariance):
    name = "poisson"

    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.xlogy(y, mu) - mu - special.gammaln(np.add(y, 1)))

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.where(np.less(y, 0), 0.0, special.gammaincc(np.floor(np.maximum(y, 0)) + 1, mu))

    @quiet
    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return count_quantile(self.cdf, p, cornish_fisher(p, mu, mu, mu), math.inf, mu)

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(rng.poisson(mu), dtype=float)

    def simulate(self, rng: np.random.Generator, response: Response, mu: Floats, dispersion: Numbers) -> Floats:
        # A precision weight makes y a rate: a count over that much exposure.
        exposure = 1.0 if response.weights is None else response.weights
        return self.sample(rng, mu * exposure) / exposure
