"""Decides whether the maximum likelihood estimate exists, and in which directions it does not (Geyer 2009).

A direction of recession moves each row's linear predictor only the way that its response pulls. The solver has
already driven such rows to the edge of their range, so it names the suspects; a linear programme gives the verdict.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg
lazy from scipy import optimize, sparse
lazy from scipy.optimize import nnls

from linkwise import limits
from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.design.conditioning import is_sound
from linkwise.errors import ConvergenceError
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.families.base import Family
from linkwise.linalg.block import Block, Gram
from linkwise.linalg.quadratic import split_space

_ZERO = 1e-9

type _Rows = Callable[[Chunk], tuple[Block, Ints]]


@dataclass(frozen=True, eq=False)
class Recession:
    null: Floats
    """An orthonormal basis, in columns, of the directions that leave the rows that are not separated alone."""
    cone: Floats
    """The directions of recession are null @ z with cone @ z >= 0."""
    direction: Floats
    """One of them, which moves each separated row's linear predictor by at least one."""

    def sides(self, chunk: Chunk) -> Floats:
        """For each linear predictor of each row of the data, the sign of its infinity, or 0."""
        moved = chunk.matrix.times(self.direction)
        return np.where(np.abs(moved) > 0.5, np.sign(moved), 0.0)

    def finite_part(self, chunk: Chunk) -> Chunk:
        return chunk.take(self.sides(chunk) == 0)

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


@dataclass(frozen=True, eq=False)
class Separation:
    """Where the likelihood has no finite maximum, or no curvature, and the limiting model of what is left."""

    recession: Recession | None
    flat: Floats
    """The directions, in columns, that no row can see, as those of a zero part are where every count must be zero."""
    far: Floats
    """Coefficients so far along the recession that the separated rows fit to rounding."""

    @cached_property
    def null(self) -> Floats:
        return self.flat if self.recession is None else np.hstack([self.recession.null, self.flat])

    @cached_property
    def centre(self) -> Floats:
        """The part of `far` that the limiting model takes as given."""
        return np.asarray(self.null @ (self.far @ self.null))

    @property
    def pinning(self) -> Floats:
        """A penalty that holds the limiting model's coefficients at zero along `null`."""
        return np.asarray(self.null @ self.null.T)

    def limiting(self, chunk: Chunk) -> Chunk:
        """With `centre` in the offsets. The rows that it leaves alone keep all their digits."""
        shift = chunk.matrix.times(self.centre)
        return chunk.shifted(np.where(np.abs(shift) > _ZERO * np.abs(self.centre).max(), shift, 0.0))

    @staticmethod
    def along(recession: Recession, far: Floats) -> Separation:
        return Separation(recession, np.zeros((len(far), 0)), far)


class Separated(Exception):
    """Stops a search, so that it can start again on the limiting model."""

    def __init__(self, separation: Separation) -> None:
        self.separation = separation


def find_separation(objective: GlmObjective, params: Floats, free: Bools | None = None) -> Separation | None:
    """`params` is where the solver stopped. Only the `free` coefficients can be infinite: a penalty holds the rest."""
    family, size = objective.family, len(params)
    free = np.ones(size, dtype=bool) if free is None else free
    recessions, flats = [], [np.zeros((size, 0))]
    for at, span in enumerate([slice(size)] if family.base is family else objective.spans):
        if not (own := np.arange(size)[span][free[span]]).size:
            continue
        rows = partial(_telling_rows, family, objective.mean_response, params, at, free[span])
        found, flat = _recession(objective.chunks, rows, params[own]), np.zeros((len(own), 0))
        if family.base is not family:
            sizes, vectors = linalg.eigh(objective.chunks.total(partial(_gram, rows)).matrix())
            flat = vectors[:, sizes <= 1e-12 * sizes.max(initial=0.0)]
        flats.append(_placed(flat, own, size))
        if found is not None:
            # The directions that no row can see need not go anywhere.
            seen = split_space(flat.T @ found.null)[1] if flat.size else None
            null, cone = (found.null, found.cone) if seen is None else (found.null @ seen, found.cone @ seen)
            direction = found.direction if seen is None else null @ (found.direction @ null)
            recessions.append(Recession(_placed(null, own, size), cone, _placed(direction, own, size)))
    if not recessions:
        return Separation(None, flat, params) if (flat := np.hstack(flats)).size else None
    nulls, cones, directions = zip(*((one.null, one.cone, one.direction) for one in recessions), strict=True)
    recession = Recession(np.hstack(nulls), linalg.block_diag(*cones), np.sum(directions, axis=0))
    return Separation(recession, np.hstack(flats), params + distance_to_limit(family) * recession.direction)


def refuse_further(
    objective: GlmObjective, params: Floats, known: Separation | None, free: Bools | None = None
) -> None:
    """Raises Separated if more is infinite at `params` than is `known`."""
    found = find_separation(objective, params, free)
    if found is not None and (known is None or found.null.shape[1] > known.null.shape[1]):
        raise Separated(found)


def distance_to_limit(family: Family) -> float:
    """How far a linear predictor must go for the mean to reach its edge, to rounding."""
    own = min(abs(float(family.link(1e-17))), 1e9)
    return own if family.base is family else max(own, 40.0)


def _placed(values: Floats, places: Ints, size: int) -> Floats:
    whole = np.zeros((size, *values.shape[1:]))
    whole[places] = values
    return whole


def _telling_rows(
    family: Family, typical: float, params: Floats, predictor: int, free: Bools, chunk: Chunk
) -> tuple[Block, Ints]:
    """The free columns of the rows that say something about one linear predictor, and the side of each suspect."""
    sides, telling = family.receding(chunk.response, chunk.eta(params), typical)[predictor]
    x = chunk.parts[predictor].x
    x = x if free.all() else x.select(free, np.zeros((x.n_rows, 0)))
    return (x, sides) if telling is None or telling.all() else (x.take(telling), sides[telling])


def _gram(rows: _Rows, chunk: Chunk) -> Gram:
    return rows(chunk)[0].gram(None)


def _recession(chunks: Store[Chunk], rows: _Rows, params: Floats) -> Recession | None:
    count, gram = chunks.total(lambda chunk: _innocent_gram(*rows(chunk)))
    if not count:
        return None
    null = _near_null(gram.matrix())
    if null.size:
        # Cross-products blur sizes below 1e-8, so the rows themselves decide.
        left = chunks.total(lambda chunk: _innocent_products(null, *rows(chunk)))
        sizes, vectors = linalg.eigh(left)
        null = null @ vectors[:, sizes <= 1e-22 * max(gram.matrix().diagonal().max(), 1.0)]
    if not null.size:
        return None
    limits.CELLS.check(count * null.shape[1], "the test for separation")
    faces = np.vstack(list(chunks.map(lambda chunk: _faces(null, *rows(chunk)))))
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


def _innocent_gram(x: Block, sides: Ints) -> tuple[int, Gram]:
    return int(np.count_nonzero(sides)), x.gram(np.where(sides, 0.0, 1.0))


def _innocent_products(null: Floats, x: Block, sides: Ints) -> Floats:
    moved = x.times(null.T)[:, sides == 0]
    return np.asarray(moved @ moved.T)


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


def _faces(null: Floats, x: Block, sides: Ints) -> Floats:
    return _distinct_rows(x.take(sides != 0).times(null.T).T * sides[sides != 0, None])[0]


def _distinct_rows(rows: Floats) -> tuple[Floats, np.ndarray]:
    # Equal rows have equal projections, and one sort of those is far quicker than sorting rows.
    mixer: Floats = np.random.default_rng(0).standard_normal(int(rows.shape[1]))
    _, first, which = np.unique(np.round(rows @ mixer, 13), return_index=True, return_inverse=True)
    return rows[first], which


def _edges(cone: Floats, inside: Floats) -> Floats:
    """In one or two dimensions, all but the outermost faces are redundant."""
    if cone.shape[1] > 2:
        return cone
    across: Floats = cone @ np.array([-inside[-1], inside[0]])[: cone.shape[1]]
    along: Floats = cone @ inside
    angles = np.arctan2(across, along)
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
