"""Robust covariances: HC0 to HC3 (MacKinnon & White 1985) and clustered (Cameron & Miller 2015)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.errors import DataError, MethodError
from linkwise.linalg.block import Gram
from linkwise.linalg.stacked import Matrix
from linkwise.results.jackknife import ClusterJackknife
from linkwise.results.leverage import FullLeverage, full_leverage

KINDS = ("model", "HC0", "HC1", "HC2", "HC3")


class RowScores(NamedTuple):
    """Each row's score is `x` times its `score`."""

    x: Matrix
    score: Floats
    weight: Floats | None
    """The expected information in its one linear predictor, for leverages."""


class RobustCovariance(NamedTuple):
    matrix: Floats
    words: str
    n_clusters: int
    full_leverage: FullLeverage | None
    jackknife: ClusterJackknife | None


def robust_covariance(
    frame: ModelFrame,
    chunks: Store[Chunk],
    scores: Callable[[Chunk], RowScores],
    bread: Floats,
    kind: str,
    dispersion: float = 1.0,
) -> RobustCovariance | None:
    """None unless one was asked for. `bread` is the inverse of the information, in the units of the scores."""
    if frame.spec.roles.cluster is None and kind == "model":
        return None

    def squares(scales: Floats | None) -> Floats:
        return chunks.total(partial(_meat, scores, bread, "HC0", scales)).matrix()

    matrix, words, count = _sandwich(frame, chunks, scores, bread, kind)
    missed, size = full_leverage(frame, squares, bread, matrix, dispersion), frame.spec.rank
    wanted = count and kind in ("model", "HC3") and len(frame.spec.predictors) == 1
    if not (wanted and ClusterJackknife.suits(count, size)) or (jackknife := _jackknife(frame, chunks, scores)) is None:
        return RobustCovariance(matrix, words, count, missed, None)
    matrix = linalg.block_diag(jackknife.covariance, matrix[size:, size:])
    return RobustCovariance(matrix, f"clustered (jackknife, {count} clusters)", count, missed, jackknife)


def _jackknife(
    frame: ModelFrame, chunks: Store[Chunk], scores: Callable[[Chunk], RowScores]
) -> ClusterJackknife | None:
    """None on a boundary, where the expected information is infinite."""
    size = frame.spec.rank
    sums: dict[int, Floats] = {}
    for part in chunks.map(partial(_cluster_information, scores)):
        for cluster, own in part.items():
            sums[cluster] = own + sums.get(cluster, 0.0)
    if len(sums) < 2 or not np.isfinite(stack := np.array([sums[cluster] for cluster in sorted(sums)])).all():
        return None
    return ClusterJackknife(stack[:, :size], stack[:, size], frame.n_rows)


def _cluster_information(scores: Callable[[Chunk], RowScores], chunk: Chunk) -> dict[int, Floats]:
    """Each cluster's information, with its score as one more row."""
    (_, score, weight), found = scores(chunk), {}
    assert chunk.cluster is not None and weight is not None
    score, order = np.atleast_2d(score)[0], np.argsort(chunk.cluster, kind="stable")
    clusters, starts = np.unique(chunk.cluster[order], return_index=True)
    for cluster, rows in zip(clusters.tolist(), np.split(order, starts[1:]), strict=False):
        x = chunk.x.take(rows)
        found[cluster] = np.vstack([x.gram(weight[rows]).matrix(), x.transposed_times(score[rows])])
    return found


def _sandwich(
    frame: ModelFrame, chunks: Store[Chunk], scores: Callable[[Chunk], RowScores], bread: Floats, kind: str
) -> tuple[Floats, str, int]:
    size, cluster = frame.n_observations, frame.spec.roles.cluster
    left = np.float64(size - frame.spec.rank)
    if cluster is None:
        meat = chunks.total(partial(_meat, scores, bread, kind, None)).matrix()
        return (bread @ meat @ bread * (size / left if kind == "HC1" else 1.0), f"robust ({kind})", 0)
    if kind == "HC2":
        raise MethodError('vcov="HC2" is for independent rows. With cluster=, leave vcov= out to get the jackknife.')
    count = len(frame.spec.levels[cluster.label])
    limits.CELLS.check(count * len(bread), "clusters times coefficients")
    totals, seen = np.zeros((count, len(bread))), np.zeros(count, dtype=bool)
    for clusters, sums in chunks.map(partial(_cluster_scores, scores)):
        totals[clusters] += sums
    for clusters in frame.chunks.map(lambda chunk: np.unique(np.asarray(chunk.cluster))):
        seen[clusters] = True
    if (count := int(seen.sum())) < 2:
        raise DataError(f"cluster= {cluster.label} has only one cluster. Clustered errors need two or more.")
    pushed, factor = totals @ bread, count / (count - 1) * (1.0 if kind == "HC0" else (size - 1) / left)
    return (pushed.T @ pushed * factor, f"clustered ({'HC0' if kind == 'HC0' else 'CR1'}, {count} clusters)", count)


def _meat(scores: Callable[[Chunk], RowScores], bread: Floats, kind: str, scales: Floats | None, chunk: Chunk) -> Gram:
    x, score, weight = scores(chunk)
    copies = 1.0 if chunk.response.frequency is None else chunk.response.frequency
    squares = (score * score if score.ndim == 1 else score[:, None] * score) / copies
    if kind not in ("HC2", "HC3"):
        return x.gram(squares if scales is None else squares * scales[chunk.cluster])
    if weight is None:
        raise MethodError(
            f'vcov="{kind}" needs the leverage of each row, which has one for each linear predictor. Use vcov="HC1".'
        )
    size = chunk.x.n_columns
    if ((slack := 1 - weight * chunk.x.row_quadratic(bread[:size, :size]) / copies) < 1e-10).any():
        raise MethodError(
            f'vcov="{kind}" divides by one minus each row\'s leverage, and a row here has a leverage of one, '
            'as when it is alone in its level. Use vcov="HC1", or merge rare levels.'
        )
    return x.gram(squares / (slack if kind == "HC2" else slack * slack))


def _cluster_scores(scores: Callable[[Chunk], RowScores], chunk: Chunk) -> tuple[Ints, Floats]:
    assert chunk.cluster is not None
    (clusters, which), (x, score, _) = np.unique(chunk.cluster, return_inverse=True), scores(chunk)
    return clusters, x.group_sums(which, len(clusters), score)
