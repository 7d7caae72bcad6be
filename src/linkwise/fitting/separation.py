"""Decides whether the maximum likelihood estimate exists, and in which directions it does not (Geyer 2009).

A direction of recession moves each row's linear predictor only the way that its response pulls. The solver has
already driven such rows to the edge of their range, so it names the suspects; a linear programme gives the verdict.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg
lazy from scipy import optimize, sparse
lazy from scipy.optimize import nnls

from linkwise import limits
from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.design.conditioning import is_sound
from linkwise.errors import ConvergenceError
from linkwise.families.base import Family
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.linalg.block import Block, Gram
from linkwise.linalg.quadratic import split_space

_ZERO = 1e-9


@dataclass(frozen=True, eq=False)
class Recession:
    null: Floats
    """An orthonormal basis, in columns, of the directions that leave the rows that are not separated alone."""
    cone: Floats
    """The directions of recession are null @ z with cone @ z >= 0."""
    direction: Floats
    """One of them, which moves each separated row's linear predictor by at least one."""

    def sides(self, x: Block) -> Floats:
        """For each row of the data, the sign of its infinite linear predictor, or 0."""
        moved = x.times(self.direction)
        return np.where(np.abs(moved) > 0.5, np.sign(moved), 0.0)

    def finite_part(self, chunk: Chunk) -> Chunk:
        return chunk.take(self.sides(chunk.x) == 0)

    def moves(self, gradients: Floats) -> Bools:
        """Which combinations of the coefficients change along `null`. Columns that play no part set no scale."""
        involved = gradients[:, self.null.any(axis=1)]
        return np.asarray(np.linalg.norm(gradients @ self.null, axis=1) > _ZERO * np.linalg.norm(involved, axis=1))

    def signs(self, gradients: Floats) -> Floats:
        """For each combination of the coefficients: 0 if it is finite, the sign of its infinity, or nan if the data
        let it go either way.
        """
        along = gradients @ self.null
        lengths, moves = np.linalg.norm(along, axis=1), np.flatnonzero(self.moves(gradients))
        sides = np.where(gradients[moves] @ self.direction < 0, -1.0, 1.0)
        distinct, which = _distinct_rows(along[moves] * (sides / lengths[moves])[:, None])
        # By Farkas's lemma, it never falls along the cone only if it is a positive sum of the cone's faces.
        one_way = np.array(
            [nnls(self.cone.T, row, maxiter=50 * max(self.cone.shape))[1] < _ZERO for row in distinct], dtype=bool
        )
        signs = np.zeros(len(gradients))
        signs[moves] = np.where(one_way[which], sides, np.nan)
        return signs


def find_recession(surface: GlmSurface, params: Floats) -> Recession | None:
    """`params` is where the solver stopped."""
    suspects = partial(_suspects, surface.family, surface.mean_response, params)
    count, gram = surface.chunks.total(lambda chunk: _innocent_gram(suspects(chunk), chunk))
    if not count:
        return None
    null = _near_null(gram.matrix())
    if null.size:
        # Cross-products blur sizes below 1e-8, so the rows themselves decide.
        left = surface.chunks.total(lambda chunk: (rows := chunk.x.times(null.T)[:, ~suspects(chunk)]) @ rows.T)
        sizes, vectors = linalg.eigh(left)
        null = null @ vectors[:, sizes <= 1e-22 * max(gram.matrix().diagonal().max(), 1.0)]
    if not null.size:
        return None
    limits.CELLS.check(count * null.shape[1], "the test for separation")
    faces = np.vstack(list(surface.chunks.map(lambda chunk: _faces(surface.family, null, chunk.take(suspects(chunk))))))
    faces = faces[np.linalg.norm(faces, axis=1) > _ZERO]
    if not faces.size:
        return None
    inside = params @ null
    if not (faces @ inside).min() > 1.0:
        separated, inside = _linear_programme(faces)
        if not separated.any():
            return None
        free = split_space(faces[~separated], _ZERO)[1]
        null, faces, inside = null @ free, faces[separated] @ free, inside @ free
    null = np.where(np.linalg.norm(null, axis=1, keepdims=True) > _ZERO, null, 0.0)
    direction = null @ inside / (faces @ inside).min()
    return Recession(null, _edges(faces / np.linalg.norm(faces, axis=1, keepdims=True), inside), direction)


def _suspects(family: Family, typical: float, params: Floats, chunk: Chunk) -> Bools:
    pull, mu = family.pull(chunk.response.y), family.link.inverse(chunk.eta(params))
    near = np.zeros(len(mu), dtype=bool)
    # Cauchy tails close on their edges so slowly that the solver stops well short.
    share = 1e-2 if family.link.name == "cauchit" else 1e-5
    for edge in family.edges:
        near |= (pull == edge.side) & (np.abs(mu - edge.mean) <= share * (abs(typical - edge.mean) or 1.0))
    return near


def _innocent_gram(suspects: Bools, chunk: Chunk) -> tuple[int, Gram]:
    return int(suspects.sum()), chunk.x.gram(np.where(suspects, 0.0, 1.0))


def _near_null(gram: Floats) -> Floats:
    used = gram.diagonal() > 0
    rest = gram[np.ix_(used, used)]
    null = np.zeros((len(gram), int((~used).sum())))
    null[~used, np.arange(null.shape[1])] = 1.0
    if not used.any() or is_sound(rest):
        return null
    vectors = linalg.eigh(rest, subset_by_value=(-np.inf, 1e-8 * rest.diagonal().max()))[1]
    others = np.zeros((len(gram), vectors.shape[1]))
    others[used] = vectors
    return np.hstack([null, others])


def _faces(family: Family, null: Floats, chunk: Chunk) -> Floats:
    faces = chunk.x.times(null.T).T * family.pull(chunk.response.y)[:, None]
    return _distinct_rows(faces)[0]


def _distinct_rows(rows: Floats) -> tuple[Floats, np.ndarray]:
    # Equal rows have equal projections, and one sort of those is far quicker than sorting rows.
    mixer: Floats = np.random.default_rng(0).standard_normal(int(rows.shape[1]))
    _, first, which = np.unique(np.round(rows @ mixer, 13), return_index=True, return_inverse=True)
    return rows[first], which


def _edges(cone: Floats, inside: Floats) -> Floats:
    """In one or two dimensions, all but the outermost faces are redundant."""
    if cone.shape[1] > 2:
        return cone
    angles = np.arctan2(cone @ np.array([-inside[-1], inside[0]])[: cone.shape[1]], cone @ inside)
    return cone[[angles.argmin(), angles.argmax()]]


def _linear_programme(faces: Floats) -> tuple[Bools, Floats]:
    """The faces that some z with faces @ z >= 0 is strictly inside, and a z that is inside all of those."""
    count, size = faces.shape
    unit = faces / np.linalg.norm(faces, axis=1, keepdims=True)
    result = optimize.linprog(
        np.repeat([0.0, -1.0], [size, count]),
        A_ub=sparse.hstack([sparse.csr_array(-np.where(np.abs(unit) > 1e-13, unit, 0.0)), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=np.repeat([[-np.inf, np.inf], [0.0, 1.0]], [size, count], axis=0),
    )
    if not result.success:
        raise ConvergenceError(f"The test for separation failed ({result.message}). Try firth=True, or fewer terms.")
    return result.x[size:] > 0.5, result.x[:size]
