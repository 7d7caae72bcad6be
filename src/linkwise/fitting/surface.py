"""What the solver needs to know about the function that it minimises."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.families.base import Curvature


class Point(NamedTuple):
    """The loss, minus its gradient, and its curvature if asked for. An impossible point's loss is inf or nan."""

    loss: float
    score: Floats
    information: Floats | None = None


class Walls(NamedTuple):
    """Linear limits on the parameters: normals @ params <= limits."""

    normals: Floats
    limits: Floats


class Surface(ABC):
    """A loss over a vector of parameters: minus a log-likelihood (times the dispersion), up to a constant.

    The parameters should be of comparable size. "expected" curvature may be any cheap positive definite
    approximation; "observed" curvature is the Hessian.
    """

    exact_expected = False
    """Whether the two curvatures are the same."""
    costly_curvature = False
    """Whether an old curvature is worth reusing for as long as it makes good progress."""
    patience = 0.02
    """Progress is good while each step multiplies the Newton decrement by no more than this."""
    has_walls = False
    stiff_walls = False
    """Whether the expected curvature is infinite on a wall, so that scoring would stick there."""
    fisher_curvature: Curvature = "observed"
    """The curvature that score tests use: "expected" only if that is the true Fisher information."""

    @abstractmethod
    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point: ...

    def evaluate_many(self, stack: Floats) -> tuple[Floats, Floats]:
        """The loss and the score at each row of `stack`."""
        points = [self.evaluate(params, None) for params in stack]
        return np.array([point.loss for point in points]), np.array([point.score for point in points])

    def crossed_walls(self, params: Floats) -> Walls | None:
        """The walls that `params` is furthest past, by more than rounding. The loss is finite on a wall."""
        return None

    def restart(self, params: Floats) -> Floats | None:
        """Another start, if `params` may be stationary only by symmetry, as a zero variance is in its square root."""
        return None

    def other_starts(self, params: Floats) -> list[Floats]:
        """Points from which a minimum other than `params` may be reached, if there may be one."""
        return []

    def scale(self, loss: float) -> float:
        """The size of one unit of log-likelihood, roughly: the dispersion."""
        return 1.0


class DerivedSurface(Surface):
    """One that is built on another, and so has its traits and its scale."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self.exact_expected, self.fisher_curvature = surface.exact_expected, surface.fisher_curvature
        self.has_walls, self.stiff_walls = surface.has_walls, surface.stiff_walls
        self.costly_curvature = surface.costly_curvature

    def scale(self, loss: float) -> float:
        return self.surface.scale(loss)


def differenced_information(surface: Surface, params: Floats, guess: Floats) -> Floats:
    """The Hessian by central differences of the exact score, in steps that suit a `guess` at it."""
    steps = 1e-4 / np.sqrt(np.maximum(guess.diagonal(), 1e-4 * surface.scale(0.0)) / surface.scale(0.0))
    scores = surface.evaluate_many(np.vstack([params - np.diag(steps), params + np.diag(steps)]))[1]
    hessian = (scores[: len(params)] - scores[len(params) :]) / (2 * steps[:, None])
    return np.asarray((hessian + hessian.T) / 2)


def crossed_bounds(params: Floats, lower: Floats, upper: Floats) -> Walls | None:
    """`Surface.crossed_walls` for simple bounds on each parameter."""
    under, over = np.flatnonzero(params < lower - 1e-13), np.flatnonzero(params > upper + 1e-13)
    if not under.size and not over.size:
        return None
    normals = np.zeros((under.size + over.size, len(params)))
    normals[np.arange(len(normals)), np.concatenate([under, over])] = np.repeat([-1.0, 1.0], [under.size, over.size])
    return Walls(normals, np.concatenate([-lower[under], upper[over]]))
