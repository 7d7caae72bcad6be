"""Solving with a symmetric positive definite matrix."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg import lapack

from linkwise.arrays import Bools, Floats
from linkwise.linalg.operators import Arrowhead, LowRankPlusDiagonal, is_large_factor

_WIDE = 256
_PANEL = 64


@dataclass(slots=True, eq=False)
class Cholesky:
    """The factor of a matrix whose trailing block may be diagonal, as that of one large factor is.

    That block is eliminated first, so it costs its size and not its cube.
    """

    lower: Floats
    """The factor of the leading block, after the elimination."""
    diagonal: Floats | None = None
    coupling: Floats | None = None
    """The rows of the trailing block against the leading columns, divided by `diagonal`."""

    def solve(self, right: Floats) -> Floats:
        """For a vector, or for each column of a matrix."""
        if self.diagonal is None or self.coupling is None:
            return self._solve_leading(right)
        head, tail = right[: len(self.lower)], right[len(self.lower) :]
        leading = self._solve_leading(head - self.coupling.T @ tail)
        return np.concatenate([leading, (tail.T / self.diagonal).T - self.coupling @ leading])

    def _solve_leading(self, right: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self.lower, right, lower=1)[0] if right.size else right
        return solution

    def inverse(self) -> Floats:
        root = self._inverse_root()
        if self.diagonal is None:
            return np.asarray(np.dot(root.T, root))
        inverse: Floats = np.dot(root.T, root.copy())
        trailing = np.arange(len(self.lower), len(inverse))
        inverse[trailing, trailing] += 1 / self.diagonal
        return inverse

    def inverse_operator(self) -> Floats:
        """`inverse`, but kept in parts if the trailing block is a large factor's."""
        if self.diagonal is None or not is_large_factor(len(self.diagonal), len(self.lower)):
            return self.inverse()
        return LowRankPlusDiagonal(self._inverse_root(), 1 / self.diagonal).as_array()

    def _inverse_root(self) -> Floats:
        root: Floats = lapack.dtrtri(self.lower, lower=1)[0] if self.lower.size else self.lower
        return root if self.coupling is None else np.hstack([root, -root @ self.coupling.T])

    def pivots(self) -> Floats:
        """What is left of each diagonal entry when its turn comes."""
        leading = np.square(self.lower.diagonal())
        return leading if self.diagonal is None else np.concatenate([leading, self.diagonal])

    def log_determinant(self) -> float:
        return float(np.log(self.pivots()).sum())


def cholesky(matrix: Floats) -> Cholesky | None:
    """None if the matrix is not positive definite."""
    size = len(matrix)
    if size >= _WIDE and isinstance(parts := cast(object, matrix), Arrowhead):
        return _eliminated(parts)
    if size < _WIDE or (split := _diagonal_start(matrix)) > size // 2:
        lower, failed = lapack.dpotrf(matrix, lower=1) if size else (matrix, 0)
        return None if failed else Cholesky(lower)
    return _eliminated(Arrowhead(matrix[:split, :split], matrix[split:, :split], matrix.diagonal()[split:].copy()))


def _eliminated(matrix: Arrowhead) -> Cholesky | None:
    if not (matrix.tail > 0).all():
        return None
    coupling = matrix.cross / matrix.tail[:, None]
    left = matrix.head - matrix.cross.T @ coupling
    lower, failed = lapack.dpotrf(left, lower=1) if left.size else (left, 0)
    return None if failed else Cholesky(lower, matrix.tail, coupling)


def _diagonal_start(matrix: Floats) -> int:
    """Where the trailing diagonal block starts, and at least 1."""
    start = max(1, int(np.flatnonzero(matrix[-1, :-1]).max(initial=0)) + 1)
    # One product shows whether anything lies off the diagonal, far sooner than a look at each entry.
    probe = 2 + np.sin(np.arange(len(matrix) - start))
    if np.array_equal(matrix[start:, start:] @ probe, matrix.diagonal()[start:] * probe):
        return start
    for row in range(len(matrix) - 2, 0, -1):
        if row < start:
            break
        if matrix[row, row + 1 :].any():
            return row + 1
    return start


def damped_cholesky(matrix: Floats) -> Cholesky:
    """The factor of the matrix or, if that is not positive definite, of a nearby one that is."""
    if (factor := cholesky(matrix)) is not None:
        return factor
    if not np.isfinite(matrix).all():
        raise FloatingPointError("The information matrix is not finite.")
    size = np.abs(matrix.diagonal())
    size = np.maximum(size, 1e-8 * size.max()) if size.max() > 1e-280 else np.ones_like(size)
    damping = 1e-13
    while (factor := cholesky(matrix + np.diag(2 * damping * size))) is None:
        damping *= 10
    return factor


def ordered_cholesky(matrix: Floats, least: Floats) -> tuple[Floats, Bools]:
    """The factor without pivoting, passing over each column whose pivot is no more than `least`, and those columns."""
    size = len(matrix)
    lower, skipped = np.zeros((size, size)), np.zeros(size, dtype=bool)
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        panel = matrix[start:, start:stop] - lower[start:, :start] @ lower[start:stop, :start].T
        for column in range(start, stop):
            left = panel[column - start :, column - start] - lower[column:, start:column] @ lower[column, start:column]
            skipped[column] = not left[0] > least[column]
            if not skipped[column]:
                lower[column:, column] = left / np.sqrt(left[0])
    return lower, skipped


def covariance_root(covariance: Floats) -> Floats:
    """Of a covariance that may be singular, with nan for a parameter on its boundary."""
    covariance = np.nan_to_num(covariance, posinf=0.0, neginf=0.0)
    errors = np.sqrt(covariance.diagonal())
    units = np.where(errors > 0, errors, 1.0)
    sizes, vectors = np.linalg.eigh(covariance / units / units[:, None])
    return np.asarray(errors[:, None] * vectors * np.sqrt(np.maximum(sizes, 0)))


def explained_covariance(covariance: Floats, marked: Bools) -> Floats:
    """The part of a covariance that would go if the marked variables were known."""
    own = np.flatnonzero(marked & (covariance.diagonal() > 0))
    if not own.size:
        return np.zeros(covariance.shape)
    return np.asarray(covariance[:, own] @ damped_cholesky(covariance[np.ix_(own, own)]).solve(covariance[own]))
