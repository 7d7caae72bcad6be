"""Estimates with their standard errors, and the symmetric intervals made from them."""

from typing import NamedTuple

import numpy as np

from linkwise.arrays import Bools, Floats, Numbers
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands


class Estimated(NamedTuple):
    """On the scale on which intervals are built. The error of an irregular or inestimable one is nan."""

    values: Floats
    errors: Floats
    irregular: Bools | None


def estimates(model: FittedModel, estimands: Estimands) -> Estimated:
    values, irregular = model.settle(estimands)
    errors = np.sqrt(np.maximum(estimands.variances(model.params, model.covariance), 0.0))
    if model.jackknife is not None:
        errors /= model.jackknife.reference(estimands, model.params)[0]
    if model.full_leverage is not None:
        errors[model.full_leverage.affects(estimands, model.params)] = np.nan
    if irregular is not None:
        errors[irregular] = np.nan
    if (estimable := estimands.estimable) is not None and not estimable.all():
        values, errors = np.where(estimable, values, np.nan), np.where(estimable, errors, np.nan)
        irregular = None if irregular is None else irregular & estimable
    return Estimated(values, errors, irregular if irregular is not None and irregular.any() else None)


def symmetric(values: Floats, errors: Floats, critical: Numbers) -> tuple[Floats, Floats]:
    return values - critical * errors, values + critical * errors
