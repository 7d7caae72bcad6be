"""Says in plain words what each check found, and what to try."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import SmoothTerm
from linkwise.families.binomial import Binomial
from linkwise.families.poisson import Poisson
from linkwise.inference.checks.measures import Measure
from linkwise.inference.predictive.observed import Observed
from linkwise.results.base import FittedModel
from linkwise.results.estimators import is_additive, is_mixed
lazy from linkwise.inference.smooths.checks import larger_basis

_BY_VARIANCE = ("gaussian", "quasipoisson", "gamma", "inverse_gaussian")
"""In the order of the power of the mean that the variance follows."""
_WITHOUT_IT = "see whether the conclusions hold without it"


class Case(NamedTuple):
    model: FittedModel
    rows: Rows
    seen: Observed
    found: Measure
    place: str
    """The row or the variable that departs most. Empty for the fitted values."""

    @property
    def has_counts(self) -> bool:
        """And not rates or amounts."""
        return self.seen.conditional.family.discrete and bool(np.all(self.seen.conditional.exposure == 1))


class Words(NamedTuple):
    """For a check that passes, for one that fails, the remedy, and what goes wrong without it."""

    fine: str
    problem: str
    advice: str
    harm: str = ""


def _is_glm(model: FittedModel) -> bool:
    return model.estimator == "plain"


def _try_families(model: FittedModel, *names: str, link: str = "") -> str:
    """Those of these families that this kind of fit takes, with any other argument that must change."""
    needs_likelihood = is_mixed(model) or len(model.spec.predictors) > 1
    names = tuple(
        name for name in names if name != model.family.name and not (needs_likelihood and name.startswith("quasi"))
    )
    if not names:
        return "Look for a missing predictor or grouping."
    notes = [f'with link="{link}"'] * bool(link) + ["without firth="] * model.firth
    if is_additive(model) and model.method.name == "GCV":
        notes.append('with method="REML"')
    return ", ".join(["Try family=" + " or ".join(f'"{name}"' for name in names), *notes]) + "."


def wider_families(model: FittedModel, has_counts: bool) -> str:
    if model.family.has_trials:
        return _try_families(model, *["beta_binomial"] * has_counts, "quasibinomial")
    if has_counts:
        return _try_families(model, "negative_binomial", "quasipoisson")
    if is_mixed(model):
        return 'Fit the counts themselves, with exposure= and family="negative_binomial".'
    return _try_families(model, "quasipoisson")


def dispersion(case: Case) -> Words:
    model, family = case.model, case.model.family
    fine = f"The counts vary about as much as the {family.name} family allows."
    ratio = f"the Pearson dispersion is {case.found.shown:.3g}"
    if case.found.side > 0:
        is_plain = isinstance(family, Poisson | Binomial)
        remedy = wider_families(model, case.has_counts) if is_plain else _try_families(model)
        return Words(fine, f"The counts are overdispersed ({ratio}).", remedy, "So intervals are too narrow.")
    if family.has_trials:
        remedy = _try_families(model, "quasibinomial")
    elif case.has_counts and case.seen.outcome.max() <= 1:
        remedy = _try_families(model, "binomial") + ' For risk ratios, keep this fit and add vcov="HC1".' * _is_glm(
            model
        )
    else:
        remedy = _try_families(model, *["generalized_poisson"] * case.has_counts, "quasipoisson")
    return Words(fine, f"The counts are underdispersed ({ratio}).", remedy, "So intervals are too wide.")


def zeros(case: Case) -> Words:
    model, family, is_high = case.model, case.model.family, case.found.side > 0
    if case.has_counts and not family.has_trials and case.seen.outcome.max() <= 1:
        remedy = _try_families(model, "binomial")
    elif "zero" in model.spec.family.predictors:
        remedy = "Try hurdle=True, which fits the number of zeros."
    elif case.has_counts and not family.has_trials and family.link.name == "log":
        remedy = 'Try zero="~1"' + ("" if is_high else " with hurdle=True") + ", without firth=" * model.firth + "."
    else:
        remedy = "Model whether a row is zero with a binomial fit, and the other rows on their own."
    if is_high and isinstance(family, Poisson | Binomial):
        remedy = f"Overdispersion also makes zeros, so deal with any first. {remedy}"
    problem = f"There are too {'many' if is_high else 'few'} zeros: {case.found.shown:.3g} times as many as expected."
    return Words("There are about as many zeros as the model expects.", problem, remedy)


def distribution(case: Case) -> Words:
    shape = f"the shape that the {case.model.family.name} family implies."
    return Words(
        f"The residuals have {shape}",
        f"The residuals do not have {shape}",
        "Deal with any other problem first. Then see how they depart in a QQ plot, as plot_qq() draws.",
        "So prediction intervals may mislead.",
    )


def spread(case: Case) -> Words:
    model, family, is_high = case.model, case.model.family, case.found.side > 0
    fine = "The spread changes with the mean as the family implies, and with no predictor."
    remedies = []
    if case.place:
        problem = f"The spread changes with {case.place}, which the model does not allow."
        if family.dispersion_power is not None and (family.estimates_dispersion or family.shape):
            remedies.append(f'Give {case.place} a place in the dispersion, as in dispersion="~ {case.place}".')
    else:
        pace = "faster" if is_high else "more slowly"
        problem = f"The spread grows {pace} with the mean than the {family.name} family allows."
        if names := _by_variance(case, is_high):
            remedies.append(_try_families(model, *names, link="" if family.link.name == "log" else "log"))
    if family.estimates_dispersion and not family.has_trials:
        remedies.append("Precisions as weights=, one over each row's relative variance, can allow for it.")
    if _is_glm(model):
        remedies.append(f'vcov="HC{3 if len(model.spec.predictors) == 1 else 1}" protects the coefficients.')
    return Words(fine, problem, " ".join(remedies) or _try_families(model))


def _by_variance(case: Case, is_high: bool) -> list[str]:
    """The families that allow these responses, and whose variance grows faster, or more slowly."""
    family, least = case.model.family, case.seen.outcome.min()
    if family.has_trials or least < 0:
        return []
    if case.has_counts:
        is_linear = family.name != "negative_binomial"
        return ["negative_binomial" if is_high else "generalized_poisson"] * (is_linear == is_high)
    if family.name not in _BY_VARIANCE:
        return []
    place = _BY_VARIANCE.index(family.name)
    names = _BY_VARIANCE[place + 1 : place + 3] if is_high else _BY_VARIANCE[max(place - 1, 0) : place]
    return [name if least > 0 or name in _BY_VARIANCE[:2] else "tweedie" for name in names[: 1 + (least > 0)]]


def curvature(case: Case) -> Words:
    model, place = case.model, case.place
    fine = "The residuals show no curve against the fitted values or a numeric predictor."
    if not place:
        remedies = ["add interactions"] * (len(model.predictors) > 1)
        remedies += ["try another link"] * (len(model.spec.predictors) == 1 and model.spec.roles.exposure is None)
        remedy = ", or ".join([*remedies, "look for a missing predictor"]).capitalize() + "."
        return Words(fine, "The residuals curve against the fitted values.", remedy)
    node = next(node for node in model.predictors if node.label == place)
    distinct = len(np.unique(case.rows.number(node)))
    remedy = f"Try ns({place}, 3)." if distinct > 5 else f"Try factor({place})."
    if is_additive(model):
        smooths = [term for term in model.spec.penalties.terms if isinstance(term, SmoothTerm)]
        if own := [term for term in smooths if place in (one.label for one in term.covariates)]:
            remedy = larger_basis(own[0], case.rows)
        elif distinct >= 10:
            remedy = f"Try s({place})."
    return Words(fine, f"The residuals curve against {place}.", remedy)


def outliers(case: Case) -> Words:
    return Words(
        "No response is further from its fitted mean than chance explains.",
        f"The response in {case.place} is further from its fitted mean than chance explains.",
        f"Check it for a mistake. If it is right, deal with any other problem, and {_WITHOUT_IT}.",
    )


def influence(case: Case) -> Words:
    distance = f"Cook's distance, {case.found.shown:.2g}, in {case.place}"
    leaning = " Still, the estimates lean on that row." if case.found.shown > 1 else ""
    return Words(
        f"No row sways the fit more than chance explains. The largest is a {distance}.{leaning}",
        f"One row sways the fit: there is a {distance}.",
        f"Check that row for a mistake, and {_WITHOUT_IT}.",
    )


WORDS: frozendict[str, Callable[[Case], Words]] = frozendict(
    {words.__name__: words for words in (dispersion, zeros, distribution, spread, curvature, outliers, influence)}
)
