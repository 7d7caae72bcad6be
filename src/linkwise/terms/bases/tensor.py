"""Tensor product smooths, with one penalty for each margin (Wood 2006)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linkwise.arrays import Floats
from linkwise.limits import BASIS
from linkwise.terms.bases.base import (
    Basis,
    CovariateSummary,
    Penalty,
    Smooth,
    Spec,
    Spline,
    Summary,
    householder,
    reflection,
    row_blocks,
)
from linkwise.terms.bases.registry import build, kind_of

_WORST_CONDITION = np.finfo(float).eps ** -0.66


@dataclass(frozen=True, eq=False)
class Tensor(Basis):
    """Every product of one function from each margin, the last margin's changing fastest."""

    margins: tuple[Basis, ...]
    dimensions: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(margin.size for margin in self.margins)

    def matrix(self, x: Floats) -> Floats:
        return _row_products(self._factors(x))

    def slopes(self, x: Floats, change: Floats) -> Floats:
        factors, cuts = self._factors(x), np.cumsum(self.dimensions[:-1])
        each = enumerate(zip(self.margins, np.split(x, cuts, axis=1), np.split(change, cuts, axis=1), strict=True))
        terms = ([*factors[:at], margin.slopes(*own), *factors[at + 1 :]] for at, (margin, *own) in each)
        return np.asarray(sum(map(_row_products, terms)))

    def reflected(self, mirror: Floats) -> Basis:
        return Reflected(self, mirror)

    def summary(self, x: Floats, counts: Floats | None = None) -> Summary:
        total = Summary(np.zeros(self.size), 0.0)
        for rows in row_blocks(len(x), self.size // self.margins[-1].size):
            *leading, last = factors = self._factors(x[rows])
            sums = _row_products(leading).T @ (last if counts is None else last * counts[rows, None])
            norms = np.prod([np.abs(factor).sum(axis=1) for factor in factors], axis=0)
            total += Summary(sums.ravel(), float(norms.max()))
        return total

    def _factors(self, x: Floats) -> list[Floats]:
        columns = np.split(x, np.cumsum(self.dimensions[:-1]), axis=1)
        return [margin.matrix(part) for margin, part in zip(self.margins, columns, strict=True)]


@dataclass(frozen=True, eq=False)
class Reflected(Basis):
    """A constraint that does not factor over the margins, applied to the rows as an update of rank one."""

    whole: Basis
    mirror: Floats

    @property
    def size(self) -> int:
        return self.whole.size - 1

    def matrix(self, x: Floats) -> Floats:
        values = np.empty((len(x), self.size))
        for rows in row_blocks(len(x), self.size // 4 + 1):
            block = self.whole.matrix(x[rows])
            np.subtract(block[:, 1:], np.outer(block @ self.mirror, self.mirror[1:]), out=values[rows])
        return values

    def slopes(self, x: Floats, change: Floats) -> Floats:
        return np.asarray(self.whole.slopes(x, change) @ reflection(self.mirror))

    def reflected(self, mirror: Floats) -> Basis:
        return Reflected(self, mirror)


def _row_products(factors: Sequence[Floats]) -> Floats:
    product = factors[0]
    for factor in factors[1:]:
        product = np.einsum("ni,nj->nij", product, factor).reshape(len(factor), product.shape[1] * factor.shape[1])
    return product


def learn_tensor(
    specs: Sequence[Spec], samples: Sequence[CovariateSummary], centred: Sequence[bool] | None = None
) -> Smooth:
    """The smooth of te(), not yet scaled or constrained. For ti(), `centred` says which margins sum to zero."""
    dimensions = tuple(sample.dimension for sample in samples)
    # As in mgcv, one k below 3 sends every margin back to its default.
    if any(spec.k is not None and spec.k < 3 for spec in specs):
        specs = [replace(spec, k=None) for spec in specs]
    specs = [_with_defaults(spec, dimension) for spec, dimension in zip(specs, dimensions, strict=True)]
    BASIS.check(math.prod(float(spec.k or 1) for spec in specs), specs[0].label)
    margins = [_margin(*parts) for parts in zip(specs, samples, centred or [False] * len(specs), strict=True)]
    sizes = [margin.basis.size for margin in margins]
    size = math.prod(sizes)
    BASIS.check(size, specs[0].label)

    penalties = []
    for position, margin in enumerate(margins):
        before, after = np.eye(math.prod(sizes[:position])), np.eye(math.prod(sizes[position + 1 :]))
        for penalty in margin.penalties:
            matrix = np.kron(before, np.kron(penalty.matrix, after))
            penalties.append(Penalty(matrix, penalty.rank * size // sizes[position]))
    basis = Tensor(tuple(margin.basis for margin in margins), dimensions) if len(margins) > 1 else margins[0].basis
    needs_centring = centred is None and all(margin.needs_centring for margin in margins)
    return Smooth(basis, tuple(penalties), math.prod(margin.null_dimension for margin in margins), needs_centring)


def _with_defaults(spec: Spec, dimension: int) -> Spec:
    name = "cr" if spec.bs is None else spec.bs
    if dimension > 1:
        name = kind_of(spec.label, name).multivariate
    return replace(spec, bs=name, k=5**dimension if spec.k is None else spec.k)


def _margin(spec: Spec, sample: CovariateSummary, centred: bool) -> Smooth:
    spline = build(spec, sample)
    if centred and spline.needs_centring:
        sums = spline.basis.summary(sample.points, sample.counts).column_sums
        spline = spline.transformed(reflection(householder(sums, pivot=0)))
    if sample.dimension == 1 and not spline.cardinal:
        spline = _by_values(spline, sample)
    return spline.smooth(spec.fixed)


def _by_values(spline: Spline, sample: CovariateSummary) -> Spline:
    """Parameterised by its values at evenly spaced points (mgcv's np=TRUE), unless those do not determine it."""
    values = spline.basis.matrix(np.linspace(sample.points[0], sample.points[-1], spline.basis.size))
    singular = np.linalg.svd(values, compute_uv=False)
    if singular[0] > _WORST_CONDITION * singular[-1]:
        return spline
    return spline.transformed(np.asarray(np.linalg.inv(values), np.float64))
