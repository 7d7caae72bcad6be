"""Some rows of a frame, as the numbers and level codes that terms are built from."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.columns import Factor
from linkwise.design.roles import spoken
from linkwise.errors import DataError, listing
from linkwise.formula.tree import Constant, Node
from linkwise.terms.scope import Scope
from linkwise.terms.values import Columns, level_lookup, missing_rows


class Rows:
    """The rows `at` of a scope. `levels` are those of the fit, by the label of each factor."""

    def __init__(self, scope: Scope, at: Ints | slice, levels: Mapping[str, tuple[str, ...]]) -> None:
        self.scope, self.at, self.levels = scope, at, levels
        self.n_rows = at.stop - at.start if isinstance(at, slice) else len(at)
        self._lookups: dict[str, Ints] = {}

    @property
    def positions(self) -> Ints:
        """Where these rows are in the frame."""
        return np.arange(self.at.start, self.at.stop) if isinstance(self.at, slice) else self.at

    def part(self, start: int, stop: int) -> Rows:
        at = self.at
        stop = min(stop, self.n_rows)
        rows = Rows(
            self.scope,
            slice(at.start + start, at.start + stop) if isinstance(at, slice) else at[start:stop],
            self.levels,
        )
        rows._lookups = self._lookups
        return rows

    def number(self, node: Node, column: int | None = None) -> Floats:
        """A numeric variable, or one column of a variable that has several. Not to be written to."""
        if column is None:
            return self.scope.numbers(node)[self.at]
        value = self.scope.value(node)
        assert isinstance(value, Columns)
        return value.matrix[self.at, column]

    def optional(self, node: Node | None) -> Floats | None:
        return None if node is None else self.number(node)

    def known_codes(self, node: Node) -> Ints:
        """Each row's place among the levels of the fit, or -1 for a level that the fit has not seen."""
        factor, levels = self.scope.factor(node), self.levels[node.label]
        if factor.levels is levels or factor.levels == levels:
            return factor.codes[self.at]
        if node.label not in self._lookups:
            self._lookups[node.label] = level_lookup(factor.levels, levels)
        return self._lookups[node.label].take(factor.codes[self.at])

    def codes(self, node: Node) -> Ints:
        codes = self.known_codes(node)
        if codes.size and codes.min() < 0:
            factor, row = self.scope.factor(node), int(self.positions[codes.argmin()])
            raise DataError(
                f"{spoken(node)} is '{factor.levels[factor.codes[row]]}' in {self.scope.frame.describe_row(row)}, "
                f"a level that the model was not fitted to. Use one of: {listing(self.levels[node.label])}."
            )
        return codes

    def refuse(self, bad: Bools, node: Node, values: Floats, remedy: str) -> None:
        """Raises for the first row that is marked `bad`."""
        if bad.any():
            at = int(bad.argmax())
            place = self.scope.frame.describe_row(int(self.positions[at]))
            raise DataError(f"{spoken(node)} is {values[at]:.10g} in {place}. {remedy}")


def incomplete_rows(scope: Scope, nodes: Iterable[Node]) -> Bools | None:
    """The rows with a missing value in any of these variables, or None if there are none.

    An infinite value is refused, and so is a value that an expression lost, like the log of a negative number.
    """
    suspects = []
    for node in nodes:
        value = scope.variable(node)
        if isinstance(value, Factor):
            if value.codes.min(initial=0) < 0:
                suspects.append(node)
        # A sum is finite only if all of its terms are, and a dot product is the quickest sum.
        elif not math.isfinite(value.dot(value) if isinstance(value, np.ndarray) else value.matrix.sum()):
            suspects.append(node)
    if not suspects:
        return None
    absent = np.zeros(scope.frame.n_rows, dtype=bool)
    for node in suspects:
        gaps = missing_rows(scope.variable(node))
        if not any(isinstance(part, Constant) and part.label == "NA" for part in node.walk()):
            explained = np.zeros_like(gaps)
            for name in node.names:
                if name.name in scope.frame.names or name.name in scope.given:
                    explained |= missing_rows(scope.value(name))
            gaps = gaps & explained
        absent |= gaps
    for node in suspects:
        _refuse_unusable(scope, node, ~absent)
    return absent if absent.any() else None


def _refuse_unusable(scope: Scope, node: Node, kept: Bools) -> None:
    value = scope.variable(node)
    if isinstance(value, Factor):
        bad = kept & (value.codes < 0)
    else:
        bad = kept & ~(np.isfinite(value) if isinstance(value, np.ndarray) else np.isfinite(value.matrix).all(axis=1))
    if not bad.any():
        return
    row = int(bad.argmax())
    inputs = {
        name.name: scope.value(name) for name in node.names if name is not node and name.name in scope.frame.names
    }
    causes = [f"{name} is {column[row]:.10g}" for name, column in inputs.items() if isinstance(column, np.ndarray)]
    where = f", where {' and '.join(causes)}" if causes else ""
    shown = f"infinite ({value[row]})" if isinstance(value, np.ndarray) and np.isinf(value[row]) else "undefined"
    raise DataError(
        f"{spoken(node)} is {shown} in {scope.frame.describe_row(row)}{where}. "
        f"Correct or remove that row{', or change the expression' if causes else ''}."
    )
