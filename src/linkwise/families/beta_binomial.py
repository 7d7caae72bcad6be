"""The beta-binomial family, in 1 / precision so that its binomial limit is an ordinary point (Prentice 1986)."""

import math

import numpy as np

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import Curvature
from linkwise.families.binomial import Binomial
from linkwise.families.derivatives import RowTerms, ShapeTerms
from linkwise.families.discrete import SummedCounts
from linkwise.families.links import Link
from linkwise.families.proportions import ProportionFamily, Side
from linkwise.families.response import Response, product, weighted
from linkwise.families.shaped import from_reciprocal, reciprocal_parameter, summed
from linkwise.families.stirling import log_rising

_BINOMIAL = Binomial()


class BetaBinomial(ProportionFamily):
    """Successes whose probability varies from row to row as a beta variable. Trials within a row have the correlation
    1 / (1 + precision). Give `precision` to fix it; infinity is the binomial.

    `variance` and `unit_deviance` are those of a single trial.
    """

    name = "beta_binomial"
    support = "cbind(successes, failures), or a proportion with the trials as weights"
    has_trials = True
    discrete = True
    parameter = reciprocal_parameter("precision")
    initial = 0.1
    special_case = ("binomial", 0.0)

    def __init__(self, precision: float | None = None, link: Link | str | None = None) -> None:
        super().__init__(precision, link)

    @property
    def _step(self) -> Numbers:
        return np.expm1(self.working)

    def _inflation(self, trials: Numbers | None) -> Numbers:
        if trials is None:
            return 1.0
        others: Floats = np.maximum(trials - 1, 0)
        return 1 - others * np.expm1(-self.working)

    def variance(self, mu: Floats) -> Floats:
        return _BINOMIAL.variance(mu)

    def row_variance(self, response: Response, mu: Floats) -> Floats:
        return super().row_variance(response, mu) * self._inflation(response.trials)

    def observation_variance(self, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return self.variance(mu) * trials * self.scaled(dispersion)._inflation(trials)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return _BINOMIAL.unit_deviance(y, mu)

    def in_support(self, y: Floats) -> Bools:
        return _BINOMIAL.in_support(y)

    def starting_mean(self, response: Response) -> Floats:
        return _BINOMIAL.starting_mean(response)

    def sides(self, response: Response, log_mu: Floats, log_complement: Floats, order: int) -> tuple[Side, Side]:
        trials = _trials(response)
        return self._side(response.y * trials, log_mu, order), self._side(
            (1 - response.y) * trials, log_complement, order
        )

    def _side(self, count: Floats, log_p: Floats, order: int) -> Side:
        """Minus the sum of log(p + j / precision) over j < count."""
        log_p = np.maximum(log_p, -140.0) if np.any(self.working) else log_p
        inverse = np.exp(-np.maximum(log_p, -140.0))
        step = self._step * inverse
        rising, *slopes = log_rising(count, step, order)
        loss = -count * log_p - rising
        if not order:
            return Side(loss, ())
        first, second = step * slopes[0], step * step * slopes[1]
        in_mean = first - count, count - 2 * first - second
        if order == 2:
            return Side(loss, in_mean)
        second_slope = -2 * slopes[0] - step * (4 * slopes[1] + step * slopes[2])
        in_shape = -slopes[0], -slopes[1] * inverse, slopes[0] + step * slopes[1], second_slope
        third = 6 * (first + second) + step * step * step * slopes[2] - 2 * count
        return Side(loss, (*in_mean, third), tuple(part * inverse for part in in_shape))

    def constant(self, response: Response) -> tuple[Numbers, Numbers, Numbers]:
        trials = _trials(response)
        rising, first, second = log_rising(np.asarray(trials), self._step, 2)
        return rising - _BINOMIAL.log_ways(response.y * trials, trials), first, second

    def own_terms(self, response: Response, eta: Floats) -> ShapeTerms:
        return from_reciprocal(super().own_terms(response, eta), self.working)

    # The expected information would need a sum over all outcomes, so the quasi-likelihood's stands in for it.

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        loss, score, weight = super().unit_terms(response, eta, curvature)
        trials = _divisor(response)
        if curvature == "expected":
            up, down = self.link.hazards(eta, *self.link.log_probabilities(eta))
            return RowTerms(loss / trials, score / trials, up * down / self._inflation(response.trials))
        return RowTerms(loss / trials, score / trials, None if weight is None else weight / trials)

    def unit_weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        if curvature == "expected":
            return Binomial(self.link).unit_weight_slope(response, eta, curvature) / self._inflation(response.trials)
        return super().unit_weight_slope(response, eta, curvature) / _divisor(response)

    def shape_moments(self, response: Response, mu: Floats) -> Floats:
        trials, variance = _trials(response), self.variance(mu)
        weight = np.subtract(trials, 1) / self._inflation(trials) ** 2
        return summed(response, weight * (trials * (response.y - mu) ** 2 - variance), weight * (trials - 1) * variance)

    def starting_shape(self, moments: Floats) -> tuple[float, ...]:
        correlation = min(max(float(moments[0] / moments[1]), 0.0), 0.9) if moments[1] > 0 else 0.0
        return (-math.log1p(-correlation),) * self.estimated

    def row_log_likelihood(self, response: Response, mu: Floats, dispersion: float) -> Floats:
        trials = _trials(response)
        rows = self.log_likelihood(response.y * trials, mu, trials=trials)
        return weighted(rows, product(response.weights, response.frequency))

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        successes, size = np.asarray(np.clip(y, 0, trials), dtype=float), np.asarray(trials, dtype=float)
        chances: tuple[Numbers, Numbers] = mu, 1 - mu
        logs = [np.log(np.maximum(chance, 1e-300)) for chance in chances]
        own = self.scaled(dispersion)
        loss = own._side(successes, logs[0], 0).loss + own._side(size - successes, logs[1], 0).loss
        inside = _BINOMIAL.log_ways(successes, size) - loss - log_rising(size, own._step, 0)[0]
        return np.where(np.less(y, 0) | np.greater(y, trials), -np.inf, inside)

    def _probabilities(self, counts: Floats, mu: Floats, dispersion: Floats, trials: Floats) -> Floats:
        """For a run of counts down each column, by the ratio of neighbouring probabilities."""
        before, step = np.minimum(counts[:-1], trials - 1), self._step * dispersion
        left = trials - before
        ratios = left * (mu + 1e-300 + before * step) / ((before + 1) * (1 - mu + 1e-300 + (left - 1) * step))
        start = self.log_likelihood(counts[:1], mu, dispersion, trials)
        return np.asarray(np.exp(np.cumsum(np.vstack([start, np.log(ratios)]), axis=0)))

    def _counts(self, mu: Numbers, dispersion: Numbers, trials: Numbers) -> SummedCounts:
        # The distribution is sub-Gaussian (Marchal & Arbel 2017), which bounds where its mass can lie.
        size, mu = np.round(trials), np.clip(mu, 1e-60, 1 - 2.0**-53)
        first = np.floor(np.maximum(size * mu - 4.5 * np.sqrt(size * (1 + size * self._step * dispersion)), 0))
        return SummedCounts(self._probabilities, first, size, (mu, dispersion, size))

    @quiet
    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return self._counts(mu, dispersion, trials).cdf(y) if self.working else _BINOMIAL.cdf(y, mu, trials=trials)

    @quiet
    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return (
            self._counts(mu, dispersion, trials).quantile(p)
            if self.working
            else _BINOMIAL.quantile(p, mu, trials=trials)
        )

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        if np.any((step := np.maximum(self._step * dispersion, 1e-20)) > 1e-20):
            mu = rng.beta(np.maximum(mu, 1e-300) / step, np.maximum(np.subtract(1, mu), 1e-300) / step)
        return _BINOMIAL.sample(rng, mu, trials=trials)

    def simulate(self, rng: np.random.Generator, response: Response, mu: Floats, dispersion: Numbers) -> Floats:
        trials = np.maximum(np.round(_trials(response)), 1)
        return np.asarray(self.sample(rng, mu, dispersion, trials) / trials)


def _trials(response: Response) -> Numbers:
    return 1.0 if response.trials is None else response.trials


def _divisor(response: Response) -> Numbers:
    """Unit terms are for one trial, as `terms` multiplies them by the trials."""
    return 1.0 if response.trials is None else response.trials + (response.trials == 0)
