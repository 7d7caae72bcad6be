"""The uncertainty of the smoothing parameters, and what it adds to that of the coefficients.

See Wood, Pya & Saefken (2016), section 4.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats, Ints
from linkwise.fitted.estimands import Estimands, Scale
from linkwise.fitting.smoothing.search import Smoothed

_PRIOR_PRECISION = 0.1
"""Keeps the second-order term finite where the criterion is flat."""


@dataclass(frozen=True, eq=False)
class OuterUncertainty:
    smoothed: Smoothed

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        """Of the criterion's Hessian, with nothing for the parameters that rest on a bound or at infinity."""
        objective, trial = self.smoothed.objective, self.smoothed.trial
        moving = ~objective.bounds.hold(trial)
        sizes, vectors = np.linalg.eigh(objective.exact_hessian(trial)[np.ix_(moving, moving)])
        curved = sizes > 1e-10
        return sizes[curved], np.eye(len(moving))[:, moving] @ vectors[:, curved]

    def root(self, prior: float = 0.0) -> Floats:
        """Its rows' cross-product is the covariance of the criterion's parameters."""
        sizes, vectors = self._spectrum
        return np.asarray((vectors / np.sqrt(sizes + prior)).T)

    def first_order(self) -> Floats:
        """The variance of the coefficients' estimates through the smoothing parameters'."""
        moved = self.root() @ self.smoothed.trial.sensitivity
        return moved.T @ moved

    def second_order(self, inverse: Floats, basis: Floats) -> Floats:
        """The variance that the posterior's spread has through them, at a dispersion of one.

        It rests on a Cholesky factor, so it depends on the coordinates, which are `basis` times the solver's.
        `inverse` may cover only the leading columns.
        """
        objective, trial = self.smoothed.objective, self.smoothed.trial
        each = objective.criterion.penalties.weighted(trial.params)[0][:, : len(inverse)]
        # With B = R^-1 for a Cholesky factor R of the information, dB = -B upper(B' dS B).
        spread = linalg.cholesky(inverse + np.diag(1e-13 * inverse.diagonal()), lower=True)
        root = spread @ linalg.rq(basis @ spread)[1].T
        total = np.zeros_like(inverse)
        for change in self.root(_PRIOR_PRECISION)[:, : len(each)] @ each:
            turned = np.triu((root.T * change) @ root)
            moved = root @ (turned - np.diag(turned.diagonal() / 2))
            total += moved @ moved.T
        return total


class OuterEstimand(Estimands):
    """A linear function of the criterion's parameters, such as the log of a random effect's SD."""

    not_profilable = "In a GAM this is estimated with the smoothing parameters, not from the coefficients' likelihood."

    def __init__(self, value: float, gradient: Floats | None, root: Callable[[], Floats], scale: Scale) -> None:
        super().__init__(1, scale)
        self.value, self.gradient, self.root = value, gradient, root

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        return np.array([self.value]), np.zeros((1, len(params)))

    def variances(self, params: Floats, covariance: Floats) -> Floats:
        """nan for one that is on its boundary, where the curvature says nothing."""
        return np.array([np.nan if self.gradient is None else np.sum((self.root() @ self.gradient) ** 2)])

    def take(self, which: Ints) -> Estimands:
        return self
