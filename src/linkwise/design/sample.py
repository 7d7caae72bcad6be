"""Surveys the data once: learns the transforms, finds the complete rows, and fixes levels and centres."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.columns import Column, Factor
from linkwise.data.frame import Frame
from linkwise.data.levels import Tally, check_tallies, check_text_levels, tally_labels
from linkwise.data.sources import Source
from linkwise.data.stores import MemoryStore, Store, not_in_memory
from linkwise.data.tables import restored
from linkwise.design.identifiers import refuse_identifiers, refuse_many_levels
from linkwise.design.roles import Roles, spoken
from linkwise.design.rows import Rows, incomplete_rows
from linkwise.errors import DataError, listing, suggestion
from linkwise.formula.tree import Call, Name, Node
from linkwise.linalg.threads import blas_for
from linkwise.terms.scan import Scan
from linkwise.terms.scope import CONSTANTS, Learnt, Scope
from linkwise.terms.transforms import TRANSFORMS
from linkwise.terms.values import Columns, Value, merged_levels, missing_rows, used_levels


class Variables(NamedTuple):
    """What a model reads: `free` ones are what the data make them, and `factors` are labels even if numbers."""

    free: Sequence[Node] = ()
    factors: Sequence[Node] = ()


class _Survey(NamedTuple):
    n_rows: int
    n_complete: int
    levels: dict[str, tuple[tuple[str, ...], tuple[str, ...]]]
    """All the levels of each factor, and those in use."""
    suffixes: dict[str, tuple[str, ...]]
    gappy: list[str]
    tallies: dict[str, Tally]
    written: list[str]
    """The columns of numbers that are read as labels, since floats would lose something."""


@dataclass(eq=False)
class _Reader:
    """Turns a partition into its complete rows. It holds no data, so it can go to workers."""

    variables: Variables
    roles: Roles
    learnt: Learnt = field(default_factory=Learnt)
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def nodes(self) -> list[Node]:
        return [*self.variables.free, *self.variables.factors, *self.roles.numeric]

    def scope(self, frame: Frame) -> Scope:
        return Scope(frame, self.learnt, self.roles.given)

    def complete(self, scope: Scope) -> Rows:
        absent = incomplete_rows(scope, self.nodes)
        return Rows(scope, slice(0, scope.frame.n_rows) if absent is None else np.flatnonzero(~absent), self.levels)

    def on_scope[Result](self, task: Callable[[Scope], Result], frame: Frame) -> Result:
        with np.errstate(all="ignore"):
            return task(self.scope(frame))

    def on_rows[Result](self, task: Callable[[Rows], Result], frame: Frame) -> Result:
        return self.on_scope(lambda scope: task(self.complete(scope)), frame)

    def survey(self, rows: Rows, *, is_whole: bool) -> _Survey:
        scope, at = rows.scope, None if isinstance(rows.at, slice) else rows.at
        levels, suffixes, tallies = {}, {}, {}
        for node in self.variables.free:
            value = scope.variable(node)
            if isinstance(value, Factor):
                if value.kind == "text" and isinstance(node, Name):
                    if is_whole or len(value.levels) > limits.COEFFICIENTS.most:
                        check_text_levels(node.name, value, scope.frame.describe_row)
                    else:
                        tallies[node.name] = tally_labels(value, scope.frame.describe_row)
                levels[node.label] = value.levels, value.levels if value.kind == "logical" else used_levels(value, at)
                if not is_whole:
                    refuse_many_levels(node, len(levels[node.label][1]))
            elif isinstance(value, Columns):
                suffixes[node.label] = value.suffixes
            elif isinstance(node, Name) and node.name in self.learnt.kinds:
                scope.frame.refuse_codes(node.name)
        for node in self.variables.factors:
            levels[node.label] = (factor := scope.factor(node)).levels, used_levels(factor, at)
        gappy = [] if at is None else [spoken(node) for node in self.nodes if missing_rows(scope.variable(node)).any()]
        written = [name for name in self.learnt.labels if scope.frame.written.get(name)]
        return _Survey(scope.frame.n_rows, rows.n_rows, levels, suffixes, gappy, tallies, written)


class Sample:
    """The rows that a model is fitted to, wherever they are."""

    def __init__(self, source: Source, variables: Variables, roles: Roles) -> None:
        if roles.cluster is not None:
            variables = variables._replace(factors=[*variables.factors, roles.cluster])
        self.roles, self.variables = roles, variables
        self._reader = reader = _Reader(variables, roles)
        self.learnt, self.levels = reader.learnt, reader.levels
        nodes = reader.nodes
        self.columns = _columns(nodes, source, roles)
        self.source = source = source.narrowed(self.columns)
        if isinstance(source, Frame):
            refuse_identifiers(source, variables.free, self.columns)
        self._scope = reader.scope(source) if isinstance(source, Frame) else None
        self._rows: Rows | None = None
        self.learnt.kinds.update(source.kinds(self.columns))
        self.learnt.note_uses([*variables.free, *roles.numeric], variables.factors)
        for node in (*roles.numeric, *nodes):
            if not isinstance(node, Name):
                self.learn(node)
        if self._scope is not None:
            with blas_for(1, self._scope.frame.n_rows):
                self._rows = reader.complete(self._scope)
        surveys = self.each(partial(reader.survey, is_whole=self.in_memory))
        for name in dict.fromkeys(name for survey in surveys for name in survey.tallies):
            check_tallies(name, (survey.tallies.get(name, {}) for survey in surveys))
        self.learnt.kinds.update((name, "factor") for survey in surveys for name in survey.written)
        self.n_rows = sum(survey.n_complete for survey in surveys)
        self.n_dropped = sum(survey.n_rows for survey in surveys) - self.n_rows
        self.gappy = list(dict.fromkeys(name for survey in surveys for name in survey.gappy))
        """The variables that have missing values."""
        if not self.n_rows:
            cause = (
                f"Every row has a missing value in one of: {listing(self.gappy)}."
                if self.n_dropped
                else "The data have no rows."
            )
            raise DataError(f"{cause} A model needs complete rows.")
        self.suffixes = {label: suffixes for survey in surveys for label, suffixes in survey.suffixes.items()}
        """The column names of each variable that has several."""
        self.declared_levels: dict[str, tuple[str, ...]] = {}
        for label in dict.fromkeys(label for survey in surveys for label in survey.levels):
            parts = [survey.levels[label] for survey in surveys if label in survey.levels]
            self.levels[label] = self.declared_levels[label] = every = merged_levels(levels for levels, _ in parts)
            if all(len(used) < len(every) for _, used in parts):
                seen = {level for _, used in parts for level in used}
                self.levels[label] = tuple(level for level in every if level in seen)

    def learn(self, expression: Node) -> None:
        """Fixes the state of every transform in an expression, the inner ones first."""
        for call in expression.walk():
            if isinstance(call, Call) and call.function in TRANSFORMS and call.label not in self.learnt.transforms:
                if not call.arguments or call.keywords[0] not in (None, "x"):
                    raise call.error(f"The first argument of {call.function}() must be a column.")
                is_role = any(call in role.walk() for role in self.roles.numeric)
                scope = self._scope or Scope(Frame.of_columns({}, "polars"), self.learnt)
                visit = partial(self._visit, call, None if is_role else self.roles)
                scan = Scan(visit, self._scope is not None, scope.kind(call.arguments[0]))
                self.learnt.transforms[call.label] = scope.learn(call, scan)

    def shown(self, name: str, column: Column) -> Any:
        """Values of a column for a result table, as the dates or integers that the data held."""
        if isinstance(column, Factor):
            return column.codes == 1 if column.kind == "logical" else column
        is_stored = isinstance(self.source, Frame) and name in self.columns and self.source.holds_integers(name)
        return restored(column, self.learnt.kinds.get(name, "number"), is_stored or name in self.learnt.labels)

    def constant(self, expression: Node) -> Value:
        """The value of an expression that is the same for all rows, such as the k of a smooth."""
        self.learn(expression)
        return Scope(Frame.of_columns({}, "polars"), self.learnt).value(expression)

    def _visit(self, call: Call, roles: Roles | None, task: Callable[[Value, Floats | None], Any]) -> Iterable[Any]:
        node = call.arguments[0]

        def visit(scope: Scope) -> Any:
            return scope.explained(node, task, scope.subject(call), roles and roles.counts(scope))

        if isinstance(self.source, Frame):
            return [visit(self._scope or self._reader.scope(self.source))]
        columns = _columns([node, *(roles.numeric if roles else ())], self.source, self.roles)
        return self.source.map(partial(self._reader.on_scope, visit), columns)

    def each[Result](self, task: Callable[[Rows], Result]) -> list[Result]:
        """The task's result for the complete rows of each partition."""
        if isinstance(self.source, Frame):
            return [task(self.rows("This"))]
        return list(self.source.map(partial(self._reader.on_rows, task), self.columns))

    def keep[Item](self, build: Callable[[Rows], list[Item]]) -> Store[Item]:
        if isinstance(self.source, Frame):
            return MemoryStore(build(self.rows("This")))
        return self.source.keep(partial(self._reader.on_rows, build), self.columns)

    @property
    def reader(self) -> Callable[[Frame], Rows]:
        """Gives the complete rows of any partition. It holds no data, so it can go to workers."""
        return partial(self._reader.on_rows, lambda rows: rows)

    def rows(self, what: str) -> Rows:
        """All the complete rows, for `what`, which needs them in memory."""
        if self._rows is None:
            raise not_in_memory(what)
        return self._rows

    @property
    def in_memory(self) -> bool:
        return self._rows is not None


def _columns(nodes: Iterable[Node], source: Source, roles: Roles) -> list[str]:
    """The columns of the data that these variables read."""
    available = set(source.names)
    columns: dict[str, None] = {}
    for node in nodes:
        for name in node.names:
            if name.name in available:
                columns[name.name] = None
            elif name.name not in roles.given and name.name not in CONSTANTS:
                raise name.error(f"The data have no column '{name.name}'. {suggestion(name.name, source.names)}")
    return list(columns)
