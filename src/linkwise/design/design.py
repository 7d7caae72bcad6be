"""Puts the design together: the chunks that the solver sums over, and the recipe for new rows."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.columns import Column
from linkwise.data.frame import Frame
from linkwise.data.sources import Source
from linkwise.data.stores import MemoryStore, Store
from linkwise.design.chunk import Chunk, joined
from linkwise.design.conditioning import Reduction, gram_matrix, is_sound, orthogonalisation, reduction_of
from linkwise.design.coordinates import Coordinates
from linkwise.design.layout import Layout
from linkwise.design.responses import ResponseReader
from linkwise.design.roles import Roles
from linkwise.design.rows import Rows, incomplete_rows
from linkwise.design.sample import Sample, Variables
from linkwise.design.tangents import Tangent
from linkwise.errors import DataError, MethodError, OptionError
from linkwise.families.base import Family
from linkwise.formula.model import Formula
from linkwise.formula.tree import Call, Node
from linkwise.linalg.block import Block
from linkwise.linalg.threads import parallel_map
from linkwise.terms.scope import CONSTANTS, Scope
from linkwise.terms.transforms import Statistic

_CHUNK_CELLS = 2**20
_PREVIEW_STRIDE = 17
"""A prime, so that it does not fall in step with a repeating design."""
_PREVIEW_CELLS = 8_000_000


def survey(formula: Formula, source: Source, roles: Roles, also: Variables | None = None) -> Sample:
    """The rows that are complete in the formula's variables, the roles, and whatever else the model reads."""
    free, factors = also or Variables()
    response = [] if formula.response is None else [formula.response]
    return Sample(source, Variables([*response, *formula.variables, *formula.offsets, *free], factors), roles)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Builds chunks from rows. It holds no data, so it can go to workers."""

    layout: Layout
    reader: ResponseReader
    offsets: tuple[Node, ...]
    exposure: Node | None
    cluster: Node | None

    def offset(self, rows: Rows, zero_exposure: Bools | bool = False) -> Floats | None:
        """`zero_exposure` marks the rows that may have none."""
        parts = [rows.number(node) for node in self.offsets]
        if self.exposure is not None:
            exposure = rows.number(self.exposure)
            remedy = "An exposure is logged, so it must be above zero. Correct or remove that row."
            rows.refuse(np.where(zero_exposure, exposure < 0, exposure <= 0), self.exposure, exposure, remedy)
            parts.append(np.log(exposure))
        if parts and isinstance(rows, Tangent):
            logged = [] if self.exposure is None else [rows.slope(self.exposure) / exposure]
            return rows.moved(np.sum(parts, axis=0), np.sum([*map(rows.slope, self.offsets), *logged], axis=0))
        return sum(parts[1:], parts[0]) if parts else None

    def chunk(self, rows: Rows) -> Chunk:
        cluster = None if self.cluster is None else rows.codes(self.cluster)
        response = self.reader.read(rows)
        is_idle = self.exposure is not None and response.mass is not None and response.mass == 0
        return Chunk(self.layout.block(rows), response, self.offset(rows, is_idle), cluster)

    def weighty_chunk(self, rows: Rows) -> Chunk:
        """Rows of zero weight are left out, so that nothing downstream can count them."""
        chunk = self.chunk(rows)
        mass = chunk.response.mass
        return chunk if mass is None or mass.all() else chunk.take(mass > 0)

    def parts(self, rows: Rows) -> list[Rows]:
        layout = self.layout
        # A factor's codes take little room, but summing over them takes that of about a dozen columns.
        fitting = _CHUNK_CELLS // max(layout.n_dense + 12 * layout.n_coded, 1)
        most = min(max(fitting, 4096, 16 * (len(layout.names) - layout.n_dense)), 65_536)
        if rows.n_rows <= min(most, 8192):
            return [rows]
        size = -(-rows.n_rows // (2 * -(-rows.n_rows // (2 * most))))
        return [rows.part(start, start + size) for start in range(0, rows.n_rows, size)]

    def chunks(self, rows: Rows) -> list[Chunk]:
        return [chunk for chunk in parallel_map(self.weighty_chunk, self.parts(rows)) if chunk.x.n_rows]


class NewRows(NamedTuple):
    """The complete rows of some new data, in the solver's columns."""

    rows: Rows
    x: Block
    offset: Floats | None
    estimable: Bools | None


class Design:
    """`penalty`, over the layout's working columns, keeps columns that only it identifies from counting as aliased."""

    is_refit = False
    """Whether its coefficients must stay those of the design that it was made from."""

    def __init__(
        self,
        formula: Formula,
        sample: Sample,
        family: Family,
        layout: Layout | None = None,
        penalty: Floats | None = None,
    ) -> None:
        assert formula.response is not None
        roles = sample.roles
        if roles.exposure is not None and family.link.name not in ("log", "cloglog"):
            raise OptionError(
                f"exposure= adds log(exposure) to the linear predictor, which scales the mean only under a log link, "
                f'not the {family.link} link. Use link="log", or give offset= yourself.'
            )
        self.formula, self.sample, self.family = formula, sample, family
        self.layout = layout or Layout(formula, sample)
        self.reader = ResponseReader.learn(formula.response, family, sample)
        self.offsets = formula.offsets if roles.offset is None else (*formula.offsets, roles.offset)
        self.encoder = Encoder(self.layout, self.reader, self.offsets, roles.exposure, roles.cluster)
        self.chunks: Store[Chunk] = sample.keep(self.encoder.chunks)
        is_weighted = self.reader.counts or roles.weights is not None or roles.frequency is not None
        counts = list(self.chunks.map(_counts)) if is_weighted else [(sample.n_rows,) * 3]
        if not counts:
            raise DataError(
                "Every row has a weight, frequency or number of trials of zero. A model needs some that do not."
            )
        self.n_rows = sum(rows for rows, _, _ in counts)
        """The rows that carry weight."""
        self.n_observations = sum(observations for _, observations, _ in counts)
        self.mass = sum(mass for _, _, mass in counts)
        self.reduction = Reduction.none(len(self.layout.names))
        gram = gram_matrix(self.preview or self.chunks)
        if self.layout.is_noisy or not is_sound(gram if penalty is None else gram + penalty):
            if not (is_finite := np.isfinite(gram.diagonal()[self.layout.places])).all():
                name = self.names[is_finite.argmin()]
                raise DataError(f"{name} has values too large or too small to compute with. Rescale it.")
            self.reduction = reduction_of(self.chunks, self.layout, penalty)
            if not self.reduction.changes_nothing:
                self.chunks = self.chunks.transformed(self.reduction.chunk)
                del self.preview
        self.rank = len(self.layout.names) - len(self.reduction.aliased)

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.layout, self.reduction)

    @cached_property
    def preview(self) -> Store[Chunk] | None:
        """An even spread of the rows, if there are so many that a fit to it is a cheap start."""
        widest = self.n_rows // max(3000, 100 * len(self.layout.names))
        if widest < _PREVIEW_STRIDE:
            return None
        stride = min(self.n_rows * (self.layout.n_dense + 2) // _PREVIEW_CELLS, widest) | 1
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
        mass = self.reader.read(rows).mass
        assert mass is not None
        return Rows(rows.scope, rows.positions[mass > 0], rows.levels)

    def individuals(self, what: str) -> Ints:
        """The rows of `whole`, each as often as its frequency says. Simulations draw a response for each."""
        frequency = self.whole(what).response.frequency
        if frequency is None:
            return np.arange(self.n_rows)
        if (frequency % 1).any():
            raise MethodError(f"{what} draws one response for each repeated row, so frequency= must be whole numbers.")
        limits.CELLS.check(self.n_observations * self.layout.n_dense)
        return np.repeat(np.arange(self.n_rows), frequency.astype(np.intp))

    def unrepeated(self, what: str) -> Chunk:
        """`whole` with one row for each of the `individuals`."""
        whole = self.whole(what)
        if whole.response.frequency is None:
            return whole
        each = whole.take(self.individuals(what))
        return replace(each, response=replace(each.response, frequency=None))

    def with_chunk(self, chunk: Chunk) -> Design:
        """The same columns over other rows, such as `unrepeated` with a simulated response. For refits only."""
        changed = copy.copy(self)
        changed.chunks, changed.n_rows, changed.is_refit = MemoryStore([chunk]), chunk.x.n_rows, True
        vars(changed).update(preview=None, coordinates=self.coordinates)
        return changed

    def reweighted(self, weigh: Callable[[Chunk], Chunk]) -> tuple[Design, Floats]:
        """The same model in columns that are sound under other weights, and the matrix that converts coefficients."""
        step = orthogonalisation(self.chunks.transformed(weigh), self.coordinates.columns)
        if step.changes_nothing:
            return self, np.eye(self.rank)
        return self.reduced(step), np.asarray(np.linalg.inv(step.spread(np.eye(self.rank)).T), dtype=float)

    def reduced(self, step: Reduction) -> Design:
        """The same model in the columns that `step` makes of the solver's."""
        changed = copy.copy(self)
        changed.reduction, changed.chunks = self.reduction.then(step), self.chunks.transformed(step.chunk)
        for derived in ("preview", "coordinates"):
            vars(changed).pop(derived, None)
        return changed

    def all_chunks(self, what: str) -> list[Chunk]:
        """Like the items of `chunks`, but with the rows of zero weight in their places."""
        rows = self.sample.rows(what)
        if rows.n_rows == self.n_rows:
            return self.chunks.items(what)
        return [self.reduction.chunk(self.encoder.chunk(part)) for part in self.encoder.parts(rows)]

    @property
    def offset_nodes(self) -> list[Node]:
        exposure = self.sample.roles.exposure
        return [*self.offsets, *([] if exposure is None else [exposure])]

    def columns_of(self, nodes: Sequence[Node]) -> list[str]:
        """The columns that new data need for these variables."""
        return list(dict.fromkeys(name for node in nodes for name in self._needed(node)))

    def _needed(self, node: Node) -> Iterator[str]:
        transform = self.sample.learnt.transforms.get(node.label) if isinstance(node, Call) else None
        if not node.children:
            yield from (
                name.name for name in node.names if name.name not in CONSTANTS or name.name in self.sample.columns
            )
        elif not isinstance(transform, Statistic):
            for child in node.children[:1] if transform else node.children:
                yield from self._needed(child)

    def new_rows(self, frame: Frame, nodes: Sequence[Node], given: Mapping[str, Column] | None = None) -> Rows:
        """The rows of new data that are complete in these variables, read as the training data were."""
        offsets = self.columns_of(self.offset_nodes)
        for name in self.columns_of(nodes):
            if name in frame.names or name in (given or ()):
                continue
            if name in self.sample.roles.given:
                raise DataError(
                    f"The model was fitted with an array as {name[1:-1]}=, so new data need one too: "
                    f"give {name[1:-1]}= to this call, or fit with the name of a column."
                )
            role = "offset or exposure" if name in offsets else "predictors"
            raise DataError(f"The new data have no column '{name}', which the model needs for its {role}. Add it.")
        scope = Scope(frame, self.sample.learnt, given)
        absent = incomplete_rows(scope, nodes)
        return Rows(scope, slice(0, frame.n_rows) if absent is None else np.flatnonzero(~absent), self.sample.levels)

    def parts(self, rows: Rows) -> list[Rows]:
        """Cache-sized runs of the rows."""
        return self.encoder.parts(rows)

    def encode(self, rows: Rows) -> NewRows:
        block = self.layout.block(rows)
        estimable = self.reduction.estimable(block) if self.reduction.aliased.size else None
        return NewRows(rows, self.reduction.block(block), self.encoder.offset(rows, zero_exposure=True), estimable)


def _counts(chunk: Chunk) -> tuple[int, float, float]:
    rows, response = chunk.x.n_rows, chunk.response
    observations, mass = (rows if part is None else float(part.sum()) for part in (response.frequency, response.mass))
    return rows, observations, mass


def _thinned(stride: int, chunk: Chunk) -> Chunk:
    return chunk.take(slice(None, None, stride))
