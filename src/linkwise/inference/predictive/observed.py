"""The rows of the data, each with its fitted distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.chunk import Chunk, joined_response
from linkwise.families.base import RowParameters
from linkwise.inference.predictive.response import ResponseDistribution, Sizes
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.linalg.threads import parallel_map
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Scale

_RUN = 65_536


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows that carry weight."""

    outcome: Floats
    frequency: Floats
    eta: Floats
    mu: Floats
    conditional: ResponseDistribution

    @staticmethod
    def of(model: FittedModel, distribution: ResponseFamily, what: str) -> Observed:
        chunks = model.frame.chunks.items(what)
        response, (eta, dispersion, zero) = joined_response(chunks), fitted_rows(model, chunks)
        conditional = distribution.conditional(dispersion, Sizes.of(response)).with_zeros(
            zero, model.spec.family.hurdle
        )
        frequency = np.ones(len(eta)) if response.frequency is None else response.frequency
        return Observed(
            conditional.outcome(response.y), frequency, eta, Scale.of_mean(model.family).answer(eta), conditional
        )

    def take(self, at: Ints | Bools | slice) -> Observed:
        return Observed(self.outcome[at], self.frequency[at], self.eta[at], self.mu[at], self.conditional.take(at))

    @cached_property
    def steps(self) -> tuple[Floats, Floats]:
        """The chance of less than each outcome, and of no more than it."""
        runs = [self.take(slice(start, start + _RUN)) for start in range(0, len(self.mu), _RUN)]
        below, upto = np.hstack(list(parallel_map(_steps, runs)))
        return below, upto

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        return self.conditional.moments(self.mu)

    @cached_property
    def pearson(self) -> Floats:
        """With unit variance, near enough."""
        mean, variance = self.moments
        return np.where(np.isfinite(self.eta) & (variance > 1e-140), (self.outcome - mean) / np.sqrt(variance), 0.0)


def _steps(seen: Observed) -> Floats:
    conditional = seen.conditional
    upto = conditional.cdf(seen.outcome, seen.mu)
    if conditional.family.discrete:
        return np.array([conditional.cdf(seen.outcome - 1, seen.mu), upto])
    return np.array([np.where(seen.outcome == conditional.least, 0.0, upto), upto])


def fitted_rows(model: FittedModel, chunks: Sequence[Chunk]) -> RowParameters:
    parts = zip(*map(model.row_parameters, chunks), strict=True)
    eta, dispersion, zero = (np.concatenate(each) if np.ndim(each[0]) else each[0] for each in parts)
    return RowParameters(eta, dispersion, zero)
