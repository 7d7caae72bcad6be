"""Estimates when the optimum is at infinity or on a constraint."""

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.estimation.separation import Recession
from linkwise.linalg.quadratic import split_space
from linkwise.results.estimands import Estimands


def limiting_values(estimands: Estimands, params: Floats, recession: Recession) -> tuple[Floats, Bools]:
    """The limits along the recession, and which estimands move with it. `params` is already far along."""
    values, jacobian = estimands.at(params)
    size = len(recession.direction)
    if estimands.is_linear:
        signs = recession.signs(jacobian[:, :size])
        return np.where(signs == 0, values, signs * np.inf), signs != 0
    # So far out, a mean that has reached its edge has no slope left, so look nearer in.
    nearer = params.copy()
    nearer[:size] -= 0.99 * recession.null @ (params[:size] @ recession.null)
    jacobian = estimands.at(nearer)[1]
    moves = recession.moves(jacobian[:, :size]) | ~np.isfinite(jacobian).all(axis=1) | ~jacobian.any(axis=1)
    if not moves.any():
        return values, moves
    # Follow the recession, and others near it. A limit that depends on the way taken is not determined by the data.
    inside = recession.direction @ recession.null
    room = (recession.cone @ inside).min()
    swerves = np.random.default_rng(0).normal(size=(4, len(inside)))
    swerves *= 0.9 * room / np.linalg.norm(swerves, axis=1, keepdims=True)
    ways = np.zeros((9, len(params)))
    ways[:, :size] = np.vstack([inside, inside + swerves, inside - swerves]) @ recession.null.T
    near, far, farther = (estimands.values_many(params + distance * ways) for distance in (1e2, 1e4, 1e6))
    growing = np.abs(farther - far) > 0.5 * np.abs(far - near) + 1e-6 * (1 + np.abs(far))
    limits = np.where(growing, np.copysign(np.inf, farther - far), np.where(np.isnan(farther), near, farther))
    vanishing = np.abs(farther) < 0.02 * np.abs(far)
    limits = np.where(vanishing, 0.0, limits)
    agreed = np.isclose(limits, limits[0], rtol=1e-5, atol=1e-9).all(axis=0)
    return np.where(moves, np.where(agreed, limits[0], np.nan), values), moves


def on_constraints(jacobian: Floats, binding: Floats | None, flat: Floats | None) -> Bools:
    """The estimands that the constraints alone fix, or that depend on a direction with no curvature."""
    lengths = 1e-9 * np.linalg.norm(jacobian, axis=1)
    found = np.zeros(len(jacobian), dtype=bool)
    if binding is not None:
        found |= np.linalg.norm(jacobian @ split_space(binding)[1], axis=1) <= lengths
    if flat is not None:
        found |= np.linalg.norm(jacobian @ flat, axis=1) > lengths
    return np.asarray(found & (lengths > 0))
