"""The distribution of the largest |t| among several estimands (Hothorn, Bretz & Westfall 2008).

The statistics are a radius times a direction. The radius is integrated exactly, and the directions by a fixed Sobol
sequence (Genz & Bretz 2009, section 4.1.1), so every run gives the same answer.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special
lazy from scipy.optimize import brentq
lazy from scipy.stats import qmc

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.inference.reference import critical_value, p_values
from linkwise.inference.wald import estimates
from linkwise.linalg.cholesky import covariance_root
from linkwise.linalg.threads import parallel_map
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands

_WORK = 2**31
_BINS = 1024


class LargestT:
    def __init__(self, model: FittedModel, parts: list[Estimands]) -> None:
        self._model, self._parts = model, [counted for part in parts if (counted := self._counted(model, part)).size]
        self.count = sum(part.size for part in parts)
        marks = [estimates(model, part).irregular for part in parts]
        self._n_irregular = sum(int(marked.sum()) for marked in marks if marked is not None)
        each = (float(np.nanmin(model.reference_df(part))) for part in self._parts)
        self.df = math.inf if model.has_normal_scores else min(each, default=model.wald_df)
        self.rank, rows_of = self._principal_rows()
        self._reach = self._largest(rows_of) if self.rank else np.ones(1)

    def p_values(self, statistics: Floats) -> Floats:
        single = p_values(statistics, self.df)
        joint = np.array([self._tail(abs(statistic)) for statistic in statistics.tolist()])
        return np.asarray(np.clip(joint, single, np.minimum(self.count * single, 1.0)))

    def critical_value(self, level: float) -> float:
        low, high = (float(critical_value(1 - (1 - level) / shares, self.df)) for shares in (1, max(self.count, 1)))
        if self.rank + self._n_irregular <= 1 or not self._tail(low) > 1 - level:
            return low
        return (
            high if self._tail(high) >= 1 - level else float(brentq(lambda c: self._tail(c) - (1 - level), low, high))
        )

    def _tail(self, value: float) -> float:
        joint = self._radial_tail((value / self._reach) ** 2, max(self.rank, 1))
        if not self._n_irregular:
            return joint
        # One at infinity or on a boundary has no correlations, so Bonferroni's bound serves, or else Scheffe's.
        square = np.array([value * value])
        summed = (joint if self.rank else 0.0) + self._n_irregular * self._radial_tail(square, 1)
        return min(summed, self._radial_tail(square, len(self._model.params)))

    def _radial_tail(self, squares: Floats, rank: int) -> float:
        tails = special.chdtrc(rank, squares) if math.isinf(self.df) else special.fdtrc(rank, self.df, squares / rank)
        return float(tails.mean())

    @staticmethod
    def _counted(model: FittedModel, part: Estimands) -> Estimands:
        has_error = estimates(model, part).errors > 0
        return part if has_error.all() else part.take(np.flatnonzero(has_error))

    def _standardised(self, part: Estimands) -> Floats:
        model = self._model
        errors: Floats = np.sqrt(part.variances(model.params, model.covariance))
        return part.at(model.params)[1] / errors[:, None]

    def _principal_rows(self) -> tuple[int, Callable[[Estimands], Floats]]:
        """The rank, and for a part the rows that turn independent standard normals into its statistics."""
        model = self._model
        if any(part.has_own_variance for part in self._parts):
            limits.JOINT_ROWS.check(self.count)
            root = covariance_root(self._parts[0].covariance(model.params, model.covariance))
            root /= np.linalg.norm(root, axis=1, keepdims=True)
            rows = root @ _principal_axes(root.T @ root)
            return rows.shape[1], lambda _: _signed(rows)
        gram = sum(
            (self._standardised(part).T @ self._standardised(part) for part in self._parts), 0 * model.covariance
        )
        used = np.ix_(*[np.flatnonzero(gram.diagonal() > 0)] * 2)
        root = covariance_root(model.covariance[used])
        loadings = _signed(root @ _principal_axes(root.T @ gram[used] @ root))
        return loadings.shape[1], lambda part: self._standardised(part)[:, used[1][0]] @ loadings

    def _largest(self, rows_of: Callable[[Estimands], Floats]) -> Floats:
        """The largest |statistic| in each direction at radius one, as the means of equal bins."""
        power = int(np.clip(math.log2(_WORK / (self.count * (self.rank + 2))), 10, 15))
        directions = special.ndtri(qmc.Sobol(self.rank, rng=0).random_base2(power).clip(1e-12, 1 - 1e-12))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)

        def largest(part: Estimands) -> Floats:
            rows, found, step = rows_of(part), np.zeros(len(directions)), max(2**17 >> power, 32)
            for start in range(0, len(rows), step):
                found = np.maximum(found, np.abs(rows[start : start + step] @ directions.T).max(axis=0))
            return found

        reach = np.max(list(parallel_map(largest, self._parts)), axis=0)
        return np.asarray(np.sort(reach).reshape(_BINS, -1).mean(axis=1))


def _principal_axes(gram: Floats) -> Floats:
    sizes, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors[:, sizes > 1e-10 * sizes.max(initial=0.0)][:, ::-1])


def _signed(columns: Floats) -> Floats:
    """Fixes each column's sign, which LAPACK leaves to chance."""
    return np.asarray(columns * np.where(np.cos(np.arange(len(columns))) @ columns < 0, -1.0, 1.0))
