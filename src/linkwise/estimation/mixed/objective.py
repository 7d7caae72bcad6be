"""Minus the marginal log-likelihood, over the coefficients, each term's covariance and the family's own parameters.

The gradient is exact for the approximation in use.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkwise.arrays import Floats, Numbers, quiet
from linkwise.estimation.distributional.objective import convex
from linkwise.estimation.mixed.block_cholesky import NotPositive
from linkwise.estimation.mixed.conditional import Conditional
from linkwise.estimation.mixed.curvature import WorkingModel
from linkwise.estimation.mixed.modes import Mode, NoMode, find_mode
from linkwise.estimation.mixed.parameterisations import Parameterisation, Triangular
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.mixed.quadrature import Quadrature, laplace
from linkwise.estimation.objective import Constraints, Objective, Point, differenced_hessian, violated_bounds
from linkwise.estimation.separation import Separation
from linkwise.families.base import Curvature, Family
from linkwise.linalg.cholesky import cholesky
from linkwise.linalg.stacked import spans_of
from linkwise.linalg.threads import parallel_map

_THREADED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Parameters:
    """What each part of the vector of parameters means."""

    n_fixed: int
    parameterisations: Sequence[Parameterisation]
    family: Family

    @cached_property
    def spans(self) -> list[slice]:
        """Where each term's coordinates are."""
        return spans_of((parameterisation.size for parameterisation in self.parameterisations), self.n_fixed)

    @property
    def own(self) -> slice:
        return slice(self.spans[-1].stop if self.parameterisations else self.n_fixed, None)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        free = np.full(self.n_fixed, np.inf)
        parts = [
            (-free, free),
            *(parameterisation.bounds() for parameterisation in self.parameterisations),
            tuple(self.family.own_bounds),
        ]
        return np.concatenate([lower for lower, _ in parts]), np.concatenate([upper for _, upper in parts])

    def roots(self, params: Floats) -> list[tuple[Floats, Floats]]:
        """Each term's root, with its derivatives."""
        return [
            parameterisation.root(params[span])
            for parameterisation, span in zip(self.parameterisations, self.spans, strict=True)
        ]

    def exact_roots(self, params: Floats) -> list[Floats]:
        return [
            parameterisation.exact_root(params[span])
            for parameterisation, span in zip(self.parameterisations, self.spans, strict=True)
        ]

    def changes(self, params: Floats) -> list[Floats]:
        """The derivatives of each term's covariance."""
        halves = [derivatives @ root.T for root, derivatives in self.roots(params)]
        return [half + half.swapaxes(1, 2) for half in halves]

    def bending(self, params: Floats, root_slopes: Sequence[Floats]) -> Floats:
        """The convex part of what the bending of the coordinates adds to the average information."""
        information = np.zeros((len(params), len(params)))
        each = zip(self.parameterisations, self.spans, self.roots(params), root_slopes, strict=True)
        for parameterisation, span, (root, derivatives), slope in each:
            if parameterisation.correlated and len(root) > 1:
                in_covariance = slope @ np.linalg.pinv(root, rcond=1e-10)
                values, vectors = np.linalg.eigh((in_covariance + in_covariance.T) / 2)
            else:
                values, vectors = np.nan_to_num(slope.diagonal() / root.diagonal(), posinf=0.0), np.eye(len(root))
            bent = ((vectors * np.sqrt(np.maximum(values, 0.0))).T @ derivatives).reshape(parameterisation.size, -1)
            bent[parameterisation.squared] = 0.0
            information[span, span] += bent @ bent.T + np.diag(1e-2 / (1 + params[span] ** 2))
        return information

    def chained(self, params: Floats, root_slopes: Sequence[Floats]) -> Floats:
        """From derivatives in each term's root to those in its coordinates."""
        pairs = zip(self.roots(params), root_slopes, strict=True)
        return np.concatenate([(derivatives * slope).sum(axis=(1, 2)) for (_, derivatives), slope in pairs])

    def reparameterised(
        self, params: Floats, parameterisations: Sequence[Parameterisation]
    ) -> tuple[Parameters, Floats]:
        """The same point in other coordinates."""
        moved = params.copy()
        for old, new, span in zip(self.parameterisations, parameterisations, self.spans, strict=True):
            if new is not old:
                moved[span] = new.coordinates(old.exact_root(params[span]))
        return replace(self, parameterisations=parameterisations), moved

    def bounded(self, params: Floats, *, bounded: bool) -> tuple[Parameters, Floats]:
        return self.reparameterised(
            params,
            [
                Triangular(parameterisation.basis, parameterisation.correlated, bounded)
                for parameterisation in self.parameterisations
            ],
        )


@dataclass(frozen=True, eq=False)
class Evaluation:
    params: Floats
    point: Point
    working: WorkingModel
    root_slopes: list[Floats]


class MixedObjective(Objective):
    """`points` is the number of quadrature nodes. It remembers its last modes only to start the next search.

    Under a `separation`, the problem is the limiting one.
    """

    costly_curvature = True

    def __init__(
        self,
        problem: Problem,
        parameters: Parameters,
        points: int = 1,
        reml: bool = False,
        near: Mode | None = None,
        separation: Separation | None = None,
    ) -> None:
        self.separation = separation
        self.pinning = None if separation is None else separation.pinning
        self.problem, self.parameters, self.points, self.reml, self.near = problem, parameters, points, reml, near
        self.is_constrained = bool(np.isfinite(np.array(parameters.bounds)).any())
        self._quadrature = Quadrature(problem, points) if points > 1 else None
        self._last: Evaluation | None = None

    def with_points(self, points: int) -> MixedObjective:
        return MixedObjective(self.problem, self.parameters, points, self.reml, self.near, self.separation)

    def violated(self, params: Floats) -> Constraints | None:
        return violated_bounds(params, *self.parameters.bounds)

    def restart(self, params: Floats) -> Floats | None:
        moved = params.copy()
        for parameterisation, span in zip(self.parameters.parameterisations, self.parameters.spans, strict=True):
            is_root = np.equal(*parameterisation.entries) & np.isinf(parameterisation.bounds()[0])
            moved[span] = np.where(is_root & (np.abs(params[span]) < 1e-3), 0.1, params[span])
        return None if np.array_equal(moved, params) else moved

    @quiet
    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            if not (self.is_constrained and self.violated(params)) and math.isfinite(
                (found := self.at(params)).point.loss
            ):
                information = None if curvature is None else self._expected(found)
                if information is not None and curvature == "observed":
                    information = self._observed(found, information)
                return found.point._replace(information=information)
        return Point(math.inf, np.full(len(params), np.nan), None if curvature is None else np.eye(len(params)))

    def mode(self, params: Floats) -> Mode:
        parameters, problem = self.parameters, self.problem
        conditional = Conditional.at(parameters.family, params[parameters.own])
        roots = problem.by_factor([root for root, _ in parameters.roots(params)])
        return find_mode(problem, conditional, problem.fixed_part(params[: parameters.n_fixed]), roots, self.near)

    def at(self, params: Floats) -> Evaluation:
        if (last := self._last) is None or not np.array_equal(last.params, params):
            last = self._evaluation(params)
            if math.isfinite(last.point.loss):
                self._last, self.near = last, last.working.mode
        return last

    def _evaluation(self, params: Floats) -> Evaluation:
        problem, mode, first = self.problem, self.mode(params), self.parameters.n_fixed
        working, elimination = WorkingModel(problem, mode), mode.elimination
        own = mode.conditional.own_terms(problem.chunk.response, mode.eta, mode.terms)
        if self._quadrature is None:
            integral, inverse = laplace(problem, mode, own.loss.sum(axis=1)), elimination.inverse
        else:
            integral = self._quadrature.integral(mode)
            inverse = {(0, 0): elimination.inverse[0, 0] * integral.determinant_shares}
        extra, extra_roots, extra_own, covariances = self._restriction(working)
        slopes = working.determinant_slopes(own, inverse, integral.centre_slopes, covariances)
        # The loss's change over the last, untaken step to the modes. If it is not small, rounding has swamped them.
        if not abs(remainder := float(slopes.adjoint @ mode.residual)) < 0.1:
            raise NoMode
        loss = integral.loss + own.offset + 0.5 * elimination.log_determinant + remainder + extra
        in_factors = [a + b + c for a, b, c in zip(integral.root_slopes, slopes.in_roots, extra_roots, strict=True)]
        root_slopes = [place.block(in_factors) for place in problem.places]
        own_slopes = integral.own_slopes + own.offset_slopes + slopes.in_own + extra_own
        score = problem.chunk.matrix.transposed_times(integral.score + slopes.score)
        if self.pinning is not None:
            pull = self.pinning @ params[:first]
            loss, score = loss + 0.5 * float(params[:first] @ pull), score - pull
        score = np.concatenate([score, -self.parameters.chained(params, root_slopes), -own_slopes])
        return Evaluation(params.copy(), Point(loss, score), working, root_slopes)

    def _restriction(self, working: WorkingModel) -> tuple[float, list[Floats], float, Numbers]:
        """What REML adds to the loss, to its slopes in the roots and the dispersion, and to the rows' covariances."""
        size, roots = self.problem.chunk.x.n_columns, working.mode.elimination.roots
        if not (self.reml and size):
            return 0.0, [np.zeros_like(root) for root in roots], 0.0, 0.0
        if (factor := cholesky(working.fixed_information[:size, :size])) is None:
            raise NotPositive
        inverse = np.pad(factor.inverse(), (0, self.parameters.n_fixed - size))
        slopes = working.restriction_slopes(inverse)
        if self.problem.chunk.others:
            return 0.5 * factor.log_determinant(), slopes, 0.0, working.row_covariances(inverse)
        # V is homogeneous of degree two in the roots and the residual standard deviation (Euler's theorem).
        return 0.5 * factor.log_determinant(), slopes, -(size + sum(map(np.vdot, slopes, roots, strict=True))) / 2, 0.0

    def _expected(self, found: Evaluation) -> Floats:
        parameters, params = self.parameters, found.params
        information = found.working.average_information(
            parameters.changes(params), 0.0 if self.pinning is None else self.pinning
        )
        information += parameters.bending(params, found.root_slopes)
        return (
            information
            if self.problem.is_normal and not self.problem.chunk.others
            else convex(information, parameters.n_fixed)
        )

    def _observed(self, found: Evaluation, guess: Floats) -> Floats:
        mode = found.working.mode

        def scores_at(stack: Floats) -> Floats:
            self.near = mode
            each = parallel_map if mode.eta.size > _THREADED_ROWS else map
            return np.array(list(each(lambda params: self._evaluation(params).point.score, stack)))

        n_exact = self.problem.chunk.x.n_columns if self.problem.is_normal and not self.problem.chunk.others else 0
        return differenced_hessian(scores_at, found.params, guess, n_exact, found.working.step, self.parameters.bounds)
