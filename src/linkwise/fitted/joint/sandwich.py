"""Robust covariances of all the parameters of a joint model.

Each row's score becomes a row of a least-squares problem whose residuals are one, and that has the same sandwich.
"""

import copy
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.errors import MethodError
from linkwise.families import Gaussian
from linkwise.families.response import Response
from linkwise.fitted.leverage import FullLeverage, full_leverage
from linkwise.fitted.sandwich import clustered_sandwich, leverage_divisor, sandwich
from linkwise.fitting.joint.shape import JointOptimum
from linkwise.fitting.joint.surface import RowModel
from linkwise.linalg.block import Block, Slot


def robust_covariance(
    design: Design, rows: RowModel, optimum: JointOptimum, kind: str
) -> tuple[Floats, int, FullLeverage | None]:
    """With the number of clusters, or zero, and what it cannot see."""
    params, clustered = optimum.solution.params, design.sample.roles.cluster is not None
    by_leverage = kind in ("HC2", "HC3") and not clustered
    if by_leverage and len(rows.widths) > 1:
        raise MethodError(
            f'vcov="{kind}" needs the leverage of each row, and with a zero part there are two. Use vcov="HC1".'
        )
    scores = optimum.chunks.transformed(
        partial(_scores, rows, params, optimum.covariance, kind if by_leverage else None)
    )
    dense = next(optimum.chunks.map(partial(_dense_widths, rows)))
    is_coded = np.concatenate([np.arange(width) >= count for width, count in zip(rows.widths, dense, strict=True)])
    order = np.argsort(np.pad(is_coded, (0, len(params) - len(is_coded))), kind="stable")
    both = copy.copy(design)
    both.rank = rows.n_coefficients
    arguments = both, scores, Gaussian(), np.zeros(len(params)), optimum.covariance[np.ix_(order, order)]
    covariance, count = (
        clustered_sandwich(*arguments, kind) if clustered else (sandwich(*arguments, "HC0" if by_leverage else kind), 0)
    )
    back, found = np.ix_(*[np.argsort(order)] * 2), full_leverage(*arguments, covariance)
    return covariance[back], count, found and FullLeverage(found.whole[back], found.missed[back])


def _dense_widths(rows: RowModel, chunk: Chunk) -> list[int]:
    return [block.parts[0].shape[1] for block in rows.blocks(chunk)]


def _scores(rows: RowModel, params: Floats, bread: Floats, by_leverage: str | None, chunk: Chunk) -> Chunk:
    """The dense columns of each predictor come first, then the other parameters, then the coded columns."""
    response, blocks = chunk.response, rows.blocks(chunk)
    gradient = np.array(rows.derivatives(params, chunk, response).gradient)
    if response.frequency is not None:
        gradient /= response.frequency
    if by_leverage:
        weight = rows.family_at(params).terms(response, rows.eta(params, chunk), "expected").weight
        assert weight is not None
        own = bread[rows.spans[0], rows.spans[0]] / rows.dispersion_at(params)
        gradient /= np.sqrt(leverage_divisor(chunk, weight, own, by_leverage))
    pairs = list(zip(blocks, gradient, strict=False))
    dense = np.vstack([*(block.parts[0].T * part for block, part in pairs), gradient[len(blocks) :]]).T
    slots = [
        Slot(width, codes, part if values is None else part * values)
        for block, part in pairs
        for width, codes, values in block.parts[1]
    ]
    return Chunk(
        Block(dense, slots), Response(np.ones(len(dense)), frequency=response.frequency), cluster=chunk.cluster
    )
