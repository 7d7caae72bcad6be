"""The random-effects model matrix Z, held as the codes and the few columns of each grouping factor."""

from collections.abc import Sequence
from itertools import accumulate, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints, Numbers, distinct
from linkwise.linalg.stacked import Matrix, Stacked

type Blocks = dict[tuple[int, int], Floats]
"""A symmetric sparse matrix: for each pair of factors f <= g, a small block for each of their `Cells`."""


class Grouping:
    """Sends each item to one of `size` groups."""

    def __init__(self, codes: Ints, size: int) -> None:
        self.codes, self.size = codes, size
        steps = np.diff(codes, prepend=-1)
        in_runs = len(codes) > 0 and codes[-1] == size - 1 and steps.min() >= 0 and steps.max() <= 1
        self.starts = np.flatnonzero(steps) if in_runs else None
        self._is_identity = in_runs and size == len(codes)

    def sums(self, values: Floats) -> Floats:
        if self._is_identity:
            return values
        if self.starts is not None:
            return np.add.reduceat(values, self.starts, axis=-1)
        if values.size == len(self.codes):
            return np.bincount(self.codes, values.ravel(), self.size).reshape(*values.shape[:-1], self.size)
        sums = [np.bincount(self.codes, row, self.size) for row in values.reshape(-1, len(self.codes))]
        return np.array(sums, dtype=float).reshape(*values.shape[:-1], self.size)

    def spread(self, values: Floats) -> Floats:
        # The codes are in range, and "clip" spares the check.
        return values if self._is_identity else values.take(self.codes, axis=-1, mode="clip")

    def examples(self) -> Ints:
        """One item of each group."""
        examples = np.zeros(self.size, dtype=np.intp)
        examples[self.codes] = np.arange(len(self.codes))
        return examples


class Factor(NamedTuple):
    rows: Grouping
    columns: Floats | None
    """One in each row. None is a column of ones."""
    predictors: Ints | None = None
    """The linear predictor of each column, if the model has several."""

    @property
    def width(self) -> int:
        return 1 if self.columns is None else len(self.columns)

    def scaled(self, values: Floats) -> Floats:
        """The values, or those of its own linear predictor, times each column, along a new first axis."""
        own = values[None] if self.predictors is None else np.moveaxis(values, -2, 0)[self.predictors]
        return own if self.columns is None else self.columns.reshape(self.width, *[1] * (own.ndim - 2), -1) * own

    def times(self, effects: Floats, n_predictors: int = 1) -> Floats:
        spread = self.rows.spread(effects)
        if self.predictors is not None:
            total = np.zeros((n_predictors, spread.shape[-1]))
            for at, part in zip(
                self.predictors, spread if self.columns is None else spread * self.columns, strict=True
            ):
                total[at] += part
            return total
        return spread[0] if self.columns is None else np.asarray(np.einsum("kn,kn->n", spread, self.columns))


class Cells(NamedTuple):
    """The pairs of levels of two factors that some row has."""

    rows: Grouping
    first: Grouping
    """From cells to the levels of the first factor."""
    second: Grouping


class Structure:
    """Each of the first `n_nested` factors is nested in the next, so they can be eliminated level by level.

    A vector of effects has the factors in turn, and within one its columns in turn.
    """

    def __init__(self, factors: Sequence[Factor], n_predictors: int = 1) -> None:
        self.factors, self.n_predictors = factors, n_predictors
        self.n_nested = _nested_run([factor.rows for factor in factors])
        self.starts = list(accumulate((factor.width * factor.rows.size for factor in factors), initial=0))
        self.size = self.starts[-1]
        self.n_dense = self.size - self.starts[self.n_nested]
        limits.CROSSED_EFFECTS.check(self.n_dense)
        pairs = combinations_with_replacement(range(len(factors)), 2)
        self.cells = {(f, g): _cells(factors[f].rows, factors[g].rows) for f, g in pairs}
        self._links: dict[tuple[int, int, int], Grouping] = {}
        self._places: dict[tuple[int, int], Ints] = {}

    def link(self, f: int, g: int, h: int) -> Grouping:
        """From the cells of f and h to those of g and h, where f is nested in g."""
        if (f, g, h) not in self._links:
            target = self.cells[min(g, h), max(g, h)].rows
            self._links[f, g, h] = Grouping(target.codes[self.cells[f, h].rows.examples()], target.size)
        return self._links[f, g, h]

    def places(self, f: int, h: int) -> Ints:
        """Where the blocks of f and a crossed factor h lie in a flat matrix with a column for each crossed effect."""
        if (f, h) not in self._places:
            rows, columns = (
                max(self.starts[at] - self.starts[self.n_nested], 0)
                + np.arange(self.factors[at].width)[:, None] * levels.size
                + levels.codes
                for at, levels in ((f, self.cells[f, h].first), (h, self.cells[f, h].second))
            )
            self._places[f, h] = rows[:, None] * self.n_dense + columns
        return self._places[f, h]

    def split(self, effects: Floats) -> list[Floats]:
        """Views of a vector (or a stack of them), with the shape (..., width, levels) for each factor."""
        return [
            effects[..., start:stop].reshape(*effects.shape[:-1], factor.width, factor.rows.size)
            for factor, start, stop in zip(self.factors, self.starts, self.starts[1:], strict=False)
        ]

    def joined(self, parts: Sequence[Floats]) -> Floats:
        flat = [part.reshape(*part.shape[:-2], part.shape[-2] * part.shape[-1]) for part in parts]
        return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=-1)

    def transformed(self, matrices: Sequence[Floats], effects: Floats, *, transposed: bool = False) -> Floats:
        """Multiplies the effects of each level by its factor's matrix."""
        pairs = zip(matrices, self.split(effects), strict=True)
        return self.joined([m * part if len(m) == 1 else (m.T if transposed else m) @ part for m, part in pairs])

    def times(self, effects: Floats, shift: Numbers) -> Floats:
        """Z @ effects + shift."""
        pairs = zip(self.factors, self.split(effects), strict=True)
        first, *others = (factor.times(part, self.n_predictors) for factor, part in pairs)
        return sum(others, first + shift)

    def transposed_times(self, values: Floats) -> Floats:
        """Z' @ values, for a vector or for each row of a matrix."""
        return self.joined([factor.rows.sums(factor.scaled(values)).swapaxes(0, -2) for factor in self.factors])

    def against(self, x: Matrix, weights: Floats) -> Floats:
        """X'WZ."""
        if isinstance(x, Stacked):
            return np.vstack([self.against(block, own) for block, own in zip(x.blocks, weights, strict=True)])
        parts = []
        for factor in self.factors:
            rows = factor.rows
            if x.slots:
                sums = [x.group_sums(rows.codes, rows.size, column).T for column in factor.scaled(weights)]
            else:
                sums = [rows.sums(x.dense.T * column) for column in factor.scaled(weights)]
            parts.append(np.stack(sums, axis=1))
        return self.joined(parts)

    def products(self, weights: Floats) -> Blocks:
        """Z'WZ."""
        scaled = [factor.scaled(weights) for factor in self.factors]
        return {(f, g): cells.rows.sums(self.factors[f].scaled(scaled[g])) for (f, g), cells in self.cells.items()}

    def multiply(self, blocks: Blocks, effects: Floats) -> Floats:
        """blocks @ effects, for a vector or a stack."""
        parts = self.split(effects)
        sums = [applied(blocks[f, f], part) for f, part in enumerate(parts)]
        for (f, g), cells in self.cells.items():
            if f < g:
                sums[f] += cells.first.sums(applied(blocks[f, g], cells.second.spread(parts[g])))
                sums[g] += cells.second.sums(applied(flipped(blocks[f, g]), cells.first.spread(parts[f])))
        return self.joined(sums)

    def row_quadratic(self, blocks: Blocks) -> Floats:
        """z' blocks z for each row z. With several linear predictors that is a matrix."""
        if self.n_predictors > 1:
            return self._row_matrices(blocks)
        shares = []
        for (f, g), cells in self.cells.items():
            values = cells.rows.spread(blocks[f, g] if f == g else 2 * blocks[f, g])
            for columns in (self.factors[f].columns, self.factors[g].columns):
                values = values[0] if columns is None else np.einsum("k...n,kn->...n", values, columns)
            shares.append(values)
        return sum(shares[1:], shares[0])

    def _row_matrices(self, blocks: Blocks) -> Floats:
        total = np.zeros((self.n_predictors, self.n_predictors, len(self.factors[0].rows.codes)))
        for (f, g), cells in self.cells.items():
            first, second, values = self.factors[f], self.factors[g], cells.rows.spread(blocks[f, g])
            values = values if first.columns is None else values * first.columns[:, None]
            values = values if second.columns is None else values * second.columns
            assert first.predictors is not None and second.predictors is not None
            for a, b in np.ndindex(values.shape[:2]):
                total[first.predictors[a], second.predictors[b]] += values[a, b]
                if f < g:
                    total[second.predictors[b], first.predictors[a]] += values[a, b]
        return total


def elimination_order(groupings: Sequence[Grouping], widths: Sequence[int]) -> list[int]:
    """Starts with the chain of nested factors that has the most effects, the innermost first."""
    by_size = sorted(range(len(groupings)), key=lambda f: -groupings[f].size)
    chains: list[list[int]] = []
    effects = [grouping.size * width for grouping, width in zip(groupings, widths, strict=True)]
    for f in by_size:
        inner = [chain for chain in chains if _is_nested(groupings[chain[-1]], groupings[f])]
        chains.append([*max(inner, key=lambda chain: sum(effects[g] for g in chain), default=[]), f])
    best = max(chains, key=lambda chain: sum(effects[g] for g in chain))
    return [*best, *(f for f in by_size if f not in best)]


def _is_nested(inner: Grouping, outer: Grouping) -> bool:
    return np.array_equal(outer.codes[inner.examples()][inner.codes], outer.codes)


def _nested_run(groupings: Sequence[Grouping]) -> int:
    count = 1
    while count < len(groupings) and _is_nested(groupings[count - 1], groupings[count]):
        count += 1
    return count


def _cells(first: Grouping, second: Grouping) -> Cells:
    if first is second:
        same = Grouping(np.arange(first.size), first.size)
        return Cells(first, same, same)
    keys, codes = distinct(first.codes * second.size + second.codes)
    firsts, seconds = np.divmod(keys, second.size)
    return Cells(Grouping(codes, len(keys)), Grouping(firsts, first.size), Grouping(seconds, second.size))


def flipped(blocks: Floats) -> Floats:
    return blocks.swapaxes(0, 1)


def composed(left: Floats, right: Floats) -> Floats:
    """The matrix product of each pair of blocks."""
    return left * right if len(right) == 1 else np.asarray(np.einsum("abc,bdc->adc", left, right))


def applied(blocks: Floats, vectors: Floats) -> Floats:
    """Each block times its vector, or stack of vectors."""
    return (
        blocks[:, 0] * vectors if blocks.shape[1] == 1 else np.asarray(np.einsum("abc,...bc->...ac", blocks, vectors))
    )


def sandwiched(left: Floats, blocks: Floats, right: Floats) -> Floats:
    """left @ block @ right for each block."""
    if left.size == right.size == 1:
        return np.asarray(blocks * (left[0, 0] * right[0, 0]))
    inner = right.T @ blocks
    return np.asarray(left @ inner.reshape(len(inner), -1)).reshape(len(left), *inner.shape[1:])
