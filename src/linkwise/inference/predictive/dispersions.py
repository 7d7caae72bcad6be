"""What is known about a model's dispersion, or about the parameter that does its job."""

import math
from dataclasses import dataclass, replace

import numpy as np

from linkwise.arrays import Bools, Ints, Numbers
from linkwise.families.base import Family
from linkwise.inference.predictive.quadrature import variance_ratio
from linkwise.inference.predictive.response import ResponseDistribution, taken
from linkwise.inference.wald import estimates
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Scale
from linkwise.results.estimators import is_additive, is_mixed

_PLENTY = 100_000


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
            excess = _excess_noise(model)
            return Dispersion(model.df_resid / (1 + excess), bias=1 + excess / model.df_resid)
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


def _excess_noise(model: FittedModel) -> float:
    """With the mean estimated, Pearson's dispersion has 1 + dispersion * V''(mu) / 2 times a chi-square's variance."""
    if model.df_resid > _PLENTY or not model.frame.sample.in_memory:
        return 0.0
    family, chunk = model.family, model.frame.whole("The dispersion")
    mu = Scale.of_mean(family).answer(model.eta(chunk))
    bend = (family.variance(1.01 * mu) - 2 * family.variance(mu) + family.variance(0.99 * mu)) / (0.01 * mu) ** 2
    precision = 1.0 if chunk.response.precision is None else chunk.response.precision
    excess = np.average(
        np.nan_to_num(model.dispersion * bend / (2 * precision), posinf=0.0), weights=chunk.response.frequency
    )
    return float(np.clip(excess, 0, max(model.df_resid / 3 - 1, 0)))


def _rescaled(family: Family, factor: float) -> Family:
    link = family.shape_parameters[0].link
    return family.with_shape(link.forward(link.inverse(np.array(family.shape)) * factor))
