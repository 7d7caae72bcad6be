"""Sentences for the summary that several kinds of model share."""

import math

from linkwise.errors import listing
from linkwise.fitted.base import FittedModel


def separation_note(model: FittedModel) -> str:
    values = model.settle(model.coefficients).values
    named = [name for name, value in zip(model.names, values, strict=True) if not math.isfinite(value)]
    return (
        f"Separation: the predictors fit some rows perfectly, so there is no finite estimate for {listing(named)}. "
        "The data give only a one-sided limit: see confint(). Any other estimates come from the remaining rows."
    )
