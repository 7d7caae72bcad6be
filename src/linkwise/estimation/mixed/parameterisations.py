"""Coordinates for the covariance matrix of one term's effects."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkwise.arrays import Bools, Floats, Ints

# The slope in a variance is that in its root over twice the root, so it is taken this far from zero.
_LEAST_ROOT = 1e-7


@dataclass(frozen=True, eq=False)
class Parameterisation(ABC):
    basis: Floats
    """The root is this times a matrix that the coordinates fill. It carries the units."""
    correlated: bool

    @cached_property
    def entries(self) -> tuple[Ints, Ints]:
        """The row and the column of each coordinate."""
        width = len(self.basis)
        rows, columns = np.tril_indices(width) if self.correlated else np.diag_indices(width)
        return rows, columns

    @property
    def size(self) -> int:
        return len(self.entries[0])

    @property
    @abstractmethod
    def squared(self) -> Bools:
        """The coordinates that are variances."""

    @abstractmethod
    def root(self, theta: Floats) -> tuple[Floats, Floats]:
        """A square root of the covariance, and its derivative in each coordinate."""

    @abstractmethod
    def coordinates(self, root: Floats) -> Floats:
        """Those of the covariance root @ root'."""

    def exact_root(self, theta: Floats) -> Floats:
        """With a zero variance as exactly that."""
        return self.root(theta)[0]

    def bounds(self) -> tuple[Floats, Floats]:
        return np.where(self.squared, 0.0, -np.inf), np.full(self.size, np.inf)

    def _triangle(self, root: Floats) -> Floats:
        inner = np.linalg.solve(self.basis, root)
        if self.correlated:
            inner = np.asarray(np.linalg.qr(inner.T, mode="r")).T
        return np.asarray(inner * np.where(inner.diagonal() < 0, -1.0, 1.0))

    def _filled(self, values: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        triangle, derivatives = np.zeros_like(self.basis), np.zeros((self.size, *self.basis.shape))
        triangle[self.entries] = values
        derivatives[np.arange(self.size), *self.entries] = slopes
        return triangle, derivatives


@dataclass(frozen=True, eq=False)
class Triangular(Parameterisation):
    """The entries of a Cholesky factor, which need no bounds: a zero variance is an ordinary stationary point.

    That suits the fit, but a search that starts there never leaves. So for profiles the entries that are alone in
    their columns can be `bounded`: squared, and bounded by zero. The coordinate `spared` is only bounded.
    """

    bounded: bool = False
    spared: int = -1

    @cached_property
    def squared(self) -> Bools:
        alone = self.entries[1] == len(self.basis) - 1 if self.correlated else np.ones(self.size, dtype=bool)
        return np.asarray(alone & self.bounded & (np.arange(self.size) != self.spared))

    def root(self, theta: Floats) -> tuple[Floats, Floats]:
        values, slopes = theta, np.ones(self.size)
        if self.bounded:
            roots = np.sqrt(np.maximum(theta, _LEAST_ROOT**2))
            values, slopes = np.where(self.squared, roots, theta), np.where(self.squared, 0.5 / roots, 1.0)
        triangle, derivatives = self._filled(values, slopes)
        return self.basis @ triangle, self.basis @ derivatives

    def exact_root(self, theta: Floats) -> Floats:
        values = np.where(self.squared, np.sqrt(np.maximum(theta, 0.0)), theta)
        return np.asarray(self.basis @ self._filled(values, values)[0])

    def coordinates(self, root: Floats) -> Floats:
        return np.asarray(self._triangle(root)[self.entries] ** np.where(self.squared, 2, 1))

    def bounds(self) -> tuple[Floats, Floats]:
        lower, upper = super().bounds()
        return np.where(np.arange(self.size) == self.spared, 0.0, lower), upper


@dataclass(frozen=True, eq=False)
class Angular(Parameterisation):
    """Starts with two standard deviations and the arcsine of their correlation. The rest are a Cholesky factor's."""

    @cached_property
    def squared(self) -> Bools:
        return np.zeros(self.size, dtype=bool)

    def root(self, theta: Floats) -> tuple[Floats, Floats]:
        triangle, derivatives = self._filled(theta, np.ones(self.size))
        length, sine, cosine = theta[1], math.sin(theta[2]), math.cos(theta[2])
        triangle[1, :2] = length * sine, length * cosine
        derivatives[1:3, 1, :2] = (sine, cosine), (length * cosine, -length * sine)
        return self.basis @ triangle, self.basis @ derivatives

    def coordinates(self, root: Floats) -> Floats:
        theta = self._triangle(root)[self.entries]
        theta[1:3] = math.hypot(theta[1], theta[2]), math.atan2(theta[1], theta[2])
        return np.asarray(theta)

    def bounds(self) -> tuple[Floats, Floats]:
        lower, upper = super().bounds()
        lower[:3], upper[2] = (0.0, 0.0, -math.pi / 2), math.pi / 2
        return lower, upper
