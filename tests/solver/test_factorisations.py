"""Each factorisation against NumPy on the whole matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from linkwise.estimation.mixed.block_cholesky import BlockCholesky
from linkwise.estimation.mixed.structure import Factor, Grouping, Structure
from linkwise.linalg.cholesky import cholesky, covariance_root, damped_cholesky, ordered_cholesky

ROWS = np.arange(120)
LAYOUTS = {
    "one factor": [ROWS // 5],
    "nested": [ROWS // 3, ROWS // 12, ROWS // 60],
    "crossed": [ROWS // 4, ROWS % 7, ROWS % 5],
    "nested and crossed": [ROWS // 3, ROWS // 12, ROWS % 7],
}


@pytest.mark.parametrize("levels", [0, 3, 400])
def test_cholesky_with_and_without_a_diagonal_block(levels):
    rng = np.random.default_rng(levels)
    x = np.column_stack([rng.normal(size=(900, 6)), np.equal.outer(np.arange(900) % max(levels, 1), range(levels))])
    matrix, right = x.T @ x, rng.normal(size=(6 + levels, 2))
    factor = cholesky(matrix)
    assert (factor.diagonal is not None) == (levels == 400)
    assert_allclose(factor.solve(right), np.linalg.solve(matrix, right), atol=1e-12)
    assert_allclose(factor.inverse(), np.linalg.inv(matrix), atol=1e-12)
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1])


def test_an_indefinite_matrix_is_refused_or_damped():
    matrix = np.array([[1.0, 2.0], [2.0, 1.0]])
    assert cholesky(matrix) is None
    assert (np.linalg.eigvalsh(damped_cholesky(matrix).inverse()) > 0).all()


def test_the_later_of_two_equal_columns_is_passed_over():
    x = np.random.default_rng(0).normal(size=(200, 70))
    x[:, 66] = x[:, 2] - x[:, 65]
    lower, skipped = ordered_cholesky(x.T @ x, np.full(70, 1e-8))
    assert np.flatnonzero(skipped).tolist() == [66]
    assert_allclose(lower[~skipped] @ lower[~skipped].T, x[:, ~skipped].T @ x[:, ~skipped], atol=1e-9)


def test_the_root_of_a_singular_covariance_keeps_every_scale():
    half = np.random.default_rng(0).normal(size=(4, 3)) * [[1e-12], [1.0], [1e9], [0.0]]
    root = covariance_root(half @ half.T)
    assert_allclose(root @ root.T, half @ half.T, rtol=1e-10)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_block_cholesky(layout, width):
    rng, groups = np.random.default_rng(1), LAYOUTS[layout]
    factors = [Factor(Grouping(codes, codes.max() + 1), rng.normal(size=(width, 120))) for codes in groups]
    weights, roots = rng.uniform(0.5, 2, 120), [np.tril(rng.normal(size=(width, width))) for _ in groups]
    structure = Structure(factors)
    found = BlockCholesky(structure, structure.products(weights), roots)

    z = np.hstack([np.eye(one.rows.size)[one.rows.codes] * own[:, None] for one in factors for own in one.columns])
    root = block_diag(*(np.kron(own, np.eye(one.rows.size)) for own, one in zip(roots, factors, strict=True)))
    hessian = root.T @ (z.T * weights) @ z @ root + np.eye(structure.size)
    covariance, right = root @ np.linalg.solve(hessian, root.T), rng.normal(size=(3, structure.size))
    assert found.log_determinant == pytest.approx(np.linalg.slogdet(hessian)[1])
    assert_allclose(found.solve(right), np.linalg.solve(hessian, right.T).T, atol=1e-10)
    assert_allclose(found.covariance_times(right), right @ covariance, atol=1e-10)
    assert_allclose(structure.row_quadratic(found.covariance(found.inverse)), (z @ covariance * z).sum(axis=1))
    assert_allclose(
        (found.draws(rng, 20_000) @ right.T).var(axis=0), (right @ covariance * right).sum(axis=1), rtol=0.05
    )
