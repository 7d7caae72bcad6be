"""The whole likelihood of a model, over its coefficients and its family's own parameters together."""

import itertools
import math
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.objective import Constraints, Objective, Point, violated_bounds
from linkwise.estimation.peaks import MOST_ROWS
from linkwise.families.base import Curvature, Family
from linkwise.families.negative_binomial import NegativeBinomial
from linkwise.linalg.block import Gram
from linkwise.linalg.cholesky import cholesky
from linkwise.linalg.quadratic import definite


class DistributionalObjective(Objective):
    """Minus the log-likelihood. Its "expected" curvature is the Hessian made positive definite, or Fisher's
    information if that is known and has nothing between the coefficients and the shape. With `newton`, the former
    serves throughout.
    """

    def __init__(self, chunks: Store[Chunk], family: Family, n_coefficients: int, *, newton: bool = False) -> None:
        self.chunks, self.family, self.n_coefficients, self.exact_expected = chunks, family, n_coefficients, newton
        self.bounds = np.hstack([np.tile([[-math.inf], [math.inf]], n_coefficients), family.own_bounds])
        self._means = GlmObjective(chunks, family)
        self._is_fisher = isinstance(family, NegativeBinomial) and not newton
        self.stiff_constraints = self._is_fisher and self._means.stiff_constraints
        self.is_constrained = self._means.is_constrained or bool(np.isfinite(self.bounds).any())
        self.fisher_curvature = "expected" if self._is_fisher else "observed"

    def on(self, chunks: Store[Chunk], *, newton: bool = False) -> DistributionalObjective:
        return DistributionalObjective(chunks, self.family, self.n_coefficients, newton=newton)

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        (lower, upper), first = self.bounds, self.n_coefficients
        if (params < lower - 1e-9).any() or (params > upper + 1e-9).any():
            return Point(math.nan, np.full(len(params), np.nan), None if curvature is None else np.eye(len(params)))
        fisher = self._is_fisher and curvature == "expected"
        at = *self.family.at_own_parameters(params[first:]), params[:first]
        loss, score, parts = self.chunks.total(partial(_sums, *at, curvature is not None, fisher))
        if parts is None:
            return Point(loss, score)
        information = np.empty((len(params), len(params)))
        information[:first, :first], information[first:, first:] = parts[0].matrix(), parts[2]
        information[first:, :first], information[:first, first:] = parts[1], parts[1].T
        return Point(loss, score, information if curvature == "observed" else convex(information, first))

    def other_starts(self, params: Floats) -> list[Floats]:
        if self.family.base is not self.family:
            return []
        width = self.n_coefficients
        starts = [np.concatenate([start, params[width:]]) for start in self._means.other_starts(params[:width])]
        if self.family.shape_names == ("power",) and self._means.n_rows <= MOST_ROWS:
            # Near a power of one the density has a ripple for each count of events (Dunn & Smyth 2005).
            size = math.log(self._means.mean_response)
            for power, shift in (
                (1.9, 0.0),
                (1.5, 0.0),
                (1.2, 0.0),
                *itertools.product((1.08, 1.02), (-0.8, -0.4, 0.0, 0.4)),
            ):
                starts.append(np.append(params[:width], [power, params[-1] + (params[-2] - power) * size + shift]))
        return starts

    def violated(self, params: Floats) -> Constraints | None:
        bounds = violated_bounds(params, *self.bounds)
        if (means := self._means.violated(params)) is None or bounds is None:
            return means or bounds
        return Constraints(np.vstack([means.normals, bounds.normals]), np.concatenate([means.limits, bounds.limits]))


def _sums(
    family: Family, dispersion: float, coefficients: Floats, curved: bool, fisher: bool, chunk: Chunk
) -> tuple[float, Floats, tuple[Gram, Floats, Floats] | None]:
    x, eta = chunk.matrix, chunk.eta(coefficients)
    terms = family.shape_terms(chunk.response, eta, dispersion, order=1 + curved)
    loss, score = (
        float(terms.loss.sum()),
        np.concatenate([x.transposed_times(terms.score), -terms.gradient.sum(axis=1)]),
    )
    if not curved:
        return loss, score, None
    weight = family.terms(chunk.response, eta, "expected").weight if fisher else terms.weight
    assert weight is not None
    cross = np.zeros((len(terms.gradient), x.n_columns)) if fisher else -x.transposed_times(terms.score_slope)
    return loss, score, (x.gram(weight), cross, terms.hessian.sum(axis=-1))


def convex(hessian: Floats, size: int) -> Floats:
    """Flips any negative curvature. The leading block of `size` is left alone if it can be, so that Newton's method
    keeps its pace while the other parameters rest on their bounds.
    """
    if cholesky(hessian) is not None or not np.isfinite(hessian).all():
        return hessian
    if (leading := cholesky(hessian[:size, :size])) is None:
        return definite(hessian)
    explained = hessian[size:, :size] @ leading.solve(hessian[:size, size:])
    changed = hessian.copy()
    changed[size:, size:] = explained + definite(hessian[size:, size:] - explained)
    return changed
