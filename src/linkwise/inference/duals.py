"""Evaluates an expression's tree together with its exact gradient (forward-mode differentiation)."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from linkwise.errors import suggestion
from linkwise.formula.tree import Call, Chain, Constant, Group, Name, Node, Unary
from linkwise.terms.maths import SMOOTH


class Dual(NamedTuple):
    """`degree` is 0 for a constant, 1 for a linear function of the inputs, and 2 for any other."""

    value: Any
    gradient: Any = 0.0
    degree: int = 0


def evaluate(node: Node, inputs: Mapping[Node, Dual]) -> Dual:
    """`inputs` stand in for those nodes of the tree."""
    if node in inputs:
        return inputs[node]
    match node:
        case Constant(value=float(value)):
            return Dual(np.float64(value))
        case Name(name="pi"):
            return Dual(np.float64(math.pi))
        case Group(inner=inner) | Unary(operator="+", operand=inner) | Call(function="I", arguments=(inner,)):
            return evaluate(inner, inputs)
        case Unary(operator="-", operand=operand):
            return combined("-", Dual(0.0), evaluate(operand, inputs))
        case Chain() if set(node.operators) <= set("+-*/^"):
            result = evaluate(node.operands[0], inputs)
            for operator, operand in node.rest:
                result = combined(operator, result, evaluate(operand, inputs))
            return result
        case Call(function="log", arguments=(argument, base)):
            return combined("/", applied("log", evaluate(argument, inputs)), applied("log", evaluate(base, inputs)))
        case Call(function=function, arguments=(argument,)) if function in SMOOTH:
            return applied(function, evaluate(argument, inputs))
        case Call(function=function):
            hint = "It takes one argument." if function in SMOOTH else suggestion(function, SMOOTH)
            raise node.error(f"{node.label} is not a coefficient, or a smooth function that can be used here. {hint}")
    raise node.error(
        f"{node.label} is not a smooth function of the coefficients. "
        "Use numbers, + - * / ^ and functions such as exp()."
    )


def applied(function: str, argument: Dual) -> Dual:
    value, derivative = SMOOTH[function]
    if not argument.degree:
        return Dual(value(argument.value))
    return Dual(value(argument.value), derivative(argument.value) * argument.gradient, 2)


def combined(operator: str, left: Dual, right: Dual) -> Dual:
    (a, da, first), (b, db, second) = left, right
    if operator == "+":
        return Dual(a + b, da + db, max(first, second))
    if operator == "-":
        return Dual(a - b, da - db, max(first, second))
    if operator == "*":
        return Dual(a * b, (da * b if first else 0.0) + (a * db if second else 0.0), min(first + second, 2))
    if operator == "/":
        return Dual(a / b, (da - a / b * db) / b if second else da / b, 2 if second else first)
    gradient = (b * a ** (b - 1) * da if first else 0.0) + (a**b * np.log(a) * db if second else 0.0)
    return Dual(a**b, gradient, 2 if first or second else 0)
