"""The specification of a model: its family, and the terms of each linear predictor. It holds no rows."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.linalg import block_diag

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.columns import Column
from linkwise.data.frame import Frame, Library
from linkwise.design.chunk import Chunk, Membership, Part
from linkwise.design.conditioning import Reduction
from linkwise.design.penalties import PenaltyLayout
from linkwise.design.predictor import Predictor
from linkwise.design.random import RandomTerm
from linkwise.design.responses import ResponseReader
from linkwise.design.roles import Roles
from linkwise.design.rows import Rows, incomplete_rows
from linkwise.errors import DataError
from linkwise.families.base import Family
from linkwise.formula.tree import Call, Node
from linkwise.linalg.block import Slot
from linkwise.linalg.stacked import spans_of
from linkwise.linalg.threads import parallel_map
from linkwise.terms.scope import CONSTANTS, Learnt, Scope
from linkwise.terms.transforms import Statistic

_CHUNK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class ModelSpec:
    family: Family
    """With a linear predictor for each of `predictors`."""
    predictors: tuple[Predictor, ...]
    reader: ResponseReader
    learnt: Learnt
    levels: Mapping[str, tuple[str, ...]]
    columns: Sequence[str]
    """Those of the data that the model reads."""
    library: Library
    eliminates: bool = False
    """Whether the random effects are eliminated group by group, and so have no columns."""

    @property
    def mean(self) -> Predictor:
        return self.predictors[0]

    @property
    def roles(self) -> Roles:
        return self.reader.roles

    @property
    def rank(self) -> int:
        return int(self.spans[-1].stop)

    @cached_property
    def spans(self) -> list[slice]:
        """Where the coefficients of each predictor lie among the parameters."""
        return spans_of(predictor.rank for predictor in self.predictors)

    @cached_property
    def names(self) -> tuple[str, ...]:
        if len(self.predictors) == 1:
            return self.mean.names
        return tuple(predictor.prefix + name for predictor in self.predictors for name in predictor.names)

    @cached_property
    def random(self) -> list[RandomTerm]:
        return [term for predictor in self.predictors for term in predictor.random]

    @cached_property
    def penalties(self) -> PenaltyLayout:
        return PenaltyLayout(self.predictors)

    @property
    def has_smooths(self) -> bool:
        return any(predictor.formula.smooths for predictor in self.predictors)

    @property
    def from_reported(self) -> Floats:
        """The solver's coefficients are this times the reported ones."""
        return self.penalties.reported_columns(block_diag(*(one.coordinates.from_reported for one in self.predictors)))

    def model_matrix(self, rows: Rows, built_columns: Callable[[int], Mapping[str, Floats | Slot]]) -> Floats:
        """With a column for each of `names`."""
        limits.CELLS.check(rows.n_rows * len(self.names))
        parts = [one.layout.reported(rows, one.unprefixed(built_columns(at))) for at, one in enumerate(self.predictors)]
        return self.penalties.reported_columns(np.hstack(parts))

    def reduced(self, step: Reduction) -> ModelSpec:
        """The same model in the columns that `step` makes of the mean's."""
        mean = replace(self.mean, reduction=self.mean.reduction.then(step))
        return replace(self, predictors=(mean, *self.predictors[1:]))

    # From rows to chunks.

    def parts(self, rows: Rows) -> list[Rows]:
        """Cache-sized runs of the rows."""
        if rows.n_rows <= 4096:
            return [rows]
        layouts = [predictor.layout for predictor in self.predictors]
        # A factor's codes take little room, but summing over them takes that of about a dozen columns.
        fitting = _CHUNK_CELLS // max(sum(layout.n_dense + 12 * layout.n_coded for layout in layouts), 1)
        most = min(max(fitting, 4096, 16 * sum(len(layout.names) - layout.n_dense for layout in layouts)), 65_536)
        if rows.n_rows <= min(most, 8192):
            return [rows]
        size = -(-rows.n_rows // (2 * -(-rows.n_rows // (2 * most))))
        return [rows.part(start, start + size) for start in range(0, rows.n_rows, size)]

    def chunk(self, rows: Rows) -> Chunk:
        response, cluster, membership = self.reader.read(rows), self.roles.cluster, None
        is_idle = self.mean.exposure is not None and response.mass is not None and response.mass == 0
        (x, offset), *others = (
            Part(one.reduction.block(one.layout.block(rows)), one.offset(rows, is_idle)) for one in self.predictors
        )
        if self.eliminates:
            codes = [term.factor.lookup(rows) for term in self.random]
            membership = Membership([term.columns(rows) for term in self.random], codes)
        return Chunk(x, response, offset, None if cluster is None else rows.codes(cluster), tuple(others), membership)

    def weighty_chunk(self, rows: Rows) -> Chunk:
        """Rows of zero weight are left out, so that nothing downstream can count them."""
        chunk = self.chunk(rows)
        mass = chunk.response.mass
        return chunk if mass is None or mass.all() else chunk.take(mass > 0)

    def chunks(self, rows: Rows) -> list[Chunk]:
        return [chunk for chunk in parallel_map(self.weighty_chunk, self.parts(rows)) if chunk.x.n_rows]

    # New data.

    @property
    def offset_nodes(self) -> list[Node]:
        return [node for predictor in self.predictors for node in predictor.offset_nodes]

    def variables(self, without: Container[str] = ()) -> list[Node]:
        """Those that a prediction needs, groups and offsets aside."""
        return list({node.label: node for one in self.predictors for node in one.variables(without)}.values())

    def columns_of(self, nodes: Sequence[Node]) -> list[str]:
        """The columns that new data need for these variables."""
        return list(dict.fromkeys(name for node in nodes for name in self._needed(node)))

    def _needed(self, node: Node) -> Iterator[str]:
        transform = self.learnt.transforms.get(node.label) if isinstance(node, Call) else None
        if not node.children:
            yield from (name.name for name in node.names if name.name not in CONSTANTS or name.name in self.columns)
        elif not isinstance(transform, Statistic):
            for child in node.children[:1] if transform else node.children:
                yield from self._needed(child)

    def new_rows(self, frame: Frame, nodes: Sequence[Node], given: Mapping[str, Column] | None = None) -> Rows:
        """The rows of new data that are complete in these variables, read as the training data were."""
        for name in self.columns_of(nodes):
            if name in frame.names or name in (given or ()):
                continue
            if name in self.roles.given:
                raise DataError(
                    f"The model was fitted with an array as {name[1:-1]}=, so new data need one too: "
                    f"give {name[1:-1]}= to this call, or fit with the name of a column."
                )
            role = "offset or exposure" if name in self.columns_of(self.offset_nodes) else "predictors"
            raise DataError(f"The new data have no column '{name}', which the model needs for its {role}. Add it.")
        scope = Scope(frame, self.learnt, given)
        absent = incomplete_rows(scope, nodes)
        return Rows(scope, slice(0, frame.n_rows) if absent is None else np.flatnonzero(~absent), self.levels)
