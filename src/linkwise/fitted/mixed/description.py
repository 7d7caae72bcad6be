"""What a summary says about the random effects."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linkwise.design.random import RandomTerm
from linkwise.errors import listing

_FEW_LEVELS = 5


def component_table(terms: Sequence[RandomTerm], values: Mapping[str, float]) -> dict[str, Any]:
    """`values` are the auxiliary parameters. Each effect's correlations are with those above it."""
    rows = []
    for term in terms:
        for at, name in enumerate(term.names):
            earlier = term.names[:at] if term.bar.correlated else []
            correlations = " ".join(f"{values[f'cor({other}, {name} | {term.bar.name})']:.2f}" for other in earlier)
            rows.append(
                (term.bar.name, name, values[f"sd({name} | {term.bar.name})"], correlations.replace("nan", "NA"))
            )
    if "sd(residual)" in values:
        rows.append(("Residual", "", values["sd(residual)"], ""))
    groups, names, deviations, shown = map(list, zip(*rows, strict=True))
    table = {"group": groups, "effect": names, "variance": np.square(deviations), "std_dev": np.array(deviations)}
    return table | {"correlation": shown} if any(shown) else table


def method_words(reml: bool, is_exact: bool, points: int) -> str:
    if reml:
        return "restricted maximum likelihood (REML)"
    if is_exact:
        return "maximum likelihood"
    how = "Laplace approximation" if points == 1 else f"adaptive Gauss-Hermite quadrature, {points} points"
    return f"maximum likelihood ({how})"


def boundary_notes(terms: Sequence[RandomTerm], values: Mapping[str, float], singular: Sequence[bool]) -> list[str]:
    notes = []
    if zero := [name for name, value in values.items() if name.startswith("sd(") and value == 0]:
        notes.append(
            f"The fit is on the boundary: {listing(zero)} is estimated as zero, because the groups differ no more "
            "than chance would make them. That is a valid estimate and not proof of no variation: confint() gives "
            "its upper limit."
        )
    for term in (
        term for term, is_singular in zip(terms, singular, strict=True) if is_singular and term.bar.correlated
    ):
        if sum(values[f"sd({name} | {term.bar.name})"] > 0 for name in term.names) > 1:
            notes.append(
                f"The fit is on the boundary: the effects of ({term.bar.source.label}) are perfectly correlated, as "
                "the data show fewer kinds of variation than the term allows. That is a valid estimate, but a simpler "
                "term may fit as well: see confint(), or compare the two with lw.anova."
            )
    if values.get("theta") == math.inf:
        notes.append(
            "The fit is on the boundary: theta is infinite, so the response varies no more than a Poisson count."
        )
    if few := dict.fromkeys(f"'{term.factor.name}'" for term in terms if term.factor.size < _FEW_LEVELS):
        notes.append(f"With fewer than {_FEW_LEVELS} levels of {listing(few)}, its variance is poorly determined.")
    return notes
