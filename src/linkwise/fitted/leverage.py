"""The part of a robust variance that is zero by construction.

Where the model fits one row or one cluster's total exactly, no residual is left to show its variance: it has a leverage
of one (MacKinnon, Nielsen & Webb 2023).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.families.base import Family
from linkwise.fitted.estimands import Estimands
from linkwise.linalg.block import Gram
from linkwise.linalg.cholesky import cholesky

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
    design: Design, chunks: Store[Chunk], family: Family, params: Floats, bread: Floats, robust: Floats
) -> FullLeverage | None:
    """`bread` is the inverse of the information at a dispersion of one, and `robust` the sandwich."""
    if design.n_observations <= design.rank or not np.isfinite(robust).all():
        return FullLeverage(bread, bread)
    if not bread.any():
        return None
    squared, expected = chunks.total(partial(_sizes, family, params))
    size = max(squared / expected, 0.0 if family.estimates_dispersion else 1.0)
    if cholesky(robust - 1e3 * _ZERO * size * bread) is not None:
        return None
    root = _root(bread)
    squares = partial(_squares, family, params)
    sizes, vectors = np.linalg.eigh(root.T @ chunks.total(partial(squares, None)).matrix() @ root)
    is_seen = sizes > _ZERO * max(sizes.max(), size)
    missed, seen = vectors[:, ~is_seen], vectors[:, is_seen] / np.sqrt(sizes[is_seen])
    if (cluster := design.sample.roles.cluster) is not None:
        # Scores that lie within single clusters stay in the span of all the scores if each cluster's are rescaled.
        # Those that do so only by chance go in the next round.
        rng, basis, inside, count = np.random.default_rng(0), root @ seen, np.eye(seen.shape[1]), -1
        while inside.shape[1] not in (0, count):
            scales, count = rng.normal(size=len(design.sample.levels[cluster.label])), inside.shape[1]
            first, second = (chunks.total(partial(squares, s)).matrix() @ basis @ inside for s in (scales, scales**2))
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


def _sizes(family: Family, params: Floats, chunk: Chunk) -> tuple[float, float]:
    """Their ratio is roughly the dispersion."""
    _, score, weight = family.terms(chunk.response, chunk.eta(params), "expected")
    assert weight is not None
    copies = 1.0 if chunk.response.frequency is None else chunk.response.frequency
    return float(score @ (score / copies)), float(weight[np.isfinite(weight)].sum())


def _squares(family: Family, params: Floats, scales: Floats | None, chunk: Chunk) -> Gram:
    """The outer products of the rows' scores, each times the scale of its cluster."""
    squares = family.terms(chunk.response, chunk.eta(params), None).score ** 2
    if chunk.response.frequency is not None:
        squares /= chunk.response.frequency
    return chunk.x.gram(squares if scales is None else squares * scales[chunk.cluster])
