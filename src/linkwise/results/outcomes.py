"""Skovgaard's (1996) covariances, as sums over the responses that each row could have had."""

import math
from functools import reduce

import numpy as np
from scipy import special

from linkwise.arrays import Floats
from linkwise.data.stores import add
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.families.base import Family, RowParameters
from linkwise.families.response import Response, product, weighted
from linkwise.limits import Limit
from linkwise.linalg.block import Block
from linkwise.linalg.stacked import Stacked
from linkwise.results.base import Skovgaard

_ROWS = Limit(
    "rows for the r* correction of this model", 20_000, 'With so many it changes nothing: use method="profile".'
)
_MOST_COUNTS = 400
_BATCH = 128


class Outcomes:
    def __init__(self, frame: ModelFrame, params: Floats) -> None:
        _ROWS.check(frame.n_rows)
        self._family, self._first, self._parts = frame.spec.family, frame.spec.rank, []
        family, dispersion = self._family.at_own_parameters(params[self._first :])
        for chunk in frame.chunks.items("The r* correction"):
            order = np.argsort(np.atleast_2d(chunk.eta(params[: self._first]))[0], kind="stable")
            for start in range(0, len(order), _BATCH):
                part = chunk.take(order[start : start + _BATCH])
                response, chances = _possible(
                    family, family.row_parameters(part.eta(params[: self._first]), dispersion), part
                )
                self._parts.append((part, response, chances, *self._losses(params, part, response)))

    def _losses(self, params: Floats, chunk: Chunk, response: Response) -> tuple[Floats, Floats]:
        """For each response of each row, and their derivatives in each linear predictor and each other parameter."""
        family, dispersion = self._family.at_own_parameters(params[self._first :])
        terms = family.shape_terms(response, chunk.eta(params[: self._first]), dispersion, order=1)
        score = np.moveaxis(terms.score, -2, 0) if chunk.others else terms.score[None]
        return terms.loss, np.concatenate([-score, terms.gradient])

    def covariances(self, other: Floats) -> Skovgaard:
        sums = []
        for chunk, response, chances, *ours in self._parts:
            theirs = self._losses(other, chunk, response)
            possible = np.isfinite(ours[0]) & np.isfinite(theirs[0])
            gap, own, others = (np.where(possible, part, 0.0) for part in (ours[0] - theirs[0], ours[1], theirs[1]))
            x, weighty = with_constants(chunk, len(own) - len(chunk.parts)), chances * own
            grams = (
                x.gram(np.einsum("ayn,byn->abn", weighty, part), symmetric=False).matrix() for part in (own, others)
            )
            sums.append((*grams, x.transposed_times((weighty * gap).sum(axis=1))))
        return Skovgaard(*reduce(add, sums))


def with_constants(chunk: Chunk, count: int) -> Stacked:
    """The columns of every parameter: one of the family's own is a linear predictor with only an intercept."""
    return Stacked([*(part.x for part in chunk.parts), *[Block(np.ones((chunk.x.n_rows, 1)))] * count])


def _possible(whole: Family, fitted: RowParameters, chunk: Chunk) -> tuple[Response, Floats]:
    """A stack of responses, and the probability of each times the number of copies of its row.

    Counts are listed in full if they are few. Otherwise the positive part is integrated over its normal scores.
    """
    family, seen, mu = whole.base, chunk.response, whole.link.inverse(fitted.eta)
    precision = seen.weights if family.estimates_dispersion else None
    trials = 1.0 if seen.trials is None else seen.trials
    given = mu, fitted.dispersion if precision is None else fitted.dispersion / precision, trials
    none = np.zeros(len(mu)) if family.is_gaussian else family.cdf(0.0, *given)
    most = family.quantile(1 - 1e-11 * (1 - none), *given).max() if family.discrete else math.inf
    if (most := min(most, np.max(trials)) if family.has_trials else most) <= _MOST_COUNTS:
        y = np.repeat(np.arange(1.0, max(most, 1) + 1)[:, None], len(mu), axis=1)
        chances = np.exp(family.log_likelihood(y, *given))
    else:
        scores = np.linspace(-6, 6, _MOST_COUNTS if family.discrete else 41)[:, None]
        y = np.maximum(
            family.quantile(none + (1 - none) * special.ndtr(scores), *given),
            1.0 if family.discrete else -math.inf if family.is_gaussian else 1e-300,
        )
        y = np.where(family.in_support(y / trials) & np.isfinite(y), y, mu * trials)
        chances = np.broadcast_to(np.exp(-0.5 * scores * scores), y.shape)
    zero = np.asarray(fitted.zero + (1 - fitted.zero) * none * (not whole.hurdle))
    chances = chances * ((1 - zero) / np.maximum(chances.sum(axis=0), 1e-300))
    if zero.any():
        y, chances = np.vstack([np.zeros(len(mu)), y]), np.vstack([zero, chances])
    response = Response(np.minimum(y / trials, 1) if family.has_trials else y, precision, seen.trials)
    return response, weighted(
        chances, seen.frequency if family.estimates_dispersion else product(seen.weights, seen.frequency)
    )
