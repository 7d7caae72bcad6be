"""Regression with honest uncertainty: GLMs, GAMs and mixed models from R formulas."""

from linkwise.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    LimitError,
    LinkwiseError,
    MethodError,
    OptionError,
)
from linkwise.version import __version__
lazy from linkwise import datasets, families
lazy from linkwise.api.fit import Fit, GamFit, GlmmFit, anova
lazy from linkwise.api.fitters import gam, glm, glmm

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
    "__version__",
    "anova",
    "datasets",
    "families",
    "gam",
    "glm",
    "glmm",
]


def __dir__() -> list[str]:
    return __all__
