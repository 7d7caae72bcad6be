"""Some rows of a model matrix: dense columns first, then factors held as codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, combinations
from typing import Any, NamedTuple, cast

import numpy as np
lazy from scipy import sparse

from linkwise.arrays import Bools, Floats, Ints, dot
from linkwise.linalg.operators import Arrowhead, LowRankPlusDiagonal, is_large_factor

# Below this many cells, BLAS on the expanded columns beats the sparse routines' overhead.
_SMALL_CELLS = 40_000
_CACHED_CELLS = 32_768


class Slot(NamedTuple):
    """`width` columns of which each row has at most one non-zero: `values` (or one) in column `codes`.

    A code equal to `width` marks a row with none.
    """

    width: int
    codes: Ints
    values: Floats | None = None


@dataclass(slots=True, eq=False)
class Gram:
    """X'WX in pieces, so that adding chunks costs no more than the pieces that are not zero."""

    dense: Floats
    widths: tuple[int, ...] = ()
    coded: tuple[Floats, ...] = ()
    """Codes against dense columns, the diagonal of the codes, then a table for each pair of slots."""

    def __add__(self, other: Gram) -> Gram:
        if self.widths != other.widths:
            return Gram(self.matrix() + other.matrix())
        return Gram(self.dense + other.dense, self.widths, tuple(map(np.add, self.coded, other.coded, strict=False)))

    def operator(self) -> Floats:
        """`matrix`, but kept in parts if the last factor is large."""
        if not self.widths or not is_large_factor(self.widths[-1], len(self.dense) + sum(self.widths[:-1])):
            return self.matrix()
        cross, diagonal, *tables = self.coded
        *others, last = self.widths
        split, pairs = len(diagonal) - last, list(zip(combinations(range(len(self.widths)), 2), tables, strict=True))
        inner = [table for (_, second), table in pairs if second < len(others)]
        outer = [table.T for (_, second), table in pairs if second == len(others)]
        head = Gram(self.dense, tuple(others), (cross[:split], diagonal[:split], *inner)).matrix()
        return Arrowhead(head, np.hstack([cross[split:], *outer]), diagonal[split:]).as_array()

    def matrix(self) -> Floats:
        if not self.widths:
            return self.dense
        cross, diagonal, *pairs = self.coded
        first = len(self.dense)
        starts = list(accumulate(self.widths, initial=first))
        whole = np.zeros((starts[-1], starts[-1]))
        whole[:first, :first], whole[first:, :first], whole[:first, first:] = self.dense, cross, cross.T
        np.fill_diagonal(whole[first:, first:], diagonal)
        spans = [slice(start, start + width) for start, width in zip(starts, self.widths, strict=False)]
        for (rows, columns), table in zip(combinations(spans, 2), pairs, strict=True):
            whole[rows, columns], whole[columns, rows] = table, table.T
        return whole


class Block:
    """Offers X b, X'v and X'WX. A stack of vectors has one in each row."""

    def __init__(self, dense: Floats, slots: Sequence[Slot] = ()) -> None:
        self.n_rows, self.n_dense = dense.shape
        self.n_columns = self.n_dense + sum(slot.width for slot in slots)
        self.parts = self.dense, self.slots = dense, tuple(slots)
        if slots and self.n_rows * (self.n_columns - self.n_dense) <= _SMALL_CELLS:
            self.dense, self.slots, self.n_dense = self.expanded(), (), self.n_columns

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, self.parts

    def expanded(self) -> Floats:
        """The rows as a plain matrix. Not to be written to."""
        if not self.slots:
            return self.dense
        whole = np.zeros((self.n_rows, self.n_columns), order="F")
        whole[:, : self.n_dense] = self.dense
        for start, (width, codes, values) in zip(self._starts, self.slots, strict=False):
            rows = np.flatnonzero(codes < width)
            whole[rows, codes[rows].astype(np.intp) + start] = 1.0 if values is None else values[rows]
        return whole

    def take(self, rows: Ints | Bools | slice) -> Block:
        dense, slots = self.parts
        taken = [Slot(width, codes[rows], None if values is None else values[rows]) for width, codes, values in slots]
        if isinstance(rows, np.ndarray) and rows.dtype != bool:
            return Block(dense.T.take(rows, axis=1).T, taken)
        return Block(np.ascontiguousarray(dense.T[:, rows]).T, taken)

    def select(self, columns: Bools, leading: Floats) -> Block:
        """The columns of `leading`, then the marked ones of this block."""
        dense, slots = self.parts
        start, selected = dense.shape[1], []
        for width, codes, values in slots:
            kept = np.append(columns[start : start + width], False)
            if left := int(kept.sum()):
                selected.append(
                    Slot(left, np.where(kept, np.cumsum(kept) - 1, left).astype(codes.dtype)[codes], values)
                )
            start += width
        return Block(np.vstack([leading.T, dense.T[columns[: dense.shape[1]]]]).T, selected)

    def after(self, skipped: int) -> Block:
        """With so many columns of zeros in front, which take no memory."""
        if not skipped:
            return self
        (dense, slots), codes = self.parts, np.zeros(self.n_rows, dtype=np.int32)
        return Block(dense[:, :0], [Slot(skipped, codes + skipped), *(Slot(1, codes, one) for one in dense.T), *slots])

    def times(self, coefficients: Floats) -> Floats:
        if not self.slots:
            return dot(coefficients, self.dense.T)
        product = dot(coefficients[..., : self.n_dense], self.dense.T)
        coded = np.zeros((self.n_columns - self.n_dense + 1, *coefficients.shape[:-1]))
        coded[:-1] = coefficients[..., self.n_dense :].T
        product += (self._sparse @ coded).T
        return product

    def transposed_times(self, vector: Floats) -> Floats:
        product = dot(vector, self.dense)
        if not self.slots:
            return product
        return np.concatenate([product, (self._sparse_transposed @ vector.T)[:-1].T], axis=-1)

    def gram(self, weights: Floats | None) -> Gram:
        dense = _dense_gram(self.dense, weights)
        if not self.slots:
            return Gram(dense)
        scaled = self.dense if weights is None else np.multiply(self.dense, weights[:, None], order="C")
        cross = (self._sparse_transposed @ scaled)[:-1]
        diagonal = [np.bincount(s.codes, _product(weights, s.values, s.values), s.width + 1)[:-1] for s in self.slots]
        pairs = []
        for first, second in combinations(self.slots, 2):
            shape = (first.width + 1, second.width + 1)
            cells = np.multiply(first.codes, shape[1], dtype=np.intp) + second.codes
            table = np.bincount(cells, _product(weights, first.values, second.values), shape[0] * shape[1])
            pairs.append(table.reshape(shape)[:-1, :-1].astype(float, copy=False))
        widths = tuple(slot.width for slot in self.slots)
        return Gram(dense, widths, (cross, np.concatenate(diagonal, dtype=float), *pairs))

    def group_sums(self, groups: Ints, n_groups: int, values: Floats) -> Floats:
        """For each group, the sum of its rows times their values."""
        sums = [np.bincount(groups, values * column, n_groups)[:, None] for column in self.dense.T]
        for width, codes, own in self.slots:
            cells = np.multiply(groups, width + 1, dtype=np.intp) + codes
            sums.append(np.bincount(cells, _product(values, own), n_groups * (width + 1)).reshape(n_groups, -1)[:, :-1])
        return np.hstack([np.zeros((n_groups, 0)), *sums])

    def row_quadratic(self, matrix: Floats) -> Floats:
        """x'Mx for each row x, with M symmetric."""
        if isinstance(inverse := cast(object, matrix), LowRankPlusDiagonal):
            squares = [Slot(width, codes, _product(values, values)) for width, codes, values in self.slots]
            total: Floats = Block(self.dense * self.dense, squares).times(inverse.added)
            for start in range(0, len(inverse.root), 16):
                total += np.square(self.times(inverse.root[start : start + 16])).sum(axis=0)
            return total
        first = self.n_dense
        across = (matrix[:first, :first] @ self.dense.T).T
        if not self.slots:
            return np.asarray(np.einsum("ij,ij->i", across, self.dense))
        across += 2 * (self._sparse @ np.vstack([matrix[first:, :first], np.zeros(first)]))
        total = np.einsum("ij,ij->i", across, self.dense)
        entries = [
            (
                np.minimum(codes, width - 1).astype(np.intp) + start,
                (codes < width) * (1.0 if values is None else values),
            )
            for start, (width, codes, values) in zip(self._starts, self.slots, strict=False)
        ]
        for columns, values in entries:
            total += matrix.diagonal()[columns] * values * values
        for (columns, values), (others, other_values) in combinations(entries, 2):
            total += 2 * matrix[columns, others] * values * other_values
        return np.asarray(total)

    @property
    def _starts(self) -> list[int]:
        return list(accumulate((slot.width for slot in self.slots), initial=self.n_dense))

    @cached_property
    def _sparse(self) -> Any:
        """The slots as a sparse matrix with a fixed number of entries a row, and a last column for "none"."""
        count, spare = len(self.slots), self.n_columns - self.n_dense
        columns = np.empty((self.n_rows, count), dtype=np.int32)
        entries, row_starts = _unit_pattern(self.n_rows, count)
        if any(slot.values is not None for slot in self.slots):
            entries = entries.copy()
        for at, (start, (width, codes, values)) in enumerate(zip(self._starts, self.slots, strict=False)):
            lookup = np.arange(start - self.n_dense, start - self.n_dense + width + 1, dtype=np.int32)
            lookup[-1] = spare
            columns[:, at] = lookup.take(codes)
            if values is not None:
                entries[at::count] = values
        return sparse.csr_array((entries, columns.ravel(), row_starts), shape=(self.n_rows, spare + 1))

    @cached_property
    def _sparse_transposed(self) -> Any:
        return self._sparse.T


@lru_cache(maxsize=4)
def _unit_pattern(n_rows: int, per_row: int) -> tuple[Floats, Ints]:
    """Shared by all blocks of one shape."""
    return np.ones(n_rows * per_row), np.arange(0, n_rows * per_row + 1, per_row, dtype=np.int32)


def _product(*factors: Floats | None) -> Floats | None:
    product = None
    for factor in factors:
        if factor is not None:
            product = factor if product is None else product * factor
    return product


def _compressed(rows: Floats) -> Any:
    """The rows as a sparse matrix, if they are wide and mostly zero."""
    if rows.shape[1] < 256 or np.count_nonzero(rows) > rows.size // 32:
        return None
    return sparse.csr_array(rows)


def quadratic_rows(rows: Floats, matrix: Floats) -> Floats:
    """The diagonal of `sandwiched`."""
    if not isinstance(matrix, np.ndarray):
        return Block(rows).row_quadratic(matrix)
    if (compact := _compressed(rows)) is None:
        return np.asarray((dot(rows, matrix) * rows).sum(axis=1))
    at, columns = compact.nonzero()
    if len(columns) > 2 * len(rows) or (np.diff(compact.indptr) > 1).sum() > 32:
        return np.asarray(compact.multiply(compact @ matrix).sum(axis=1))
    # Nearly every row picks out one entry of the diagonal.
    result = np.bincount(at, compact.data**2 * matrix.diagonal()[columns], len(rows)).astype(float)
    several = np.diff(compact.indptr) > 1
    result[several] = ((compact[several] @ matrix) * rows[several]).sum(axis=1)
    return result


def sandwiched(rows: Floats, matrix: Floats) -> Floats:
    """rows @ matrix @ rows.T, for a symmetric matrix."""
    left = rows if not isinstance(matrix, np.ndarray) or (compact := _compressed(rows)) is None else compact
    return np.asarray(left @ (left @ matrix).T)


def _dense_gram(x: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return dot(x.T, x)
    n_rows, n_columns = x.shape
    if x.size <= _CACHED_CELLS or n_columns < 8 or weights.min() < 0:
        return dot(x.T * weights, x)
    # A'A takes half the work of A'B, and a strip that fits the cache is read while it is still there.
    roots, strip = np.sqrt(weights), max(2 * _CACHED_CELLS // n_columns, 1024)
    total = np.zeros((n_columns, n_columns))
    for start in range(0, n_rows, strip):
        scaled = x.T[:, start : start + strip] * roots[start : start + strip]
        total += dot(scaled, scaled.T)
    return total
