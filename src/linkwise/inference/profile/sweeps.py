"""Finds many profile limits of linear estimands together, each as one row of a stack.

Each step solves the quadratic model for both conditions of a limit: the loss is at its target, and the score lies
along the estimand's gradient (Venzon & Moolgavkar 1988). Limits that do not settle are left to `search`.
"""

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.results.base import Likelihood

_MOST_SWEEPS = 40
_SECANT_CELLS = 2**22


def sweep(
    likelihood: Likelihood, gradients: Floats, roots: Floats, start: Floats | None = None, exact: bool = False
) -> tuple[Floats, Bools]:
    """The parameters at which each row of `gradients` has moved until the signed root deviance is `roots`, and
    whether they were found. `exact` settles all the parameters, and not only the estimand.
    """
    objective, covariance, unit = likelihood.objective, likelihood.covariance, likelihood.dispersion
    towards = gradients @ covariance
    step = towards * (roots / np.sqrt(_dots(towards, gradients)))[:, None]
    if start is not None:
        step = start - likelihood.params
    points, found = likelihood.params + step, np.zeros(len(roots), dtype=bool)
    is_small = len(roots) * covariance.size <= _SECANT_CELLS and isinstance(covariance, np.ndarray)
    inverses = np.tile(covariance, (len(roots), 1, 1)) if is_small else None
    active, last_score, last_size = np.arange(len(roots)), np.zeros_like(step), roots * roots
    last_rise = np.zeros(len(roots))
    for _ in range(_MOST_SWEEPS):
        loss, score = objective.evaluate_many(points[active])
        rise, score = (loss - likelihood.loss) / unit, score / unit
        gradient, root = gradients[active], roots[active]
        wild = ~(rise < last_rise + 4 * root * root + 2) | ~np.isfinite(score).all(axis=1)
        score[wild] = last_score[wild]
        if inverses is None:
            downhill, along = score @ covariance, towards[active]
        else:
            _secant_update(inverses, step, last_score - score)
            downhill, along = (inverses @ score[:, :, None])[:, :, 0], (inverses @ gradient[:, :, None])[:, :, 0]
        room = root * root - 2 * rise + _dots(downhill, score)
        pull = np.sign(root) * np.sqrt(np.maximum(room, 0.0) / _dots(along, gradient))
        change = downhill + pull[:, None] * along
        size = _dots(change, score + pull[:, None] * gradient)
        # The estimand's error after this step is of the second order in it, times the model's own error.
        error = size if exact else size * np.minimum(3 * np.sqrt(size / last_size), 1.0)
        done = ~wild & (room > 0) & (error < (1e-15 if exact else 1e-8))
        points[active] += np.where(wild[:, None], -0.5 * step, change)
        found[active[done]] = True
        going = ~done & (wild | np.isfinite(size))
        if not going.any():
            break
        active, step = active[going], np.where(wild[:, None], 0.5 * step, change)[going]
        last_score, last_size = score[going], np.where(wild, last_size, size)[going]
        last_rise = np.where(wild, last_rise, rise)[going]
        inverses = None if inverses is None else inverses[going]
    if objective.is_constrained:
        found[found] = [objective.violated(point) is None for point in points[found]]
    return points, found


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", first, second))


def _secant_update(inverses: Floats, moved: Floats, change: Floats) -> None:
    """BFGS on each inverse, in place (Nocedal & Wright 2006, equation 6.17)."""
    pushed = (inverses @ change[:, :, None])[:, :, 0]
    seen, modelled = _dots(moved, change), _dots(pushed, change)
    weight = np.where((seen > 1e-3 * modelled) & (seen < 1e3 * modelled), 1 / seen, 0.0)
    partner = weight[:, None] * (0.5 * (1 + weight * modelled)[:, None] * moved - pushed)
    half = moved[:, :, None] * partner[:, None, :]
    inverses += half
    inverses += half.transpose(0, 2, 1)
