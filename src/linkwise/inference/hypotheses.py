"""Wald, likelihood-ratio, score and r* tests that some estimands are zero."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from linkwise.arrays import Floats, Ints, Numbers
from linkwise.data.tables import Table
from linkwise.errors import ConvergenceError, MethodError, OptionError, choose
from linkwise.estimation.newton import Solution
from linkwise.estimation.objective import Objective
from linkwise.formula.parser import parse
from linkwise.formula.tree import Chain, Node
from linkwise.inference.defaults import FAILURES, default_method
from linkwise.inference.duals import Dual, evaluate
from linkwise.inference.expressions import expression_estimand
from linkwise.inference.profile.correction import Correction
from linkwise.inference.profile.held import Holder
from linkwise.inference.reference import joint_test, p_values
from linkwise.inference.wald import estimates
from linkwise.linalg.cholesky import cholesky, damped_cholesky, ordered_cholesky
from linkwise.progress import track
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands, SmoothEstimands
lazy from linkwise.inference.integrated.mixture import Marginals, joint_chi_square, posterior_mixture

TESTS = ("lr", "wald", "score", "integrated", "rstar")


def chosen_test(model: FittedModel, method: str | None, offered: Sequence[str] = TESTS) -> str:
    if method is None:
        best = default_method(model)
        return best if best in offered else "lr"
    chosen = choose("method", method, TESTS)
    if chosen not in offered:
        raise MethodError('r* corrects a test of one quantity, not a joint test. Use method="lr".')
    return chosen


def hypothesis_table(model: FittedModel, texts: Sequence[str], method: str | None, alternative: str) -> Table:
    """One row: the test of all the hypotheses together."""
    is_default, method = method is None, chosen_test(model, method, TESTS if len(texts) == 1 else TESTS[:-1])
    gaps = [_gap(model, parse(text)) for text in texts]
    for text, gap in zip(texts, gaps, strict=True):
        if gap.estimable is not None and not gap.estimable[0]:
            raise MethodError(f"'{text}' cannot be tested, as aliased columns leave it undetermined. See summary().")
        if (
            method in ("wald", "integrated")
            and (irregular := model.settle(gap).irregular) is not None
            and irregular.any()
        ):
            if is_default and model.errors == "model":
                method = "lr"
                continue
            raise MethodError(
                f"'{text}' has no Wald test, as its estimate is infinite or on a boundary. Use method=\"lr\"."
            )
    if len(gaps) == 1:
        values, errors, _ = estimates(model, gaps[0])
        roots, df = (default_statistics if is_default else signed_statistics)(model, gaps[0], method)
        table = {"estimate": values, "std_error": errors, "signed_root": roots, "statistic": roots**2, "df": [1.0]}
        return {"term": list(texts), **table, **denominator(df), "p_value": p_values(roots, df, alternative)}
    if alternative != "two-sided":
        raise OptionError(f"alternative={alternative!r} needs a single hypothesis. A joint test has no side.")
    chi_square, count, df = _joint(model, _independent(model, _stacked(model, gaps)), method)
    statistic, p_value = joint_test(chi_square, count, df)
    return {
        "term": ["; ".join(texts)],
        "statistic": [statistic],
        "df": [float(count)],
        **denominator(df),
        "p_value": [p_value],
    }


def denominator(df: Numbers | Sequence[float]) -> Table:
    """The column of an F test's second degrees of freedom, if the tests are F tests."""
    return {} if np.isinf(df).all() else {"df_resid": np.array(df, dtype=float, ndmin=1)}


def signed_statistics(model: FittedModel, estimands: Estimands, method: str) -> tuple[Floats, Numbers]:
    """For each estimand a statistic that is normal or t if it is zero, and the degrees of freedom."""
    values, errors, irregular = estimates(model, estimands)
    if method == "integrated" and (mixture := posterior_mixture(model)) is not None:
        marginals = Marginals(mixture, estimands)
        return np.where(marginals.usable & ~np.isnan(errors), marginals.normal_scores(), values / errors), math.inf
    if method in ("wald", "integrated"):
        return values / errors, model.reference_df(estimands)
    holder = Holder(likelihood := model.profiled(estimands)[0])
    correction = Correction(model, holder) if method == "rstar" else None
    if not holder.resolves:
        return values / errors, likelihood.df
    roots = np.full(estimands.size, np.nan)
    known = np.flatnonzero(~np.isnan(values) if irregular is None else irregular | ~np.isnan(values))
    for at in track(known, "Testing", len(known)):
        one = estimands.take(np.array([at]))
        held = _null_fit(holder, one)
        if method == "score":
            chi_square = score_statistic(likelihood.objective, held.params, likelihood.dispersion)
        else:
            chi_square = holder.chi_square(held.loss)
        roots[at] = math.copysign(math.sqrt(chi_square), one.values(likelihood.params)[0])
        if correction is not None and held.binding is None:
            roots[at] += np.nan_to_num(correction.at(one, held.params, roots[at]))
    df, widening = (likelihood.df, 1.0) if correction is None else correction.reference
    return roots / widening, df


def default_statistics(model: FittedModel, estimands: Estimands, method: str) -> tuple[Floats, Numbers]:
    """Where r* fails, the next method serves, as it does for an interval."""
    for attempt in ("rstar", "lr") if method == "rstar" else ():
        with suppress(*FAILURES):
            return signed_statistics(model, estimands, attempt)
    return signed_statistics(model, estimands, "wald" if method == "rstar" else method)


def joint_wald(model: FittedModel, estimands: Estimands, method: str) -> tuple[float, float]:
    """The chi-square by "wald" or "integrated", and the denominator degrees of freedom."""
    mixture = posterior_mixture(model) if method == "integrated" else None
    if mixture is not None and not math.isnan(chi_square := joint_chi_square(mixture, estimands)):
        return chi_square, math.inf
    return wald_statistic(model, estimands), model.joint_df(estimands.at(model.params)[1])


def wald_statistic(model: FittedModel, estimands: Estimands) -> float:
    """nan if the covariance is singular, as it is with fewer clusters than hypotheses."""
    values, jacobian = estimands.at(model.params)
    if model.full_leverage is not None and model.full_leverage.affects_any(jacobian):
        return math.nan
    covariance = estimands.covariance(model.params, model.covariance)
    factor = cholesky(covariance) if np.isfinite(covariance).all() else None
    if factor is None or (factor.pivots() <= 1e-12 * covariance.diagonal().min(initial=math.inf)).any():
        return math.nan
    scale = 1.0 if model.jackknife is None else model.jackknife.joint_reference(jacobian)[0]
    return scale * float(values @ factor.solve(values))


def score_statistic(objective: Objective, params: Floats, dispersion: float) -> float:
    _, score, information = objective.evaluate(params, objective.fisher_curvature)
    assert information is not None
    if objective.fisher_curvature == "observed" and cholesky(information) is None:
        raise MethodError(
            'There is no score test, as the information under the null is not positive definite. Use method="lr".'
        )
    return float(score @ damped_cholesky(information).solve(score)) / dispersion


def _null_fit(holder: Holder, estimands: Estimands) -> Solution:
    held = holder.fit(estimands, 0.0, tolerance=1e-16)
    if not held.feasible:
        raise ConvergenceError(
            "No parameters that the model allows were found to meet the hypothesis. Check its values."
        )
    return held.required("The fit under the hypothesis")


def _joint(model: FittedModel, gaps: Estimands, method: str) -> tuple[float, int, float]:
    if method in ("wald", "integrated") or not (holder := Holder(model.profiled(gaps)[0])).resolves:
        chi_square, df = joint_wald(model, gaps, method)
        return chi_square, gaps.size, df
    likelihood, held = holder.likelihood, _null_fit(holder, gaps)
    if method == "score":
        return score_statistic(likelihood.objective, held.params, likelihood.dispersion), gaps.size, likelihood.df
    return holder.chi_square(held.loss), gaps.size, likelihood.df


def _gap(model: FittedModel, node: Node) -> Estimands:
    """The left of a hypothesis minus its right."""
    if isinstance(node, Chain) and node.operators[0] in ("<", ">", "<=", ">=", "!="):
        raise node.error('Write the null hypothesis with "=", and give the side as alternative="less" or "greater".')
    if isinstance(node, Chain) and node.operators[0] in ("=", "=="):
        if len(node.operands) > 2:
            raise node.error("A hypothesis has one '='. Give a list of them for a joint test.")
        node = Chain(node.source, node.position, node.operands, ("-",))
    for side in node.operands if isinstance(node, Chain) and node.operators == ("-",) else (node,):
        _refuse_boundary(model, node, side)
    return expression_estimand(model, node if node.label not in model.auxiliary else _minus_zero(node), bounded=False)


def _minus_zero(node: Node) -> Node:
    return Chain(node.source, node.position, (node, parse("0")), ("-",))


def _refuse_boundary(model: FittedModel, gap: Node, side: Node) -> None:
    one = model.auxiliary.get(side.label.strip("`"))
    if one is None or any(name not in side.names for name in gap.names):
        return
    ends = one.scale.answer(np.array([one.scale.low, one.scale.high]))
    if not (np.abs(evaluate(gap, {side: Dual(ends)}).value) > 0).all():
        raise MethodError(
            f"This hypothesis puts {side.label} on the boundary of its range, where the usual tests are not valid. "
            "Fit the simpler model and compare the two with lw.anova."
        )


def _stacked(model: FittedModel, parts: Sequence[Estimands]) -> Estimands:
    together = SmoothEstimands(partial(_each_at, parts), len(parts))
    return together.as_linear(len(model.params)) if all(part.is_linear for part in parts) else together


def _each_at(parts: Sequence[Estimands], params: Floats) -> tuple[Floats, Floats]:
    values, jacobians = zip(*(part.at(params) for part in parts), strict=True)
    return np.concatenate(values), np.vstack(jacobians)


def _independent(model: FittedModel, gaps: Estimands) -> Estimands:
    """Without the hypotheses that follow from earlier ones."""
    values, jacobian = gaps.at(model.params)
    gram = jacobian @ jacobian.T
    implied = ordered_cholesky(gram, 1e-14 * gram.diagonal())[1]
    kept: Ints = np.flatnonzero(~implied)
    weights = np.linalg.lstsq(jacobian[kept].T, jacobian[implied].T)[0].T
    if (
        np.abs(values[implied] - weights @ values[kept]) > 1e-7 * (np.abs(weights) @ np.abs(values[kept]) + 1e-300)
    ).any():
        raise OptionError("These hypotheses contradict each other, so they cannot be tested together.")
    return gaps.take(kept)
