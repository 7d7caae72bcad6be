"""A surface whose parameters are counted in other units."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.families.base import Curvature
from linkwise.fitting.surface import Point, Surface, Walls


class Rescaled(Surface):
    """The parameters of `surface` are these times `units`, which are 1 for any that has a wall."""

    def __init__(self, surface: Surface, units: Floats) -> None:
        self.surface, self.units = surface, units
        self.has_walls, self.costly_curvature = surface.has_walls, surface.costly_curvature

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.surface.evaluate(params * self.units, curvature)
        squares = np.outer(self.units, self.units)
        return Point(loss, score * self.units, None if information is None else information * squares)

    def crossed_walls(self, params: Floats) -> Walls | None:
        return self.surface.crossed_walls(params * self.units)

    def restart(self, params: Floats) -> Floats | None:
        moved = self.surface.restart(params * self.units)
        return None if moved is None else moved / self.units
