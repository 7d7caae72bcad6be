"""The inverse Gaussian family."""

import math

import numpy as np
from scipy import special
lazy from scipy import stats

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import Edge, Family
from linkwise.families.derivatives import MeanDerivatives


class InverseGaussian(Family):
    name = "inverse_gaussian"
    default_link = canonical_link = "inverse_squared"
    support = "above zero"
    estimates_dispersion = True
    dispersion_power = 1.0

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(np.multiply(mu, np.square(mu)))

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray((np.divide(y, mu) - 1) ** 2 / y)

    def in_support(self, y: Floats) -> Bools:
        return y > 0

    def reaches(self, y: Floats, edge: Edge) -> Bools:
        # The deviance stays finite as the mean grows, and under this link so does its slope.
        return np.full(y.shape, self.link.name == "inverse" and edge.mean == math.inf)

    def mean_derivatives(self, y: Floats, mu: Floats) -> MeanDerivatives:
        ratio = y / mu
        return (1 - ratio) / mu, (3 * ratio - 2) / mu, (6 - 12 * ratio) / mu

    def natural_parameter(self, eta: Floats) -> Floats:
        return -0.5 / self.link.inverse(eta) ** 2

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        deviance = self.unit_deviance(np.asarray(y), np.asarray(mu))
        inside = -0.5 * (deviance / dispersion + np.log(2 * math.pi * dispersion) + 3 * np.log(y))
        return np.where(np.less_equal(y, 0), -np.inf, inside)

    @quiet
    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        # Giner & Smyth (2016), with erfcx so that exp(2 / (dispersion * mu)) never overflows.
        ratio, root = np.divide(y, mu), np.sqrt(np.multiply(y, dispersion))
        below, above = (ratio - 1) / root, (ratio + 1) / root
        inside = special.ndtr(below) + 0.5 * np.exp(-0.5 * below * below) * special.erfcx(above / math.sqrt(2))
        return np.where(np.less_equal(y, 0), 0.0, np.where(np.isposinf(y), 1.0, inside))

    @quiet
    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(stats.invgauss.ppf(p, np.multiply(mu, dispersion), scale=np.divide(1, dispersion)))

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(rng.wald(mu, np.divide(1, dispersion)))
