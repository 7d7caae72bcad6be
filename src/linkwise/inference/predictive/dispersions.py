"""What is known about a model's dispersion, or about the parameter that does its job."""

import math
from dataclasses import dataclass, replace

import numpy as np

from linkwise.arrays import Bools, Ints, Numbers
from linkwise.families.base import Family
from linkwise.inference.pearson import pearson_accuracy
from linkwise.inference.predictive.quadrature import variance_ratio
from linkwise.inference.predictive.response import ResponseDistribution, taken
from linkwise.inference.wald import estimates
from linkwise.results.base import FittedModel
from linkwise.results.estimators import is_additive, is_mixed


@dataclass(frozen=True)
class Dispersion:
    """The true value over the estimate is df / chi-square."""

    df: float = math.inf
    shape_error: float = 0.0
    """The standard error of the family's own parameter, such as theta, over its estimate."""
    bias: float = 1.0
    """The estimate is too small by about this factor."""
    log_variance: Numbers = 0.0
    """Where each row has its own dispersion, its log is normal, and this is the variance."""

    def take(self, at: Ints | Bools | slice) -> Dispersion:
        return replace(self, log_variance=taken(self.log_variance, at))

    @staticmethod
    def of(model: FittedModel) -> Dispersion:
        family = model.spec.family
        if "dispersion" in family.predictors:
            # As for a constant one, maximum likelihood makes no allowance for the mean's coefficients.
            is_restricted = model.method.reml if is_mixed(model) else is_additive(model) and model.method.name == "REML"
            spent = model.edf if is_additive(model) else model.spec.mean.rank
            size = model.frame.n_observations
            return Dispersion(bias=1.0 if is_restricted or family.discrete else size / max(size - spent, 1))
        if family.estimates_dispersion:
            df, bias = pearson_accuracy(model)
            return Dispersion(df, bias=bias)
        if not family.shape:
            return Dispersion()
        reported = model.auxiliary[family.shape_parameters[0].name]
        values, errors, _ = estimates(model, reported)
        error = float(np.abs(errors * reported.scale.slope(values) / reported.scale.answer(values))[0])
        return Dispersion(max(model.df_resid, 1), error) if 0 < error < math.inf else Dispersion()

    def at(self, conditional: ResponseDistribution, score: float) -> ResponseDistribution:
        """The distribution at a normal score of this knowledge."""
        ratio = float(variance_ratio(self.df, score))
        if np.any(self.log_variance):
            return replace(
                conditional, dispersion=conditional.dispersion * np.exp(score * np.sqrt(self.log_variance)) * self.bias
            )
        if not self.shape_error:
            return replace(conditional, dispersion=conditional.dispersion * ratio * self.bias)
        # The variance is linear in the parameter or in its reciprocal, which therefore moves as a variance would.
        widening = max(1 + self.shape_error * math.sqrt(self.df / 2) * (ratio - 1), 1e-3)
        family, middle = conditional.family, np.array(0.5)
        narrows = _rescaled(family, 2).observation_variance(middle, trials=2.0) < family.observation_variance(
            middle, trials=2.0
        )
        return replace(conditional, family=_rescaled(family, 1 / widening if narrows else widening))


def _rescaled(family: Family, factor: float) -> Family:
    link = family.shape_parameters[0].link
    return family.with_shape(link.forward(link.inverse(np.array(family.shape)) * factor))
