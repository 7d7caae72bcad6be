"""What a fit found. It holds no rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.design.random import RandomTerm
from linkwise.estimation.separation import Recession
from linkwise.families.base import Family
from linkwise.results.estimands import Estimands, LinearEstimands
from linkwise.results.limiting import limiting_values, on_constraints


@dataclass(frozen=True, eq=False)
class LinearPredictors:
    """Gives those of a chunk's rows, as the family takes them. A separated row's is infinite."""

    coefficients: Floats
    recession: Recession | None = None
    terms: Sequence[RandomTerm] = ()
    """Those whose effects have no columns."""
    effects: Sequence[Floats] = ()

    def __call__(self, chunk: Chunk) -> Floats:
        if chunk.membership is None:
            return self.fixed(chunk)
        return self.plus(self.fixed(chunk), chunk.membership.times(self.effects))

    def fixed(self, chunk: Chunk) -> Floats:
        eta = chunk.eta(self.coefficients)
        if self.recession is None:
            return eta
        sides = self.recession.sides(chunk)
        return np.where(sides == 0, eta, np.copysign(np.inf, sides))

    def plus(self, eta: Floats, parts: Sequence[Floats]) -> Floats:
        """With what each random term adds, or a stack of that."""
        if eta.ndim == 1:
            return sum(parts, eta)
        total = np.tile(eta, (*parts[0].shape[:-1], 1, 1))
        for term, part in zip(self.terms, parts, strict=True):
            total[..., term.predictor, :] += part
        return total


@dataclass(frozen=True, eq=False)
class Boundary:
    """How the optimum falls short of being finite, inside its range and curved in every direction."""

    recession: Recession | None = None
    binding: Floats | None = None
    """The normals of the constraints on the means that it rests on."""
    flat: Floats | None = None
    """Directions, in columns, along which the likelihood has no curvature there."""
    unseen: Floats | None = None
    """Directions along which it does not change at all."""
    held: Bools | None = None
    """The parameters that have no variance, as they rest on a bound or were fixed."""
    is_simpler_model: bool = False
    """Whether the recession only leads to a simpler model, such as one without extra zeros."""

    @property
    def is_regular(self) -> bool:
        return self.recession is None and self.flat is None and self.unseen is None and self.held is None


REGULAR = Boundary()


class Settled(NamedTuple):
    """Estimates, which may be infinite or nan, and those for which a Wald interval would mean nothing."""

    values: Floats
    irregular: Bools | None = None


@dataclass(frozen=True, eq=False)
class Estimates:
    """The parameters are one vector: the coefficients of each linear predictor's working columns, the coordinates of
    each random term's covariance, the family's shape, and the log of a dispersion that is estimated with them.
    """

    params: Floats
    covariance: Floats
    """The one that Wald methods use."""
    family: Family
    """With every linear predictor, and with its shape at the estimate."""
    dispersion: float
    """One, if it has a linear predictor."""
    eta: LinearPredictors
    boundary: Boundary = REGULAR

    def settle(self, estimands: Estimands) -> Settled:
        params, boundary, values = self.params, self.boundary, estimands.values(self.params)
        if boundary.is_regular:
            return Settled(values)
        irregular = np.zeros(estimands.size, dtype=bool)
        if boundary.flat is not None:
            jacobian = estimands.at(params)[1]
            irregular = on_constraints(jacobian, boundary.binding, boundary.flat)
            values = np.where(irregular & (np.abs(values) < 1e-12 * (np.abs(jacobian) @ np.abs(params))), 0.0, values)
        if boundary.recession is not None:
            limits, moves = limiting_values(estimands, params, boundary.recession)
            if boundary.is_simpler_model and not estimands.is_linear:
                # The other linear predictors then carry all the uncertainty of a mean.
                moves &= ~(np.isfinite(limits) & (estimands.variances(params, self.covariance) > 1e-24))
            values, irregular = np.where(moves, limits, values), irregular | moves
        if boundary.unseen is not None:
            unknown = on_constraints(estimands.at(params)[1], None, boundary.unseen) & (
                estimands.is_linear | ~np.isinf(values)
            )
            values, irregular = np.where(unknown, np.nan, values), irregular | unknown
        if boundary.held is not None and not estimands.has_own_variance:
            irregular |= self._rest_on(estimands, boundary.held)
        return Settled(values, irregular if irregular.any() else None)

    def _rest_on(self, estimands: Estimands, held: Bools) -> Bools:
        """The estimands that the held parameters alone decide, or that those put at an end of their range."""
        if isinstance(estimands, LinearEstimands) and estimands.rows.n_columns <= held.argmax():
            return np.zeros(estimands.size, dtype=bool)
        values, scale = estimands.values(self.params), estimands.scale
        is_fixed = ~(estimands.variances(self.params, np.diag(1.0 - held)) > 0)
        return self.involve(estimands, held) & (is_fixed | (values <= scale.low) | (values >= scale.high))

    def involve(self, estimands: Estimands, marked: Bools) -> Bools:
        """Which estimands depend on the marked parameters. At a zero SD a Jacobian would not show it."""
        values, *moved = estimands.values_many(self.params + np.outer([0.0, 0.3, -0.3], marked))
        return np.asarray((~np.isclose(moved, values, rtol=1e-13, atol=0.0, equal_nan=True)).any(axis=0))


def boundary_of(
    frame: ModelFrame, size: int, recession: Recession | None, unseen: Floats | None, held: Bools
) -> Boundary:
    """For `size` parameters. `unseen` may cover only the coefficients."""
    family, is_simpler = frame.spec.family, False
    if recession is not None and family.base is not family and not recession.null[frame.spec.spans[0]].any():
        is_simpler = "zero" not in family.predictors or not frame.chunks.total(
            partial(_sure_of_zero, family, recession)
        )
    unseen = np.pad(unseen, ((0, size - len(unseen)), (0, 0))) if unseen is not None and unseen.size else None
    return Boundary(recession, unseen=unseen, held=held if held.any() else None, is_simpler_model=is_simpler)


def _sure_of_zero(family: Family, recession: Recession, chunk: Chunk) -> int:
    sides = recession.sides(chunk)[1]
    return int(np.count_nonzero(sides if family.hurdle else sides > 0))
