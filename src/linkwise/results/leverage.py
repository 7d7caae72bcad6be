"""The part of a robust variance that is zero by construction.

Where the model fits one row or one cluster's total exactly, no residual is left to show its variance: it has a leverage
of one (MacKinnon, Nielsen & Webb 2023).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.design.frame import ModelFrame
from linkwise.linalg.cholesky import cholesky
from linkwise.results.estimands import Estimands

_MOST_MISSED = 0.1
"""Of a variance. Missing this much takes 5% off a standard error."""
_ZERO = 1e-11


class FullLeverage(NamedTuple):
    """The model's own covariance, and the part of it that the robust one misses."""

    whole: Floats
    missed: Floats

    def affects(self, estimands: Estimands, params: Floats) -> Bools:
        return estimands.variances(params, self.missed) > _MOST_MISSED * estimands.variances(params, self.whole)

    def affects_any(self, jacobian: Floats) -> bool:
        """Whether it affects some combination of these independent rows."""
        return cholesky(jacobian @ (_MOST_MISSED * self.whole - self.missed) @ jacobian.T) is None


def full_leverage(
    frame: ModelFrame, squares: Callable[[Floats | None], Floats], bread: Floats, robust: Floats, size: float
) -> FullLeverage | None:
    """`squares` sums the outer products of the rows' scores, each times any scale that its cluster is given.

    `bread` is the inverse of the information at a dispersion of one, `size` the dispersion and `robust` the sandwich.
    """
    if frame.n_observations <= frame.spec.rank or not np.isfinite(robust).all():
        return FullLeverage(bread, bread)
    if not bread.any():
        return None
    if cholesky(robust - 1e3 * _ZERO * size * bread) is not None:
        return None
    root = _root(bread)
    sizes, vectors = np.linalg.eigh(root.T @ squares(None) @ root)
    is_seen = sizes > _ZERO * max(sizes.max(), size)
    missed, seen = vectors[:, ~is_seen], vectors[:, is_seen] / np.sqrt(sizes[is_seen])
    if (cluster := frame.spec.roles.cluster) is not None:
        # Scores that lie within single clusters stay in the span of all the scores if each cluster's are rescaled.
        # Those that do so only by chance go in the next round.
        rng, basis, inside, count = np.random.default_rng(0), root @ seen, np.eye(seen.shape[1]), -1
        while inside.shape[1] not in (0, count):
            scales, count = rng.normal(size=len(frame.spec.levels[cluster.label])), inside.shape[1]
            first, second = (squares(s) @ basis @ inside for s in (scales, scales**2))
            projected = basis.T @ first
            sizes, vectors = np.linalg.eigh((basis @ inside).T @ second - projected.T @ projected)
            inside = inside @ vectors[:, sizes < 1e-8]
        missed = np.linalg.qr(np.hstack([missed, seen @ inside]))[0]
    missed = root @ missed
    return FullLeverage(bread, missed @ missed.T) if missed.size else None


def _root(covariance: Floats) -> Floats:
    """Without the directions that separation or a boundary has taken out."""
    sizes, vectors = np.linalg.eigh(covariance)
    kept = sizes > 1e-13 * sizes.max()
    return np.asarray(vectors[:, kept] * np.sqrt(sizes[kept]))
