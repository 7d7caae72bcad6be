"""What is known about a model's dispersion, or about the parameter that does its job."""

import math
from dataclasses import dataclass, replace

import numpy as np

from linkwise.families.base import Family
from linkwise.fitted.base import FittedModel
from linkwise.fitted.estimands import Scale
from linkwise.inference.predictive.laws import Law
from linkwise.inference.predictive.quadrature import variance_ratio
from linkwise.inference.wald import estimates

_PLENTY = 100_000


@dataclass(frozen=True)
class Dispersion:
    """The true value over the estimate is df / chi-square."""

    df: float = math.inf
    shape_error: float = 0.0
    """The standard error of the family's own parameter, such as theta, over its estimate."""
    bias: float = 1.0
    """Pearson's estimate is too small by about this factor."""

    @staticmethod
    def of(model: FittedModel) -> Dispersion:
        family = model.family
        if family.estimates_dispersion:
            excess = _excess_noise(model)
            return Dispersion(model.df_resid / (1 + excess), bias=1 + excess / model.df_resid)
        if not family.shape:
            return Dispersion()
        reported = model.auxiliary[family.shape_parameters[0].name]
        values, errors, _ = estimates(model, reported)
        error = float(np.abs(errors * reported.scale.slope(values) / reported.scale.answer(values))[0])
        return Dispersion(max(model.df_resid, 1), error) if 0 < error < math.inf else Dispersion()

    def at(self, law: Law, score: float) -> Law:
        """The law at a normal score of this knowledge."""
        ratio = float(variance_ratio(self.df, score))
        if not self.shape_error:
            return replace(law, dispersion=law.dispersion * ratio * self.bias)
        # The variance is linear in the parameter or in its reciprocal, which therefore moves as a variance would.
        widening = max(1 + self.shape_error * math.sqrt(self.df / 2) * (ratio - 1), 1e-3)
        family, middle = law.family, np.array(0.5)
        narrows = _rescaled(family, 2).observation_variance(middle, trials=2.0) < family.observation_variance(
            middle, trials=2.0
        )
        return replace(law, family=_rescaled(family, 1 / widening if narrows else widening))


def _excess_noise(model: FittedModel) -> float:
    """With the mean estimated, Pearson's dispersion has 1 + dispersion * V''(mu) / 2 times a chi-square's variance."""
    if model.df_resid > _PLENTY or not model.design.sample.in_memory:
        return 0.0
    family, chunk = model.family, model.design.whole("The dispersion")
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
