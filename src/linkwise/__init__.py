"""Regression with honest uncertainty: GLMs, GAMs and mixed models from R formulas."""

import importlib
from typing import TYPE_CHECKING, Any

from linkwise.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    LimitError,
    LinkwiseError,
    MethodError,
    OptionError,
)

if TYPE_CHECKING:
    from linkwise import datasets, families
    from linkwise.models.comparing import anova
    from linkwise.models.fit import Fit
    from linkwise.models.gam import GamFit, gam
    from linkwise.models.glm import glm
    from linkwise.models.glmm import GlmmFit, glmm

__version__ = "0.1.0"
__all__ = [
    "ConvergenceError",
    "DataError",
    "Fit",
    "FormulaError",
    "GamFit",
    "GlmmFit",
    "LimitError",
    "LinkwiseError",
    "MethodError",
    "OptionError",
    "anova",
    "datasets",
    "families",
    "gam",
    "glm",
    "glmm",
]

_MODULES = ("datasets", "families")
_HOMES = {
    "anova": "comparing",
    "Fit": "fit",
    "gam": "gam",
    "GamFit": "gam",
    "glm": "glm",
    "glmm": "glmm",
    "GlmmFit": "glmm",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Each fitter loads on first use, so a program pays only for the ones that it calls.
        if name in _MODULES:
            return importlib.import_module(f"linkwise.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'linkwise' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(f"linkwise.models.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
