"""Thin plate regression splines: the full spline cut down to its kernel matrix's dominant eigenvectors (Wood 2003)."""

import math
from dataclasses import replace

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import DataError, FormulaError
from linkwise.limits import DEGREE
from linkwise.terms.bases.base import CovariateSummary, Penalty, Spec, Spline, householder
from linkwise.terms.bases.lanczos import dominant_eigenvectors
from linkwise.terms.bases.radial import Kernel, LineKernel
from linkwise.terms.bases.subsample import subsample

_DEFAULT_RANKS = frozendict({1: 8, 2: 27})


def thin_plate(spec: Spec, sample: CovariateSummary) -> Spline:
    """As in mgcv, m is the order of the penalty, and a second m of 0 leaves the unpenalised polynomials out."""
    dimension = sample.dimension
    order = spec.m[0] if spec.m and 2 * spec.m[0] > dimension else (dimension + 1) // 2 + 1
    DEGREE.check(2 * order - dimension, spec.label)
    unpenalised = math.comb(order + dimension - 1, dimension)
    size = spec.size(default=unpenalised + _DEFAULT_RANKS.get(dimension, 100), least=unpenalised + 1)
    spec.require_distinct(len(sample.points), size, least=unpenalised + 1)
    kernel = _kernel(spec, sample, size, order)

    rank = size - unpenalised
    wiggly = _wiggly_weights(spec, kernel, size)
    weights = np.zeros((len(kernel.knots), size))
    weights[:, :rank] = wiggly.T
    roughness = np.zeros((size, size))
    roughness[:rank, :rank] = kernel.times(wiggly) @ wiggly.T
    spline = Spline(kernel.basis(weights, np.eye(size)[rank:]), Penalty(roughness, rank))
    # mgcv gives each column a mean square of one, and the meaning of sp and of shrinkage rests on that.
    spline = spline.transformed(np.diag(np.sqrt(sample.counts.sum() / spline.basis.column_squares(sample))))
    return _without_polynomials(spline, sample) if spec.m[1:] == (0,) else spline


def shrinking(spec: Spec, sample: CovariateSummary) -> Spline:
    """The polynomials are penalised too, by a tenth of the least positive eigenvalue (Marra & Wood 2011)."""
    spline = thin_plate(spec, sample)
    matrix, rank = spline.penalty.matrix.copy(), spline.penalty.rank
    np.fill_diagonal(matrix[rank:, rank:], np.linalg.eigvalsh(matrix[:rank, :rank])[0] / 10)
    return replace(spline, penalty=Penalty(matrix, len(matrix)))


def _kernel(spec: Spec, sample: CovariateSummary, size: int, order: int) -> Kernel:
    first = sample.points[0]
    centre = np.atleast_1d(first + sample.counts @ (sample.points - first) / sample.counts.sum())
    if spec.knots is None:
        knots = subsample(sample.points, centre)
    else:
        given = CovariateSummary.of(spec.knots)
        if given.dimension != sample.dimension or not np.isfinite(given.points).all():
            raise FormulaError(f"The knots of {spec.label} need one finite value for each of its covariates.")
        if len(given.points) < size:
            raise FormulaError(
                f"{spec.label} has k={size} but {len(given.points)} distinct knots. Give more knots, or lower k."
            )
        knots = subsample(given.points, centre)
    kind = LineKernel if sample.dimension == 1 else Kernel
    return kind(knots, centre, float(np.abs(knots - centre).max()), order)


def _wiggly_weights(spec: Spec, kernel: Kernel, size: int) -> Floats:
    """As rows, orthonormal weights on the kernels that are orthogonal to the polynomials (Wood 2003, appendix A)."""
    monomials = kernel.polynomials(kernel.knots)
    lengths = np.linalg.norm(monomials, axis=0)
    if kernel.dimension > 1 and not (lengths.all() and np.linalg.cond(monomials / lengths) < 1e10):
        raise DataError(
            f"The covariates of {spec.label} are collinear, or one takes too few values. Drop one, or lower m."
        )
    count = len(kernel.knots)
    width = 1 if kernel.dimension == 1 else kernel.dimension + 1  # regular grids repeat eigenvalues
    weights = np.eye(size) if count == size else dominant_eigenvectors(kernel.times, count, size, width)
    weights *= np.copysign(1.0, weights @ np.exp(np.linspace(0, 1, count)))[:, None]  # signs free of rounding
    # Reflecting each constraint on to the last axis left gives the parameterisation that mgcv's sp refers to.
    for monomial in monomials.T:
        mirror = householder(weights @ monomial, pivot=-1)
        weights = weights[:-1] - np.outer(mirror[:-1], mirror @ weights)
    return weights


def _without_polynomials(spline: Spline, sample: CovariateSummary) -> Spline:
    """Only the penalised columns, each less its mean."""
    rank = spline.penalty.rank
    sums = spline.basis.summary(sample.points, sample.counts).column_sums
    by = np.eye(spline.basis.size)[:, :rank]
    by[rank] = -sums[:rank] / sums[rank]
    return replace(spline.transformed(by), needs_centring=False)
