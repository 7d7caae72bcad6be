"""The summary's warning that counts vary more than a Poisson or binomial model allows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from linkwise.arrays import Floats, quiet
from linkwise.design.chunk import Chunk
from linkwise.families.binomial import Binomial
from linkwise.families.poisson import Poisson
from linkwise.fitted.base import FittedModel
from linkwise.fitted.estimands import Scale
from linkwise.inference.predictive.distribution import Distribution
from linkwise.inference.predictive.laws import Sizes

_CLEAR_DISPERSION = 1.2
_CLEAR_P = 0.005


@quiet
def overdispersion_note(model: FittedModel) -> str | None:
    """A sentence if the evidence is clear. It takes one pass over the chunks."""
    family, design = model.family, model.design
    if not isinstance(family, Poisson | Binomial) or len(model.designs) > 1 or not model.df_resid > 0:
        return None
    if family.has_trials and design.mass == design.n_observations:
        return None
    pearson, excess, second, third = design.chunks.total(partial(_sums, Distribution.of(model), model.eta))
    dispersion = pearson / model.df_resid
    if not (dispersion > _CLEAR_DISPERSION and second > 0 and excess > 0):
        return None
    # A chi-square with the statistic's three cumulants.
    df = 8 * second**3 / third**2
    if not special.chdtrc(df, df + excess * np.sqrt(2 * df / second)) < _CLEAR_P:
        return None
    harm = "standard errors and intervals are" if model.errors == "model" else "prediction intervals are"
    return (
        f"The data are overdispersed: they vary {dispersion:.1f} times as much as the {family.name} family allows, "
        f"so {harm} too narrow. {wider_families(model)}"
    )


def wider_families(model: FittedModel) -> str:
    return try_families(model, "beta_binomial" if model.family.has_trials else "negative_binomial")


def try_families(model: FittedModel, *names: str) -> str:
    """These, and the quasi family unless the model's random effects need a likelihood."""
    formula = model.design.formula
    if formula.smooths or not formula.bars:
        names = (*names, "quasibinomial" if model.family.has_trials else "quasipoisson")
    return (
        "Try family=" + " or ".join(f'"{name}"' for name in names) + "." if names else "Look for a missing predictor."
    )


def _sums(distribution: Distribution, eta: Callable[[Chunk], Floats], chunk: Chunk) -> Floats:
    """Pearson's statistic, and Farrington's (1996) form of it, which estimation leaves alone, with two cumulants.

    Rows that expect far less than one event are weighted down, since one chance event there would swamp the sum.
    """
    response, family = chunk.response, distribution.family
    law, mu = distribution.law(1.0, Sizes.of(response)), Scale.of_mean(family).answer(eta(chunk))
    mean, variance = law.moments(mu)
    variance = np.maximum(variance, 1e-100)
    gap, share = response.y * law.trials * law.exposure - mean, variance / (variance + 0.5)
    slope, pairs, triples = (
        (1 - 2 * mu, 1 - 1 / law.trials, 1 - 2 / law.trials) if family.has_trials else (1.0, 1.0, 1.0)
    )
    squares = gap * gap / variance
    excess = share * (squares - slope * gap / variance - 1)
    third = share**3 * pairs * (8 * triples + 4 * slope * slope / variance)
    repeats = 1.0 if response.frequency is None else response.frequency
    return np.array([np.sum(repeats * part) for part in (squares, excess, 2 * pairs * share**2, third)])
