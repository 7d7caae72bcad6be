"""bs() and ns(): regression splines (de Boor 1978; Chambers & Hastie 1992, chapter 7)."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.interpolate import BSpline

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.terms.operators import numbers
from linkwise.terms.scan import Scan
from linkwise.terms.values import Columns, Unsuitable, Value, as_numbers, whole_number


@dataclass(frozen=True, eq=False)
class _Spline:
    knots: Floats
    degree: int
    combination: Floats
    """Each column of the result, as a combination of the B-splines."""
    linear_tails: bool = False

    def at(self, x: Floats, derivative: int = 0) -> Floats:
        return np.asarray(BSpline(self.knots, self.combination, self.degree)(x, derivative))

    def slopes(self, x: Floats, change: Floats) -> Floats:
        """A row for each column's rate of change, when x changes at this rate."""
        x = np.clip(x, self.knots[0], self.knots[-1]) if self.linear_tails else x
        return (self.at(x, 1) + self.at(np.nextafter(x, -np.inf), 1)).T * change / 2

    def __call__(self, value: Value) -> Value:
        x = np.atleast_1d(numbers(value))
        if not self.linear_tails:
            return Columns.numbered(self.at(x))
        inside = np.clip(x, self.knots[0], self.knots[-1])
        matrix, beyond = self.at(inside), np.flatnonzero(np.abs(x - inside) > 0)
        matrix[beyond] += self.at(inside[beyond], 1) * (x - inside)[beyond, None]
        return Columns.numbered(matrix)


def bs(
    x: Scan,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3.0,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> _Spline:
    power = whole_number(degree, "the degree")
    limits.DEGREE.check(power)
    return _b_splines(x, df, knots, power, bool(intercept), boundary_knots, 0)


def ns(
    x: Scan, df: Value = None, knots: Value = None, intercept: Value = False, boundary_knots: Value = None
) -> _Spline:
    spline = _b_splines(x, df, knots, 3, bool(intercept), boundary_knots, 2)
    curvature_at_ends = spline.at(spline.knots[[0, -1]], 2)
    straight_at_ends = np.linalg.qr(curvature_at_ends.T, mode="complete")[0][:, 2:]
    return _Spline(spline.knots, 3, spline.combination @ straight_at_ends, linear_tails=True)


def _b_splines(
    x: Scan, df: Value, knots: Value, degree: int, intercept: bool, boundary: Value, constraints: int
) -> _Spline:
    ends = np.array(x.range()) if boundary is None else np.sort(as_numbers(boundary, "Boundary.knots"))
    if len(ends) != 2 or ends[0] == ends[1]:
        raise Unsuitable("it needs a column that varies, between two different boundary knots")
    inner = np.zeros(0) if knots is None else np.sort(as_numbers(knots, "knots"))
    if knots is None and df is not None:
        fewest = degree + intercept - constraints
        count = whole_number(df, "df", fewest) - fewest
        limits.BASIS.check(count + fewest)
        inner = x.within(*ends).quantiles(np.arange(1, count + 1) / (count + 1))
        inner = _off_the_ends(inner, ends)
    limits.BASIS.check(len(inner) + degree)
    if ((inner <= ends[0]) | (inner >= ends[1])).any():
        raise Unsuitable(
            f"its knots must lie strictly between {ends[0]:g} and {ends[1]:g}. Give other knots, or a lower df"
        )
    sequence = np.concatenate([np.repeat(ends[0], degree + 1), inner, np.repeat(ends[1], degree + 1)])
    return _Spline(sequence, degree, np.eye(len(inner) + degree + 1)[:, 0 if intercept else 1 :])


def _off_the_ends(inner: Floats, ends: Floats) -> Floats:
    """Ties can put a quantile on a boundary. Like R, move it an eighth of the way to the next knot."""
    for end in ends:
        if (others := inner[inner != end]).size:
            inner = np.where(inner == end, end + (others[np.abs(others - end).argmin()] - end) / 8, inner)
    return inner
