"""Likelihood-ratio tests between separately fitted, nested models."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.stores import Store
from linkwise.data.tables import Table
from linkwise.design.frame import ModelFrame
from linkwise.design.pairs import Pair, paired
from linkwise.errors import MethodError
from linkwise.inference.hypotheses import denominator
from linkwise.inference.reference import joint_test
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.results.base import FittedModel


def nested_table(given: Sequence[FittedModel]) -> Table:
    """One row for each model, the smallest first, each tested against the one before."""
    for model in given:
        if model.errors != "model":
            raise MethodError(
                f"A likelihood-ratio test takes the model's variance as true, and a fit here has {model.errors} "
                "standard errors because it may not be. Use anova() or test() on the larger fit."
            )
        _check_same_rows(given[0].frame, model.frame)
    models = [model.comparable([other for other in given if other is not model]) for model in given]
    models.sort(key=lambda model: model.n_parameters)
    rows = [(math.nan, math.nan, math.nan, math.nan)]
    for smaller, larger in pairwise(models):
        on_boundary = _check_nested(smaller, larger)
        chi_square, count, df = larger.gain_over(smaller)
        if math.isfinite(df) and math.isfinite(df := models[-1].wald_df):
            # As in R, every F test takes its dispersion from the largest model.
            chi_square *= larger.dispersion / models[-1].dispersion
        rows.append((count, df, joint_test(chi_square, count, df)[0], _p_value(chi_square, count, df, on_boundary)))
    counts, dfs, statistics, p_values = np.array(rows, dtype=float).T
    log_likelihoods = np.array([model.log_likelihood for model in models])
    are_alike = (
        len({(model.estimator, model.has_saturated_deviance) for model in models}) == 1
        or np.isnan(log_likelihoods).any()
    )
    sizes = np.array([model.n_parameters for model in models], dtype=float)
    kinds = [model.aic_kind for model in models]
    return {
        "term": [_label(model, models) for model in models],
        "n_parameters": sizes,
        "deviance": np.array([model.deviance for model in models]) if are_alike else -2 * log_likelihoods,
        "loglik": log_likelihoods,
        "aic": 2 * (sizes - log_likelihoods),
        **({"aic_kind": kinds} if set(kinds) != {"ML"} else {}),
        "statistic": statistics,
        "df": counts,
        **({"df_resid": dfs} if denominator(dfs[1:]) else {}),
        "p_value": p_values,
    }


def _p_value(chi_square: float, count: float, df: float, on_boundary: int) -> float:
    """Parameters on their boundary make the reference a mixture of chi-squares (Self & Liang 1987)."""
    if on_boundary and chi_square <= 1e-8:
        return 1.0
    tails = (
        joint_test(chi_square, count - idle, df)[1] if count > idle or not on_boundary else 0.0
        for idle in range(on_boundary + 1)
    )
    return sum(math.comb(on_boundary, idle) * tail for idle, tail in enumerate(tails)) / 2.0**on_boundary


def _label(model: FittedModel, models: Sequence[FittedModel]) -> str:
    text = "; ".join(one.prefix.replace("_", ": ") + one.formula.text for one in model.spec.predictors)
    return text if len({other.family.name for other in models}) == 1 else f"{text} ({model.family.name})"


def _check_same_rows(first: ModelFrame, second: ModelFrame) -> None:
    if first.n_rows != second.n_rows:
        raise MethodError(
            f"These models were fitted to different rows ({first.n_rows} and {second.n_rows}), so their likelihoods "
            "do not compare. If a predictor has missing values, drop those rows before fitting both."
        )
    for part, differs in zip(("responses", "weights"), paired(first, second).total(_differences), strict=True):
        if differs:
            raise MethodError(
                f"These models were fitted to different rows or {part}, so their likelihoods do not compare. "
                "Fit both to the same rows, in the same order."
            )


def _differences(pair: Pair) -> tuple[bool, ...]:
    responses = [chunk.response.y for chunk in pair]
    weights = [1.0 if chunk.response.mass is None else chunk.response.mass for chunk in pair]
    return tuple(not np.allclose(first, second, rtol=1e-12, atol=0.0) for first, second in (responses, weights))


def _check_nested(smaller: FittedModel, larger: FittedModel) -> int:
    wider, pairs = larger.spec.family.predictors, paired(smaller.frame, larger.frame)
    within = all(
        one.name in wider and _lies_within(pairs.transformed(partial(_alone, at, wider.index(one.name))), one.rank)
        for at, one in enumerate(smaller.spec.predictors)
    )
    on_boundary = larger.boundary_parameters(smaller) if within else None
    if on_boundary is None:
        cause = (
            "its family, link or random effects differ" if within else "it has terms or an offset that the other lacks"
        )
        raise MethodError(
            f"These models are not nested: '{smaller.spec.mean.formula.text}' is not a special case of "
            f"'{larger.spec.mean.formula.text}', as {cause}. Compare them by their aic, fitting any mixed model with "
            "reml=False."
        )
    return on_boundary


def _alone(first: int, second: int, pair: Pair) -> Pair:
    return pair[0].alone(first), pair[1].alone(second)


def _lies_within(pairs: Store[Pair], rank: int) -> bool:
    """Whether the larger's columns can give a linear predictor of the smaller that is picked at random."""
    picked, gram = np.random.default_rng(0).normal(size=rank), pairs.total(lambda pair: pair[1].x.gram(None)).matrix()
    factor, matching, sizes = damped_cholesky(gram), np.zeros(len(gram)), []
    for _ in range(4):
        largest, pulls = zip(*pairs.map(partial(_mismatch, picked, matching)), strict=True)
        sizes.append(max(largest))
        if sizes[-1] <= 1e-6 * sizes[0]:
            return True
        matching = matching + factor.solve(np.sum(pulls, axis=0))
    return False


def _mismatch(picked: Floats, matching: Floats, pair: Pair) -> tuple[float, Floats]:
    left = pair[0].eta(picked) - pair[1].eta(matching)
    return float(np.abs(left).max(initial=0.0)), pair[1].x.transposed_times(left)
