"""The step that minimises a quadratic model of the loss, inside any walls and along any constraint."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.fitting.surface import Surface, Walls
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.linalg.quadratic import binding_walls, definite, equality_step

type Constraint = Callable[[Floats], tuple[Floats, Floats]]
"""Gives the values that must be zero, and their Jacobian."""


class Step(NamedTuple):
    change: Floats
    closing: Floats | None = None
    """The cheapest changes that alter each of the constraint's values by one, in columns."""
    binding: Floats | None = None
    """The normals of the walls that the step ends on."""


def best_step(
    surface: Surface, params: Floats, score: Floats, hessian: Floats, constraint: Constraint | None, gap: Floats | None
) -> Step | None:
    """The minimum of the quadratic model that meets the constraint and the walls, if there is one."""
    try:
        if constraint is None:
            step = Step(damped_cholesky(hessian).solve(score))
            if not surface.has_walls:
                return step
            normals, gaps = np.zeros((0, len(params))), np.zeros(0)
        else:
            values, normals = constraint(params)
            if not (np.isfinite(values).all() and np.isfinite(normals).all()):
                return None
            gaps = np.zeros_like(values) if gap is None else -values
            step = Step(*equality_step(hessian, score, normals, gaps))
        return _inside_walls(surface.crossed_walls, params, score, hessian, step, normals, gaps)
    except FloatingPointError:
        return None


def constraint_curvature(constraint: Constraint, params: Floats, score: Floats) -> Floats | float:
    """What a bent constraint adds to the Hessian of the Lagrangian. Without it the steps converge only slowly."""
    jacobian, step = constraint(params)[1], 1e-7 * (1 + np.abs(params).max())
    if not np.isfinite(jacobian).all() or np.array_equal(jacobian, constraint(params + step)[1]):
        return 0.0
    multipliers = np.linalg.lstsq(jacobian.T, score)[0]
    bend = np.array([multipliers @ (constraint(moved)[1] - jacobian) for moved in params + step * np.eye(len(params))])
    return np.asarray(np.nan_to_num(bend + bend.T, posinf=0.0, neginf=0.0) / (2 * step))


def nearest_inside(crossed: Callable[[Floats], Walls | None], params: Floats, metric: Floats) -> Floats | None:
    """The point nearest to `params` that crosses no wall, if there is one."""
    still, no_normals = np.zeros_like(params), np.zeros((0, len(params)))
    step = _inside_walls(crossed, params, still, metric, Step(still), no_normals, np.zeros(0))
    return None if step is None else params + step.change


def _inside_walls(
    crossed: Callable[[Floats], Walls | None],
    params: Floats,
    score: Floats,
    hessian: Floats,
    free: Step,
    normals: Floats,
    gaps: Floats,
) -> Step | None:
    """Adds the walls that a step would cross until it crosses none (cutting planes), so few are ever held."""
    step, walls, room = free, normals[:0], gaps[:0]
    for _ in range(50):
        found, rounding = crossed(params + step.change), 1e-14 * (np.abs(params).sum() + np.abs(step.change).sum())
        if found is None or (found.normals @ (params + step.change) - found.limits).max() <= rounding:
            return step
        if not len(walls):
            hessian = definite(hessian)
            free = Step(equality_step(hessian, score, normals, gaps)[0])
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
        step = Step(change, closing[:, : len(gaps)], walls[binding])
    return None


def retract(constraint: Constraint, params: Floats, closing: Floats, target: Floats | float) -> Floats | None:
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
