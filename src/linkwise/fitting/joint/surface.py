"""The whole likelihood of a model, over its coefficients and its family's own parameters together."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.families.base import Curvature, Family
from linkwise.families.derivatives import ShapeTerms
from linkwise.families.response import Response
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.peaks import MOST_ROWS
from linkwise.fitting.surface import Point, Surface, Walls, crossed_bounds
from linkwise.linalg.block import Block, Gram
from linkwise.linalg.cholesky import cholesky


class Derivatives(NamedTuple):
    """Each row's loss, and its derivatives in each linear predictor and then in each other parameter."""

    loss: Floats
    gradient: list[Floats]
    hessian: list[list[Floats]]
    """The lower triangle."""

    @staticmethod
    def of(terms: ShapeTerms) -> Derivatives:
        lower = [[-slope, *terms.hessian[k, : k + 1]] for k, slope in enumerate(terms.score_slope)]
        return Derivatives(terms.loss, [-terms.score, *terms.gradient], [[terms.weight], *lower])


@dataclass(frozen=True, eq=False)
class RowModel:
    """How the parameters give each row its distribution. It holds no data, so it can go to workers.

    The parameters are the coefficients of each linear predictor, the family's shape, and the log of any dispersion.
    """

    family: Family
    widths: tuple[int, ...]

    @property
    def n_coefficients(self) -> int:
        return sum(self.widths)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        free = [(-math.inf, math.inf)]
        shapes = [(parameter.low, parameter.high) for parameter in self.family.shape_parameters]
        lower, upper = np.reshape(
            free * self.n_coefficients + shapes + free * self.family.estimates_dispersion, (-1, 2)
        ).T
        return lower, upper

    @cached_property
    def spans(self) -> list[slice]:
        """The parameters that each entry of `Derivatives.gradient` belongs to."""
        ends = list(accumulate([*self.widths, *[1] * (len(self.bounds[0]) - self.n_coefficients)], initial=0))
        return list(map(slice, ends, ends[1:], strict=False))

    @property
    def is_orthogonal(self) -> bool:
        """Whether the expected information is known, and has nothing between the coefficients and the shape."""
        return self.family.name == "negative_binomial"

    def family_at(self, params: Floats) -> Family:
        return self.family.with_shape(params[self.n_coefficients :])

    def dispersion_at(self, params: Floats) -> float:
        return float(np.exp(params[-1])) if self.family.estimates_dispersion else 1.0

    def blocks(self, chunk: Chunk) -> list[Block]:
        return [chunk.x]

    def eta(self, params: Floats, chunk: Chunk) -> Floats:
        return chunk.eta(params[: self.widths[0]])

    def derivatives(self, params: Floats, chunk: Chunk, response: Response) -> Derivatives:
        """Weighted. `response` is the chunk's, or has a stack of other values of y."""
        family = self.family_at(params)
        return Derivatives.of(family.shape_terms(response, self.eta(params, chunk), self.dispersion_at(params)))

    def zero_probability(self, params: Floats, chunk: Chunk, of_family: Floats) -> Floats:
        """Given the probability that the family alone gives to a zero."""
        return of_family

    def carried(self, chunk: Chunk, gradient: list[Floats]) -> Floats:
        """Sums derivatives like `Derivatives.gradient` over the rows, into those in the parameters."""
        blocks = self.blocks(chunk)
        coefficients = [block.transposed_times(part) for block, part in zip(blocks, gradient, strict=False)]
        return np.concatenate([*coefficients, [part.sum() for part in gradient[len(blocks) :]]])

    def crossed(self, chunk: Chunk, first: int, second: int, weights: Floats) -> Floats:
        """The sum over the rows of `weights` times the columns of one span against those of another."""
        if first > second:
            return self.crossed(chunk, second, first, weights).T
        blocks = self.blocks(chunk)
        if first >= len(blocks):
            return np.full((1, 1), weights.sum())
        if second >= len(blocks):
            return blocks[first].transposed_times(weights)[:, None]
        if first == second:
            return blocks[first].gram(weights).matrix()
        if blocks[first].n_columns < blocks[second].n_columns:
            return blocks[second].transposed_times(blocks[first].expanded().T * weights)
        return blocks[first].transposed_times(blocks[second].expanded().T * weights).T


class JointSurface(Surface):
    """Minus the log-likelihood. Its "expected" curvature is the Hessian made positive definite, or Fisher's
    information if the model is orthogonal. With `newton`, the former serves throughout.
    """

    def __init__(self, rows: RowModel, chunks: Store[Chunk], *, newton: bool = False) -> None:
        self.rows, self.chunks, self.exact_expected = rows, chunks, newton
        self._means = GlmSurface(chunks, rows.family)
        self._is_fisher = rows.is_orthogonal and not newton
        self.stiff_walls = self._is_fisher and self._means.stiff_walls
        self.has_walls = self._means.has_walls or bool(np.isfinite(np.array(rows.bounds)).any())
        self.fisher_curvature = "expected" if self._is_fisher else "observed"

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        rows, (lower, upper) = self.rows, self.rows.bounds
        if (params < lower - 1e-9).any() or (params > upper + 1e-9).any():
            return Point(math.nan, np.full(len(params), np.nan), None if curvature is None else np.eye(len(params)))
        fisher = self._is_fisher and curvature == "expected"
        loss, gradient, parts = self.chunks.total(partial(_sums, rows, params, curvature is not None, fisher))
        if curvature is None:
            return Point(loss, -gradient)
        information, remaining = np.empty((len(params), len(params))), iter(parts)
        for k, span in enumerate(rows.spans):
            for other in rows.spans[: k + 1]:
                part = part.matrix() if isinstance(part := next(remaining), Gram) else part
                information[span, other], information[other, span] = part, part.T
        return Point(
            loss, -gradient, information if curvature == "observed" else convex(information, rows.n_coefficients)
        )

    def other_starts(self, params: Floats) -> list[Floats]:
        width = self.rows.widths[0]
        starts = [np.concatenate([start, params[width:]]) for start in self._means.other_starts(params[:width])]
        if self.rows.family.shape_names == ("power",) and self._means.n_rows <= MOST_ROWS:
            # Near a power of one the density has a ripple for each count of events (Dunn & Smyth 2005).
            size = math.log(self._means.mean_response)
            for power, shift in ((1.9, 0.0), (1.5, 0.0), (1.2, 0.0), *product((1.08, 1.02), (-0.8, -0.4, 0.0, 0.4))):
                starts.append(np.append(params[:width], [power, params[-1] + (params[-2] - power) * size + shift]))
        return starts

    def crossed_walls(self, params: Floats) -> Walls | None:
        bounds, width = crossed_bounds(params, *self.rows.bounds), self.rows.widths[0]
        if (means := self._means.crossed_walls(params[:width])) is None:
            return bounds
        normals = np.pad(means.normals, ((0, 0), (0, len(params) - width)))
        if bounds is None:
            return Walls(normals, means.limits)
        return Walls(np.vstack([normals, bounds.normals]), np.concatenate([means.limits, bounds.limits]))


def _sums(
    rows: RowModel, params: Floats, curved: bool, fisher: bool, chunk: Chunk
) -> tuple[float, Floats, tuple[Gram | Floats, ...]]:
    loss, gradient, hessian = rows.derivatives(params, chunk, chunk.response)
    parts: list[Gram | Floats] = []
    if fisher:
        weight = rows.family_at(params).terms(chunk.response, rows.eta(params, chunk), "expected").weight
        assert weight is not None
        hessian = [[weight], *([np.zeros_like(weight), *row[1:]] for row in hessian[1:])]
    if curved:
        blocks = rows.blocks(chunk)
        for k, row in enumerate(hessian):
            for j, weights in enumerate(row):
                parts.append(blocks[k].gram(weights) if j == k < len(blocks) else rows.crossed(chunk, k, j, weights))
    return float(loss.sum()), rows.carried(chunk, gradient), tuple(parts)


def convex(hessian: Floats, size: int) -> Floats:
    """Flips any negative curvature. The leading block of `size` is left alone if it can be, so that Newton's method
    keeps its pace while the other parameters rest on their bounds.
    """
    if cholesky(hessian) is not None or not np.isfinite(hessian).all():
        return hessian
    if (leading := cholesky(hessian[:size, :size])) is None:
        return _absolute(hessian)
    explained = hessian[size:, :size] @ leading.solve(hessian[:size, size:])
    changed = hessian.copy()
    changed[size:, size:] = explained + _absolute(hessian[size:, size:] - explained)
    return changed


def _absolute(matrix: Floats) -> Floats:
    sizes = np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-14 * np.abs(matrix).max() or 1.0))
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    vectors *= sizes[:, None]
    return np.asarray((vectors * np.maximum(np.abs(values), 1e-9)) @ vectors.T)
