"""One linear predictor: its terms, and the recipe for its columns. It holds no rows."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.design.conditioning import Reduction
from linkwise.design.coordinates import Coordinates
from linkwise.design.layout import Layout
from linkwise.design.random import RandomTerm
from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import PenalisedTerm
from linkwise.design.tangents import Tangent
from linkwise.formula.model import Formula
from linkwise.formula.tree import Node
from linkwise.linalg.block import Block, Slot


class Encoded(NamedTuple):
    """Some rows in the solver's columns."""

    x: Block
    offset: Floats | None
    estimable: Bools | None


@dataclass(frozen=True, eq=False)
class Predictor:
    name: str
    formula: Formula
    layout: Layout
    reduction: Reduction
    offsets: tuple[Node, ...] = ()
    exposure: Node | None = None
    penalised: tuple[PenalisedTerm, ...] = ()
    """Its smooths, and the random terms among them. All are in the layout unless those are eliminated."""
    random: tuple[RandomTerm, ...] = ()

    @property
    def prefix(self) -> str:
        return prefix_of(self.name)

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def rank(self) -> int:
        return len(self.layout.names) - len(self.reduction.aliased)

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.layout, self.reduction)

    @property
    def offset_nodes(self) -> list[Node]:
        return [*self.offsets, *([] if self.exposure is None else [self.exposure])]

    def variables(self, without: Container[str] = ()) -> list[Node]:
        """What its terms read, groups and offsets aside. `without` holds the labels of terms to leave out."""
        smooths = [term for term in self.penalised if not term.is_coded]
        terms: list[PenalisedTerm | RandomTerm] = [*smooths, *self.random]
        return [*self.formula.variables, *(n for term in terms if term.label not in without for n in term.variables)]

    def offset(self, rows: Rows, zero_exposure: Bools | bool = False) -> Floats | None:
        """`zero_exposure` marks the rows that may have none."""
        parts = [rows.number(node) for node in self.offsets]
        if self.exposure is not None:
            exposure = rows.number(self.exposure)
            remedy = "An exposure is logged, so it must be above zero. Correct or remove that row."
            rows.refuse(np.where(zero_exposure, exposure < 0, exposure <= 0), self.exposure, exposure, remedy)
            parts.append(np.log(exposure))
        if parts and isinstance(rows, Tangent):
            logged = [] if self.exposure is None else [rows.slope(self.exposure) / exposure]
            return rows.moved(np.sum(parts, axis=0), np.sum([*map(rows.slope, self.offsets), *logged], axis=0))
        return sum(parts[1:], parts[0]) if parts else None

    def unprefixed[Value](self, by_label: Mapping[str, Value]) -> dict[str, Value]:
        """By the labels that the layout has."""
        return {label.removeprefix(self.prefix): value for label, value in by_label.items()}

    def encode(self, rows: Rows, built: Mapping[str, Floats | Slot]) -> Encoded:
        """`built` stands in for the columns of some penalised terms, by label."""
        block = self.layout.block(rows, self.unprefixed(built))
        estimable = self.reduction.estimable(block) if self.reduction.aliased.size else None
        return Encoded(self.reduction.block(block), self.offset(rows, zero_exposure=True), estimable)


def prefix_of(predictor: str) -> str:
    """What the names of its coefficients, smooths and variances start with."""
    return "" if predictor == "mean" else f"{predictor}_"
