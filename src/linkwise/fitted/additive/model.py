"""A fitted generalized additive model: its estimates, their uncertainty and its measures of fit."""

import math
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy import linalg

from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.design.smooths.terms import RandomTerm
from linkwise.errors import MethodError, listing
from linkwise.fitted import sums
from linkwise.fitted.additive.auxiliary import Auxiliary, WithAuxiliary, auxiliary_of
from linkwise.fitted.additive.groups import WithNewGroups
from linkwise.fitted.additive.optimum import Settings, optimum
from linkwise.fitted.additive.posterior import Posterior
from linkwise.fitted.additive.profiles import profile_of
from linkwise.fitted.additive.structure import Structure
from linkwise.fitted.additive.sums import fletcher_statistic, unexplained_variance
from linkwise.fitted.additive.uncertainty import first_order, second_order
from linkwise.fitted.base import FittedModel, Likelihood, Settled
from linkwise.fitted.estimands import Estimands, LinearEstimands
from linkwise.fitted.limiting import limiting_eta, limiting_values
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.penalised import PenalisedSurface
from linkwise.fitting.surface import Surface

_NOT_PROFILABLE = "This SD was fixed by sp=, or chosen by GCV, so it has no likelihood to profile."
_MOST_FACTORED = 1000
"""With more coefficients, the second-order correction, whose cost is cubic, leaves out the factors' columns."""


class AdditiveFit(FittedModel):
    title = "Generalized additive model"
    default_method = "wald"

    def __init__(self, structure: Structure, settings: Settings, design: Design | None = None) -> None:
        self.structure, self.settings, self.design = structure, settings, design or structure.design
        self.smoothed, self.recession = optimum(structure, self.design, settings)
        objective, trial = self.smoothed.objective, self.smoothed.trial
        self.family, self.params, self.path = objective.family_at(trial.params), trial.coefficients, self.smoothed.path
        if self.recession is not None:
            reach = max(self.design.chunks.map(partial(_reach, self.params)))
            self.params = (
                self.params + (reach + min(abs(float(self.family.link(1e-17))), 1e9)) * self.recession.direction
            )
        self._eta = partial(limiting_eta, self.params, self.recession)
        self.posterior = Posterior(self.smoothed)
        self.edf = float(self.posterior.edf.sum())
        self.deviance, self.df_resid = max(2 * trial.loss, 0.0), self.design.n_observations - self.edf
        self.dispersion = self._estimated_dispersion() if self.family.estimates_dispersion else 1.0
        self.covariance = self.posterior.inverse
        if self.family.estimates_dispersion:
            self.covariance = self.covariance * self.dispersion
        self._others: Auxiliary | None = None
        if self.family.shape or any(term.is_coded for term in structure.terms):
            self._others = auxiliary_of(
                structure, self.smoothed, self.posterior.information, self._criterion_dispersion
            )
            self.params = np.concatenate([self.params, self._others.values])
            self.covariance = linalg.block_diag(self.covariance, self._others.covariance)

    def _estimated_dispersion(self) -> float:
        if self.family.shape:
            return self._criterion_dispersion
        if not self.df_resid > 0:
            return math.nan
        is_normal = self.family.mean_range[0] < 0
        size = self.deviance if is_normal else fletcher_statistic(self.design, self.family, self._eta)
        # In an exact fit, rounding must not pass for evidence.
        return max(size, 2 * self.smoothed.objective.criterion.least_loss) / self.df_resid

    @property
    def _criterion_dispersion(self) -> float:
        if self.smoothed.objective.criterion.has_dispersion_parameter:
            return math.exp(self.smoothed.trial.params[-1])
        return self.dispersion

    # Smoothness.

    @cached_property
    def smoothing_parameters(self) -> Floats:
        weights = self.structure.given.copy()
        is_free = np.isnan(weights)
        weights[is_free] = np.exp(self.smoothed.trial.params[: is_free.sum()])
        return weights

    @property
    def criterion_name(self) -> str:
        method = self.settings.method
        return "UBRE" if method == "GCV" and not self.family.estimates_dispersion else method

    @cached_property
    def criterion(self) -> float:
        value = self.smoothed.objective.criterion.reported(self.smoothed.trial.value)
        if self.settings.method == "GCV":
            return value
        if not (self.family.shape or self.family.estimates_dispersion):
            # The search needs no constants, so the saturated likelihood comes in only here.
            value -= (self.log_likelihood + self.deviance / 2) / self.settings.gamma
        if self.settings.method == "REML":
            # The flat prior is on the reported coefficients, not on the solver's.
            free = np.flatnonzero(~self.structure.penalties.penalised)
            units = np.ones(len(self.names))
            for placed in self.structure.placed:
                units[placed.reported] = placed.term.unit
            leaders = self.structure.leaders[free]
            value -= np.linalg.slogdet(
                self.design.coordinates.to_reported[np.ix_(leaders, free)] / units[leaders, None]
            )[1]
        return float(value)

    @cached_property
    def unconditional_covariance(self) -> Floats:
        """With the uncertainty of the smoothing parameters."""
        if self.settings.method == "GCV":
            raise MethodError(
                "unconditional=True takes the smoothing parameters' uncertainty from their likelihood, and GCV is not "
                'one. Fit with method="REML".'
            )
        size, covariance = self.design.rank, self.covariance.copy()
        covariance[:size, :size] += first_order(self.smoothed)
        count = size if size <= _MOST_FACTORED else min(self.design.layout.n_dense, size)
        basis = self.coefficients.rows.dense[np.sort(self.structure.leaders[:count]), :count]
        inverse = self.posterior.inverse[:count, :count]
        covariance[:count, :count] += self.dispersion * second_order(self.smoothed, inverse, basis)
        return covariance

    @cached_property
    def corrected_edf(self) -> float:
        """Allows for the choice of the smoothing parameters (Wood, Pya & Saefken 2016, section 4)."""
        if self.settings.method == "GCV" or not len(self.structure.penalties.free) or not self.dispersion > 0:
            return self.edf
        size = self.design.rank
        extra = (self.unconditional_covariance - self.covariance)[:size, :size]
        added = np.vdot(extra, self.posterior.information) / self.dispersion
        return min(self.edf + float(added), float(self.posterior.reference_edf.sum()))

    # Size and fit.

    @cached_property
    def log_likelihood(self) -> float:
        design = self.design
        dispersion = self.family.likelihood_dispersion(self.deviance, design.n_observations, design.mass)
        if self.family.shape:
            dispersion = self.dispersion
        elif self.family.name == "gamma" and design.mass == design.n_observations:
            dispersion = self._criterion_dispersion
        return sums.log_likelihood(design, self.family, self._eta, dispersion)

    @property
    def n_parameters(self) -> float:
        return self.corrected_edf + self.family.estimates_dispersion + len(self.family.shape)

    @property
    def aic_kind(self) -> str:
        return "conditional" if self.structure.given.any() else "ML"

    @cached_property
    def null_deviance(self) -> float:
        return sums.null_deviance(self.design, self.family)

    @cached_property
    def adjusted_r_squared(self) -> float:
        unexplained = unexplained_variance(self.design, self.family, self._eta)
        return 1 - unexplained * (self.design.n_observations - 1) / self.df_resid

    @property
    def deviance_explained(self) -> float:
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    # The reported parameters.

    @cached_property
    def coefficients(self) -> LinearEstimands:
        coordinates = self.design.coordinates
        rows, estimable = coordinates.to_reported.copy(), ~coordinates.aliased
        for placed in self.structure.placed:
            rows[placed.reported], estimable[placed.reported] = placed.term.reported(rows[placed.reported]), True
        return LinearEstimands(rows, estimable=estimable)

    @cached_property
    def auxiliary(self) -> dict[str, Estimands]:
        found: dict[str, Estimands] = {}
        if self._others is not None:
            for place, (name, scale) in enumerate(zip(self._others.names, self._others.scales, strict=True)):
                found[name] = LinearEstimands(np.eye(1, len(self.params), self.design.rank + place), scale=scale)
                found[name].not_profilable = None if self._others.axes[place] else _NOT_PROFILABLE
        return found

    @property
    def auxiliary_method(self) -> Literal["profile", "wald"]:
        return "wald" if any(one.not_profilable for one in self.auxiliary.values()) else "profile"

    def group_sd(self, term: RandomTerm) -> float:
        return float(np.exp(self.auxiliary[term.sd_name].values(self.params)[0]))

    def eta(self, chunk: Chunk) -> Floats:
        return self._eta(chunk)

    def settle(self, estimands: Estimands) -> Settled:
        values, irregular = estimands.values(self.params), None
        if self.recession is not None:
            fitted = estimands.typical if isinstance(estimands, WithNewGroups) else estimands
            limits, irregular = limiting_values(fitted, self.params, self.recession)
            values = np.where(irregular, limits, values)
        if self._others is not None and (touched := self._depends_on(estimands, self._others.irregular)).any():
            irregular = touched if irregular is None else irregular | touched
        return Settled(values, irregular)

    def _depends_on(self, estimands: Estimands, others: Bools) -> Bools:
        """Which estimands involve the marked auxiliary parameters. At a zero SD a Jacobian would not show it."""
        if not others.any() or (
            isinstance(estimands, LinearEstimands) and estimands.rows.n_columns <= self.design.rank
        ):
            return np.zeros(estimands.size, dtype=bool)
        moved = self.params.copy()
        moved[self.design.rank :][others] = math.sqrt(2)
        return np.abs(estimands.values(moved) - estimands.values(self.params)) > 0

    # Likelihood methods.

    def likelihood(self) -> Likelihood:
        """The penalised likelihood at the chosen smoothing parameters: the posterior that Wald methods use."""
        penalty, covariance = self.posterior.penalty, self.covariance
        surface: Surface = PenalisedSurface(self.surface, np.diag(penalty))
        if self._others is not None:
            variances = self._others.covariance.diagonal() + self._others.irregular
            surface = WithAuxiliary(surface, self._others.values, self.dispersion / variances)
            covariance = linalg.block_diag(covariance[: len(penalty), : len(penalty)], np.diag(variances))
        loss = self.deviance / 2 + float(penalty @ self.smoothed.trial.coefficients**2) / 2
        return Likelihood(surface, self.params, loss, covariance, self.dispersion, self.wald_df, self.recession is None)

    def profiled(self, estimands: Estimands) -> tuple[Likelihood, Estimands]:
        others = self._others
        if others is None or not self._depends_on(estimands, np.ones_like(others.irregular)).any():
            return super().profiled(estimands)
        values, jacobian = estimands.at(self.params)
        for place, axis in enumerate(others.axes, self.design.rank):
            is_itself = np.array_equal(jacobian, np.eye(1, len(self.params), place)) and values[0] == self.params[place]
            if axis is not None and estimands.is_linear and is_itself:
                return profile_of(self.smoothed, axis, float(values[0] if axis.log_unit is None else np.exp(values[0])))
        raise MethodError(
            "In a GAM, the family's shape and the estimated SDs have profiles only by themselves, from confint(). "
            'Use method="wald".'
        )

    @property
    def surface(self) -> Surface:
        """Without the penalty, over the coefficients alone."""
        return GlmSurface(self.design.chunks, self.family)

    @property
    def surface_dispersion(self) -> float:
        return self.dispersion

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        theirs = smaller.structure.terms if isinstance(smaller, AdditiveFit) else []
        self._refuse_random_effects([term.label for term in theirs])
        return self.family.nests(smaller.family)

    def _refuse_random_effects(self, shared: list[str]) -> None:
        if added := [term.label for term in self.structure.terms if term.is_coded and term.label not in shared]:
            raise MethodError(
                f"A difference in deviance is no valid test of the random effect {listing(added)}, whose degrees of "
                "freedom shrink with it. Use its row of smooths()."
            )

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        """Approximate (Wood 2017, section 6.12.4). A model that shrinks on to the smaller still spends one df."""
        statistic, _, df = super().gain_over(smaller)
        spent = smaller._tested_df if isinstance(smaller, AdditiveFit) else smaller.n_parameters
        return statistic, max(self._tested_df - spent, 1.0), df

    @property
    def _tested_df(self) -> float:
        return self.n_parameters + float(self.posterior.reference_edf.sum()) - self.edf

    def omnibus(self) -> tuple[float, float]:
        """As `gain_over`, against the null deviance."""
        self._refuse_random_effects([])
        spent = self.design.formula.intercept + self.family.estimates_dispersion + len(self.family.shape)
        return (self.null_deviance - self.deviance) / self.dispersion, max(self._tested_df - spent, 1.0)

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        if self.structure.penalties.penalised.any():
            raise MethodError(
                "The bootstrap smooths a fit that is already smoothed, so its intervals would carry the bias twice. "
                'Use method="wald", whose intervals allow for it.'
            )
        return super().refit_many(responses)

    def refit(self, y: Floats) -> AdditiveFit:
        design = self.design.with_chunk(self.design.unrepeated("A refit").with_y(y))
        return type(self)(self.structure, self.settings, design)


def _reach(coefficients: Floats, chunk: Chunk) -> float:
    return float(np.abs(chunk.eta(coefficients)).max(initial=0.0))
