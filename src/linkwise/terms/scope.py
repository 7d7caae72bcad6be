"""Evaluates the tree of an expression against the columns of a frame."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame, Kind
from linkwise.data.levels import explain_not_numeric
from linkwise.data.times import SECONDS
from linkwise.errors import DataError, FormulaError, suggestion
from linkwise.formula.model import SMOOTH_FUNCTIONS
from linkwise.formula.tree import Call, Chain, Constant, Group, Name, Node, Unary
from linkwise.terms.functions import FUNCTIONS, LABELLING
from linkwise.terms.operators import COMPARING, NotNumbers, negate, numbers, operate
from linkwise.terms.scan import Scan
from linkwise.terms.transforms import TRANSFORMS, Statistic, Transform
from linkwise.terms.units import CONVERTING, MIXING, as_labels, as_moment, in_common_unit, in_unit, kind_of, result_kind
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
    labels: set[str] = field(default_factory=set)
    """The columns that are used as labels and never as numbers."""
    exact: set[str] = field(default_factory=set)
    """The columns that are labels or are compared, so that their last digit matters."""

    def note_uses(self, numeric: Iterable[Node], factors: Iterable[Node]) -> None:
        uses = {use for node in numeric for use in _uses(node, "number")}
        uses |= {use for node in factors for use in _uses(node, "label")}
        self.labels = {name for name, use in uses if use == "label" and (name, "number") not in uses}
        self.exact = {name for name, use in uses if use != "number"}


def _uses(node: Node, use: str) -> Iterator[tuple[str, str]]:
    """Each column of an expression, and whether it is a "number" there, a "label", or "compared"."""
    if isinstance(node, Name):
        yield node.name, use
        return
    function = node.function if isinstance(node, Call) else ""
    if function in LABELLING:
        use = "label"
    elif function == "is.na" or (isinstance(node, Chain) and node.operators[0] in COMPARING):
        use = "compared"
    elif function != "I" and not isinstance(node, Group):
        yield from ((name.name, "compared") for name in node.names if function == "cut" or use != "number")
        use = "number"
    for child in node.children:
        yield from _uses(child, use)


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
            known = self._values[key] = self.explained(node, as_factor, value, self.kind(node))
        return known

    def kind(self, node: Node) -> Kind:
        return kind_of(node, self.learnt.kinds)

    def subject(self, call: Call) -> Floats | Factor | Columns:
        """The column that a transform is applied to."""
        return (self.factor if call.function in LABELLING else self.variable)(call.arguments[0])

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
        column = self.frame.column_as(name, self.learnt.kinds.get(name, "number"))
        if name in self.learnt.exact and isinstance(column, np.ndarray):
            return (name in self.learnt.labels and self.frame.labels(name)) or self.frame.decimals(name, column)
        return column

    def _chain(self, node: Chain) -> Value:
        result, kind = self._operand(node.operands[0], node.operators[0]), self.kind(node.operands[0])
        for operator, operand in node.rest:
            other = self.kind(operand)
            pair = in_common_unit([result, self._operand(operand, operator)], [kind, other], operator)
            result, kind = operate(operator, *pair), result_kind(operator, kind, other)
        return result

    def _operand(self, node: Node, operator: str) -> Value:
        """A column is compared as it was written, so that id == 202401150000000001 picks one id."""
        value = self.value(node)
        if (
            operator in COMPARING
            and isinstance(node, Name)
            and isinstance(value, np.ndarray)
            and node.name not in self.given
        ):
            return self.frame.labels(node.name) or value
        return value

    def _evaluate(self, node: Node) -> Value:
        match node:
            case Constant(value=value):
                return value
            case Group(inner=inner):
                return self.value(inner)
            case Unary(operator=operator, operand=operand):
                return negate(operator, self.value(operand))
            case Chain():
                return self._chain(node)
        assert isinstance(node, Call)
        if (transform := self.learnt.transforms.get(node.label)) is not None:
            return transform.value if isinstance(transform, Statistic) else transform(self.subject(node))
        if (function := FUNCTIONS.get(node.function)) is None:
            raise _unknown_function(node)
        positional, named = self._arguments(node, function)
        result = function(*positional, **named)
        if node.function in CONVERTING:
            return as_moment(node.function, result, self.kind(node.arguments[0]))
        if node.function == "cbind" and isinstance(result, Columns):
            return Columns(result.matrix, _bound_names(node))
        return result

    def _argument_values(self, call: Call, skip: int) -> list[Value]:
        """Dates and durations are put in one unit, or become labels, as the function needs."""
        nodes = call.arguments[skip:]
        values, kinds = list(map(self.value, nodes)), list(map(self.kind, nodes))
        if not any(kind in SECONDS for kind in kinds):
            return values
        if call.function in LABELLING:
            return list(map(as_labels, values, kinds, strict=True))
        if skip:
            return [in_unit(*pair, self.kind(call.arguments[0])) for pair in zip(values, kinds, strict=True)]
        return list(in_common_unit(values, kinds, call.function)) if call.function in MIXING else values

    def _arguments(
        self, call: Call, function: Callable[..., Any], skip: int = 0
    ) -> tuple[list[Value], dict[str, Value]]:
        """Matches arguments as R does: by name or the start of one, and then the rest in order."""
        signature = _signature(function)
        names = [name for name, parameter in signature.parameters.items() if parameter.kind != parameter.VAR_POSITIONAL]
        named, values = {}, self._argument_values(call, skip)
        for keyword, node, value in zip(call.keywords[skip:], call.arguments[skip:], values, strict=True):
            if keyword and call.function not in ("c", "cbind"):
                spelt = keyword.lower().replace(".", "_")
                matches = [spelt] if spelt in names else [name for name in names if name.startswith(spelt)]
                if len(matches) != 1 or matches[0] in names[:skip]:
                    raise node.error(f"{call.function}() has no argument '{keyword}'. {suggestion(keyword, names)}")
                if matches[0] in named:
                    raise node.error(f"The argument '{keyword}' is given twice.")
                named[matches[0]] = value
        unnamed = [key is None or call.function in ("c", "cbind") for key in call.keywords]
        positional = [value for value, bare in zip(values, unnamed[skip:], strict=True) if bare]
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
