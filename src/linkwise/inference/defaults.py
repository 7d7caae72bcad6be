"""The method that a call uses unless it is told one. It depends on the fit, and never on what is asked of it."""

from typing import Literal

from linkwise.errors import ConvergenceError, LimitError, MethodError
from linkwise.estimation.peaks import MOST_ROWS, is_concave
from linkwise.results.base import FittedModel

type Subject = Literal["parameters", "effects", "means"]
"""Effects are contrasts and slopes."""

FAILURES = (MethodError, ConvergenceError, LimitError)
"""What sends a default on to the next method."""
# With more rows r* is all but the profile, and with more coefficients its determinants grow costly.
_MOST_ROWS, _MOST_COEFFICIENTS = 5000, 60
# An effect is not linear in the parameters, so its r* costs far more, and contrasts come by the dozen.
_EFFECT_ROWS, _EFFECT_COEFFICIENTS = 300, 10


def default_method(model: FittedModel, about: Subject = "parameters") -> str:
    family = model.spec.family
    if model.errors != "model" or model.is_conditional:
        return "wald"
    if model.estimator != "plain":
        return "integrated"
    is_exact = family.is_linear and family.base is family
    is_small = model.frame.n_rows <= _MOST_ROWS and len(model.params) <= _MOST_COEFFICIENTS
    is_regular = model.estimates.boundary.is_regular and family.has_likelihood and not model.firth
    # r* assumes one peak, and the profile does not.
    may_have_peaks = family.is_exponential and not is_concave(family) and model.frame.n_rows <= MOST_ROWS
    if about == "effects":
        is_small = (
            family.is_exponential and model.frame.n_rows <= _EFFECT_ROWS and len(model.params) <= _EFFECT_COEFFICIENTS
        )
    if about != "means" and model.params.size and is_small and is_regular and not (is_exact or may_have_peaks):
        return "rstar"
    if about == "parameters":
        return "profile"
    has_spread = bool(family.shape) or (family.estimates_dispersion and not family.is_gaussian)
    return "integrated" if has_spread and family.has_likelihood else "wald"
