"""A surface plus a quadratic penalty."""

from linkwise.arrays import Floats
from linkwise.families.base import Curvature
from linkwise.fitting.surface import DerivedSurface, Point, Surface, Walls


class PenalisedSurface(DerivedSurface):
    """Adds params' penalty params / 2 to the loss."""

    def __init__(self, surface: Surface, penalty: Floats) -> None:
        super().__init__(surface)
        self.penalty = penalty

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.surface.evaluate(params, curvature)
        pull = self.penalty @ params
        return Point(
            loss + 0.5 * float(params @ pull), score - pull, None if information is None else information + self.penalty
        )

    def crossed_walls(self, params: Floats) -> Walls | None:
        return self.surface.crossed_walls(params)
