"""Factors whose levels occur only in some combinations, such as sites within regions."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.columns import Column
from linkwise.design.responses import ResponseReader
from linkwise.design.rows import Rows
from linkwise.formula.tree import Node
from linkwise.inference.grids import Grid, column_of, counts_of, places_in, size_of, taken


class Nest(NamedTuple):
    """`places` has a row for each combination in the data, and a column for each of the `keys`."""

    keys: dict[str, Column]
    depths: Ints
    """How many factors each is nested in."""
    places: Ints
    counts: Floats

    def _codes(self, columns: Mapping[str, Column]) -> tuple[list[int], Ints]:
        given = {at: places_in(columns[key], own) for at, (key, own) in enumerate(self.keys.items()) if key in columns}
        return list(given), np.array(list(given.values()), dtype=np.intp).T

    def holds(self, cells: Mapping[str, Column]) -> Bools | bool:
        """Which cells exist. One with an unknown level is kept, for the design to refuse by name."""
        given, codes = self._codes(cells)
        seen = set(map(tuple, self.places[:, given].tolist()))
        return np.array([tuple(row) in seen or -1 in row for row in codes.tolist()]) if given else True

    def within(self, cell: Mapping[str, Column], as_in_data: bool) -> tuple[dict[str, Column], Floats]:
        """The combinations in a cell. Unless weighted as in the data, each level shares equally in its parent."""
        given, codes = self._codes(cell)
        kept = ((self.places[:, given] == codes) | (codes < 0)).all(axis=1)
        places, weights = self.places[kept], np.ones(kept.sum())
        parent = np.zeros(len(places), dtype=np.intp)
        for depth in np.unique(self.depths):
            _, firsts, child = np.unique(places[:, self.depths <= depth], True, True, axis=0)
            weights, parent = weights / np.bincount(parent[firsts])[parent], child
        columns = {key: taken(levels, own) for (key, levels), own in zip(self.keys.items(), places.T, strict=True)}
        return columns, self.counts[kept] if as_in_data else weights


def nests_of(grid: Grid, keys: Sequence[str]) -> list[Nest]:
    """A factor is nested in another if it determines it in the data, or if no term has it without the other."""
    asked = [key for key in keys if key in grid.groups]
    if asked:
        grid = Grid(grid.model, [*keys, *grid.groups])
    levels = {key: grid.variables[key].typical for key in (*keys, *(grid.groups if asked else ()))}
    levels = {key: column for key, column in levels.items() if size_of(column) > 1}
    pairs = list(permutations(levels, 2))
    shared = [{a, b} for a, b in pairs if a in grid.steps and b in grid.steps and grid.reads(a) & grid.reads(b)]
    if not pairs or not (asked or shared or any(d.reduction.aliased.size for d in grid.model.spec.predictors)):
        return []
    design, at = grid.model.frame, {key: place for place, key in enumerate(levels)}
    found = design.sample.each(partial(_combinations, design.spec.reader, [(grid.node(k), levels[k]) for k in levels]))
    places, counts = _distinct(*map(np.concatenate, zip(*found, strict=True)))

    def is_nested(child: str, parent: str) -> bool:
        if child not in keys or (child not in asked and parent not in keys):
            return False
        size, other = size_of(levels[child]), size_of(levels[parent])
        if (seen := len(np.unique(places[:, at[child]] * other + places[:, at[parent]]))) == size * other:
            return False
        terms = [read for read in grid.terms if grid.reads(parent) <= read]
        inner = [read for read in grid.terms if grid.reads(child) <= read]
        is_inner = 0 < len(inner) < len(terms) and all(read in terms for read in inner)
        return seen == size > other or (is_inner and (child in grid.groups) == (parent in grid.groups))

    links = [(child, parent) for child, parent in pairs if {child, parent} not in shared and is_nested(child, parent)]
    nests = []
    for members in Grid.joined([*shared, *map(set, links)]):
        own = {key: column for key, column in levels.items() if key in members}
        depths = np.array([sum(child == key for child, _ in links) for key in own])
        nests.append(Nest(own, depths, *_distinct(places[:, [at[key] for key in own]], counts)))
    return nests


def _combinations(reader: ResponseReader, variables: list[tuple[Node, Column]], rows: Rows) -> tuple[Ints, Floats]:
    places = np.column_stack([places_in(column_of(rows, node), levels) for node, levels in variables])
    kept = (counts := counts_of(reader, rows)) > 0
    return _distinct(places[kept], counts[kept])


def _distinct(places: Ints, counts: Floats) -> tuple[Ints, Floats]:
    distinct, which = np.unique(places, axis=0, return_inverse=True)
    return distinct, np.bincount(which, counts).astype(float)
