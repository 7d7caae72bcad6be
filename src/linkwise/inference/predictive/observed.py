"""The rows of the data, each with its fitted distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.chunk import Chunk
from linkwise.design.rows import Rows
from linkwise.families.response import Response
from linkwise.fitted.base import FittedModel
from linkwise.fitted.estimands import Scale
from linkwise.inference.predictive.distribution import Distribution
from linkwise.inference.predictive.laws import Law, Sizes
from linkwise.linalg.threads import parallel_map

_RUN = 65_536


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows that carry weight."""

    outcome: Floats
    frequency: Floats
    eta: Floats
    mu: Floats
    law: Law

    @staticmethod
    def of(model: FittedModel, distribution: Distribution, what: str) -> Observed:
        chunks = model.design.chunks.items(what)
        seen = Observed.without_zeros(model, distribution, chunks)
        return seen.with_zeros(model, model.design.weighty_rows(what))

    @staticmethod
    def without_zeros(model: FittedModel, distribution: Distribution, chunks: list[Chunk]) -> Observed:
        response, eta = joined_response(chunks), np.concatenate([model.eta(chunk) for chunk in chunks])
        law = distribution.law(model.dispersion, Sizes.of(response))
        frequency = np.ones(len(eta)) if response.frequency is None else response.frequency
        return Observed(law.outcome(response.y), frequency, eta, Scale.of_mean(model.family).answer(eta), law)

    def with_zeros(self, model: FittedModel, rows: Rows, at: Ints | slice = slice(None)) -> Observed:
        """These are the entries `at` of `rows`."""
        return Observed(self.outcome, self.frequency, self.eta, self.mu, with_fitted_zeros(self.law, model, rows, at))

    def take(self, at: Ints | Bools | slice) -> Observed:
        return Observed(self.outcome[at], self.frequency[at], self.eta[at], self.mu[at], self.law.take(at))

    @cached_property
    def steps(self) -> tuple[Floats, Floats]:
        """The chance of less than each outcome, and of no more than it."""
        runs = [self.take(slice(start, start + _RUN)) for start in range(0, len(self.mu), _RUN)]
        below, upto = np.hstack(list(parallel_map(_steps, runs)))
        return below, upto

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        return self.law.moments(self.mu)

    @cached_property
    def pearson(self) -> Floats:
        """With unit variance, near enough."""
        mean, variance = self.moments
        return np.where(np.isfinite(self.eta) & (variance > 1e-140), (self.outcome - mean) / np.sqrt(variance), 0.0)


def _steps(seen: Observed) -> Floats:
    law = seen.law
    upto = law.cdf(seen.outcome, seen.mu)
    if law.family.discrete:
        return np.array([law.cdf(seen.outcome - 1, seen.mu), upto])
    return np.array([np.where(seen.outcome == law.least, 0.0, upto), upto])


def joined_response(chunks: list[Chunk]) -> Response:
    parts = [(each.y, each.weights, each.trials, each.frequency) for each in (chunk.response for chunk in chunks)]
    y, *others = zip(*parts, strict=True)
    return Response(np.concatenate(y), *(None if arrays[0] is None else np.concatenate(arrays) for arrays in others))


def with_fitted_zeros(law: Law, model: FittedModel, rows: Rows, at: Ints | slice = slice(None)) -> Law:
    if (part := model.zero_part(rows)) is None:
        return law
    return law.with_zeros(part.predictor.scale.answer(model.settle(part.predictor).values[at]), part.hurdle)
