"""The exact derivatives of a formula's expression in one column of the data (forward-mode differentiation).

A step, such as a comparison or floor(), has no slope on either side, so it is a constant here. At a corner the slope
is the mean of those on its two sides.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.times import SECONDS, Kind, converted
from linkwise.formula.tree import Call, Chain, Group, Name, Node, Unary
from linkwise.terms.maths import SECOND_DERIVATIVES, SMOOTH
from linkwise.terms.operators import ARITHMETIC
from linkwise.terms.scope import Scope
from linkwise.terms.units import common_kinds, result_kind
from linkwise.terms.values import Columns


class _Jet(NamedTuple):
    """A value and its first two derivatives. Those of a basis have a row for each column, and no second."""

    value: Any
    first: Any = 0.0
    second: Any = 0.0


def derivative(scope: Scope, node: Node, name: str, order: int = 1) -> Floats:
    """The first or second derivative of a variable in the column `name`, in the shape of its values."""
    with np.errstate(all="ignore"):
        jet = _jet(scope, node, name)
    return np.broadcast_to(jet[order], np.shape(jet.value)).T


def varies(scope: Scope, node: Node, name: str) -> bool:
    """Whether a variable moves with the column `name` other than in steps."""
    if not any(part.name == name for part in node.names) or not isinstance(scope.value(node), np.ndarray | Columns):
        return False
    if isinstance(node, Call) and node.function == "ifelse":
        return any(varies(scope, side, name) for side in _matched(node, "test", "yes", "no")[1:])
    is_step = (
        node.operators[-1] == "%/%" if isinstance(node, Chain) else isinstance(node, Call) and node.function in _STEPS
    )
    return isinstance(node, Name) or (not is_step and any(varies(scope, child, name) for child in node.children))


_STEPS = ("as.integer", "ceiling", "cut", "floor", "round", "sign", "trunc")


def times(*factors: Any) -> Any:
    """A product that is zero where any factor is, even if another is infinite."""
    with np.errstate(invalid="ignore"):
        return reduce(lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), factors)


def _jet(scope: Scope, node: Node, name: str) -> _Jet:
    found = scope.value(node)
    value = found.matrix.T if isinstance(found, Columns) else scope.numbers(node)
    if not varies(scope, node, name):
        return _Jet(value)

    def of(part: Node) -> _Jet:
        return _jet(scope, part, name)

    def chosen(part: Node) -> _Jet:
        """An argument of a function that chooses among them, in the unit of its result."""
        return _in_unit(of(part), scope.kind(part), common_kinds([scope.kind(part), scope.kind(node)])[0])

    transform: Any = scope.learnt.transforms.get(node.label)
    match node:
        case Name():
            return _Jet(value, 1.0)
        case Unary(operator="-", operand=inner):
            return _composed(value, of(inner), -1.0)
        case Group(inner=inner) | Unary(operand=inner) | Call(function="I" | "as.numeric", arguments=(inner,)):
            return of(inner)
        case Chain():
            jet, kind = of(node.operands[0]), scope.kind(node.operands[0])
            for operator, operand in node.rest:
                kinds = [kind, scope.kind(operand)]
                jet = _combined(operator, *map(_in_unit, (jet, of(operand)), kinds, common_kinds(kinds), strict=True))
                kind = result_kind(operator, *kinds)
            return jet
        case Call(function="as.Date" | "as.POSIXct", arguments=(inner,)):
            return _in_unit(of(inner), scope.kind(inner), scope.kind(node))
        case Call(function=function, arguments=(inner,)) if function in SMOOTH:
            return _applied(function, of(inner))
        case Call(function="log"):
            return _combined("/", *(_applied("log", of(part)) for part in _matched(node, "x", "base")))
        case Call(function="ifelse"):
            test, *sides = _matched(node, "test", "yes", "no")
            return _Jet(*(np.where(scope.numbers(test) != 0, *pair) for pair in zip(*map(chosen, sides), strict=True)))
        case Call(function="pmax" | "pmin" | "cbind"):
            parts = list(map(chosen, node.arguments))
            values, *slopes = (np.array([np.broadcast_to(p[at], value.shape[-1:]) for p in parts]) for at in range(3))
            if node.function == "cbind":
                return _Jet(value, *(slope.reshape(value.shape) for slope in slopes))
            chosen = values == (values.max(axis=0) if node.function == "pmax" else values.min(axis=0))
            shares = chosen / chosen.sum(axis=0)
            return _Jet(value, *(times(shares, slope).sum(axis=0) for slope in slopes))
        case Call(function="scale"):
            return _composed(value, of(node.arguments[0]), 1 / transform.spread)
        case Call(function="bs" | "ns" | "poly" | "polym"):
            x = of(node.arguments[0])
            slopes = transform.slopes(x.value, np.broadcast_to(x.first, x.value.shape))
            return _Jet(value, np.reshape(slopes, value.shape), np.nan)
    raise node.error(f"The slope of {node.label} is not known. Compute it as a column of the data.")


def _in_unit(jet: _Jet, found: Kind, wanted: Kind) -> _Jet:
    ratio = SECONDS[found] / SECONDS[wanted] if found in SECONDS else 1.0
    return _Jet(converted(jet.value, found, wanted), ratio * jet.first, ratio * jet.second)


def _composed(value: Any, inner: _Jet, first: Any, second: Any = 0.0) -> _Jet:
    """The chain rule, given the outer function's value and derivatives."""
    return _Jet(value, times(first, inner.first), times(second, inner.first**2) + times(first, inner.second))


def _applied(function: str, x: _Jet) -> _Jet:
    value, first = SMOOTH[function]
    return _composed(value(x.value), x, first(x.value), SECOND_DERIVATIVES[function](x.value))


def _combined(operator: str, a: _Jet, b: _Jet) -> _Jet:
    value = ARITHMETIC[operator](a.value, b.value)
    match operator:
        case "+" | "-" | "%%":
            sign = {"+": 1.0, "-": -1.0, "%%": -(a.value // b.value)}[operator]
            return _Jet(value, a.first + times(sign, b.first), a.second + times(sign, b.second))
        case "*":
            second = times(a.second, b.value) + 2 * times(a.first, b.first) + times(a.value, b.second)
            return _Jet(value, times(a.first, b.value) + times(a.value, b.first), second)
        case "/":
            first = (a.first - times(value, b.first)) / b.value
            return _Jet(value, first, (a.second - 2 * times(first, b.first) - times(value, b.second)) / b.value)
        case "^" if np.any(b.first) or np.any(b.second):
            return _composed(value, _combined("*", b, _applied("log", a)), value, value)
        case "^":
            p = b.value
            return _composed(value, a, times(p, a.value ** (p - 1)), times(p * (p - 1), a.value ** (p - 2)))
    return _Jet(value)


def _matched(call: Call, *names: str) -> list[Node]:
    """The arguments in this order. As in R, a keyword may be the start of a name."""
    rest = iter(call.positional)
    given = {name: node for name in names for key, node in call.named.items() if name.startswith(key.lower())}
    return [given.get(name) or next(rest) for name in names]
