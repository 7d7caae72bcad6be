"""The intraclass correlation, on the scale of the linear predictor (Nakagawa, Johnson & Schielzeth 2017)."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.errors import MethodError
from linkwise.estimation.mixed.objective import Parameters
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands, LinearEstimands, Scale, SmoothEstimands
from linkwise.results.random_effects import RandomEffects

_LATENT_VARIANCES = frozendict({"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6})


def intraclass_correlations(model: FittedModel, random: RandomEffects) -> tuple[list[str], Estimands]:
    """Each grouping factor's share of the variance in the mean's predictor and, if there are several, their total."""
    if not (terms := [term for term in random.terms if not term.predictor]):
        raise MethodError("The intraclass correlation is of the mean, whose formula has no random term.")
    names = [term.group for term in terms]
    groups = list(dict.fromkeys(names))
    members = [[name == group for name in names] for group in groups]
    if len(groups) > 1:
        groups, members = [*groups, "(all)"], [*members, [True] * len(names)]
    rows, spec = model.frame.weighty_rows("icc()"), model.spec
    chunk = model.frame.whole("icc()")
    counts = np.ones(rows.n_rows) if chunk.response.frequency is None else chunk.response.frequency
    # A term's share is the mean of z'Gz over the rows (Johnson 2014).
    moments = [(columns := term.columns(rows)) * counts @ columns.T / counts.sum() for term in terms]
    mean = float(np.average(chunk.response.y, weights=chunk.response.mass))
    fitted, level = model.row_parameters(chunk), None
    if len(spec.predictors) > 1:
        # As in Nakagawa's method, the other linear predictors stand at their averages.
        mean /= 1 - float(np.average(np.broadcast_to(fitted.zero, counts.shape), weights=counts)) * (
            not spec.family.hurdle
        )
        level = _dispersion_row(model, chunk, counts)
    residual = partial(_residual_variance, random.parameters, mean, level)
    shares = partial(_shares, random.parameters, moments, residual, members)
    return groups, SmoothEstimands(shares, len(groups), Scale(low=0.0, high=1.0))


def _dispersion_row(model: FittedModel, chunk: Chunk, counts: Floats) -> LinearEstimands | None:
    """The average of the dispersion's linear predictor."""
    if model.spec.family.predictors[-1] != "dispersion":
        return None
    (x, offset), shares = chunk.parts[-1], counts / counts.sum()
    row = np.pad(x.transposed_times(shares), (model.spec.spans[-1].start, 0))
    return LinearEstimands(row[None], None if offset is None else np.array([shares @ offset]))


def _shares(
    parameters: Parameters,
    moments: Sequence[Floats],
    residual: Callable[[Floats], float],
    members: Sequence[Sequence[bool]],
    params: Floats,
) -> tuple[Floats, Floats]:
    each = zip(moments, parameters.exact_roots(params), parameters.spans, parameters.changes(params), strict=False)
    variances, slopes = np.zeros(len(moments)), np.zeros((len(moments), len(params)))
    for at, (moment, root, span, changes) in enumerate(each):
        variances[at], slopes[at, span] = np.vdot(moment @ root, root), np.tensordot(changes, moment)
    own, total_slopes = residual(params), slopes.sum(axis=0)
    first = parameters.own.start if parameters.family.predictors[-1] != "dispersion" else 0
    total_slopes[first:] += [(residual(params + step) - own) / 1e-7 for step in 1e-7 * np.eye(len(params))[first:]]
    shares = np.dot(members, variances) / (total := variances.sum() + own)
    return shares, (np.dot(members, slopes) - np.outer(shares, total_slopes)) / total


def _residual_variance(parameters: Parameters, mean: float, level: Estimands | None, params: Floats) -> float:
    """That of the latent variable behind a binary response; else of one observation at the mean, through the link."""
    (whole, dispersion), mu = parameters.family.at_own_parameters(params[parameters.own]), np.array([mean])
    if whole.has_trials and whole.link.name in _LATENT_VARIANCES:
        return _LATENT_VARIANCES[whole.link.name]
    spread = (
        dispersion if level is None else whole.row_parameters(np.tile(level.values(params), (3, 1)), 1.0).dispersion
    )
    variance = float((whole.base.observation_variance(mu, spread) / whole.link.derivative(whole.link(mu)) ** 2)[0])
    return math.log1p(variance) if whole.link.name == "log" else variance
