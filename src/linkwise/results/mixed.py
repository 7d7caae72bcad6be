"""A model with random terms and no smooths, fitted by its marginal or restricted likelihood as in lme4."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.estimation.mixed.fit import MixedFit, MixedMethod, fit_mixed
from linkwise.estimation.mixed.objective import MixedObjective
from linkwise.estimation.mixed.parameterisations import Parameterisation
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.objective import Point
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.linalg.threads import blas_for
from linkwise.results.base import FittedModel, Likelihood
from linkwise.results.components import Component
from linkwise.results.estimands import Estimands
from linkwise.results.estimates import Estimates, LinearPredictors, boundary_of
from linkwise.results.random_effects import ConditionalModes, RandomEffects
from linkwise.results.satterthwaite import Satterthwaite
from linkwise.results.sums import intercepts_only


class MixedModel(FittedModel):
    """The frame has one chunk."""

    estimator = "mixed"
    has_saturated_deviance = False
    random: RandomEffects

    def __init__(self, frame: ModelFrame, method: MixedMethod, fit: MixedFit) -> None:
        self.method, self.fit, self.problem, self.optimum = method, fit, fit.problem, fit.optimum
        optimum, separation, size = fit.optimum, fit.separation, frame.spec.rank
        params, covariance, conditional = self._lifted(optimum.params), optimum.covariance, optimum.mode.conditional
        recession, unseen = (None, None) if separation is None else (separation.recession, separation.flat)
        if separation is not None:
            covariance = covariance - np.pad(separation.pinning, (0, len(params) - size))
        modes = ConditionalModes(fit.problem, optimum.mode, optimum.parameters.changes(params))
        eta = LinearPredictors(params[:size], recession, frame.spec.random, modes.values)
        boundary = boundary_of(
            frame, len(params), recession, unseen, (np.arange(len(params)) >= size) & (covariance.diagonal() == 0)
        )
        estimates = Estimates(params, covariance, conditional.family, conditional.dispersion, eta, boundary)
        super().__init__(frame, estimates, RandomEffects(frame.spec.random, optimum.parameters, modes))
        self.df_resid = frame.n_observations - len(params)

    @staticmethod
    def of(frame: ModelFrame, method: MixedMethod, start: Floats | None = None) -> MixedModel:
        whole, spec = frame.whole("A mixed model"), frame.spec
        problem = Problem.of(spec.random, whole, spec.family)
        with blas_for(problem.width):
            return MixedModel(frame.with_chunk(whole), method, fit_mixed(frame, problem, method, start))

    def _lifted(self, params: Floats) -> Floats:
        """From the limiting model's parameters to those of the whole."""
        separation = self.fit.separation
        return (
            params
            if separation is None
            else params + np.pad(separation.centre, (0, len(params) - len(separation.centre)))
        )

    def _by(self, method: MixedMethod) -> MixedModel:
        return self if method == self.method else MixedModel(self.frame, method, self.fit.by(method))

    # Size and fit.

    @cached_property
    def _constant(self) -> float:
        mode = self.optimum.mode
        constant = mode.conditional.constant(self.problem.chunk.response, mode.eta)
        if not self.method.reml:
            return constant
        # The restricted likelihood depends on the columns' units, and R's are those of the reported coefficients.
        coordinates = self.spec.mean.coordinates
        stretch = float(np.linalg.slogdet(coordinates.to_reported[~coordinates.aliased])[1])
        return constant - stretch - 0.5 * self.spec.mean.rank * math.log(2 * math.pi)

    @property
    def log_likelihood(self) -> float:
        return -self.optimum.loss - self._constant

    @property
    def deviance(self) -> float:  # type: ignore[override]
        return -2 * self.log_likelihood

    @property
    def path(self) -> list[tuple[Floats, float]]:  # type: ignore[override]
        return [(self._lifted(params), loss + self._constant) for params, loss in self.optimum.path]

    @property
    def aic_kind(self) -> str:
        return "REML" if self.method.reml else "ML"

    @cached_property
    def null_deviance(self) -> float:
        """With the random effects, but no fixed ones beyond intercepts. Restricted likelihoods do not compare so."""
        if self.method.reml:
            return math.nan
        chunk = intercepts_only(self.spec, self.frame.whole("The null deviance"))
        null = fit_mixed(self.frame.with_chunk(chunk), self.problem.with_chunk(chunk), self.method)
        return 2 * (null.optimum.loss + self._constant)

    # Reference distributions and the likelihood.

    @property
    def wald_df(self) -> float:
        return self.frame.n_observations - self.spec.mean.rank if self.problem.is_normal else math.inf

    @cached_property
    def _satterthwaite(self) -> Satterthwaite:
        return Satterthwaite(self.fit.objective(), self.optimum, self.frame.n_observations)

    def reference_df(self, estimands: Estimands) -> Numbers:
        return self._satterthwaite.df(estimands) if self.problem.is_normal else math.inf

    def joint_df(self, jacobian: Floats) -> float:
        return self._satterthwaite.joint_df(jacobian) if self.problem.is_normal else math.inf

    def _whole_objective(self, fit: MixedFit, *, reml: bool = False) -> MixedObjective:
        """Only the likelihood of every row can say how far back from infinity a coefficient may come."""
        if fit.separation is None:
            return fit.objective(reml=reml)
        problem = self.problem.with_chunk(self.frame.whole("This")).centred(self.problem.origin)
        return MixedObjective(problem, fit.optimum.parameters, fit.optimum.points, reml, fit.optimum.mode)

    def derivatives(self, coefficients: Floats) -> Point:
        params = np.append(coefficients, self.params[len(coefficients) :])
        return self._whole_objective(self.fit, reml=self.method.reml).evaluate(params, "observed")

    @cached_property
    def _unrestricted(self) -> MixedModel:
        return self._by(replace(self.method, reml=False))

    @cached_property
    def _profiled_fit(self) -> MixedFit:
        return self.fit.refined() if self.method.points is None and self.optimum.points > 1 else self._unrestricted.fit

    def _likelihood(self) -> Likelihood:
        """Always the full likelihood: a restricted one says nothing about the coefficients."""
        fit = self._profiled_fit
        found = _likelihood_of(fit)
        if fit.separation is None:
            return found
        covariance = found.covariance - np.pad(fit.separation.pinning, (0, len(self.params) - self.spec.rank))
        return Likelihood(
            self._whole_objective(fit), self._lifted(found.params), found.loss, covariance, is_regular=False
        )

    def profiled(self, estimands: Estimands) -> tuple[Likelihood, Estimands]:
        """A REML fit's variances, and functions of them alone, have the restricted likelihood."""
        reml = self.method.reml
        if isinstance(estimands, Component):
            parameterisations, own = estimands.as_coordinate(self.optimum.parameters)
            return _likelihood_of(self.fit if reml else self._profiled_fit, parameterisations, reml=reml), own
        probe = np.random.default_rng(0).normal(size=estimands.size)
        if reml and not np.nan_to_num(estimands.pullback(self.params, probe)[: self.spec.mean.rank]).any():
            return _likelihood_of(self.fit, reml=True), estimands
        return self.likelihood(), estimands

    def comparable(self, others: list[FittedModel]) -> FittedModel:
        mixed = [self, *(other for other in others if isinstance(other, MixedModel))]
        if self.problem.is_normal:
            names = self.spec.mean.names
            alike = all(
                isinstance(one, MixedModel) and one.method.reml and one.spec.mean.names == names for one in others
            )
            return self if alike and others else self._unrestricted
        if len({model.method for model in mixed}) == 1 and len({model.optimum.points == 1 for model in mixed}) == 1:
            return self
        points = [model.optimum.points for model in mixed]
        return self._by(MixedMethod(points=1 if 1 in points else max(points)))

    # The rows of the data.

    def _simulated_eta(self, chunk: Chunk, rng: np.random.Generator, count: int) -> Floats:
        """With new random effects for each data set."""
        assert chunk.membership is not None
        eta = self.estimates.eta
        return eta.plus(eta.fixed(chunk), self.random.draws(self.params, chunk.membership, rng, count))

    def _refit(self, frame: ModelFrame) -> MixedModel:
        chunk, is_repeated = frame.whole("A refit"), frame.n_rows != self.frame.n_rows
        problem = (
            Problem.of(self.spec.random, chunk, self.spec.family) if is_repeated else self.problem.with_chunk(chunk)
        )
        return MixedModel(frame, self.method, fit_mixed(frame, problem, self.method, near=self.fit))


def _likelihood_of(
    fit: MixedFit, parameterisations: list[Parameterisation] | None = None, *, reml: bool = False
) -> Likelihood:
    """An objective of its own each time, so that no answer depends on what was asked before."""
    parameters, params, covariance = fit.optimum.parameters, fit.optimum.params, fit.optimum.covariance
    if parameterisations is not None:
        parameters, params = parameters.reparameterised(params, parameterisations)
    objective = fit.objective(parameters, reml=reml)
    if parameterisations is not None or not covariance.diagonal().all():
        information = objective.evaluate(params, "expected").information
        assert information is not None
        covariance = damped_cholesky(information).inverse()
    return Likelihood(objective, params, fit.optimum.loss, covariance)
