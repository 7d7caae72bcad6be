"""Newton's method for a criterion in log smoothing parameters.

Unlike a likelihood, it is not convex and its minimum is often at infinity, where it flattens like an exponential.
So curvatures are taken by their size, steps are capped (Wood 2011, section 3), and such a tail is crossed in one step.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from linkwise.arrays import Bools, Floats

_LONGEST_STEP = 2.0
_DIFFERENCE = 1e-3
_TAIL = 0.02
"""A slope below this that equals the curvature in size marks an exponential tail."""
_FLAT = 1e-8
"""The slope, and so the gain left, at which a tail has been followed far enough."""
_UNRESOLVED = 1e-6
"""A gain below this may be lost in the rounding of the criterion, though not of its slope."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A criterion, in units of log-likelihood, at some parameters, and the penalised fit there."""

    params: Floats
    value: float
    gradient: Floats
    hessian: Floats
    """Exact but for how the fit's weights bend with the parameters."""
    coefficients: Floats
    sensitivity: Floats
    """The derivatives of the coefficients, in a row for each parameter."""
    loss: float
    """Half the deviance."""
    inverse: Floats
    """Of the penalised information."""


class Bounds(NamedTuple):
    """On each parameter. The first `n_weights` are log smoothing parameters, and have none."""

    n_weights: int
    low: Floats
    high: Floats

    def hold(self, trial: Trial) -> Bools:
        """The parameters that rest on a bound, or have gone as far down a tail as matters."""
        gradient, curvatures = trial.gradient, trial.hessian.diagonal()
        held = (np.abs(gradient) < 3 * _FLAT) & (curvatures > -1e-13) & (curvatures < 10 * _FLAT)
        if self.n_weights < len(held):
            held[self.n_weights :] = np.where(gradient > 0, trial.params <= self.low, trial.params >= self.high)[
                self.n_weights :
            ]
        return held


class OuterObjective(ABC):
    bounds: Bounds

    @abstractmethod
    def at(self, params: Floats, near: Trial) -> Trial | None:
        """None where there is no penalised fit."""

    def exact_hessian(self, trial: Trial, only: Bools | None = None) -> Floats:
        """By central differences of the exact gradient. `only` marks the parameters that need it."""
        hessian, moving = trial.hessian.copy(), np.flatnonzero(~self.bounds.hold(trial))
        steps = np.diag(_DIFFERENCE / np.sqrt(np.maximum(hessian.diagonal(), 1.0)))
        for place in moving if only is None else moving[only[moving]]:
            ends = np.clip([trial.params + steps[place], trial.params - steps[place]], *self.bounds[1:])
            above, below = (self.at(end, trial) for end in ends)
            if above is not None and below is not None:
                curvatures = (above.gradient - below.gradient)[moving] / (ends[0] - ends[1])[place]
                hessian[place, moving] = hessian[moving, place] = curvatures
        return hessian


def descend(objective: OuterObjective, trial: Trial, tolerance: float, iterations: int = 200) -> tuple[Trial, bool]:
    """The lowest point found, and whether the Newton decrement there is within the tolerance."""
    previous, slow_steps = math.inf, 0
    for _ in range(iterations):
        is_exact = slow_steps > 2
        step, decrement = _step(trial, objective.exact_hessian(trial) if is_exact else trial.hessian, objective.bounds)
        if decrement <= tolerance or (is_exact and 0.5 * previous < decrement < 0.1 * _FLAT):
            return trial, True
        reached, fraction = _search(objective, trial, step)
        if reached is None:
            if is_exact:
                return trial, decrement < _UNRESOLVED
            slow_steps = 3
            continue
        slow_steps += decrement < 0.1 and (fraction < 1 or decrement > 0.05 * previous)
        trial, previous = reached, decrement
    return trial, False


def _step(trial: Trial, hessian: Floats, bounds: Bounds) -> tuple[Floats, float]:
    """The step, and twice the gain that is hoped from it."""
    gradient, curvatures = trial.gradient, trial.hessian.diagonal()
    slopes, step = np.abs(gradient), np.zeros(len(gradient))
    moving, decrement = ~bounds.hold(trial), 0.0
    tails = moving & (slopes < _TAIL) & (np.abs(np.abs(curvatures) - slopes) < 0.2 * slopes)
    tails[bounds.n_weights :] = False
    if tails.any():
        # Down a convex tail go to its end; off a concave one, back to where the slope is plain.
        lengths = np.log(np.where(curvatures > 0, slopes / _FLAT, 2 * _TAIL / slopes)[tails])
        step[tails] = -np.sign(gradient[tails]) * lengths
        decrement = float(np.where(curvatures > 0, slopes, _TAIL)[tails].sum())
        moving &= ~tails
    if moving.any():
        sizes, vectors, _ = lapack.dsyev(hessian[moving][:, moving])
        along = gradient[moving] @ vectors
        distances = along / np.maximum(np.abs(sizes), 1e-10)
        decrement += float(along @ distances)
        newton = vectors @ np.minimum(np.maximum(distances, -_LONGEST_STEP), _LONGEST_STEP)
        step[moving] = -newton
    return step, decrement


def _search(objective: OuterObjective, trial: Trial, step: Floats) -> tuple[Trial | None, float]:
    gain, fraction = -float(trial.gradient @ step), 1.0
    _, low, high = objective.bounds
    noise = _UNRESOLVED + 1e-13 * abs(trial.value)
    for _ in range(16):
        reached = objective.at(np.minimum(np.maximum(trial.params + fraction * step, low), high), trial)
        if reached is not None:
            rise = reached.value - trial.value
            if rise < 0 or (gain < 10 * noise and rise < noise and reached.gradient @ step <= gain):
                return reached, fraction
        fraction *= 0.5
    return None, 0.0
