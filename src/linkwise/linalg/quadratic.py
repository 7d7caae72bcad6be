"""Minimises d'Hd / 2 - g'd under linear constraints: the step that a constrained Newton method takes."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
lazy from scipy.optimize import nnls

from linkwise.arrays import Bools, Floats
from linkwise.linalg.cholesky import cholesky, damped_cholesky

_WIDE = 500


def split_space(normals: Floats, tolerance: float = 1e-10) -> tuple[Floats, Floats]:
    """The pseudo-inverse of the rows `normals`, and an orthonormal basis of the directions that they ignore."""
    count, size = normals.shape
    if not count:
        return np.zeros((size, 0)), np.eye(size)
    lengths = np.linalg.norm(normals, axis=1)
    lengths[lengths == 0] = 1.0
    left, singular, right = np.linalg.svd(normals / lengths[:, None], full_matrices=count < size)
    rank = int((singular > tolerance * singular.max(initial=0.0)).sum())
    return (right[:rank].T / singular[:rank]) @ left[:, :rank].T / lengths, right[rank:].T


def equality_step(hessian: Floats, score: Floats, normals: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """The best d with normals @ d = gaps, and the matrix that gives the cheapest way to close any other gaps."""
    if (step := _step_through_inverse(hessian, score, normals, gaps)) is not None:
        return step
    inverse, free = split_space(normals)
    along = free.T @ hessian
    solved = damped_cholesky(along @ free).solve(np.column_stack([score @ free, along @ inverse]))
    closing = inverse - free @ solved[:, 1:]
    return free @ solved[:, 0] + closing @ gaps, closing


def _step_through_inverse(
    hessian: Floats, score: Floats, normals: Floats, gaps: Floats
) -> tuple[Floats, Floats] | None:
    """Cheaper, above all for a wide matrix, but only for a sound one (Nocedal & Wright 2006, section 16.2)."""
    if len(hessian) > _WIDE:
        factor = damped_cholesky(hessian)
    elif (sound := cholesky(hessian)) is not None and sound.pivots().min() > 1e-6 * hessian.diagonal().max():
        factor = sound
    else:
        return None
    solved = factor.solve(np.vstack([score, normals]).T)
    free, directions = solved[:, 0], solved[:, 1:]
    inner = cholesky(between := normals @ directions)
    if inner is None or (inner.pivots() < 1e-6 * between.diagonal()).any():
        return None
    closing = inner.solve(directions.T).T
    step = free + closing @ (gaps - normals @ free)
    return step + closing @ (gaps - normals @ step), closing


def definite(hessian: Floats) -> Floats:
    """A nearby matrix that is safely positive definite, so that no step towards a constraint is all but infinite."""
    sizes = np.abs(hessian.diagonal())
    sizes = np.sqrt(np.where(sizes > 1e-12 * sizes.max(), sizes, sizes.max() or 1.0))
    values, vectors = linalg.eigh(hessian / np.outer(sizes, sizes))
    if values.min() > 1e-8:
        return hessian
    vectors *= sizes[:, None]
    return np.asarray((vectors * np.maximum(np.abs(values), 1e-8)) @ vectors.T)


def binding_constraints(
    hessian: Floats, step: Floats, normals: Floats, constraints: Floats, room: Floats
) -> Bools | None:
    """Which of constraints @ d <= room hold as equalities at the best d, given the best `step` that ignores them.

    None if no d satisfies them. This is least-distance programming (Lawson & Hanson 1974, chapter 23).
    """
    free = split_space(normals)[1]
    excess = constraints @ step - room
    if excess.max() <= 0:
        return np.zeros(len(constraints), dtype=bool)
    if not free.shape[1]:
        return None
    reduced = free.T @ hessian @ free
    values, vectors = linalg.eigh(reduced)
    values = np.maximum(values, 1e-15 * values.max())
    movable = np.linalg.norm(constraints @ free, axis=1) > 1e-10 * np.linalg.norm(constraints, axis=1)
    if (excess[~movable] > 1e-10 * (np.abs(constraints) @ np.abs(step))[~movable]).any() or not movable.any():
        return None
    whitened = constraints[movable] @ free @ vectors / np.sqrt(values)
    lengths = np.linalg.norm(whitened, axis=1)
    distances = excess[movable] / lengths
    system = np.vstack([-whitened.T / lengths, distances / (distances.max() or 1.0)])
    multipliers, residual = nnls(system, np.eye(len(system))[-1], maxiter=30 * max(system.shape))
    if residual < 1e-9:
        return None
    binding = np.zeros(len(constraints), dtype=bool)
    binding[movable] = multipliers > 0
    return binding


def upper_root(matrix: Floats) -> Floats:
    """R with R'R the matrix or, if that is not positive definite, a nearby one that is."""
    factor, failed = lapack.dpotrf(matrix)
    return np.asarray(linalg.cholesky(definite(matrix), check_finite=False) if failed else factor)
