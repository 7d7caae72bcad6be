"""Points and weights for a posterior over a few hyperparameters, which may be far from normal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.results.random_effects import ConditionalModes

_DEPTH = 6.5
"""A scan ends where the log density has fallen by this much."""
_TEMPERING = 0.7
_PRIMES = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53])


@dataclass(frozen=True, eq=False)
class GaussianPart:
    """The posterior of the model's parameters, given the hyperparameters."""

    log_density: float
    params: Floats
    covariance: Floats
    modes: ConditionalModes | None = None
    state: Any = None
    """A start for the fit at neighbouring hyperparameters."""


class Direction(NamedTuple):
    start: float
    step: float
    """About one posterior standard deviation, or less."""
    low: float = -math.inf
    high: float = math.inf


type Conditioning = Callable[[Floats, GaussianPart | None], GaussianPart | None]
"""From hyperparameters and a neighbouring part, to their own part if they have one."""


def integrate(at: Conditioning, directions: Sequence[Direction]) -> tuple[Floats, list[GaussianPart]] | None:
    """One hyperparameter gets the trapezoid rule. Several get importance sampling from the product of their scans."""
    point = np.array([direction.start for direction in directions])
    if (centre := at(point, None)) is None:
        return None
    proposals = []
    for place, direction in enumerate(directions):
        values, parts = _scan(at, point, place, direction, centre)
        if len(values) == 1:
            return None
        edges = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
        logs = np.array([part.log_density for part in parts])
        masses = np.exp(logs - logs.max()) * np.diff(edges)
        if len(directions) == 1:
            return _pruned(masses, parts)
        proposals.append((edges, np.exp(_TEMPERING * (logs - logs.max())) * np.diff(edges)))
        middle = int(np.searchsorted(np.cumsum(masses), masses.sum() / 2))
        point[place], centre = values[middle], parts[middle]
    points, log_proposals = _latin_hypercube(proposals, 48 if len(directions) < 4 else 96)
    found = [(part, own) for one, own in zip(points, log_proposals, strict=True) if (part := at(one, centre))]
    if not found:
        return None
    logs = np.array([part.log_density - own for part, own in found])
    return _pruned(np.exp(logs - logs.max()), [part for part, _ in found])


def _scan(
    at: Conditioning, point: Floats, place: int, direction: Direction, centre: GaussianPart
) -> tuple[Floats, list[GaussianPart]]:
    found, best = {float(point[place]): centre}, centre.log_density
    for side in (1, -1):
        moved, near, step = point.copy(), centre, direction.step
        for count in range(30):
            moved[place] = min(max(moved[place] + side * step, direction.low), direction.high)
            if float(moved[place]) in found or (part := at(moved, near)) is None:
                break
            found[float(moved[place])] = near = part
            if (fall := (best := max(best, part.log_density)) - part.log_density) > _DEPTH:
                break
            step *= 1.3 if fall > 2 or count > 5 else 1.0
    values = sorted(found)
    return np.array(values), [found[value] for value in values]


def _latin_hypercube(proposals: Sequence[tuple[Floats, Floats]], count: int) -> tuple[Floats, Floats]:
    """From histograms, given as their edges and masses. A Kronecker sequence pairs the strata, so nothing is random."""
    points, logs = np.empty((count, len(proposals))), np.zeros(count)
    for place, (edges, masses) in enumerate(proposals):
        turn = _PRIMES[place % len(_PRIMES)] * (1 + place // len(_PRIMES))
        chances: Floats = (np.argsort(np.arange(count) * turn % 1).argsort() + 0.5) / count
        below = np.append(0.0, np.cumsum(masses) / masses.sum())
        cells = np.searchsorted(below, chances) - 1
        points[:, place] = np.interp(chances, below, edges)
        densities: Floats = masses / np.diff(edges)
        logs += np.log(densities[cells])
    return points, logs


def _pruned(weights: Floats, parts: list[GaussianPart]) -> tuple[Floats, list[GaussianPart]]:
    kept = np.flatnonzero(weights > 1e-4 * weights.sum())
    return weights[kept] / weights[kept].sum(), [parts[at] for at in kept]
