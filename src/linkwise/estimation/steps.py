"""The step that minimises a quadratic model of the loss, inside any constraints and along any equality."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.estimation.objective import Constraints, Objective
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.linalg.quadratic import binding_constraints, definite, equality_step

type Equality = Callable[[Floats], tuple[Floats, Floats]]
"""Gives the values that must be zero, and their Jacobian."""


class Step(NamedTuple):
    change: Floats
    closing: Floats | None = None
    """The cheapest changes that alter each of the equality's values by one, in columns."""
    binding: Floats | None = None
    """The normals of the constraints that the step ends on."""


def best_step(
    objective: Objective,
    params: Floats,
    score: Floats,
    hessian: Floats,
    equality: Equality | None,
    gap: Floats | None,
) -> Step | None:
    """The minimum of the quadratic model that meets the equality and the constraints, if there is one."""
    try:
        if equality is None:
            step = Step(damped_cholesky(hessian).solve(score))
            if not objective.is_constrained:
                return step
            normals, gaps = np.zeros((0, len(params))), np.zeros(0)
        else:
            values, normals = equality(params)
            if not (np.isfinite(values).all() and np.isfinite(normals).all()):
                return None
            gaps = np.zeros_like(values) if gap is None else -values
            step = Step(*equality_step(hessian, score, normals, gaps))
        return _within_constraints(objective.violated, params, score, hessian, step, normals, gaps)
    except FloatingPointError:
        return None


def equality_curvature(equality: Equality, params: Floats, score: Floats) -> Floats | float:
    """What a bent equality adds to the Hessian of the Lagrangian. Without it the steps converge only slowly."""
    jacobian, step = equality(params)[1], 1e-7 * (1 + np.abs(params).max())
    if not np.isfinite(jacobian).all() or np.array_equal(jacobian, equality(params + step)[1]):
        return 0.0
    multipliers = np.linalg.lstsq(jacobian.T, score)[0]
    bend = np.array([multipliers @ (equality(moved)[1] - jacobian) for moved in params + step * np.eye(len(params))])
    return np.asarray(np.nan_to_num(bend + bend.T, posinf=0.0, neginf=0.0) / (2 * step))


def nearest_inside(crossed: Callable[[Floats], Constraints | None], params: Floats, metric: Floats) -> Floats | None:
    """The point nearest to `params` that crosses no constraint, if there is one."""
    still, no_normals = np.zeros_like(params), np.zeros((0, len(params)))
    step = _within_constraints(crossed, params, still, metric, Step(still), no_normals, np.zeros(0))
    return None if step is None else params + step.change


def _within_constraints(
    crossed: Callable[[Floats], Constraints | None],
    params: Floats,
    score: Floats,
    hessian: Floats,
    free: Step,
    normals: Floats,
    gaps: Floats,
) -> Step | None:
    """Adds the constraints that a step would cross until it crosses none (cutting planes), so few are ever held."""
    step, constraints, room = free, normals[:0], gaps[:0]
    for _ in range(50):
        found, rounding = crossed(params + step.change), 1e-14 * (np.abs(params).sum() + np.abs(step.change).sum())
        if found is None or (found.normals @ (params + step.change) - found.limits).max() <= rounding:
            return step
        if not len(constraints):
            hessian = definite(hessian)
            free = Step(equality_step(hessian, score, normals, gaps)[0])
        constraints = np.vstack([constraints, found.normals])
        room = np.concatenate([room, found.limits - found.normals @ params])
        if (binding := binding_constraints(hessian, free.change, normals, constraints, room)) is None:
            return None
        while True:
            held = np.vstack([normals, constraints[binding]])
            change, closing = equality_step(hessian, score, held, np.concatenate([gaps, room[binding]]))
            # Where more constraints meet than are needed, rounding can leave out one that the step then crosses.
            excess = np.where(binding, -np.inf, constraints @ change - room)
            if excess.max() <= 1e-14 * (np.abs(params).sum() + np.abs(change).sum()):
                break
            binding[excess.argmax()] = True
        step = Step(change, closing[:, : len(gaps)], constraints[binding])
    return None


def retract(equality: Equality, params: Floats, closing: Floats, target: Floats | float) -> Floats | None:
    """Moves along the columns of `closing` until the equality's values are `target`."""
    last = math.inf
    for _ in range(40):
        values, jacobian = equality(params)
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
