"""P-splines: B-splines with a penalty on differences of their coefficients (Eilers & Marx 1996)."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import FormulaError
from linkwise.limits import DEGREE
from linkwise.terms.bases.base import CovariateSummary, Penalty, Spec, Spline
from linkwise.terms.bases.piecewise import Piecewise


def pspline(spec: Spec, sample: CovariateSummary) -> Spline:
    """As in mgcv, m is (the degree less one, the order of the differences), and one number stands for both."""
    m = spec.m or (2,)
    degree, differences = m[0] + 1, m[-1]
    DEGREE.check(degree, spec.label)
    least = max(degree, differences) + 1
    size = spec.size(default=max(10, least), least=1)
    if size < least:
        raise FormulaError(f"{spec.label} has k={size}, too few for its order m. Set k={least} or more, or lower m.")
    # The penalty carries a P-spline across gaps, so the data need only fix the polynomials that it leaves free.
    if len(sample.points) < max(differences, 2):
        spec.require_distinct(len(sample.points), size, least)
    knots = _knots(spec, sample, size, degree)
    breaks = knots[degree:-degree]
    unit = float(breaks[-1] - breaks[0])
    basis = Piecewise.with_linear_tails(breaks, unit, _pieces((knots - breaks[0]) / unit, degree))
    contrasts = np.diff(np.eye(size), differences, axis=0)
    return Spline(basis, Penalty(contrasts.T @ contrasts, size - differences))


def _knots(spec: Spec, sample: CovariateSummary, size: int, degree: int) -> Floats:
    knots = spec.increasing_knots()
    if knots is None or len(knots) == 2:
        low, high = sample.points[[0, -1]] if knots is None else knots
        spec.require_covered(sample, low, high)
        # mgcv widens the range by a thousandth at each end.
        fractions = np.arange(-degree, size + 1) / (size - degree) * 1.002 - 0.001
        return np.asarray(low + (high - low) * fractions, np.float64)
    if len(knots) != size + degree + 1:
        raise FormulaError(
            f"{spec.label} has {len(knots)} knots. With k={size}, give {size + degree + 1}, or just the two ends."
        )
    spec.require_covered(sample, knots[degree], knots[size])
    return knots


def _pieces(knots: Floats, degree: int) -> Floats:
    """The table of the B-splines, by the Cox-de Boor recursion on the polynomials that are not zero in each piece."""
    size = len(knots) - degree - 1
    piece = np.arange(degree, size)[:, None]
    local = np.zeros((degree + 1, len(piece), 1))
    local[0] = 1
    for order in range(1, degree + 1):
        first = piece + np.arange(1 - order, 1)
        share = local / (knots[first + order] - knots[first])
        rising = share * (knots[piece] - knots[first])
        rising[1:] += share[:-1]
        falling = local - rising
        local = np.zeros((degree + 1, len(piece), order + 1))
        local[:, :, 1:] = rising
        local[:, :, :-1] += falling
    table = np.zeros((degree + 1, len(piece), size))
    table[:, piece - degree, piece + np.arange(-degree, 1)] = local
    return table
