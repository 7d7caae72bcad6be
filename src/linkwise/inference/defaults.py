"""The default method. It depends on the fit, and never on how many rows are asked for."""

from typing import Literal

from linkwise.errors import ConvergenceError, LimitError, MethodError
from linkwise.estimation.peaks import MOST_ROWS, is_concave
from linkwise.results.base import FittedModel

type Subject = Literal["parameters", "effects", "means"]
"""Effects are contrasts and slopes."""

FAILURES = (MethodError, ConvergenceError, LimitError)
"""What sends a default on to the next method."""
ATTEMPTS = frozendict({"rstar": ("rstar", "profile"), "profile": ("profile",)})
"""What a default that can fail tries, in order, before Wald's."""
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
    if about != "means" and _is_small(model, about) and _suits_rstar(model):
        return "rstar"
    if about == "parameters":
        return "profile"
    has_spread = bool(family.shape) or (family.estimates_dispersion and not family.is_gaussian)
    return "integrated" if has_spread and family.has_likelihood else "wald"


def _is_small(model: FittedModel, about: Subject) -> bool:
    rows, size = model.frame.n_rows, len(model.params)
    if about == "effects":
        return model.spec.family.is_exponential and rows <= _EFFECT_ROWS and 0 < size <= _EFFECT_COEFFICIENTS
    return rows <= _MOST_ROWS and 0 < size <= _MOST_COEFFICIENTS


def _suits_rstar(model: FittedModel) -> bool:
    family = model.spec.family
    is_exact = family.is_linear and family.base is family
    is_regular = model.estimates.boundary.is_regular and family.has_likelihood and not model.firth
    # r* assumes one peak, and the profile does not.
    may_have_peaks = family.is_exponential and not is_concave(family) and model.frame.n_rows <= MOST_ROWS
    return is_regular and not (is_exact or may_have_peaks)
