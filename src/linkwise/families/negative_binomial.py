"""The negative binomial family, in terms of alpha = 1 / theta so that its Poisson limit is an ordinary point."""

import math

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import Curvature
from linkwise.families.derivatives import MeanDerivatives, RowTerms, ShapeTerms
from linkwise.families.discrete import cornish_fisher, count_quantile
from linkwise.families.links import Link
from linkwise.families.poisson import Poisson
from linkwise.families.response import Response, weighted
from linkwise.families.shaped import ShapedFamily, from_reciprocal, reciprocal_parameter, summed
from linkwise.families.stirling import log_remainder, poisson_peak, rising_remainder

_POISSON = Poisson()


class NegativeBinomial(ShapedFamily):
    """Counts with variance mu + mu^2 / theta. Give `theta` to fix it; infinity is the Poisson."""

    name = "negative_binomial"
    default_link = "log"
    support = "zero or more"
    discrete = True
    parameter = reciprocal_parameter("theta")
    initial = 0.4
    dispersion_power = -1.0
    special_case = ("poisson", 0.0)

    def __init__(self, theta: float | None = None, link: Link | str | None = None) -> None:
        super().__init__(theta, link)

    @property
    def theta(self) -> float:
        return self.reported

    @property
    def _alpha(self) -> Numbers:
        return np.expm1(self.working)

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(np.multiply(mu, 1 + np.multiply(self._alpha, mu)))

    @quiet
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * self._half_deviance(np.asarray(y, dtype=float), np.asarray(mu, dtype=float))[0]

    def _half_deviance(self, y: Floats, mu: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """With it: 1 / (1 + alpha mu), the residual times that, and log((1 + alpha y) / (1 + alpha mu))."""
        alpha = self._alpha
        shrink, swell, residual = 1 / (1 + alpha * mu), 1 + alpha * y, y - mu
        shrunk = residual * shrink
        log = np.log1p(excess := alpha * shrunk)
        if excess.min(initial=0.0) < -0.999:
            log = np.where(excess < -0.5, np.log(swell * shrink), log)
        gain = y * np.log1p(np.maximum(residual / (mu * swell + (y == 0)), -1 + 1e-16))
        return gain - (log / alpha if np.all(alpha > 1e-100) else shrunk), shrink, shrunk, log

    def in_support(self, y: Floats) -> Bools:
        return y >= 0

    def starting_mean(self, response: Response) -> Floats:
        # Halfway to the mean: with a small theta a zero says little, and would pull a log link far down.
        return np.asarray(0.5 * (_POISSON.starting_mean(response) + response.y.mean()))

    def mean_derivatives(self, y: Floats, mu: Floats) -> MeanDerivatives:
        shrink = 1 / (1 + self._alpha * mu)
        share, first = self._alpha * mu * shrink, (mu - y) * shrink
        second = y * shrink - first * share
        return first, second, -2 * (y * shrink + share * second)

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        if self.link.name != "log":
            return super().unit_terms(response, eta, curvature)
        mu = np.exp(eta)
        loss, shrink, score, _ = self._half_deviance(response.y, mu)
        weight = None if curvature is None else mu * shrink
        if weight is not None and curvature == "observed":
            weight *= shrink * (1 + self._alpha * response.y)
        return RowTerms(loss, score, weight)

    def natural_parameter(self, eta: Floats) -> Floats:
        mu = self.link.inverse(eta)
        return np.asarray(np.log(mu) - np.log1p(self._alpha * mu))

    def own_terms(self, response: Response, eta: Floats) -> ShapeTerms:
        y, mu, alpha = response.y, self.link.inverse(eta), self._alpha
        deviance, shrink, shrunk, log = self._half_deviance(y, mu)
        counts, places = (y, ...) if np.ndim(alpha) else response.distinct
        peak, peak_slope, peak_bend = rising_remainder(counts, alpha, 2)
        remainder, remainder_slope = log_remainder(alpha * shrunk, 1, log)
        square, damped = shrunk * shrunk, mu * shrink
        pull, weight = shrunk * damped, damped * shrink * (1 + alpha * y)
        in_eta, slopes = (shrunk, weight), (-pull, damped * (y * shrink - 2 * weight))
        if self.link.name != "log":
            slope = self.link.relative_derivative(eta)
            in_eta = self.in_eta(eta, slope, -shrunk, weight + shrunk)
            slopes = self.in_eta(eta, slope, pull, slopes[1] - pull)
        in_alpha = ShapeTerms(
            deviance - (peak + poisson_peak(counts))[places],
            *in_eta,
            -square * remainder - peak_slope[places],
            square * (2 * damped * remainder - shrunk * shrink * remainder_slope) - peak_bend[places],
            *slopes,
        )
        return from_reciprocal(in_alpha, self.working)

    def shape_moments(self, response: Response, mu: Floats) -> Floats:
        weight = (1 + self._alpha * mu) ** -2.0
        return summed(response, weight * ((response.y - mu) ** 2 - response.y), weight * mu * mu)

    def starting_shape(self, moments: Floats) -> tuple[float, ...]:
        return (math.log1p(min(max(moments[0] / moments[1], 0.0), 1e4)) if moments[1] > 0 else 0.0,) * self.estimated

    def _peak(self, y: Floats) -> Floats:
        return rising_remainder(y, self._alpha, 0)[0] + poisson_peak(y)

    def row_log_likelihood(self, response: Response, mu: Floats, dispersion: float) -> Floats:
        counts, places = response.distinct
        return weighted(self._peak(counts).take(places) - self._half_deviance(response.y, mu)[0], response.mass)

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        counts, own = np.asarray(np.maximum(y, 0.0)), self.scaled(dispersion)
        return np.where(np.less(y, 0), -np.inf, own._peak(counts) - own._half_deviance(counts, np.asarray(mu))[0])

    @quiet
    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        if np.all((alpha := self._alpha * dispersion) < 1e-20):
            return _POISSON.cdf(y, mu)
        alpha = np.maximum(alpha, 1e-20)
        above, odds = np.floor(np.maximum(y, 0)) + 1, np.multiply(alpha, mu)
        if np.all(alpha > 1e-4):
            inside = special.betainc(1 / alpha, above, 1 / (1 + odds))
        else:
            inside = special.betaincc(above, 1 / alpha, 1 / (1 + 1 / odds))
        return np.where(np.less(y, 0), 0.0, np.where(np.isposinf(y), 1.0, inside))

    @quiet
    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        odds = np.multiply(alpha := self._alpha * dispersion, mu)
        variance = mu * (1 + odds)
        if np.all(alpha < 0.05):
            guess = cornish_fisher(p, mu, variance, variance * (1 + 2 * odds))
        else:
            # The gamma distribution with the same three moments.
            scale = 0.5 + odds
            shape = variance / (scale * scale)
            guess = np.round(mu + scale * (special.gammaincinv(np.maximum(shape, 1e-300), p) - shape))
        return count_quantile(self.cdf, p, guess, math.inf, mu, dispersion)

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        alpha = np.maximum(self._alpha * dispersion, 1e-20)
        return _POISSON.sample(rng, rng.gamma(1 / alpha, np.multiply(alpha, mu)) if np.any(alpha > 1e-20) else mu)
