"""What the solver needs to know about the function that it minimises."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats, Numbers
from linkwise.families.base import Curvature
from linkwise.linalg.quadratic import upper_root


class Point(NamedTuple):
    """The loss, minus its gradient, and its curvature if asked for. An impossible point's loss is inf or nan."""

    loss: float
    score: Floats
    information: Floats | None = None

    def over(self, dispersion: float) -> Point:
        return Point(
            self.loss / dispersion,
            self.score / dispersion,
            None if self.information is None else self.information / dispersion,
        )


class Constraints(NamedTuple):
    """Linear limits on the parameters: normals @ params <= limits."""

    normals: Floats
    limits: Floats


class Objective(ABC):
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
    is_constrained = False
    stiff_constraints = False
    """Whether the expected curvature is infinite on a constraint, so that scoring would stick there."""
    fisher_curvature: Curvature = "observed"
    """The curvature that score tests use: "expected" only if that is the true Fisher information."""

    @abstractmethod
    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point: ...

    def evaluate_many(self, stack: Floats) -> tuple[Floats, Floats]:
        """The loss and the score at each row of `stack`."""
        points = [self.evaluate(params, None) for params in stack]
        return np.array([point.loss for point in points]), np.array([point.score for point in points])

    def violated(self, params: Floats) -> Constraints | None:
        """The constraints that `params` is furthest past, by more than rounding. The loss is finite on a constraint."""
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


class DerivedObjective(Objective):
    """One that is built on another, and so has its traits and its scale."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.exact_expected, self.fisher_curvature = objective.exact_expected, objective.fisher_curvature
        self.is_constrained, self.stiff_constraints = objective.is_constrained, objective.stiff_constraints
        self.costly_curvature = objective.costly_curvature

    def scale(self, loss: float) -> float:
        return self.objective.scale(loss)


def differenced_hessian(
    scores_at: Callable[[Floats], Floats],
    params: Floats,
    guess: Floats,
    n_exact: int = 0,
    step: float = 1e-6,
    bounds: tuple[Numbers, Numbers] = (-math.inf, math.inf),
) -> Floats:
    """The Hessian by forward differences of the score, along directions in which `guess` is the identity.

    So collinearity does not magnify the error. The first `n_exact` rows of the guess are taken as exact.
    """
    root = upper_root(guess)
    directions = linalg.solve_triangular(root, np.eye(len(root)), check_finite=False).T[n_exact:]
    room = step * np.abs(directions).max(axis=0)
    base = np.clip(params, bounds[0] + room, bounds[1] - room)
    scores = scores_at(np.vstack([base, base + step * directions]))
    changes = (scores[0] - scores[1:]) / step
    whitened = np.eye(len(root))
    whitened[n_exact:, n_exact:] = changes @ directions.T
    return np.asarray(root.T @ (whitened + whitened.T) @ root / 2)


def violated_bounds(params: Floats, lower: Floats, upper: Floats) -> Constraints | None:
    """`Objective.violated` for simple bounds on each parameter."""
    under, over = np.flatnonzero(params < lower - 1e-13), np.flatnonzero(params > upper + 1e-13)
    if not under.size and not over.size:
        return None
    normals = np.zeros((under.size + over.size, len(params)))
    normals[np.arange(len(normals)), np.concatenate([under, over])] = np.repeat([-1.0, 1.0], [under.size, over.size])
    return Constraints(normals, np.concatenate([-lower[under], upper[over]]))
