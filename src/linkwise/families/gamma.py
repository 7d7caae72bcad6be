"""The gamma family."""

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import Family
from linkwise.families.derivatives import MeanDerivatives
from linkwise.families.stirling import stirling_error


class Gamma(Family):
    name = "gamma"
    default_link = canonical_link = "inverse"
    support = "above zero (the tweedie family allows exact zeros)"
    estimates_dispersion = True
    dispersion_power = -1.0

    def variance(self, mu: Floats) -> Floats:
        return np.square(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = np.divide(y, mu)
        return np.asarray(2 * (ratio - 1 - np.log(ratio)))

    def in_support(self, y: Floats) -> Bools:
        return y > 0

    def mean_derivatives(self, y: Floats, mu: Floats) -> MeanDerivatives:
        ratio = y / mu
        return 1 - ratio, 2 * ratio - 1, 2 - 6 * ratio

    def natural_parameter(self, eta: Floats) -> Floats:
        return -1 / self.link.inverse(eta)

    def saturated_slopes(self, dispersion: Numbers) -> tuple[Numbers, Numbers]:
        """The loss is half the log of the dispersion plus the error of Stirling's formula at the shape."""
        _, first, second = stirling_error(np.asarray(dispersion, dtype=float), 2)
        return 0.5 + dispersion * first, dispersion * (first + dispersion * second)

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        shape = np.divide(1, dispersion)
        scaled = shape * np.divide(y, mu)
        return np.where(
            np.less_equal(y, 0), -np.inf, shape * np.log(scaled) - scaled - np.log(y) - special.gammaln(shape)
        )

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.gammainc(np.divide(1, dispersion), np.maximum(y, 0) / np.multiply(mu, dispersion)))

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.gammaincinv(np.divide(1, dispersion), p) * np.multiply(mu, dispersion))

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        draws = rng.gamma(np.divide(1, dispersion), np.multiply(mu, dispersion))
        return np.asarray(np.maximum(draws, np.finfo(float).tiny))
