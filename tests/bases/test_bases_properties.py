"""What must hold of every basis, whatever mgcv does."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline, CubicSpline

from linkwise.errors import DataError, FormulaError, LimitError, MethodError
from linkwise.terms.bases import BASES, CovariateSummary, Spec, finish, learn, learn_tensor
from linkwise.terms.bases.lanczos import dominant_eigenvectors

X = np.random.default_rng(1).gamma(3.0, size=200)
XZ = np.random.default_rng(2).normal(size=(200, 2))
every_basis = pytest.mark.parametrize("bs", BASES)


def finished(x, select=False, **options):
    raw = learn(Spec("s(x)", **options), CovariateSummary.of(x))
    return finish(raw, raw.basis.summary(x), select=select)


def tensor(x, centred=None, select=False, **options):
    raw = learn_tensor(
        [Spec("te(x,z)", **options)] * x.shape[1], [CovariateSummary.of(column) for column in x.T], centred
    )
    return finish(raw, raw.basis.summary(x), select=select)


def leverages(smooth, x):
    design = smooth.basis.matrix(x)
    penalised = design.T @ design + 0.1 * sum(penalty.matrix for penalty in smooth.penalties)
    return np.sum(design * np.linalg.solve(penalised, design.T).T, axis=1)


@every_basis
@pytest.mark.parametrize(("unit", "origin"), [(1e-8, 0), (86400e3, 1.7e12), (1e30, 0), (0.1, 7.3)])
@pytest.mark.parametrize("x", [X, np.floor(4 * X).clip(3, 20)], ids=["scattered", "evenly spaced"])
def test_units_and_origin_do_not_matter(bs, unit, origin, x):
    def fitted(values):
        # Left to itself, a cycle of whole numbers is one step longer than their range.
        ends = {"knots": np.array([values.min(), values.max()])} if bs == "cc" else {}
        return leverages(finished(values, bs=bs, **ends), values)

    np.testing.assert_allclose(fitted(origin + unit * x), fitted(x), rtol=1e-8)


@every_basis
def test_each_margin_has_units_of_its_own(bs):
    moved = XZ * [1e-8, 1e9] + [0, 1.7e12]
    np.testing.assert_allclose(leverages(tensor(moved, bs=bs), moved), leverages(tensor(XZ, bs=bs), XZ), rtol=1e-8)


@every_basis
@pytest.mark.parametrize("order", [1, 2])
def test_derivative_matches_differences(bs, order):
    basis = finished(X, bs=bs).basis
    at, step = np.linspace(-3, 16, 41), 1e-6
    slope = (basis.derivative(at + step, order - 1) - basis.derivative(at - step, order - 1)) / (2 * step)
    np.testing.assert_allclose(basis.derivative(at, order), slope, atol=1e-7)


@pytest.mark.parametrize(("bs", "ends"), [("cr", "natural"), ("cc", "periodic")])
def test_cubic_splines_equal_scipy(bs, ends):
    knots = np.array([0, 1, 1.5, 4, 9, 20.0])
    basis = learn(Spec("s(x)", bs, 6, knots=knots), CovariateSummary.of(X)).basis
    values = np.eye(basis.size)[np.arange(6) % basis.size]
    np.testing.assert_allclose(basis.matrix(X), CubicSpline(knots, values, bc_type=ends)(X), atol=1e-12)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_p_splines_equal_scipy(degree):
    knots = np.concatenate([np.arange(-degree, 1), [1, 2.5, 6], 20 + np.arange(degree + 1)])
    basis = learn(Spec("s(x)", "ps", degree + 4, (degree - 1, 1), knots), CovariateSummary.of(X)).basis
    np.testing.assert_allclose(basis.matrix(X), BSpline.design_matrix(X, knots, degree).toarray(), atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from(list(BASES)), st.integers(0, 1000), st.sampled_from([50, 9000]), st.integers(1, 6))
def test_chunks_and_distinct_values_summarise_the_whole_matrix(bs, seed, rows, digits):
    x = np.random.default_rng(seed).normal(size=rows).round(digits)
    chunks = np.split(x, [0, rows // 2])
    sample = CovariateSummary.merged([CovariateSummary.of(chunk) for chunk in chunks])
    basis = learn(Spec("s(x)", bs), sample).basis
    matrix = basis.matrix(x)
    first, second, third = (basis.summary(chunk) for chunk in chunks)
    for summary in (first + second + third, basis.summary(sample.points, sample.counts)):
        np.testing.assert_allclose(summary.column_sums, matrix.sum(axis=0), atol=1e-8)
        assert summary.largest_row_norm == pytest.approx(np.abs(matrix).sum(axis=1).max(), rel=1e-13)


def test_distinct_rows_merge():
    x = XZ.round()
    merged, whole = (
        CovariateSummary.merged([CovariateSummary.of(x[:70]), CovariateSummary.of(x[70:])]),
        CovariateSummary.of(x),
    )
    np.testing.assert_array_equal(merged.points, whole.points)
    np.testing.assert_array_equal(merged.counts, whole.counts)


@every_basis
@pytest.mark.parametrize("select", [False, True])
def test_stated_ranks_are_true(bs, select):
    for smooth in (finished(X, select, bs=bs), tensor(XZ, None, select, bs=bs), tensor(XZ, [True] * 2, select, bs=bs)):
        matrices = [penalty.matrix for penalty in smooth.penalties]
        assert [penalty.rank for penalty in smooth.penalties] == list(np.linalg.matrix_rank(matrices, rtol=1e-11))
        assert smooth.null_dimension == smooth.basis.size - np.linalg.matrix_rank(sum(matrices), rtol=1e-11)


@pytest.mark.parametrize(("make", "x"), [(finished, X), (finished, XZ), (tensor, XZ)])
def test_finished_smooths_are_centred_small_and_picklable(make, x):
    smooth = make(x)
    stored = pickle.dumps(smooth)
    assert len(stored) < 100_000
    np.testing.assert_array_equal(pickle.loads(stored).basis.matrix(x), smooth.basis.matrix(x))
    np.testing.assert_allclose(smooth.basis.matrix(x).sum(axis=0), 0, atol=1e-9)
    assert smooth.basis.matrix(x[:0]).shape == (0, smooth.basis.size)


@pytest.mark.parametrize("decay", [0.7, 0.999], ids=["fast", "slow"])
def test_lanczos_finds_repeated_and_negative_eigenvalues(decay):
    values = np.concatenate([[5, 5, -5, -5], decay ** np.arange(146)])
    found = dominant_eigenvectors(lambda rows: rows * values, 150, 7, width=2)
    np.testing.assert_allclose(found * values @ found.T, np.diag([5, 5, 1, decay, decay**2, -5, -5]), atol=1e-9)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (X[:7], {}, DataError, "only 7 distinct values. Set k=7"),
        (X[:7], {"bs": "cr"}, DataError, "only 7 distinct values"),
        (X[:7], {"bs": "cc"}, DataError, "only 7 distinct values"),
        (X[:2], {}, DataError, "linear term or a factor"),
        (np.ones(9), {"bs": "ps"}, DataError, "linear term or a factor"),
        (X, {"k": 10**9}, LimitError, "basis functions"),
        (X, {"m": (500,)}, LimitError, "degree"),
        (X, {"bs": "ps", "k": 3}, FormulaError, "Set k=4"),
        (X, {"bs": "ps", "m": (-1,)}, FormulaError, "0 or more"),
        (X, {"bs": "crr"}, FormulaError, "Did you mean 'cr'"),
        (XZ, {"bs": "cr"}, FormulaError, "takes one covariate"),
        (np.column_stack([X, 2 * X]), {}, DataError, "collinear"),
        (np.column_stack([X, 0 * X]), {}, DataError, "collinear"),
        (X, {"knots": np.arange(4.0)}, FormulaError, "4 distinct knots"),
        (XZ, {"knots": np.arange(40.0)}, FormulaError, "each of its covariates"),
        (X, {"bs": "cr", "knots": np.arange(4.0)}, FormulaError, "Give k knots"),
        (X, {"bs": "cr", "k": 3, "knots": np.array([1, 1, 2.0])}, FormulaError, "all different"),
        (X, {"bs": "cc", "knots": np.array([1, 2.0])}, DataError, "Widen the knots"),
        (X, {"bs": "ps", "knots": np.array([1, 2.0])}, DataError, "Widen the knots"),
        (X, {"bs": "ps", "knots": np.arange(4.0)}, FormulaError, "give 14"),
    ],
)
def test_mistakes_name_the_term_and_the_remedy(x, options, error, message):
    with pytest.raises(error, match=message) as raised:
        finished(x, **options)
    assert "s(x)" in str(raised.value)


def test_tensor_refusals():
    with pytest.raises(LimitError, match=r"te\(x,z\)"):
        tensor(XZ, k=50)
    with pytest.raises(MethodError, match="one covariate"):
        tensor(XZ).basis.derivative(XZ)
