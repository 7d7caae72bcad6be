"""A model with smooths, whose smoothness and variances minimise a criterion as in mgcv."""

import copy
import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg

from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.design.smooths.terms import RandomSmooth
from linkwise.errors import MethodError, listing
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.objective import Objective, Point
from linkwise.estimation.penalised import PenalisedObjective
from linkwise.estimation.smoothing.criteria import Marginal
from linkwise.estimation.smoothing.search import SmoothingMethod, fit_smooths
from linkwise.families.base import Curvature, Family
from linkwise.families.gamma import Gamma
from linkwise.results import sums
from linkwise.results.base import FittedModel, Likelihood
from linkwise.results.components import Component, Coordinate
from linkwise.results.estimands import Estimands
from linkwise.results.estimates import Estimates, LinearPredictors, boundary_of
from linkwise.results.other_parameters import OtherParameters, WithOthers
from linkwise.results.posterior import Posterior, first_order, second_order
from linkwise.results.random_effects import ConditionalModes, RandomEffects

_NOT_PROFILABLE = "This was fixed by sp=, or chosen by GCV, so it has no likelihood to profile."
_MOST_FACTORED = 1000
"""With more coefficients, the second-order correction, whose cost is cubic, leaves out the factors' columns."""


class AdditiveModel(FittedModel):
    estimator = "additive"
    others: OtherParameters | None = None

    def __init__(self, frame: ModelFrame, method: SmoothingMethod) -> None:
        self.method, self.smoothed = method, fit_smooths(frame, method)
        spec, objective, trial = frame.spec, self.smoothed.objective, self.smoothed.trial
        separation, self.posterior, family = (
            objective.separation,
            Posterior(self.smoothed),
            objective.family_at(trial.params),
        )
        recession, unseen = (None, None) if separation is None else (separation.recession, separation.flat)
        centre, working = 0.0 if separation is None else separation.centre, self.posterior.working
        effects = () if working is None else working.problem.by_term(working.mode.effects)
        eta = LinearPredictors(trial.coefficients + centre, recession, spec.random * spec.eliminates, effects)
        self.edf = float(self.posterior.edf.sum()) + sum(self.posterior.eliminated_edf)
        self.df_resid = frame.n_observations - self.edf
        self._loss = trial.loss if working is None else float(working.mode.terms.loss.sum())
        dispersion = self._estimated_dispersion(frame, family, eta) if family.estimates_dispersion else 1.0
        self.criterion_dispersion = (
            math.exp(trial.params[-1]) if objective.criterion.has_dispersion_parameter else dispersion
        )
        params, covariance, random = eta.coefficients, self.posterior.inverse * dispersion, None
        if separation is not None:
            covariance = covariance - separation.pinning * dispersion / objective.whole.mass
        if family.shape or spec.random:
            self.others = others = OtherParameters(spec, self.smoothed, self.criterion_dispersion)
            params, covariance = (
                np.concatenate([params, others.values]),
                linalg.block_diag(covariance, others.covariance),
            )
        if spec.random:
            modes, unit = None, self.criterion_dispersion
            if working is not None:
                modes = ConditionalModes(
                    working.problem, working.mode.scaled(working.problem, unit), None, dispersion / unit
                )
            random = RandomEffects(spec.random, Parameters(spec.rank, others.parameterisations, family), modes)
        held = (np.arange(len(params)) >= spec.rank) & (covariance.diagonal() == 0)
        boundary = boundary_of(frame, len(params), recession, unseen, held)
        super().__init__(frame, Estimates(params, covariance, family, dispersion, eta, boundary), random)

    def _estimated_dispersion(self, frame: ModelFrame, family: Family, eta: LinearPredictors) -> float:
        if family.shape:
            return math.exp(self.smoothed.trial.params[-1])
        if not self.df_resid > 0:
            return math.nan
        size = 2 * self._loss if family.is_gaussian else sums.fletcher_statistic(frame, family, eta)
        # In an exact fit, rounding must not pass for evidence.
        return max(size, 2 * self.smoothed.objective.criterion.least_loss) / self.df_resid

    # Smoothness.

    def restricted(self) -> AdditiveModel:
        """The same model by REML, whose criterion is the likelihood of the smoothing parameters."""
        return self if self.method.name == "REML" else AdditiveModel(self.frame, replace(self.method, name="REML"))

    @cached_property
    def smoothing_parameters(self) -> dict[str, float]:
        layout, found = self.spec.penalties, {}
        weights = layout.given.copy()
        weights[np.isnan(weights)] = np.exp(self.smoothed.trial.params[: np.isnan(weights).sum()])
        for term in layout.terms:
            if isinstance(term, RandomSmooth) and self.random and self.spec.eliminates:
                root = self.random.parameters.exact_roots(self.params)[self.spec.random.index(term.random)]
                found[term.label] = float(self.criterion_dispersion / np.square(root[0, 0]))
            else:
                found |= dict(zip(term.penalty_names, weights[layout.place_of(term).weights].tolist(), strict=True))
        return found

    @property
    def criterion_name(self) -> str:
        return "UBRE" if self.method.name == "GCV" and not self.family.estimates_dispersion else self.method.name

    @cached_property
    def criterion(self) -> float:
        criterion, family, layout = self.smoothed.objective.criterion, self.spec.family, self.spec.penalties
        value = criterion.reported(self.smoothed.trial.value)
        if not isinstance(criterion, Marginal):
            return value
        if not (family.shape or family.estimates_dispersion):
            # The search needs no constants, so the saturated likelihood comes in only here.
            value -= (self.log_likelihood + self._loss) / self.method.gamma
        # The flat prior is on the reported coefficients, not on the solver's.
        free, units = np.flatnonzero(criterion.integrated & ~layout.penalised), np.ones(len(self.names))
        for placed in layout.placed:
            units[placed.reported] = placed.term.unit
        to_reported = linalg.block_diag(*(one.coordinates.to_reported for one in self.spec.predictors))
        leaders = layout.leaders[free]
        return float(value - np.linalg.slogdet(to_reported[np.ix_(leaders, free)] / units[leaders, None])[1])

    @cached_property
    def _smoothing_covariance(self) -> Floats:
        """What the uncertainty of the smoothing parameters adds to that of the coefficients."""
        if self.method.name == "GCV":
            raise MethodError(
                "unconditional=True takes the smoothing parameters' uncertainty from their likelihood, and GCV is not "
                'one. Fit with method="REML".'
            )
        size, added = self.spec.rank, first_order(self.smoothed)
        count = size if size <= _MOST_FACTORED else min(self.spec.mean.layout.n_dense, size)
        basis = self.coefficients.rows.expanded()[np.sort(self.spec.penalties.leaders[:count]), :count]
        added[:count, :count] += self.dispersion * second_order(
            self.smoothed, self.posterior.inverse[:count, :count], basis
        )
        return added

    def adjusted(self, **options: Any) -> tuple[FittedModel, dict[str, Any]]:
        if (unconditional := options.pop("unconditional", None)) is None:
            return self, options
        seen = copy.copy(self)
        seen.memo, seen.is_conditional = {"mixture": None}, True
        if not unconditional:
            return seen, options
        covariance = self.estimates.covariance + np.pad(
            self._smoothing_covariance, (0, len(self.params) - self.spec.rank)
        )
        seen.covariance = covariance
        return seen, options

    @cached_property
    def corrected_edf(self) -> float:
        """Allows for the choice of the smoothing parameters (Wood, Pya & Saefken 2016, section 4)."""
        if self.method.name == "GCV" or not np.isnan(self.spec.penalties.given).any() or not self.dispersion > 0:
            return self.edf
        added = np.vdot(self._smoothing_covariance, self.posterior.information) / self.dispersion
        return self.edf + min(float(added), self._smoothing_bias)

    @property
    def _smoothing_bias(self) -> float:
        return float(self.posterior.reference_edf.sum() - self.posterior.edf.sum())

    # Size and fit.

    @cached_property
    def log_likelihood(self) -> float:
        """Given the smooths and the random effects."""
        frame, family = self.frame, self.estimates.family
        if family.base is not family:
            return -frame.chunks.total(partial(_loss, family, replace(self.estimates.eta, recession=None)))
        dispersion = family.likelihood_dispersion(self.deviance, frame.n_observations, frame.mass)
        if family.shape or (isinstance(family, Gamma) and frame.mass == frame.n_observations):
            dispersion = self.criterion_dispersion
        return sums.log_likelihood(frame, family, self.estimates.eta, dispersion)

    @property
    def deviance(self) -> float:  # type: ignore[override]
        return max(2 * self._loss, 0.0) if self.has_saturated_deviance else -2 * self.log_likelihood

    @property
    def path(self) -> list[tuple[Floats, float]]:  # type: ignore[override]
        *steps, (last, _) = self.smoothed.path
        centre, constant = self.estimates.eta.coefficients - last, self.deviance / 2 - self._loss
        return [(coefficients + centre, loss + constant) for coefficients, loss in (*steps, (last, self._loss))]

    @property
    def n_parameters(self) -> float:
        return self.corrected_edf + self.spec.family.estimates_dispersion + len(self.spec.family.shape)

    @property
    def aic_kind(self) -> str:
        return "conditional" if self.spec.penalties.penalised.any() or self.spec.random else "ML"

    @cached_property
    def null_deviance(self) -> float:
        return sums.null_deviance(self.frame, self.estimates.family)

    @cached_property
    def adjusted_r_squared(self) -> float:
        unexplained = sums.unexplained_variance(self.frame, self.estimates.family, self.estimates.eta)
        return 1 - unexplained * (self.frame.n_observations - 1) / self.df_resid

    @property
    def deviance_explained(self) -> float:
        """nan with several linear predictors, as there is no saturated model to measure from."""
        return (
            1 - self.deviance / self.null_deviance if self.has_saturated_deviance and self.null_deviance else math.nan
        )

    # Likelihood methods.

    @cached_property
    def auxiliary(self) -> dict[str, Estimands]:
        found = super().auxiliary
        for one in found.values():
            one.not_profilable = None if self.others and self.others.has_likelihood(one) else _NOT_PROFILABLE
        return found

    def _inner(self) -> Objective:
        """Over the coefficients, without their penalty."""
        return self.smoothed.objective.whole_objective(self.smoothed.trial.params)

    def derivatives(self, coefficients: Floats) -> Point:
        curvature: Curvature = "expected" if len(self.spec.predictors) == 1 else "observed"
        return self._inner().evaluate(coefficients, curvature).over(self.dispersion)

    def _likelihood(self) -> Likelihood:
        """The penalised likelihood at the chosen smoothing parameters: the posterior that Wald methods use."""
        size, covariance = self.spec.rank, self.covariance
        inner: Objective = PenalisedObjective(self._inner(), np.diag(self.posterior.penalty))
        loss = inner.evaluate(self.params[:size], None).loss
        if len(self.params) > size:
            variances = covariance.diagonal()[size:] + (covariance.diagonal()[size:] == 0)
            inner = WithOthers(inner, self.params[size:], self.dispersion / variances)
            covariance = linalg.block_diag(covariance[:size, :size], np.diag(variances))
        is_regular = self.smoothed.objective.separation is None
        return Likelihood(inner, self.params, loss, covariance, self.dispersion, self.wald_df, is_regular)

    def profiled(self, estimands: Estimands) -> tuple[Likelihood, Estimands]:
        is_other = np.arange(len(self.params)) >= self.spec.rank
        if not is_other.any() or not self.estimates.involve(estimands, is_other).any():
            return super().profiled(estimands)
        if self.others and isinstance(estimands, Component | Coordinate) and not estimands.not_profilable:
            return self.others.profile(estimands, self.posterior)
        raise MethodError(
            "With smooths, the family's shape and the estimated SDs have profiles only by themselves, from confint(). "
            'Use method="wald".'
        )

    # Against other models.

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        self._refuse_random_effects([term.label for term in smaller.spec.random] if smaller.spec.has_smooths else [])
        return super().boundary_parameters(smaller)

    def _refuse_random_effects(self, shared: list[str]) -> None:
        if added := [term.label for term in self.spec.random if term.label not in shared]:
            raise MethodError(
                f"A difference in deviance is no valid test of the random effect {listing(added)}, whose degrees of "
                "freedom shrink with it. Use its row of smooths(), or variance_components()."
            )

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        """Approximate (Wood 2017, section 6.12.4). A model that shrinks on to the smaller still spends one df."""
        statistic, count, df = self._gain_in_deviance(smaller)
        spent = smaller._smoothing_bias if isinstance(smaller, AdditiveModel) else 0.0
        return statistic, max(count + self._smoothing_bias - spent, 1.0), df

    def omnibus(self) -> tuple[float, float]:
        """As `gain_over`, against the null deviance."""
        self._refuse_random_effects([])
        count = self.corrected_edf + self._smoothing_bias - sum(one.formula.intercept for one in self.spec.predictors)
        return (self.null_deviance - self.deviance) / self.dispersion, max(count, 1.0)

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        if self.spec.penalties.penalised.any() or self.spec.random:
            raise MethodError(
                "The bootstrap smooths a fit that is already smoothed, so its intervals would carry the bias twice. "
                'Use method="wald", whose intervals allow for it.'
            )
        return super().refit_many(responses)

    def _refit(self, frame: ModelFrame) -> AdditiveModel:
        return AdditiveModel(frame, self.method)


def _loss(family: Family, eta: LinearPredictors, chunk: Chunk) -> float:
    return float(family.shape_terms(chunk.response, eta(chunk), order=1).loss.sum())
