"""The bases by name. A new one is a function from a Spec and a Sample to a Spline, and a line here."""

from collections.abc import Callable
from typing import NamedTuple

from linkwise.errors import FormulaError, suggestion
from linkwise.terms.bases import cubic, pspline, thin_plate
from linkwise.terms.bases.base import CovariateSummary, Smooth, Spec, Spline


class Kind(NamedTuple):
    build: Callable[[Spec, CovariateSummary], Spline]
    multivariate: str
    """The basis that stands for this one in several covariates."""


BASES = frozendict(
    {
        "tp": Kind(thin_plate.thin_plate, "tp"),
        "ts": Kind(thin_plate.shrinking, "ts"),
        "cr": Kind(cubic.natural, "tp"),
        "cs": Kind(cubic.shrinking, "ts"),
        "cc": Kind(cubic.cyclic, "tp"),
        "ps": Kind(pspline.pspline, "tp"),
    }
)


def kind_of(label: str, name: str) -> Kind:
    if name == "re":
        raise FormulaError(f'{label} cannot have a random margin. Write it as s(x, group, bs = "re").')
    if name not in BASES:
        raise FormulaError(
            f"{label} asks for the basis '{name}', which is not offered. {suggestion(name, [*BASES, 're'])}"
        )
    return BASES[name]


def build(spec: Spec, sample: CovariateSummary) -> Spline:
    name = "tp" if spec.bs is None else spec.bs
    kind = kind_of(spec.label, name)
    if sample.dimension > 1 and kind.multivariate != name:
        raise FormulaError(
            f"The basis '{name}' of {spec.label} takes one covariate. Use te(), or bs=\"{kind.multivariate}\"."
        )
    if len(spec.m) > 2 or any(order < 0 for order in spec.m):
        raise FormulaError(f"The m of {spec.label} must be one or two whole numbers, 0 or more, not {spec.m}.")
    return kind.build(spec, sample)


def learn(spec: Spec, sample: CovariateSummary) -> Smooth:
    """The smooth of s(), not yet scaled or constrained."""
    return build(spec, sample).smooth(spec.fixed)
