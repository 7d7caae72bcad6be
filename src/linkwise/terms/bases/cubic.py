"""Cubic regression splines, natural and cyclic, parameterised by their values at the knots (Wood 2017, 5.3.1-2)."""

from dataclasses import replace

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import FormulaError
from linkwise.terms.bases.base import CovariateSummary, Penalty, Spec, Spline
from linkwise.terms.bases.piecewise import Piecewise

_PERIODS = (1, 2 * np.pi, 7, 12, 24, 60, 360)
_CLOSED = (12, 24, 60, 360)
"""Whole numbers from 0 to one of these, or centred on 0, name one point of the cycle twice."""


def natural(spec: Spec, sample: CovariateSummary) -> Spline:
    size = spec.size(default=10, least=3)
    spec.require_distinct(len(sample.points), size, least=3)
    knots = spec.increasing_knots()
    if knots is None:
        knots = _spread(sample.points, size)
    return _cardinal(_counted(spec, knots, size), cyclic=False)


def shrinking(spec: Spec, sample: CovariateSummary) -> Spline:
    """The natural spline with its two straight lines penalised too (Marra & Wood 2011).

    They get a tenth and a hundredth of the least positive eigenvalue. In mgcv they are the line that is zero at
    the first knot and the line orthogonal to it, in an order that rounding decides; here the order is fixed.
    """
    spline = natural(spec, sample)
    assert isinstance(spline.basis, Piecewise)
    knots = spline.basis.breaks
    rising = (knots - knots[0]) / spline.basis.unit
    lines = np.linalg.qr(np.column_stack([rising, np.ones(len(knots))]))[0]
    extra = np.linalg.eigvalsh(spline.penalty.matrix)[2] * np.array([0.01, 0.1])
    return replace(spline, penalty=Penalty(spline.penalty.matrix + (lines * extra) @ lines.T, len(knots)))


def cyclic(spec: Spec, sample: CovariateSummary) -> Spline:
    size = spec.size(default=10, least=4)
    knots = spec.increasing_knots()
    if knots is None and (knots := _open_cycle(sample.points)) is not None:
        size = spec.size(default=min(10, len(sample.points) + 1), least=4)
    if knots is None or len(knots) == 2:
        points = sample.points
        if knots is not None:
            spec.require_covered(sample, *knots)
            points = np.concatenate([knots[:1], points[(points > knots[0]) & (points < knots[1])], knots[1:]])
        spec.require_distinct(len(points), size, least=4)
        knots = _spread(points, size)
    return _cardinal(_counted(spec, knots, size, ", or the two ends of the cycle"), cyclic=True)


def _open_cycle(points: Floats) -> Floats | None:
    """The ends of a cycle of steps, such as months, in which the first follows the last and does not repeat it."""
    gaps, span = np.diff(points), points[-1] - points[0]
    if len(points) < 3 or span > 2**53:
        return None
    if (gaps % 1).any():
        step = float(gaps.min())
        is_even = np.allclose(gaps / step, np.round(gaps / step), rtol=0, atol=1e-3)
        is_open = is_even and np.isclose(span + step, _PERIODS, rtol=0, atol=step / 100).any()
    else:
        step = float(np.gcd.reduce(gaps.astype(np.int64)))
        is_open = not (span in _CLOSED and points[0] in (0, -span / 2))
    return np.array([points[0] - step / 2, points[-1] + step / 2]) if is_open else None


def _spread(points: Floats, count: int) -> Floats:
    """Evenly spaced quantiles of sorted points."""
    position = np.linspace(0, len(points) - 1, count)
    below = position.astype(np.intp)
    above = np.minimum(below + 1, len(points) - 1)
    knots: Floats = points[below] + (position - below) * (points[above] - points[below])
    return knots


def _counted(spec: Spec, knots: Floats, size: int, alternative: str = "") -> Floats:
    if len(knots) != size:
        raise FormulaError(f"{spec.label} has k={size} but {len(knots)} knots. Give k knots{alternative}.")
    return knots


def _cardinal(knots: Floats, cyclic: bool) -> Spline:
    unit = float(knots[-1] - knots[0])
    gaps = (np.diff(knots) / unit)[:, None]
    size = len(knots) - cyclic
    values = np.eye(size)[np.arange(len(knots)) % size]
    left, right = values[:-1], values[1:]
    slopes = (right - left) / gaps
    # A continuous slope ties the second derivatives c to the values b by: overlap c = bends b.
    free = slice(None) if cyclic else slice(1, -1)
    curvatures = ((left - right).T @ slopes)[free]
    overlap = (left.T @ (gaps * (2 * left + right)) + right.T @ (gaps * (left + 2 * right)))[free, free] / 6
    solved = np.linalg.solve(overlap, curvatures)
    curvature = values[:, free] @ solved
    start, end = curvature[:-1], curvature[1:]
    inner = np.stack([left, slopes - gaps * (2 * start + end) / 6, start / 2, (end - start) / (6 * gaps)])
    roughness = curvatures.T @ solved
    penalty = Penalty((roughness + roughness.T) / 2, len(knots) - 2)
    return Spline(Piecewise.with_linear_tails(knots, unit, inner, cyclic), penalty, cardinal=True)
