"""Coordinates for the hyperparameters, each with its own Jeffreys prior, which has no scale to choose.

In a log SD that prior is the Frobenius norm of I - V, where V is the posterior covariance of the standardised effects.
It falls away where the data cannot tell the SD from zero.
"""

import math

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.design.frame import ModelFrame
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.mixed.modes import Mode
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.mixed.problem import Problem
from linkwise.families.base import Family
from linkwise.inference.integrated.grid import Direction
from linkwise.linalg.stacked import spans_of

PRECISE = 0.1
"""A variance whose log has a smaller standard error than this is as good as known."""


class TermCoordinates:
    """The log SDs of a random term's working columns, and then Fisher's z of any partial correlations.

    Those are uniform a priori (Lewandowski, Kurowicka & Joe 2009).
    """

    def __init__(self, problem: Problem, mode: Mode, at: int, root: Floats) -> None:
        place, term, self.at = problem.places[at], problem.terms[at], at
        products = mode.elimination.products[place.factor, place.factor]
        self._information: Floats = np.abs(products[place.columns, place.columns].diagonal().T) + 1e-300
        self._pairs = list(zip(*np.tril_indices(term.width, -1), strict=True)) if term.correlated else []
        covariance = root @ root.T
        least = 1 / (self._information.mean(axis=1) * math.sqrt(term.factor.size))
        variances: Floats = np.maximum(covariance.diagonal(), least)
        shares = self._shares(variances)
        sizes: Floats = np.sqrt(shares @ shares.T)
        self.is_precise = bool((math.sqrt(2) / sizes).max() < PRECISE)
        self.directions = [
            Direction(log_sd, min(0.65 / size, 0.5), high=log_sd + 6)
            for log_sd, size in zip((np.log(variances) / 2).tolist(), sizes.diagonal().tolist(), strict=True)
        ]
        correlations = covariance / np.sqrt(np.outer(variances, variances))
        np.fill_diagonal(correlations, 1.02)
        lower = np.linalg.cholesky(correlations)
        for row, column in self._pairs:
            partial_correlation = float(lower[row, column] / np.linalg.norm(lower[row, column:]))
            step = min(0.9 / float(sizes[row, column]), 0.5)
            self.directions.append(Direction(math.atanh(partial_correlation), step, -5.0, 5.0))

    def _shares(self, variances: Floats) -> Floats:
        """How much of each effect its own rows determine."""
        ratios: Floats = variances[:, None] * self._information
        return np.asarray(ratios / (1 + ratios))

    def root(self, values: Floats) -> tuple[Floats, float]:
        """With the log of the prior."""
        logs, z = np.split(values, [len(self._information)])
        deviations, lower, correlations = np.exp(logs), np.eye(len(logs)), np.tanh(z)
        for (row, column), correlation in zip(self._pairs, correlations.tolist(), strict=True):
            lower[row, column] = lower[row, row] * correlation
            lower[row, row] *= math.sqrt(1 - correlation**2)
        sizes: Floats = np.linalg.norm(self._shares(deviations**2), axis=1)
        return deviations[:, None] * lower, float(np.log(sizes).sum() + np.log1p(-(correlations**2)).sum())


class ShapeCoordinate:
    """A parameter that sets the family's variance, such as theta. The prior is flat in the log of that variance."""

    def __init__(self, family: Family, frame: ModelFrame) -> None:
        self._family, self._mean = family, np.array(GlmObjective(frame.chunks, frame.spec.family).mean_response)
        self._trials = frame.mass / frame.n_observations if family.has_trials else 1.0
        (start,), error, (low, high) = family.shape, math.sqrt(2 / frame.n_observations), family.own_bounds[:, 0]
        self.is_precise = error < PRECISE
        step = min(0.9 * error / max(self._slope(start), 1e-3), 0.7)
        self.direction = Direction(start, step, float(low), min(float(high), start + 12))

    @staticmethod
    def of(family: Family, frame: ModelFrame) -> ShapeCoordinate | None:
        """None unless there is one, and it is in doubt."""
        if len(family.shape) != 1 or family.base.estimates_dispersion:
            return None
        found = ShapeCoordinate(family, frame)
        return None if found.is_precise else found

    def _slope(self, value: float) -> float:
        here, beyond = (
            self._family.base.with_shape([at]).observation_variance(self._mean, 1.0, self._trials)
            for at in (value, value + 1e-4)
        )
        return abs(math.log(beyond / here)) / 1e-4

    def log_prior(self, value: float) -> float:
        return math.log(self._slope(value) + 1e-300)


class Hyperparameters:
    """Those of the random terms and of the family that are in doubt, laid out as `parameters` says."""

    def __init__(
        self, frame: ModelFrame, parameters: Parameters, params: Floats, problem: Problem | None, mode: Mode | None
    ) -> None:
        self._parameters, self.terms = parameters, []
        if problem is not None and mode is not None:
            every = (TermCoordinates(problem, mode, *pair) for pair in enumerate(parameters.exact_roots(params)))
            self.terms = [term for term in every if not term.is_precise]
        own = params[parameters.own][: len(parameters.family.shape)]
        self.shape = ShapeCoordinate.of(parameters.family.with_shape(own) if own.size else parameters.family, frame)
        self.directions = [one for term in self.terms for one in term.directions]
        self.directions += [] if self.shape is None else [self.shape.direction]

    def placed(self, params: Floats, values: Floats) -> tuple[Floats, float]:
        """The parameters with these values, and the log of their prior."""
        params, log_prior, parameters = params.copy(), 0.0, self._parameters
        for term, span in zip(self.terms, spans_of(len(term.directions) for term in self.terms), strict=True):
            root, own = term.root(values[span])
            params[parameters.spans[term.at]] = parameters.parameterisations[term.at].coordinates(root)
            log_prior += own
        if self.shape is not None:
            params[parameters.own.start] = values[-1]
            log_prior += self.shape.log_prior(float(values[-1]))
        return params, log_prior

    def marked(self, size: int) -> Bools:
        """Which of the parameters these are."""
        marked = np.zeros(size, dtype=bool)
        for term in self.terms:
            marked[self._parameters.spans[term.at]] = True
        marked[self._parameters.own.start :][: self.shape is not None] = True
        return marked


def penalty_size(each: Floats, total: Floats, inverse: Floats) -> float:
    """The prior of the log weight of the penalty `each`. `inverse` is that of the penalised information."""
    own = np.flatnonzero(each)
    change = np.diag(each[own] / total[own]) - inverse[np.ix_(own, own)] * each[own]
    return math.sqrt(max(float(np.vdot(change, change.T)), 1e-300))
