"""A criterion as a function of its parameters: exactly, and for a quadratic model of the likelihood."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from linkwise.arrays import Bools, Floats, dot
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.families.base import Curvature, Family, ShapeParameter
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.newton import Solution, minimise
from linkwise.fitting.penalised import PenalisedSurface
from linkwise.fitting.smoothing.criteria import Criterion, Marginal, Nuisance, PenalisedFit
from linkwise.fitting.smoothing.descent import Bounds, Objective, Trial
from linkwise.fitting.smoothing.sums import drift, nuisance
from linkwise.fitting.starts import starting_points
from linkwise.fitting.surface import Point, Surface
from linkwise.linalg.cholesky import cholesky, damped_cholesky

_DIFFERENCE = 1e-3


class WorkingObjective(Objective):
    """With the weights and the family's shape frozen at `point`, so that no step touches the rows."""

    def __init__(self, criterion: Criterion, coefficients: Floats, point: Point) -> None:
        self.criterion, self.coefficients, self.point = criterion, coefficients, point
        self.bounds = _bounds(criterion, ())

    def at(self, params: Floats, near: Trial | None = None) -> Trial | None:
        each, total = self.criterion.penalties.weighted(params)
        assert self.point.information is not None
        information = self.point.information.copy()
        information.flat[:: len(total) + 1] += total
        if (factor := cholesky(information)) is None:
            return None
        # The loss is put together from parts that stay small however large the penalty.
        change = factor.solve(self.point.score - total * self.coefficients)
        coefficients = self.coefficients + change
        loss = self.point.loss + dot(change, dot(self.point.information, change) / 2 - self.point.score)
        loss += dot(total * coefficients, coefficients) / 2
        half, extra = self.criterion.n_observations / 2, params[len(each) :]
        normal = Nuisance(half * extra.sum(), np.full(len(extra), half), np.zeros((len(extra),) * 2), each[:0])
        return self.criterion.trial(
            params, PenalisedFit(each, total, coefficients, float(loss), information, factor, None, normal)
        )


class ExactObjective(Objective):
    """The parameters are the log smoothing parameters, the family's shape, and last any log dispersion.

    `held` is a further penalty that only pins down directions which the rows cannot see.
    """

    def __init__(self, criterion: Criterion, chunks: Store[Chunk], family: Family, held: Floats | None = None) -> None:
        self.criterion, self.chunks, self.family, self.held = criterion, chunks, family, held
        self.plain = GlmSurface(chunks, family)
        self.bounds = _bounds(criterion, family.shape_parameters)
        self._count = self.bounds.n_weights
        self._is_linear = family.canonical and family.link.name == "identity"

    def family_at(self, params: Floats) -> Family:
        if not self.family.shape:
            return self.family
        return self.family.with_shape(params[self._count : self._count + len(self.family.shape)])

    def surface_at(self, params: Floats) -> GlmSurface:
        return GlmSurface(self.chunks, self.family_at(params)) if self.family.shape else self.plain

    def penalty_at(self, params: Floats) -> Floats:
        penalty = np.diag(self.criterion.penalties.weighted(params)[1])
        return penalty if self.held is None else penalty + self.held

    def at(self, params: Floats, near: Trial) -> Trial | None:
        # The coefficients are nearer to linear in the variance, 1 / weight, than in its logarithm.
        moved = params - near.params
        moved[: self._count] = np.maximum(-np.expm1(-moved[: self._count]), -3.0)
        solution = self.solve(params, near.coefficients + dot(moved, near.sensitivity), near.coefficients)
        return None if solution is None else self.assess(params, solution)

    def solve(self, params: Floats, *starts: Floats) -> Solution | None:
        """The penalised fit from the first start that is possible."""
        plain, penalty = self.surface_at(params), self.penalty_at(params)
        surface: Surface = PenalisedSurface(plain, penalty)
        for some in (starts, starting_points(plain, penalty)):
            for start in some:
                if not plain.crossed_walls(start):
                    solution = minimise(surface, start, curvature="observed", tolerance=1e-16 * plain.n_rows)
                    if math.isfinite(solution.loss):
                        return solution
        return None

    def assess(self, params: Floats, solution: Solution) -> Trial | None:
        if not solution.converged or solution.binding is not None or (factor := cholesky(solution.information)) is None:
            return None
        criterion, family, coefficients = self.criterion, self.family_at(params), solution.params
        dispersion = float(np.exp(params[-1])) if criterion.has_dispersion_parameter else 1.0
        curvature: Curvature = "observed"
        expected = None
        if not (family.canonical or isinstance(criterion, Marginal)):
            # Degrees of freedom are counted with the expected information.
            curvature, surface = "expected", PenalisedSurface(self.plain, self.penalty_at(params))
            information = surface.evaluate(coefficients, curvature).information
            assert information is not None
            expected = damped_cholesky(information).inverse()
        fit = PenalisedFit(
            *criterion.penalties.weighted(params),
            coefficients,
            solution.loss,
            solution.information,
            factor,
            None if self._is_linear else partial(drift, self.chunks, family, curvature, coefficients, dispersion),
            nuisance(self.chunks, family, coefficients, dispersion) if isinstance(criterion, Marginal) else None,
            expected,
        )
        return criterion.trial(params, fit)

    def exact_hessian(self, trial: Trial, only: Bools | None = None) -> Floats:
        """By central differences of the exact gradient, unless the weights are constant and it is exact already."""
        if self._is_linear:
            return trial.hessian
        hessian, moving = trial.hessian.copy(), np.flatnonzero(~self.bounds.hold(trial))
        steps = np.diag(_DIFFERENCE / np.sqrt(np.maximum(hessian.diagonal(), 1.0)))
        for place in moving if only is None else moving[only[moving]]:
            ends = np.clip([trial.params + steps[place], trial.params - steps[place]], *self.bounds[1:])
            above, below = (self.at(end, trial) for end in ends)
            if above is not None and below is not None:
                bends = (above.gradient - below.gradient)[moving] / (ends[0] - ends[1])[place]
                hessian[place, moving] = hessian[moving, place] = bends
        return hessian

    def on(self, chunks: Store[Chunk]) -> ExactObjective:
        """The same criterion for some of the rows."""
        count = chunks.total(_n_observations)
        return ExactObjective(replace(self.criterion, n_observations=count), chunks, self.family, self.held)


def _bounds(criterion: Criterion, shapes: Sequence[ShapeParameter]) -> Bounds:
    count = len(criterion.penalties.free)
    ends = np.full((2, count + len(shapes) + criterion.has_dispersion_parameter), [[-math.inf], [math.inf]])
    for place, shape in enumerate(shapes, count):
        ends[:, place] = shape.low, shape.high
    return Bounds(count, *ends)


def _n_observations(chunk: Chunk) -> float:
    frequency = chunk.response.frequency
    return chunk.x.n_rows if frequency is None else float(frequency.sum())
