"""Rows for which a design gives the derivatives of its columns in one column of the data."""

import math
from collections.abc import Sequence

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.design.rows import Rows
from linkwise.errors import MethodError
from linkwise.formula.tree import Name, Node
lazy from linkwise.terms.derivatives import derivative, times


class Tangent(Rows):
    """Each column of a design, and its offset, becomes `keep` times itself plus `step` times its slope in `name`."""

    def __init__(self, rows: Rows, name: str, keep: float, step: float) -> None:
        super().__init__(rows.scope, rows.at, rows.levels)
        self.name, self.keep, self.step = name, keep, step
        self._slopes: dict[str, Floats] = {}

    def slope(self, node: Node, column: int | None = None) -> Floats:
        """The derivative of `number`."""
        if node.label not in self._slopes:
            self._slopes[node.label] = derivative(self.scope, node, self.name)[self.at]
        return self._slopes[node.label] if column is None else self._slopes[node.label][:, column]

    def product(self, values: Sequence[Floats], slopes: Sequence[Floats]) -> Floats:
        """The derivative of a product."""
        terms = (times(slope, *values[:at], *values[at + 1 :]) for at, slope in enumerate(slopes))
        return np.asarray(sum(terms, np.zeros(self.n_rows)))

    def product_of(self, nodes: Sequence[Node], constant: Numbers = 1.0) -> Floats:
        """The product of some variables and a constant, moved."""
        values = list(map(self.number, nodes))
        slopes = self.product(values, list(map(self.slope, nodes)))
        return self.moved(math.prod(values, start=np.ones(self.n_rows)), slopes) * constant

    def moved(self, values: Floats | float, slopes: Floats) -> Floats:
        if not (finite := np.isfinite(slopes).reshape(self.n_rows, -1).all(axis=1)).all():
            value = self.number(Name(self.name, 0, self.name))[finite.argmin()]
            raise MethodError(
                f"The slope is infinite where {self.name} is {value:.10g}. "
                f"Ask for it elsewhere with at={{'{self.name}': ...}}, or compare two values with contrasts()."
            )
        return (values if self.keep else 0.0) + self.step * slopes
