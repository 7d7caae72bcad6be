"""A fitted generalized additive model: its estimates, their uncertainty and its measures of fit."""

import math
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.design.smooths_terms import RandomTerm
from linkwise.errors import MethodError, listing
from linkwise.fitted import sums
from linkwise.fitted.additive.optimum import Settings, optimum
from linkwise.fitted.additive.posterior import Posterior
from linkwise.fitted.additive.structure import Placed, Structure
from linkwise.fitted.additive.sums import fletcher_statistic, unexplained_variance
from linkwise.fitted.additive.uncertainty import OuterEstimand, OuterUncertainty
from linkwise.fitted.base import FittedModel, Likelihood, Settled
from linkwise.fitted.estimands import EXPONENTIAL, Estimands, LinearEstimands, Scale
from linkwise.fitted.limiting import limiting_eta, limiting_values
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.penalised import PenalisedSurface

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
        self.posterior, self._outer = Posterior(self.smoothed, self.recession), OuterUncertainty(self.smoothed)
        self.edf = float(self.posterior.edf.sum())
        self.deviance, self.df_resid = max(2 * trial.loss, 0.0), self.design.n_observations - self.edf
        self.dispersion = self._estimated_dispersion() if self.family.estimates_dispersion else 1.0
        self.covariance = (
            self.posterior.inverse * self.dispersion if self.family.estimates_dispersion else self.posterior.inverse
        )

    def _estimated_dispersion(self) -> float:
        if self.family.shape:
            return self._criterion_dispersion
        if not self.df_resid > 0:
            return math.nan
        if self.family.mean_range[0] < 0:
            return self.deviance / self.df_resid
        return fletcher_statistic(self.design, self.family, self._eta) / self.df_resid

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
        size = len(self.params)
        kept = np.arange(size) if size <= _MOST_FACTORED else np.arange(min(self.design.layout.n_dense, size))
        block, reported = np.ix_(kept, kept), np.sort(self.structure.leaders[kept])
        covariance = self.covariance + self._outer.first_order()
        basis = self.coefficients.rows.dense[np.ix_(reported, kept)]
        covariance[block] += self.dispersion * self._outer.second_order(self.posterior.inverse[block], basis)
        return covariance

    @cached_property
    def corrected_edf(self) -> float:
        """Allows for the choice of the smoothing parameters (Wood, Pya & Saefken 2016, section 4)."""
        if self.settings.method == "GCV" or not len(self.structure.penalties.free) or not self.dispersion > 0:
            return self.edf
        added = np.vdot(self.unconditional_covariance - self.covariance, self.posterior.information) / self.dispersion
        return min(self.edf + float(added), float(self.posterior.reference_edf.sum()))

    # Size and fit.

    @cached_property
    def log_likelihood(self) -> float:
        design = self.design
        dispersion = self.family.likelihood_dispersion(self.deviance, design.n_observations, design.mass)
        return sums.log_likelihood(design, self.family, self._eta, self.dispersion if self.family.shape else dispersion)

    @property
    def n_parameters(self) -> float:
        return self.corrected_edf + self.family.estimates_dispersion + len(self.family.shape)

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
        trial, bounds = self.smoothed.trial, self.smoothed.objective.bounds
        held, unit = bounds.hold(trial), np.eye(len(trial.params))
        for place, shape in enumerate(self.family.shape_parameters, bounds.n_weights):
            scale = Scale(shape.link, shape.low, shape.high)
            found[shape.name] = OuterEstimand(
                trial.params[place], None if held[place] else unit[place], self._outer.root, scale
            )
        for placed in self.structure.placed:
            if isinstance(term := placed.term, RandomTerm):
                place, gradient = int(np.isnan(self.structure.given[: placed.weights.start]).sum()), None
                if (
                    np.isnan(self.structure.given[placed.weights.start])
                    and self.settings.method != "GCV"
                    and not held[place]
                ):
                    gradient = (unit[-1] * self.family.estimates_dispersion - unit[place]) / 2
                found[term.sd_name] = OuterEstimand(
                    float(np.log(self.group_sd(placed))), gradient, self._outer.root, EXPONENTIAL
                )
        return found

    def group_sd(self, placed: Placed) -> float:
        """Zero if the term has shrunk to nothing."""
        if self.posterior.edf[placed.columns].sum() < 1e-6:
            return 0.0
        return float(
            np.sqrt(self._criterion_dispersion / self.smoothing_parameters[placed.weights.start]) / placed.term.unit
        )

    def eta(self, chunk: Chunk) -> Floats:
        return self._eta(chunk)

    def settle(self, estimands: Estimands) -> Settled:
        if self.recession is None or isinstance(estimands, OuterEstimand):
            return super().settle(estimands)
        limits, moves = limiting_values(estimands, self.params, self.recession)
        return Settled(np.where(moves, limits, estimands.values(self.params)), moves)

    # Likelihood methods.

    def likelihood(self) -> Likelihood:
        """The penalised likelihood at the chosen smoothing parameters, which is the posterior that Wald methods use."""
        surface = PenalisedSurface(GlmSurface(self.design.chunks, self.family), np.diag(self.posterior.penalty))
        loss = self.deviance / 2 + float(self.posterior.penalty @ self.params**2) / 2
        return Likelihood(
            surface, self.params, loss, self.covariance, self.dispersion, self.wald_df, self.recession is None
        )

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        theirs = [term.label for term in smaller.structure.terms] if isinstance(smaller, AdditiveFit) else []
        if added := [term.label for term in self.structure.terms if term.is_coded and term.label not in theirs]:
            raise MethodError(
                f"A difference in deviance is no valid test of the random effect {listing(added)}, whose degrees of "
                "freedom shrink with it. Use its row of smooths() in the larger model."
            )
        return self.family.nests(smaller.family)

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        """Approximate (Wood 2017, section 6.12.4). A larger model that shrinks on to the smaller still spends one df."""
        statistic, _, df = super().gain_over(smaller)
        spent = smaller._tested_df if isinstance(smaller, AdditiveFit) else smaller.n_parameters
        return statistic, max(self._tested_df - spent, 1.0), df

    @property
    def _tested_df(self) -> float:
        return self.n_parameters + float(self.posterior.reference_edf.sum()) - self.edf

    def refit(self, y: Floats) -> "AdditiveFit":
        design = self.design.with_chunk(self.design.unrepeated("A refit").with_y(y))
        return type(self)(self.structure, self.settings, design)


def _reach(coefficients: Floats, chunk: Chunk) -> float:
    return float(np.abs(chunk.eta(coefficients)).max(initial=0.0))
