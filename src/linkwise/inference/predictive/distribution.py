"""Which distribution a model's responses have, and what a row's weight does to it."""

from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.errors import MethodError
from linkwise.families.base import Family
from linkwise.families.poisson import Poisson, QuasiPoisson
from linkwise.families.response import weighted
from linkwise.fitted.base import FittedModel
from linkwise.inference.predictive import stand_ins
from linkwise.inference.predictive.laws import Law, Sizes


@dataclass(frozen=True)
class Distribution:
    family: Family
    """The model's own or, for a quasi family, a stand-in that suits the responses."""
    rates: bool = False
    """Whether each response is a count divided by its weight."""
    is_simulated_by_model: bool = True

    @staticmethod
    def of(model: FittedModel) -> Distribution:
        family = model.family
        if np.isnan(model.dispersion):
            raise MethodError(
                "The model has as many coefficients as rows, so nothing is left to estimate how the response varies. "
                "Drop a term, or add rows."
            )
        may_be_rates = isinstance(family, Poisson | QuasiPoisson) and model.design.sample.roles.weights is not None
        if family.has_likelihood and not (may_be_rates and len(model.designs) == 1):
            return Distribution(family)
        plain, scaled, trials = np.logical_not(model.design.chunks.total(_fractions))
        if family.has_likelihood:
            return Distribution(family, rates=not plain, is_simulated_by_model=not plain)
        if family.has_trials:
            stand_in: type[Family] = stand_ins.MatchedSuccesses if scaled and trials else stand_ins.MatchedProportions
        else:
            stand_in = stand_ins.MatchedCounts if plain or scaled else stand_ins.MatchedAmounts
        return Distribution(stand_in(family.link), bool(may_be_rates and scaled and not plain), False)

    @property
    def uses_weights(self) -> bool:
        """If not, they only say how much each row counted in the fit."""
        return self.rates or self.family.estimates_dispersion

    def law(self, dispersion: float, sizes: Sizes) -> Law:
        if self.rates:
            return Law(self.family, dispersion, exposure=sizes.weights)
        weights = sizes.weights if self.uses_weights else 1.0
        if self.family.has_trials:
            return Law(self.family, dispersion / weights, np.round(sizes.trials))
        return Law(self.family, dispersion / (weights * sizes.trials))


def _fractions(chunk: Chunk) -> tuple[int, int, int]:
    """How many are not whole: responses, responses times their trials or weights, and trials."""
    response = chunk.response
    scaled = weighted(response.y, response.weights if response.trials is None else response.trials)
    return _count(response.y), _count(scaled), 0 if response.trials is None else _count(response.trials)


def _count(values: Floats) -> int:
    return int((np.abs(values - np.round(values)) > 1e-7).sum())
