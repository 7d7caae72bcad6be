"""The derivatives of expressions, against differences of their values."""

import numpy as np
import pytest

import linkwise as lw
from linkwise.data.frame import as_frame
from linkwise.terms.derivatives import derivative
from linkwise.terms.maths import SMOOTH
from linkwise.terms.scope import Scope

RNG = np.random.default_rng(0)
DATA = {"x": RNG.uniform(0.2, 0.8, 40), "z": RNG.uniform(1, 2, 40), "y": RNG.normal(size=40)}
SCALARS = [
    *(f"{name}(x * z + 1)" if name == "acosh" else f"{name}(x^2)" for name in SMOOTH),
    *("I(-x / (z + x))", "I(z^x)", "I(x^x)", "I((x - 1)^3)", "I((7 * x) %% z)", "I(x + x %/% 0.3)", "scale(log(x))"),
    *("log(base = z + x, x)", "ifelse(no = x^2, x > 0.5, z * x)", "pmax(x^2, 0.3, z / 5)", "pmin(x, 0.5)"),
    *("sqrt(pmax(x - 0.5, 0))", "I((x > 0.5) * x)", "I(x - mean(x))", "as.numeric(x)", "floor(5 * x)", "z"),
]
BASES = [
    *("poly(x, 4)", "poly(log(x), 1)", "poly(x, 3, raw = TRUE)", "poly(x, z, degree = 2)", "cbind(x, z, x^2)"),
    *("bs(sqrt(x), 5)", "bs(x, knots = 0.5, degree = 1)", "ns(x, 3, Boundary.knots = c(0.3, 0.7))", "ns(x, 1)"),
]


@pytest.mark.parametrize(("text", "order"), [*((t, 1) for t in SCALARS + BASES), *((t, 2) for t in SCALARS)])
def test_a_derivative_is_the_limit_of_differences(text, order):
    spec = lw.glm(f"y ~ {text}", DATA)._model.spec
    (node,), step = spec.mean.formula.variables, 1e-6
    here, above, below = (Scope(as_frame(DATA | {"x": DATA["x"] + shift}), spec.learnt) for shift in (0, step, -step))

    def lower(scope):
        return derivative(scope, node, "x") if order == 2 else getattr(value := scope.value(node), "matrix", value)

    expected = (lower(above) - lower(below)) / (2 * step)
    assert derivative(here, node, "x", order) == pytest.approx(expected, rel=1e-6, abs=1e-7)
