"""Sums of thin plate kernels about knots, plus polynomials (Wood 2003, section 2).

The kernels lack their positive constant factor, which the scaling of the penalty would remove again.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
lazy from scipy.spatial.distance import cdist

from linkwise.arrays import Floats
from linkwise.terms.bases.base import TabledBasis, row_blocks
from linkwise.terms.bases.piecewise import Piecewise


@dataclass(frozen=True, eq=False)
class Kernel:
    """The kernels of a penalty of order `order`, in coordinates (x - centre) / unit."""

    knots: Floats
    centre: Floats
    unit: float
    order: int

    @property
    def dimension(self) -> int:
        return len(self.centre)

    def standardised(self, x: Floats) -> Floats:
        return (x.reshape(len(x), self.dimension) - self.centre) / self.unit

    def polynomials(self, x: Floats, along: int | None = None) -> Floats:
        """The unpenalised monomials at x, the first covariate's power changing fastest, or their slopes `along` one."""
        factors = combinations_with_replacement(range(self.dimension + 1), self.order - 1)
        powers = sorted(([chosen.count(j) for j in range(self.dimension)] for chosen in factors), key=lambda p: p[::-1])
        columns = self.standardised(x).T
        values = np.ones((len(powers), len(x)))
        for value, exponents in zip(values, powers, strict=True):
            for at, (column, exponent) in enumerate(zip(columns, exponents, strict=True)):
                value *= exponent * column ** max(exponent - 1, 0) / self.unit if at == along else column**exponent
        return values.T

    def slopes(self, x: Floats, change: Floats) -> Floats:
        """The rate of change of `at`, which is zero at a knot."""
        points, knots, change = self.standardised(x), self.standardised(self.knots), change / self.unit
        squares, half_power = cdist(points, knots, "sqeuclidean"), self.order - self.dimension / 2
        in_log = half_power * self.at(x)
        if not self.dimension % 2:
            in_log -= (-squares) ** int(half_power)
        outward = sum((points[:, [at]] - knots[:, at]) * change[:, [at]] for at in range(self.dimension))
        return np.asarray(2 * outward * in_log / (squares + (squares == 0)))

    def at(self, x: Floats) -> Floats:
        """The kernel about each knot at each row of x."""
        squares: Floats = cdist(self.standardised(x), self.standardised(self.knots), "sqeuclidean")
        half_power = self.order - self.dimension / 2
        if self.dimension % 2:
            values = np.sqrt(squares)
        else:
            # The logarithm is of the distance in the data's own units: the truncated basis depends on them.
            values = np.log(np.maximum(squares, np.finfo(float).tiny))
            values += 2 * math.log(self.unit)
        for _ in range(math.floor(half_power)):
            values *= squares
        return values if math.floor(half_power) % 2 else np.negative(values, out=values)

    def basis(self, weights: Floats, polynomial: Floats) -> TabledBasis:
        """The functions with these weights on the kernels and on the monomials, one in each column."""
        return Radial(replace(self), weights, polynomial)  # the copy leaves the cached matrix behind

    def times(self, rows: Floats) -> Floats:
        """The rows times the matrix of kernels at the knots."""
        return np.asarray(rows @ self._at_knots)

    @cached_property
    def _at_knots(self) -> Floats:
        return self.at(self.knots)


class LineKernel(Kernel):
    """In one dimension |x - knot|^(2 order - 1) is a polynomial on each side, so running sums replace the matrix."""

    def times(self, rows: Floats) -> Floats:
        product: Floats = np.einsum("qn,qrn->rn", self._powers[::-1], self._global_coefficients(rows))
        return product

    def basis(self, weights: Floats, polynomial: Floats) -> TabledBasis:
        terms = 2 * self.order
        table = np.empty((terms, weights.shape[1], len(self.knots) + 1))
        table[:, :, 1:] = self._global_coefficients(weights.T)[::-1]
        table[:, :, 0] = -table[:, :, -1]
        # The weights are orthogonal to the monomials, so beyond the knots the higher powers cancel exactly.
        table[self.order :, :, [0, -1]] = 0
        table[: self.order] += polynomial[:, :, None]
        anchors = np.concatenate([self._powers[1, :1], self._powers[1]])
        for lowest in range(terms - 1):  # Taylor shift of each piece to its own anchor
            for degree in range(terms - 2, lowest - 1, -1):
                table[degree] += anchors * table[degree + 1]
        return Piecewise(self.knots, self.unit, np.ascontiguousarray(table.transpose(0, 2, 1)))

    def _global_coefficients(self, rows: Floats) -> Floats:
        """For each row of weights, the polynomial just right of each knot, from its highest power down."""
        sums = (self._binomial_terms * rows).cumsum(axis=2)
        sums -= sums[:, :, -1:] / 2
        return sums

    @cached_property
    def _powers(self) -> Floats:
        return np.asarray(np.vander(self.standardised(self.knots)[:, 0], 2 * self.order, True).T.copy(), np.float64)

    @cached_property
    def _binomial_terms(self) -> Floats:
        degree = 2 * self.order - 1
        factors = np.array([2.0 * (-1) ** (self.order + q) * math.comb(degree, q) for q in range(degree + 1)])
        terms: Floats = factors[:, None, None] * self._powers[:, None, :]
        return terms


@dataclass(frozen=True, eq=False)
class Radial(TabledBasis):
    kernel: Kernel
    weights: Floats
    polynomial: Floats

    @property
    def size(self) -> int:
        return int(self.weights.shape[1])

    def transformed(self, by: Floats) -> Self:
        return replace(self, weights=self.weights @ by, polynomial=self.polynomial @ by)

    def matrix(self, x: Floats) -> Floats:
        values = self.kernel.polynomials(x) @ self.polynomial
        for rows in row_blocks(len(x), len(self.weights) // 4 + 1):
            values[rows] += self.kernel.at(x[rows]) @ self.weights
        return np.asarray(values)

    def slopes(self, x: Floats, change: Floats) -> Floats:
        monomials = sum(self.kernel.polynomials(x, at) * own[:, None] for at, own in enumerate(change.T))
        values = np.asarray(monomials) @ self.polynomial
        for rows in row_blocks(len(x), len(self.weights) // 4 + 1):
            values[rows] += self.kernel.slopes(x[rows], change[rows]) @ self.weights
        return np.asarray(values)
