"""poly(): orthogonal polynomials by their three-term recurrence (Kennedy & Gentle 1980, pages 343-344)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.terms.operators import numbers
from linkwise.terms.scan import Scan
from linkwise.terms.values import Columns, Unsuitable, Value, whole_number


@dataclass(frozen=True)
class RawPolynomial:
    degree: int

    def slopes(self, x: Floats, change: Floats) -> Floats:
        """A row for each column's rate of change, when x changes at this rate."""
        powers = np.arange(self.degree)[:, None]
        return np.asarray((powers + 1) * x**powers * change)

    def __call__(self, x: Value) -> Value:
        return Columns.numbered(np.atleast_1d(numbers(x))[:, None] ** np.arange(1, self.degree + 1))


@dataclass(frozen=True)
class _OrthogonalPolynomial:
    centre: float
    spread: float
    norms: tuple[float, ...]
    shifts: tuple[float, ...] = ()

    def monic(self, x: Floats) -> list[Floats]:
        z = (x - self.centre) / self.spread
        columns = [np.zeros_like(z), np.ones_like(z)]
        for degree, shift in enumerate(self.shifts):
            columns.append((z - shift) * columns[-1] - self.norms[degree] / self.norms[degree - 1] * columns[-2])
        return columns[1:]

    def slopes(self, x: Floats, change: Floats) -> Floats:
        z, rows = (x - self.centre) / self.spread, [np.zeros_like(x)] * 2
        for degree, (shift, lower) in enumerate(zip(self.shifts, self.monic(x), strict=False)):
            rows.append(lower + (z - shift) * rows[-1] - self.norms[degree] / self.norms[degree - 1] * rows[-2])
        return np.asarray(np.array(rows[2:]) * change / self.spread / np.sqrt(self.norms[1:])[:, None])

    def last_moments(self, x: Floats) -> Floats:
        squared = self.monic(x)[-1] ** 2
        return np.array([squared, squared * (x - self.centre) / self.spread])

    def __call__(self, x: Value) -> Value:
        return Columns.numbered(np.array(self.monic(np.atleast_1d(numbers(x)))[1:]).T / np.sqrt(self.norms[1:]))


def poly(x: Scan, degree: Value = 1.0, raw: Value = False) -> RawPolynomial | _OrthogonalPolynomial:
    highest = whole_number(degree, "the degree")
    limits.DEGREE.check(highest)
    if raw:
        return RawPolynomial(highest)
    low, high = x.range()
    polynomial = _OrthogonalPolynomial(x.mean(), (high - low) / 4 or 1.0, ())
    for reached in range(highest + 1):
        norm, moment = x.total(polynomial.last_moments).tolist()
        if reached and not norm > 1e-18 * polynomial.norms[-1]:
            raise Unsuitable(f"the degree must be less than the number of distinct values, which is {reached}")
        shifts = polynomial.shifts if reached == highest else (*polynomial.shifts, moment / norm)
        polynomial = replace(polynomial, norms=(*polynomial.norms, norm), shifts=shifts)
    return polynomial


@dataclass(frozen=True)
class _Products:
    margins: tuple[RawPolynomial | _OrthogonalPolynomial, ...]
    powers: tuple[tuple[int, ...], ...]

    def _bases(self, columns: Floats) -> list[Floats]:
        return [
            np.vstack([np.ones(len(column)), _matrix(margin(column)).T])
            for margin, column in zip(self.margins, columns, strict=True)
        ]

    def _products(self, bases: list[Floats]) -> Floats:
        return np.prod([basis[list(own)] for basis, own in zip(bases, zip(*self.powers, strict=True), strict=True)], 0)

    def slopes(self, x: Floats, change: Floats) -> Floats:
        bases, total = self._bases(columns := np.atleast_2d(x)), np.zeros(1)
        for at, (margin, own) in enumerate(zip(self.margins, np.atleast_2d(change), strict=True)):
            slopes = np.vstack([np.zeros_like(own), margin.slopes(columns[at], own)])
            total = total + self._products([*bases[:at], slopes, *bases[at + 1 :]])
        return total

    def __call__(self, x: Value) -> Value:
        products = self._products(self._bases(_matrix(x).T))
        if len(products) == 1:
            return np.asarray(products[0])
        return Columns(products.T, tuple(".".join(map(str, powers)) for powers in self.powers))


def polym(x: Scan, degree: Value = 1.0, raw: Value = False) -> _Products:
    """The products of the columns' own polynomials, up to a total degree."""
    highest, count = whole_number(degree, "the degree"), max(x.visit(lambda value, _: _matrix(value).shape[1]))
    limits.DEGREE.check(highest)
    limits.BASIS.check(math.comb(highest + count, count) - 1)
    powers: list[tuple[int, ...]] = [()]
    for _ in range(count):
        powers = [
            (*earlier, power) for power in range(highest + 1) for earlier in powers if sum(earlier) + power <= highest
        ]
    return _Products(tuple(poly(_column(x, at), degree, raw) for at in range(count)), tuple(powers[1:]))


def _column(x: Scan, at: int) -> Scan:
    return Scan(lambda task: x.visit(lambda value, counts: task(_matrix(value)[:, at], counts)), x.in_memory)


def _matrix(value: Value) -> Floats:
    return value.matrix if isinstance(value, Columns) else np.atleast_1d(numbers(value))[:, None]
