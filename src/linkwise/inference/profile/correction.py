"""Barndorff-Nielsen's (1986) r* = r + log(q / r) / r, with Skovgaard's (1996) q."""

import math

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import MethodError
from linkwise.inference.pearson import pearson_accuracy
from linkwise.inference.profile.held import Holder
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands

# Nearer to the estimate than this, log(q / r) / r is 0 / 0, and a line through its neighbours stands in.
_NEAR = 0.03


class Correction:
    """r is positive for a value below the estimate."""

    def __init__(self, model: FittedModel, holder: Holder) -> None:
        self.model, self.holder, self.likelihood = model, holder, holder.likelihood
        expected = model.skovgaard(self.likelihood.params).information
        if not self.likelihood.is_regular:
            raise MethodError(
                "The r* correction needs an estimate that is finite and not on a boundary, and this fit has none. "
                'Use method="profile" for intervals and "lr" for tests.'
            )
        observed = self.likelihood.objective.evaluate(self.likelihood.params, "observed").information
        assert observed is not None
        self._log_factor = 0.5 * np.linalg.slogdet(observed)[1] - np.linalg.slogdet(expected)[1]
        # Pearson's dispersion is low, and noisier than a chi-square, unless the response is normal.
        df, bias = pearson_accuracy(model) if math.isfinite(self.likelihood.df) else (math.inf, 1.0)
        self.reference = df, math.sqrt(bias)
        """r* is a t on these degrees of freedom, times this factor."""

    def at(self, estimand: Estimands, params: Floats, root: float) -> float:
        """r* - r at `params`, the best fit with the estimand held. nan where q has the wrong sign."""
        if abs(root) >= _NEAR:
            return self._exact(estimand, params, root)
        best, sides = self.likelihood.params, []
        error = math.sqrt(estimand.variances(best, self.likelihood.covariance)[0])
        for side in (-1, 1):
            held = self.holder.fit(estimand, estimand.values(best) - 2 * side * _NEAR * error, tolerance=1e-18)
            near = side * math.sqrt(self.holder.chi_square(held.loss))
            sides.append((near, self._exact(estimand, held.params, near)))
        roots, corrections = np.array(sides).T
        return float(np.interp(root, roots, corrections))

    def _exact(self, estimand: Estimands, params: Floats, root: float) -> float:
        _, score, curvature = self.likelihood.objective.evaluate(params, "observed")
        assert curvature is not None
        gradient = estimand.at(params)[1][0]
        if not estimand.is_linear:
            curvature = curvature + (score @ gradient) / (gradient @ gradient) * self._bend(estimand, params)
        _, scores, likelihoods = self.model.skovgaard(params)
        # Each is a determinant over the nuisance parameters, written without naming coordinates for them.
        sign, log_size = _bordered(scores, likelihoods, gradient)
        curved, log_curvature = _bordered(curvature, gradient, gradient)
        if curved <= 0 or sign * root <= 0:
            return math.nan
        log_q = self._log_factor + log_size - 0.5 * (log_curvature + math.log(self.likelihood.dispersion))
        return float(log_q - math.log(abs(root))) / root

    def _bend(self, estimand: Estimands, params: Floats) -> Floats:
        """The estimand's Hessian, by central differences of its exact gradient."""
        steps = 1e-5 * np.sqrt(self.likelihood.covariance.diagonal())
        rows = [estimand.at(params + step)[1][0] - estimand.at(params - step)[1][0] for step in np.diag(steps)]
        return np.asarray(np.array(rows) / (2 * steps[:, None]))


def _bordered(matrix: Floats, column: Floats, row: Floats) -> tuple[float, float]:
    """The sign and log size of det(matrix) * (row @ inverse(matrix) @ column)."""
    whole = np.zeros((len(matrix) + 1,) * 2)
    whole[:-1, :-1], whole[:-1, -1], whole[-1, :-1] = matrix, column, row
    sign, log_size = np.linalg.slogdet(whole)
    return -float(sign), float(log_size)
