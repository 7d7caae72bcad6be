"""The tree of an R expression, and its spelling as R prints it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from linkwise.errors import FormulaError, printable

_SYNTACTIC = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
_UNSPACED = {"^", ":", "/", "%%", "%/%"}


@dataclass(frozen=True, eq=False)
class Node:
    source: str = field(repr=False)
    position: int = field(repr=False)

    @cached_property
    def label(self) -> str:
        """R's spelling, which names the columns and identifies the variable."""
        return self._spell()

    def _spell(self) -> str:
        raise NotImplementedError

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def walk(self) -> Iterator[Node]:
        """Every node, the inner ones first."""
        for child in self.children:
            yield from child.walk()
        yield self

    @cached_property
    def names(self) -> tuple[Name, ...]:
        return tuple(node for node in self.walk() if isinstance(node, Name))

    @cached_property
    def depth(self) -> int:
        return max((child.depth + 1 for child in self.children), default=0)

    def error(self, message: str) -> FormulaError:
        return error_at(self.source, self.position, message)


class LongInteger(float):
    """A whole number in a formula that has more digits than a float holds."""

    digits: str

    @staticmethod
    def of(digits: str) -> LongInteger:
        number = LongInteger(digits)
        number.digits = digits
        return number


@dataclass(frozen=True, eq=False)
class Constant(Node):
    value: float | str | bool | None

    def _spell(self) -> str:
        if self.value is None:
            return "NULL"
        if isinstance(self.value, bool):
            return str(self.value).upper()
        if isinstance(self.value, str):
            return '"' + self.value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return self.value.digits if isinstance(self.value, LongInteger) else _spell_number(self.value)


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str

    def _spell(self) -> str:
        return self.name if _SYNTACTIC.fullmatch(self.name) else f"`{self.name}`"


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str | None, ...]
    """The name given to each argument, if any."""

    def _spell(self) -> str:
        parts = (
            f"{key} = {node.label}" if key else node.label
            for key, node in zip(self.keywords, self.arguments, strict=True)
        )
        return f"{self.function}({', '.join(parts)})"

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    @property
    def positional(self) -> tuple[Node, ...]:
        return tuple(node for key, node in zip(self.keywords, self.arguments, strict=True) if not key)

    @property
    def named(self) -> dict[str, Node]:
        return {key: node for key, node in zip(self.keywords, self.arguments, strict=True) if key}


@dataclass(frozen=True, eq=False)
class Rewritten(Call):
    """A call that keeps the name of the one that the user wrote."""

    spelling: str

    def _spell(self) -> str:
        return self.spelling


@dataclass(frozen=True, eq=False)
class Group(Node):
    inner: Node

    def _spell(self) -> str:
        return f"({self.inner.label})"

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.inner,)


@dataclass(frozen=True, eq=False)
class Unary(Node):
    operator: str
    operand: Node

    def _spell(self) -> str:
        return self.operator + self.operand.label

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands joined from the left by operators of one precedence. It is flat, so a long sum is not a deep tree."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    def _spell(self) -> str:
        joints = (operator if operator in _UNSPACED else f" {operator} " for operator in self.operators)
        return self.operands[0].label + "".join(
            j + node.label for j, node in zip(joints, self.operands[1:], strict=True)
        )

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    @property
    def rest(self) -> Iterator[tuple[str, Node]]:
        return zip(self.operators, self.operands[1:], strict=True)


def error_at(source: str, position: int, message: str) -> FormulaError:
    """An error that shows the text around a place, with a caret under it."""
    start = max(0, position - 60)
    shown = re.sub(r"\s", " ", source[start : position + 40])
    return FormulaError(f"{message}\n  {shown}\n  {' ' * len(printable(shown[: position - start]))}^")


def _spell_number(value: float) -> str:
    """R takes the shorter of the fixed and the scientific spelling."""
    if value != value or value == float("inf"):
        return "NA" if value != value else "Inf"
    digits, _, exponent = f"{value:.14e}".partition("e")
    digits = digits.rstrip("0").rstrip(".")
    scientific = f"{digits}e{exponent}"
    fixed = f"{value:.{max(0, len(digits.replace('.', '')) - 1 - int(exponent))}f}"
    return fixed if len(fixed) <= len(scientific) else scientific
