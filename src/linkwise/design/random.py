"""The random-effect terms of a formula, in lme4's syntax (Bates et al. 2015, section 2.1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.design.design import Design
from linkwise.design.layout import Layout
from linkwise.design.roles import apart
from linkwise.design.rows import Rows
from linkwise.design.sample import Variables
from linkwise.design.tangents import Tangent
from linkwise.errors import DataError
from linkwise.formula.model import Formula, expand, term_label
from linkwise.formula.tree import Chain, Node


class Bar(NamedTuple):
    """Effects that vary by one grouping factor, which is the interaction of `groups`."""

    source: Chain
    effects: Formula
    groups: tuple[Node, ...]
    name: str
    correlated: bool


def read_bars(formula: Formula) -> list[Bar]:
    """One for each grouping factor of each (effects | groups), so two for (1 | a/b)."""
    bars = [bar for source in formula.bars for bar in _bars_of(source)]
    numeric = {node.label for part in (formula, *(bar.effects for bar in bars)) for node in part.variables}
    return [bar._replace(groups=tuple(apart(n) if n.label in numeric else n for n in bar.groups)) for bar in bars]


def _bars_of(source: Chain) -> Iterator[Bar]:
    if len(source.operands) != 2:
        raise source.error("A random effect has one bar, as in (1 + x | group).")
    left, right = source.operands
    effects, groups = expand(left), expand(right)
    for part in (effects, groups):
        if special := (*part.bars, *part.smooths, *part.offsets):
            raise special[0].error("A random effect cannot hold a smooth, an offset or another random effect.")
    if not (effects.intercept or effects.terms):
        raise left.error("This random effect has nothing that varies. Write (1 | group) or (0 + x | group).")
    if not groups.terms:
        raise right.error("The right of the bar must name a grouping column, as in (1 | group).")
    is_nested = isinstance(right, Chain) and "/" in right.operators
    for term in groups.terms:
        nodes = term[::-1] if is_nested else term
        yield Bar(source, effects, nodes, term_label(nodes), source.operators[0] == "|")


def bar_variables(bars: Sequence[Bar]) -> Variables:
    free = {node.label: node for bar in bars for node in bar.effects.variables}
    factors = {node.label: node for bar in bars for node in bar.groups}
    return Variables(list(free.values()), list(factors.values()))


class GroupingFactor:
    """The combinations of some variables' levels that occur in the rows that carry weight."""

    def __init__(self, bar: Bar, rows: Rows) -> None:
        self.name, self.nodes = bar.name, bar.groups
        self._levels = [rows.levels[node.label] for node in self.nodes]
        self._keys: list[Ints] = []
        codes = np.zeros(rows.n_rows, dtype=np.intp)
        for node, levels in zip(self.nodes, self._levels, strict=True):
            keys, codes = distinct(codes * len(levels) + rows.codes(node))
            self._keys.append(keys)
        self.codes, self.size = codes, len(self._keys[-1])
        if self.size < 2:
            raise DataError(
                f"The grouping factor '{self.name}' has only one level, so there is no variation between groups "
                f"to estimate. Remove ({bar.source.label}), or check the column."
            )

    def lookup(self, rows: Rows) -> Ints:
        """Each row's level, or -1 for one that the fit has not seen."""
        codes = np.zeros(rows.n_rows, dtype=np.intp)
        for node, levels, keys in zip(self.nodes, self._levels, self._keys, strict=True):
            own = rows.known_codes(node)
            wanted = np.where((own < 0) | (codes < 0), -1, codes * len(levels) + own)
            places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            codes = np.where(keys[places] == wanted, places, -1)
        return codes

    def partition(self, rows: Rows) -> Ints:
        """Numbers the groups of new rows from zero, whether or not the fit has seen them."""
        codes = np.zeros(rows.n_rows, dtype=np.intp)
        for node in self.nodes:
            factor = rows.scope.factor(node)
            codes = distinct(codes * (len(factor.levels) + 1) + factor.codes[rows.at] + 1)[1]
        return codes

    def labels(self) -> list[str]:
        places, parts = np.arange(self.size), []
        for levels, keys in zip(self._levels[::-1], self._keys[::-1], strict=True):
            places, own = np.divmod(keys[places], len(levels))
            parts.append([levels[code] for code in own])
        return [":".join(labels) for labels in zip(*parts[::-1], strict=True)]


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct values of some non-negative integers, and each one's place among them."""
    if not 0 < keys.max(initial=0) <= 16 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(keys.max() + 1, dtype=bool)
    seen[keys] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1).take(keys)


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Its working columns have unit size, and are orthogonal if its effects may be correlated.

    So the units and the origin of a slope's variable play no part in the fit.
    """

    bar: Bar
    factor: GroupingFactor
    layout: Layout
    whitening: Floats
    """From the layout's columns to the working ones."""
    to_reported: Floats
    """The effects of R's columns are this times the working ones."""

    @staticmethod
    def learn(bar: Bar, factor: GroupingFactor, design: Design, rows: Rows) -> RandomTerm:
        layout = Layout(bar.effects, design.sample)
        limits.RANDOM_COLUMNS.check(len(layout.names), f"({bar.source.label})")
        expansion = layout.expansion()
        if not bar.effects.terms:
            return RandomTerm(bar, factor, layout, expansion, expansion)
        start = np.eye(len(expansion)) if bar.correlated else np.linalg.inv(expansion)
        counts = rows.optional(design.sample.roles.frequency)
        columns = layout.block(rows).expanded() @ start
        columns *= np.sqrt((1.0 if counts is None else counts[:, None]) / design.n_observations)
        sizes = np.linalg.norm(columns, axis=0)
        triangle = np.asarray(np.linalg.qr(columns, mode="r") if bar.correlated else np.diag(sizes))
        if len(triangle) < len(sizes) or not (np.abs(triangle.diagonal()) > 1e-9 * sizes).all():
            raise DataError(
                f"The columns of ({bar.source.label}) are redundant: one is constant or is a combination of the "
                "others, so its variance cannot be estimated. Remove it."
            )
        whitening = start @ linalg.solve_triangular(triangle, np.diag(np.sign(triangle.diagonal())))
        return RandomTerm(
            bar, factor, layout, whitening, expansion @ whitening if bar.correlated else np.diag(1 / sizes)
        )

    @property
    def names(self) -> list[str]:
        return ["Intercept" if name == "(Intercept)" else name for name in self.layout.names]

    @property
    def width(self) -> int:
        return len(self.whitening)

    @property
    def is_intercept(self) -> bool:
        return not self.bar.effects.terms

    def columns(self, rows: Rows) -> Floats:
        """The working columns, one in each row of the result."""
        if self.is_intercept and not isinstance(rows, Tangent):
            return np.ones((1, rows.n_rows))
        return self.layout.block(rows).times(self.whitening.T)


def random_terms(bars: Sequence[Bar], design: Design) -> list[RandomTerm]:
    """Terms with the same grouping variables share one `GroupingFactor`."""
    rows = design.weighty_rows("A mixed model")
    factors: dict[frozenset[str], GroupingFactor] = {}
    terms: list[RandomTerm] = []
    for bar in bars:
        if (key := frozenset(node.label for node in bar.groups)) not in factors:
            factors[key] = GroupingFactor(bar, rows)
        term = RandomTerm.learn(bar, factors[key], design, rows)
        taken = {name for other in terms if other.factor is term.factor for name in other.names}
        if twice := [name for name in term.names if name in taken]:
            raise bar.source.error(
                f"Two terms give '{bar.name}' a random {twice[0]}. Keep one: a slope alone is (0 + x | {bar.name})."
            )
        terms.append(term)
    return terms
