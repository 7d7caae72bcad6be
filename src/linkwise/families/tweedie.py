"""The Tweedie family with a power between 1 and 2: positive amounts with exact zeros (Jorgensen 1987)."""

import math

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Ints, Numbers, quiet
from linkwise.families.base import Curvature, ShapeParameter
from linkwise.families.compound import compound_cdf, peak_density
from linkwise.families.derivatives import MeanDerivatives, RowTerms, ShapeTerms
from linkwise.families.links import LINKS, Link
from linkwise.families.response import Response, weighted
from linkwise.families.shaped import ShapedFamily


class Tweedie(ShapedFamily):
    """Variance dispersion * mu^power. Give `power` to fix it; otherwise it is estimated, within [1.01, 1.99]."""

    name = "tweedie"
    default_link = "log"
    support = "zero or more"
    estimates_dispersion = True
    dispersion_power = 1.0
    parameter = ShapeParameter("power", LINKS["identity"], 1.01, 1.99)
    initial = 1.5
    allowed = "between 1 and 2 (for 0, 1, 2 and 3 use the gaussian, quasipoisson, gamma and inverse_gaussian families)"

    def __init__(self, power: float | None = None, link: Link | str | None = None) -> None:
        super().__init__(power, link)

    def _allows(self, value: float) -> bool:
        return 1 < value < 2

    @property
    def power(self) -> float:
        return float(self.working)

    @property
    def _size(self) -> float:
        """The shape of each gamma variable in the sum."""
        return (2 - self.power) / (self.power - 1)

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(np.power(mu, self.power))

    @quiet
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * self._half_deviance(Response(np.asarray(y, dtype=float)), np.log(mu), 0)[0]

    def _half_deviance(self, response: Response, log_mu: Floats, order: int) -> list[Floats]:
        """With its derivatives in the power."""
        zero, log_y, upper, lower = response.y == 0, response.log_y, 2 - self.power, 1 - self.power
        gap = log_mu - log_y
        inner = np.where(zero, 0.0, gap)
        rise, fall = np.exp(upper * gap), np.expm1(lower * inner)
        parts = [(np.where(zero, rise, np.expm1(upper * gap)) / upper, fall / lower)]
        fall = fall + 1
        for k in range(1, order + 1):
            rise, fall = rise * gap, fall * inner
            parts.append(((rise - k * parts[-1][0]) / upper, (fall - k * parts[-1][1]) / lower))
        scale = np.exp(upper * log_y)
        half, *rest = (scale * (first - second) for first, second in parts)
        return [half, -log_y * half - rest[0], log_y * (log_y * half + 2 * rest[0]) + rest[1]] if order else [half]

    def in_support(self, y: Floats) -> Bools:
        return y >= 0

    def starting_mean(self, response: Response) -> Floats:
        return np.asarray(0.5 * (response.y + response.y.mean()))

    def mean_derivatives(self, y: Floats, mu: Floats) -> MeanDerivatives:
        power = self.power
        fitted = mu ** (2 - power)
        seen = fitted * (y / (mu + (y == 0)))
        return fitted - seen, power * seen + (1 - power) * fitted, power * ((power - 1) * fitted - (power + 1) * seen)

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        if self.link.name != "log":
            return super().unit_terms(response, eta, curvature)
        power, y = self.power, response.y
        fitted, seen = np.exp((2 - power) * eta), y * np.exp((1 - power) * np.maximum(eta, -700))
        weight = fitted if curvature == "expected" else None
        if curvature == "observed":
            weight = (2 - power) * fitted + (power - 1) * seen
        return RowTerms(self._half_deviance(response, eta, 0)[0], seen - fitted, weight)

    def natural_parameter(self, eta: Floats) -> Floats:
        return self.link.inverse(eta) ** (1 - self.power) / (1 - self.power)

    # The likelihood is the density at a mean of y, which needs the series, times exp(-deviance / 2 dispersion).

    def _peak(self, y: Floats, dispersion: Numbers, *, derivatives: bool) -> Floats:
        """The first of those, logged, and its derivatives in the power and log(dispersion) in the order of
        `peak_density`. All are zero where y is.
        """
        y, dispersions = np.broadcast_arrays(y, dispersion)
        positive, upper = y > 0, 2 - self.power
        log_y = np.log(y[positive])
        series = peak_density(
            upper * log_y - np.log(upper * dispersions[positive]), self._size, derivatives=derivatives
        )
        found = np.zeros((len(series), *y.shape))
        found[0, ...][positive] = series[0] - log_y
        if derivatives:
            _, in_rate, in_size, rate_rate, rate_size, size_size = series
            rate_slope, size_slope = 1 / upper - log_y, -1 / (self.power - 1) ** 2
            mixed = rate_rate * rate_slope + rate_size * size_slope
            bend = rate_slope * mixed + size_slope * (rate_size * rate_slope + size_size * size_slope)
            bend += in_rate / upper**2 + 2 * in_size / (self.power - 1) ** 3
            found[1:, positive] = in_rate * rate_slope + in_size * size_slope, -in_rate, bend, -mixed, rate_rate
        return found

    def shape_terms(self, response: Response, eta: Floats, dispersion: Numbers = 1.0, order: int = 3) -> ShapeTerms:
        terms = self.own_terms(response, self._inside(response.y, eta), dispersion)
        if response.frequency is not None:
            terms = ShapeTerms(*(part * response.frequency for part in terms))
        kept = slice(0 if self.estimated else 1, None)
        slopes = terms.score_slope[kept], terms.weight_slope[kept]
        return ShapeTerms(*terms[:3], terms.gradient[kept], terms.hessian[kept, kept], *slopes)

    def own_terms(self, response: Response, eta: Floats, dispersion: Numbers = 1.0) -> ShapeTerms:
        """Here with the weights, and with leading axes for the power and log(dispersion)."""
        own = dispersion if response.weights is None else dispersion / response.weights
        mu, slope = self.link.inverse(eta), self.link.relative_derivative(eta)
        log_mu = eta if self.link.name == "log" else np.log(mu)
        half, half_slope, half_bend = (part / own for part in self._half_deviance(response, log_mu, 2))
        first, second, _ = (part / own for part in self.mean_derivatives(response.y, mu))
        score, weight = self.in_eta(eta, slope, first, second)
        score_slope, weight_slope = self.in_eta(eta, slope, -log_mu * first, -log_mu * second - first)
        peak = self._peak(response.y, own, derivatives=True)
        mixed = -half_slope - peak[4]
        return ShapeTerms(
            half - peak[0],
            score,
            weight,
            np.array([half_slope - peak[1], -half - peak[2]]),
            np.array([[half_bend - peak[3], mixed], [mixed, half - peak[5]]]),
            np.array([score_slope, -score]),
            np.array([weight_slope, -weight]),
        )

    def row_log_likelihood(self, response: Response, mu: Floats, dispersion: float) -> Floats:
        own = dispersion if response.weights is None else dispersion / response.weights
        return weighted(self.log_likelihood(response.y, mu, own), response.frequency)

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        """At zero, the log of the probability of a zero."""
        amounts = np.asarray(y, dtype=float)
        peak = self._peak(amounts, dispersion, derivatives=False)[0]
        return np.asarray(
            np.where(amounts < 0, -np.inf, peak - 0.5 * self.unit_deviance(amounts, np.asarray(mu)) / dispersion)
        )

    def _rate_and_scale(self, mu: Numbers, dispersion: Numbers) -> tuple[Floats, Floats]:
        """The mean number of gamma variables in the sum, and the scale of each."""
        power = self.power
        rate = np.power(mu, 2 - power) / np.multiply(dispersion, 2 - power)
        return rate, np.multiply(dispersion, power - 1) * np.power(mu, power - 1)

    @quiet
    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        rate, scale = self._rate_and_scale(mu, dispersion)
        x, rate = np.broadcast_arrays(y / scale, rate)
        inside = compound_cdf(x.ravel(), rate.ravel(), self._size).reshape(x.shape)
        return np.where(np.less(y, 0), 0.0, np.where(np.isnan(y), np.nan, np.where(np.isposinf(y), 1.0, inside)))

    @quiet
    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        arrays = np.broadcast_arrays(p, mu, dispersion)
        level, mean, spread = (np.asarray(array, dtype=float).ravel() for array in arrays)
        rate, scale = self._rate_and_scale(mean, spread)
        none, some = np.exp(-rate), -np.expm1(-rate)
        # Start from the gamma distribution with the mean and variance of the positive part.
        positive_mean = mean / some
        width = scale * (1 + self._size) - positive_mean * none
        found = width * special.gammaincinv(positive_mean / width, (level - none) / some)
        found[(level >= 0) & (level <= none)] = 0.0
        self._refine(found, np.flatnonzero((found > 0) & (found < math.inf)), level, mean, spread)
        return np.asarray(found.reshape(arrays[0].shape))

    def _refine(self, y: Floats, active: Ints, level: Floats, mu: Floats, dispersion: Floats) -> None:
        """Newton's method in log(y), in place, with bisection where it would leave the bracket."""
        low, high = np.full(y.shape, -745.0), np.full(y.shape, 709.0)
        for attempt in range(200):
            if not active.size:
                return
            at, given = y[active], (mu[active], dispersion[active])
            excess, log_y = self.cdf(at, *given) - level[active], np.log(at)
            low[active] = below = np.where(excess < 0, log_y, low[active])
            high[active] = above = np.where(excess < 0, high[active], log_y)
            reach = 2.0 ** min(attempt, 8)
            step = np.clip(-excess * np.exp(-self.log_likelihood(at, *given) - log_y), -reach, reach)
            inside = (log_y + step >= below) & (log_y + step <= above) & (attempt < 30)
            step = np.where(inside, step, (below + above) / 2 - log_y)
            y[active] = at * np.exp(step)
            active = active[(np.abs(step) > 1e-11) & (np.abs(excess) > 1e-14 * level[active])]

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        rate, scale = self._rate_and_scale(mu, dispersion)
        return np.asarray(rng.gamma(rng.poisson(rate) * self._size, scale))
