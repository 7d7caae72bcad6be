"""The model frame: the rows of a fit, as the chunks that the solvers sum over."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.stores import MemoryStore, Store
from linkwise.design.chunk import Chunk, joined, joined_response
from linkwise.design.conditioning import Reduction, orthogonalisation
from linkwise.design.rows import Rows
from linkwise.design.sample import Sample
from linkwise.design.spec import ModelSpec
from linkwise.errors import DataError, MethodError

_PREVIEW_STRIDE = 17
"""A prime, so that it does not fall in step with a repeating design."""
_PREVIEW_CELLS = 8_000_000


class ModelFrame:
    is_refit = False
    """Whether its coefficients must stay those of the frame that it was made from."""

    def __init__(self, spec: ModelSpec, sample: Sample) -> None:
        self.spec, self.sample = spec, sample
        self.chunks: Store[Chunk] = sample.keep(spec.chunks)
        is_weighted = spec.reader.counts or spec.roles.weights is not None or spec.roles.frequency is not None
        counts = list(self.chunks.map(_counts)) if is_weighted else [(sample.n_rows,) * 3]
        if not counts:
            raise DataError(
                "Every row has a weight, frequency or number of trials of zero. A model needs some that do not."
            )
        self.n_rows = sum(rows for rows, _, _ in counts)
        """The rows that carry weight."""
        self.n_observations = sum(observations for _, observations, _ in counts)
        self.mass = sum(mass for _, _, mass in counts)

    @cached_property
    def preview(self) -> Store[Chunk] | None:
        """An even spread of the rows, if there are so many that a fit to it is a cheap start."""
        widest = self.n_rows // max(3000, 100 * len(self.spec.names))
        if widest < _PREVIEW_STRIDE:
            return None
        stride = min(self.n_rows * (self.spec.mean.layout.n_dense + 2) // _PREVIEW_CELLS, widest) | 1
        thinned = self.chunks.transformed(partial(_thinned, max(stride, _PREVIEW_STRIDE)))
        if not self.sample.in_memory:
            return thinned
        few = thinned.items("This")
        return MemoryStore([joined(few[start : start + 8]) for start in range(0, len(few), 8)])

    def whole(self, what: str) -> Chunk:
        """Every row that carries weight as one chunk, for `what`, which needs them in memory."""
        return joined(self.chunks.items(what))

    def weighty_rows(self, what: str) -> Rows:
        """The rows of the data that `whole` holds."""
        rows = self.sample.rows(what)
        if rows.n_rows == self.n_rows:
            return rows
        mass = self.spec.reader.read(rows).mass
        assert mass is not None
        return Rows(rows.scope, rows.positions[mass > 0], rows.levels)

    def individuals(self, what: str) -> Ints:
        """The rows of `whole`, each as often as its frequency says. Simulations draw a response for each."""
        frequency = joined_response(self.chunks.items(what)).frequency
        if frequency is None:
            return np.arange(self.n_rows)
        if (frequency % 1).any():
            raise MethodError(f"{what} draws one response for each repeated row, so frequency= must be whole numbers.")
        limits.CELLS.check(self.n_observations * self.spec.mean.layout.n_dense)
        return np.repeat(np.arange(self.n_rows), frequency.astype(np.intp))

    def unrepeated(self, what: str) -> Chunk:
        """`whole` with one row for each of the `individuals`."""
        whole = self.whole(what)
        if whole.response.frequency is None:
            return whole
        each = whole.take(self.individuals(what))
        return replace(each, response=replace(each.response, frequency=None))

    def all_chunks(self, what: str) -> list[Chunk]:
        """Like the items of `chunks`, but with the rows of zero weight in their places."""
        rows = self.sample.rows(what)
        if rows.n_rows == self.n_rows:
            return self.chunks.items(what)
        return [self.spec.chunk(part) for part in self.spec.parts(rows)]

    def with_chunk(self, chunk: Chunk) -> ModelFrame:
        """The same columns over other rows, such as `unrepeated` with a simulated response. For refits only."""
        changed = self.changed(self.spec, MemoryStore([chunk]))
        vars(changed).update(preview=None, n_rows=chunk.x.n_rows, is_refit=True)
        return changed

    def changed(self, spec: ModelSpec, chunks: Store[Chunk]) -> ModelFrame:
        """The same rows in other columns."""
        changed = copy.copy(self)
        changed.spec, changed.chunks = spec, chunks
        vars(changed).pop("preview", None)
        return changed

    def reweighted(self, weigh: Callable[[Chunk], Chunk]) -> tuple[ModelFrame, Floats]:
        """The same model in columns that are sound under other weights, and the matrix that converts coefficients."""
        step, unit = (
            orthogonalisation(self.chunks.transformed(weigh), self.spec.mean.coordinates.columns),
            np.eye(self.spec.rank),
        )
        if step.changes_nothing:
            return self, unit
        return self.reduced(step), np.asarray(np.linalg.inv(step.spread(unit).T), dtype=float)

    def reduced(self, step: Reduction) -> ModelFrame:
        """The same model in the columns that `step` makes of the mean's."""
        return self.changed(self.spec.reduced(step), self.chunks.transformed(step.chunk))


def _counts(chunk: Chunk) -> tuple[int, float, float]:
    rows, response = chunk.x.n_rows, chunk.response
    observations, mass = (rows if part is None else float(part.sum()) for part in (response.frequency, response.mass))
    return rows, observations, mass


def _thinned(stride: int, chunk: Chunk) -> Chunk:
    return chunk.take(slice(None, None, stride))
