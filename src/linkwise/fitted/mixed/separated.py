"""A mixed model whose fixed effects fit some rows perfectly, and the limiting model of the other rows (Geyer 2009).

A direction in which the fit without random effects improves for ever does the same with them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from linkwise.arrays import Bools, Floats
from linkwise.errors import DataError
from linkwise.families.base import Family
from linkwise.fitted.base import Likelihood
from linkwise.fitting.mixed.optimum import MixedOptimum
from linkwise.fitting.mixed.problem import Problem
from linkwise.fitting.mixed.surface import MixedSurface
from linkwise.fitting.separation import Recession


@dataclass(frozen=True, eq=False)
class Separation:
    recession: Recession
    whole: Problem
    finite: Problem
    """The separated rows count for nothing in it, so that every group keeps its place."""
    kept: Bools
    """The columns that `finite` has: as many as its rows determine."""

    @staticmethod
    def of(recession: Recession, whole: Problem, family: Family) -> Separation:
        if family.mean_range[0] < 0:
            # Such rows would still bear on the residual variance.
            raise DataError(
                f"Separation: the {family.link} link cannot reach the mean of some rows, such as a level whose "
                'responses are all zero or less. Use link="identity", or leave those rows out.'
            )
        chunk, null = whole.chunk, recession.null
        counts = (recession.sides(chunk.x) == 0).astype(float)
        if not counts.any():
            raise DataError(
                "Separation: the fixed effects fit every row perfectly, and leave none for the random effects. "
                "Use lw.glm, which gives one-sided limits."
            )
        kept = np.ones(len(null), dtype=bool)
        kept[linalg.qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]] = False
        frequency = chunk.response.frequency
        response = replace(chunk.response, frequency=counts if frequency is None else counts * frequency)
        chunk = replace(chunk, x=chunk.x.select(kept, np.zeros((len(counts), 0))), response=response)
        return Separation(recession, whole, replace(whole, chunk=chunk), kept)

    def reduced(self, coefficients: Floats) -> Floats:
        """Those of `finite` that give its rows the same fit."""
        null, kept = self.recession.null, self.kept
        return np.asarray(coefficients[kept] - null[kept] @ np.linalg.solve(null[~kept], coefficients[~kept]))

    def lifted(self, optimum: MixedOptimum) -> MixedOptimum:
        """The optimum of `finite` as one of `whole`, so far out that the separated rows fit in any group."""
        size, family = len(self.kept), optimum.parameters.family
        params, covariance = self._placed(optimum.params), self._placed(self._placed(optimum.covariance).T)
        spread = np.linalg.norm([np.linalg.norm(root) for root in optimum.parameters.exact_roots(optimum.params)])
        reach = np.abs(optimum.mode.eta).max() + 5 * spread
        params[:size] += self.recession.direction * (reach + min(abs(float(family.link(1e-17))), 1e9))
        parameters = replace(optimum.parameters, n_fixed=size)
        path = [*((self._placed(step), loss) for step, loss in optimum.path[:-1]), (params, optimum.loss)]
        eta = self.whole.structure.times(optimum.mode.effects, self.whole.fixed_part(params[:size]))
        mode = replace(optimum.mode, eta=eta)
        return MixedOptimum(parameters, params, optimum.loss, covariance, optimum.points, mode, path)

    def likelihood(self, optimum: MixedOptimum, finite: Likelihood) -> Likelihood:
        """That of every row, which alone can say how far back from infinity a coefficient may come."""
        whole = self.lifted(optimum)
        surface = MixedSurface(self.whole, whole.parameters, whole.points, near=whole.mode)
        covariance = self._placed(self._placed(finite.covariance).T)
        return Likelihood(surface, whole.params, whole.loss, covariance, is_regular=False)

    def _placed(self, values: Floats) -> Floats:
        """With zeros, along the last axis, for the columns that were left out."""
        present = np.concatenate([self.kept, np.ones(values.shape[-1] - self.kept.sum(), dtype=bool)])
        placed = np.zeros((*values.shape[:-1], len(present)))
        placed[..., present] = values
        return placed
