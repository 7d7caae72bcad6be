"""The same rows in the columns of two models, so that their models can be compared wherever the data are."""

from collections.abc import Callable
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.frame import Frame
from linkwise.data.partitions import Partitions
from linkwise.data.stores import MemoryStore, Store
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.design.rows import Rows
from linkwise.design.spec import ModelSpec
from linkwise.errors import MethodError
from linkwise.families.response import weighted

Pair = tuple[Chunk, Chunk]
_Recipe = tuple[Callable[[Frame], Rows], ModelSpec]

_PAIR_ROWS = 16_384


def paired(first: ModelFrame, second: ModelFrame) -> Store[Pair]:
    """For frames with equal numbers of rows. Refuses if they are not the same rows of the data."""
    frames = first, second
    columns = list(dict.fromkeys(first.sample.columns + second.sample.columns))
    sources = [frame.sample.source for frame in frames]
    lazy = [source for source in sources if isinstance(source, Partitions)]
    source = next((s for s in sources if (s in lazy or not lazy) and set(columns) <= set(s.names)), None)
    if first.sample.roles.given or second.sample.roles.given:
        source = None
    if not lazy:
        pair = first.whole("This"), second.whole("This")
        # Two runs of one query may give its rows in different orders.
        if source is None or np.array_equal(pair[0].response.y, pair[1].response.y):
            _check_same_places(first.weighty_rows("This"), second.weighty_rows("This"))
            return MemoryStore([pair])
    if source is None:
        raise _other_data()
    build = partial(_pairs, [(d.sample.reader, d.spec) for d in frames])
    pairs = source.keep(build, columns) if isinstance(source, Partitions) else MemoryStore(build(source))
    # Both were read from one model's data just now, which must be those of the other too.
    for frame, sums in zip(frames, pairs.total(lambda pair: tuple(map(_signature, pair))), strict=True):
        if not np.allclose(sums, own := frame.chunks.total(_signature), rtol=0.0, atol=1e-9 * np.abs(own).max()):
            raise _other_data()
    return pairs


def _pairs(recipes: list[_Recipe], frame: Frame) -> list[Pair]:
    rows = [read(frame) for read, _ in recipes]
    _check_same_places(*rows)
    pairs = []
    for start in range(0, rows[0].n_rows, _PAIR_ROWS):
        first, second = (
            spec.weighty_chunk(complete.part(start, start + _PAIR_ROWS))
            for complete, (_, spec) in zip(rows, recipes, strict=True)
        )
        if first.x.n_rows != second.x.n_rows:
            raise _other_data()
        pairs.append((first, second))
    return pairs


def _check_same_places(first: Rows, second: Rows) -> None:
    if first.scope.frame.n_rows == second.scope.frame.n_rows and not np.array_equal(first.positions, second.positions):
        raise MethodError(
            "These models dropped different rows for missing values. Drop those rows before fitting both."
        )


def _signature(chunk: Chunk) -> Floats:
    heavy = weighted(chunk.response.y, chunk.response.mass)
    return np.append(chunk.x.transposed_times(heavy), np.abs(heavy).sum())


def _other_data() -> MethodError:
    return MethodError("These models were fitted to different rows or weights, so their likelihoods do not compare.")
