"""The summary's warning that counts vary more than a Poisson or binomial model allows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from linkwise.arrays import Floats, quiet
from linkwise.design.chunk import Chunk
from linkwise.families.binomial import Binomial
from linkwise.families.poisson import Poisson
from linkwise.inference.checks.advice import wider_families
from linkwise.inference.checks.weights import checked_distribution, importance
from linkwise.inference.predictive.response import Sizes
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Scale

_CLEAR_DISPERSION = 1.2
_CLEAR_P = 0.005


@quiet
def overdispersion_note(model: FittedModel) -> str | None:
    """A sentence if the evidence is clear. It takes one pass over the chunks."""
    family, design = model.family, model.frame
    if not isinstance(family, Poisson | Binomial) or len(model.spec.predictors) > 1 or not model.df_resid > 0:
        return None
    if family.has_trials and design.mass == design.n_observations and design.spec.roles.weights is None:
        return None
    distribution, _ = checked_distribution(model)
    if distribution.single:
        return None
    mass, pearson, excess, second, third = design.chunks.total(partial(_sums, distribution, model.eta))
    dispersion = pearson / mass * design.n_observations / model.df_resid
    if not (dispersion > _CLEAR_DISPERSION and second > 0 and excess > 0):
        return None
    # A chi-square with the statistic's three cumulants.
    df = 8 * second**3 / third**2
    if not special.chdtrc(df, df + excess * np.sqrt(2 * df / second)) < _CLEAR_P:
        return None
    harm = "standard errors and intervals are" if model.errors == "model" else "prediction intervals are"
    return (
        f"The data are overdispersed: they vary {dispersion:.1f} times as much as the {family.name} family allows, "
        f"so {harm} too narrow. {wider_families(model, distribution.family.discrete and not distribution.rates)}"
    )


def _sums(distribution: ResponseFamily, eta: Callable[[Chunk], Floats], chunk: Chunk) -> Floats:
    """The total weight, Pearson's statistic, and Farrington's (1996) form of it with two cumulants.

    Rows that expect far less than one event are weighted down, since one chance event there would swamp the sum.
    """
    response, family = chunk.response, distribution.family
    conditional, mu = distribution.conditional(1.0, Sizes.of(response)), Scale.of_mean(family).answer(eta(chunk))
    mean, variance = conditional.moments(mu)
    variance = np.maximum(variance, 1e-100)
    gap, share = response.y * conditional.trials * conditional.exposure - mean, variance / (variance + 0.5)
    slope, pairs, triples = (
        (1 - 2 * mu, 1 - 1 / conditional.trials, 1 - 2 / conditional.trials) if family.has_trials else (1.0, 1.0, 1.0)
    )
    squares = gap * gap / variance
    excess = share * (squares - slope * gap / variance - 1)
    third = share**3 * pairs * (8 * triples + 4 * slope * slope / variance)
    counted = importance(distribution, response)
    each = counted if response.frequency is None else counted / np.where(response.frequency % 1, 1, response.frequency)
    parts = (1.0, squares, excess, 2 * pairs * share**2 * each, third * each**2)
    return np.array([np.sum(counted * part) for part in parts])
