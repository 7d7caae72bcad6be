"""Link functions, with the derivatives of their inverses."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from linkwise.arrays import Floats, Numbers, quiet
from linkwise.errors import choose

_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Link(ABC):
    """eta = link(mu). Higher derivatives are given as ratios to the first, which stay finite in the tails."""

    name: ClassVar[str]
    mean_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    increasing: ClassVar[bool] = True

    @quiet
    def __call__(self, mu: ArrayLike) -> Floats:
        return self.forward(np.asarray(mu, dtype=float))

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def forward(self, mu: Floats) -> Floats: ...

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def derivative(self, eta: Floats) -> Floats:
        """d mu / d eta."""

    @abstractmethod
    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        """The second and third derivatives of mu, each divided by the first."""

    def relative_derivative(self, eta: Floats) -> Numbers:
        """d log(mu) / d eta."""
        return self.derivative(eta) / self.inverse(eta)

    def log_probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        """log(mu) and log(1 - mu)."""
        mu = self.inverse(eta)
        return np.log(mu), np.log1p(-mu)

    def hazards(self, eta: Floats, log_mu: Floats, log_complement: Floats) -> tuple[Floats, Floats]:
        """d mu / d eta divided by mu, and by 1 - mu."""
        slope = self.derivative(eta)
        return slope * np.exp(-log_mu), slope * np.exp(-log_complement)


class Identity(Link):
    name = "identity"
    mean_range = (-math.inf, math.inf)

    def forward(self, mu: Floats) -> Floats:
        return mu

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def derivative(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return 0.0, 0.0


class Log(Link):
    name = "log"
    mean_range = (0.0, math.inf)

    def forward(self, mu: Floats) -> Floats:
        return np.log(mu)

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def derivative(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return 1.0, 1.0

    def relative_derivative(self, eta: Floats) -> Numbers:
        return 1.0

    def log_probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        return eta, np.where(eta < -1, np.log1p(-np.exp(eta)), np.log(-np.expm1(eta)))

    def hazards(self, eta: Floats, log_mu: Floats, log_complement: Floats) -> tuple[Floats, Floats]:
        return np.ones_like(eta), np.exp(eta - log_complement)


class Logit(Link):
    name = "logit"

    def forward(self, mu: Floats) -> Floats:
        return np.asarray(special.logit(mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(special.expit(eta))

    def derivative(self, eta: Floats) -> Floats:
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return -np.tanh(eta / 2), 1 - 6 * self.derivative(eta)

    def log_probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        shared = np.log1p(np.exp(-np.abs(eta)))
        return np.minimum(eta, 0) - shared, -np.maximum(eta, 0) - shared

    def hazards(self, eta: Floats, log_mu: Floats, log_complement: Floats) -> tuple[Floats, Floats]:
        return np.exp(log_complement), np.exp(log_mu)


class Probit(Link):
    name = "probit"

    def forward(self, mu: Floats) -> Floats:
        return np.asarray(special.ndtri(mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(special.ndtr(eta))

    def derivative(self, eta: Floats) -> Floats:
        return np.asarray(np.exp(-0.5 * eta * eta) / math.sqrt(2 * math.pi))

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return -eta, eta * eta - 1

    def log_probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        tail = special.log_ndtr(-np.abs(eta))
        body = np.log1p(-np.exp(tail))
        return np.where(eta < 0, tail, body), np.where(eta < 0, body, tail)

    def hazards(self, eta: Floats, log_mu: Floats, log_complement: Floats) -> tuple[Floats, Floats]:
        log_slope = -0.5 * (eta * eta + math.log(2 * math.pi))
        return np.exp(log_slope - log_mu), np.exp(log_slope - log_complement)


class Cloglog(Link):
    name = "cloglog"

    def forward(self, mu: Floats) -> Floats:
        return np.asarray(np.log(-np.log1p(-mu)))

    def inverse(self, eta: Floats) -> Floats:
        return -np.expm1(-self._rate(eta))

    def derivative(self, eta: Floats) -> Floats:
        rate = self._rate(eta)
        return np.asarray(rate * np.exp(-rate))

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        rate = self._rate(eta)
        return 1 - rate, (1 - rate) ** 2 - rate

    def log_probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        rate = self._rate(eta)
        return np.where(eta < -40, eta, np.log(-np.expm1(-rate))), -rate

    def hazards(self, eta: Floats, log_mu: Floats, log_complement: Floats) -> tuple[Floats, Floats]:
        return np.exp(eta + log_complement - log_mu), -log_complement

    @staticmethod
    def _rate(eta: Floats) -> Floats:
        # The cap keeps the cube of the rate finite.
        return np.asarray(np.exp(np.minimum(eta, _LARGEST_EXPONENT / 4)))


class Cauchit(Link):
    name = "cauchit"

    def forward(self, mu: Floats) -> Floats:
        size = 1 / np.tan(math.pi * np.minimum(mu, 1 - mu))
        return np.asarray(np.sign(mu - 0.5) * size)

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(np.arctan2(1, -eta) / math.pi)

    def derivative(self, eta: Floats) -> Floats:
        return 1 / (math.pi * (1 + eta * eta))

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        spread = 1 + eta * eta
        return -2 * eta / spread, (6 * eta * eta - 2) / spread**2

    def log_probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        tail = self.inverse(-np.abs(eta))
        small, large = np.log(tail), np.log1p(-tail)
        return np.where(eta < 0, small, large), np.where(eta < 0, large, small)


class _Power(Link):
    """mu = eta ** exponent."""

    exponent: ClassVar[float]
    mean_range = (0.0, math.inf)

    def forward(self, mu: Floats) -> Floats:
        return mu ** (1 / self.exponent)

    def inverse(self, eta: Floats) -> Floats:
        return eta**self.exponent

    def derivative(self, eta: Floats) -> Floats:
        return self.exponent * eta ** (self.exponent - 1)

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        second = (self.exponent - 1) / eta
        return second, second * (self.exponent - 2) / eta

    def relative_derivative(self, eta: Floats) -> Numbers:
        return self.exponent / eta


class Inverse(_Power):
    name = "inverse"
    exponent = -1.0
    mean_range = (-math.inf, math.inf)
    increasing = False


class InverseSquared(_Power):
    name = "inverse_squared"
    exponent = -0.5
    increasing = False


class Sqrt(_Power):
    name = "sqrt"
    exponent = 2.0


LINKS: frozendict[str, Link] = frozendict(
    {
        link.name: link
        for link in (Identity(), Log(), Logit(), Probit(), Cloglog(), Cauchit(), Inverse(), InverseSquared(), Sqrt())
    }
)


def as_link(link: Link | str) -> Link:
    if isinstance(link, Link):
        return link
    if isinstance(link, str) and link in LINKS:
        return LINKS[link]
    return LINKS[choose("link", "inverse_squared" if link == "1/mu^2" else link, LINKS)]
