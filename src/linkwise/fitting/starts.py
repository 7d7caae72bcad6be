"""Starting coefficients, with no help from the user."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.families.base import Family
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.steps import nearest_inside
from linkwise.linalg.block import Gram
from linkwise.linalg.cholesky import damped_cholesky


def starting_points(surface: GlmSurface, penalty: Floats | None = None) -> Iterator[Floats]:
    """The usual start, one scoring step from means near the data; then a cautious one, with nearly equal means.

    Neither is past a wall, but the first may have an infinite loss.
    """
    family, typical = surface.family, _typical_mean(surface)

    def least_squares(flat: bool) -> tuple[Floats, Floats]:
        gram, right = surface.chunks.total(partial(_working_sums, family, typical, flat))
        matrix = gram.matrix() if penalty is None else gram.matrix() + penalty
        return damped_cholesky(matrix).solve(right), matrix

    try:
        usual = least_squares(False)[0]
    except FloatingPointError:
        pass
    else:
        if surface.crossed_walls(usual) is None:
            yield usual
    cautious, metric = least_squares(True)
    if not family.walls:
        yield cautious
        return
    room = min(abs(float(family.link(typical)) - wall.eta) for wall in family.walls)
    for share in (0.5, 1e-3, 1e-7):
        if (
            inside := nearest_inside(partial(surface.crossed_walls, margin=share * room), cautious, metric)
        ) is not None:
            yield inside
            return


def _typical_mean(surface: GlmSurface) -> float:
    (low, high), mean = surface.family.valid_range, surface.mean_response
    if low < mean < high and (mean or surface.family.link.increasing):
        return mean
    return (low + high) / 2 if math.isfinite(high) else abs(mean) or 1.0


def _working_sums(family: Family, typical: float, flat: bool, chunk: Chunk) -> tuple[Gram, Floats]:
    response = chunk.response
    eta = family.link.forward(np.full(len(response.y), typical) if flat else family.starting_mean(response))
    low, high = family.edges
    if not (eta.min(initial=math.inf) > low.eta and eta.max(initial=-math.inf) < high.eta):
        eta = np.where((eta > low.eta) & (eta < high.eta), eta, family.link(typical))
    _, score, weight = family.terms(response, eta, "expected")
    assert weight is not None
    working = weight * (eta if chunk.offset is None else eta - chunk.offset)
    return chunk.x.gram(weight), chunk.x.transposed_times(working if flat else working + score)
