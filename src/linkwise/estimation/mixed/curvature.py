"""The curvature of the marginal likelihood, and the restricted likelihood's extra term, from the working linear model.

That model's variance is V = W^-1 + Z G Z'.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.estimation.mixed.conditional import OwnTerms
from linkwise.estimation.mixed.modes import Mode
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.mixed.structure import Blocks
from linkwise.families.derivatives import contracted, weighed
from linkwise.linalg.block import Block
from linkwise.linalg.cholesky import covariance_root, damped_cholesky

_CANCELLED = 1e-5


class DeterminantSlopes(NamedTuple):
    score: Floats
    """Minus the derivative in each row's linear predictors."""
    in_roots: list[Floats]
    in_own: Floats
    adjoint: Floats


class WorkingModel:
    def __init__(self, problem: Problem, mode: Mode) -> None:
        self.problem, self.mode = problem, mode

    @cached_property
    def _fixed(self) -> tuple[Floats, Floats, Floats]:
        """X'WZ, the modes u that each column of X would have as a response, and X'V^-1 X."""
        structure, x, elimination = self.problem.structure, self.problem.chunk.matrix, self.mode.elimination
        against, gram = self._products()
        scaled = structure.transformed(elimination.roots, against, transposed=True)
        modes = elimination.solve(scaled)
        information = gram - scaled @ modes.T
        if isinstance(x, Block) and (information.diagonal() < _CANCELLED * gram.diagonal()).any():
            # The effects all but absorb a column. A sum of squares keeps the digits that the difference lost.
            fitted = [structure.times(effects, 0.0) for effects in structure.transformed(elimination.roots, modes)]
            left = x.expanded().T - fitted
            information = (left * self.mode.terms.weight) @ left.T + modes @ modes.T
        return against, modes, (information + information.T) / 2

    def _products(self) -> tuple[Floats, Floats]:
        problem, dispersion = self.problem, self.mode.conditional.dispersion
        if not problem.is_normal or problem.chunk.others:
            return problem.products(self.mode.terms.weight)
        return problem.constant_products[0] / dispersion, problem.constant_products[1] / dispersion

    @property
    def fixed_information(self) -> Floats:
        return self._fixed[2]

    @property
    def fixed_modes(self) -> Floats:
        return self._fixed[1]

    def row_covariances(self, matrix: Floats) -> Floats:
        """Of each row's linear predictors, if `matrix` is that of the coefficients and the modes follow them."""
        structure, total = self.problem.structure, np.zeros_like(self.mode.terms.weight)
        root = covariance_root(matrix).T
        root = root[root.any(axis=1)]
        for column, effects in zip(
            root, structure.transformed(self.mode.elimination.roots, root @ self.fixed_modes), strict=True
        ):
            moved = structure.times(-effects, self.problem.chunk.matrix.times(column))
            total += moved * moved if moved.ndim == 1 else moved[:, None] * moved
        return total

    def determinant_slopes(
        self, own: OwnTerms, inverse: Blocks, centre_slopes: Numbers = 0.0, covariances: Numbers = 0.0
    ) -> DeterminantSlopes:
        """Of half the curvature's log-determinant, following the modes by one adjoint solve (Skaug & Fournier 2006).

        `covariances` are what other integrated coefficients add to those of each row's linear predictors, and
        `centre_slopes` are the slopes of the rest of the loss in the modes.
        """
        structure, mode, elimination = self.problem.structure, self.mode, self.mode.elimination
        # Half the variance of each row's linear predictor is the loss's slope in the row's weight.
        halves = structure.row_quadratic(elimination.covariance(inverse, 0.5))
        if np.ndim(covariances):
            halves = halves + 0.5 * covariances
        curvatures = contracted(mode.conditional.weight_slope(self.problem.chunk.response, mode.eta), halves)
        bend_sums = structure.transposed_times(curvatures)
        adjoint = elimination.solve(
            structure.transformed(elimination.roots, bend_sums, transposed=True) + centre_slopes
        )
        moved = structure.transformed(elimination.roots, adjoint)
        moved_rows = structure.times(moved, 0.0)
        shifts = bend_sums - structure.multiply(elimination.products, moved)
        parts = zip(*map(structure.split, (shifts, mode.u, mode.pulls, adjoint)), strict=True)
        in_roots = [
            direct + shift @ u.T + pulls @ v.T
            for direct, (shift, u, pulls, v) in zip(elimination.determinant_slopes(inverse), parts, strict=True)
        ]
        in_own = np.tensordot(own.weight, halves, halves.ndim) + np.tensordot(own.score, moved_rows, moved_rows.ndim)
        return DeterminantSlopes(weighed(mode.terms.weight, moved_rows) - curvatures, in_roots, in_own, adjoint)

    @property
    def step(self) -> float:
        """For forward differences, in standard errors: the root of the score's rounding error, or more."""
        mode = self.mode
        return max(1e-6, math.sqrt(2e-16 * float(np.abs(mode.eta).max()) * math.sqrt(np.abs(mode.terms.weight).max())))

    def restriction_slopes(self, inverse: Floats) -> list[Floats]:
        """The derivative of tr(inverse X'V^-1 X) / 2 in each factor's root (Patterson & Thompson 1971)."""
        structure, elimination = self.problem.structure, self.mode.elimination
        against, modes, _ = self._fixed
        left = against - structure.multiply(elimination.products, structure.transformed(elimination.roots, modes))
        # root' left should equal the modes. One refinement removes the rounding that a large variance magnifies.
        missed = elimination.solve(modes - structure.transformed(elimination.roots, left, transposed=True))
        left += structure.multiply(elimination.products, structure.transformed(elimination.roots, missed))
        pairs = zip(structure.split(left), structure.split(inverse @ modes), strict=True)
        return [-np.einsum("pal,pbl->ab", *pair) for pair in pairs]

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

    def average_information(self, changes: Sequence[Floats], penalty: Floats | float = 0.0) -> Floats:
        """Over all the parameters (Gilmour, Thompson & Cullis 1995). That of the family's shape is the observed one."""
        structure, mode, chunk = self.problem.structure, self.mode, self.problem.chunk
        against, modes, information = self._fixed
        variates, family = self._variates(changes), mode.conditional.family
        pushed = structure.multiply(mode.elimination.products, variates)
        cross, inner = variates @ against.T, pushed @ variates.T
        # A parameter of the family acts as a further column, whose product with the weights is minus the score's slope.
        slopes, curvatures = (
            mode.terms.score[None][: mode.conditional.has_dispersion],
            np.asarray(2 * mode.terms.loss.sum()),
        )
        if family.shape:
            found = family.shape_terms(chunk.response, mode.eta, mode.conditional.dispersion, order=2)
            slopes, curvatures = -found.score_slope, found.hessian.sum(axis=-1)
        if len(slopes):
            edge = variates @ (sums := structure.transposed_times(slopes)).T
            pushed, cross = np.vstack([pushed, sums]), np.vstack([cross, chunk.matrix.transposed_times(slopes)])
            inner = np.block([[inner, edge], [edge.T, np.atleast_2d(curvatures)]])
        scaled = structure.transformed(mode.elimination.roots, pushed, transposed=True)
        cross, inner = cross - scaled @ modes.T, inner - scaled @ mode.elimination.solve(scaled).T
        explained = cross @ damped_cholesky(information + penalty).solve(cross.T) if information.size else 0.0
        shares = np.full(len(inner), math.sqrt(0.5))
        shares[len(variates) :] = 1.0 if family.shape else shares[-1]
        return np.block(
            [[information + penalty, cross.T], [cross, (inner - explained) * np.outer(shares, shares) + explained]]
        )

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
