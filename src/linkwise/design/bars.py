"""Reads the random terms of a formula, in lme4's syntax (Bates et al. 2015, section 2.1)."""

from collections.abc import Iterator
from typing import NamedTuple

from linkwise.formula.model import Formula, expand
from linkwise.formula.tree import Chain, Node


class Bar(NamedTuple):
    """Effects that vary by one grouping factor, which is the interaction of `groups`."""

    source: Chain
    effects: Formula
    groups: tuple[Node, ...]
    correlated: bool
    is_nested: bool
    """Whether it comes from a/b, whose inner factor lme4 calls b:a."""


def read_bars(formula: Formula) -> list[Bar]:
    """One for each grouping factor of each (effects | groups), so two for (1 | a/b)."""
    return [bar for source in formula.bars for bar in _bars_of(source)]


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
        yield Bar(source, effects, term, source.operators[0] == "|", is_nested)
