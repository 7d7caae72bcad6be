"""Chooses how a model is estimated. The formulas decide: mgcv's way with a smooth, lme4's with random terms alone."""

import numbers
from collections.abc import Sequence
from typing import TypeIs

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.design.frame import ModelFrame
from linkwise.design.random import RandomTerm
from linkwise.errors import MethodError, NotApplicableError, OptionError
from linkwise.linalg.threads import blas_for
from linkwise.results.base import FittedModel
from linkwise.results.distributional import DistributionalModel
from linkwise.results.glm import GlmModel
from linkwise.results.random_effects import RandomEffects
lazy from linkwise.estimation.mixed.fit import MixedMethod
lazy from linkwise.estimation.smoothing.search import SmoothingMethod
lazy from linkwise.results.additive import AdditiveModel
lazy from linkwise.results.distributional import refuse_uninformative
lazy from linkwise.results.mixed import MixedModel


def plain_model(frame: ModelFrame, start: Floats | None, firth: bool, vcov: str) -> FittedModel:
    """For a model without smooths or random terms."""
    family = frame.spec.family
    if firth and family.base is not family:
        raise MethodError("firth=True is for the binomial and poisson families without zero=. Leave one of them out.")
    if firth and not family.is_exponential:
        raise MethodError(f"firth=True is for the binomial and poisson families, not {family.name}. Leave it out.")
    with blas_for(frame.spec.rank, frame.n_rows):
        if family.is_exponential:
            return GlmModel(frame, start=start, firth=firth, vcov=vcov)
        return DistributionalModel(frame, start=start, vcov=vcov)


def additive_model(frame: ModelFrame, criterion: str, gamma: float) -> FittedModel:
    if len(frame.spec.predictors) > 1:
        refuse_uninformative(frame)
    with blas_for(frame.spec.rank):
        return AdditiveModel(frame, SmoothingMethod(criterion, gamma))


def mixed_model(frame: ModelFrame, reml: bool, quadrature: object, start: Floats | None) -> FittedModel:
    spec = frame.spec
    if len(spec.predictors) > 1:
        refuse_uninformative(frame)
    is_normal = spec.family.is_linear and not any(term.predictor for term in spec.random)
    return MixedModel.of(frame, MixedMethod(reml and is_normal, _points(quadrature, spec.random, is_normal)), start)


def _points(quadrature: object, terms: Sequence[RandomTerm], is_normal: bool) -> int | None:
    is_scalar = sum(term.width for term in terms) == 1
    if quadrature is None:
        return None if is_scalar and not is_normal else 1
    if isinstance(quadrature, bool) or not isinstance(quadrature, numbers.Integral) or int(quadrature) < 1:
        raise OptionError(f"quadrature={quadrature!r} must be a whole number of points, 1 (Laplace's method) or more.")
    limits.QUADRATURE.check(int(quadrature))
    if int(quadrature) > 1 and not is_scalar and not is_normal:
        raise OptionError(
            f"quadrature={quadrature} needs a model with one scalar random effect, such as (1 | group). "
            "Leave it out to use Laplace's method."
        )
    return 1 if is_normal else int(quadrature)


# These load no estimator's code, as isinstance would.


def is_additive(model: FittedModel) -> TypeIs[AdditiveModel]:
    return model.estimator == "additive"


def is_mixed(model: FittedModel) -> TypeIs[MixedModel]:
    return model.estimator == "mixed"


def with_smooths(model: FittedModel, what: str) -> AdditiveModel:
    if not is_additive(model):
        raise NotApplicableError(f"{what} is about smooths, and this model has no smooth, such as s(x). See lw.gam.")
    return model


def random_of(model: FittedModel, what: str) -> RandomEffects:
    if model.random is None:
        raise NotApplicableError(
            f"{what} is about groups, and this model has no random effect, such as (1 | group). See lw.glmm."
        )
    return model.random
