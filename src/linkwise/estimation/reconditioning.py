"""Refits a GLM whose working weights have made its columns nearly collinear, as one far row or huge count does."""

from dataclasses import replace
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.estimation.glm import Optimum, maximise_glm
from linkwise.families.base import Family
from linkwise.families.response import Response

# Cross-products lose a digit for each factor of ten in the variance inflation.
_MOST_INFLATION = 1e6
_ROUNDS = 40


def has_lost_digits(optimum: Optimum) -> bool:
    if optimum.recession is not None or optimum.solution.binding is not None:
        return False
    if optimum.flat is not None:
        return True
    return bool(
        np.dot(optimum.unscaled_covariance.diagonal(), optimum.solution.information.diagonal()) > _MOST_INFLATION
    )


def reconditioned(frame: ModelFrame, optimum: Optimum, *, firth: bool) -> tuple[ModelFrame, Optimum]:
    """Carries on from `optimum` in columns that suit its weights, until the loss stops falling."""
    for _ in range(_ROUNDS):
        before = optimum.solution
        changed, to_changed = frame.reweighted(partial(_with_working_weights, frame.spec.family, before.params))
        found = maximise_glm(changed.chunks, frame.spec.family, start=to_changed @ before.params, firth=firth)
        path = [*((to_changed @ params, loss) for params, loss in before.path), *found.solution.path[1:]]
        frame, optimum = changed, replace(found, solution=replace(found.solution, path=path))
        if found.recession is not None or before.loss - found.solution.loss <= 1e-10 * max(
            abs(before.loss), found.objective.scale(before.loss)
        ):
            return frame, optimum
    raise optimum.solution.failure()


def _with_working_weights(family: Family, params: Floats, chunk: Chunk) -> Chunk:
    weights = family.terms(chunk.response, chunk.eta(params), "expected").weight
    return replace(chunk, response=Response(chunk.response.y, weights))
