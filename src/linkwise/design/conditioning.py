"""Finds the aliased columns, and replaces nearly collinear ones by what is new in them.

Cross-products square the condition number, so they only nominate columns. The verdict comes from each nominee's
residual, computed from the rows. Repeating that is Gram-Schmidt with reorthogonalisation (Bjorck 1996, section 2.4)
for the few columns that need it. It works chunk by chunk, and keeps factors as codes.
"""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy import linalg

from linkwise.arrays import Bools, Floats, Ints
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.design.layout import Layout
from linkwise.families.response import weighted
from linkwise.linalg.block import Block
from linkwise.linalg.cholesky import cholesky, ordered_cholesky

_WEAK = 1e-5
_ALIASED = 1e-11
"""R's glm calls a column aliased at this relative size."""


@dataclass(frozen=True, eq=False)
class Reduction:
    """The solver's columns: the `combinations` of the layout's working columns, and then the `plain` ones."""

    plain: Bools
    combinations: Floats
    """One in each row, led by the working column in `combined`."""
    combined: Ints
    null: Floats
    """Combinations that are zero in every row of the data, each led by the working column in `aliased`."""
    aliased: Ints

    @staticmethod
    @lru_cache(maxsize=32)
    def none(size: int) -> Reduction:
        nothing, nowhere = np.zeros((0, size)), np.zeros(0, dtype=np.intp)
        return Reduction(np.ones(size, dtype=bool), nothing, nowhere, nothing, nowhere)

    @property
    def changes_nothing(self) -> bool:
        return not self.combined.size and not self.aliased.size

    @property
    def leaders(self) -> Ints:
        """The working column that each of the solver's columns stands for."""
        return np.concatenate([self.combined, np.flatnonzero(self.plain)])

    def block(self, block: Block) -> Block:
        return block if self.changes_nothing else block.select(self.plain, block.times(self.combinations).T)

    def chunk(self, chunk: Chunk) -> Chunk:
        return chunk.with_x(self.block(chunk.x))

    def columns(self, matrix: Floats) -> Floats:
        """`block` for a plain matrix with a column for each working column."""
        return matrix if self.changes_nothing else np.hstack([matrix @ self.combinations.T, matrix[:, self.plain]])

    def spread(self, stack: Floats) -> Floats:
        """Rows of the solver's coefficients, as coefficients of the working columns."""
        spread = stack[:, : len(self.combined)] @ self.combinations
        spread[:, self.plain] += stack[:, len(self.combined) :]
        return np.asarray(spread)

    def then(self, later: Reduction) -> Reduction:
        """This one, followed by a reduction of its own columns that drops none."""
        stays, combined = later.plain[: len(self.combined)], self.leaders[later.combined]
        return replace(
            self,
            plain=self.plain & ~np.isin(np.arange(len(self.plain)), combined),
            combinations=np.vstack([self.spread(later.combinations), self.combinations[stays]]),
            combined=np.concatenate([combined, self.combined[stays]]),
        )

    def estimable(self, block: Block) -> Bools:
        """The rows that are combinations of rows of the data."""
        size = np.abs(self.null).max(axis=1, keepdims=True)
        reach = 1 + np.abs(block.dense).max(axis=1, initial=0.0)
        return np.asarray((np.abs(block.times(self.null / size)) <= 1e-7 * reach).all(axis=0))


def gram_matrix(chunks: Store[Chunk]) -> Floats:
    return chunks.total(lambda chunk: chunk.x.gram(chunk.response.mass)).matrix()


def is_sound(gram: Floats) -> bool:
    """Whether cross-products keep enough digits for these columns as they are."""
    if (factor := cholesky(gram)) is None:
        return False
    sizes = gram.diagonal().tolist()
    floor = 1e-24 * max(sizes, default=0.0)
    return all(left > _WEAK * size + floor for left, size in zip(factor.pivots().tolist(), sizes, strict=True))


def reduction_of(chunks: Store[Chunk], layout: Layout, penalty: Floats | None = None) -> Reduction:
    """Takes columns in R's order, so the later of two aliased ones goes. A penalty counts as more rows."""
    size = len(layout.names)
    position, noise = np.argsort(layout.places), 8 * layout.noise()
    reduction, sizes = Reduction.none(size), None
    for _ in range(size + 2):
        gram = gram_matrix(chunks if reduction.changes_nothing else chunks.transformed(reduction.chunk))
        if penalty is not None:
            gram = gram + reduction.columns(reduction.columns(penalty).T)
        leaders = reduction.leaders
        order = np.argsort(position[leaders])
        floor = np.zeros(len(order))
        if sizes is None:
            sizes = np.sqrt(gram.diagonal())
            floor = np.where(sizes <= 4 * np.finfo(float).eps * sizes.max(), np.inf, (noise * sizes) ** 2)[order]
            sizes = np.where(sizes <= 4 * np.finfo(float).eps * sizes.max(), sizes.max(), sizes)
        weak, residuals = _weak_columns(gram, order, floor)
        if not weak.size:
            break
        residuals, nominees = reduction.spread(residuals), leaders[weak]
        left = chunks.total(partial(_squared_norms, residuals))
        if penalty is not None:
            left = left + _penalty_norms(residuals, penalty)
        left = np.sqrt(left)
        vanishes = left <= _ALIASED * sizes[nominees] + np.abs(residuals) @ (noise * sizes)
        stays = ~np.isin(reduction.combined, nominees)
        plain = reduction.plain.copy()
        plain[nominees] = False
        rescaled = residuals[~vanishes] * (sizes[nominees[~vanishes]] / left[~vanishes])[:, None]
        reduction = Reduction(
            plain,
            np.vstack([reduction.combinations[stays], rescaled]),
            np.concatenate([reduction.combined[stays], nominees[~vanishes]]),
            np.vstack([reduction.null, residuals[vanishes]]),
            np.concatenate([reduction.aliased, nominees[vanishes]]),
        )
        if vanishes.all():
            break
    return reduction


def orthogonalisation(chunks: Store[Chunk], positions: Ints) -> Reduction:
    """Replaces the nearly collinear among columns of full rank, whose places in R's order are `positions`."""
    gram = gram_matrix(chunks)
    weak, residuals = _weak_columns(gram, np.argsort(positions), 0.0)
    unchanged = Reduction.none(len(gram))
    if not weak.size:
        return unchanged
    stretch = np.sqrt(gram.diagonal()[weak] / chunks.total(partial(_squared_norms, residuals)))
    residuals *= np.where(np.isfinite(stretch) & (stretch > 0), stretch, 1.0)[:, None]
    return replace(unchanged, plain=~np.isin(np.arange(len(gram)), weak), combinations=residuals, combined=weak)


def _weak_columns(gram: Floats, order: Ints, floor: Floats | float) -> tuple[Ints, Floats]:
    """The columns that those before them all but determine, and for each the combination that is its residual."""
    lower, weak = ordered_cholesky(gram[np.ix_(order, order)], _WEAK * gram.diagonal()[order] + floor)
    residuals = np.zeros((int(weak.sum()), len(order)))
    residuals[np.arange(len(residuals)), order[weak]] = 1.0
    if weak.any() and not weak.all():
        strong, cross = lower[np.ix_(~weak, ~weak)], lower[np.ix_(weak, ~weak)]
        residuals[:, order[~weak]] = -linalg.solve_triangular(strong, cross.T, lower=True, trans="T").T
    return order[weak], residuals


def _squared_norms(combinations: Floats, chunk: Chunk) -> Floats:
    batches = (combinations[start : start + 32] for start in range(0, len(combinations), 32))
    return np.concatenate([weighted(chunk.x.times(batch) ** 2, chunk.response.mass).sum(axis=1) for batch in batches])


def _penalty_norms(combinations: Floats, penalty: Floats) -> Floats:
    norms = ((combinations @ penalty) * combinations).sum(axis=1)
    rounding = 1e-13 * (np.abs(combinations) @ np.sqrt(penalty.diagonal())) ** 2
    return np.asarray(np.where(norms > rounding, norms, 0.0))
