"""Minus the marginal log-likelihood, over the coefficients, each term's covariance and the family's own parameters.

The gradient is exact for the approximation in use: it follows the modes as they move, by one adjoint solve
(Skaug & Fournier 2006).
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from linkwise.arrays import Floats, quiet
from linkwise.families.base import Curvature, Family
from linkwise.fitting.mixed.charts import Chart, Triangular
from linkwise.fitting.mixed.conditional import Conditional
from linkwise.fitting.mixed.curvature import WorkingModel, differenced_hessian
from linkwise.fitting.mixed.modes import Mode, NoMode, find_mode
from linkwise.fitting.mixed.problem import Problem
from linkwise.fitting.mixed.quadrature import Quadrature, laplace
from linkwise.fitting.surface import Point, Surface, Walls, crossed_bounds
from linkwise.linalg.threads import parallel_map

_THREADED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Parameters:
    """What each part of the vector of parameters means."""

    n_fixed: int
    charts: Sequence[Chart]
    family: Family

    @cached_property
    def spans(self) -> list[slice]:
        """Where each term's coordinates are."""
        starts = list(accumulate((chart.size for chart in self.charts), initial=self.n_fixed))
        return list(map(slice, starts, starts[1:], strict=False))

    @property
    def own(self) -> slice:
        return slice(self.spans[-1].stop, None)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        free = np.full(self.n_fixed, np.inf)
        parts = [(-free, free), *(chart.bounds() for chart in self.charts), Conditional.bounds(self.family)]
        return np.concatenate([lower for lower, _ in parts]), np.concatenate([upper for _, upper in parts])

    def roots(self, params: Floats) -> list[tuple[Floats, Floats]]:
        """Each term's root, with its derivatives."""
        return [chart.root(params[span]) for chart, span in zip(self.charts, self.spans, strict=True)]

    def exact_roots(self, params: Floats) -> list[Floats]:
        return [chart.exact_root(params[span]) for chart, span in zip(self.charts, self.spans, strict=True)]

    def changes(self, params: Floats) -> list[Floats]:
        """The derivatives of each term's covariance."""
        halves = [derivatives @ root.T for root, derivatives in self.roots(params)]
        return [half + half.swapaxes(1, 2) for half in halves]

    def recharted(self, params: Floats, charts: Sequence[Chart]) -> tuple[Parameters, Floats]:
        """The same point in other coordinates."""
        moved = params.copy()
        for old, new, span in zip(self.charts, charts, self.spans, strict=True):
            if new is not old:
                moved[span] = new.coordinates(old.exact_root(params[span]))
        return replace(self, charts=charts), moved

    def walled(self, params: Floats, *, walled: bool) -> tuple[Parameters, Floats]:
        return self.recharted(params, [Triangular(chart.basis, chart.correlated, walled) for chart in self.charts])


@dataclass(frozen=True, eq=False)
class Evaluation:
    params: Floats
    point: Point
    working: WorkingModel
    root_slopes: list[Floats]


class MixedSurface(Surface):
    """`points` is the number of quadrature nodes. It remembers its last modes only to start the next search."""

    costly_curvature = True

    def __init__(
        self, problem: Problem, parameters: Parameters, points: int = 1, reml: bool = False, near: Mode | None = None
    ) -> None:
        self.problem, self.parameters, self.points, self.reml, self.near = problem, parameters, points, reml, near
        self.has_walls = bool(np.isfinite(np.array(parameters.bounds)).any())
        self._quadrature = Quadrature(problem, points) if points > 1 else None
        self._last: Evaluation | None = None

    def with_points(self, points: int) -> MixedSurface:
        return MixedSurface(self.problem, self.parameters, points, self.reml, self.near)

    def crossed_walls(self, params: Floats) -> Walls | None:
        return crossed_bounds(params, *self.parameters.bounds)

    def restart(self, params: Floats) -> Floats | None:
        moved = params.copy()
        for chart, span in zip(self.parameters.charts, self.parameters.spans, strict=True):
            is_root = np.equal(*chart.entries) & np.isinf(chart.bounds()[0])
            moved[span] = np.where(is_root & (np.abs(params[span]) < 1e-3), 0.1, params[span])
        return None if np.array_equal(moved, params) else moved

    @quiet
    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            if not (self.has_walls and self.crossed_walls(params)) and math.isfinite(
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
        problem, mode = self.problem, self.mode(params)
        loss, score, root_slopes, own_slopes = self._marginal(mode)
        working = WorkingModel(problem, mode)
        if self.reml and self.parameters.n_fixed:
            extra, slopes = working.restriction()
            loss, root_slopes = loss + extra, list(map(np.add, root_slopes, slopes, strict=False))
            # V is homogeneous of degree two in the roots and the residual standard deviation (Euler's theorem).
            own_slopes = (
                own_slopes - self.parameters.n_fixed - sum(map(np.vdot, slopes, mode.elimination.roots, strict=False))
            )
        root_slopes = [place.block(root_slopes) for place in problem.places]
        chained = [
            (derivatives * slope).sum(axis=(1, 2))
            for (_, derivatives), slope in zip(self.parameters.roots(params), root_slopes, strict=True)
        ]
        point = Point(
            loss, np.concatenate([problem.chunk.x.transposed_times(score), -np.concatenate([*chained, own_slopes])])
        )
        return Evaluation(params.copy(), point, working, root_slopes)

    def _marginal(self, mode: Mode) -> tuple[float, Floats, list[Floats], Floats]:
        """The loss, the score of each row, and the loss's slopes in each factor's root and the family's parameters."""
        structure, response = self.problem.structure, self.problem.chunk.response
        conditional, elimination = mode.conditional, mode.elimination
        own = conditional.own_terms(response, mode.eta, mode.terms)
        if self._quadrature is None:
            integral, inverse = laplace(self.problem, mode, own.loss.sum(axis=1)), elimination.inverse
        else:
            integral = self._quadrature.integral(mode)
            inverse = {(0, 0): elimination.inverse[0, 0] * integral.determinant_shares}
        # Half the variance of each row's linear predictor is the loss's slope in the row's weight.
        halves = structure.row_quadratic(elimination.covariance(inverse, 0.5))
        bends = conditional.weight_slope(response, mode.eta) * halves
        bend_sums = structure.transposed_times(bends)
        adjoint = elimination.solve(
            structure.transformed(elimination.roots, bend_sums, transposed=True) + integral.centre_slopes
        )
        moved = structure.transformed(elimination.roots, adjoint)
        moved_rows = structure.times(moved, 0.0)
        shifts = bend_sums - structure.multiply(elimination.products, moved)
        parts = zip(*map(structure.split, (shifts, mode.u, mode.pulls, adjoint)), strict=True)
        root_slopes = [
            held + direct + shift @ u.T + pulls @ v.T
            for held, direct, (shift, u, pulls, v) in zip(
                integral.root_slopes, elimination.determinant_slopes(inverse), parts, strict=True
            )
        ]
        own_slopes = integral.own_slopes + own.offset_slopes + own.weight @ halves + own.score @ moved_rows
        # The loss's change over the last, untaken step to the modes. If it is not small, rounding has swamped them.
        if not abs(remainder := float(adjoint @ mode.residual)) < 0.1:
            raise NoMode
        loss = integral.loss + own.offset + 0.5 * elimination.log_determinant + remainder
        moved_rows *= mode.terms.weight
        moved_rows -= bends
        return loss, np.add(moved_rows, integral.score, out=moved_rows), root_slopes, own_slopes

    def _expected(self, found: Evaluation) -> Floats:
        """The average information, and the convex part of what the bending of the coordinates adds to it."""
        parameters, params, mode = self.parameters, found.params, found.working.mode
        information = np.zeros((len(params), len(params)))
        average = found.working.average_information(parameters.changes(params))
        information[: len(average), : len(average)] = average
        if shapes := len(params) - len(average):
            information[-shapes:, -shapes:] = mode.conditional.shape_information(self.problem.chunk.response, mode.eta)
        each = zip(parameters.charts, parameters.spans, parameters.roots(params), found.root_slopes, strict=True)
        for chart, span, (root, derivatives), slope in each:
            if chart.correlated and len(root) > 1:
                in_covariance = slope @ np.linalg.pinv(root, rcond=1e-10)
                values, vectors = np.linalg.eigh((in_covariance + in_covariance.T) / 2)
            else:
                values, vectors = np.nan_to_num(slope.diagonal() / root.diagonal(), posinf=0.0), np.eye(len(root))
            bent = ((vectors * np.sqrt(np.maximum(values, 0.0))).T @ derivatives).reshape(chart.size, -1)
            bent[chart.squared] = 0.0
            information[span, span] += bent @ bent.T + np.diag(1e-2 / (1 + params[span] ** 2))
        return information

    def _observed(self, found: Evaluation, guess: Floats) -> Floats:
        mode = found.working.mode

        def scores_at(stack: Floats) -> Floats:
            self.near = mode
            each = parallel_map if len(mode.eta) > _THREADED_ROWS else map
            return np.array(list(each(lambda params: self._evaluation(params).point.score, stack)))

        n_exact = self.parameters.n_fixed if mode.conditional.is_normal else 0
        return differenced_hessian(scores_at, found.params, guess, n_exact, found.working.step, self.parameters.bounds)
