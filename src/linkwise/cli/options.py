"""The arguments and options that the commands share."""

from collections.abc import Callable
from typing import Any

import click

type Command = Callable[..., Any]
type Decorator = Callable[[Command], Command]

MODEL_OPTIONS = frozendict(
    {
        "family": (
            "NAME",
            "gaussian (default), binomial, poisson, gamma, inverse_gaussian, quasibinomial, quasipoisson, "
            "negative_binomial, generalized_poisson, tweedie, beta or beta_binomial.",
        ),
        "link": ("NAME", "identity, log, logit, probit, cloglog, cauchit, inverse, inverse_squared or sqrt."),
        "weights": ("COLUMN", "Precisions, or the trials of a binomial proportion."),
        "frequency": ("COLUMN", "How many identical rows each row stands for."),
        "offset": ("COLUMN", "Added to the linear predictor."),
        "exposure": ("COLUMN", "Its log is added to the linear predictor."),
        "vcov": ("KIND", "HC0 to HC3, for robust standard errors."),
        "cluster": ("COLUMN", "Independent groups of rows, for clustered standard errors."),
        "zero": ("FORMULA", "A model of excess zeros, such as '~ 1' or '~ x'."),
        "hurdle": (bool, "Make the model of zeros a hurdle."),
        "dispersion": ("FORMULA", "A model of the spread (a Gaussian's SD, theta and so on), such as '~ x'."),
        "firth": (bool, "Firth's bias reduction."),
        "start": ("B1,B2,...", "The coefficients to start from."),
        "theta": (float, "Fix the negative binomial's theta."),
        "power": (float, "Fix the Tweedie's power."),
        "criterion": (
            "NAME",
            "REML (default), ML or GCV for a GAM's smoothness; REML or ML for a Gaussian mixed model.",
        ),
        "select": (bool, "GAM: let whole smooths shrink to nothing."),
        "quadrature": (int, "Mixed model: the points of adaptive quadrature. 1 is Laplace."),
    }
)
"""The kind of value that each takes, and its help."""


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _model_option(name: str, kind: object, text: str) -> Decorator:
    spellings = [f"--{name}", *(["--smoothing"] if name == "criterion" else [])]
    if kind is bool:
        return click.option(*spellings, is_flag=True, default=None, help=text)
    return click.option(*spellings, help=text, **({"metavar": kind} if isinstance(kind, str) else {"type": kind}))


def one_of(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


inputs = together(click.argument("data"), click.argument("formula"))
model = together(*(_model_option(name, kind, text) for name, (kind, text) in MODEL_OPTIONS.items()))
level = click.option("--level", type=float, default=0.95, help="Of the intervals.  [default: 0.95]")
seed = click.option("--seed", type=int, default=0, help="For the bootstrap and other simulations.  [default: 0]")
replicates = click.option("--replicates", type=int, default=2000, help="Of the bootstrap.  [default: 2000]")
trials = click.option("--trials", type=click.IntRange(min=1), metavar="COUNT", help="Of a new binomial observation.")
exponentiate = click.option("--exponentiate", is_flag=True, help="Give odds or rate ratios.")
layout = click.option("--format", "layout", type=one_of("text", "json", "csv"), default="text", help="[default: text]")
band = together(
    click.option("--scale", type=one_of("response", "link"), default="response", help="[default: response]"),
    click.option("--simultaneous", is_flag=True, help="A band that holds for all the rows at once."),
    click.option("--unconditional", is_flag=True, default=None, help="GAM: allow for the choice of smoothness."),
    click.option("--group", type=one_of("known", "typical", "new", "average"), help="Mixed model: whose mean."),
)


def method(text: str) -> Decorator:
    return click.option("--method", metavar="NAME", help=text)


def at(text: str) -> Decorator:
    return click.option("--at", multiple=True, metavar="NAME=VALUES", help=f"{text} Repeat it for each predictor.")


def output(default: str, text: str) -> Decorator:
    return click.option("-o", "--output", default=default, metavar="FILE", help=f"{text}  [default: {default}]")
