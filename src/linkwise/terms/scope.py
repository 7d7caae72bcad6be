"""Evaluates the tree of an expression against the columns of a frame."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame, Kind
from linkwise.data.levels import explain_not_numeric
from linkwise.errors import DataError, FormulaError, suggestion
from linkwise.formula.model import SMOOTH_FUNCTIONS
from linkwise.formula.tree import Call, Chain, Constant, Group, Name, Node, Unary
from linkwise.terms.functions import FUNCTIONS
from linkwise.terms.operators import NotNumbers, negate, numbers, operate
from linkwise.terms.scan import Scan
from linkwise.terms.transforms import TRANSFORMS, Statistic, Transform
from linkwise.terms.values import Columns, Unsuitable, Value, as_factor

CONSTANTS: frozendict[str, Value] = frozendict({"pi": math.pi, "T": True, "F": False})
"""Names that have a meaning unless a column takes them."""
_HABITS = frozendict(
    {
        "C": "For a factor write factor(x).",
        "Q": "Put an odd name in backticks.",
        "center": "Write scale(x, scale = FALSE).",
        "cr": "For a natural cubic spline write ns(x, df).",
        "ln": "The natural logarithm is log(x).",
        "ordered": "Write factor(x, levels = c(...)), or poly(as.numeric(x), 2) for trends along its levels.",
        "standardize": "Write scale(x).",
    }
)
"""What users of other formula languages may be looking for."""


@dataclass
class Learnt:
    """What the training data fixed, so that new data are read the same way."""

    kinds: dict[str, Kind] = field(default_factory=dict)
    transforms: dict[str, Transform] = field(default_factory=dict)


class Scope:
    """A frame's values for any expression, each computed once. `given` columns stand in front of the frame's."""

    def __init__(self, frame: Frame, learnt: Learnt, given: Mapping[str, Column] | None = None) -> None:
        self.frame, self.learnt, self.given = frame, learnt, given or {}
        self._values: dict[str, Value] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Scope, (self.frame, self.learnt, self.given)

    def value(self, node: Node) -> Value:
        if (label := node.label) not in self._values:
            self._values[label] = (
                self._column(node.name) if isinstance(node, Name) else self.explained(node, self._evaluate, node)
            )
        return self._values[label]

    def variable(self, node: Node) -> Floats | Factor | Columns:
        """A value with one entry for each row."""
        value = self.value(node)
        if isinstance(value, (np.ndarray, Factor, Columns)):
            return value
        return np.full(self.frame.n_rows, self.explained(node, numbers, value))

    def numbers(self, node: Node) -> Floats:
        if isinstance(value := self._values.get(node.label), np.ndarray):
            return value
        value = self.variable(node)
        return value if isinstance(value, np.ndarray) else np.asarray(self.explained(node, numbers, value))

    def factor(self, node: Node) -> Factor:
        value = self.variable(node)
        if isinstance(value, Factor):
            return value
        if not isinstance(known := self._values.get(key := f"factor({node.label})"), Factor):
            known = self._values[key] = self.explained(node, as_factor, value)
        return known

    def explained[Result](self, node: Node, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls the function, and turns its complaint into an error that names the place."""
        try:
            return function(*arguments)
        except NotNumbers as problem:
            culprit = next((part for part in node.walk() if self._values.get(part.label) is problem.factor), node)
            name = culprit.name if isinstance(culprit, Name) else culprit.label
            reason = explain_not_numeric(name, problem.factor, self.frame.describe_row)
            raise DataError(f"{node.label} needs numbers. {reason}") from None
        except Unsuitable as problem:
            raise node.error(f"In {node.label}, {problem}.".replace("?.", "?")) from None

    def learn(self, call: Call, scan: Scan) -> Transform:
        """The transform of `call`, whose first argument `scan` runs over."""
        function = TRANSFORMS[call.function]
        positional, named = self._arguments(call, function, skip=1)
        if any(isinstance(value, np.ndarray | Factor | Columns) for value in (*positional, *named.values())):
            raise call.error(f"{call.function}() takes one column, and then only constants.")
        return self.explained(call, lambda: function(scan, *positional, **named))

    def _column(self, name: str) -> Value:
        if name in self.given:
            return self.given[name]
        if name in CONSTANTS and name not in self.learnt.kinds:
            return CONSTANTS[name]
        return self.frame.column_as(name, self.learnt.kinds.get(name, "number"))

    def _evaluate(self, node: Node) -> Value:
        match node:
            case Constant(value=value):
                return value
            case Group(inner=inner):
                return self.value(inner)
            case Unary(operator=operator, operand=operand):
                return negate(operator, self.value(operand))
            case Chain():
                result = self.value(node.operands[0])
                for operator, operand in node.rest:
                    result = operate(operator, result, self.value(operand))
                return result
        assert isinstance(node, Call)
        if (transform := self.learnt.transforms.get(node.label)) is not None:
            return transform.value if isinstance(transform, Statistic) else transform(self.variable(node.arguments[0]))
        if (function := FUNCTIONS.get(node.function)) is None:
            raise _unknown_function(node)
        positional, named = self._arguments(node, function)
        result = function(*positional, **named)
        if node.function == "cbind" and isinstance(result, Columns):
            return Columns(result.matrix, _bound_names(node))
        return result

    def _arguments(
        self, call: Call, function: Callable[..., Any], skip: int = 0
    ) -> tuple[list[Value], dict[str, Value]]:
        """Matches arguments as R does: by name or the start of one, and then the rest in order."""
        signature = _signature(function)
        names = [name for name, parameter in signature.parameters.items() if parameter.kind != parameter.VAR_POSITIONAL]
        named = {}
        for keyword, node in list(zip(call.keywords, call.arguments, strict=True))[skip:]:
            if keyword and call.function not in ("c", "cbind"):
                spelt = keyword.lower().replace(".", "_")
                matches = [spelt] if spelt in names else [name for name in names if name.startswith(spelt)]
                if len(matches) != 1 or matches[0] in names[:skip]:
                    raise node.error(f"{call.function}() has no argument '{keyword}'. {suggestion(keyword, names)}")
                if matches[0] in named:
                    raise node.error(f"The argument '{keyword}' is given twice.")
                named[matches[0]] = self.value(node)
        unnamed = [key is None or call.function in ("c", "cbind") for key in call.keywords]
        positional = [
            self.value(node) for node, bare in zip(call.arguments[skip:], unnamed[skip:], strict=True) if bare
        ]
        free = [name for name in names[skip:] if name not in named]
        if named and len(names) == len(signature.parameters) and len(positional) <= len(free):
            positional, named = [], dict(zip(free, positional, strict=False)) | named
        try:
            signature.bind(*[None] * skip, *positional, **named)
        except TypeError as problem:
            raise call.error(f"The arguments of {call.label} do not fit: {problem}.") from None
        return positional, named


def _unknown_function(call: Call) -> FormulaError:
    name = call.function
    if name == "offset" or name in SMOOTH_FUNCTIONS:
        return call.error(f"{name}() must be a term by itself.")
    hint = _HABITS.get(name) or suggestion(name.rpartition("np.")[2], sorted({*FUNCTIONS, *TRANSFORMS, "offset"}))
    return call.error(f"There is no function '{name}'. {hint}")


def _bound_names(call: Call) -> tuple[str, ...]:
    """R names a column of cbind() after its keyword or its variable, or else not at all."""
    pairs = zip(call.keywords, call.arguments, strict=True)
    names = tuple(keyword or (node.name if isinstance(node, Name) else "") for keyword, node in pairs)
    return names if any(names) else tuple(str(at + 1) for at in range(len(names)))


@cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)
