"""The normal family."""

import math

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers
from linkwise.families.base import Curvature, Edge, Family
from linkwise.families.derivatives import RowTerms, filled, third_derivative
from linkwise.families.response import Response, weighted


class Gaussian(Family):
    name = "gaussian"
    default_link = canonical_link = "identity"
    mean_range = (-math.inf, math.inf)
    support = "any number"
    estimates_dispersion = True
    dispersion_power = 2.0

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu, dtype=float)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(np.square(np.subtract(y, mu)))

    def in_support(self, y: Floats) -> Bools:
        return np.isfinite(y)

    def reaches(self, y: Floats, edge: Edge) -> Bools:
        if math.isfinite(edge.eta) and math.isfinite(edge.mean):
            return np.ones(y.shape, dtype=bool)
        return super().reaches(y, edge)

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        residual = response.y - self.link.inverse(eta)
        loss = 0.5 * residual * residual
        if self.canonical:
            return RowTerms(loss, residual, None if curvature is None else np.ones_like(residual))
        slope = self.link.derivative(eta)
        weight = None
        if curvature is not None:
            weight = slope * (slope if curvature == "expected" else slope - residual * self.link.curvatures(eta)[0])
        return RowTerms(loss, residual * slope, weight)

    def unit_weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        slope, curvatures = self.link.derivative(eta), self.link.curvatures(eta)
        if curvature == "expected":
            return 2 * slope * slope * curvatures[0]
        return filled(third_derivative((self.link.inverse(eta) - response.y, 1.0, 0.0), slope, curvatures), eta)

    def natural_parameter(self, eta: Floats) -> Floats:
        return self.link.inverse(eta)

    def likelihood_dispersion(self, deviance: float, n_observations: float, mass: float) -> float:
        return deviance / n_observations

    def row_log_likelihood(self, response: Response, mu: Floats, dispersion: float) -> Floats:
        variance = dispersion if response.weights is None else dispersion / response.weights
        return weighted(self.log_likelihood(response.y, mu, variance), response.frequency)

    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(-0.5 * (np.subtract(y, mu) ** 2 / dispersion + np.log(2 * math.pi * dispersion)))

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.ndtr(np.subtract(y, mu) / np.sqrt(dispersion)))

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(mu + np.sqrt(dispersion) * special.ndtri(p))

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(rng.normal(mu, np.sqrt(dispersion)))
