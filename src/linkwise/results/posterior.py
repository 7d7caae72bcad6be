"""The Gaussian posterior of an additive model's coefficients, and the degrees of freedom that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats
from linkwise.estimation.mixed.curvature import WorkingModel
from linkwise.estimation.smoothing.eliminated import EliminatedObjective
from linkwise.estimation.smoothing.search import Smoothed
from linkwise.families.base import Curvature
from linkwise.linalg.cholesky import damped_cholesky


@dataclass(frozen=True, eq=False)
class Posterior:
    """At a dispersion of one, over the solver's columns (Wood 2017, section 6.10).

    As in mgcv it has the expected information, unless there are several linear predictors.
    """

    smoothed: Smoothed

    @cached_property
    def penalty(self) -> Floats:
        """The diagonal of the total penalty."""
        return self.smoothed.objective.criterion.penalties.weighted(self.smoothed.trial.params)[1]

    @property
    def _curvature(self) -> Curvature:
        family = self.smoothed.objective.family
        return "expected" if family.base is family and not family.canonical else "observed"

    @cached_property
    def working(self) -> WorkingModel | None:
        """For the random effects that were eliminated."""
        objective, trial = self.smoothed.objective, self.smoothed.trial
        if not isinstance(objective, EliminatedObjective):
            return None
        working = objective.working(trial.params, trial.coefficients)
        return (
            working
            if self._curvature == "observed"
            else WorkingModel(working.problem, working.mode.expected(working.problem))
        )

    @cached_property
    def gram(self) -> Floats:
        """X'WX."""
        objective, trial = self.smoothed.objective, self.smoothed.trial
        if self.working is not None:
            return self.working.problem.chunk.matrix.gram(self.working.mode.terms.weight).matrix()
        return np.asarray(objective.inner_at(trial.params).evaluate(trial.coefficients, self._curvature).information)

    @property
    def information(self) -> Floats:
        """What is left of `gram` after any elimination."""
        return self.gram if self.working is None else self.working.fixed_information

    @cached_property
    def inverse(self) -> Floats:
        """Of the information plus the penalty. Under separation, directions with none have an arbitrary variance."""
        objective, trial = self.smoothed.objective, self.smoothed.trial
        if self._curvature == "observed":
            return trial.inverse
        return damped_cholesky(self.information + objective.penalty_at(trial.params)).inverse()

    @cached_property
    def edf(self) -> Floats:
        """The diagonal of F = (X'WX + S)^-1 X'WX."""
        return np.asarray(np.maximum(1 - self.inverse.diagonal() * self.penalty, 0.0))

    @cached_property
    def reference_edf(self) -> Floats:
        """The diagonal of 2F - FF, which allows for smoothing bias."""
        squares = (self.inverse * self.inverse) @ self.penalty
        if self.working is not None:
            squares += np.square(self.inverse @ self.working.fixed_modes).sum(axis=1)
        return np.asarray(np.maximum(1 - self.penalty * squares, 0.0))

    @cached_property
    def eliminated_edf(self) -> list[float]:
        """That of each random term that has no columns."""
        if (working := self.working) is None:
            return []
        problem, inverse = working.problem, working.mode.elimination.inverse
        shared = problem.by_term((self.inverse @ working.fixed_modes * working.fixed_modes).sum(axis=0))
        traces = [inverse[f, f].sum(axis=-1) for f in range(len(problem.structure.factors))]
        return [
            max(own.size - float(own.sum() + place.block(traces).trace()), 0.0)
            for own, place in zip(shared, problem.places, strict=True)
        ]

    def eliminated_times(self, vectors: Floats) -> Floats:
        """Each row times the posterior covariance of the standardised random effects."""
        assert self.working is not None
        modes = self.working.fixed_modes
        return np.asarray(self.working.mode.elimination.solve(vectors) + vectors @ modes.T @ self.inverse @ modes)


_PRIOR_PRECISION = 0.1
"""Keeps the second-order term finite where the criterion is flat."""


def first_order(smoothed: Smoothed) -> Floats:
    """The variance that the coefficients' estimates have through the smoothing parameters."""
    moved = smoothed.spread() @ smoothed.trial.sensitivity
    return np.asarray(moved.T @ moved)


def second_order(smoothed: Smoothed, inverse: Floats, basis: Floats) -> Floats:
    """The variance that the posterior's spread has through them, at a dispersion of one.

    It rests on a Cholesky factor, so it depends on the coordinates, which are `basis` times the solver's.
    `inverse` may cover only the leading columns.
    """
    each = smoothed.objective.criterion.penalties.weighted(smoothed.trial.params)[0][:, : len(inverse)]
    # With B = R^-1 for a Cholesky factor R of the information, dB = -B upper(B' dS B).
    lower = linalg.cholesky(inverse + np.diag(1e-13 * inverse.diagonal()), lower=True)
    root = lower @ linalg.rq(basis @ lower)[1].T
    total = np.zeros_like(inverse)
    for change in smoothed.spread(prior=_PRIOR_PRECISION)[:, : len(each)] @ each:
        turned = np.triu((root.T * change) @ root)
        moved = root @ (turned - np.diag(turned.diagonal() / 2))
        total += moved @ moved.T
    return total
