"""What a model knows about some new rows, and the forecasts that follow from it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers
from linkwise.design.rows import Rows
from linkwise.errors import OptionError
from linkwise.inference.intervals import Request, working_limits
from linkwise.inference.predictive.averaging import ParameterUncertainty, averaged
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.forecast import Forecast
from linkwise.inference.predictive.quadrature import hermite
from linkwise.inference.predictive.response import ResponseDistribution, Sizes, taken
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.inference.predictive.sizes import new_sizes
from linkwise.inference.wald import Estimated, estimates
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands, Scale
from linkwise.results.targets import Predictions
lazy from linkwise.families.distributional import Distributional

_PART_ROWS = 16_384
_FAR = 700.0
"""Stands in for an infinite limit of a linear predictor."""


class Normal(NamedTuple):
    centre: Floats
    error: Floats


@dataclass(frozen=True, eq=False)
class PredictorUncertainty:
    """What is known of one linear predictor."""

    model: FittedModel
    predictor: Estimands
    extra: Numbers = 0.0
    """The variance that the effects of unknown groups add."""

    @cached_property
    def found(self) -> Estimated:
        return estimates(self.model, self.predictor)

    @cached_property
    def holds_random_effects(self) -> bool:
        model, predictor = self.model, self.predictor
        return predictor.has_own_variance and bool(predictor.variances(model.params, 0.0 * model.covariance).any())

    def limits(self, level: float) -> tuple[Floats, Floats]:
        return working_limits(
            self.model, self.predictor, self.found, Request.of(self.model, level, None, about="means")
        )

    @cached_property
    def normal(self) -> Normal:
        """An estimate at the end of its range has no standard error. There the likelihood's signed root is taken as
        half-normal, which for zero events is Jeffreys' posterior, and its median and 97.5% point are matched.
        """
        values, errors, irregular = self.found
        if irregular is None:
            return Normal(values, errors)
        which = np.flatnonzero(irregular)
        own, at = PredictorUncertainty(self.model, self.predictor.take(which)), values[which]
        (near_low, near_high), (low, high) = (
            np.nan_to_num(own.limits(level), nan=np.nan, posinf=_FAR, neginf=-_FAR) for level in (0.5, 0.975)
        )
        at_bottom, at_top = at <= low, at >= high
        middle = np.where(at_bottom, near_high, np.where(at_top, near_low, (low + high) / 2))
        centre, errors = values.copy(), errors.copy()
        centre[which], errors[which] = middle, np.where(at_top, middle - low, high - middle) / special.ndtri(0.975)
        return Normal(centre, errors)


@dataclass(frozen=True, eq=False)
class PredictiveDistribution:
    model: FittedModel
    distribution: ResponseFamily
    dispersion: Dispersion
    rows: Rows
    sizes: Sizes
    options: Mapping[str, Any]

    @staticmethod
    def of(
        model: FittedModel, rows: Rows, options: Mapping[str, Any], weights: Any = None, trials: Any = None
    ) -> PredictiveDistribution:
        if str(options.get("part") or "mean").lower() != "mean":
            raise OptionError("A new observation comes from all the parts of the model together. Leave part= out.")
        distribution = ResponseFamily.of(model)
        sizes = new_sizes(model.frame, rows, distribution, weights, trials)
        return PredictiveDistribution(model, distribution, Dispersion.of(model), rows, sizes, options)

    def parts(self) -> Iterator[PredictiveDistribution]:
        for start in range(0, max(self.rows.n_rows, 1), _PART_ROWS):
            stop = start + _PART_ROWS
            yield replace(self, rows=self.rows.part(start, stop), sizes=self.sizes.take(slice(start, stop)))

    @cached_property
    def predictions(self) -> Predictions:
        return self.model.predictions(self.rows, **self.options)

    @cached_property
    def conditional(self) -> ResponseDistribution:
        """At the estimates, and without any extra zeros."""
        return self.conditional_at(None if self.spreads is None else self.spreads.found.values)

    def conditional_at(self, eta: Floats | None) -> ResponseDistribution:
        """At values of the dispersion's linear predictor, if it has one. A new row has the trials that it was given."""
        family = self.model.spec.family
        dispersion = self.model.dispersion if eta is None else cast("Distributional", family).dispersion_at(eta)
        return replace(self.distribution, single=False).conditional(dispersion, self.sizes)

    @cached_property
    def uncertain_dispersion(self) -> tuple[Floats | None, Dispersion]:
        """The centre of the dispersion's linear predictor, and what is not known about the dispersion."""
        if (spreads := self.spreads) is None:
            return None, self.dispersion
        (centre, error), power = spreads.normal, self.model.family.dispersion_power or 1.0
        variance = (power * error) ** 2
        if self.model.family.estimates_dispersion:
            # A chi-square's log is skewed: its mean is low by half its variance.
            centre = centre + np.minimum(variance, 1.0) / (2 * power)
        return centre, replace(self.dispersion, log_variance=variance)

    @cached_property
    def scale(self) -> Scale:
        return Scale.of_mean(self.model.family)

    @cached_property
    def link(self) -> PredictorUncertainty:
        return PredictorUncertainty(self.model, self.predictions.observed(), self.predictions.unobserved_variances())

    @cached_property
    def zeros(self) -> PredictorUncertainty | None:
        return self._predictor("zero")

    @cached_property
    def spreads(self) -> PredictorUncertainty | None:
        return self._predictor("dispersion")

    def _predictor(self, name: str) -> PredictorUncertainty | None:
        if name not in (names := self.model.spec.family.predictors):
            return None
        at = names.index(name)
        return PredictorUncertainty(
            self.model, self.predictions.observed(at), self.predictions.unobserved_variances(at)
        )

    @property
    def predictors(self) -> list[PredictorUncertainty]:
        """One for each linear predictor."""
        return [one for one in (self.link, self.zeros, self.spreads) if one is not None]

    @property
    def hurdle(self) -> bool:
        return self.model.spec.family.hurdle

    @cached_property
    def known(self) -> Bools:
        """The rows that have a forecast. Forecasts are of these only."""
        parts = [*self.sizes, *(part for one in self.predictors for part in one.normal)]
        return ~np.isnan(np.asarray(sum(np.abs(part) for part in parts)))

    def fitted_conditional(self) -> ResponseDistribution:
        return self._with_zeros(self.conditional, None if self.zeros is None else self.zeros.found.values)

    def plugin(self) -> Forecast:
        """At the estimates. A mean that the data leave open has none."""
        return self._given(self.link.found.values, self.fitted_conditional())

    def at_limits(self, level: float) -> tuple[Forecast, Forecast]:
        """At the lower and the upper confidence limit of the mean."""
        low, high = self.link.limits(level)
        if not self.scale.link.increasing:
            # Each end stays on the estimate's side of the pole.
            negative = np.clip(self.link.found.values, self.scale.low, None) < 0
            low, high = np.where(negative, np.minimum(high, -1e-300), high), np.where(negative, low, np.maximum(low, 0))
        fewest, most = (None, None) if self.zeros is None else self.zeros.limits(level)
        return self._given(low, self._with_zeros(self.conditional, most)), self._given(
            high, self._with_zeros(self.conditional, fewest)
        )

    @cached_property
    def forecast(self) -> Forecast:
        eta, dispersion = self.uncertain_dispersion
        conditional, (centre, error) = self._beyond_zeros(self.conditional_at(eta))
        known, link_df = self.known, self.model.reference_df(self.link.predictor)
        uncertainty = ParameterUncertainty(
            centre[known], error[known], taken(self.link.extra, known), taken(link_df, known)
        )
        return averaged(conditional.take(known), self.scale, uncertainty, self._over_groups(dispersion))

    def _over_groups(self, dispersion: Dispersion) -> Dispersion:
        """With what unknown groups add to the log of the dispersion, for the known rows."""
        if self.spreads is None:
            return dispersion
        added = (self.model.family.dispersion_power or 1.0) ** 2 * self.spreads.extra
        return replace(dispersion, log_variance=dispersion.log_variance + added).take(self.known)

    def _given(self, eta: Floats, conditional: ResponseDistribution) -> Forecast:
        uncertainty = ParameterUncertainty(
            eta[self.known], np.zeros(self.known.sum()), taken(self.link.extra, self.known), math.inf
        )
        return averaged(conditional.take(self.known), self.scale, uncertainty, self._over_groups(Dispersion()))

    def _with_zeros(self, conditional: ResponseDistribution, eta: Floats | None) -> ResponseDistribution:
        if self.zeros is None or eta is None:
            return conditional
        points, weights = hermite(48 if np.any(self.zeros.extra) else 1)
        chances = self.zeros.predictor.scale.answer(eta + points[:, None] * np.sqrt(self.zeros.extra))
        return conditional.with_zeros(weights @ chances, self.hurdle)

    def _beyond_zeros(self, conditional: ResponseDistribution) -> tuple[ResponseDistribution, Normal]:
        """The chance of an extra zero, and the linear predictor's mean and SD given that there is none."""
        if self.zeros is None:
            return conditional, self.link.normal
        model, (centre, error), zeros = self.model, self.link.normal, self.zeros.normal
        (points, weights), spread = hermite(48), np.sqrt(zeros.error**2 + self.zeros.extra)
        rest = 1 - self.zeros.predictor.scale.answer(zeros.centre + points[:, None] * spread)
        chance, first, second = (weights * points**power @ rest for power in range(3))
        shift, square = np.nan_to_num(first / chance), np.nan_to_num(second / chance, nan=1.0)
        own, other = (one.predictor.at(model.params)[1] for one in (self.link, self.zeros))
        correlation = (own @ model.covariance * other).sum(axis=1) / (self.link.found.errors * self.zeros.found.errors)
        correlation = np.clip(np.nan_to_num(correlation * zeros.error / spread), -1, 1)
        narrowing = np.sqrt(np.maximum(1 + correlation**2 * (square - shift**2 - 1), 0))
        return conditional.with_zeros(np.clip(1 - chance, 0, 1), self.hurdle), Normal(
            centre + correlation * shift * error, error * narrowing
        )
