"""The likelihood of zero-inflated (Lambert 1992) and hurdle (Mullahy 1986) counts, from that of any count family."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.chunk import Chunk
from linkwise.families.base import Family
from linkwise.families.response import Response, weighted
from linkwise.fitting.joint.surface import Derivatives, RowModel
from linkwise.linalg.block import Block

LEAST_ETA = -100.0
"""Below this a truncated count has reached its limit, and its formulas would be 0 / 0."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ZeroChunk(Chunk):
    """The rows of the count part, with the same rows of the zero part."""

    zero: Chunk

    @staticmethod
    def of(count: Chunk, zero: Chunk) -> ZeroChunk:
        return ZeroChunk(
            count.x, count.response, count.offset, count.cluster, zero=replace(zero, response=count.response)
        )

    def take(self, rows: Ints | Bools | slice) -> ZeroChunk:
        return ZeroChunk.of(super().take(rows), self.zero.take(rows))


@dataclass(frozen=True, eq=False)
class ZeroRows(RowModel):
    """The second linear predictor is the log odds of an extra zero or, in a hurdle, of any zero."""

    hurdle: bool

    @property
    def is_orthogonal(self) -> bool:
        return False

    def blocks(self, chunk: Chunk) -> list[Block]:
        return [chunk.x, zero_side(chunk).x]

    def log_odds(self, params: Floats, chunk: Chunk) -> Floats:
        return zero_side(chunk).eta(params[self.spans[1]])

    def zero_probability(self, params: Floats, chunk: Chunk, of_family: Floats) -> Floats:
        zero: Floats = special.expit(self.log_odds(params, chunk))
        return zero if self.hurdle else zero + (1 - zero) * of_family

    def derivatives(self, params: Floats, chunk: Chunk, response: Response) -> Derivatives:
        family, eta, odds = self.family_at(params), self.eta(params, chunk), self.log_odds(params, chunk)
        bare = response if response.mass is None else Response(response.y)
        loss, gradient, hessian = (_hurdle if self.hurdle else _inflated)(family, bare, eta, odds)
        mass = response.mass
        return Derivatives(
            weighted(loss, mass),
            [weighted(part, mass) for part in gradient],
            [[weighted(part, mass) for part in row] for row in hessian],
        )


def zero_side(chunk: Chunk) -> Chunk:
    assert isinstance(chunk, ZeroChunk)
    return chunk.zero


def at_zero(family: Family, eta: Floats) -> Derivatives:
    """Of minus the log of the family's probability of a zero."""
    return Derivatives.of(family.shape_terms(Response(np.zeros(1)), eta))


def _logistic(odds: Floats) -> tuple[Floats, Floats, Floats]:
    """The probability, its complement, and minus the log of the complement."""
    small = np.exp(-np.abs(odds))
    larger, above = 1 / (1 + small), odds > 0
    smaller = small * larger
    return np.where(above, larger, smaller), np.where(above, smaller, larger), np.maximum(odds, 0) + np.log1p(small)


def _inflated(family: Family, response: Response, eta: Floats, odds: Floats) -> Derivatives:
    count = Derivatives.of(family.shape_terms(response, np.minimum(eta, 200.0)))
    zero, complement, cost = _logistic(odds)
    # `extra` is the chance that this row is an extra zero, given its count.
    after = np.where(response.y == 0, odds + count.loss, -800.0)
    extra, ordinary, gain = _logistic(after)
    loss = np.where(after > 0, cost - odds + np.log(np.maximum(extra, 0.5)), count.loss + cost - gain)
    doubt = extra * ordinary
    mixed = [-doubt * part for part in count.gradient]
    hessian = [
        [ordinary * part + mixed[k] * count.gradient[j] for j, part in enumerate(row)]
        for k, row in enumerate(count.hessian)
    ]
    score = np.where(odds > 0, ordinary - complement, zero - extra)
    return _with_zero_part(
        Derivatives(loss, [ordinary * part for part in count.gradient], hessian),
        score,
        zero * complement - doubt,
        mixed,
    )


def _hurdle(family: Family, response: Response, eta: Floats, odds: Floats) -> Derivatives:
    is_zero = response.y == 0
    eta = np.maximum(np.where(is_zero.reshape(-1, len(eta)).all(axis=0), 0.0, eta), LEAST_ETA)
    count, none = Derivatives.of(family.shape_terms(response, eta)), at_zero(family, eta)
    zero, complement, cost = _logistic(odds)
    some = -np.expm1(-none.loss)
    ratio, kept = np.exp(-none.loss) / some, ~is_zero
    pulls = [ratio * part for part in none.gradient]
    gradient = [kept * (part + pull) for part, pull in zip(count.gradient, pulls, strict=True)]
    hessian = [
        [kept * (part + ratio * none.hessian[k][j] - pulls[k] * none.gradient[j] / some) for j, part in enumerate(row)]
        for k, row in enumerate(count.hessian)
    ]
    loss = cost + np.where(is_zero, -odds, count.loss + np.log(some))
    unrelated = [np.zeros_like(loss)] * len(gradient)
    return _with_zero_part(
        Derivatives(loss, gradient, hessian), np.where(is_zero, -complement, zero), zero * complement, unrelated
    )


def _with_zero_part(count: Derivatives, gradient: Floats, curvature: Floats, mixed: list[Floats]) -> Derivatives:
    """Puts the derivatives in the log odds in second place. `mixed` are those with each of the count's."""
    shapes = [[row[0], part, *row[1:]] for row, part in zip(count.hessian[1:], mixed[1:], strict=True)]
    return Derivatives(
        count.loss,
        [count.gradient[0], gradient, *count.gradient[1:]],
        [count.hessian[0], [mixed[0], curvature], *shapes],
    )
