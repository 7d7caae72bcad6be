"""How well Pearson's statistic estimates a dispersion."""

import numpy as np

from linkwise.results.base import FittedModel
from linkwise.results.estimands import Scale

_PLENTY = 100_000


def pearson_accuracy(model: FittedModel) -> tuple[float, float]:
    """The degrees of freedom of the chi-square that varies as much, and the factor by which the estimate is low."""
    excess = _excess_noise(model)
    return model.df_resid / (1 + excess), 1 + excess / model.df_resid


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
