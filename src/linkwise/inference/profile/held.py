"""The best fit with some estimands held at given values."""

import math
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.estimation.newton import Solution, minimise
from linkwise.estimation.penalised import PenalisedObjective
from linkwise.linalg.cholesky import Cholesky, damped_cholesky
from linkwise.results.base import Likelihood
from linkwise.results.estimands import Estimands

_WIDE = 100


class Holder:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    @property
    def resolves(self) -> bool:
        """False for a fit so nearly exact that its loss is rounding error. Wald's answers are then the likelihood's."""
        return self.likelihood.dispersion > 1e-4 * self.likelihood.objective.scale(0.0)

    def chi_square(self, loss: float) -> float:
        return max(2 * (loss - self.likelihood.loss), 0.0) / self.likelihood.dispersion

    def fit(
        self, estimands: Estimands, values: Numbers, start: Floats | None = None, tolerance: float = 1e-13
    ) -> Solution:
        """The caller checks that the solution is `feasible` and `converged`."""
        if start is None:
            start = self.likelihood.params if self.likelihood.is_regular or self._is_wide else self.anchor(1.0)
            return self.best_of(self.fit(estimands, values, start, tolerance), estimands, values)
        equality = partial(_gaps, estimands, values)
        objective = self.likelihood.objective
        if (unseen := self.likelihood.unseen) is not None:
            # Nothing else keeps the steps along these finite.
            objective = PenalisedObjective(objective, 1e-8 * unseen @ unseen.T)
        solve = partial(minimise, objective, equality=equality, tolerance=tolerance, final_information=False)
        solution = solve(start, information=self._information)
        other = objective.restart(solution.params)
        if not solution.converged and not self.likelihood.is_regular and not objective.is_constrained:
            # Rows that have been driven to the edge of their range give no slope by which to bring them back.
            other = self.anchor(math.inf)
        if other is None or not (again := solve(other)).feasible:
            return solution
        is_better = again.loss < solution.loss + (1e-9 if again.converged > solution.converged else -1e-9)
        return again if is_better or not solution.feasible else solution

    def best_of(self, solution: Solution, estimands: Estimands, values: Numbers) -> Solution:
        """`solution`, unless another start leads to a higher peak."""
        for start in self.other_starts:
            other = self.fit(estimands, values, start)
            if other.converged and other.feasible and (other.loss < solution.loss - 1e-9 or not solution.feasible):
                solution = other
        return solution

    @cached_property
    def other_starts(self) -> list[Floats]:
        return self.likelihood.objective.other_starts(self.likelihood.params)

    @cached_property
    def peaks(self) -> list[Solution]:
        """Those that the other starts lead to."""
        found = (minimise(self.likelihood.objective, start, iterations=50) for start in self.other_starts)
        return [peak for peak in found if peak.converged]

    @cached_property
    def _information(self) -> Floats | None:
        likelihood = self.likelihood
        if not likelihood.objective.costly_curvature or not likelihood.is_regular:
            return None
        return likelihood.objective.evaluate(likelihood.params, "expected").information

    def anchor(self, chi_square: float) -> Floats:
        """A point that fits within `chi_square` of the best, and where the likelihood still has curvature.

        An optimum at infinity has none to steer by, so a ridge penalty pulls it in and is then relaxed.
        """
        for params, loss in self._ridge_path:
            if self.chi_square(loss) <= chi_square:
                return params
        return self.likelihood.params

    def is_unbounded(self, estimand: Estimands, side: int, chi_square: float) -> bool:
        """Whether a direction that the data cannot see takes the estimand as far to this side as one likes."""
        if (unseen := self.likelihood.unseen) is None:
            return False
        anchor = self.anchor(chi_square / 2)
        for way in (*unseen.T, *-unseen.T):
            near, far = anchor + 20 * way, anchor + 40 * way
            grows = side * (estimand.values(far)[0] - estimand.values(near)[0]) > 1
            if grows and self.chi_square(self.likelihood.objective.evaluate(far, None).loss) < chi_square:
                return True
        return False

    def anchor_for(self, estimand: Estimands, chi_square: float) -> Floats:
        """Like `anchor`, but in a wide model it pulls in only what the estimand needs, and the rest stays put."""
        likelihood = self.likelihood
        (value,), (gradient,) = estimand.at(likelihood.params)
        if self._is_wide and estimand.is_linear:
            direction = self._far_factor.solve(gradient)
            direction *= value / (gradient @ direction)
            near, far = 0.0, 2.0
            for _ in range(12):
                params = likelihood.params - (share := (near + far) / 2) * direction
                rise = self.chi_square(likelihood.objective.evaluate(params, None).loss)
                if 0.02 * chi_square < rise <= chi_square:
                    return params
                near, far = (share, far) if rise <= chi_square else (near, share)
        return self.anchor(chi_square)

    @property
    def _is_wide(self) -> bool:
        return len(self.likelihood.params) > _WIDE and not self.likelihood.objective.is_constrained

    @cached_property
    def _far_factor(self) -> Cholesky:
        information = self.likelihood.objective.evaluate(self.likelihood.params, "expected").information
        assert information is not None
        return damped_cholesky(information)

    @cached_property
    def _ridge_path(self) -> list[tuple[Floats, float]]:
        objective, params, path = self.likelihood.objective, self.likelihood.params, []
        for power in range(0, -40, -1):
            ridge = np.eye(len(params)) * (self.likelihood.dispersion * 10.0**power)
            params = minimise(
                PenalisedObjective(objective, ridge), params, tolerance=1e-6, final_information=False
            ).params
            path.append((params, loss := objective.evaluate(params, None).loss))
            if not math.isfinite(loss) or self.chi_square(loss) < 0.1:
                break
        return path


def multiplier(solution: Solution, gradient: Floats) -> float:
    """The slope of the profile loss in the one estimand that is held."""
    if solution.binding is None or not len(solution.binding):
        size = np.abs(gradient).max()
        return float(-(solution.score @ (gradient / size)) / ((gradient / size) @ gradient))
    return float(np.linalg.lstsq(np.vstack([gradient, solution.binding]).T, -solution.score)[0][0])


def _gaps(estimands: Estimands, values: Numbers, params: Floats) -> tuple[Floats, Floats]:
    found, jacobian = estimands.at(params)
    return found - values, jacobian
