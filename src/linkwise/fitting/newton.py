"""The one solver: Fisher scoring with a line search, turning to Newton's method where scoring is slow.

It stops on the Newton decrement, which has no units (Boyd & Vandenberghe 2004, section 9.5), stays inside
the surface's walls, and can hold any smooth functions of the parameters at given values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from linkwise.arrays import Floats, quiet
from linkwise.errors import ConvergenceError
from linkwise.families.base import Curvature
from linkwise.fitting.surface import Point, Surface, Walls
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.linalg.quadratic import binding_walls, definite, equality_step

Constraint: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""Gives the values that must be zero, and their Jacobian."""

TOLERANCE = 1e-15
# Below this decrement, steps that fail to shrink it have met rounding error.
_ROUNDING = 1e-7
_SECANT_SIZE = 200
_CLOSING_STEPS = 25


@dataclass(frozen=True, eq=False)
class Solution:
    params: Floats
    loss: float
    score: Floats
    information: Floats
    """Of the kind `curvature`, within the tolerance of `params`."""
    curvature: Curvature
    converged: bool
    path: list[tuple[Floats, float]]
    """The parameters and loss of each iteration, the start first."""
    binding: Floats | None = None
    """The normals of the walls that the solution rests on."""
    feasible: bool = True
    """Whether the constraint was met."""

    def failure(self, what: str = "The fit") -> ConvergenceError:
        return ConvergenceError(
            f"{what} did not converge in {len(self.path) - 1} iterations. The model may have no finite optimum "
            "for these data: try another link, fewer terms, or start=."
        )

    def required(self, what: str = "The fit") -> "Solution":
        if not self.converged:
            raise self.failure(what)
        return self


class _Step(NamedTuple):
    change: Floats
    closing: Floats | None = None
    binding: Floats | None = None


@quiet
def minimise(
    surface: Surface,
    start: Floats,
    *,
    constraint: Constraint | None = None,
    information: Floats | None = None,
    curvature: Curvature = "expected",
    tolerance: float = TOLERANCE,
    iterations: int = 200,
    final_information: bool = True,
) -> Solution:
    """Minimises from `start`, which must have a finite loss but need not meet the constraint.

    `information` is a guess at the curvature, used while it works. With `final_information=False` the result's
    may be such a guess too. The caller checks `converged`.
    """
    if surface.stiff_walls and constraint is not None:
        curvature, information = "observed", None
    fresh = information is None or not surface.costly_curvature
    params, point = start, surface.evaluate(start, curvature if fresh else None)
    hessian = information if point.information is None else point.information
    assert hessian is not None
    path, previous, converged, step = [(params, point.loss)], math.inf, False, None
    stalls, rate = 0, 0.0
    gap = None if constraint is None else constraint(params)[0]
    while math.isfinite(point.loss) and len(path) <= (iterations if gap is None else _CLOSING_STEPS):
        model = hessian
        if constraint is not None and gap is None and len(path) > 6 and len(params) <= _SECANT_SIZE:
            model = hessian + _constraint_curvature(constraint, params, point.score)
        if (step := _best_step(surface, params, point.score, model, constraint, gap)) is None:
            break
        scale = surface.scale(point.loss)
        gain = float(np.dot(point.score, step.change))
        decrement = gain / scale if gap is None else math.inf
        if surface.stiff_walls and curvature == "expected" and (step.binding is not None or decrement <= _ROUNDING):
            curvature, fresh = "observed", True
            hessian = (point := surface.evaluate(params, curvature)).information
            assert hessian is not None
            continue
        # A decrement that keeps growing is leaving a plateau, and has not met rounding error.
        stalls += fresh and previous * 0.9 <= decrement <= _ROUNDING and not rate > 1.5
        if gap is None and (decrement <= tolerance or stalls > 3):
            if fresh or not final_information:
                # The last step is too small to need checking, and squares the error once more.
                if decrement <= tolerance and np.abs(step.change).max(initial=0.0) < 1e-3 * (
                    1 + np.abs(params).max(initial=0.0)
                ):
                    params, point = params + step.change, point._replace(loss=point.loss - 0.5 * gain)
                    path.append((params, point.loss))
                converged = True
                break
            point, fresh = surface.evaluate(params, curvature), True
            hessian = point.information
            assert hessian is not None
            continue
        rate = decrement / previous
        slow = rate > 1e-3 and decrement < 1
        if fresh and not surface.exact_expected and (len(path) > 8 or (len(path) > 3 and slow)):
            curvature = "observed"
        nearly_done = final_information and 0 < decrement * rate <= tolerance
        refresh = not surface.costly_curvature or nearly_done or (gap is None and rate > 0.02)
        accepted = _search(surface, params, point, hessian, step, constraint, gap, curvature if refresh else None)
        if accepted is None and fresh:
            converged = decrement <= _ROUNDING
            break
        if accepted is None:
            moved, reached, fraction = params, surface.evaluate(params, curvature), 0.0
        else:
            moved, reached, fraction = accepted
            path.append((moved, reached.loss))
            if fraction < 1 and reached.information is None:
                reached = surface.evaluate(moved, curvature)
        fresh = reached.information is not None
        if reached.information is not None:
            hessian = reached.information
        elif len(params) <= _SECANT_SIZE:
            hessian = _secant_update(hessian, moved - params, point.score - reached.score)
        if gap is not None:
            gap = None if fraction == 1 else gap * (1 - fraction)
        params, point, previous = moved, reached, decrement if fraction == 1 else math.inf
    binding = None if step is None else step.binding
    return Solution(params, point.loss, point.score, hessian, curvature, converged, path, binding, gap is None)


def _best_step(
    surface: Surface, params: Floats, score: Floats, hessian: Floats, constraint: Constraint | None, gap: Floats | None
) -> _Step | None:
    """The minimum of the quadratic model that meets the constraint and the walls, if there is one."""
    try:
        if constraint is None:
            step = _Step(damped_cholesky(hessian).solve(score))
            if not surface.has_walls:
                return step
            normals, gaps = np.zeros((0, len(params))), np.zeros(0)
        else:
            values, normals = constraint(params)
            if not (np.isfinite(values).all() and np.isfinite(normals).all()):
                return None
            gaps = np.zeros_like(values) if gap is None else -values
            step = _Step(*equality_step(hessian, score, normals, gaps))
        return _inside_walls(surface.crossed_walls, params, score, hessian, step, normals, gaps)
    except FloatingPointError:
        return None


def _constraint_curvature(constraint: Constraint, params: Floats, score: Floats) -> Floats | float:
    """What a bent constraint adds to the Hessian of the Lagrangian. Without it the steps converge only slowly."""
    jacobian, step = constraint(params)[1], 1e-7 * (1 + np.abs(params).max())
    if not np.isfinite(jacobian).all() or np.array_equal(jacobian, constraint(params + step)[1]):
        return 0.0
    multipliers = np.linalg.lstsq(jacobian.T, score)[0]
    bend = np.array([multipliers @ (constraint(moved)[1] - jacobian) for moved in params + step * np.eye(len(params))])
    return np.nan_to_num(bend + bend.T, posinf=0.0, neginf=0.0) / (2 * step)


def nearest_inside(crossed: Callable[[Floats], Walls | None], params: Floats, metric: Floats) -> Floats | None:
    """The point nearest to `params` that crosses no wall, if there is one."""
    still, no_normals = np.zeros_like(params), np.zeros((0, len(params)))
    step = _inside_walls(crossed, params, still, metric, _Step(still), no_normals, np.zeros(0))
    return None if step is None else params + step.change


def _inside_walls(
    crossed: Callable[[Floats], Walls | None],
    params: Floats,
    score: Floats,
    hessian: Floats,
    free: _Step,
    normals: Floats,
    gaps: Floats,
) -> _Step | None:
    """Adds the walls that a step would cross until it crosses none (cutting planes), so few are ever held."""
    step, walls, room = free, normals[:0], gaps[:0]
    for _ in range(50):
        found, rounding = crossed(params + step.change), 1e-14 * (np.abs(params).sum() + np.abs(step.change).sum())
        if found is None or (found.normals @ (params + step.change) - found.limits).max() <= rounding:
            return step
        if not len(walls):
            hessian = definite(hessian)
            free = _Step(equality_step(hessian, score, normals, gaps)[0])
        walls = np.vstack([walls, found.normals])
        room = np.concatenate([room, found.limits - found.normals @ params])
        if (binding := binding_walls(hessian, free.change, normals, walls, room)) is None:
            return None
        while True:
            held = np.vstack([normals, walls[binding]])
            change, closing = equality_step(hessian, score, held, np.concatenate([gaps, room[binding]]))
            # Where more walls meet than are needed, rounding can leave out one that the step then crosses.
            excess = np.where(binding, -np.inf, walls @ change - room)
            if excess.max() <= 1e-14 * (np.abs(params).sum() + np.abs(change).sum()):
                break
            binding[excess.argmax()] = True
        step = _Step(change, closing[:, : len(gaps)], walls[binding])
    return None


def _search(
    surface: Surface,
    params: Floats,
    point: Point,
    hessian: Floats,
    step: _Step,
    constraint: Constraint | None,
    gap: Floats | None,
    curvature: Curvature | None,
) -> tuple[Floats, Point, float] | None:
    """Shortens the step until it goes downhill or, while a gap is being closed, not wildly uphill."""
    gain, scale = float(np.dot(point.score, step.change)), surface.scale(point.loss)
    noise = 1e-11 * (abs(point.loss) + scale)
    fraction = 1.0
    for _ in range(80):
        trial: Floats | None = params + fraction * step.change
        if constraint is not None and trial is not None and step.closing is not None:
            trial = _retract(constraint, trial, step.closing, 0.0 if gap is None else gap * (1 - fraction))
        if trial is None or (constraint is not None and surface.has_walls and surface.crossed_walls(trial)):
            if (fraction := 0.5 * fraction) < 1e-3 and gap is not None:
                break
            continue
        reached = surface.evaluate(trial, curvature)
        rise = reached.loss - point.loss
        if gap is not None:
            bend = abs(float(step.change @ hessian @ step.change))
            good = rise <= 4 * fraction * (abs(gain) + fraction * bend) + 10 * scale
        elif fraction * gain < 100 * noise or gain < _ROUNDING * scale:
            # The loss cannot resolve so small a change, but the slope at the far end can.
            good = (
                rise <= max(noise, _ROUNDING * scale)
                and np.dot(reached.score, step.change) >= -0.9 * gain - noise * 1e-6
            )
        else:
            # A laxer test would accept a leap onto a plateau, where the slope vanishes and scoring stops.
            good = rise <= -0.1 * fraction * gain
            # A point all but on a wall where the loss is infinite has a slope too steep to go on from.
            good = good and not (surface.has_walls and np.dot(reached.score, step.change) < -1e4 * gain)
        if good and math.isfinite(float(np.dot(reached.score, reached.score))):
            return trial, reached, fraction
        fraction *= 0.5 if fraction > 0.05 else 0.1
        if np.array_equal(params + fraction * step.change, params):
            break
    return None


def _retract(constraint: Constraint, params: Floats, closing: Floats, target: Floats | float) -> Floats | None:
    """Moves along the columns of `closing` until the constraint's values are `target`."""
    last = math.inf
    for _ in range(40):
        values, jacobian = constraint(params)
        slopes = jacobian @ closing
        if not (np.isfinite(values).all() and np.isfinite(slopes).all()):
            return None
        if len(values) == 1:
            change = closing[:, 0] * ((target - values) / slopes[0])
        else:
            change = closing @ np.linalg.lstsq(slopes, target - values)[0]
        size, reference = float(np.abs(change).max()), float(np.abs(params).max())
        if size <= 1e-14 * reference or (size >= last and size <= 1e-9 * reference):
            return params
        if not size < 2 * last:
            return None
        params, last = params + change, size
    return None


def _secant_update(hessian: Floats, moved: Floats, change: Floats) -> Floats:
    """BFGS (Nocedal & Wright 2006, equation 6.19)."""
    pushed = hessian @ moved
    seen, modelled = float(moved @ change), float(moved @ pushed)
    if not 0.01 * modelled < seen < 100 * modelled:
        return hessian
    return np.asarray(hessian + np.outer(change, change / seen) - np.outer(pushed, pushed / modelled))
