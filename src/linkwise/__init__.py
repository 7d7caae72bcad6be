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
lazy from linkwise import datasets, families
lazy from linkwise.models.comparing import anova
lazy from linkwise.models.fit import Fit
lazy from linkwise.models.gam import GamFit, gam
lazy from linkwise.models.glm import glm
lazy from linkwise.models.glmm import GlmmFit, glmm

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


def __dir__() -> list[str]:
    return __all__
