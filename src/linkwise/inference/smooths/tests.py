"""Tests that a smooth is zero."""

import math
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.data.tables import Table
from linkwise.design.penalties import Placed
from linkwise.design.smooths.terms import PenalisedTerm, RandomSmooth, SmoothTerm
from linkwise.inference.reference import joint_test
from linkwise.inference.smooths.tails import chi_square_sum_tail
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.results.additive import AdditiveModel

_MOST_EIGENVALUES = 400
_PROBES = 32


class SmoothTest(NamedTuple):
    ref_df: float
    chi_square: float
    p_value: float


def smooth_table(model: AdditiveModel) -> Table:
    """The statistic is F where the dispersion is estimated, else chi-square."""
    terms = model.spec.penalties.terms
    edf, *columns = np.array([_row(model, term) for term in terms]).reshape(-1, 4).T
    tests = np.column_stack(columns)
    return {
        "term": [term.label for term in terms],
        "edf": np.where(edf < 1e-6, 0.0, edf),
        "ref_df": tests[:, 0],
        "statistic": tests[:, 1] / (tests[:, 0] if model.spec.family.estimates_dispersion else 1.0),
        "p_value": tests[:, 2],
    }


def _row(model: AdditiveModel, term: PenalisedTerm) -> tuple[float, ...]:
    if isinstance(term, RandomSmooth) and model.spec.eliminates:
        at = model.spec.random.index(term.random)
        return model.posterior.eliminated_edf[at], *_eliminated_test(model, at)
    placed = model.spec.penalties.place_of(term)
    return float(model.posterior.edf[placed.columns].sum()), *_test(model, placed)


def _test(model: AdditiveModel, placed: Placed) -> SmoothTest:
    if not placed.columns.size or not model.dispersion > 0:
        return SmoothTest(0.0, math.nan, math.nan)
    if model.spec.penalties.penalised[placed.columns].all():
        return _variance_test(model, placed)
    return _wald_test(model, placed)


def _wald_test(model: AdditiveModel, placed: Placed) -> SmoothTest:
    """On the leading eigenvectors of the fitted values' covariance, as many as the reference df (Wood 2013a)."""
    block = np.ix_(placed.columns, placed.columns)
    information = model.posterior.gram[block]
    sizes, vectors = np.linalg.eigh(information)
    root = (vectors * np.sqrt(np.maximum(sizes, 0.0))).T
    variances, vectors = np.linalg.eigh(root @ model.posterior.inverse[block] @ root.T * model.dispersion)
    variances, vectors = variances[::-1], vectors[:, ::-1]
    usable = int((variances > 1e-14 * variances[0]).sum())
    rank = min(float(model.posterior.reference_edf[placed.columns].sum()), usable)
    whole, part = int(rank), rank % 1
    # The statistic depends a little on the eigenvectors' signs. As in mgcv, each agrees with the first basis function.
    term = placed.term
    first = np.linalg.pinv(term.rotation)[placed.own, 0] if isinstance(term, SmoothTerm) else np.eye(len(root))[0]
    z = (np.copysign(1.0, root @ first @ vectors) * (root @ model.params[placed.columns] @ vectors))[:usable]
    z /= np.sqrt(variances[:usable])
    if not part or not whole:
        count = max(whole, 1)
        chi_square = float(z[:count] @ z[:count])
        return SmoothTest(count, chi_square, joint_test(chi_square, count, model.wald_df)[1])
    plain = float(z[:whole] @ z[:whole] + part * z[whole] ** 2)
    cross = math.sqrt(2 * part * (1 - part)) * float(z[whole - 1] * z[whole])
    larger = (1 + part + math.sqrt(1 - part * part)) / 2
    weights, counts = np.array([1.0, larger, 1 + part - larger]), np.array([whole - 1.0, 1.0, 1.0])
    tails = [chi_square_sum_tail(plain + sign * cross, weights, counts, _whole_df(model)) for sign in (1, -1)]
    return SmoothTest(rank, plain + cross, sum(tails) / 2)


def _variance_test(model: AdditiveModel, placed: Placed) -> SmoothTest:
    """For a term that the penalty can remove altogether: the likelihood ratio for a zero variance (Wood 2013b).

    Under the null hypothesis the other random effects vary from sample to sample, and the smooths do not.
    """
    posterior, own = model.posterior, placed.columns
    information, penalty = posterior.information, posterior.penalty
    others = np.setdiff1d(np.arange(model.spec.rank), own)
    coded = [one.columns for one in model.spec.penalties.placed if one.term.is_coded and one is not placed]
    is_random = np.isin(np.arange(model.spec.rank), np.concatenate([own[:0], *coded])) & (penalty > 0)

    left, regression = _left_over(information, penalty, own, others)
    score_covariance = left - (regression.T * (penalty * ~is_random)[others]) @ regression
    inverse = posterior.inverse[np.ix_(own, own)]
    metric, pushed = left + np.diag(penalty[own]), inverse
    if is_random.any() and len(own) <= _MOST_EIGENVALUES:
        # Any metric gives a valid test. mgcv's is the information with the other effects' variance added.
        widened = information + (information[:, is_random] / penalty[is_random]) @ information[is_random]
        metric = _left_over(widened, penalty, own, others[~is_random[others]])[0] + np.diag(penalty[own])
        pushed = inverse @ metric @ inverse
    chi_square = float(model.params[own] @ metric @ model.params[own]) / model.dispersion
    rank, weights, counts = _null_weights(score_covariance, pushed)
    return SmoothTest(rank, chi_square, chi_square_sum_tail(chi_square, weights, counts, _whole_df(model)))


def _eliminated_test(model: AdditiveModel, at: int) -> SmoothTest:
    """The same with the sum of the squared standardised modes, which needs no matrix over the groups.

    If P is their posterior covariance, they have the covariance P - PP under the null hypothesis. With many groups its
    first two moments come from random probes (Hutchinson 1990).
    """
    posterior, size = model.posterior, model.spec.random[at].factor.size
    assert posterior.working is not None
    problem, edf = posterior.working.problem, posterior.eliminated_edf[at]
    if not edf > 1e-9:
        return SmoothTest(size - 1, 0.0, 1.0)

    def times(rows: Floats) -> Floats:
        whole = np.zeros((len(rows), problem.structure.size))
        problem.by_term(whole)[at][:, 0] = rows
        return problem.by_term(posterior.eliminated_times(whole))[at][:, 0]

    is_exact = size <= _MOST_EIGENVALUES
    probes = np.eye(size) if is_exact else np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, size))
    once = times(probes)
    null = once - times(once)
    if is_exact:
        rank, weights, counts = _null_weights((null + null.T) / 2, probes)
    else:
        total, squares = float(np.vdot(probes, null)) / _PROBES, float(np.vdot(null, null)) / _PROBES
        rank, weights, counts = size - 1, np.array([squares / total]), np.array([total * total / squares])
    # Scaled to have the mean of a chi-square on that rank.
    unit = float(weights @ counts) / rank
    chi_square = float(np.square(problem.by_term(posterior.working.mode.u)[at]).sum()) / (model.dispersion * unit)
    return SmoothTest(rank, chi_square, chi_square_sum_tail(chi_square, weights / unit, counts, _whole_df(model)))


def _left_over(information: Floats, penalty: Floats, own: Ints, others: Ints) -> tuple[Floats, Floats]:
    """The information in some columns once the others have taken what they can explain, and that regression."""
    cross = information[np.ix_(others, own)]
    regression = damped_cholesky(information[np.ix_(others, others)] + np.diag(penalty[others])).solve(cross)
    return information[np.ix_(own, own)] - cross.T @ regression, regression


def _null_weights(first: Floats, second: Floats) -> tuple[int, Floats, Floats]:
    """The rank of the product of two covariances, its eigenvalues and their counts; or if there are very many,
    one weight and count that match the first two moments (Satterthwaite 1946).
    """
    if len(first) > _MOST_EIGENVALUES:
        product = first @ second
        total, squares = float(product.trace()), float(np.vdot(product, product.T))
        return len(first) - 1, np.array([squares / total]), np.array([total * total / squares])
    root = np.linalg.cholesky(second)
    weights = np.linalg.eigvalsh(root.T @ first @ root)
    weights = weights[weights > 3e-13 * weights[-1]]
    return len(weights), weights, np.ones(len(weights))


def _whole_df(model: AdditiveModel) -> float:
    return max(round(model.df_resid), 1) if model.spec.family.estimates_dispersion else math.inf
