"""Maximises the likelihood of a model with a zero part, whether its coefficients are finite or not."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.errors import ConvergenceError
from linkwise.families import Poisson, QuasiBinomial
from linkwise.families.response import Response, weighted
from linkwise.fitting.glm import maximise_glm
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.joint.shape import JointOptimum, described, failure, from_rough, newton
from linkwise.fitting.joint.zero_rows import ZeroRows, zero_side
from linkwise.fitting.newton import Solution
from linkwise.fitting.separation import Recession, find_recession
from linkwise.linalg.quadratic import split_space

_LOGISTIC = QuasiBinomial()
_FAR = 40.0
# A mean or a probability this near its end, on the scale of the linear predictor, may be on its way there.
_NEAR = math.log(1e-5)


class ZeroOptimum(NamedTuple):
    joint: JointOptimum
    recessions: tuple[Recession | None, ...] = (None, None)
    """That of each part, over its own coefficients."""


def maximise_zero(
    rows: ZeroRows, chunks: Store[Chunk], preview: Store[Chunk] | None = None, start: Floats | None = None
) -> ZeroOptimum:
    """A mixture's likelihood can have several peaks, so the better of two starts is kept."""
    if preview is not None and start is None:
        try:
            rough = maximise_zero(rows, preview).joint
        except ConvergenceError:
            pass
        else:
            if (found := from_rough(rows, chunks, rough)) is not None:
                return ZeroOptimum(found)
    shares = (1.0,) if rows.hurdle else (0.7, 0.15)
    starts = [_start(rows, chunks, share) for share in shares] if start is None else [start]
    solutions = [newton(rows, chunks, np.concatenate([first, rows.family.shape])) for first in starts]
    for solution in sorted((one for one in solutions if math.isfinite(one.loss)), key=lambda one: one.loss):
        if (optimum := _settled(rows, chunks, solution)) is not None:
            return optimum
    raise failure(rows.family)


def _start(rows: ZeroRows, chunks: Store[Chunk], share: float) -> Floats:
    """Fits each part alone, as if the zero part explained this share of each zero. Responses are nudged inwards,
    so that both fits are finite.
    """
    nudge = 0.02 * GlmSurface(chunks, rows.family).mean_response
    counts = maximise_glm(chunks.transformed(partial(_count_guess, share, nudge)), Poisson())
    zeros = maximise_glm(chunks.transformed(partial(_zero_guess, share)), _LOGISTIC)
    return np.concatenate([counts.solution.params, zeros.solution.params])


def _count_guess(share: float, nudge: float, chunk: Chunk) -> Chunk:
    y = chunk.response.y
    weights = weighted(np.where(y == 0, 1.001 - share, 1.0), chunk.response.mass)
    return Chunk(chunk.x, Response(y + nudge * (y == 0), weights), chunk.offset)


def _zero_guess(share: float, chunk: Chunk) -> Chunk:
    response = Response(0.02 + 0.96 * share * (chunk.response.y == 0), chunk.response.mass)
    return replace(zero_side(chunk), response=response)


def _settled(rows: ZeroRows, chunks: Store[Chunk], stopped: Solution) -> ZeroOptimum | None:
    """Sends to infinity what is on its way there, and finishes the rest."""
    params, recessions, nulls, flats = stopped.params.copy(), [], [], []
    for part, span in enumerate(rows.spans[:2]):
        telling = chunks.transformed(partial(_telling_rows, rows, stopped.params, part))
        sizes, vectors = linalg.eigh(telling.total(_gram)) if rows.widths[part] else (np.zeros(0), np.zeros((0, 0)))
        flats.append(vectors[:, sizes <= 1e-12 * sizes.max(initial=1.0)])
        surface = GlmSurface(telling, _LOGISTIC)
        recession = find_recession(surface, params[span]) if surface.n_rows and rows.widths[part] else None
        nulls.append(flats[-1] if recession is None else recession.null)
        if recession is not None:
            recession = _without(recession, flats[-1])
            params[span] += _FAR * recession.direction
        recessions.append(recession)
    spare = np.zeros((len(params) - rows.n_coefficients, 0))
    held, flat = linalg.block_diag(*nulls, spare).T, linalg.block_diag(*flats, spare)
    if not len(held):
        return ZeroOptimum(described(rows, chunks, stopped)) if stopped.converged else None
    solution = newton(rows, chunks, params, held)
    if not solution.converged or solution.loss > stopped.loss + 1e-7:
        # The rows were near their limits by chance.
        return ZeroOptimum(described(rows, chunks, stopped)) if stopped.converged else None
    optimum = described(
        rows, chunks, replace(solution, path=[*stopped.path[:-1], solution.path[-1]]), held, _joined(rows, recessions)
    )
    if flat.size:
        optimum = replace(optimum, flat=flat if optimum.flat is None else np.hstack([flat, optimum.flat]))
    return ZeroOptimum(optimum, tuple(recessions))


def _without(recession: Recession, flat: Floats) -> Recession:
    """Leaves out the directions that no row can see, which need not go anywhere."""
    seen = split_space(flat.T @ recession.null)[1]
    null = recession.null @ seen
    return Recession(null, recession.cone @ seen, null @ (recession.direction @ null))


def _gram(chunk: Chunk) -> Floats:
    return chunk.x.gram(np.ones(chunk.x.n_rows)).matrix()


def _telling_rows(rows: ZeroRows, params: Floats, part: int, chunk: Chunk) -> Chunk:
    """The rows that say something about one part, as those of a logistic model that is separated when this one is.

    The response is 0 or 1 for a row whose linear predictor may go down or up without end, and a half otherwise.
    """
    y, eta, odds = chunk.response.y, rows.eta(params, chunk), rows.log_odds(params, chunk)
    if rows.hurdle:
        # As its mean falls a truncated count becomes a sure one, or for the generalized Poisson a Borel variable.
        may_fall = (y == 1) | (rows.family.name == "generalized_poisson")
        pull, telling = (y == 0, y >= 0) if part else (np.where(may_fall, 0.0, 0.5), y > 0)
    else:
        never, sure = eta < _NEAR, odds > -_NEAR
        if part:
            pull, telling = (y == 0) & (odds > 0), (y > 0) | sure | ~never
        else:
            pull, telling = np.where(y == 0, 0.0, 0.5), (y > 0) | never | ~sure
    own = zero_side(chunk) if part else chunk
    kept = Chunk(own.x, Response(pull.astype(float)), own.offset)
    return kept if telling.all() else kept.take(telling)


def _joined(rows: ZeroRows, recessions: list[Recession | None]) -> Recession | None:
    if all(recession is None for recession in recessions):
        return None
    parts = [
        recession or Recession(np.zeros((width, 0)), np.zeros((0, 0)), np.zeros(width))
        for recession, width in zip(recessions, rows.widths, strict=True)
    ]
    return Recession(
        linalg.block_diag(*(part.null for part in parts)),
        linalg.block_diag(*(part.cone for part in parts)),
        np.concatenate([part.direction for part in parts]),
    )
