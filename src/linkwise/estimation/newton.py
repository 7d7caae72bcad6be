"""The one solver: Fisher scoring with a line search, turning to Newton's method where scoring is slow.

It stops on the Newton decrement, which has no units (Boyd & Vandenberghe 2004, section 9.5), stays inside
the objective's constraints, and can hold any smooth functions of the parameters at given values.
"""

import math
from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Floats, dot, quiet
from linkwise.errors import ConvergenceError
from linkwise.estimation.objective import Objective, Point
from linkwise.estimation.steps import Equality, Step, best_step, equality_curvature, retract
from linkwise.families.base import Curvature

TOLERANCE = 1e-15
# Below this decrement, steps that fail to shrink it have met rounding error.
_ROUNDING = 1e-7
_SECANT_SIZE = 1000
_BENT_SIZE = 200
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
    """The normals of the constraints that the solution rests on."""
    feasible: bool = True
    """Whether the equality was met."""

    def failure(self, what: str = "The fit") -> ConvergenceError:
        return ConvergenceError(
            f"{what} did not converge in {len(self.path) - 1} iterations. The model may have no finite optimum "
            "for these data: try another link, fewer terms, or start=."
        )

    def required(self, what: str = "The fit") -> Solution:
        if not self.converged:
            raise self.failure(what)
        return self


@quiet
def minimise(
    objective: Objective,
    start: Floats,
    *,
    equality: Equality | None = None,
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
    if objective.stiff_constraints and equality is not None:
        curvature, information = "observed", None
    descent = _Descent(objective, start, equality, information if objective.costly_curvature else None, curvature)
    converged = descent.run(tolerance, iterations, final_information)
    loss, score, _ = descent.point
    return Solution(
        descent.params,
        loss,
        score,
        descent.hessian,
        descent.curvature,
        converged,
        descent.path,
        descent.binding,
        descent.gap is None,
    )


class _Descent:
    def __init__(
        self,
        objective: Objective,
        start: Floats,
        equality: Equality | None,
        guess: Floats | None,
        curvature: Curvature,
    ) -> None:
        self.objective, self.equality, self.curvature, self.params = objective, equality, curvature, start
        self.point = objective.evaluate(start, curvature if guess is None else None)
        self.fresh = guess is None
        """Whether `hessian` is the curvature at `params`, and not a guess or an old one."""
        hessian = self.point.information if guess is None else guess
        assert hessian is not None
        self.hessian, self.path = hessian, [(start, self.point.loss)]
        self.gap = None if equality is None else equality(start)[0]
        """The constraint's values, until they are zero."""
        self.binding: Floats | None = None

    def run(self, tolerance: float, iterations: int, final_information: bool) -> bool:
        objective, previous, rate, stalls = self.objective, math.inf, 0.0, 0
        while math.isfinite(self.point.loss) and len(self.path) <= (iterations if self.gap is None else _CLOSING_STEPS):
            if (step := self._step()) is None:
                return False
            gain, scale = float(dot(self.point.score, step.change)), objective.scale(self.point.loss)
            decrement = gain / scale if self.gap is None else math.inf
            if (
                objective.stiff_constraints
                and self.curvature == "expected"
                and (step.binding is not None or decrement <= _ROUNDING)
            ):
                self.curvature = "observed"
                self._refresh()
                continue
            # A decrement that keeps growing is leaving a plateau, and has not met rounding error.
            stalls += self.fresh and previous * 0.9 <= decrement <= _ROUNDING and not rate > 1.5
            if decrement <= tolerance or stalls > 3:
                if self.fresh or not final_information:
                    self._finish(step.change, gain, decrement <= tolerance)
                    return True
                self._refresh()
                continue
            rate, count = decrement / previous, len(self.path)
            if (
                self.fresh
                and not objective.exact_expected
                and (count > 8 or (count > 3 and rate > 1e-3 and decrement < 1))
            ):
                self.curvature = "observed"
            nearly_done = final_information and 0 < decrement * rate <= tolerance
            fraction = self._advance(
                step, gain, scale, not objective.costly_curvature or nearly_done or rate > objective.patience
            )
            if not fraction and self.fresh:
                return decrement <= _ROUNDING
            if fraction < 1 and not self.fresh:
                self._refresh()
            previous = decrement if fraction == 1 else math.inf
        return False

    def _step(self) -> Step | None:
        hessian, score = self.hessian, self.point.score
        if self.equality is not None and self.gap is None and len(self.path) > 6 and len(score) <= _BENT_SIZE:
            hessian = hessian + equality_curvature(self.equality, self.params, score)
        step = best_step(self.objective, self.params, score, hessian, self.equality, self.gap)
        self.binding = None if step is None else step.binding
        return step

    def _refresh(self) -> None:
        self.point = self.objective.evaluate(self.params, self.curvature)
        assert self.point.information is not None
        self.hessian, self.fresh = self.point.information, True

    def _finish(self, change: Floats, gain: float, is_sound: bool) -> None:
        """A last step that is too small to need checking squares the error once more."""
        if is_sound and dot(change, change) < 1e-6 * (1 + dot(self.params, self.params)):
            self.params, self.point = self.params + change, Point(self.point.loss - 0.5 * gain, self.point.score)
            self.path.append((self.params, self.point.loss))

    def _advance(self, step: Step, gain: float, scale: float, with_curvature: bool) -> float:
        """Moves by the longest share of the step that is good, and returns that share."""
        fraction = 1.0
        for _ in range(80):
            if (trial := self._trial(step, fraction)) is None:
                if (fraction := 0.5 * fraction) < 1e-3 and self.gap is not None:
                    break
                continue
            reached = self.objective.evaluate(trial, self.curvature if with_curvature else None)
            if self._is_good(reached, step.change, fraction, gain, scale) and math.isfinite(
                dot(reached.score, reached.score)
            ):
                self._move(trial, reached, fraction)
                return fraction
            fraction *= 0.5 if fraction > 0.05 else 0.1
            if np.array_equal(self.params + fraction * step.change, self.params):
                break
        return 0.0

    def _trial(self, step: Step, fraction: float) -> Floats | None:
        trial = self.params + (step.change if fraction == 1 else fraction * step.change)
        if self.equality is None or step.closing is None:
            return trial
        held = retract(self.equality, trial, step.closing, 0.0 if self.gap is None else self.gap * (1 - fraction))
        return None if held is None or (self.objective.is_constrained and self.objective.violated(held)) else held

    def _is_good(self, reached: Point, change: Floats, fraction: float, gain: float, scale: float) -> bool:
        """Downhill or, while a gap is being closed, not wildly uphill."""
        rise, noise = reached.loss - self.point.loss, 1e-11 * (abs(self.point.loss) + scale)
        if self.gap is not None:
            return (
                rise <= 4 * fraction * (abs(gain) + fraction * abs(float(change @ self.hessian @ change))) + 10 * scale
            )
        if fraction * gain < 100 * noise or gain < _ROUNDING * scale:
            # The loss cannot resolve so small a change, but the slope at the far end can.
            return (
                rise <= max(noise, _ROUNDING * scale)
                and float(dot(reached.score, change)) >= -0.9 * gain - noise * 1e-6
            )
        # A point all but on a constraint where the loss is infinite has a slope too steep to go on from.
        if self.objective.is_constrained and dot(reached.score, change) < -1e4 * gain:
            return False
        # A laxer test would accept a leap onto a plateau, where the slope vanishes and scoring stops.
        return rise <= -0.1 * fraction * gain

    def _move(self, params: Floats, reached: Point, fraction: float) -> None:
        self.fresh = reached.information is not None
        if reached.information is not None:
            self.hessian = reached.information
        elif len(params) <= _SECANT_SIZE:
            self.hessian = _secant_update(self.hessian, params - self.params, self.point.score - reached.score)
        if self.gap is not None:
            self.gap = None if fraction == 1 else self.gap * (1 - fraction)
        self.params, self.point = params, reached
        self.path.append((params, reached.loss))


def _secant_update(hessian: Floats, moved: Floats, change: Floats) -> Floats:
    """BFGS (Nocedal & Wright 2006, equation 6.19)."""
    pushed = hessian @ moved
    seen, modelled = float(moved @ change), float(moved @ pushed)
    if not 0.01 * modelled < seen < 100 * modelled:
        return hessian
    return np.asarray(hessian + np.outer(change, change / seen) - np.outer(pushed, pushed / modelled))
