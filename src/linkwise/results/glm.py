"""A fitted generalized linear model."""

import math
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.errors import MethodError
from linkwise.estimation.batch import fit_many
from linkwise.estimation.distributional.optimum import likeliest_dispersion
from linkwise.estimation.glm import maximise_glm
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.objective import Point
from linkwise.estimation.reconditioning import has_lost_digits, reconditioned
from linkwise.families.base import Family
from linkwise.families.tweedie import Tweedie
from linkwise.linalg.block import Gram
from linkwise.results import sums
from linkwise.results.base import FittedModel, Likelihood, Skovgaard
from linkwise.results.estimates import REGULAR, Boundary, Estimates, LinearPredictors
from linkwise.results.sandwich import RowScores, robust_covariance


class GlmModel(FittedModel):
    """An exponential family with one linear predictor. Its dispersion is Pearson's estimate, as in R."""

    def __init__(
        self, frame: ModelFrame, *, start: Floats | None = None, firth: bool = False, vcov: str = "model"
    ) -> None:
        family, self.firth, self._vcov = frame.spec.family, firth, vcov
        optimum = maximise_glm(
            frame.chunks,
            family,
            preview=frame.preview,
            start=start,
            firth=firth,
            n_dense=frame.spec.mean.layout.n_dense,
        )
        if has_lost_digits(optimum) and not frame.is_refit:
            frame, optimum = reconditioned(frame, optimum, firth=firth)
        self.optimum, self.path, params = optimum, optimum.solution.path, optimum.solution.params
        eta, bread, dispersion = LinearPredictors(params, optimum.recession), optimum.unscaled_covariance, 1.0
        loss = GlmObjective(frame.chunks, family).evaluate(params, None).loss if firth else optimum.solution.loss
        self.deviance, self.df_resid = max(2 * loss, 0.0), frame.n_observations - len(params)
        if family.estimates_dispersion:
            pearson = self.deviance if family.is_gaussian else sums.pearson_statistic(frame, family, eta)
            dispersion = pearson / self.df_resid if self.df_resid > 0 else math.nan
        is_regular = optimum.recession is None and optimum.flat is None
        boundary = REGULAR if is_regular else Boundary(optimum.recession, optimum.solution.binding, optimum.flat)
        covariance = bread * dispersion if family.estimates_dispersion else bread
        super().__init__(frame, Estimates(params, covariance, family, dispersion, eta, boundary))
        self._use(
            robust_covariance(frame, optimum.chunks, partial(_row_scores, family, params), bread, vcov, dispersion)
        )

    @cached_property
    def log_likelihood(self) -> float:
        if isinstance(self.family, Tweedie):
            # R has none, so there is no convention to follow.
            return self.maximum_log_likelihood
        dispersion = self.family.likelihood_dispersion(self.deviance, self.frame.n_observations, self.frame.mass)
        return sums.log_likelihood(self.frame, self.family, self.estimates.eta, dispersion)

    @cached_property
    def maximum_log_likelihood(self) -> float:
        family, finite = self.family, self.optimum.chunks
        if not (family.estimates_dispersion and family.has_likelihood) or family.is_gaussian:
            return self.log_likelihood
        if not GlmObjective(finite, family).n_rows:
            return 0.0
        if self.deviance == 0 or self.df_resid <= 0:
            return math.inf
        return -likeliest_dispersion(family, finite, self.params, self.deviance / self.frame.n_rows).loss

    @property
    def n_parameters(self) -> float:
        return len(self.params) + self.family.estimates_dispersion

    @cached_property
    def null_deviance(self) -> float:
        return sums.null_deviance(self.frame, self.family)

    def _likelihood(self) -> Likelihood:
        optimum, is_regular = self.optimum, self.estimates.boundary.is_regular
        return Likelihood(
            optimum.objective,
            self.params,
            optimum.solution.loss,
            self.covariance,
            self.dispersion,
            self.wald_df,
            is_regular,
        )

    def derivatives(self, coefficients: Floats) -> Point:
        objective = self.optimum.objective
        return objective.evaluate(coefficients, objective.fisher_curvature).over(self.dispersion)

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        return self._gain_in_deviance(smaller)

    def skovgaard(self, other: Floats) -> Skovgaard:
        if self.firth or not self.family.has_likelihood:
            lacks = "Firth's penalty already corrects the likelihood" if self.firth else "a quasi family has none"
            raise MethodError(f'The r* correction is to a true likelihood, and {lacks}. Use method="profile" or "lr".')
        information, scores, likelihoods = self.frame.chunks.total(partial(_skovgaard, self.family, self.params, other))
        return Skovgaard(information.matrix(), scores.matrix(), likelihoods)

    def _refit(self, frame: ModelFrame) -> GlmModel:
        return GlmModel(frame, firth=self.firth, vcov=self._vcov)

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        if self.firth or not self.estimates.boundary.is_regular:
            return super().refit_many(responses)
        return fit_many(self.frame.unrepeated("A refit"), self.family, responses, self.params, self.dispersion)


def _row_scores(family: Family, params: Floats, chunk: Chunk) -> RowScores:
    _, score, weight = family.terms(chunk.response, chunk.eta(params), "expected")
    return RowScores(chunk.x, score, weight)


def _skovgaard(family: Family, params: Floats, other: Floats, chunk: Chunk) -> tuple[Gram, Gram, Floats]:
    """In an exponential family each score is linear in y, so these are sums over the rows' variances."""
    eta, eta_other = chunk.eta(params), chunk.eta(other)
    weight, weight_other = (family.terms(chunk.response, at, "expected").weight for at in (eta, eta_other))
    assert weight is not None and weight_other is not None
    slope, slope_other = family.link.derivative(eta), family.link.derivative(eta_other)
    mixed = weight if family.canonical else np.where(slope_other == 0, 0.0, weight_other * slope / slope_other)
    gap = family.natural_parameter(eta) - family.natural_parameter(eta_other)
    mass = 1.0 if chunk.response.mass is None else chunk.response.mass
    return chunk.x.gram(weight), chunk.x.gram(mixed), chunk.x.transposed_times(mass * slope * gap)
