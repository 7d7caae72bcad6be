"""The integral over the random effects, but for the determinant: by Laplace's method, or by adaptive Gauss-Hermite
quadrature (Liu & Pierce 1994) where each group has one effect.
"""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Numbers
from linkwise.estimation.mixed.modes import Mode
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.mixed.structure import Factor, Grouping
from linkwise.families.response import Response
from linkwise.linalg.threads import parallel_map

_STRIP_CELLS = 2**16


class Integral(NamedTuple):
    """The loss, and its derivatives while the centre and the spread of the nodes are held."""

    loss: float
    score: Floats
    """Minus the derivative in each row's linear predictor."""
    root_slopes: list[Floats]
    own_slopes: Floats
    """In the family's parameters."""
    centre_slopes: Floats
    determinant_shares: Numbers
    """How much of a change in each group's log-determinant reaches the loss. Exact quadrature would have none."""


def laplace(problem: Problem, mode: Mode, own_slopes: Floats) -> Integral:
    split = problem.structure.split
    slopes = [-pulls @ u.T for pulls, u in zip(split(mode.pulls), split(mode.u), strict=True)]
    return Integral(mode.loss, mode.terms.score, slopes, own_slopes, -mode.residual, 1.0)


class _Strip(NamedTuple):
    """Whole groups, few enough that all their nodes fit the cache."""

    rows: slice
    levels: slice
    factor: Factor
    response: Response


class Quadrature:
    def __init__(self, problem: Problem, points: int) -> None:
        nodes, weights = special.roots_hermitenorm(points)
        self._nodes = nodes[:, None]
        self._log_weights = (np.log(weights / math.sqrt(2 * math.pi)) + 0.5 * nodes * nodes)[:, None]
        groups, columns, predictors = problem.structure.factors[0]
        assert groups.starts is not None
        starts = np.append(groups.starts, len(groups.codes))
        cuts = [*np.unique(groups.codes[:: max(_STRIP_CELLS // points, 1)]).tolist(), groups.size]
        self._strips = []
        for first, last in pairwise(cuts):
            rows = slice(starts[first], starts[last])
            factor = Factor(
                Grouping(groups.codes[rows] - first, last - first),
                None if columns is None else columns[:, rows],
                predictors,
            )
            self._strips.append(_Strip(rows, slice(first, last), factor, problem.chunk.response.take(rows)))

    def integral(self, mode: Mode) -> Integral:
        spreads = np.sqrt(mode.elimination.inverse[0, 0][0, 0])
        parts = parallel_map(partial(self._strip_integral, mode, spreads), self._strips)
        losses, scores, root_slopes, own_slopes, centre_slopes, shares = zip(*parts, strict=True)
        return Integral(
            sum(losses),
            np.concatenate(scores, axis=-1),
            [np.sum([slopes[0] for slopes in root_slopes], axis=0)],
            np.sum(own_slopes, axis=0),
            np.concatenate(centre_slopes),
            np.concatenate(shares),
        )

    def _strip_integral(self, mode: Mode, spreads: Floats, strip: _Strip) -> Integral:
        factor, root, spreads = strip.factor, mode.elimination.roots[0][0, 0], spreads[strip.levels]
        u = mode.u[strip.levels] + self._nodes * spreads
        eta = np.multiply.outer(self._nodes[:, 0], factor.times(root * spreads[None], len(mode.eta)))
        eta += mode.eta[..., strip.rows]
        terms = mode.conditional.terms(strip.response, eta, None)
        own = mode.conditional.loss_slopes(strip.response, eta, terms)
        score, logs = terms.score, self._log_weights - factor.rows.sums(terms.loss) - 0.5 * u * u
        if not math.isfinite(logs.sum()):
            # A node at which a mean is impossible has no likelihood.
            logs = np.where(np.isfinite(logs), logs, -np.inf)
            possible = factor.rows.spread(logs) > -np.inf
            score, own = (
                np.where(possible[:, None] if score.ndim > 2 else possible, score, 0.0),
                np.where(possible, own, 0.0),
            )
        peaks = logs.max(axis=0)
        shares = np.exp(logs - peaks)
        shares /= (totals := shares.sum(axis=0))
        pulls = factor.rows.sums(factor.scaled(score)[0])
        slopes = shares * (u - root * pulls)
        row_shares = factor.rows.spread(shares)
        return Integral(
            -float((peaks + np.log(totals)).sum()),
            np.einsum("kn,k...n->...n", row_shares, score),
            [-np.vdot(shares * pulls, u).reshape(1, 1)],
            own.reshape(len(own), row_shares.size) @ row_shares.ravel(),
            slopes.sum(axis=0),
            1 - spreads * (self._nodes[:, 0] @ slopes),
        )
