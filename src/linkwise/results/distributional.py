"""A model without penalties whose coefficients, for every linear predictor, and shape maximise one likelihood."""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import MemoryStore
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.errors import DataError
from linkwise.estimation.distributional.objective import DistributionalObjective
from linkwise.estimation.distributional.optimum import maximise_distributional, quick_newton, steering_covariance
from linkwise.estimation.glm_objective import GlmObjective
from linkwise.estimation.objective import Point
from linkwise.families.base import Family
from linkwise.results import sums
from linkwise.results.base import FittedModel, Likelihood, Skovgaard
from linkwise.results.estimates import Estimates, LinearPredictors, boundary_of
from linkwise.results.outcomes import Outcomes, with_constants
from linkwise.results.sandwich import RowScores, robust_covariance


class DistributionalModel(FittedModel):
    """With one linear predictor the deviances are those at the estimated shape, as in MASS."""

    def __init__(self, frame: ModelFrame, *, start: Floats | None = None, vcov: str = "model") -> None:
        refuse_uninformative(frame)
        size, self._vcov = frame.spec.rank, vcov
        self.objective = DistributionalObjective(frame.chunks, frame.spec.family, size)
        self.optimum = optimum = maximise_distributional(self.objective, frame.preview, start)
        params, recession = optimum.solution.params, optimum.recession
        family, dispersion = frame.spec.family.at_own_parameters(params[size:])
        boundary = boundary_of(
            frame, len(params), recession, None if family.constraints else optimum.flat, optimum.at_bound
        )
        if family.constraints:
            boundary = replace(boundary, binding=optimum.solution.binding, flat=optimum.flat)
        eta = LinearPredictors(params[:size], recession)
        super().__init__(frame, Estimates(params, optimum.covariance, family, dispersion, eta, boundary))
        self.df_resid = frame.n_observations - (size if self.has_saturated_deviance else len(params))
        scores = partial(_row_scores, family, dispersion, params[:size])
        self._use(robust_covariance(frame, optimum.chunks, scores, optimum.covariance, vcov))

    @property
    def log_likelihood(self) -> float:
        return -self.optimum.solution.loss

    @cached_property
    def deviance(self) -> float:  # type: ignore[override]
        if not self.has_saturated_deviance:
            return -2 * self.log_likelihood
        return max(
            2 * GlmObjective(self.optimum.chunks, self.family).evaluate(self.estimates.eta.coefficients, None).loss, 0.0
        )

    @cached_property
    def path(self) -> list[tuple[Floats, float]]:  # type: ignore[override]
        solution = self.optimum.solution
        return [
            (params, self.deviance / 2 + (loss - solution.loss) * self.dispersion) for params, loss in solution.path
        ]

    @cached_property
    def null_deviance(self) -> float:
        return sums.null_deviance(self.frame, self.estimates.family)

    @property
    def wald_df(self) -> float:
        return super().wald_df if self.n_clusters else math.inf

    def _likelihood(self) -> Likelihood:
        covariance, is_regular = steering_covariance(self.optimum), self.estimates.boundary.is_regular
        return Likelihood(self.objective, self.params, self.optimum.solution.loss, covariance, is_regular=is_regular)

    def derivatives(self, coefficients: Floats) -> Point:
        return self.objective.evaluate(
            np.append(coefficients, self.params[len(coefficients) :]), self.objective.fisher_curvature
        )

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes(self.frame, self.params)

    def skovgaard(self, other: Floats) -> Skovgaard:
        return self._outcomes.covariances(other)

    def _refit(self, frame: ModelFrame) -> DistributionalModel:
        return DistributionalModel(frame, vcov=self._vcov)

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        params, converged = super().refit_many(responses)
        if self.optimum.recession is None and self.optimum.flat is None:
            chunk = self.frame.unrepeated("A refit")
            for at, y in enumerate(responses):
                if (
                    solution := quick_newton(self.objective.on(MemoryStore([chunk.with_y(y)])), self.params)
                ) is not None:
                    params[at], converged[at] = solution.params, True
        return params, converged


def _row_scores(family: Family, dispersion: float, coefficients: Floats, chunk: Chunk) -> RowScores:
    eta = chunk.eta(coefficients)
    terms = family.shape_terms(chunk.response, eta, dispersion, order=1)
    weight = None if chunk.others else family.terms(chunk.response, eta, "expected").over(dispersion).weight
    return RowScores(with_constants(chunk, len(terms.gradient)), np.vstack([terms.score, -terms.gradient]), weight)


def refuse_uninformative(frame: ModelFrame) -> None:
    """Refuses data that say nothing about a zero part, a dispersion or a shape."""
    family = frame.spec.family
    names = family.base.shape_names or family.predictors[1:]
    if not names:
        return
    if not family.discrete and frame.n_rows <= frame.spec.mean.rank and not frame.spec.has_smooths:
        raise DataError(
            f"The model fits every row exactly, which leaves nothing to estimate {names[0]} from. Use fewer terms."
        )
    if family.has_trials and max(frame.chunks.map(_most_trials)) <= 1:
        raise DataError(
            "Every row is a single trial, and single trials cannot be overdispersed. Give cbind(successes, failures), "
            'or use family="binomial".'
        )
    if family.has_trials or family.is_gaussian or GlmObjective(frame.chunks, family).mean_response:
        return
    if "zero" in family.predictors:
        raise DataError('Every count is zero, so there is no count part to fit. Use family="poisson" without zero=.')
    raise DataError(
        f'Every response is zero, which says nothing about {names[0]}. Use family="poisson" for an upper limit.'
    )


def _most_trials(chunk: Chunk) -> float:
    return 1.0 if chunk.response.trials is None else float(np.max(chunk.response.trials))
