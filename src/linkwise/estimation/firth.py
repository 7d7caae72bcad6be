"""Firth's (1993) bias reduction: for a canonical link, the likelihood times the root determinant of the information."""

import math
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.errors import MethodError
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.objective import Objective, Point, differenced_hessian
from linkwise.families.base import Curvature, Family
from linkwise.linalg.cholesky import cholesky


class FirthObjective(Objective):
    def __init__(self, objective: GlmObjective) -> None:
        family = objective.family
        if family.name not in ("binomial", "poisson") or not family.canonical:
            raise MethodError(
                f"Firth's penalty removes the bias only for the binomial family with the logit link and the poisson "
                f"family with the log link, not for {family.name} with {family.link}. Use one of those, or firth=False."
            )
        self.objective = objective

    def evaluate(self, params: Floats, curvature: Curvature | None) -> Point:
        loss, score, information = self.objective.evaluate(params, "expected")
        assert information is not None
        if not math.isfinite(loss) or (factor := cholesky(information)) is None:
            return Point(math.inf, score, information)
        adjustment = self.objective.chunks.total(partial(_adjustment, self.objective.family, params, factor.inverse()))
        if curvature == "observed":
            exact = differenced_hessian(lambda stack: self.evaluate_many(stack)[1], params, information)
            information = exact if np.isfinite(exact).all() else information
        return Point(loss - 0.5 * factor.log_determinant(), score + adjustment, information if curvature else None)

    def other_starts(self, params: Floats) -> list[Floats]:
        """Near separation, one peak fits the rows that have most leverage and a steeper one gives up on them."""
        starts = self.objective.spread_starts(params)
        return starts and [*starts, *(size * start for size in (2, 4, 8) for start in (params, starts[0]))]


def _adjustment(family: Family, params: Floats, covariance: Floats, chunk: Chunk) -> Floats:
    slope = family.weight_slope(chunk.response, chunk.eta(params), "expected")
    return chunk.x.transposed_times(0.5 * slope * chunk.x.row_quadratic(covariance))
