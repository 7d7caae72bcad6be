"""The columns that are not predictors: weights, frequencies, offsets and clusters."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame, column_from, paired
from linkwise.data.sources import Source
from linkwise.errors import DataError, FormulaError, OptionError, suggestion
from linkwise.formula.model import expand
from linkwise.formula.parser import parse
from linkwise.formula.tree import Chain, Constant, Group, Name, Node, Rewritten, Unary
from linkwise.terms.scope import Scope

_ONE_CLUSTER = (
    "Errors are clustered one way only: name one column (the coarser, if they nest), or a:b for the cells of two."
)


@dataclass(frozen=True, eq=False)
class Roles:
    """Each is an expression. An array that the user gave is in `given`, under a name such as "(weights)"."""

    weights: Node | None = None
    frequency: Node | None = None
    offset: Node | None = None
    exposure: Node | None = None
    cluster: Node | None = None
    given: dict[str, Column] = field(default_factory=dict)

    @staticmethod
    def read(source: Source, **arguments: Any) -> Roles:
        """From the arguments of a fitter, each a column's name, an expression, an array or None."""
        given: dict[str, Column] = {}
        nodes = {role: role_node(role, value, source, given) for role, value in arguments.items() if value is not None}
        if "cluster" in nodes:
            nodes["cluster"] = apart(grouping_node(nodes["cluster"], _ONE_CLUSTER))
        return Roles(**nodes, given=given)

    @property
    def numeric(self) -> list[Node]:
        return [node for node in (self.weights, self.frequency, self.offset, self.exposure) if node is not None]

    def counts(self, scope: Scope) -> Floats | None:
        """How many times each row counts when a transform learns: its frequency, or never if its weight is zero."""
        counts = None if self.frequency is None else scope.numbers(self.frequency)
        if self.weights is None:
            return counts
        return np.where(scope.numbers(self.weights) == 0, 0.0, 1.0 if counts is None else counts)


def role_node(role: str, value: Any, source: Source, given: dict[str, Column]) -> Node:
    """The expression for one such argument. An array is added to `given`."""
    if isinstance(value, str):
        try:
            node = None if value in source.names else parse(value)
        except FormulaError:
            node = Name(value, 0, value)
        if isinstance(node, Name) and node.name not in source.names:
            raise DataError(f"{role}='{value}' is not a column of the data. {suggestion(value, source.names)}")
        return node or Name(value, 0, value)
    if not isinstance(source, Frame):
        raise OptionError(f"With streamed or distributed data, {role}= must be the name of a column.")
    name = f"({role})"
    values = np.full(source.n_rows, value) if np.isscalar(value) else paired(value, f"{role}=", source.index)
    column = column_from(values, role, as_labels=role == "cluster")
    if (length := len(column.codes if isinstance(column, Factor) else column)) != source.n_rows:
        raise DataError(f"{role}= has {length} values, but the data have {source.n_rows} rows. Give one for each row.")
    given[name] = column
    return Name(name, 0, name)


def grouping_node(node: Node, remedy: str) -> Node:
    """One grouping, read as a formula reads it: a:b is the crossed label, and ids are never added or multiplied."""
    if isinstance(node, Group) or (isinstance(node, Unary) and node.operator == "~"):
        return grouping_node(node.children[0], remedy)
    if not isinstance(node, Chain) or not set(node.operators) <= {"+", "-", "*", "/", ":", "&", "|"}:
        return node
    if node.operators[0] != ":" or len(terms := expand(node).terms) != 1:
        raise node.error(f"{node.label} is not one grouping. {remedy} Put arithmetic inside I().")
    arguments, keywords = (*terms[0], Constant(node.source, node.position, ":")), (*[None] * len(terms[0]), "sep")
    return Rewritten(node.source, node.position, "interaction", arguments, keywords, node.label)


def apart(node: Node) -> Node:
    """The variable under another label, so that it can be a grouping here and stay a number as a predictor."""
    return Group(node.source, node.position, node)


def as_written(node: Node) -> Node:
    return node.inner if isinstance(node, Group) else node


def spoken(node: Node) -> str:
    """How a message names a variable."""
    node = as_written(node)
    if not isinstance(node, Name):
        return node.label
    return f"{node.name[1:-1]}=" if node.name.startswith("(") and node.name.endswith(")") else f"'{node.name}'"
