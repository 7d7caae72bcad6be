"""A cache-sized run of rows, ready for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats, Ints, Numbers
from linkwise.families.response import Response
from linkwise.linalg.block import Block, Slot
from linkwise.linalg.stacked import Matrix, Stacked


class Part(NamedTuple):
    """The columns and the offset of one linear predictor."""

    x: Block
    offset: Floats | None = None

    def take(self, rows: Ints | Bools | slice) -> Part:
        return Part(self.x.take(rows), None if self.offset is None else self.offset[rows])


@dataclass(frozen=True, eq=False)
class Membership:
    """For each random term, some rows' working columns and their levels: -1 in a new group."""

    columns: Sequence[Floats]
    codes: Sequence[Ints]

    def take(self, rows: Ints | Bools | slice) -> Membership:
        return Membership([columns[:, rows] for columns in self.columns], [codes[rows] for codes in self.codes])

    def scaled(self, factors: Sequence[Numbers | Bools]) -> Membership:
        """With each term's columns times a number for each row."""
        return Membership([columns * factor for columns, factor in zip(self.columns, factors, strict=True)], self.codes)

    def known(self) -> Membership:
        return self.scaled([codes >= 0 for codes in self.codes])

    def unknown(self) -> Membership:
        return self.scaled([codes < 0 for codes in self.codes])

    def times(self, effects: Sequence[Floats]) -> list[Floats]:
        """What each term adds to the rows of known groups. Its effects have the shape (..., width, levels)."""
        each = zip(effects, self.known().columns, self.codes, strict=True)
        return [np.einsum("...kn,kn->...n", own[..., codes], columns) for own, columns, codes in each]


@dataclass(frozen=True, eq=False)
class Chunk:
    """`x` and `offset` are the mean's, and `others` those of any further linear predictors."""

    x: Block
    response: Response
    offset: Floats | None = None
    cluster: Ints | None = None
    others: tuple[Part, ...] = ()
    membership: Membership | None = None
    """For the random terms that have no columns in `x`."""

    @property
    def parts(self) -> tuple[Part, ...]:
        return Part(self.x, self.offset), *self.others

    @property
    def matrix(self) -> Matrix:
        """The columns of every linear predictor."""
        return Stacked([part.x for part in self.parts]) if self.others else self.x

    def eta(self, coefficients: Floats) -> Floats:
        """The linear predictors, as the family takes them, for a vector of coefficients or for each row of a stack."""
        if not self.others:
            eta = self.x.times(coefficients)
            if self.offset is not None:
                eta += self.offset
            return eta
        eta = self.matrix.times(coefficients)
        for at, (_, offset) in enumerate(self.parts):
            if offset is not None:
                eta[..., at, :] += offset
        return eta

    def alone(self, predictor: int = 0) -> Chunk:
        """As if that linear predictor were the only one."""
        x, offset = self.parts[predictor]
        return Chunk(x, self.response, offset)

    def take(self, rows: Ints | Bools | slice) -> Chunk:
        (x, offset), *others = (part.take(rows) for part in self.parts)
        cluster = None if self.cluster is None else self.cluster[rows]
        membership = self.membership and self.membership.take(rows)
        return Chunk(x, self.response.take(rows), offset, cluster, tuple(others), membership)

    def with_parts(self, parts: Sequence[Part]) -> Chunk:
        return replace(self, x=parts[0].x, offset=parts[0].offset, others=tuple(parts[1:]))

    def with_x(self, x: Block) -> Chunk:
        return replace(self, x=x)

    def with_y(self, y: Floats) -> Chunk:
        return replace(self, response=self.response.with_y(y))

    def shifted(self, eta: Floats) -> Chunk:
        """With these linear predictors added to the offsets."""
        pairs = zip(self.parts, np.atleast_2d(eta), strict=True)
        return self.with_parts([Part(x, own if offset is None else offset + own) for (x, offset), own in pairs])


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """All the rows as one chunk."""
    if len(chunks) == 1:
        return chunks[0]
    (x, offset), *others = (
        Part(_stacked([part.x for part in parts]), _joined([part.offset for part in parts]))
        for parts in zip(*(chunk.parts for chunk in chunks), strict=True)
    )
    membership = None
    if each := [chunk.membership for chunk in chunks if chunk.membership]:
        membership = Membership(
            [np.hstack(columns) for columns in zip(*(one.columns for one in each), strict=True)],
            [np.concatenate(codes) for codes in zip(*(one.codes for one in each), strict=True)],
        )
    cluster = _joined([chunk.cluster for chunk in chunks])
    return Chunk(x, joined_response(chunks), offset, cluster, tuple(others), membership)


def joined_response(chunks: Sequence[Chunk]) -> Response:
    parts = [(each.y, each.weights, each.trials, each.frequency) for each in (chunk.response for chunk in chunks)]
    return Response(*(_joined(arrays) for arrays in zip(*parts, strict=True)))


def _joined(arrays: Sequence[Any]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays)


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
