"""The criterion for smoothness when there are random effects too, which are eliminated group by group.

Their covariance joins the family's shape among the parameters. As in lme4 it is relative to the dispersion, so the
modes do not depend on that (Bates et al. 2015).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats
from linkwise.data.stores import MemoryStore
from linkwise.design.chunk import joined
from linkwise.estimation.mixed.conditional import Conditional
from linkwise.estimation.mixed.curvature import WorkingModel
from linkwise.estimation.mixed.modes import Mode, find_mode
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.mixed.optimum import check_finite
from linkwise.estimation.mixed.parameterisations import Parameterisation
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.mixed.quadrature import laplace
from linkwise.estimation.mixed.starts import starting_point
from linkwise.estimation.objective import DerivedObjective, Objective, Point
from linkwise.estimation.smoothing.criteria import Drift, Nuisance
from linkwise.estimation.smoothing.descent import Bounds
from linkwise.estimation.smoothing.objectives import ExactObjective
from linkwise.estimation.smoothing.sums import nuisance
from linkwise.families.base import Curvature


class EliminatedObjective(ExactObjective):
    """The covariance's coordinates follow the log smoothing parameters, as `parameters` lays them out."""

    def __init__(
        self, plain: ExactObjective, problem: Problem, parameterisations: Sequence[Parameterisation], near: Mode | None
    ) -> None:
        super().__init__(plain.criterion, plain.whole, plain.separation)
        self.problem, self.near, self._is_linear = problem, near, False
        self.parameters = Parameters(self.bounds.n_weights, parameterisations, self.family)
        self.bounds = Bounds(self.bounds.n_weights, *self.parameters.bounds)
        self._last: tuple[Floats, WorkingModel] | None = None

    def reparameterised(
        self, params: Floats, parameterisations: Sequence[Parameterisation]
    ) -> tuple[EliminatedObjective, Floats]:
        return EliminatedObjective(self, self.problem, parameterisations, self.near), self.parameters.reparameterised(
            params, parameterisations
        )[1]

    def working(self, params: Floats, coefficients: Floats) -> WorkingModel:
        key = np.concatenate([params[self._count : len(params) - self.family.estimates_dispersion], coefficients])
        if (last := self._last) is None or not np.array_equal(last[0], key):
            roots = self.problem.by_factor([root for root, _ in self.parameters.roots(params)])
            fixed = self.problem.fixed_part(coefficients)
            self.near = find_mode(self.problem, Conditional(self.family_at(params)), fixed, roots, self.near)
            self._last = last = key, WorkingModel(self.problem, self.near)
        return last[1]

    def inner_at(self, params: Floats) -> Objective:
        return _Eliminated(self, params)

    def whole_objective(self, params: Floats) -> Objective:
        plain, problem = ExactObjective(self.criterion, self.whole), self.problem
        if self.separation is not None:
            problem = problem.with_chunk(joined(self.whole.chunks.items("This")))
        return _Eliminated(EliminatedObjective(plain, problem, self.parameters.parameterisations, self.near), params)

    def check_finite(self, params: Floats, coefficients: Floats) -> None:
        free = ~self.criterion.penalties.penalised
        check_finite(self.problem, self.working(params, coefficients).mode, coefficients, self.separation, free)

    def _sums(
        self, params: Floats, coefficients: Floats, curvature: Curvature, dispersion: float
    ) -> tuple[Callable[[Floats], Drift], Nuisance]:
        working, problem, n_shapes = self.working(params, coefficients), self.problem, len(self.family.shape)
        mode, size = working.mode, len(coefficients)
        own = nuisance(MemoryStore([problem.given(mode.effects)]), mode.conditional.family, coefficients, dispersion)
        in_factors = laplace(problem, mode, np.zeros(0)).root_slopes
        in_roots = [place.block(in_factors) / dispersion for place in problem.places]
        slopes = self.parameters.chained(params, in_roots)
        count = len(slopes) + n_shapes
        average = working.average_information(self.parameters.changes(params), self.penalty_at(params))[size:][:count]
        hessian = linalg.block_diag(np.zeros((len(slopes), len(slopes))), own.hessian)
        hessian[:count, :count] = average[:, size:][:, :count] / dispersion
        if self.family.estimates_dispersion:
            hessian[len(slopes) : count, len(slopes) : count] = own.hessian[:n_shapes, :n_shapes]
            hessian[-1, : len(slopes)] = hessian[: len(slopes), -1] = -slopes
        found = Nuisance(own.value, np.concatenate([slopes, own.gradient]), hessian, -average[:, :size])
        return partial(self._drift, params, working, in_roots), found

    def _drift(self, params: Floats, working: WorkingModel, in_loss: Sequence[Floats], matrix: Floats) -> Drift:
        """`in_loss` are the slopes of the rest of the criterion in each term's root."""
        mode, chunk = working.mode, self.problem.chunk
        own = mode.conditional.own_terms(chunk.response, mode.eta, mode.terms)
        covariances = 0.0 if self.family.is_linear and not chunk.others else working.row_covariances(matrix)
        slopes = working.determinant_slopes(own, mode.elimination.inverse, covariances=covariances)
        in_roots = list(map(np.add, slopes.in_roots, working.restriction_slopes(matrix), strict=True))
        in_shape = np.concatenate([self._chained(params, in_roots), slopes.in_own[: len(self.family.shape)]])
        each = zip(self.problem.places, in_loss, strict=True)
        bending = self.parameters.bending(
            params, [place.block(in_roots) + own / self.criterion.gamma for place, own in each]
        )
        in_coefficients, span = (
            -2 * chunk.matrix.transposed_times(slopes.score),
            slice(self._count, self._count + len(in_shape)),
        )
        return Drift(in_coefficients, 2 * in_shape, mode.elimination.log_determinant, 2 * bending[span, span])

    def _chained(self, params: Floats, in_factors: Sequence[Floats]) -> Floats:
        return self.parameters.chained(params, [place.block(in_factors) for place in self.problem.places])


class _Eliminated(DerivedObjective):
    """The loss over the coefficients, with the random effects at their modes."""

    def __init__(self, objective: EliminatedObjective, params: Floats) -> None:
        super().__init__(objective.plain)
        self._objective, self._params, self.is_constrained, self.stiff_constraints = objective, params, False, False

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        try:
            working = self._objective.working(self._params, params)
        except ArithmeticError:
            return Point(math.inf, np.full(len(params), np.nan), None if curvature is None else np.eye(len(params)))
        mode = working.mode
        score = working.problem.chunk.matrix.transposed_times(mode.terms.score) - working.fixed_modes @ mode.residual
        return Point(mode.loss, score, None if curvature is None else working.fixed_information)


def with_random_effects(
    plain: ExactObjective, problem: Problem, params: Floats, coefficients: Floats
) -> tuple[EliminatedObjective, Floats]:
    """The objective and a start for it, from a rough fit without the random effects."""
    if plain.separation is not None:
        problem = replace(problem, chunk=plain.separation.limiting(problem.chunk))
    count, (parameters, start, _) = (
        plain.bounds.n_weights,
        starting_point(problem, plain.family_at(params), coefficients),
    )
    own, weights = start[parameters.own], params[:count]
    unit = math.sqrt(parameters.family.at_own_parameters(own)[1])
    if plain.family.estimates_dispersion:
        weights = weights + own[-1] - params[-1]
    parameterisations = [
        replace(parameterisation, basis=parameterisation.basis / unit)
        for parameterisation in parameters.parameterisations
    ]
    return EliminatedObjective(plain, problem, parameterisations, None), np.concatenate(
        [weights, start[parameters.n_fixed :]]
    )
