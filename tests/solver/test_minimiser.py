"""The Newton minimiser on problems whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from linkwise.estimation.newton import minimise
from linkwise.estimation.objective import Objective, Point, differenced_hessian, violated_bounds


class Function(Objective):
    exact_expected = True

    def __init__(self, loss, gradient, hessian, bounds=None):
        self.loss, self.gradient, self.hessian, self.bounds = loss, gradient, hessian, bounds
        self.is_constrained = bounds is not None

    def evaluate(self, params, curvature):
        return Point(float(self.loss(params)), -self.gradient(params), curvature and self.hessian(params))

    def violated(self, params):
        return self.bounds and violated_bounds(params, *self.bounds)


def least_squares(seed, bounds=None):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(12, 5)), 3 * rng.normal(size=12)
    return (
        x,
        y,
        Function(lambda b: np.sum((x @ b - y) ** 2) / 2, lambda b: x.T @ (x @ b - y), lambda b: x.T @ x, bounds),
    )


def test_a_quadratic_takes_one_step():
    x, y, objective = least_squares(0)
    found = minimise(objective, np.zeros(5))
    assert found.converged
    assert_allclose(found.path[1][0], np.linalg.lstsq(x, y)[0])


@pytest.mark.parametrize("start", [[-1.2, 1.0], [0.0, 3.0], [30.0, -20.0]])
def test_rosenbrocks_valley_is_followed_downhill(start):
    found = minimise(Function(optimize.rosen, optimize.rosen_der, optimize.rosen_hess), np.array(start))
    assert found.converged
    assert_allclose(found.params, 1, atol=1e-8)
    assert (np.diff([loss for _, loss in found.path]) <= 1e-15).all()


@pytest.mark.parametrize("seed", range(8))
def test_bounds_give_bounded_least_squares(seed):
    x, y, objective = least_squares(seed, (np.zeros(5), np.full(5, 0.7)))
    found = minimise(objective, np.full(5, 0.1))
    assert_allclose(found.params, optimize.lsq_linear(x, y, (0, 0.7), method="bvls").x, atol=1e-10)


def test_a_curved_equality_is_met_from_outside():
    target = np.array([3.0, -4.0, 12.0])
    objective = Function(lambda p: np.sum((p - target) ** 2) / 2, lambda p: p - target, lambda p: np.eye(3))
    found = minimise(objective, np.array([9.0, 1.0, 8.0]), equality=lambda p: (np.array([p @ p - 100]), 2 * p[None]))
    assert found.converged and found.feasible
    assert_allclose(found.params, 10 * target / 13, rtol=1e-7)


def test_a_loss_with_no_minimum_is_not_called_converged():
    found = minimise(Function(lambda p: -np.log(p[0]), lambda p: -1 / p, lambda p: np.diag(p**-2)), np.ones(1))
    assert not found.converged


def test_a_differenced_hessian_is_the_true_one():
    point = np.array([0.9, 0.7, 0.6])
    exact = optimize.rosen_hess(point)
    found = differenced_hessian(lambda stack: -optimize.rosen_der(stack.T).T, point, np.diag(exact.diagonal()))
    assert_allclose(found, exact, atol=1e-3)
