"""The smooth functions of one number that formulas and expressions share, each with its derivative."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

Function = Callable[[Any], Any]


def _normal_density(x: Any) -> Any:
    return np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


_LOGIT = (special.logit, lambda x: 1 / (x * (1 - x)))
_EXPIT = (special.expit, lambda x: special.expit(x) * special.expit(-x))

SMOOTH: frozendict[str, tuple[Function, Function]] = frozendict(
    {
        "abs": (np.abs, np.sign),
        "acos": (np.arccos, lambda x: -1 / np.sqrt(1 - x * x)),
        "acosh": (np.arccosh, lambda x: 1 / np.sqrt(x * x - 1)),
        "asin": (np.arcsin, lambda x: 1 / np.sqrt(1 - x * x)),
        "asinh": (np.arcsinh, lambda x: 1 / np.sqrt(x * x + 1)),
        "atan": (np.arctan, lambda x: 1 / (1 + x * x)),
        "atanh": (np.arctanh, lambda x: 1 / (1 - x * x)),
        "cos": (np.cos, lambda x: -np.sin(x)),
        "cosh": (np.cosh, np.sinh),
        "dnorm": (_normal_density, lambda x: -x * _normal_density(x)),
        "exp": (np.exp, np.exp),
        "expit": _EXPIT,
        "expm1": (np.expm1, np.exp),
        "gamma": (special.gamma, lambda x: special.gamma(x) * special.digamma(x)),
        "lgamma": (special.gammaln, special.digamma),
        "log": (np.log, lambda x: 1 / x),
        "log10": (np.log10, lambda x: 1 / (x * math.log(10))),
        "log1p": (np.log1p, lambda x: 1 / (1 + x)),
        "log2": (np.log2, lambda x: 1 / (x * math.log(2))),
        "logit": _LOGIT,
        "plogis": _EXPIT,
        "pnorm": (special.ndtr, _normal_density),
        "qlogis": _LOGIT,
        "qnorm": (special.ndtri, lambda x: 1 / _normal_density(special.ndtri(x))),
        "sin": (np.sin, np.cos),
        "sinh": (np.sinh, np.cosh),
        "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
        "tan": (np.tan, lambda x: 1 / np.cos(x) ** 2),
        "tanh": (np.tanh, lambda x: 1 / np.cosh(x) ** 2),
    }
)

SECOND_DERIVATIVES: frozendict[str, Function] = frozendict(
    {
        "abs": np.zeros_like,
        "acos": lambda x: -x / (1 - x * x) ** 1.5,
        "acosh": lambda x: -x / (x * x - 1) ** 1.5,
        "asin": lambda x: x / (1 - x * x) ** 1.5,
        "asinh": lambda x: -x / (x * x + 1) ** 1.5,
        "atan": lambda x: -2 * x / (1 + x * x) ** 2,
        "atanh": lambda x: 2 * x / (1 - x * x) ** 2,
        "cos": lambda x: -np.cos(x),
        "cosh": np.cosh,
        "dnorm": lambda x: (x * x - 1) * _normal_density(x),
        **dict.fromkeys(("exp", "expm1"), np.exp),
        **dict.fromkeys(("expit", "plogis"), lambda x: -np.tanh(x / 2) * _EXPIT[1](x)),
        "gamma": lambda x: special.gamma(x) * (special.digamma(x) ** 2 + special.polygamma(1, x)),
        "lgamma": lambda x: special.polygamma(1, x),
        "log": lambda x: -1 / (x * x),
        "log10": lambda x: -1 / (x * x * math.log(10)),
        "log1p": lambda x: -1 / (1 + x) ** 2,
        "log2": lambda x: -1 / (x * x * math.log(2)),
        **dict.fromkeys(("logit", "qlogis"), lambda x: (2 * x - 1) / (x * (1 - x)) ** 2),
        "pnorm": lambda x: -x * _normal_density(x),
        "qnorm": lambda x: special.ndtri(x) / _normal_density(special.ndtri(x)) ** 2,
        "sin": lambda x: -np.sin(x),
        "sinh": np.sinh,
        "sqrt": lambda x: -0.25 / x**1.5,
        "tan": lambda x: 2 * np.tan(x) / np.cos(x) ** 2,
        "tanh": lambda x: -2 * np.tanh(x) / np.cosh(x) ** 2,
    }
)
