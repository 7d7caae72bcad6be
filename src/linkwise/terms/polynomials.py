"""poly(): orthogonal polynomials by their three-term recurrence (Kennedy & Gentle 1980, pages 343-344)."""

import math
from collections.abc import Callable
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
    margins: tuple[Callable[[Value], Value], ...]
    powers: tuple[tuple[int, ...], ...]

    def __call__(self, x: Value) -> Value:
        columns = _matrix(x).T
        bases = [
            np.vstack([np.ones(len(column)), _matrix(margin(column)).T])
            for margin, column in zip(self.margins, columns, strict=True)
        ]
        products = [
            math.prod(basis[power] for basis, power in zip(bases, powers, strict=True)) for powers in self.powers
        ]
        if len(products) == 1:
            return np.asarray(products[0])
        return Columns(np.array(products).T, tuple(".".join(map(str, powers)) for powers in self.powers))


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
