"""The curvature of the marginal likelihood, and the restricted likelihood's extra term, from the working linear model.

That model's variance is V = W^-1 + Z G Z'.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats
from linkwise.fitting.mixed.elimination import NotPositive
from linkwise.fitting.mixed.modes import Mode
from linkwise.fitting.mixed.problem import Problem
from linkwise.linalg.cholesky import cholesky, damped_cholesky

_CANCELLED = 1e-5


class WorkingModel:
    def __init__(self, problem: Problem, mode: Mode) -> None:
        self.problem, self.mode = problem, mode

    @cached_property
    def _fixed(self) -> tuple[Floats, Floats, Floats]:
        """X'WZ, the modes u that each column of X would have as a response, and X'V^-1 X."""
        structure, x, elimination = self.problem.structure, self.problem.chunk.x, self.mode.elimination
        against = structure.against(x, self.mode.terms.weight)
        scaled = structure.transformed(elimination.roots, against, transposed=True)
        modes = elimination.solve(scaled)
        gram = x.gram(self.mode.terms.weight).matrix()
        information = gram - scaled @ modes.T
        if (information.diagonal() < _CANCELLED * gram.diagonal()).any():
            # The effects all but absorb a column. A sum of squares keeps the digits that the difference lost.
            fitted = [structure.times(effects, 0.0) for effects in structure.transformed(elimination.roots, modes)]
            left = x.expanded().T - fitted
            information = (left * self.mode.terms.weight) @ left.T + modes @ modes.T
        return against, modes, (information + information.T) / 2

    @property
    def fixed_information(self) -> Floats:
        return self._fixed[2]

    @property
    def step(self) -> float:
        """For forward differences, in standard errors: the root of the score's rounding error, or more."""
        mode = self.mode
        return max(1e-6, math.sqrt(2e-16 * float(np.abs(mode.eta).max()) * math.sqrt(np.abs(mode.terms.weight).max())))

    def restriction(self) -> tuple[float, list[Floats]]:
        """log(det(X'V^-1 X)) / 2, and its derivative in each factor's root (Patterson & Thompson 1971)."""
        structure, elimination = self.problem.structure, self.mode.elimination
        against, modes, information = self._fixed
        if (factor := cholesky(information)) is None:
            raise NotPositive
        left = against - structure.multiply(elimination.products, structure.transformed(elimination.roots, modes))
        # root' left should equal the modes. One refinement removes the rounding that a large variance magnifies.
        missed = elimination.solve(modes - structure.transformed(elimination.roots, left, transposed=True))
        left += structure.multiply(elimination.products, structure.transformed(elimination.roots, missed))
        pairs = zip(structure.split(left), structure.split(factor.inverse() @ modes), strict=True)
        return 0.5 * factor.log_determinant(), [-np.einsum("pal,pbl->ab", *pair) for pair in pairs]

    def _variates(self, changes: Sequence[Floats]) -> Floats:
        """dG Z's for each change dG in each term's covariance."""
        problem = self.problem
        variates, start = np.zeros((sum(map(len, changes)), problem.structure.size)), 0
        for own, target, pulls in zip(
            changes, problem.by_term(variates), problem.by_term(self.mode.pulls), strict=True
        ):
            target[start : start + len(own)] = own @ pulls
            start += len(own)
        return variates

    def average_information(self, changes: Sequence[Floats]) -> Floats:
        """Over the coefficients, the covariance and any dispersion (Gilmour, Thompson & Cullis 1995)."""
        structure, mode = self.problem.structure, self.mode
        against, modes, information = self._fixed
        variates = self._variates(changes)
        pushed = structure.multiply(mode.elimination.products, variates)
        cross, inner = variates @ against.T, pushed @ variates.T
        if mode.conditional.has_dispersion:
            # The variate of the log of the residual standard deviation is twice the working residual.
            edge = 2 * variates @ mode.pulls
            pushed = np.vstack([pushed, 2 * mode.pulls])
            cross = np.vstack([cross, 2 * self.problem.chunk.x.transposed_times(mode.terms.score)])
            inner = np.block([[inner, edge[:, None]], [edge, 8 * mode.terms.loss.sum()]])
        scaled = structure.transformed(mode.elimination.roots, pushed, transposed=True)
        cross, inner = cross - scaled @ modes.T, inner - scaled @ mode.elimination.solve(scaled).T
        explained = cross @ damped_cholesky(information).solve(cross.T) if information.size else 0.0
        return np.block([[information, cross.T], [cross, (inner + explained) / 2]])

    def effect_slopes(self, changes: Sequence[Floats]) -> Floats:
        """The derivatives of the modes b, in a row for each parameter."""
        structure, mode = self.problem.structure, self.mode
        variates = self._variates(changes)
        own = mode.conditional.own_terms(self.problem.chunk.response, mode.eta, mode.terms).score
        pushed = [
            self._fixed[0],
            structure.multiply(mode.elimination.products, variates),
            -structure.transposed_times(own),
        ]
        slopes = -mode.elimination.covariance_times(np.vstack(pushed))
        slopes[len(pushed[0]) :][: len(variates)] += variates
        return slopes


def upper_root(matrix: Floats) -> Floats:
    """R with R'R the matrix or, if that is not positive definite, a nearby one that is."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    try:
        return np.asarray(linalg.cholesky(matrix, check_finite=False))
    except linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix / np.outer(sizes, sizes))
        return np.asarray(
            np.linalg.qr(np.sqrt(np.maximum(np.abs(values), 1e-8))[:, None] * vectors.T * sizes, mode="r")
        )


def differenced_hessian(
    scores_at: Callable[[Floats], Floats],
    params: Floats,
    guess: Floats,
    n_exact: int,
    step: float,
    bounds: tuple[Floats, Floats],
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
