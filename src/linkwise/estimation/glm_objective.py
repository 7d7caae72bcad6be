"""Half the deviance of a GLM, its score and its information, as sums over chunks."""

import math
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk, joined
from linkwise.estimation import peaks
from linkwise.estimation.objective import Constraints, Objective, Point
from linkwise.families.base import Curvature, Family
from linkwise.families.response import weighted
from linkwise.linalg.block import Gram
from linkwise.linalg.stacked import spans_of

_CONSTRAINTS_PER_CHUNK = 8
_STACK_CELLS = 2**16
_STARTS = 8


class GlmObjective(Objective):
    fisher_curvature = "expected"

    def __init__(self, chunks: Store[Chunk], family: Family, *, costly_curvature: bool = False) -> None:
        self.chunks, self.family = chunks, family
        self.exact_expected, self.is_constrained = family.canonical and family.base is family, bool(family.constraints)
        self.stiff_constraints = self.is_constrained and not family.canonical
        self.costly_curvature = costly_curvature

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, gram = self.chunks.total(partial(_sums, self.family, params, curvature))
        return Point(loss, score, None if gram is None else gram.operator())

    def evaluate_many(self, stack: Floats) -> tuple[Floats, Floats]:
        return self.chunks.total(partial(_stacked_sums, self.family, stack))

    def violated(self, params: Floats, margin: float = 0.0) -> Constraints | None:
        """With a `margin`, every row must stay that far inside, and not only those that could rest on a constraint."""
        if not self.is_constrained:
            return None
        found = [
            constraints
            for part in self.chunks.map(partial(_crossed, self.family, params, margin))
            for constraints in part
        ]
        return (
            Constraints(np.vstack([w.normals for w in found]), np.concatenate([w.limits for w in found]))
            if found
            else None
        )

    def other_starts(self, params: Floats) -> list[Floats]:
        return [] if peaks.is_concave(self.family) else self.spread_starts(params)

    def spread_starts(self, params: Floats) -> list[Floats]:
        """None in a large sample, where one peak soon dwarfs any others."""
        return self._spread_starts if 0 < len(params) <= peaks.MOST_COLUMNS and self.n_rows <= peaks.MOST_ROWS else []

    @cached_property
    def _spread_starts(self) -> list[Floats]:
        stack = peaks.elemental_fits(joined(list(self.chunks.map(lambda chunk: chunk))), self.family)
        losses, first = np.unique(self.evaluate_many(stack)[0].astype(np.float32), return_index=True)
        possible = [start for start in stack[first[np.isfinite(losses)]] if self.violated(start) is None]
        # The best few, and then ever poorer ones.
        return (
            [possible[at] for at in np.unique((np.linspace(0, 0.9, _STARTS) ** 2 * len(possible)).astype(int))]
            if possible
            else []
        )

    @cached_property
    def _moments(self) -> tuple[float, float, float, float]:
        return self.chunks.total(_moments)

    @property
    def n_rows(self) -> float:
        return self._moments[0]

    @property
    def mass(self) -> float:
        return self._moments[1]

    @property
    def mean_response(self) -> float:
        _, mass, total, _ = self._moments
        return total / mass

    @cached_property
    def spans(self) -> list[slice]:
        """Where the coefficients of each linear predictor lie."""
        return spans_of(next(self.chunks.map(lambda chunk: [part.x.n_columns for part in chunk.parts])))

    @cached_property
    def _resolution(self) -> float:
        """The least scale at which rounding still lets the loss tell two fits apart."""
        rows, mass, _, squares = self._moments
        size = np.sqrt(np.asarray(squares / mass, dtype=float))
        relative = float(size * size / self.family.variance(np.minimum(size, 0.5 * self.family.mean_range[1])))
        if not math.isfinite(relative) or not relative:
            return 1e-8
        is_precise = self.family.is_gaussian or (self.family.name == "poisson" and self.family.canonical)
        return (1e-14 if is_precise else 1e-8) * relative * mass / rows

    def scale(self, loss: float) -> float:
        if self.family.base is not self.family:
            return 1.0
        return max(2 * loss / self._moments[0] if self.family.estimates_dispersion else 1.0, self._resolution)


def _sums(
    family: Family, params: Floats, curvature: Curvature | None, chunk: Chunk
) -> tuple[float, Floats, Gram | None]:
    x, (loss, score, weight) = chunk.matrix, family.terms(chunk.response, chunk.eta(params), curvature)
    return float(np.add.reduce(loss)), x.transposed_times(score), None if weight is None else x.gram(weight)


def _stacked_sums(family: Family, stack: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
    losses, scores = np.empty(len(stack)), np.empty_like(stack)
    batch = max(_STACK_CELLS // max(chunk.x.n_rows, 1), 4)
    for start in range(0, len(stack), batch):
        at = slice(start, start + batch)
        loss, score, _ = family.terms(chunk.response, chunk.eta(stack[at]), None)
        losses[at], scores[at] = loss.sum(axis=1), chunk.matrix.transposed_times(score)
    return losses, scores


def _moments(chunk: Chunk) -> tuple[float, float, float, float]:
    y, mass = chunk.response.y, chunk.response.mass
    heavy = weighted(y, mass)
    return len(y), len(y) if mass is None else float(mass.sum()), float(np.add.reduce(heavy)), float(np.dot(heavy, y))


def _crossed(family: Family, params: Floats, margin: float, chunk: Chunk) -> list[Constraints]:
    beyond, chunk, params = len(params) - chunk.x.n_columns, chunk.alone(), params[: chunk.x.n_columns]
    eta, found = chunk.eta(params), []
    rounding = 1e-13 * (np.abs(params).sum() + np.abs(eta).max(initial=0.0))
    for edge in family.constraints:
        excess = edge.side * (eta - edge.eta) + margin
        rows = np.flatnonzero((excess > rounding) & (margin > 0 or family.reaches(chunk.response.y, edge)))
        if rows.size:
            distinct = np.unique(excess[rows], return_index=True)[1]
            worst = chunk.take(rows[distinct[-_CONSTRAINTS_PER_CHUNK - len(params) // 2 :]])
            room = edge.side * (edge.eta - worst.eta(np.zeros_like(params))) - margin
            found.append(Constraints(np.pad(edge.side * worst.x.expanded(), ((0, 0), (0, beyond))), room))
    return found
