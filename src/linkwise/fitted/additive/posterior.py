"""The Gaussian posterior of an additive model's coefficients, and the degrees of freedom that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkwise.arrays import Floats
from linkwise.fitting.smoothing.search import Smoothed
from linkwise.linalg.cholesky import damped_cholesky


@dataclass(frozen=True, eq=False)
class Posterior:
    """At a dispersion of one, with the expected information, over the solver's columns (Wood 2017, section 6.10)."""

    smoothed: Smoothed

    @cached_property
    def penalty(self) -> Floats:
        """The diagonal of the total penalty."""
        return self.smoothed.objective.criterion.penalties.weighted(self.smoothed.trial.params)[1]

    @cached_property
    def information(self) -> Floats:
        """X'WX."""
        trial = self.smoothed.trial
        information = (
            self.smoothed.objective.surface_at(trial.params).evaluate(trial.coefficients, "expected").information
        )
        assert information is not None
        return information

    @cached_property
    def inverse(self) -> Floats:
        """Of X'WX + S. Under separation, the directions with no information have an arbitrary variance."""
        objective, trial = self.smoothed.objective, self.smoothed.trial
        if objective.family.canonical:
            return trial.inverse
        return damped_cholesky(self.information + objective.penalty_at(trial.params)).inverse()

    @cached_property
    def edf(self) -> Floats:
        """The diagonal of F = (X'WX + S)^-1 X'WX."""
        return np.asarray(np.maximum(1 - self.inverse.diagonal() * self.penalty, 0.0))

    @cached_property
    def reference_edf(self) -> Floats:
        """The diagonal of 2F - FF, which allows for smoothing bias."""
        return np.asarray(np.maximum(1 - self.penalty * ((self.inverse * self.inverse) @ self.penalty), 0.0))
