"""A response's distribution, averaged over what is not known about its parameters."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special
lazy from scipy import stats

from linkwise.arrays import Floats, Ints, Numbers
from linkwise.families.discrete import smallest_count
from linkwise.families.links import LINKS
from linkwise.inference.predictive.quadrature import adaptive_average, hermite, hermite_sizes
from linkwise.inference.predictive.response import LARGEST_AMOUNT, LARGEST_COUNT, ResponseDistribution, taken
from linkwise.inference.roots import invert
from linkwise.results.estimands import Scale

_REACH = 5.0
"""How many standard deviations of the linear predictor are looked at to choose a rule."""
_FEW_ENTRIES = 64


@dataclass(frozen=True, eq=False)
class Mixture:
    """A distribution whose linear predictor is normal."""

    conditional: ResponseDistribution
    scale: Scale
    centre: Floats
    spread: Floats

    def average(self, outcome: Floats, at: Ints, *, mass: bool = False) -> Floats:
        """The cdf, or the mass, of each outcome for the rows `at`."""
        sizes, found = self._rule_sizes[at], np.empty(len(at))
        if len(at) <= _FEW_ENTRIES:
            sizes = np.where(sizes > 0, sizes.max(initial=0), 0)
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            some = np.flatnonzero(sizes == size)
            values = partial(self._values, outcome[some], at[some])
            if size:
                points, weights = hermite(size)
                found[some] = weights @ values(mass, points[:, None], slice(None))
            else:
                found[some] = adaptive_average(
                    partial(values, False), len(some), partial(values, True) if mass else None
                )
        return found

    def guess(self, p: float) -> Floats:
        """Nearly the quantile: its normal score is shared between the linear predictor and the response."""
        shift, noise = self._deviations
        angle, score = np.arctan2(shift, noise), special.ndtri(p)
        eta = self.centre + (1 if self.scale.link.increasing else -1) * score * np.sin(angle) * self.spread
        guess = self.conditional.quantile(special.ndtr(score * np.cos(angle)), self.scale.answer(eta))
        return np.where(np.isfinite(guess), guess, self.mean)

    @cached_property
    def mean(self) -> Floats:
        return self.conditional.moments(self.scale.answer(self.centre))[0]

    @property
    def deviation(self) -> Floats:
        """Roughly, the standard deviation."""
        return np.asarray(np.hypot(*self._deviations))

    @cached_property
    def _deviations(self) -> tuple[Floats, Floats]:
        """That of the mean, and that of the response around it."""
        means, variances = self._moments(1.0)
        return np.abs(means[2] - means[0]) / 2, np.sqrt(variances[1])

    @cached_property
    def _rule_sizes(self) -> Ints:
        means, variances = self._moments(_REACH)
        shifts = np.abs(means[::2] - means[1]) / _REACH
        steepness = np.where(shifts == 0, 0.0, shifts / np.sqrt(np.minimum(variances[::2], variances[1]))).max(axis=0)
        room = np.minimum(self.centre - self.scale.low, self.scale.high - self.centre)
        if not self.scale.link.increasing:
            room = np.abs(self.centre)
        return np.where(room < 1.2 * _REACH * self.spread, 0, hermite_sizes(steepness))

    def _moments(self, reach: float) -> tuple[Floats, Floats]:
        return self.conditional.moments(
            self.scale.answer(self.centre + np.array([[-reach], [0], [reach]]) * self.spread)
        )

    def _values(self, outcome: Floats, at: Ints, mass: bool, z: Floats, entries: Ints | slice) -> Floats:
        rows = at[entries]
        conditional, mu = self.conditional.take(rows), self.scale.answer(self.centre[rows] + z * self.spread[rows])
        return (conditional.mass if mass else conditional.cdf)(outcome[entries], mu)


class Forecast(ABC):
    """The distribution of a new outcome for each of some rows. `at` says which row each outcome is for."""

    conditional: ResponseDistribution
    n_rows: int

    @abstractmethod
    def cdf(self, outcome: Floats, at: Ints) -> Floats: ...

    @abstractmethod
    def mass(self, outcome: Floats, at: Ints) -> Floats:
        """The probability of a count, or the density of an amount."""

    @abstractmethod
    def quantile(self, p: float) -> Floats: ...

    def holds(self, low: Floats, high: Floats) -> Floats:
        """The probability of an outcome from low to high, both included."""
        at, most = np.arange(self.n_rows), LARGEST_COUNT if self.conditional.family.discrete else LARGEST_AMOUNT
        upto = np.where(np.isposinf(high), 1.0, self.cdf(np.minimum(high, most), at))
        return np.asarray(np.clip(upto - self.cdf(np.clip(self.conditional.before(low), -most, most), at), 0, 1))


@dataclass(frozen=True, eq=False)
class StudentForecast(Forecast):
    """The closed form for a normal response whose mean is the linear predictor."""

    conditional: ResponseDistribution
    centre: Floats
    spread: Floats
    df: Numbers

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return len(self.centre)

    def cdf(self, outcome: Floats, at: Ints) -> Floats:
        return np.asarray(special.stdtr(taken(self.df, at), (outcome - self.centre[at]) / self.spread[at]))

    def mass(self, outcome: Floats, at: Ints) -> Floats:
        return np.asarray(stats.t.pdf(outcome, taken(self.df, at), self.centre[at], self.spread[at]))

    def quantile(self, p: float) -> Floats:
        return np.asarray(self.centre + special.stdtrit(self.df, p) * self.spread)

    def holds(self, low: Floats, high: Floats) -> Floats:
        """An exact fit has no spread."""
        return np.where(low == high, 1.0, super().holds(low, high))


class MixedForecast(Forecast):
    """Mixtures, one for each value of an uncertain dispersion, with their weights."""

    def __init__(self, mixtures: list[Mixture], weights: Floats) -> None:
        self.mixtures, self.weights, self.typical = mixtures, weights, mixtures[len(mixtures) // 2]
        self.conditional, self.n_rows = self.typical.conditional, len(self.typical.centre)

    def cdf(self, outcome: Floats, at: Ints) -> Floats:
        return np.asarray(self.weights @ [mixture.average(outcome, at) for mixture in self.mixtures])

    def mass(self, outcome: Floats, at: Ints) -> Floats:
        return np.asarray(self.weights @ [mixture.average(outcome, at, mass=True) for mixture in self.mixtures])

    def quantile(self, p: float) -> Floats:
        guess, family = self.typical.guess(p), self.conditional.family
        if not family.discrete:
            is_exact = len(self.mixtures) == 1 and not self.typical.spread.any()
            found = guess if is_exact else self._amount(p, guess)
            return np.where(np.abs(found) > LARGEST_AMOUNT, np.copysign(np.inf, found), found)
        most = np.broadcast_to(self.conditional.trials if family.has_trials else LARGEST_COUNT, guess.shape)
        counts = smallest_count(self.cdf, np.full(self.n_rows, p), np.round(guess), most)
        return np.where(counts >= LARGEST_COUNT, np.inf, counts)

    def _amount(self, p: float, guess: Floats) -> Floats:
        """Searches on a scale that has no ends."""
        least, most = self.conditional.family.mean_range
        link = LINKS["identity" if least < 0 else "log" if most > 1 else "logit"]
        rows, found, mean = np.arange(self.n_rows), np.full(self.n_rows, least), self.typical.mean
        if least == 0:
            rows = np.flatnonzero(~(self.cdf(found, rows) >= p))
        step = self.typical.deviation / link.derivative(link.forward(mean))
        start = link.forward(np.where((guess > least) & (guess < most), guess, mean))
        bound = LARGEST_AMOUNT if least < 0 else math.log(LARGEST_AMOUNT)
        step = np.minimum(step, 10.0 if least == 0 else np.inf)
        roots = invert(lambda t, at: self.cdf(link.inverse(t), rows[at]), p, start[rows], step[rows], bound)
        found[rows] = link.inverse(roots)
        return found
