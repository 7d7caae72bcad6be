"""A surface plus a quadratic penalty."""

from linkwise.arrays import Floats
from linkwise.families.base import Curvature
from linkwise.fitting.surface import Point, Surface, Walls


class PenalisedSurface(Surface):
    """Adds params' penalty params / 2 to the loss."""

    def __init__(self, surface: Surface, penalty: Floats) -> None:
        self.surface, self.penalty = surface, penalty
        self.exact_expected, self.has_walls = surface.exact_expected, surface.has_walls
        self.stiff_walls = surface.stiff_walls
        self.costly_curvature, self.fisher_curvature = surface.costly_curvature, surface.fisher_curvature

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.surface.evaluate(params, curvature)
        pull = self.penalty @ params
        return Point(
            loss + 0.5 * float(params @ pull), score - pull, None if information is None else information + self.penalty
        )

    def crossed_walls(self, params: Floats) -> Walls | None:
        return self.surface.crossed_walls(params)

    def scale(self, loss: float) -> float:
        return self.surface.scale(loss)
