"""A cache-sized run of rows, ready for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.families.response import Response
from linkwise.linalg.block import Block, Slot


@dataclass(frozen=True, eq=False)
class Chunk:
    x: Block
    response: Response
    offset: Floats | None = None
    cluster: Ints | None = None

    def eta(self, coefficients: Floats) -> Floats:
        """The linear predictor, or a row of it for each row of coefficients."""
        eta = self.x.times(coefficients)
        if self.offset is not None:
            eta += self.offset
        return eta

    def take(self, rows: Ints | Bools | slice) -> Chunk:
        offset = None if self.offset is None else self.offset[rows]
        cluster = None if self.cluster is None else self.cluster[rows]
        return Chunk(self.x.take(rows), self.response.take(rows), offset, cluster)

    def with_x(self, x: Block) -> Chunk:
        return replace(self, x=x)

    def with_y(self, y: Floats) -> Chunk:
        return replace(self, response=self.response.with_y(y))


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """All the rows as one chunk."""
    if len(chunks) == 1:
        return chunks[0]
    parts = [
        (c.response.y, c.response.weights, c.response.trials, c.response.frequency, c.offset, c.cluster) for c in chunks
    ]
    y, weights, trials, frequency, offset, cluster = (
        None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts, strict=True)
    )
    assert y is not None
    return Chunk(_stacked([chunk.x for chunk in chunks]), Response(y, weights, trials, frequency), offset, cluster)


def _stacked(blocks: Sequence[Block]) -> Block:
    parts = [block.parts for block in blocks]
    slots = [
        Slot(
            column[0].width,
            np.concatenate([slot.codes for slot in column]),
            None if column[0].values is None else np.concatenate([slot.values for slot in column]),
        )
        for column in zip(*(slots for _, slots in parts), strict=True)
    ]
    return Block(np.concatenate([dense.T for dense, _ in parts], axis=1).T, slots)
