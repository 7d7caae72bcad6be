"""The distribution of each row's response, given its mean."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats, Ints, Numbers
from linkwise.families.base import Family
from linkwise.families.response import Response

LARGEST_COUNT = 1e15
LARGEST_AMOUNT = 1e140
"""Limits past these are reported as infinite."""

_LEAST_MEAN = 1e-150
# Below this the chance of a positive count, by which a hurdle divides, has lost half of its digits.
_LEAST_TRUNCATED_MEAN = 1e-8


class Sizes(NamedTuple):
    """The precision weights and the trials of some rows."""

    weights: Numbers = 1.0
    trials: Numbers = 1.0

    @staticmethod
    def of(response: Response) -> Sizes:
        return Sizes(*(1.0 if part is None else part for part in (response.weights, response.trials)))

    def take(self, at: Ints | Bools | slice) -> Sizes:
        return Sizes(taken(self.weights, at), taken(self.trials, at))


@dataclass(frozen=True, eq=False)
class ResponseDistribution:
    """Rows lie along the last axis. Outcomes are successes where there are trials, and events where a weight makes the
    response a rate: `exposure` times the response.
    """

    family: Family
    dispersion: Numbers = 1.0
    trials: Numbers = 1.0
    exposure: Numbers = 1.0
    zero: Numbers = 0.0
    """The chance of a zero whatever the mean."""
    hurdle: bool = False
    """Whether those are the only zeros."""

    def take(self, at: Ints | Bools | slice) -> ResponseDistribution:
        parts = (self.dispersion, self.trials, self.exposure, self.zero)
        dispersion, trials, exposure, zero = (taken(part, at) for part in parts)
        return ResponseDistribution(self.family, dispersion, trials, exposure, zero, self.hurdle)

    def with_zeros(self, zero: Numbers, hurdle: bool) -> ResponseDistribution:
        return replace(self, zero=zero, hurdle=hurdle)

    @property
    def least(self) -> float:
        return self.family.mean_range[0]

    @property
    def has_extra_zeros(self) -> bool:
        return bool(np.any(self.zero))

    def outcome(self, y: Floats) -> Floats:
        """What a response, as the solver holds it, stands for."""
        outcome = y * self.trials * self.exposure
        return np.round(outcome) if self.family.discrete else outcome

    def response(self, outcome: Floats) -> Floats:
        return outcome / (self.trials * self.exposure)

    def cdf(self, outcome: Numbers, mu: Floats) -> Floats:
        arguments = self._arguments(mu)
        below = self.family.cdf(outcome, *arguments)
        if self.hurdle:
            below = np.where(np.less(outcome, 1), 0.0, np.clip(1 - (1 - below) / self._positive(arguments), 0, 1))
        return below * (1 - self.zero) + self.zero * np.greater_equal(outcome, 0) if self.has_extra_zeros else below

    def before(self, outcome: Floats) -> Floats:
        """The point at which the cdf is the chance of anything less than `outcome`."""
        return outcome - 1 if self.family.discrete else np.where(outcome == self.least, -1.0, outcome)

    def mass(self, outcome: Numbers, mu: Floats) -> Floats:
        """The probability of a count, or the density of an amount."""
        arguments = self._arguments(mu)
        mass = np.exp(self.family.log_likelihood(outcome, *arguments))
        if self.hurdle:
            mass = np.where(np.equal(outcome, 0), 0.0, mass / self._positive(arguments))
        return mass * (1 - self.zero) + self.zero * np.equal(outcome, 0) if self.has_extra_zeros else mass

    def quantile(self, p: Numbers, mu: Floats) -> Floats:
        arguments = self._arguments(mu)
        if not (self.hurdle or self.has_extra_zeros):
            return self.family.quantile(p, *arguments)
        beyond = np.minimum((1 - p) / np.subtract(1, self.zero), 1)
        counts = self.family.quantile(1 - beyond * self._positive(arguments), *arguments)
        return np.where(beyond == 1, 0.0, np.maximum(counts, self.hurdle))

    def sample(self, rng: np.random.Generator, mu: Floats) -> Floats:
        if self.hurdle:
            return self.quantile(rng.random(mu.shape), mu)
        draws = self.family.sample(rng, *self._arguments(mu))
        return draws * (rng.random(mu.shape) >= self.zero) if self.has_extra_zeros else draws

    def moments(self, mu: Floats) -> tuple[Floats, Floats]:
        """The outcome's mean and variance."""
        arguments = self._arguments(mu)
        mean, variance = arguments[0] * self.trials, self.family.observation_variance(*arguments)
        if not (self.hurdle or self.has_extra_zeros):
            return mean, variance
        share = (1 - self.zero) / self._positive(arguments)
        return share * mean, np.maximum(share * (variance + (1 - share) * mean * mean), 0.0)

    def _arguments(self, mu: Floats) -> tuple[Floats, Numbers, Numbers]:
        most = 10 * LARGEST_COUNT if self.family.discrete else 1e10 * LARGEST_AMOUNT
        least = _LEAST_TRUNCATED_MEAN if self.hurdle else _LEAST_MEAN if self.least == 0 else -most
        return np.clip(mu * self.exposure, least, most), self.dispersion, self.trials

    def _positive(self, arguments: tuple[Floats, Numbers, Numbers]) -> Numbers:
        return -np.expm1(self.family.log_likelihood(0.0, *arguments)) if self.hurdle else 1.0


def taken(values: Numbers, at: Ints | Bools | slice) -> Numbers:
    return values[..., at] if isinstance(values, np.ndarray) and values.ndim else values
