"""Learns the random terms of a model from its rows."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import linalg

from linkwise import limits
from linkwise.arrays import Floats, Ints, distinct
from linkwise.design.bars import Bar
from linkwise.design.layout import Layout
from linkwise.design.random import GroupingFactor, RandomTerm, cells_of
from linkwise.design.roles import as_written
from linkwise.design.rows import Rows
from linkwise.design.smooths.formula import SmoothCall
from linkwise.design.smooths.scan import WeightyRows
from linkwise.design.smooths.terms import By
from linkwise.design.tangents import Tangent
from linkwise.errors import DataError, FormulaError
from linkwise.formula.tree import Node

_CELLS = limits.Limit("combinations of a grouping factor's levels", 2**62, "Make one column that names each group.")


class RandomTerms:
    """Terms with the same grouping variables share one `GroupingFactor`, in any linear predictor."""

    def __init__(self, rows: WeightyRows) -> None:
        self._rows = rows
        self._factors: dict[frozenset[str], GroupingFactor] = {}

    def of_bar(self, bar: Bar) -> RandomTerm:
        nodes, label = bar.groups[::-1] if bar.is_nested else bar.groups, f"({bar.source.label})"
        factor, layout = self._factor(nodes, label), Layout(bar.effects, self._rows.sample)
        limits.RANDOM_COLUMNS.check(len(layout.names), label)
        names = tuple("Intercept" if name == "(Intercept)" else name for name in layout.names)
        term = partial(RandomTerm, label, factor, _names(nodes), names, bar.correlated, bar.effects.variables)
        expansion = layout.expansion().expanded()
        if not bar.effects.terms:
            return term(None, expansion)
        start = np.eye(len(expansion)) if bar.correlated else np.linalg.inv(expansion)
        columns = partial(_layout_columns, layout, start)
        triangle = self._rows.triangle(lambda rows: columns(rows).T) / math.sqrt(self._rows.n_observations)
        sizes = np.linalg.norm(triangle, axis=0)
        triangle = triangle if bar.correlated else np.diag(sizes)
        if len(triangle) < len(sizes) or not (np.abs(triangle.diagonal()) > 1e-9 * sizes).all():
            raise DataError(
                f"The columns of {label} are redundant: one is constant or is a combination of the others, so its "
                "variance cannot be estimated. Remove it."
            )
        whitening = start @ linalg.solve_triangular(triangle, np.diag(np.sign(triangle.diagonal())))
        to_reported = expansion @ whitening if bar.correlated else np.diag(1 / sizes)
        return term(partial(_layout_columns, layout, whitening), to_reported)

    def of_smooth(self, call: SmoothCall, label: str, by: By | None) -> RandomTerm:
        """For s(..., bs = "re"): the product of its numbers varies by the crossing of its factors."""
        nodes = tuple(node for node in call.covariates if node.label in self._rows.sample.levels)
        if not nodes:
            last = call.covariates[-1].label
            raise call.node.error(f"{call.label} has no factor to group by. Say which it is, as in factor({last}).")
        slopes = tuple(node for node in call.covariates if node not in nodes)
        # In mgcv the first factor's level changes fastest.
        factor, effects, unit = self._factor(nodes[::-1], label), None, 1.0
        if slopes or by:
            if not (unit := max(self._rows.each(partial(_largest, slopes, by)))):
                raise DataError(f"The slope of {label} is of a column that is zero in every row. Remove the term.")
            effects = partial(_product, slopes, by, unit)
        name, variables = ":".join(node.label for node in slopes) or "Intercept", (*slopes, *([by.node] if by else []))
        suffix, scale = label.removeprefix(call.label), np.array([[1 / unit]])
        return RandomTerm(label, factor, _names(nodes), (name,), False, variables, effects, scale, suffix=suffix)

    def _factor(self, nodes: tuple[Node, ...], label: str) -> GroupingFactor:
        if (key := frozenset(node.label for node in nodes)) not in self._factors:
            levels = tuple(self._rows.sample.levels[node.label] for node in nodes)
            _CELLS.check(math.prod(map(len, levels)))
            cells = distinct(np.concatenate(self._rows.each(partial(_cells, nodes))))[0]
            if len(cells) < 2:
                raise DataError(
                    f"The grouping factor '{':'.join(_names(nodes))}' has only one level, so there is no variation "
                    f"between groups to estimate. Remove {label}, or check the column."
                )
            self._factors[key] = GroupingFactor(nodes, levels, cells)
        return self._factors[key]


def refuse_repeats(terms: Sequence[RandomTerm]) -> None:
    seen = set()
    for term in terms:
        for name in term.names:
            if (key := (term.factor, name, term.suffix)) in seen:
                raise FormulaError(
                    f"The formula gives '{term.group}' a random {name} twice, the second time in {term.label}. "
                    f"Keep one: a slope alone is (0 + x | {term.group})."
                )
            seen.add(key)


def _names(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(as_written(node).label for node in nodes)


def _cells(nodes: Sequence[Node], rows: Rows, _: Floats | None) -> Ints:
    return distinct(cells_of(nodes, rows))[0]


def _layout_columns(layout: Layout, whitening: Floats, rows: Rows) -> Floats:
    return layout.block(rows).times(whitening.T)


def _product(slopes: Sequence[Node], by: By | None, unit: float, rows: Rows) -> Floats:
    nodes = [*slopes, *([by.node] if by and by.level is None else [])]
    constant = (by.values(rows) if by and by.level is not None else np.ones(rows.n_rows)) / unit
    if isinstance(rows, Tangent):
        return rows.product_of(nodes, constant)[None]
    return math.prod(map(rows.number, nodes), start=constant)[None]


def _largest(slopes: Sequence[Node], by: By | None, rows: Rows, _: Floats | None) -> float:
    return float(np.abs(_product(slopes, by, 1.0, rows)).max())
