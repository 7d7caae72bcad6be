"""Predictions that leave terms out, or are for groups that the model has not seen."""

from collections.abc import Sequence

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import RandomTerm
from linkwise.errors import MethodError
from linkwise.fitted.estimands import Estimands, LinearEstimands, Scale
from linkwise.linalg.block import Block

_POINTWISE_ONLY = 'For new groups a GAM gives intervals one row at a time. For anything else use group="typical".'


class WithNewGroups(LinearEstimands):
    """Each row also holds the effects of its new groups, which have mean zero and this total variance."""

    not_profilable = "A new group has no effect in the fit."

    def __init__(
        self, rows: Block, shift: Floats | None, scale: Scale, estimable: Bools | None, spread: Floats
    ) -> None:
        super().__init__(rows, shift, scale, estimable)
        self.spread = spread

    @property
    def typical(self) -> LinearEstimands:
        return LinearEstimands(self.rows, self.shift, self.scale, self.estimable)

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        raise MethodError(_POINTWISE_ONLY)

    def pullback(self, params: Floats, weights: Floats) -> Floats:
        raise MethodError(_POINTWISE_ONLY)

    def variances(self, params: Floats, covariance: Floats) -> Floats:
        return super().variances(params, covariance) + self.spread

    def take(self, which: Ints) -> Estimands:
        shift = None if self.shift is None else self.shift[which]
        return WithNewGroups(self.rows.take(which), shift, self.scale, self._estimable_at(which), self.spread[which])


def new_groups(terms: Sequence[RandomTerm], sds: Sequence[float], rows: Rows, all_new: bool) -> tuple[Bools, Floats]:
    """The rows that are in a new group of any term, and the variance that those groups add."""
    is_new, spread = np.zeros(rows.n_rows, dtype=bool), np.zeros(rows.n_rows)
    for term, sd in zip(terms, sds, strict=True):
        width, codes, values = term.build(rows)
        size = np.ones(rows.n_rows) if values is None else values * term.unit
        unseen = ((codes == width) | all_new) & (size != 0)
        is_new |= unseen
        spread[unseen] += (size[unseen] * sd) ** 2
    return is_new, spread


def without_columns(block: Block, dropped: Bools) -> Block:
    """With zeros in the marked columns, which are whole slots if they are coded."""
    dense, slots = block.parts
    start, kept = dense.shape[1], []
    for slot in slots:
        kept.append(slot._replace(codes=np.full_like(slot.codes, slot.width)) if dropped[start] else slot)
        start += slot.width
    return Block(dense * ~dropped[: dense.shape[1]], kept)
