"""Undoes a transformation of the response, such as log(y + 1), so that ratios are of the response itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linkwise.arrays import Floats
from linkwise.formula.tree import Call, Chain, Group, Node, Unary
from linkwise.inference.duals import Dual, applied, combined, evaluate

type Step = Callable[[Dual], Dual]

_INVERSES = frozendict(
    log="exp", log1p="expm1", logit="expit", qlogis="expit", qnorm="pnorm", asin="sin", asinh="sinh", atanh="tanh"
)
_OPPOSITES = frozendict({"+": "-", "-": "+", "*": "/", "/": "*"})


class Retransformation:
    """Arithmetic alone, as in I(y - 32), makes a response of its own, and is not undone."""

    def __init__(self, response: Node) -> None:
        self._steps: list[Step] = []
        self.applies = False
        node: Node | None = response
        while node is not None:
            node = self._peel(node)

    def __call__(self, means: Floats) -> tuple[Floats, Any]:
        """The responses, and their derivatives."""
        found = Dual(means, 1.0, 1)
        for step in self._steps if self.applies else ():
            found = step(found)
        return found.value, found.gradient

    def _peel(self, node: Node) -> Node | None:
        """Adds the inverse of the outermost operation, and gives its operand."""
        step: Step
        match node:
            case Group(inner=inner) | Call(function="I", arguments=(inner,)):
                return inner
            case Unary(operator="-", operand=inner):
                self._steps.append(lambda y: combined("-", Dual(0.0), y))
                return inner
            case Call(function=function, arguments=(inner,)) if function in _INVERSES:
                step = lambda y: applied(_INVERSES[function], y)  # noqa: E731
            case Call(function="log2" | "log10" | "log", arguments=(inner, *rest)) if not any(n.names for n in rest):
                base = evaluate(rest[0], {}) if rest else Dual(float(node.function[3:]))
                step = lambda y: combined("^", base, y)  # noqa: E731
            case Call(function="sqrt", arguments=(inner,)):
                step = lambda y: combined("*", y, y)  # noqa: E731
            case Chain(operators=("^",), operands=(inner, power)) if not power.names and evaluate(power, {}).value < 1:
                step = lambda y: combined("^", y, Dual(np.reciprocal(evaluate(power, {}).value)))  # noqa: E731
            case Chain() if set(node.operators) <= set(_OPPOSITES) and sum(bool(n.names) for n in node.operands) == 1:
                return self._peel_arithmetic(node)
            case _:
                return None
        self._steps.append(step)
        self.applies = True
        return inner

    def _peel_arithmetic(self, node: Chain) -> Node:
        *leading, last = node.operands
        operator = node.operators[-1]
        left = Chain(node.source, node.position, tuple(leading), node.operators[:-1]) if leading[1:] else leading[0]
        constant = evaluate(left if last.names else last, {})
        if last.names and operator in "-/":
            self._steps.append(lambda y: combined(operator, constant, y))
        else:
            self._steps.append(lambda y: combined(_OPPOSITES[operator], y, constant))
        return last if last.names else left
