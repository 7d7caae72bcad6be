"""Robust covariances: HC0 to HC3 (MacKinnon & White 1985) and clustered (Cameron & Miller 2015)."""

from functools import partial

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.errors import DataError, MethodError
from linkwise.families.base import Family
from linkwise.linalg.block import Gram

KINDS = ("model", "HC0", "HC1", "HC2", "HC3")


def sandwich(design: Design, chunks: Store[Chunk], family: Family, params: Floats, bread: Floats, kind: str) -> Floats:
    """`bread` is the inverse of the information at a dispersion of one."""
    meat = chunks.total(partial(_meat, family, params, bread, kind)).matrix()
    size = design.n_observations
    return np.asarray(bread @ meat @ bread * (size / np.float64(size - design.rank) if kind == "HC1" else 1.0))


def clustered_sandwich(
    design: Design, chunks: Store[Chunk], family: Family, params: Floats, bread: Floats, kind: str
) -> tuple[Floats, int]:
    """The covariance, which is CR1 unless HC0 is asked for, and the number of clusters."""
    cluster = design.sample.roles.cluster
    assert cluster is not None
    if kind in ("HC2", "HC3"):
        raise MethodError(f'vcov="{kind}" is for independent rows. With cluster=, leave vcov= out to get CR1.')
    count = len(design.sample.levels[cluster.label])
    limits.CELLS.check(count * len(params), "clusters times coefficients")
    scores, seen = np.zeros((count, len(params))), np.zeros(count, dtype=bool)
    for clusters, sums in chunks.map(partial(_cluster_scores, family, params)):
        scores[clusters] += sums
    for clusters in design.chunks.map(lambda chunk: np.unique(np.asarray(chunk.cluster))):
        seen[clusters] = True
    if (count := int(seen.sum())) < 2:
        raise DataError(f"cluster= {cluster.label} has only one cluster. Clustered errors need two or more.")
    size = design.n_observations
    factor = count / (count - 1) * (1.0 if kind == "HC0" else (size - 1) / np.float64(size - design.rank))
    pushed = scores @ bread
    return pushed.T @ pushed * factor, count


def _meat(family: Family, params: Floats, bread: Floats, kind: str, chunk: Chunk) -> Gram:
    _, score, weight = family.terms(chunk.response, chunk.eta(params), "expected")
    copies = 1.0 if chunk.response.frequency is None else chunk.response.frequency
    squares = score * score / copies
    if kind in ("HC2", "HC3"):
        assert weight is not None
        squares /= leverage_divisor(chunk, weight, bread, kind)
    return chunk.x.gram(squares)


def leverage_divisor(chunk: Chunk, weight: Floats, bread: Floats, kind: str) -> Floats:
    """What HC2 or HC3 divides a row's squared score by."""
    copies = 1.0 if chunk.response.frequency is None else chunk.response.frequency
    slack = 1 - weight * chunk.x.row_quadratic(bread) / copies
    if (slack < 1e-10).any():
        raise MethodError(
            f'vcov="{kind}" divides by one minus each row\'s leverage, and a row here has a leverage of one, '
            'as when it is alone in its level. Use vcov="HC1", or merge rare levels.'
        )
    return slack if kind == "HC2" else slack * slack


def _cluster_scores(family: Family, params: Floats, chunk: Chunk) -> tuple[Ints, Floats]:
    assert chunk.cluster is not None
    clusters, which = np.unique(chunk.cluster, return_inverse=True)
    return clusters, chunk.x.group_sums(
        which, len(clusters), family.terms(chunk.response, chunk.eta(params), None).score
    )
