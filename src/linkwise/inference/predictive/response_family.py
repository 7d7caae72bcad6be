"""Which distribution a model's responses have, and what a row's weight does to it."""

from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.design.chunk import Chunk
from linkwise.errors import MethodError
from linkwise.families.base import Family
from linkwise.families.binomial import Binomial
from linkwise.families.poisson import Poisson, QuasiPoisson
from linkwise.families.response import weighted
from linkwise.inference.predictive import moment_matched
from linkwise.inference.predictive.response import ResponseDistribution, Sizes
from linkwise.results.base import FittedModel


@dataclass(frozen=True)
class ResponseFamily:
    family: Family
    """The model's own or, for a quasi family, a moment-matched one that suits the responses."""
    rates: bool = False
    """Whether each response is a count divided by its weight."""
    is_simulated_by_model: bool = True
    single: bool = False
    """Whether each response is one yes or no, so that its weight is no number of trials."""

    @staticmethod
    def of(model: FittedModel) -> ResponseFamily:
        family = model.family
        if np.isnan(model.dispersion):
            raise MethodError(
                "The model has as many coefficients as rows, so nothing is left to estimate how the response varies. "
                "Drop a term, or add rows."
            )
        is_weighted = model.spec.roles.weights is not None and len(model.spec.predictors) == 1
        may_be_rates = is_weighted and isinstance(family, Poisson | QuasiPoisson)
        if family.has_likelihood and not (may_be_rates or (is_weighted and family.has_trials)):
            return ResponseFamily(family)
        plain, scaled, sizes = np.logical_not(model.frame.chunks.total(fractions))
        # Counts over half a year are whole rates too, but whole counts times fractional weights seldom stay whole.
        rates = bool(may_be_rates and (not plain or (scaled and not sizes)))
        if family.has_trials and plain and not sizes and not model.spec.reader.counts:
            return ResponseFamily(Binomial(family.link), is_simulated_by_model=False, single=True)
        if family.has_likelihood:
            return ResponseFamily(family, rates, rates or family.has_trials)
        if family.has_trials:
            matched: type[Family] = (
                moment_matched.MatchedSuccesses if scaled and sizes else moment_matched.MatchedProportions
            )
        else:
            matched = moment_matched.MatchedCounts if plain or scaled else moment_matched.MatchedAmounts
        return ResponseFamily(matched(family.link), rates and bool(scaled), False)

    @property
    def uses_weights(self) -> bool:
        """If not, they only say how much each row counted in the fit."""
        return self.rates or self.family.estimates_dispersion

    def conditional(self, dispersion: Numbers, sizes: Sizes) -> ResponseDistribution:
        dispersion = dispersion if self.family.estimates_dispersion or self.family.dispersion_power else 1.0
        if self.rates:
            return ResponseDistribution(self.family, dispersion, exposure=sizes.weights)
        weights = sizes.weights if self.uses_weights else 1.0
        if self.family.has_trials:
            return ResponseDistribution(
                self.family, dispersion / weights, 1.0 if self.single else np.round(sizes.trials)
            )
        return ResponseDistribution(self.family, dispersion / (weights * sizes.trials))


def fractions(chunk: Chunk) -> tuple[int, int, int]:
    """How many are not whole: responses, responses times their trials or weights, and those trials or weights."""
    response = chunk.response
    sizes = response.weights if response.trials is None else response.trials
    return _count(response.y), _count(weighted(response.y, sizes)), 0 if sizes is None else _count(sizes)


def _count(values: Floats) -> int:
    return int((np.abs(values - np.round(values)) > 1e-7).sum())
