"""Half the deviance of a GLM, its score and its information, as sums over chunks."""

import math
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk, joined
from linkwise.families.base import Curvature, Family
from linkwise.families.response import weighted
from linkwise.fitting import peaks
from linkwise.fitting.surface import Point, Surface, Walls
from linkwise.linalg.block import Gram

_WALLS_PER_CHUNK = 8
_STACK_CELLS = 2**16
_STARTS = 8


class GlmSurface(Surface):
    fisher_curvature = "expected"

    def __init__(self, chunks: Store[Chunk], family: Family, *, costly_curvature: bool = False) -> None:
        self.chunks, self.family = chunks, family
        self.exact_expected, self.has_walls = family.canonical, bool(family.walls)
        self.stiff_walls = self.has_walls and not family.canonical
        self.costly_curvature = costly_curvature

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, gram = self.chunks.total(partial(_sums, self.family, params, curvature))
        return Point(loss, score, None if gram is None else gram.matrix())

    def evaluate_many(self, stack: Floats) -> tuple[Floats, Floats]:
        return self.chunks.total(partial(_stacked_sums, self.family, stack))

    def crossed_walls(self, params: Floats, margin: float = 0.0) -> Walls | None:
        """With a `margin`, every row must stay that far inside, and not only those that could rest on a wall."""
        if not self.has_walls:
            return None
        found = [walls for part in self.chunks.map(partial(_crossed, self.family, params, margin)) for walls in part]
        return (
            Walls(np.vstack([w.normals for w in found]), np.concatenate([w.limits for w in found])) if found else None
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
        possible = [start for start in stack[first[np.isfinite(losses)]] if self.crossed_walls(start) is None]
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
    def _resolution(self) -> float:
        """The least scale at which rounding still lets the loss tell two fits apart."""
        rows, mass, _, squares = self._moments
        size = np.sqrt(np.asarray(squares / mass, dtype=float))
        relative = float(size * size / self.family.variance(np.minimum(size, 0.5 * self.family.mean_range[1])))
        if not math.isfinite(relative) or not relative:
            return 1e-8
        is_precise = self.family.mean_range[0] < 0 or (self.family.name == "poisson" and self.family.canonical)
        return (1e-14 if is_precise else 1e-8) * relative * mass / rows

    def scale(self, loss: float) -> float:
        return max(2 * loss / self._moments[0] if self.family.estimates_dispersion else 1.0, self._resolution)


def _sums(
    family: Family, params: Floats, curvature: Curvature | None, chunk: Chunk
) -> tuple[float, Floats, Gram | None]:
    loss, score, weight = family.terms(chunk.response, chunk.eta(params), curvature)
    return float(np.add.reduce(loss)), chunk.x.transposed_times(score), None if weight is None else chunk.x.gram(weight)


def _stacked_sums(family: Family, stack: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
    losses, scores = np.empty(len(stack)), np.empty_like(stack)
    batch = max(_STACK_CELLS // max(chunk.x.n_rows, 1), 4)
    for start in range(0, len(stack), batch):
        at = slice(start, start + batch)
        loss, score, _ = family.terms(chunk.response, chunk.eta(stack[at]), None)
        losses[at], scores[at] = loss.sum(axis=1), chunk.x.transposed_times(score)
    return losses, scores


def _moments(chunk: Chunk) -> tuple[float, float, float, float]:
    y, mass = chunk.response.y, chunk.response.mass
    heavy = weighted(y, mass)
    return len(y), len(y) if mass is None else float(mass.sum()), float(np.add.reduce(heavy)), float(np.dot(heavy, y))


def _crossed(family: Family, params: Floats, margin: float, chunk: Chunk) -> list[Walls]:
    eta, found = chunk.eta(params), []
    rounding = 1e-13 * (np.abs(params).sum() + np.abs(eta).max(initial=0.0))
    for wall in family.walls:
        excess = wall.side * (eta - wall.eta) + margin
        rows = np.flatnonzero((excess > rounding) & (margin > 0 or family.reaches(chunk.response.y, wall)))
        if rows.size:
            distinct = np.unique(excess[rows], return_index=True)[1]
            worst = chunk.take(rows[distinct[-_WALLS_PER_CHUNK - len(params) // 2 :]])
            room = wall.side * (wall.eta - worst.eta(np.zeros_like(params))) - margin
            found.append(Walls(wall.side * worst.x.expanded(), room))
    return found
