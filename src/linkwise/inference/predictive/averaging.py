"""Joins the uncertainty of a linear predictor with that of the dispersion."""

import math
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.families.gaussian import Gaussian
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.forecast import Forecast, MixedForecast, Mixture, StudentForecast
from linkwise.inference.predictive.quadrature import variance_ratio, variance_rule
from linkwise.inference.predictive.response import ResponseDistribution
from linkwise.results.estimands import Scale


class ParameterUncertainty(NamedTuple):
    """A linear predictor's estimate and standard error, a new row's further variance, and their degrees of freedom."""

    centre: Floats
    error: Floats
    extra: Numbers
    df: Numbers


def is_linear_normal(conditional: ResponseDistribution) -> bool:
    return isinstance(conditional.family, Gaussian) and conditional.family.canonical


def averaged(
    conditional: ResponseDistribution, scale: Scale, uncertainty: ParameterUncertainty, dispersion: Dispersion
) -> Forecast:
    """The two variances rise and fall together, as they do when one is a multiple of the other."""
    variance, df = uncertainty.error**2 + uncertainty.extra, dispersion.df
    # The chi-square whose log varies as much.
    equal_df = 2 / np.max(dispersion.log_variance, initial=0.0)
    if is_linear_normal(conditional) and math.isinf(equal_df):
        total = variance + conditional.dispersion
        if math.isinf(df) and np.isinf(uncertainty.df).all():
            return StudentForecast(conditional, uncertainty.centre, np.sqrt(total), df)
        # Satterthwaite's rule, for perfectly correlated estimates.
        pooled = (total / (variance / np.sqrt(uncertainty.df) + conditional.dispersion / math.sqrt(df))) ** 2
        return StudentForecast(
            conditional, uncertainty.centre, np.sqrt(total), df if np.all(uncertainty.df == df) else pooled
        )
    own_df = np.minimum(uncertainty.df, df)
    scores, weights = variance_rule(float(np.nanmin(np.append(own_df, [df, equal_df]))))
    mixtures = [
        Mixture(
            dispersion.at(conditional, score),
            scale,
            uncertainty.centre,
            np.sqrt(variance * variance_ratio(own_df, score)),
        )
        for score in scores.tolist()
    ]
    return MixedForecast(mixtures, weights)
