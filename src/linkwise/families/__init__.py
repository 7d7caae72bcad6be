"""Response distributions and their links. Arrays only."""

from linkwise.errors import OptionError, choose
from linkwise.families.base import Family
from linkwise.families.beta import Beta
from linkwise.families.beta_binomial import BetaBinomial
from linkwise.families.binomial import Binomial, QuasiBinomial
from linkwise.families.gamma import Gamma
from linkwise.families.gaussian import Gaussian
from linkwise.families.generalized_poisson import GeneralizedPoisson
from linkwise.families.inverse_gaussian import InverseGaussian
from linkwise.families.links import LINKS, Link, as_link
from linkwise.families.negative_binomial import NegativeBinomial
from linkwise.families.poisson import Poisson, QuasiPoisson
from linkwise.families.tweedie import Tweedie

__all__ = [
    "FAMILIES",
    "LINKS",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "GeneralizedPoisson",
    "InverseGaussian",
    "Link",
    "NegativeBinomial",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Tweedie",
    "as_family",
]

FAMILIES: frozendict[str, type[Family]] = frozendict(
    {
        family.name: family
        for family in (
            Gaussian,
            Binomial,
            Poisson,
            Gamma,
            InverseGaussian,
            QuasiBinomial,
            QuasiPoisson,
            NegativeBinomial,
            GeneralizedPoisson,
            Tweedie,
            Beta,
            BetaBinomial,
        )
    }
)

_OTHER_NAMES = frozendict(
    {
        "nb": "negative_binomial",
        "negbin": "negative_binomial",
        "nbinom2": "negative_binomial",
        "genpois": "generalized_poisson",
        "tw": "tweedie",
        "betar": "beta",
        "beta_family": "beta",
        "betabinomial": "beta_binomial",
    }
)
"""As mgcv and glmmTMB spell them."""


def as_family(family: Family | type[Family] | str, link: Link | str | None = None) -> Family:
    """The family that a name (ours or R's), a class or an object stands for."""
    if isinstance(family, type) and issubclass(family, Family):
        return family(link=link)
    if not isinstance(family, Family):
        name = family.replace(".", "_").replace("-", "_").replace(" ", "_") if isinstance(family, str) else family
        name = _OTHER_NAMES.get(name.casefold(), name) if isinstance(name, str) else name
        return FAMILIES[name if name in FAMILIES else choose("family", name, FAMILIES)](link=link)
    if link is None or as_link(link) == family.link:
        return family
    if family.link.name != family.default_link:
        raise OptionError(f"The family has the {family.link} link, but link={str(link)!r} was given too. Give one.")
    return family.with_link(link)
