"""A surface with some linear combinations of its parameters held at zero: a smaller model inside a larger one."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.families.base import Curvature
from linkwise.fitting.surface import Point, Surface, Walls
from linkwise.linalg.quadratic import split_space


class Subspace(Surface):
    """`normals` are independent rows. Parameters that they do not touch stay as they are, so wide models stay cheap."""

    def __init__(self, surface: Surface, normals: Floats) -> None:
        self.surface = surface
        self.exact_expected, self.has_walls, self.stiff_walls = (
            surface.exact_expected,
            surface.has_walls,
            surface.stiff_walls,
        )
        self.costly_curvature, self.fisher_curvature = surface.costly_curvature, surface.fisher_curvature
        self._touched = normals.any(axis=0)
        count = int(self._touched.sum())
        self._basis = (
            np.zeros((count, 0)) if count == len(normals) else split_space(normals[:, self._touched], 1e-15)[1]
        )

    def lift(self, reduced: Floats) -> Floats:
        params, mixed = np.empty(len(self._touched)), self._basis.shape[1]
        params[self._touched], params[~self._touched] = self._basis @ reduced[:mixed], reduced[mixed:]
        return params

    def reduce(self, rows: Floats) -> Floats:
        """A vector over the whole surface's parameters, or each row of a matrix, in this surface's."""
        return np.concatenate([rows[..., self._touched] @ self._basis, rows[..., ~self._touched]], axis=-1)

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.surface.evaluate(self.lift(params), curvature)
        return Point(loss, self.reduce(score), None if information is None else self.reduce(self.reduce(information).T))

    def crossed_walls(self, params: Floats) -> Walls | None:
        walls = self.surface.crossed_walls(self.lift(params))
        return None if walls is None else Walls(self.reduce(walls.normals), walls.limits)

    def scale(self, loss: float) -> float:
        return self.surface.scale(loss)
