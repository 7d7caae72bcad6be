"""The model matrices of several linear predictors over the same rows."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.linalg.block import Block, Gram

type Matrix = Block | Stacked


class Stacked:
    """Offers what a `Block` does. Values for the rows have an axis for the predictors just before the last."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks, self.spans = blocks, spans_of(block.n_columns for block in blocks)
        self.n_rows, self.n_columns = blocks[0].n_rows, self.spans[-1].stop

    def times(self, coefficients: Floats) -> Floats:
        pairs = zip(self.blocks, self.spans, strict=True)
        return np.stack([block.times(coefficients[..., span]) for block, span in pairs], axis=-2)

    def transposed_times(self, values: Floats) -> Floats:
        parts = [block.transposed_times(values[..., at, :]) for at, block in enumerate(self.blocks)]
        return np.concatenate(parts, axis=-1)

    def gram(self, weights: Floats, *, symmetric: bool = True) -> Gram:
        whole = np.empty((self.n_columns, self.n_columns))
        for a, (block, span) in enumerate(zip(self.blocks, self.spans, strict=True)):
            whole[span, span] = block.gram(weights[a, a]).matrix()
            for b, (other, across) in enumerate(zip(self.blocks[:a], self.spans, strict=False)):
                whole[span, across] = cross = _cross(block, other, weights[a, b])
                whole[across, span] = cross.T if symmetric else _cross(other, block, weights[b, a])
        return Gram(whole)

    def group_sums(self, groups: Ints, n_groups: int, values: Floats) -> Floats:
        return np.hstack([x.group_sums(groups, n_groups, part) for x, part in zip(self.blocks, values, strict=True)])

    def row_quadratic(self, matrix: Floats) -> Floats:
        """For each row, the covariance of its linear predictors when `matrix` is that of the coefficients."""
        found = np.empty((len(self.blocks), len(self.blocks), self.n_rows))
        for a, (block, span) in enumerate(zip(self.blocks, self.spans, strict=True)):
            found[a, a] = block.row_quadratic(matrix[span, span])
            for b in range(a):
                narrow, wide = sorted((a, b), key=lambda at: self.blocks[at].n_columns)
                across = self.blocks[wide].times(matrix[self.spans[narrow], self.spans[wide]])
                found[a, b] = found[b, a] = np.einsum("jn,nj->n", across, self.blocks[narrow].expanded())
        return found


def spans_of(widths: Iterable[int], first: int = 0) -> list[slice]:
    """The places of consecutive runs."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=first))]


def _cross(first: Block, second: Block, weights: Floats) -> Floats:
    if first.n_columns < second.n_columns:
        return second.transposed_times(first.expanded().T * weights)
    return first.transposed_times(second.expanded().T * weights).T
