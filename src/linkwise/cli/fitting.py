"""From the command's arguments to a fit."""

import inspect
from pathlib import Path
from typing import Any

import linkwise as lw
from linkwise.api.arguments import fitter_of, read_family, read_formulas
from linkwise.api.fit import Fit
from linkwise.cli.options import MODEL_OPTIONS
from linkwise.data.sources import as_source
from linkwise.errors import OptionError, choose
from linkwise.inference.reference import checked_level

_CRITERIA = ("REML", "ML", "GCV")
_KINDS = frozendict({"glm": "a GLM", "gam": "a GAM", "glmm": "a mixed model"})
_HINTS = frozendict(
    {
        "select": "smooth, such as s(x)",
        "quadrature": "random effect, such as (1 | group)",
        "criterion": "smooth or random effect",
    }
)


def fit_model(data: str, formula: str, options: dict[str, Any]) -> Fit:
    """The formula picks the fitter. The options that belong to the model are taken out of `options`."""
    if "~" in data and "~" not in formula and not Path(data).expanduser().exists():
        raise OptionError("Give the data file first, and then the formula.")
    if str(options.get("method")).upper() in _CRITERIA:
        # This is how mgcv's users, and lw.gam, spell it.
        options["criterion"], options["method"] = options["method"], None
    checked_level(options["level"])
    given = {name: value for name in MODEL_OPTIONS if (value := options.pop(name)) is not None}
    given["family"] = _family(given)
    if "start" in given:
        given["start"] = given["start"].split(",")
    source = as_source(data)
    kind = fitter_of(read_formulas(formula, source, given.get("zero"), given.get("dispersion")))
    fitter = getattr(lw, kind)
    offered = inspect.signature(fitter).parameters
    arguments = {}
    if kind == "glmm" and "criterion" in given:
        arguments["reml"] = choose("criterion", given.pop("criterion"), _CRITERIA[:2]) == "REML"
    for name, value in given.items():
        if (parameter := "method" if name == "criterion" else name) not in offered:
            hint = f" The formula has no {_HINTS[name]}." if name in _HINTS else ""
            raise OptionError(f"--{name} does not apply to {_KINDS[kind]}.{hint}")
        arguments[parameter] = value
    fit: Fit = fitter(formula, source, **arguments)
    return fit


def _family(given: dict[str, Any]) -> Any:
    family = given.get("family", "gaussian")
    for parameter, owner in (("theta", "negative_binomial"), ("power", "tweedie")):
        if parameter in given:
            chosen = read_family(family)
            if chosen.name != owner:
                raise OptionError(f"--{parameter} needs --family {owner}.")
            family = type(chosen)(link=chosen.link, **{parameter: given.pop(parameter)})
    return family
