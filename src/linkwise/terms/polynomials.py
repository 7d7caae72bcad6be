"""poly(): orthogonal polynomials by their three-term recurrence (Kennedy & Gentle 1980, pages 343-344)."""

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
        return Columns.numbered((np.array(self.monic(np.atleast_1d(numbers(x)))[1:]).T / np.sqrt(self.norms[1:])))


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
