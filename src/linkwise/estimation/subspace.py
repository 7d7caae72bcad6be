"""An objective with some linear combinations of its parameters held at zero: a smaller model inside a larger one."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.estimation.objective import Constraints, DerivedObjective, Objective, Point
from linkwise.families.base import Curvature
from linkwise.linalg.quadratic import split_space


class Subspace(DerivedObjective):
    """`normals` are independent rows. Parameters that they do not touch stay as they are, so wide models stay cheap."""

    def __init__(self, objective: Objective, normals: Floats) -> None:
        super().__init__(objective)
        touched = np.asarray(normals.any(axis=0))
        self._size, self._free = len(touched), np.flatnonzero(~touched)
        self._mixed = np.flatnonzero(touched & (touched.sum() > len(normals)))
        self._basis = split_space(normals[:, self._mixed], 1e-15)[1] if self._mixed.size else np.zeros((0, 0))

    def lift(self, reduced: Floats) -> Floats:
        params, count = np.zeros(self._size), self._basis.shape[1]
        params[self._mixed], params[self._free] = self._basis @ reduced[:count], reduced[count:]
        return params

    def reduce(self, rows: Floats) -> Floats:
        """A vector over the whole objective's parameters, or each row of a matrix, in this objective's."""
        return np.concatenate([rows.take(self._mixed, axis=-1) @ self._basis, rows.take(self._free, axis=-1)], axis=-1)

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.objective.evaluate(self.lift(params), curvature)
        return Point(loss, self.reduce(score), None if information is None else self.reduce(self.reduce(information).T))

    def violated(self, params: Floats) -> Constraints | None:
        constraints = self.objective.violated(self.lift(params))
        return None if constraints is None else Constraints(self.reduce(constraints.normals), constraints.limits)
