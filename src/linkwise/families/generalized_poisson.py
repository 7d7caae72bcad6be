"""The generalized Poisson family (Consul & Jain 1973), with a variance proportional to the mean.

With k = 1 / sqrt(variance ratio) and t = y + k (mu - y), the probability of y is k mu t^(y - 1) exp(-t) / y!.
"""

import math

import numpy as np

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import Curvature, ShapeParameter
from linkwise.families.derivatives import MeanDerivatives, RowTerms, ShapeTerms, filled
from linkwise.families.discrete import SummedCounts
from linkwise.families.links import LINKS, Link
from linkwise.families.poisson import Poisson
from linkwise.families.response import Response
from linkwise.families.shaped import ShapedFamily, summed
from linkwise.families.stirling import poisson_peak

_POISSON = Poisson()
_FLOOR = 1e-6


class GeneralizedPoisson(ShapedFamily):
    """Counts with variance variance_ratio * mu: below one they are underdispersed. Give `variance_ratio` to fix it.

    Below one, counts with t <= 0 are impossible and the other probabilities add up to only nearly one. The likelihood
    takes them as they are, as is usual; `cdf`, `quantile` and `sample` rescale them.
    """

    name = "generalized_poisson"
    default_link = "log"
    support = "a whole number, zero or more"
    discrete = True
    parameter = ShapeParameter("variance_ratio", LINKS["log"])
    initial = 0.0
    dispersion_power = 1.0
    is_exponential = False
    special_case = ("poisson", 0.0)

    def __init__(self, variance_ratio: float | None = None, link: Link | str | None = None) -> None:
        super().__init__(variance_ratio, link)

    @property
    def variance_ratio(self) -> float:
        return self.reported

    @property
    def _k(self) -> Numbers:
        return np.exp(-0.5 * self.working)

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(np.multiply(mu, self.value))

    def in_support(self, y: Floats) -> Bools:
        return np.asarray((y >= 0) & (y == np.floor(y)))

    def starting_mean(self, response: Response) -> Floats:
        return np.asarray(0.5 * (_POISSON.starting_mean(response) + response.y.mean()))

    def _rate(self, y: Floats, mu: Numbers) -> tuple[Floats, Numbers]:
        """t / y, no less than a floor, and how far below the floor it is in proportion. It is one where y is 0 or 1.

        Below the floor log(t) goes on as a parabola, so that a solver can start from an impossible mean and be led out.
        """
        ratio = np.asarray(1 + self._k * (mu - y) * ((y > 1) / np.maximum(y, 1)))
        if not ratio.min(initial=1.0) < _FLOOR:
            return ratio, 0.0
        return np.maximum(ratio, _FLOOR), np.maximum(1 - ratio / _FLOOR, 0.0)

    def _loss(self, y: Floats, mu: Numbers) -> Floats:
        """Minus the log-probability, but for the Poisson's at a mean of y."""
        (ratio, short), k = self._rate(y, mu), self._k
        inside = (y - 1) * (np.log(ratio) - short * (1 + 0.5 * short)) + np.log(
            np.where(y > 0, k * mu / np.maximum(y, 1), 1.0)
        )
        return np.asarray(k * (mu - y) - inside)

    @quiet
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Measured from the mean that fits y best, which is the root of a quadratic."""
        y, k = np.asarray(y, dtype=float), self._k
        best = np.where(y == 1, 1 / k, 0.5 * (y + np.sqrt(y * y + 4 * y * (1 - k) / (k * k))))
        return 2 * (self._loss(y, mu) - self._loss(y, best))

    def mean_derivatives(self, y: Floats, mu: Floats) -> MeanDerivatives:
        ratio, short = self._rate(y, mu)
        some, share = y > 0, self._k * mu / (ratio * np.maximum(y, 1))
        first = np.maximum(y - 1, 0) * share
        return self._k * mu - some - first * (1 + short), some + first * share, -2 * (some + first * share * share)

    # The expected information can be negative under underdispersion, so the quasi-likelihood's stands in for it.

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        if curvature != "expected":
            return super().unit_terms(response, eta, curvature)
        weight = self.link.relative_derivative(eta) * self.link.derivative(eta) / self.value
        return super().unit_terms(response, eta, None)._replace(weight=weight)

    def unit_weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        if curvature == "observed":
            return super().unit_weight_slope(response, eta, curvature)
        return filled(Poisson(self.link).unit_weight_slope(response, eta, curvature) / self.value, eta)

    def own_terms(self, response: Response, eta: Floats) -> ShapeTerms:
        y, mu, k, slope = response.y, self.link.inverse(eta), self._k, self.link.relative_derivative(eta)
        counts, places = response.distinct
        (rate, short), excess = self._rate(y, mu), k * (mu - y)
        some, more, rate = y > 0, np.maximum(y - 1, 0), rate * np.maximum(y, 1)
        first, second, _ = self.mean_derivatives(y, mu)
        ratio, share = excess / rate, k * mu / rate
        gradient, mixed = -0.5 * (excess - some - more * ratio * (1 + short)), more * share * (1 + short - ratio)
        return ShapeTerms(
            self._loss(y, mu) - poisson_peak(counts).take(places),
            *self.in_eta(eta, slope, first, second),
            gradient,
            0.25 * (some + more * ratio * ratio) - 0.5 * gradient,
            *self.in_eta(eta, slope, 0.5 * (mixed - k * mu), -mixed * share),
        )

    def shape_moments(self, response: Response, mu: Floats) -> Floats:
        # The ratio must be high enough for every count to be possible. A high power of each row's need stands in
        # for the greatest, which sums cannot give.
        y = response.y
        need = np.where(y > 1, np.maximum(1 - mu / np.maximum(y, 1), 0) ** 100, 0.0)
        return np.append(summed(response, (y - mu) ** 2, mu), need.sum())

    def starting_shape(self, moments: Floats) -> tuple[float, ...]:
        least = min(1.2 * float(moments[2]) ** 0.02, 1.0)
        return (math.log(max(float(moments[0] / moments[1]) if moments[1] > 0 else 1.0, least, 0.01)),) * self.estimated

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        counts = np.asarray(np.maximum(y, 0.0))
        return np.where(np.less(y, 0), -np.inf, poisson_peak(counts) - self.scaled(dispersion)._loss(counts, mu))

    def _probabilities(self, counts: Floats, mu: Floats, dispersion: Floats) -> Floats:
        low, high = counts.min(), counts.max()
        if high - low >= counts.size:
            return np.exp(self.log_likelihood(counts, mu, dispersion))
        peaks = poisson_peak(np.arange(low, high + 1)).take((counts - low).astype(np.intp))
        return np.asarray(np.exp(peaks - self.scaled(dispersion)._loss(counts, mu)))

    def _counts(self, mu: Numbers, dispersion: Numbers) -> SummedCounts:
        spread = np.sqrt(mu) / (k := self._k / np.sqrt(dispersion))
        first, last = np.floor(np.maximum(mu - 9 * spread - 20 * (k > 1), 0)), np.ceil(mu + 10 * spread + 25)
        tail = np.where(k < 1, np.ceil(40 / np.maximum(-k - np.log1p(-k), 1e-12)), 0.0)
        return SummedCounts(self._probabilities, first, last + tail, (mu, dispersion))

    @quiet
    def total_probability(self, mu: Numbers, dispersion: Numbers = 1.0) -> Floats:
        """One, unless the counts are underdispersed and their mean is small."""
        mean, scale = np.broadcast_arrays(np.asarray(mu, dtype=float), dispersion)
        total, k = np.ones(mean.shape), self._k / np.sqrt(scale)
        # Nothing is lost when the first impossible count is far above the mean.
        if (near := (k > 1) & ((mean / (k - 1) < 10 * np.sqrt(mean) / k + 5) | (mean < 30))).any():
            total[near] = self._counts(mean[near], scale[near]).total()
        return total

    @quiet
    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return self._counts(mu, dispersion).cdf(y, self.total_probability(mu, dispersion))

    @quiet
    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        found = self._counts(mu, dispersion).quantile(p, self.total_probability(mu, dispersion))
        k = self._k / np.sqrt(dispersion)
        most = np.where(k > 1, np.maximum(np.ceil(mu * k / (k - 1)) - 1, 1), math.inf)
        return np.where(np.equal(p, 1), most, found)

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        if ((k := np.broadcast_to(self._k / np.sqrt(dispersion), np.shape(mu)).ravel()) > 1).any():
            return self.quantile(rng.random(np.shape(mu)), mu, dispersion)
        # The total progeny of a Poisson branching process (Consul & Famoye 2006, chapter 9).
        total = _POISSON.sample(rng, k * np.ravel(mu))
        alive = np.flatnonzero(total)
        born = total[alive]
        while alive.size:
            born = _POISSON.sample(rng, (1 - k[alive]) * born)
            total[alive] += born
            alive, born = alive[born > 0], born[born > 0]
        return total.reshape(np.shape(mu))
