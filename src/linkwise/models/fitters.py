"""What the three fitters share: which one a formula belongs to, and the reading of their common arguments."""

import re
from typing import Any, Literal, NamedTuple

from linkwise.data.sources import Source, as_source, index_names
from linkwise.design.roles import Roles
from linkwise.errors import OptionError
from linkwise.families import Family, as_family
from linkwise.formula.model import Formula, read_formula

type Fitter = Literal["glm", "gam", "glmm"]


class Arguments(NamedTuple):
    formula: Formula
    source: Source
    family: Family
    roles: Roles


def fitter_of(formula: Formula) -> Fitter:
    return "gam" if formula.smooths else "glmm" if formula.bars else "glm"


def read_arguments(fitter: Fitter, formula: str, data: Any, family: Any, link: Any, **roles: Any) -> Arguments:
    """`roles` are weights, frequency, offset, exposure and cluster. A '.' in the formula does not stand for them."""
    if isinstance(data, str):
        _refuse_wrong_order(fitter, formula, data, family)
    source = as_source(data)
    read = Roles.read(source, **roles)
    taken = {name.name for node in (*read.numeric, read.cluster) if node is not None for name in node.names}
    parsed = read_formula(formula, source.names, taken=taken | index_names(source))
    _refuse_other_fitters(fitter, parsed)
    return Arguments(parsed, source, read_family(family, link), read)


def read_family(family: Any, link: Any = None) -> Family:
    """Takes R's call as text too, such as "binomial(link = probit)"."""
    if isinstance(family, str) and "(" in family:
        call = re.fullmatch(r"([\w.]+)\((?:link=)?([a-z_]*)\)", re.sub(r"""[\s'"]""", "", family))
        if call:
            family = as_family(call[1], call[2] or None)
    return as_family(family, link)


def _refuse_wrong_order(fitter: Fitter, formula: Any, data: str, family: Any) -> None:
    is_swapped = "~" in data and not (isinstance(formula, str) and "~" in formula)
    if is_swapped or not isinstance(family, str | Family | type):
        raise OptionError(f'Give the formula, the data and then the family: lw.{fitter}("y ~ x", data, "poisson").')


def _refuse_other_fitters(fitter: Fitter, formula: Formula) -> None:
    owner = fitter_of(formula)
    if owner == fitter or (fitter, owner) == ("gam", "glm"):
        return
    if owner == "gam":
        raise formula.smooths[0].error(f"{formula.smooths[0].label} is a smooth. Fit this formula with lw.gam.")
    if owner == "glmm":
        raise formula.bars[0].error(f"({formula.bars[0].label}) is a random effect. Fit this formula with lw.glmm.")
    assert formula.response is not None
    raise formula.response.error("This formula has no random effect, such as (1 | group). Fit it with lw.glm.")
