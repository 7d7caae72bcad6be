"""Says in plain words what each check found, and what to try."""

from collections.abc import Callable
from typing import NamedTuple

from linkwise.families.binomial import Binomial
from linkwise.families.poisson import Poisson
from linkwise.fitted.base import FittedModel
from linkwise.inference.checks.measures import Measure
from linkwise.inference.checks.overdispersion import try_families, wider_families


class Words(NamedTuple):
    """For a check that passes, for one that fails, and the remedy."""

    fine: str
    problem: str
    advice: str


def dispersion(model: FittedModel, found: Measure, is_high: bool, place: str) -> Words:
    fine = f"The counts vary about as much as the {model.family.name} family allows."
    ratio = f"the Pearson dispersion is {found.shown:.2g}"
    if is_high:
        remedy = (
            wider_families(model)
            if isinstance(model.family, Poisson | Binomial)
            else "Look for a missing predictor or grouping."
        )
        return Words(fine, f"The counts are overdispersed ({ratio}), so intervals are too narrow.", remedy)
    remedy = try_families(model) if model.family.has_trials else try_families(model, "generalized_poisson")
    return Words(fine, f"The counts are underdispersed ({ratio}), so intervals are too wide.", remedy)


def zeros(model: FittedModel, found: Measure, is_high: bool, place: str) -> Words:
    ratio = f"{found.shown:.3g} times as many as the model expects"
    formula = model.design.formula
    # Only lw.glm takes zero=.
    if model.family.has_trials or not model.family.discrete or formula.smooths or formula.bars:
        remedy = "Model whether a row is zero with a binomial fit, and the other rows on their own."
    else:
        remedy = 'Try zero="~1" for zero inflation.' if is_high else 'Try zero="~1" with hurdle=True.'
    if is_high and isinstance(model.family, Poisson | Binomial):
        remedy = f"Overdispersion also makes zeros, so deal with any first. {remedy}"
    problem = f"There are too {'many' if is_high else 'few'} zeros: {ratio}."
    return Words("There are about as many zeros as the model expects.", problem, remedy)


def distribution(model: FittedModel, found: Measure, is_high: bool, place: str) -> Words:
    name = model.family.name
    return Words(
        f"The residuals have the shape that the {name} family implies.",
        f"The residuals do not have the shape that the {name} family implies, so prediction intervals may mislead.",
        "Deal with any other problem first. Then look at a QQ plot of the quantile residuals, and try another family.",
    )


def spread(model: FittedModel, found: Measure, is_high: bool, place: str) -> Words:
    pace = "faster" if is_high else "more slowly"
    return Words(
        "The spread changes with the mean as the family implies.",
        f"The spread grows {pace} with the mean than the {model.family.name} family allows.",
        f'Try a family whose variance grows {pace}, or weights=. In lw.glm, vcov="HC3" protects the coefficients.',
    )


def curvature(model: FittedModel, found: Measure, is_high: bool, place: str) -> Words:
    fine = "The residuals show no curve against the fitted values or a numeric predictor."
    if not place:
        return Words(fine, "The residuals curve against the fitted values.", "Try another link, or add interactions.")
    smoothed = [call.label for call in model.design.formula.smooths if place in (name.label for name in call.names)]
    remedy = f"Raise k in {smoothed[0]}." if smoothed else f"Try ns({place}, 3), or s({place}) in lw.gam."
    return Words(fine, f"The residuals curve against {place}.", remedy)


def outliers(model: FittedModel, found: Measure, is_high: bool, place: str) -> Words:
    return Words(
        "No response is further from its fitted mean than chance explains.",
        f"The response in {place} is further from its fitted mean than chance explains.",
        "Check it for a mistake. If it is right, try a family with a longer tail.",
    )


def influence(model: FittedModel, found: Measure, is_high: bool, place: str) -> Words:
    distance = f"Cook's distance, {found.shown:.2g}, in {place}"
    leaning = " Still, the estimates lean on that row." if found.shown > 1 else ""
    return Words(
        f"No row sways the fit more than chance explains. The largest is a {distance}.{leaning}",
        f"One row sways the fit: there is a {distance}.",
        "Check that row for a mistake, and see whether the conclusions hold without it.",
    )


WORDS: frozendict[str, Callable[[FittedModel, Measure, bool, str], Words]] = frozendict(
    {words.__name__: words for words in (dispersion, zeros, distribution, spread, curvature, outliers, influence)}
)
