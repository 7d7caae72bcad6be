"""An objective plus a quadratic penalty."""

from linkwise.arrays import Floats
from linkwise.estimation.objective import Constraints, DerivedObjective, Objective, Point
from linkwise.families.base import Curvature


class PenalisedObjective(DerivedObjective):
    """Adds params' penalty params / 2 to the loss."""

    def __init__(self, objective: Objective, penalty: Floats) -> None:
        super().__init__(objective)
        self.penalty = penalty

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.objective.evaluate(params, curvature)
        pull = self.penalty @ params
        return Point(
            loss + 0.5 * float(params @ pull), score - pull, None if information is None else information + self.penalty
        )

    def violated(self, params: Floats) -> Constraints | None:
        return self.objective.violated(params)
