"""The columns that are not predictors: weights, frequencies, offsets and clusters."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame, column_from
from linkwise.data.sources import Source
from linkwise.errors import DataError, FormulaError, OptionError, suggestion
from linkwise.formula.parser import parse
from linkwise.formula.tree import Name, Node
from linkwise.terms.scope import Scope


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
    column = column_from(np.full(source.n_rows, value) if np.isscalar(value) else _aligned(value, source), role)
    if (length := len(column.codes if isinstance(column, Factor) else column)) != source.n_rows:
        raise DataError(f"{role}= has {length} values, but the data have {source.n_rows} rows. Give one for each row.")
    given[name] = column if isinstance(column, Factor) else column.copy()
    return Name(name, 0, name)


def _aligned(values: Any, frame: Frame) -> Any:
    """A pandas Series that has each of the frame's row labels is matched by label, as pandas would match it."""
    if not (frame.is_native and frame.library == "pandas" and hasattr(values, "reindex")):
        return values
    labels = frame.source.index
    if values.index.equals(labels) or not values.index.is_unique or not labels.isin(values.index).all():
        return values
    return values.reindex(labels)


def spoken(node: Node) -> str:
    """How a message names a variable."""
    if not isinstance(node, Name):
        return node.label
    return f"{node.name[1:-1]}=" if node.name.startswith("(") and node.name.endswith(")") else f"'{node.name}'"
