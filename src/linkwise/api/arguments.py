"""Reads and checks what the three fitters are given."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.sources import Source, as_source, index_names
from linkwise.design.build import SmoothOptions
from linkwise.design.roles import Roles
from linkwise.design.spec import ModelSpec
from linkwise.errors import OptionError
from linkwise.families import Family, as_family
from linkwise.formula.model import Formula, read_formula
lazy from linkwise.families.distributional import Distributional

type Fitter = Literal["glm", "gam", "glmm"]


class Arguments(NamedTuple):
    formulas: list[Formula]
    """One for each of the family's linear predictors."""
    source: Source
    roles: Roles
    family: Family

    @property
    def fitter(self) -> Fitter:
        return fitter_of(self.formulas)


def read_arguments(
    fitter: Fitter,
    formula: str,
    data: Any,
    family: Any,
    link: Any,
    *,
    zero: object,
    hurdle: bool,
    dispersion: object,
    **roles: Any,
) -> Arguments:
    """`roles` are weights, frequency, offset, exposure and cluster. A '.' in a formula does not stand for them."""
    if isinstance(data, str):
        _refuse_wrong_order(fitter, formula, data, family)
    source = as_source(data)
    read = Roles.read(source, **roles)
    taken = {name.name for node in (*read.numeric, read.cluster) if node is not None for name in node.names}
    formulas = read_formulas(formula, source, zero, dispersion, taken)
    _refuse_other_fitters(fitter, formulas)
    chosen = read_family(family, link)
    if hurdle and zero is None:
        raise OptionError('hurdle=True needs a formula for the zeros, such as zero="~ 1", or "~ ." for the same terms.')
    if len(formulas) > 1:
        chosen = Distributional(chosen, zero=zero is not None, hurdle=bool(hurdle), dispersion=dispersion is not None)
    return Arguments(formulas, source, read, chosen)


def read_formulas(
    formula: str, source: Source, zero: object, dispersion: object, taken: Set[str] = frozenset()
) -> list[Formula]:
    if "." in f"{formula}{zero}{dispersion}":
        taken = taken | index_names(source)
    mean, parts = read_formula(formula, source.names, taken=taken), {"zero": zero, "dispersion": dispersion}
    return [mean, *(_one_sided(name, text, mean, source, taken) for name, text in parts.items() if text is not None)]


def _one_sided(name: str, text: object, mean: Formula, source: Source, taken: Set[str]) -> Formula:
    if not isinstance(text, str):
        raise OptionError(f'{name}={text!r} must be a formula with nothing on its left, such as "~ 1" or "~ x".')
    if text.replace(" ", "") == "~.":
        return replace(mean, text=text, offsets=())
    assert mean.response is not None
    formula = read_formula(text, source.names, taken={*taken, *(n.name for n in mean.response.names)}, one_sided=True)
    for node in (*formula.variables, *(node for smooth in formula.smooths for node in smooth.children)):
        if node.label == mean.response.label:
            raise node.error(f"The response cannot be a predictor of its own {name} part. Remove it.")
    return replace(formula, response=mean.response)


def fitter_of(formulas: Sequence[Formula]) -> Fitter:
    """The one whose estimator the formulas call for."""
    return "gam" if any(one.smooths for one in formulas) else "glmm" if any(one.bars for one in formulas) else "glm"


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


def _refuse_other_fitters(fitter: Fitter, formulas: Sequence[Formula]) -> None:
    if fitter == "glm":
        for smooth in (smooth for formula in formulas for smooth in formula.smooths):
            raise smooth.error(f"{smooth.label} is a smooth. Fit this formula with lw.gam.")
        for bar in (bar for formula in formulas for bar in formula.bars):
            raise bar.error(f"({bar.label}) is a random effect. Fit this formula with lw.glmm.")
    if fitter == "glmm" and fitter_of(formulas) == "glm":
        assert formulas[0].response is not None
        raise formulas[0].response.error("This formula has no random effect, such as (1 | group). Fit it with lw.glm.")


def read_smooth_options(select: object, knots: object, sp: object, method: str) -> SmoothOptions:
    if not isinstance(knots, Mapping | None):
        raise OptionError('knots= must be a dict of knots by covariate, such as {"month": [0.5, 12.5]}.')
    places = {name: _numbers("knots", values) for name, values in (knots or {}).items()}
    return SmoothOptions(places, flag("select", select), None if sp is None else _numbers("sp", sp), method == "GCV")


def flag(argument: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{argument}={value!r} must be True or False.")
    return bool(value)


def _numbers(argument: str, values: Any) -> Floats:
    try:
        return np.array(values, dtype=float).ravel()
    except TypeError, ValueError:
        raise OptionError(f"{argument}= must hold numbers, not {values!r}.") from None


def working_start(start: object, spec: ModelSpec) -> Floats | None:
    """The user's starting coefficients, as the solver's."""
    return None if start is None else spec.from_reported @ checked_coefficients("start", start, spec.names)


def checked_coefficients(argument: str, values: Any, names: tuple[str, ...]) -> Floats:
    """One number for each name. nan, which an aliased coefficient is reported as, counts as zero."""
    try:
        array = np.array(
            [values[name] for name in names] if isinstance(values, Mapping) else values, dtype=float, ndmin=1
        )
    except KeyError, TypeError, ValueError:
        array = None
    if array is None or array.shape != (len(names),) or np.isinf(array).any():
        shown = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        raise OptionError(f"{argument}= must be {len(names)} finite numbers, one for each of: {shown}.")
    return np.where(np.isnan(array), 0.0, array)
