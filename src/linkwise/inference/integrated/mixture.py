"""A fit's posterior as a mixture of Gaussians, and the intervals and tests that come from it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Ints
from linkwise.errors import ConvergenceError
from linkwise.inference.integrated.grid import GaussianPart, integrate
from linkwise.inference.pearson import pearson_accuracy
from linkwise.inference.reference import critical_value, joint_test
from linkwise.inference.roots import invert
from linkwise.linalg.cholesky import cholesky
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands
from linkwise.results.estimators import is_additive, is_mixed
lazy from linkwise.inference.integrated.marginal import MarginalConditioning
lazy from linkwise.inference.integrated.penalised import PenalisedConditioning
lazy from linkwise.results.distributional import DistributionalModel

_MANY_ROWS = 20_000
"""With more, a mixture over the smoothness alone is replaced by the Gaussian with its moments."""


@dataclass(frozen=True, eq=False)
class PosteriorMixture:
    weights: Floats
    parts: Sequence[GaussianPart]
    df: float
    """Each part is a multivariate t on these degrees of freedom."""

    @cached_property
    def moments(self) -> GaussianPart:
        centres = np.array([part.params for part in self.parts])
        gaps = centres - (mean := self.weights @ centres)
        within = np.tensordot(self.weights, [part.covariance for part in self.parts], 1)
        return GaussianPart(0.0, mean, within + (gaps.T * self.weights) @ gaps)


def posterior_mixture(model: FittedModel) -> PosteriorMixture | None:
    """None where Wald's intervals need no change, or where there is no proper posterior. It is worked out once."""
    if "mixture" not in model.memo:
        model.memo["mixture"] = _mixture(model)
    mixture: PosteriorMixture | None = model.memo["mixture"]
    return mixture


def _mixture(model: FittedModel) -> PosteriorMixture | None:
    boundary, family = model.estimates.boundary, model.spec.family
    is_regular = boundary.recession is None and boundary.flat is None and boundary.unseen is None
    if not is_regular or model.errors != "model" or not model.dispersion > 0:
        return None
    conditioning: MarginalConditioning | PenalisedConditioning
    if is_additive(model):
        try:
            conditioning = PenalisedConditioning(model.restricted())
        except ConvergenceError:
            return None
    elif is_mixed(model) or (family.shape and not family.estimates_dispersion):
        conditioning = MarginalConditioning(cast("DistributionalModel", model))
    elif family.estimates_dispersion and family.is_exponential and not family.is_gaussian:
        df, bias = pearson_accuracy(model)
        return PosteriorMixture(np.ones(1), [GaussianPart(0.0, model.params, model.covariance * bias)], df)
    else:
        return None
    if not conditioning.directions or (found := integrate(conditioning, conditioning.directions)) is None:
        return None
    mixture = PosteriorMixture(found[0], [replace(part, state=None) for part in found[1]], conditioning.df)
    with_modes = [(part.params, part.modes) for part in mixture.parts if part.modes is not None]
    if model.random is not None:
        model.random.conditional_modes[:] = with_modes
    if model.frame.n_rows > _MANY_ROWS and model.random is None:
        return PosteriorMixture(np.ones(1), [mixture.moments], mixture.df)
    return mixture


def moment_matched(model: FittedModel) -> FittedModel:
    """For the correlations among estimands. Their statistics are normal scores."""
    if (mixture := posterior_mixture(model)) is None:
        return model
    seen, size = copy.copy(model), model.spec.rank
    seen.covariance = np.pad(mixture.moments.covariance[:size, :size], (0, len(model.params) - size))
    seen.has_normal_scores = True
    return seen


class Marginals:
    """The posterior of each of some estimands."""

    def __init__(self, mixture: PosteriorMixture, estimands: Estimands) -> None:
        self.weights, self.df = mixture.weights, mixture.df
        self.centres = np.array([estimands.values(part.params) for part in mixture.parts])
        self.variances = np.array([estimands.variances(part.params, part.covariance) for part in mixture.parts])
        self.usable: Bools = (np.isfinite(self.centres) & (self.variances > 0) & (self.variances < np.inf)).all(axis=0)
        """One that the hyperparameters alone decide has no spread within a part."""
        self.centres[:, ~self.usable], self.variances[:, ~self.usable] = 0.0, 1.0
        self._errors: Floats = np.sqrt(self.variances)
        self.mean: Floats = self.weights @ self.centres
        self.squares: Floats = self.variances + (self.centres - self.mean) ** 2
        """About the mean, within each part."""

    def _below(self, side: int, values: Floats, at: Ints | slice) -> Floats:
        """The chance that `side` times the estimand is less than the value."""
        scores: Floats = (values - side * self.centres[:, at]) / self._errors[:, at]
        return np.asarray(
            self.weights @ (special.ndtr(scores) if math.isinf(self.df) else special.stdtr(self.df, scores))
        )

    def limits(self, tail: float) -> tuple[Floats, Floats]:
        spread: Floats = np.sqrt(self.weights @ self.squares)
        reach = float(critical_value(1 - 2 * tail, self.df)) * spread
        if len(self.weights) == 1:
            return self.mean - reach, self.mean + reach
        low, high = (invert(partial(self._below, s), tail, s * self.mean - reach, spread, 1e300) for s in (1, -1))
        return low, -high

    def normal_scores(self) -> Floats:
        """For the hypothesis that each is zero."""
        zero = np.zeros(len(self.mean))
        if len(self.weights) == 1 and math.isinf(self.df):
            return np.asarray(self.mean / self._errors[0])
        below, above = (self._below(side, zero, slice(None)) for side in (1, -1))
        scores = np.where(below < above, -special.ndtri(below), special.ndtri(above))
        # Past where a tail probability can be held.
        far: Floats = self.mean / np.sqrt(self.weights @ self.squares)
        return np.asarray(np.where(np.isinf(scores), far, scores))


def joint_chi_square(mixture: PosteriorMixture, estimands: Estimands) -> float:
    """The chi-square whose tail is the posterior chance of being further from the mean than zero is.

    Within each part, that Mahalanobis distance is taken as a scaled F.
    """
    if estimands.size == 1:
        marginals = Marginals(mixture, estimands)
        return float(marginals.normal_scores()[0] ** 2) if marginals.usable[0] else math.nan
    centres = np.array([estimands.values(part.params) for part in mixture.parts])
    mean, count = mixture.weights @ centres, estimands.size
    each = zip(mixture.parts, centres - mean, strict=True)
    spreads = np.array([estimands.covariance(part.params, part.covariance) + np.outer(gap, gap) for part, gap in each])
    if not np.isfinite(spreads).all() or (factor := cholesky(np.tensordot(mixture.weights, spreads, 1))) is None:
        return math.nan
    distance = float(mean @ factor.solve(mean))
    scales: Floats = np.tensordot(spreads, factor.inverse()) / count
    tail = float(mixture.weights @ [joint_test(distance / scale, count, mixture.df)[1] for scale in scales.tolist()])
    return float(special.chdtri(count, min(tail, 1.0))) if tail > 1e-300 else distance
