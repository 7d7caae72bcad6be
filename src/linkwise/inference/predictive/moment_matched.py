"""Distributions with the mean and variance of a quasi family, which has none of its own."""

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers
from linkwise.families.binomial import Binomial, QuasiBinomial
from linkwise.families.discrete import SummedCounts, cornish_fisher, count_quantile
from linkwise.families.gamma import Gamma
from linkwise.families.poisson import QuasiPoisson
from linkwise.families.stirling import log_rising

_BINOMIAL, _GAMMA = Binomial(), Gamma()
# A dispersion is kept this far from the values at which a matched distribution's parameters are infinite.
_MARGIN = 1e-6


class MatchedCounts(QuasiPoisson):
    """Above a dispersion of one, a negative binomial. Below it, a binomial with a chance of 1 - dispersion, whose
    trials are one of the two whole numbers around mu / chance.
    """

    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        size, chance, is_wide = _count_parameters(mu, dispersion)
        ways = -np.log(size + y) - special.betaln(size, np.add(y, 1))
        wide = ways + size * np.log1p(-chance) + special.xlogy(y, chance)
        fewer, more = (_BINOMIAL.log_likelihood(y, chance, trials=np.floor(size) + extra) for extra in (0, 1))
        return np.where(is_wide, wide, np.logaddexp(fewer + np.log1p(-(size % 1)), more + np.log(size % 1)))

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        k, size, chance, is_wide = np.broadcast_arrays(np.floor(y), *_count_parameters(mu, dispersion))
        below = np.empty(k.shape)
        below[is_wide] = special.betainc(size[is_wide], k[is_wide] + 1, 1 - chance[is_wide])
        at, size, chance = k[~is_wide], size[~is_wide], chance[~is_wide]
        fewer, more = (_BINOMIAL.cdf(at, chance, trials=np.floor(size) + extra) for extra in (0, 1))
        below[~is_wide] = fewer + size % 1 * (more - fewer)
        return np.where(k < 0, 0.0, below)

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        variance = np.multiply(mu, dispersion)
        guess = cornish_fisher(p, mu, variance, variance * (2 * dispersion - 1))
        return count_quantile(self.cdf, p, guess, np.inf, mu, dispersion)

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        size, chance, is_wide = _count_parameters(*np.broadcast_arrays(mu, dispersion))
        draws = np.empty(size.shape)
        draws[is_wide] = rng.poisson(rng.gamma(size[is_wide], chance[is_wide] / (1 - chance[is_wide])))
        size = size[~is_wide]
        draws[~is_wide] = rng.binomial((size + rng.random(size.shape)).astype(np.int64), chance[~is_wide])
        return draws


def _count_parameters(mu: Numbers, dispersion: Numbers) -> tuple[Floats, Floats, Bools]:
    excess: Floats = np.subtract(dispersion, 1)
    is_wide, gap = excess > 0, np.abs(excess).clip(_MARGIN)
    return np.asarray(mu / gap), np.where(is_wide, gap / (1 + gap), gap), np.asarray(is_wide)


class MatchedAmounts(QuasiPoisson):
    """A gamma distribution, for responses that are not counts."""

    discrete = False

    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return _GAMMA.log_likelihood(y, mu, dispersion / mu)

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return _GAMMA.cdf(y, mu, dispersion / mu)

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return _GAMMA.quantile(p, mu, dispersion / mu)

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return _GAMMA.sample(rng, mu, dispersion / mu)


class MatchedSuccesses(QuasiBinomial):
    """A beta-binomial. Its dispersion can only lie between one (the binomial) and the number of trials."""

    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        step, failures = _step(dispersion, trials), np.subtract(trials, y)
        mu = np.clip(mu, 1e-100, 1 - 1e-16)
        rising = [
            log_rising(np.maximum(count, 0.0), step / p, 0)[0]
            for count, p in ((y, mu), (failures, 1 - mu), (trials, 1))
        ]
        return _BINOMIAL.log_likelihood(y, mu, trials=trials) + rising[0] + rising[1] - rising[2]

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return self._counts(mu, dispersion, trials).cdf(y)

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return self._counts(mu, dispersion, trials).quantile(p)

    def _counts(self, mu: Numbers, dispersion: Numbers, trials: Numbers) -> SummedCounts:
        first = np.floor(np.maximum(trials * mu - 4.5 * np.sqrt(trials * (1 + trials * _step(dispersion, trials))), 0))
        return SummedCounts(self._probabilities, first, trials, (mu, dispersion, trials))

    def _probabilities(self, counts: Floats, mu: Floats, dispersion: Floats, trials: Floats) -> Floats:
        return np.exp(self.log_likelihood(counts, mu, dispersion, trials))

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return _BINOMIAL.sample(rng, rng.beta(*_beta_shapes(mu, _correlation(dispersion, trials))), trials=trials)


class MatchedProportions(QuasiBinomial):
    """A beta distribution, for proportions that are not counts of successes."""

    discrete = has_trials = False

    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        a, b = _beta_shapes(mu, dispersion)
        return np.asarray(special.xlogy(a - 1, y) + special.xlog1py(b - 1, np.negative(y)) - special.betaln(a, b))

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.betainc(*_beta_shapes(mu, dispersion), np.clip(y, 0, 1)))

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.betaincinv(*_beta_shapes(mu, dispersion), p))

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(rng.beta(*_beta_shapes(mu, dispersion)))


def _correlation(dispersion: Numbers, trials: Numbers) -> Floats:
    others: Floats = np.maximum(trials - 1, 1)
    least: Floats = _MARGIN / np.maximum(trials, 1)
    matched: Floats = (dispersion - 1) / others
    return np.maximum(matched, least)


def _step(dispersion: Numbers, trials: Numbers) -> Floats:
    """One over the sum of the beta distribution's shapes."""
    correlation = np.minimum(_correlation(dispersion, trials), 1 - _MARGIN)
    return np.asarray(correlation / (1 - correlation))


def _beta_shapes(mu: Numbers, share: Numbers) -> tuple[Floats, Floats]:
    """For a variance of share * mu * (1 - mu)."""
    total, mu = 1 / np.minimum(share, 1 - _MARGIN) - 1, np.clip(mu, 1e-150, 1 - 1e-16)
    return np.asarray(mu * total), np.asarray((1 - mu) * total)
