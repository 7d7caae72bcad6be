"""The binomial family and its quasi-likelihood."""

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import Curvature, Family
from linkwise.families.derivatives import RowTerms, filled, third_derivative
from linkwise.families.discrete import cornish_fisher, count_quantile
from linkwise.families.response import Response, product, weighted


class _BinomialVariance(Family):
    """Works from log(mu) and log(1 - mu), so that neither tail rounds to 0 or 1."""

    default_link = canonical_link = "logit"
    mean_range = (0.0, 1.0)
    support = "0 or 1, two labels, cbind(successes, failures), or a proportion with the trials as weights"
    has_trials = True
    discrete = True

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(np.multiply(mu, np.subtract(1, mu)))

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(2 * (special.rel_entr(y, mu) + special.rel_entr(np.subtract(1, y), np.subtract(1, mu))))

    def in_support(self, y: Floats) -> Bools:
        return (y >= 0) & (y <= 1)

    def starting_mean(self, response: Response) -> Floats:
        trials = 1.0 if response.precision is None else response.precision
        return (trials * response.y + 0.5) / (trials + 1)

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        y = response.y
        if self.canonical and eta.max(initial=0.0) < 500:
            # One exp and one log a row. The error in the loss is absolute, which is what sums need.
            mu = np.exp(eta)
            total = mu + 1
            mu /= total
            loss = np.log(total) - y * eta
            if response.trials is not None or self.estimates_dispersion:
                loss += response.negative_entropy
            return RowTerms(loss, y - mu, None if curvature is None else mu / total)
        log_mu, log_complement = self.link.log_probabilities(eta)
        up, down = self.link.hazards(eta, log_mu, log_complement)
        gain, cost = y * up, (1 - y) * down
        weight = None
        if curvature == "expected":
            weight = up * down
        elif curvature == "observed":
            bend = self.link.curvatures(eta)[0]
            weight = gain * (up - bend) + cost * (down + bend)
        return RowTerms(response.negative_entropy - y * log_mu - (1 - y) * log_complement, gain - cost, weight)

    def unit_weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        if self.canonical:
            odds = np.exp(np.minimum(eta, 200))
            total = 1 + odds
            return np.asarray(odds * (1 - odds) / (total * total * total))
        up, down = self.link.hazards(eta, *self.link.log_probabilities(eta))
        curvatures = self.link.curvatures(eta)
        if curvature == "expected":
            return up * down * (2 * curvatures[0] - up + down)
        of_minus_log = (-1.0, 1.0, -2.0)
        successes, failures = (
            third_derivative(of_minus_log, up, curvatures),
            third_derivative(of_minus_log, -down, curvatures),
        )
        return filled(response.y * successes + (1 - response.y) * failures, eta)

    def natural_parameter(self, eta: Floats) -> Floats:
        log_mu, log_complement = self.link.log_probabilities(eta)
        return log_mu - log_complement


class QuasiBinomial(_BinomialVariance):
    name = "quasibinomial"
    estimates_dispersion = True
    has_likelihood = False


class Binomial(_BinomialVariance):
    name = "binomial"

    def row_log_likelihood(self, response: Response, mu: Floats, dispersion: float) -> Floats:
        trials = 1.0 if response.trials is None else response.trials
        rows = self.log_likelihood(response.y * trials, mu, trials=trials)
        return weighted(rows, product(response.weights, response.frequency))

    @staticmethod
    def log_ways(y: Numbers, trials: Numbers) -> Floats:
        return np.asarray(-np.log1p(trials) - special.betaln(np.add(y, 1), np.subtract(trials, y) + 1))

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        failures = np.subtract(trials, y)
        log_probability = self.log_ways(y, trials) + special.xlogy(y, mu) + special.xlog1py(failures, np.negative(mu))
        return np.asarray(np.where(np.less(y, 0) | (failures < 0), -np.inf, log_probability))

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        k = np.floor(y)
        inside = special.betainc(np.maximum(trials - k, 1e-300), np.maximum(k, 0) + 1, np.subtract(1, mu))
        return np.where(k < 0, 0.0, np.where(k >= trials, 1.0, inside))

    @quiet
    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        mean = np.multiply(trials, mu)
        variance = mean * np.subtract(1, mu)
        guess = cornish_fisher(p, mean, variance, variance * (1 - np.multiply(2, mu)))
        return count_quantile(self.cdf, p, guess, trials, mu, 1.0, trials)

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        if np.all(np.equal(trials, 1)):
            return np.asarray(rng.random(np.shape(mu)) < mu, dtype=float)
        return np.asarray(rng.binomial(np.round(trials).astype(np.int64), mu), dtype=float)

    def simulate(self, rng: np.random.Generator, response: Response, mu: Floats, dispersion: Numbers) -> Floats:
        trials = 1.0 if response.trials is None else np.maximum(np.round(response.trials), 1)
        return self.sample(rng, mu, trials=trials) / trials
