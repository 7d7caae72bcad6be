"""The intraclass correlation, on the scale of the linear predictor (Nakagawa, Johnson & Schielzeth 2017)."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.families.response import Response
from linkwise.fitted.estimands import Estimands, Scale, SmoothEstimands
from linkwise.fitting.mixed.conditional import Conditional
from linkwise.fitting.mixed.problem import Problem
from linkwise.fitting.mixed.surface import Parameters

_LATENT_VARIANCES = frozendict({"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6})


def intraclass_correlations(problem: Problem, parameters: Parameters) -> tuple[list[str], Estimands]:
    """Each grouping factor's share of the variance and, if there are several, their total."""
    names = [term.factor.name for term in problem.terms]
    groups = list(dict.fromkeys(names))
    members = [[name == group for name in names] for group in groups]
    if len(groups) > 1:
        groups, members = [*groups, "(all)"], [*members, [True] * len(names)]
    response = problem.chunk.response
    mean = float(np.average(response.y, weights=response.mass))
    return groups, SmoothEstimands(partial(_shares, parameters, mean, members), len(groups), Scale(low=0.0, high=1.0))


def _shares(
    parameters: Parameters, mean: float, members: Sequence[Sequence[bool]], params: Floats
) -> tuple[Floats, Floats]:
    # A term's working columns have unit size, so a trace is the mean of z'Gz over the rows (Johnson 2014).
    variances = np.array([np.square(root).sum() for root in parameters.exact_roots(params)])
    slopes = np.zeros((len(variances), len(params)))
    for row, span, changes in zip(slopes, parameters.spans, parameters.changes(params), strict=True):
        row[span] = np.trace(changes, axis1=1, axis2=2)
    own, residual = params[parameters.own], partial(_residual_variance, parameters, mean)
    total, total_slopes = variances.sum() + residual(own), slopes.sum(axis=0)
    total_slopes[parameters.own] = [(residual(own + step) - residual(own)) / 1e-7 for step in 1e-7 * np.eye(len(own))]
    shares = np.dot(members, variances) / total
    return shares, (np.dot(members, slopes) - np.outer(shares, total_slopes)) / total


def _residual_variance(parameters: Parameters, mean: float, own: Floats) -> float:
    """That of the latent variable behind a binary response; else of one observation at the mean, through the link."""
    conditional = Conditional.at(parameters.family, own)
    family, mu = conditional.family, np.array([mean])
    if family.has_trials and family.link.name in _LATENT_VARIANCES:
        return _LATENT_VARIANCES[family.link.name]
    variance = conditional.dispersion * float(
        (family.row_variance(Response(mu), mu) / family.link.derivative(family.link(mu)) ** 2)[0]
    )
    return math.log1p(variance) if family.link.name == "log" else variance
