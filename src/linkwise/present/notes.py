"""What a reader must know about a fit, in plain words."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from linkwise.design.chunk import Chunk
from linkwise.errors import listing
from linkwise.estimation.separation import Recession
from linkwise.families.base import Family
from linkwise.families.generalized_poisson import GeneralizedPoisson
from linkwise.present import labels
from linkwise.results.base import FittedModel
from linkwise.results.estimates import Estimates

_FEW_LEVELS = 5


def model_notes(model: FittedModel) -> list[str]:
    return [*_parts(model), *_shape(model), *_random_effects(model), *_boundary(model), *_absorbed_smooths(model)]


def _parts(model: FittedModel) -> Iterator[str]:
    family = model.spec.family
    if model.full_leverage is not None:
        yield (
            "The model fits some row, level or cluster exactly, as it does a one-row level, a single treated cluster "
            "or a term for each cluster. No residual shows its variance, so what rests on it has no robust standard "
            "error or test. Merge rare levels, leave out vcov= and cluster=, or give the clusters a random effect."
        )
    if model.firth:
        yield "Estimates have Firth's bias reduction, and profile intervals are of the penalised likelihood."
    if "zero" in family.predictors:
        which = (
            "a zero; the others are for the count before its zeros are cut off" if family.hurdle else "an extra zero"
        )
        yield f"The zero_ coefficients are for the log odds of {which}."
    if "dispersion" in family.predictors:
        yield f"The dispersion_ coefficients are for the log of {labels.dispersion_name(model)}."


def _shape(model: FittedModel) -> Iterator[str]:
    family = model.family
    for name, *_ in model.spec.family.shape_parameters:
        values, irregular = model.settle(estimand := model.auxiliary[name])
        if irregular is not None:
            yield _shape_on_boundary(family, name, float(estimand.scale.answer(values)[0]))
    if family.name == "generalized_poisson":
        error = max(model.frame.chunks.map(partial(_missing_probability, model.estimates)))
        if error >= 0.005:
            yield (
                "With counts this small and underdispersed the generalized Poisson is only approximate: its "
                f"probabilities miss a total of one by up to {error:.1%}. Compare with the quasipoisson family."
            )


def _missing_probability(estimates: Estimates, chunk: Chunk) -> float:
    """At an even spread of the rows' means, and the least dispersion."""
    eta, dispersion, _ = estimates.family.row_parameters(estimates.eta(chunk), 1.0)
    family = estimates.family.base.scaled(float(np.min(dispersion)))
    assert isinstance(family, GeneralizedPoisson)
    if not family.variance_ratio < 1 or not (finite := eta[np.isfinite(eta)]).size:
        return 0.0
    means = family.inverse_link(np.linspace(finite.min(), finite.max(), 50))
    return float(np.abs(family.total_probability(means) - 1).max())


def _shape_on_boundary(family: Family, name: str, value: float) -> str:
    if math.isnan(value):
        return f"The data do not determine {name}."
    if math.isinf(value):
        simpler = "binomial" if family.has_trials else "Poisson"
        return (
            f"The best {name} is infinite, on its boundary: the counts are no more variable than {simpler} ones, "
            f'so this is the {simpler} fit. confint(["{name}"]) gives a lower limit.'
        )
    if name == "power":
        nearest = "quasipoisson" if value < 1.5 else "gamma"
        return (
            f"The power is on the boundary of its range, at {value:g}. Consider the {nearest} family, or fix the power."
        )
    return f"The best {name} is zero, on its boundary, and is shown as {value:g}. Do not rely on the intercept."


def _random_effects(model: FittedModel) -> Iterator[str]:
    if (random := model.random) is None:
        return
    values = model.auxiliary_values()
    if zero := [one.name for one in random.components if one.kind == "sd" and values[one.name] == 0]:
        yield (
            f"The fit is on the boundary: {listing(zero)} is estimated as zero, because the groups differ no more "
            "than chance would make them. That is a valid estimate and not proof of no variation: confint() gives "
            "its upper limit."
        )
    for term, root in zip(random.terms, random.parameters.exact_roots(model.params), strict=True):
        is_singular = term.correlated and not root.any(axis=0).all()
        if is_singular and sum(values[term.component(at)] > 0 for at in range(term.width)) > 1:
            yield (
                f"The fit is on the boundary: the effects of {term.label} are perfectly correlated, as the data show "
                "fewer kinds of variation than the term allows. That is a valid estimate, but a simpler term may fit "
                "as well: see confint(), or compare the two with lw.anova."
            )
    if few := dict.fromkeys(f"'{term.group}'" for term in random.terms if term.factor.size < _FEW_LEVELS):
        yield f"With fewer than {_FEW_LEVELS} levels of {listing(few)}, its variance is poorly determined."


def _boundary(model: FittedModel) -> Iterator[str]:
    boundary, family, frame = model.estimates.boundary, model.spec.family, model.frame
    if boundary.binding is not None:
        yield (
            "The estimate is on the boundary: a fitted mean is at the very end of its range. Standard errors use "
            "the observed information and are rough there, so prefer profile intervals, or choose another link."
        )
    if boundary.recession is None and boundary.unseen is None:
        return
    values = model.settle(model.coefficients).values
    named = listing(name for name, value in zip(model.names, values, strict=True) if not math.isfinite(value))
    if family.base is not family:
        if (
            "zero" in family.predictors
            and not family.hurdle
            and not frame.chunks.total(partial(_inflated, model.estimates))
        ):
            yield (
                "The best probability of an extra zero is 0, on its boundary: the count part explains all the zeros, "
                "so the fit is the one without zero=."
            )
        yield (
            f"There is no finite estimate for {named}, as some rows have a mean, a probability or a dispersion at the "
            "very end of its range (separation). See confint() for the limits that the data do give."
        )
    elif boundary.recession is not None:
        count = frame.chunks.total(partial(_separated, boundary.recession))
        remedy = " firth=True gives finite estimates." * (model.estimator == "plain" and family.is_exponential)
        yield (
            f"Separation: the predictors fit {count} of the {frame.n_rows} rows perfectly, so there is no finite "
            f"estimate for {named}. The data give only a one-sided limit: see confint(). Any other estimates come "
            f"from the remaining rows.{remedy}"
        )


def _inflated(estimates: Estimates, chunk: Chunk) -> int:
    return int(np.count_nonzero(estimates.eta(chunk)[1] > -30))


def _separated(recession: Recession, chunk: Chunk) -> int:
    return int(np.count_nonzero(recession.sides(chunk)))


def _absorbed_smooths(model: FittedModel) -> Iterator[str]:
    placed = model.spec.penalties.placed if model.spec.has_smooths else []
    if short := [one.term.label for one in placed if len(one.own) < len(one.term.names)]:
        yield (
            f"Part of {listing(short)}, such as its straight line, is already in the model through other terms. "
            "The smooth and its test cover only the rest."
        )
