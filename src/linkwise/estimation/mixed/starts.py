"""A start for a mixed model: the fit without random effects, then a few of Schall's (1991) updates."""

import math

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import ConvergenceError, DataError
from linkwise.estimation.mixed.conditional import Conditional
from linkwise.estimation.mixed.modes import Mode, find_mode
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.mixed.parameterisations import Triangular
from linkwise.estimation.mixed.problem import Problem
from linkwise.families.base import Family

_MOST_UPDATES = 8
_LEAST_ROOT = 0.05


def starting_point(problem: Problem, family: Family, coefficients: Floats) -> tuple[Parameters, Floats, Mode]:
    response, fixed = problem.chunk.response, problem.fixed_part(coefficients)
    count = len(response.y) if response.frequency is None else float(response.frequency.sum())
    conditional = Conditional(family)
    terms = conditional.terms(response, fixed, "expected")
    weight = _total_weights(terms.weight)[0]
    spread = 0.0 if problem.chunk.others else math.sqrt(2 * max(float(terms.loss.sum()), 0.0) / weight)
    floor = 1e-14 * float(np.abs(coefficients).max(initial=0.0))
    if family.estimates_dispersion:
        _refuse_exact_fit(spread, floor)
        conditional = Conditional(family, spread * spread * weight / count)
    least = (1.0 if problem.chunk.others else 0.5) * math.sqrt(conditional.dispersion * count / weight)
    spread = max(spread, least) / math.sqrt(2 * len(problem.terms))
    if not family.constraints and not family.is_linear:
        spread = min(spread, 1.0)
    roots, mode = [(0.4 if term.predictor else spread) * np.eye(term.width) for term in problem.terms], None
    for _ in range(_MOST_UPDATES):
        try:
            mode = find_mode(problem, conditional, fixed, problem.by_factor(roots), mode, tolerance=0.3)
        except ArithmeticError:
            raise ConvergenceError(
                f"Under the {family.link} link the random effects push a mean out of its range. Choose another link."
            ) from None
        factors, used = _updates(problem, mode)
        roots = list(map(np.matmul, roots, factors, strict=False))
        ratio = (
            2 * float(mode.terms.loss.sum()) / max(count - used, 0.1 * count) if family.estimates_dispersion else 1.0
        )
        conditional = Conditional(_moment_family(problem, mode), conditional.dispersion * ratio)
        if family.estimates_dispersion:
            _refuse_exact_fit(math.sqrt(conditional.dispersion * count / weight), max(floor, 1e-7 * spread))
        growth = max(float(np.linalg.norm(factor, 2)) for factor in factors)
        if growth < 1.5 and 0.5 < ratio < 2:
            break
    assert mode is not None
    # The standard error of one row's linear predictor: a unit that follows the response's.
    units = np.sqrt(count / _total_weights(mode.terms.weight))
    units[1:] = np.minimum(units[1:], 3.0)
    # A Cholesky factor is well conditioned when the directions of most variance come first.
    parameterisations = [
        Triangular(
            units[term.predictor]
            * (np.linalg.svd(root)[0] if term.correlated and term.width > 1 else np.eye(term.width)),
            term.correlated,
        )
        for term, root in zip(problem.terms, roots, strict=True)
    ]
    parameters = Parameters(len(coefficients), parameterisations, conditional.family)
    params = np.concatenate(
        [
            coefficients,
            *map(Triangular.coordinates, parameterisations, roots, strict=False),
            conditional.family.own_parameters(conditional.dispersion),
        ]
    )
    return parameters, off_boundary(parameters, params, _LEAST_ROOT / 10), mode


def _total_weights(weight: Floats) -> Floats:
    """For each linear predictor."""
    return np.abs(weight).sum(axis=-1)[None] if weight.ndim == 1 else np.abs(weight).sum(axis=-1).diagonal()


def off_boundary(parameters: Parameters, params: Floats, least: float = _LEAST_ROOT) -> Floats:
    """A zero variance is a stationary point, so a search must not start there."""
    moved = params.copy()
    for parameterisation, span in zip(parameters.parameterisations, parameters.spans, strict=True):
        rows, columns = parameterisation.entries
        diagonal = span.start + np.flatnonzero(rows == columns)
        moved[diagonal] = params[diagonal].clip(least)
    return moved


def _updates(problem: Problem, mode: Mode) -> tuple[list[Floats], float]:
    """What to multiply each root by so that the modes' squares match their expectation, and the effects' total df."""
    remaining = [mode.elimination.inverse[f, f].sum(axis=-1) for f in range(len(problem.structure.factors))]
    factors, used = [], 0.0
    for term, place, u in zip(problem.terms, problem.places, problem.by_term(mode.u), strict=True):
        expected, seen = term.factor.size * np.eye(term.width) - place.block(remaining), u @ u.T
        used += float(np.trace(expected))
        if not term.correlated:
            expected, seen = np.diag(expected.diagonal()), np.diag(seen.diagonal())
        whitening = _root(expected, 1e-8, math.inf, -0.5)
        factors.append(_root(whitening @ seen @ whitening, 0.05, 25.0, 0.5))
    return factors, used


def _root(matrix: Floats, low: float, high: float, power: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.clip(values, low, high) ** power @ vectors.T)


def _moment_family(problem: Problem, mode: Mode) -> Family:
    family = mode.conditional.family
    if not family.shape or problem.chunk.others:
        return family
    return family.with_shape(
        family.starting_shape(family.shape_moments(problem.chunk.response, family.link.inverse(mode.eta)))
    )


def _refuse_exact_fit(spread: float, floor: float) -> None:
    if not spread > floor:
        raise DataError(
            "The model fits the response exactly, as when it does not vary within a group, so there is no residual "
            "variance to estimate. If there is one value for each group, keep one row for each and use lw.glm."
        )
