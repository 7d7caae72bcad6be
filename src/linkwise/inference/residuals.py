"""Residuals, one for each complete row of the data, and the counts that a fit expects."""

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats
from linkwise.data.tables import Table
from linkwise.design.chunk import joined_response
from linkwise.errors import MethodError, choose
from linkwise.families.response import Response, weighted
from linkwise.inference.bootstrap import generator
from linkwise.inference.predictive.observed import Observed, fitted_rows
from linkwise.inference.predictive.response import ResponseDistribution, Sizes
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Scale

KINDS = ("deviance", "pearson", "response", "working", "quantile")

_WHAT = "residuals()"
_MATCHING_STEPS = 12
_MOST_BINS = 100
_MOST_EXPECTING_ROWS = 20_000


def residuals(model: FittedModel, kind: str = "deviance", seed: int | None = 0) -> Floats:
    """Each is that of one of the rows that a frequency stands for."""
    kind = choose("kind", kind, KINDS)
    if kind == "quantile":
        return _quantile_residuals(model, generator(seed))
    chunks = model.frame.all_chunks(_WHAT)
    response, (eta, dispersion, zero), scale = (
        joined_response(chunks),
        fitted_rows(model, chunks),
        Scale.of_mean(model.family),
    )
    mu, trials, (family, divisor) = scale.answer(eta), Sizes.of(response).trials, model.row_family(dispersion)
    conditional = ResponseDistribution(family, trials=trials).with_zeros(zero, model.spec.family.hurdle)
    mean = conditional.moments(mu)[0] / trials if conditional.hurdle or conditional.has_extra_zeros else mu
    gap = response.y - mean
    if kind == "response":
        return gap
    if kind == "working":
        # Under separation this is the limit, which R's large finite estimates approach.
        near = np.clip(eta, -30, 30)
        limit = (response.y - scale.answer(near)) / scale.slope(near)
        return np.where(np.isinf(eta), limit, np.where(gap == 0, 0.0, gap / scale.slope(eta)))
    if kind == "pearson":
        squares = weighted((gap * trials) ** 2 / conditional.moments(mu)[1], response.weights)
    else:
        squares = _deviances(conditional, response, mu)
    counted = gap != 0 if response.precision is None else (gap != 0) & (response.precision > 0)
    sizes: Floats = np.sqrt(squares.clip(0) / divisor)
    return np.where(counted, np.copysign(sizes, gap), 0.0)


def _deviances(conditional: ResponseDistribution, response: Response, mu: Floats) -> Floats:
    y = response.y
    if not (conditional.hurdle or conditional.has_extra_zeros):
        return conditional.family.row_deviance(response, mu)
    # The best that a row can do on its own: a certain zero, or no extra zeros and a mean that matches it.
    alone, best = conditional.with_zeros(0.0, conditional.hurdle), y
    for _ in range(_MATCHING_STEPS if conditional.hurdle else 0):
        best = best * y / alone.moments(best)[0]
    certain = (y == 0) | (conditional.hurdle & (y == 1))
    return weighted(2 * np.log(np.where(certain, 1.0, alone.mass(y, best)) / conditional.mass(y, mu)), response.weights)


def _quantile_residuals(model: FittedModel, rng: np.random.Generator) -> Floats:
    """Dunn & Smyth (1996)."""
    below, upto = Observed.of(model, ResponseFamily.of(model), _WHAT).steps
    chance = below + rng.random(len(below)) * (upto - below)
    weighty = has_weight(model, _WHAT)
    found = np.full(len(weighty), np.nan)
    found[weighty] = special.ndtri(np.clip(chance, 1e-300, 1 - 1e-16))
    return found


def has_weight(model: FittedModel, what: str) -> Bools:
    """Which of the complete rows count."""
    design = model.frame
    rows = design.sample.rows(what)
    mass = None if rows.n_rows == design.n_rows else design.spec.reader.read(rows).mass
    return np.ones(rows.n_rows, dtype=bool) if mass is None else mass > 0


def frequencies(model: FittedModel) -> Table:
    """How many rows have each count, and how many the fit expects. Large counts are in bins that start at `value`."""
    distribution = ResponseFamily.of(model)
    if not distribution.family.discrete:
        raise MethodError(f"A rootogram is for counts, and these {model.family.name} responses are not. Use a QQ plot.")
    seen = Observed.of(model, distribution, "A rootogram")
    least, most = seen.outcome.min(), seen.outcome.max()
    first = 0 if least < most / 2 or most < _MOST_BINS else least
    width = (most - first) // _MOST_BINS + 1
    observed = np.bincount(((seen.outcome - first) // width).astype(np.intp), seen.frequency)
    edges = first + width * np.arange(len(observed) + 1)
    few = _representatives(seen)
    below = [few.frequency @ few.conditional.cdf(np.full(len(few.mu), edge - 1), few.mu) for edge in edges]
    return {"value": edges[:-1].astype(np.int64), "observed": observed, "expected": np.diff(below)}


def _representatives(seen: Observed) -> Observed:
    """Of very many rows, the middle one of each run of like means, standing for the run."""
    if (stride := len(seen.mu) // _MOST_EXPECTING_ROWS) < 2:
        return seen
    order = np.argsort(seen.moments[0], kind="stable")
    starts = np.arange(0, len(order), stride)
    few = seen.take(order[np.minimum(starts + stride // 2, len(order) - 1)])
    return Observed(few.outcome, np.add.reduceat(seen.frequency[order], starts), few.eta, few.mu, few.conditional)
