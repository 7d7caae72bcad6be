"""Joins the uncertainty of a linear predictor with that of the dispersion."""

import math
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.families.gaussian import Gaussian
from linkwise.fitted.estimands import Scale
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.forecast import Forecast, MixedForecast, Mixture, StudentForecast
from linkwise.inference.predictive.laws import Law
from linkwise.inference.predictive.quadrature import variance_ratio, variance_rule


class Doubt(NamedTuple):
    """A linear predictor's estimate and standard error, a new row's further variance, and their degrees of freedom."""

    centre: Floats
    error: Floats
    extra: Numbers
    df: Numbers


def is_linear_normal(law: Law) -> bool:
    return isinstance(law.family, Gaussian) and law.family.canonical


def averaged(law: Law, scale: Scale, doubt: Doubt, dispersion: Dispersion) -> Forecast:
    """The two variances rise and fall together, as they do when one is a multiple of the other."""
    variance, df = doubt.error**2 + doubt.extra, dispersion.df
    if is_linear_normal(law):
        total = variance + law.dispersion
        # Satterthwaite's rule, for perfectly correlated estimates.
        pooled = (total / (variance / np.sqrt(doubt.df) + law.dispersion / math.sqrt(df))) ** 2
        return StudentForecast(law, doubt.centre, np.sqrt(total), df if np.all(doubt.df == df) else pooled)
    own_df = np.minimum(doubt.df, df)
    scores, weights = variance_rule(float(np.nanmin(np.append(own_df, df))))
    mixtures = [
        Mixture(dispersion.at(law, score), scale, doubt.centre, np.sqrt(variance * variance_ratio(own_df, score)))
        for score in scores.tolist()
    ]
    return MixedForecast(mixtures, weights)
