"""Refuses the mixed models that the data cannot determine, before any time is spent on them."""

import numpy as np

from linkwise.errors import DataError, MethodError
from linkwise.estimation.mixed.problem import Problem
from linkwise.families.base import Family


def refuse_quasi(family: Family) -> None:
    if not family.has_likelihood:
        raise MethodError(
            f"A mixed model needs a likelihood, and the {family.name} family has none. For overdispersion use the "
            "negative_binomial or beta_binomial family, or add a random effect with one level for each row."
        )


def refuse_undetermined(problem: Problem, family: Family, n_observations: float) -> None:
    response = problem.chunk.response
    is_binary = family.has_trials and (response.precision is None or response.precision.max() <= 1)
    if family.base.estimates_dispersion and n_observations <= problem.chunk.x.n_columns:
        raise DataError("The fixed effects use up every row, so no variance can be estimated. Use fewer terms.")
    for term, place in zip(problem.terms, problem.places, strict=True):
        if term.names[0] != "Intercept" or term.predictor:
            continue
        factor, groups = term.factor, problem.structure.factors[place.factor].rows
        if factor.size == len(response.y) >= n_observations and (is_binary or not family.discrete):
            raise DataError(
                f"The grouping factor '{term.group}' has one level for each row, so its variance cannot be told from "
                f"that of the response itself. Remove {term.label}, or check the column."
            )
        if family.has_trials:
            successes, counts = groups.sums(response.y), groups.sums(np.ones_like(response.y))
            if ((successes == 0) | (successes == counts)).all():
                raise DataError(
                    f"The response never varies within a level of '{term.group}', so that factor's variance has "
                    "no finite estimate. Keep one row for each level, and use lw.glm."
                )
