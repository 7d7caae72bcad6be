"""Satterthwaite's degrees of freedom (Giesbrecht & Burns 1985; Fai & Cornelius 1996)."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.estimation.mixed.curvature import WorkingModel
from linkwise.estimation.mixed.objective import MixedObjective
from linkwise.estimation.mixed.optimum import MixedOptimum
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.results.estimands import Estimands, LinearEstimands

_STEP = 1e-4


class Satterthwaite:
    """Holds the covariance a little to each side of the estimates, along each principal axis of their uncertainty."""

    def __init__(self, objective: MixedObjective, optimum: MixedOptimum, most: float) -> None:
        self._params, self._covariance, self._most = optimum.params, optimum.covariance, most
        # A group's own variance is a difference of mean squares. Near zero the rule would give it almost no df.
        self._first = objective.problem.chunk.x.n_columns
        self._least = max((min(term.factor.size for term in objective.problem.terms) - 1) / 2, 1.0)
        first = self._first
        self._fixed_covariance = np.zeros_like(self._covariance)
        self._fixed_covariance[:first, :first] = self._covariance[:first, :first]
        spread = optimum.covariance[first:, first:]
        sizes = np.sqrt(spread.diagonal())
        values, vectors = np.linalg.eigh(spread / np.outer(sizes + (sizes == 0), sizes + (sizes == 0)))
        axes = np.zeros((len(values), len(self._params)))
        axes[:, first:] = _STEP * (vectors * np.sqrt(np.maximum(values, 0.0))).T * sizes
        self._sides = [
            [self._side(objective, self._params + sign * axis) for sign in (1, -1)] for axis in axes[values > 1e-12]
        ]

    def _side(self, objective: MixedObjective, params: Floats) -> tuple[Floats, Floats]:
        information = WorkingModel(objective.problem, objective.mode(params)).fixed_information[
            : self._first, : self._first
        ]
        covariance = self._covariance.copy()
        covariance[: len(information), : len(information)] = damped_cholesky(information).inverse()
        return params, covariance

    def df(self, estimands: Estimands) -> Floats:
        """Infinite for a function of the variances alone, which is no t statistic."""
        if not estimands.has_own_variance and not estimands.variances(self._params, self._fixed_covariance).any():
            return np.full(estimands.size, np.inf)
        variances = estimands.variances(self._params, self._covariance)
        noise = sum(
            ((estimands.variances(*up) - estimands.variances(*down)) / (2 * _STEP * variances)) ** 2
            for up, down in self._sides
        )
        df: Floats = np.fmin(2 / noise, self._most)
        return df.clip(self._least * estimands.has_own_variance)

    def joint_df(self, jacobian: Floats) -> float:
        """Matches the mean of F, as a sum of independent squared t statistics."""
        rows = LinearEstimands(jacobian)
        vectors = np.linalg.eigh(rows.covariance(self._params, self._covariance))[1]
        each = self.df(LinearEstimands(vectors.T @ jacobian))
        if each.min() <= 2:
            return float(each.min())
        mean = float((each / (each - 2)).sum())
        return 2 * mean / (mean - len(each))
