"""A fitted generalized linear model."""

import math
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.errors import MethodError, listing
from linkwise.families.base import Family
from linkwise.fitted import sums
from linkwise.fitted.base import FittedModel, Likelihood, Settled, Skovgaard
from linkwise.fitted.estimands import Estimands
from linkwise.fitted.leverage import full_leverage
from linkwise.fitted.limiting import limiting_eta, limiting_values, on_walls
from linkwise.fitted.sandwich import clustered_sandwich, sandwich
from linkwise.fitting.batch import fit_many
from linkwise.fitting.glm import maximise_glm
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.reconditioning import has_lost_digits, reconditioned
from linkwise.fitting.surface import Surface
from linkwise.linalg.block import Gram


class GlmModel(FittedModel):
    title = "Generalized linear model"

    def __init__(
        self, design: Design, *, start: Floats | None = None, firth: bool = False, vcov: str = "model"
    ) -> None:
        self.family, self.firth, self._vcov = design.family, firth, vcov
        optimum = maximise_glm(
            design.chunks, self.family, preview=design.preview, start=start, firth=firth, n_dense=design.layout.n_dense
        )
        if has_lost_digits(optimum) and not design.is_refit:
            design, optimum = reconditioned(design, optimum, firth=firth)
        self.design, self.optimum = design, optimum
        self.params, self.path = optimum.solution.params, optimum.solution.path
        self._eta = partial(limiting_eta, self.params, optimum.recession)
        loss = (
            GlmSurface(design.chunks, self.family).evaluate(self.params, None).loss if firth else optimum.solution.loss
        )
        self.deviance, self.df_resid = max(2 * loss, 0.0), design.n_observations - design.rank
        self.dispersion, self._clusters = 1.0, 0
        if self.family.estimates_dispersion:
            pearson = (
                self.deviance
                if self.family.mean_range[0] < 0
                else sums.pearson_statistic(design, self.family, self._eta)
            )
            self.dispersion = pearson / self.df_resid if self.df_resid > 0 else math.nan
        bread = optimum.unscaled_covariance
        if design.sample.roles.cluster is not None:
            self.covariance, self._clusters = clustered_sandwich(
                design, optimum.chunks, self.family, self.params, bread, vcov
            )
            self.errors = f"clustered ({'HC0' if vcov == 'HC0' else 'CR1'}, {self._clusters} clusters)"
        elif vcov != "model":
            self.covariance, self.errors = (
                sandwich(design, optimum.chunks, self.family, self.params, bread, vcov),
                f"robust ({vcov})",
            )
        else:
            self.covariance = bread * self.dispersion if self.family.estimates_dispersion else bread
        if self.errors != "model":
            self.full_leverage = full_leverage(design, optimum.chunks, self.family, self.params, bread, self.covariance)
        self.default_method = "profile" if self.errors == "model" else "wald"

    @cached_property
    def log_likelihood(self) -> float:
        dispersion = self.family.likelihood_dispersion(self.deviance, self.design.n_observations, self.design.mass)
        return sums.log_likelihood(self.design, self.family, self._eta, dispersion)

    @property
    def n_parameters(self) -> float:
        return self.design.rank + self.family.estimates_dispersion

    @cached_property
    def null_deviance(self) -> float:
        return sums.null_deviance(self.design, self.family)

    @property
    def wald_df(self) -> float:
        return self._clusters - 1 if self._clusters else super().wald_df

    @property
    def _is_regular(self) -> bool:
        return self.optimum.recession is None and self.optimum.flat is None

    def eta(self, chunk: Chunk) -> Floats:
        return self._eta(chunk)

    def settle(self, estimands: Estimands) -> Settled:
        optimum, values = self.optimum, estimands.values(self.params)
        if self._is_regular:
            return Settled(values)
        irregular = np.zeros(estimands.size, dtype=bool)
        if optimum.flat is not None:
            jacobian = estimands.at(self.params)[1]
            irregular = on_walls(jacobian, optimum.solution.binding, optimum.flat)
            values = np.where(
                irregular & (np.abs(values) < 1e-12 * (np.abs(jacobian) @ np.abs(self.params))), 0.0, values
            )
        if optimum.recession is not None:
            limits, moves = limiting_values(estimands, self.params, optimum.recession)
            values, irregular = np.where(moves, limits, values), irregular | moves
        return Settled(values, irregular)

    def likelihood(self) -> Likelihood:
        if self.errors != "model":
            raise MethodError(
                f"Likelihood methods take the model's variance as true, and this fit has {self.errors} standard errors "
                'because it may not be. Use method="wald".'
            )
        optimum = self.optimum
        solution = optimum.solution
        return Likelihood(
            optimum.surface,
            solution.params,
            solution.loss,
            self.covariance,
            self.dispersion,
            self.wald_df,
            self._is_regular,
        )

    @property
    def surface(self) -> Surface:
        return self.optimum.surface

    @property
    def surface_dispersion(self) -> float:
        return self.dispersion

    def skovgaard(self, other: Floats) -> Skovgaard:
        if self.firth or not self.family.has_likelihood:
            lacks = "Firth's penalty already corrects the likelihood" if self.firth else "a quasi family has none"
            raise MethodError(f'The r* correction is to a true likelihood, and {lacks}. Use method="profile" or "lr".')
        information, scores, likelihoods = self.design.chunks.total(
            partial(_skovgaard, self.family, self.params, other)
        )
        return Skovgaard(information.matrix(), scores.matrix(), likelihoods)

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        if self.firth or smaller.firth:
            raise MethodError(
                "Each Firth fit has its own penalty, so two do not compare. Use anova() or test() on the larger."
            )
        return super().boundary_parameters(smaller)

    def refit(self, y: Floats) -> GlmModel:
        return GlmModel(
            self.design.with_chunk(self.design.unrepeated("A refit").with_y(y)), firth=self.firth, vcov=self._vcov
        )

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        if self.firth or not self._is_regular:
            return super().refit_many(responses)
        return fit_many(self.design.unrepeated("A refit"), self.family, responses, self.params, self.dispersion)

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.firth:
            notes.append(
                "Estimates have Firth's bias reduction, and profile intervals are of the penalised likelihood."
            )
        if self.optimum.recession is not None:
            values = self.settle(self.coefficients).values
            named = [name for name, value in zip(self.names, values, strict=True) if not math.isfinite(value)]
            count = self.design.n_rows - self.optimum.chunks.total(lambda chunk: chunk.x.n_rows)
            notes.append(
                f"Separation: the predictors fit {count} of the {self.design.n_rows} rows perfectly, so there is no "
                f"finite estimate for {listing(named)}. The data give only a one-sided limit: see confint(). Any other "
                "coefficients come from the remaining rows. firth=True gives finite estimates."
            )
        if self.optimum.solution.binding is not None:
            notes.append(
                "The estimate is on the boundary: a fitted mean is at the very end of its range. Standard errors use "
                "the observed information and are rough there, so prefer profile intervals, or choose another link."
            )
        return notes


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
