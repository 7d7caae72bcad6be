"""The cluster jackknife, with Hansen's (2025) degrees of freedom and scale for each estimand.

Leaving a cluster out is one Newton step, which is exact for a linear model.
"""

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.results.estimands import Estimands

_MOST_CELLS, _MOST_CLUSTERS = 20_000_000, 2000
_MOST_WORK = 2e9


class ClusterJackknife:
    def __init__(self, grams: Floats, scores: Floats, n_rows: int) -> None:
        """Each cluster's information and score, in the coefficients."""
        sizes, vectors = np.linalg.eigh(grams.sum(axis=0))
        kept = sizes > 1e-12 * sizes.max()
        roots: Floats = np.sqrt(sizes[kept])
        self._root: Floats = vectors[:, kept] / roots
        leverages, self._axes = np.linalg.eigh(self._root.T @ grams @ self._root)
        # What only one cluster determines cannot be estimated without it.
        self._leverages: Floats = np.where(leverages < 1 - 1e-9, leverages, 0.0)
        self._inflation: Floats = np.where(leverages < 1 - 1e-9, 1 / (1 - self._leverages), 0.0)
        changes = np.matvec(self._axes, self._inflation * np.vecmat(scores @ self._root, self._axes)) @ self._root.T
        self.covariance: Floats = changes.T @ changes
        self._shared_df = None
        if n_rows * grams.size > _MOST_WORK:
            self._shared_df = float(self._of_rows(np.eye(len(self._root)))[1].min())

    @staticmethod
    def suits(n_clusters: int, n_coefficients: int) -> bool:
        return 0 < n_clusters * n_coefficients**2 <= _MOST_CELLS and n_clusters <= _MOST_CLUSTERS

    def reference(self, estimands: Estimands, params: Floats) -> tuple[Numbers, Numbers]:
        """What divides the standard error, and the degrees of freedom. For very many rows, cautious shared ones."""
        if self._shared_df is not None:
            return 1.0, self._shared_df
        return self._of_rows(estimands.at(params)[1])

    def joint_reference(self, jacobian: Floats) -> tuple[float, float]:
        """What multiplies a Wald chi-square, and the denominator df, as for Hotelling's (Tipton & Pustejovsky 2015)."""
        rows = jacobian[:, : len(self._root)]
        lower = np.linalg.qr((rows @ self._root).T, mode="r").T
        scales, dfs = self._of_rows(np.linalg.lstsq(lower, rows)[0])
        df = 1 / float(np.mean(1 / dfs))
        left = max(df - len(rows) + 1, 1.0)
        return float(np.mean(scales**2)) * min(left / df, 1.0), left

    def _of_rows(self, rows: Floats) -> tuple[Floats, Floats]:
        """From the first two moments of the jackknife variance, if the model's own variance were true."""
        whitened: Floats = np.nan_to_num(rows[:, : len(self._root)], posinf=0.0, neginf=0.0) @ self._root
        first, second = np.zeros((2, len(rows)))
        batch = max(2**20 // (self._leverages.size + len(self._root) ** 2), 1)
        for start in range(0, len(rows), batch):
            at = slice(start, start + batch)
            turned: Floats = whitened[at] @ self._axes * self._inflation[:, None]
            pulled: Floats = turned * self._leverages[:, None]
            own, shared = np.vecdot(turned, pulled), np.vecdot(pulled, pulled)
            back: Floats = (pulled @ self._axes.swapaxes(1, 2)).swapaxes(0, 1)
            first[at] = (own - shared).sum(axis=0)
            second[at] = (own * (own - 2 * shared)).sum(axis=0) + np.square(back.swapaxes(1, 2) @ back).sum(axis=(1, 2))
        sizes: Floats = np.vecdot(whitened, whitened)
        is_known = first > 1e-9 * sizes
        scales: Floats = np.sqrt(first / sizes)
        dfs: Floats = first**2 / second
        return np.where(is_known, scales.clip(1), 1.0), np.where(is_known, dfs.clip(1), len(self._axes) - 1.0)
