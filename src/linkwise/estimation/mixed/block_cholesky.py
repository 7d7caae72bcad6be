"""The blocked Cholesky factor of H = I + root' Z'WZ root, the curvature in the random effects.

Nested factors stay block-diagonal and are eliminated level by level. Only the factors crossed with them are dense.
The entries of the inverse that derivatives need come from the recursions of Takahashi, Fagan and Chen (1973).
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack
lazy from scipy import sparse

from linkwise.arrays import Floats, Ints
from linkwise.estimation.mixed.structure import Blocks, Structure, applied, composed, flipped, sandwiched
from linkwise.linalg.threads import parallel_map

_STRIP_CELLS = 2**21
_THREADED_WORK = 2**24


class NotPositive(ArithmeticError):
    """The curvature is not positive definite."""


class BlockCholesky:
    def __init__(self, structure: Structure, products: Blocks, roots: Sequence[Floats]) -> None:
        self.structure, self.products, self.roots = structure, products, roots
        self._nested = range(structure.n_nested)
        self._crossed = range(structure.n_nested, len(roots))
        blocks = {(f, g): sandwiched(roots[f].T, block, roots[g]) for (f, g), block in products.items()}
        for f, root in enumerate(roots):
            blocks[f, f] += np.eye(len(root))[:, :, None]
        # For nested f: the inverse of the diagonal block's factor at (f, f), and that times the coupling at (f, g).
        self._factor: Blocks = {}
        self._panels: list[_Panel] = []
        self._inverse: Blocks | None = None
        self.log_determinant = 0.0
        for f in self._nested:
            self._eliminate(f, blocks)
        if self._crossed:
            self._lower = self._dense_factor(blocks)
            self.log_determinant += 2 * float(np.log(self._lower.diagonal()).sum())

    def _later(self, f: int) -> range:
        return range(f + 1, len(self.roots))

    def _eliminate(self, f: int, blocks: Blocks) -> None:
        structure, factor = self.structure, self._factor
        factor[f, f] = _inverse_factors(blocks[f, f])
        self.log_determinant -= 2 * float(np.log(factor[f, f].diagonal()).sum())
        for h in self._later(f):
            factor[f, h] = composed(structure.cells[f, h].first.spread(factor[f, f]), blocks[f, h])
        for g in self._nested[f + 1 :]:
            for h in self._later(g - 1):
                fill = composed(structure.cells[f, h].first.spread(flipped(factor[f, g])), factor[f, h])
                blocks[g, h] -= structure.link(f, g, h).sums(fill)
        if self._crossed:
            self._panels.append(_Panel(structure, f, [factor[f, h] for h in self._crossed]))

    def _dense_factor(self, blocks: Blocks) -> Floats:
        dense = np.zeros((self.structure.n_dense,) * 2)
        for g in self._crossed:
            for h in self._later(g - 1):
                dense.ravel()[self.structure.places(g, h)] = blocks[g, h]
        for panel in self._panels:
            dense -= panel.gram()
        lower, failed = lapack.dpotrf(dense.T, lower=1, overwrite_a=1)
        if failed:
            raise NotPositive
        return np.asarray(lower)

    def solve(self, right: Floats) -> Floats:
        """For a vector, or for each row of a stack."""
        structure, factor = self.structure, self._factor
        solution = right.copy()
        parts = structure.split(solution)
        for f in self._nested:
            parts[f][...] = applied(factor[f, f], parts[f])
            for h in self._nested[f + 1 :]:
                parts[h] -= structure.cells[f, h].second.sums(applied(flipped(factor[f, h]), parts[f]))
        dense = solution[..., structure.starts[structure.n_nested] :]
        if self._crossed and dense.size:
            flat = [structure.joined([parts[f]]) for f in self._nested]
            dense -= sum(own @ panel.matrix for own, panel in zip(flat, self._panels, strict=True))
            dense[...] = lapack.dtrtrs(self._lower, dense.T, lower=1)[0].T
        return self._backward(solution)

    def draws(self, rng: np.random.Generator, count: int) -> Floats:
        """Normal effects with mean zero and the conditional covariance."""
        return self.structure.transformed(self.roots, self._backward(rng.normal(size=(count, self.structure.size))))

    def _backward(self, solution: Floats) -> Floats:
        """Solves with the transposed factor, in place."""
        structure, factor = self.structure, self._factor
        parts, dense = structure.split(solution), solution[..., structure.starts[structure.n_nested] :]
        if self._crossed and dense.size:
            dense[...] = lapack.dtrtrs(self._lower, dense.T, lower=1, trans=1)[0].T
        for f in reversed(self._nested):
            for h in self._nested[f + 1 :]:
                parts[f] -= applied(factor[f, h], structure.cells[f, h].second.spread(parts[h]))
            if self._crossed:
                parts[f] -= (self._panels[f].matrix @ dense.T).T.reshape(parts[f].shape)
            parts[f][...] = applied(flipped(factor[f, f]), parts[f])
        return solution

    def covariance_times(self, effects: Floats) -> Floats:
        """Multiplies by root H^-1 root', the conditional covariance of the effects."""
        structure = self.structure
        return structure.transformed(
            self.roots, self.solve(structure.transformed(self.roots, effects, transposed=True))
        )

    @property
    def inverse(self) -> Blocks:
        """H^-1, wherever Z'WZ has an entry."""
        # Not a cached_property: before Python 3.12 that holds a lock, which the threads that we wait for may need.
        if self._inverse is None:
            self._inverse = self._selected_inverse()
        return self._inverse

    def _selected_inverse(self) -> Blocks:
        structure, inverse = self.structure, {}
        if self._crossed:
            dense = lapack.dpotri(self._lower, lower=1)[0].T
            dense += np.triu(dense, 1).T
            inverse = {(g, h): dense.take(structure.places(g, h)) for g in self._crossed for h in self._later(g - 1)}
        for f in reversed(self._nested):
            crossed = (
                dict(zip(self._crossed, self._panels[f].times_at_entries(dense), strict=True)) if self._crossed else {}
            )
            root = self._factor[f, f]
            middle = np.eye(len(root))[:, :, None]
            for h in self._later(f):
                first = structure.cells[f, h].first
                pulled = sum(
                    (self._share(inverse, f, g, h) for g in self._later(f) if min(g, h) in self._nested),
                    crossed.get(h, 0.0),
                )
                assert isinstance(pulled, np.ndarray)
                inverse[f, h] = composed(first.spread(-flipped(root)), pulled)
                middle = middle + first.sums(composed(pulled, flipped(self._factor[f, h])))
            inverse[f, f] = composed(flipped(root), composed(middle, root))
        return inverse

    def _share(self, inverse: Blocks, f: int, g: int, h: int) -> Floats:
        """factor[f, g] @ inverse[g, h] at the cells of f and h, where g or h is a nested factor."""
        structure = self.structure
        between = inverse[g, h] if g <= h else flipped(inverse[h, g])
        if g in self._nested:
            return composed(
                structure.cells[f, h].first.spread(self._factor[f, g]), structure.link(f, g, h).spread(between)
            )
        return structure.cells[f, g].first.sums(composed(self._factor[f, g], structure.link(f, h, g).spread(between)))

    def covariance(self, inverse: Blocks, scale: float = 1.0) -> Blocks:
        """From the units of u to those of the effects. Of `self.inverse`, it is their conditional covariance."""
        return {(f, g): sandwiched(scale * self.roots[f], block, self.roots[g].T) for (f, g), block in inverse.items()}

    def determinant_slopes(self, inverse: Blocks) -> list[Floats]:
        """The derivative of log(det(H)) / 2 in each root, at fixed weights."""
        slopes = [np.zeros_like(root) for root in self.roots]
        for (f, g), block in self.products.items():
            pairs = np.dot(block.reshape(-1, block.shape[-1]), inverse[f, g].reshape(-1, block.shape[-1]).T)
            pairs = pairs.reshape(*block.shape[:2], *block.shape[:2])
            slopes[f] += np.einsum("abcd,bd->ac", pairs, self.roots[g])
            if f < g:
                slopes[g] += np.einsum("abcd,ac->bd", pairs, self.roots[f])
        return slopes


class _Panel:
    """The rows of the factor that couple one nested factor to all the crossed ones."""

    def __init__(self, structure: Structure, f: int, blocks: Sequence[Floats]) -> None:
        self._places = [structure.places(f, h) for h in range(structure.n_nested, len(structure.factors))]
        shape = structure.starts[f + 1] - structure.starts[f], structure.n_dense
        self.matrix: Any
        if shape[0] * shape[1] <= min(max(25 * sum(block.size for block in blocks), 100_000), 30_000_000):
            self.matrix = np.zeros(shape)
            for places, block in zip(self._places, blocks, strict=True):
                self.matrix.ravel()[places] = block
        else:
            entries = np.concatenate([block.ravel() for block in blocks])
            self.matrix = sparse.csr_array((entries, np.divmod(self._all_places(), shape[1])), shape=shape)

    def _all_places(self) -> Ints:
        return np.concatenate([places.ravel() for places in self._places])

    def gram(self) -> Floats:
        if not isinstance(self.matrix, np.ndarray):
            return np.asarray((self.matrix.T @ self.matrix).toarray())
        parts = parallel_map(lambda rows: self.matrix[rows].T @ self.matrix[rows], self._halves())
        return np.asarray(reduce(np.add, parts))

    def _halves(self) -> list[slice]:
        """The rows for each of two threads, if there is work enough."""
        rows, width = self.matrix.shape
        return (
            [slice(rows // 2), slice(rows // 2, None)]
            if rows * width * width > _THREADED_WORK and width < 1000
            else [slice(None)]
        )

    def times_at_entries(self, dense: Floats) -> list[Floats]:
        """panel @ dense at the panel's own entries, a strip of rows at a time so that memory stays small."""
        if isinstance(self.matrix, np.ndarray):
            product = np.empty_like(self.matrix)

            def fill(rows: slice) -> None:
                left, target = self.matrix[rows], product[rows]
                np.matmul(left, dense, out=target)

            list(parallel_map(fill, self._halves()))
            return [product.take(places) for places in self._places]
        places = self._all_places()
        order, values = np.argsort(places, kind="stable"), np.empty(len(places))
        places, (n_rows, width) = places[order], self.matrix.shape
        strip = max(_STRIP_CELLS // width, 1)
        for start in range(0, n_rows, strip):
            within = slice(*np.searchsorted(places, [start * width, (start + strip) * width]))
            values[order[within]] = (self.matrix[start : start + strip] @ dense).take(places[within] - start * width)
        parts = np.split(values, np.cumsum([own.size for own in self._places[:-1]]))
        return [part.reshape(own.shape) for part, own in zip(parts, self._places, strict=True)]


def _inverse_factors(blocks: Floats) -> Floats:
    """The inverse of each block's lower Cholesky factor, by elimination on all the blocks at once."""
    size = len(blocks)
    both = np.concatenate([blocks, np.broadcast_to(np.eye(size)[:, :, None], blocks.shape)], axis=1)
    for j in range(size):
        if not both[j, j].min() > 0:
            raise NotPositive
        both[j] /= np.sqrt(both[j, j])
        both[j + 1 :] -= both[j, j + 1 : size, None] * both[j]
    return np.asarray(both[:, size:])
