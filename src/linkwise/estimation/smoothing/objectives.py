"""A criterion as a function of its parameters: exactly, and for a quadratic model of the likelihood."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from linkwise.arrays import Bools, Floats, dot
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.newton import Solution, minimise
from linkwise.estimation.objective import Objective, Point
from linkwise.estimation.penalised import PenalisedObjective
from linkwise.estimation.separation import Separation, refuse_further
from linkwise.estimation.smoothing.criteria import Criterion, Drift, Marginal, Nuisance, PenalisedFit
from linkwise.estimation.smoothing.descent import Bounds, OuterObjective, Trial
from linkwise.estimation.smoothing.sums import drift, nuisance
from linkwise.estimation.starts import starting_points
from linkwise.families.base import Curvature, Family, ShapeParameter
from linkwise.linalg.cholesky import cholesky, damped_cholesky


class WorkingObjective(OuterObjective):
    """With the weights and the family's shape frozen at `point`, so that no step touches the rows."""

    def __init__(self, criterion: Criterion, coefficients: Floats, point: Point) -> None:
        self.criterion, self.coefficients, self.point = criterion, coefficients, point
        self.bounds = _bounds(criterion, ())

    def exact_hessian(self, trial: Trial, only: Bools | None = None) -> Floats:
        return trial.hessian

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


class ExactObjective(OuterObjective):
    """The parameters are the log smoothing parameters, the family's shape, and last any log dispersion.

    Under a `separation` it is that of the limiting model.
    """

    def __init__(self, criterion: Criterion, whole: GlmObjective, separation: Separation | None = None) -> None:
        self.criterion, self.whole, self.separation, self.family = criterion, whole, separation, whole.family
        self.plain = (
            whole if separation is None else GlmObjective(whole.chunks.transformed(separation.limiting), whole.family)
        )
        self.chunks, self.held = self.plain.chunks, None if separation is None else separation.pinning * whole.mass
        self.bounds = _bounds(criterion, self.family.shape_parameters)
        self._count = self.bounds.n_weights
        self._is_linear = self.family.is_linear and self.family.base is self.family

    def family_at(self, params: Floats) -> Family:
        if not (count := len(self.family.shape)):
            return self.family
        return self.family.with_shape(params[: len(params) - self.criterion.has_dispersion_parameter][-count:])

    def inner_at(self, params: Floats) -> Objective:
        """The loss over the coefficients, without their penalty."""
        return self._plain_at(params)

    def whole_objective(self, params: Floats) -> Objective:
        """As `surface_at`, but never of a limiting model."""
        return GlmObjective(self.whole.chunks, self.family_at(params))

    def _plain_at(self, params: Floats) -> GlmObjective:
        return GlmObjective(self.chunks, self.family_at(params)) if self.family.shape else self.plain

    def check_finite(self, params: Floats, coefficients: Floats) -> None:
        """Raises Separated if more coefficients are infinite than are known to be. No penalised one can be."""
        whole = coefficients if self.separation is None else coefficients + self.separation.centre
        refuse_further(self.whole, whole, self.separation, ~self.criterion.penalties.penalised)

    def _sums(
        self, params: Floats, coefficients: Floats, curvature: Curvature, dispersion: float
    ) -> tuple[Callable[[Floats], Drift] | None, Nuisance | None]:
        at = self.chunks, self.family_at(params)
        return (
            None if self._is_linear else partial(drift, *at, curvature, coefficients, dispersion),
            nuisance(*at, coefficients, dispersion) if isinstance(self.criterion, Marginal) else None,
        )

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
        plain, penalty = self._plain_at(params), self.penalty_at(params)
        inner: Objective = PenalisedObjective(self.inner_at(params), penalty)
        for some in (starts, starting_points(plain, penalty) if self.family.base is self.family else ()):
            for start in some:
                if not plain.violated(start):
                    solution = minimise(inner, start, curvature="observed", tolerance=1e-16 * plain.n_rows)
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
            curvature, inner = "expected", PenalisedObjective(self.plain, self.penalty_at(params))
            information = inner.evaluate(coefficients, curvature).information
            assert information is not None
            expected = damped_cholesky(information).inverse()
        fit = PenalisedFit(
            *criterion.penalties.weighted(params),
            coefficients,
            solution.loss,
            solution.information,
            factor,
            *self._sums(params, coefficients, curvature, dispersion),
            expected,
        )
        return criterion.trial(params, fit)

    def exact_hessian(self, trial: Trial, only: Bools | None = None) -> Floats:
        """With constant weights it is exact already."""
        return trial.hessian if self._is_linear else super().exact_hessian(trial, only)

    def on(self, chunks: Store[Chunk]) -> ExactObjective:
        """The same criterion for some of the rows."""
        count = chunks.total(_n_observations)
        return ExactObjective(
            replace(self.criterion, n_observations=count), GlmObjective(chunks, self.family), self.separation
        )


def _bounds(criterion: Criterion, shapes: Sequence[ShapeParameter]) -> Bounds:
    count = len(criterion.penalties.free)
    ends = np.full((2, count + len(shapes) + criterion.has_dispersion_parameter), [[-math.inf], [math.inf]])
    for place, shape in enumerate(shapes, count):
        ends[:, place] = shape.low, shape.high
    return Bounds(count, *ends)


def _n_observations(chunk: Chunk) -> float:
    frequency = chunk.response.frequency
    return chunk.x.n_rows if frequency is None else float(frequency.sum())
