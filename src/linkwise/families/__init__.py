"""Response distributions and their links. Arrays only."""

from linkwise.errors import OptionError, choose
from linkwise.families.base import Family
from linkwise.families.binomial import Binomial, QuasiBinomial
from linkwise.families.gamma import Gamma
from linkwise.families.gaussian import Gaussian
from linkwise.families.inverse_gaussian import InverseGaussian
from linkwise.families.links import LINKS, Link, as_link
from linkwise.families.poisson import Poisson, QuasiPoisson

__all__ = [
    "FAMILIES",
    "LINKS",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Link",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "as_family",
]

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Binomial, Poisson, Gamma, InverseGaussian, QuasiBinomial, QuasiPoisson)
}


def as_family(family: Family | type[Family] | str, link: Link | str | None = None) -> Family:
    """The family that a name (ours or R's), a class or an object stands for."""
    if isinstance(family, type) and issubclass(family, Family):
        return family(link=link)
    if not isinstance(family, Family):
        name = family.replace(".", "_").replace("-", "_").replace(" ", "_") if isinstance(family, str) else family
        return FAMILIES[name if name in FAMILIES else choose("family", name, FAMILIES)](link=link)
    if link is None or as_link(link) == family.link:
        return family
    if family.link.name != family.default_link:
        raise OptionError(f"The family has the {family.link} link, but link={str(link)!r} was given too. Give one.")
    return family.with_link(link)
