"""The dominant eigenvectors of a symmetric matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from linkwise.arrays import Floats

_TOLERANCE = 1e-10


def dominant_eigenvectors(times: Callable[[Floats], Floats], size: int, count: int, width: int) -> Floats:
    """As rows, the `count` eigenvectors whose eigenvalues are largest in magnitude, in falling order of value.

    Block Lanczos with full reorthogonalisation (Golub & Van Loan 2013, 10.3). `times` multiplies rows by the
    matrix. An eigenvalue is found as often as it is repeated, up to `width` times.
    """
    if size <= max(64, 4 * (count + width)):
        values, vectors = np.linalg.eigh(times(np.eye(size)))
        return vectors.T[_dominant(values, count)]
    space = np.empty((0, size))
    projected = np.empty((0, 0))
    block = _orthonormal(np.random.default_rng(0).standard_normal((width, size)))
    steps = (2 * count + 4) // width + 1
    while len(space) + (steps + 1) * width <= size:
        done = len(space)
        space = np.concatenate([space, np.empty((steps * width, size))])
        projected = np.pad(projected, (0, steps * width)) if done else np.zeros((len(space), len(space)))
        for end in range(done + width, len(space) + 1, width):
            known = space[:end]
            known[-width:] = block
            image = times(block)
            overlap = image @ known.T
            projected[end - width : end, :end] = overlap
            residual = image - overlap @ known
            block = _orthonormal(residual)
            block = _orthonormal(block - (block @ known.T) @ known)
        values, vectors = np.linalg.eigh(projected)
        keep = _dominant(values, count)
        errors = np.linalg.norm(vectors[-width:, keep].T @ (residual @ block.T), axis=1)
        magnitudes = np.abs(values[keep])
        if (errors <= _TOLERANCE * magnitudes + np.finfo(float).eps * magnitudes.max()).all():
            return np.asarray(vectors[:, keep].T @ space)
        steps = max(count // (2 * width), 2)
    return dominant_eigenvectors(times, size, count, width=size)


def _dominant(ascending: Floats, count: int) -> list[int]:
    return sorted(np.argsort(np.abs(ascending))[-count:].tolist(), reverse=True)


def _orthonormal(rows: Floats) -> Floats:
    if len(rows) == 1:
        return rows / float(np.sqrt(rows[0] @ rows[0]))
    return np.asarray(np.linalg.qr(rows.T)[0].T, np.float64)
