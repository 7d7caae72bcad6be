"""Skovgaard's (1996) covariances, as sums over the responses that each row could have had."""

import math

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.families.response import Response, product, weighted
from linkwise.fitted.base import Skovgaard
from linkwise.fitting.joint.surface import RowModel
from linkwise.limits import Limit

_ROWS = Limit(
    "rows for the r* correction of this model", 20_000, 'With so many it changes nothing: use method="profile".'
)
_MOST_COUNTS = 400
_BATCH = 128


class Outcomes:
    def __init__(self, rows: RowModel, design: Design, params: Floats) -> None:
        _ROWS.check(design.n_rows)
        self._rows, self._params, self._parts = rows, params, []
        for chunk in design.chunks.items("The r* correction"):
            order = np.argsort(rows.eta(params, chunk), kind="stable")
            for start in range(0, len(order), _BATCH):
                part = chunk.take(order[start : start + _BATCH])
                response, chances = _possible(rows, params, part)
                self._parts.append((part, response, chances, rows.derivatives(params, part, response)[:2]))

    def covariances(self, other: Floats) -> Skovgaard:
        rows, size = self._rows, len(self._params)
        information, scores, likelihoods = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
        for chunk, response, chances, (loss, gradient) in self._parts:
            other_loss, other_gradient, _ = rows.derivatives(other, chunk, response)
            possible = np.isfinite(loss) & np.isfinite(other_loss)
            first = [chances * np.where(possible, part, 0.0) for part in gradient]

            def covariance(k: int, values: Floats, first: list[Floats] = first, possible: Bools = possible) -> Floats:
                return np.asarray((first[k] * np.where(possible, values, 0.0)).sum(axis=0))

            for k, span in enumerate(rows.spans):
                for j, across in enumerate(rows.spans):
                    information[span, across] += rows.crossed(chunk, k, j, covariance(k, gradient[j]))
                    scores[span, across] += rows.crossed(chunk, k, j, covariance(k, other_gradient[j]))
            likelihoods += rows.carried(chunk, [covariance(k, loss - other_loss) for k in range(len(first))])
        return Skovgaard(information, scores, likelihoods)


def _possible(rows: RowModel, params: Floats, chunk: Chunk) -> tuple[Response, Floats]:
    """A stack of responses, and the probability of each times the number of copies of its row.

    Counts are listed in full if they are few. Otherwise the positive part is integrated over its normal scores.
    """
    family, seen = rows.family_at(params), chunk.response
    precision = seen.weights if family.estimates_dispersion else None
    trials = 1.0 if seen.trials is None else seen.trials
    mu, dispersion = family.link.inverse(rows.eta(params, chunk)), rows.dispersion_at(params)
    given = mu, dispersion if precision is None else dispersion / precision, trials
    none = family.cdf(0.0, *given)
    most = family.quantile(1 - 1e-11 * (1 - none), *given).max() if family.discrete else math.inf
    if (most := min(most, np.max(trials)) if family.has_trials else most) <= _MOST_COUNTS:
        y = np.repeat(np.arange(1.0, max(most, 1) + 1)[:, None], len(mu), axis=1)
        chances = np.exp(family.log_likelihood(y, *given))
    else:
        scores = np.linspace(-6, 6, _MOST_COUNTS if family.discrete else 41)[:, None]
        y = np.maximum(
            family.quantile(none + (1 - none) * special.ndtr(scores), *given), 1.0 if family.discrete else 1e-300
        )
        y = np.where(family.in_support(y / trials) & np.isfinite(y), y, mu * trials)
        chances = np.broadcast_to(np.exp(-0.5 * scores * scores), y.shape)
    zero = rows.zero_probability(params, chunk, none)
    chances = chances * ((1 - zero) / np.maximum(chances.sum(axis=0), 1e-300))
    if zero.any():
        y, chances = np.vstack([np.zeros(len(mu)), y]), np.vstack([zero, chances])
    response = Response(np.minimum(y / trials, 1) if family.has_trials else y, precision, seen.trials)
    return response, weighted(
        chances, seen.frequency if family.estimates_dispersion else product(seen.weights, seen.frequency)
    )
