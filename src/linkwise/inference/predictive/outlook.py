"""What a model knows about some new rows, and the forecasts that follow from it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers
from linkwise.design.rows import Rows
from linkwise.fitted.base import FittedModel
from linkwise.fitted.estimands import Estimands, Scale
from linkwise.inference.intervals import Request, working_limits
from linkwise.inference.predictive.averaging import Doubt, averaged, is_linear_normal
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.distribution import Distribution
from linkwise.inference.predictive.forecast import Forecast, MixedForecast, Mixture, StudentForecast
from linkwise.inference.predictive.laws import Law, Sizes, taken
from linkwise.inference.predictive.quadrature import hermite
from linkwise.inference.predictive.sizes import new_sizes
from linkwise.inference.wald import Estimates, estimates

_PART_ROWS = 16_384
_FAR = 700.0
"""Stands in for an infinite limit of a linear predictor."""


class Normal(NamedTuple):
    centre: Floats
    error: Floats


@dataclass(frozen=True, eq=False)
class Belief:
    """What is known of one linear predictor."""

    model: FittedModel
    predictor: Estimands

    @cached_property
    def found(self) -> Estimates:
        return estimates(self.model, self.predictor)

    @cached_property
    def holds_random_effects(self) -> bool:
        model = self.model
        return bool(self.predictor.variances(model.params, np.zeros_like(model.covariance)).any())

    def limits(self, level: float) -> tuple[Floats, Floats]:
        return working_limits(self.model, self.predictor, self.found, Request.of(self.model, level, "wald"))

    @cached_property
    def normal(self) -> Normal:
        """An estimate at the end of its range has no standard error. There the likelihood's signed root is taken as
        half-normal, which for zero events is Jeffreys' posterior, and its median and 97.5% point are matched.
        """
        values, errors, irregular = self.found
        if irregular is None:
            return Normal(values, errors)
        which = np.flatnonzero(irregular)
        own, at = Belief(self.model, self.predictor.take(which)), values[which]
        (near_low, near_high), (low, high) = (
            np.nan_to_num(own.limits(level), nan=np.nan, posinf=_FAR, neginf=-_FAR) for level in (0.5, 0.975)
        )
        at_bottom, at_top = at <= low, at >= high
        middle = np.where(at_bottom, near_high, np.where(at_top, near_low, (low + high) / 2))
        centre, errors = values.copy(), errors.copy()
        centre[which], errors[which] = middle, np.where(at_top, middle - low, high - middle) / special.ndtri(0.975)
        return Normal(centre, errors)


@dataclass(frozen=True, eq=False)
class Outlook:
    model: FittedModel
    distribution: Distribution
    dispersion: Dispersion
    rows: Rows
    sizes: Sizes
    options: Mapping[str, Any]

    @staticmethod
    def of(
        model: FittedModel, rows: Rows, options: Mapping[str, Any], weights: Any = None, trials: Any = None
    ) -> Outlook:
        distribution = Distribution.of(model)
        sizes = new_sizes(model.design, rows, distribution, weights, trials)
        return Outlook(model, distribution, Dispersion.of(model), rows, sizes, options)

    def parts(self) -> Iterator[Outlook]:
        for start in range(0, max(self.rows.n_rows, 1), _PART_ROWS):
            stop = start + _PART_ROWS
            yield replace(self, rows=self.rows.part(start, stop), sizes=self.sizes.take(slice(start, stop)))

    @cached_property
    def law(self) -> Law:
        """At the estimates, and without any extra zeros. A new row has the trials that it was given."""
        return replace(self.distribution, single=False).law(self.model.dispersion, self.sizes)

    @cached_property
    def scale(self) -> Scale:
        return Scale.of_mean(self.model.family)

    @cached_property
    def link(self) -> Belief:
        return Belief(self.model, self.model.observation_predictor(self.rows, **self.options))

    @cached_property
    def zeros(self) -> Belief | None:
        part = self.model.zero_part(self.rows)
        return None if part is None else Belief(self.model, part.predictor)

    @cached_property
    def hurdle(self) -> bool:
        part = self.model.zero_part(self.rows)
        return part is not None and part.hurdle

    @cached_property
    def extra(self) -> Numbers:
        return self.model.extra_spread(self.rows, **self.options)

    @cached_property
    def known(self) -> Bools:
        """The rows that have a forecast. Forecasts are of these only."""
        parts = [*self.link.normal, *self.sizes, *(() if self.zeros is None else self.zeros.normal)]
        return ~np.isnan(np.asarray(sum(np.abs(part) for part in parts)))

    def fitted_law(self) -> Law:
        return self._with_zeros(self.law, None if self.zeros is None else self.zeros.found.values)

    def plugin(self) -> Forecast:
        """At the estimates. A mean that the data leave open has none."""
        return self._given(self.link.found.values, self.fitted_law())

    def at_limits(self, level: float) -> tuple[Forecast, Forecast]:
        """At the lower and the upper confidence limit of the mean."""
        low, high = self.link.limits(level)
        if not self.scale.link.increasing:
            # Each end stays on the estimate's side of the pole.
            negative = np.clip(self.link.found.values, self.scale.low, None) < 0
            low, high = np.where(negative, np.minimum(high, -1e-300), high), np.where(negative, low, np.maximum(low, 0))
        fewest, most = (None, None) if self.zeros is None else self.zeros.limits(level)
        return self._given(low, self._with_zeros(self.law, most)), self._given(high, self._with_zeros(self.law, fewest))

    @cached_property
    def predictive(self) -> Forecast:
        law, (centre, error) = self._beyond_zeros()
        known, link_df = self.known, self.model.reference_df(self.link.predictor)
        doubt = Doubt(centre[known], error[known], taken(self.extra, known), taken(link_df, known))
        return averaged(law.take(known), self.scale, doubt, self.dispersion)

    def _given(self, eta: Floats, law: Law) -> Forecast:
        law, eta = law.take(self.known), eta[self.known]
        extra = np.broadcast_to(taken(self.extra, self.known), eta.shape)
        if is_linear_normal(law):
            return StudentForecast(law, eta, np.sqrt(extra + law.dispersion), math.inf)
        return MixedForecast([Mixture(law, self.scale, eta, np.sqrt(extra))], np.ones(1))

    def _with_zeros(self, law: Law, eta: Floats | None) -> Law:
        if self.zeros is None or eta is None:
            return law
        return law.with_zeros(self.zeros.predictor.scale.answer(eta), self.hurdle)

    def _beyond_zeros(self) -> tuple[Law, Normal]:
        """The chance of an extra zero, and the linear predictor's mean and SD given that there is none."""
        if self.zeros is None:
            return self.law, self.link.normal
        model, (centre, error), zeros = self.model, self.link.normal, self.zeros.normal
        points, weights = hermite(48)
        rest = 1 - self.zeros.predictor.scale.answer(zeros.centre + points[:, None] * zeros.error)
        chance, first, second = (weights * points**power @ rest for power in range(3))
        shift, square = np.nan_to_num(first / chance), np.nan_to_num(second / chance, nan=1.0)
        own, other = (belief.predictor.at(model.params)[1] for belief in (self.link, self.zeros))
        correlation = (own @ model.covariance * other).sum(axis=1) / (self.link.found.errors * self.zeros.found.errors)
        correlation = np.clip(np.nan_to_num(correlation), -1, 1)
        narrowing = np.sqrt(np.maximum(1 + correlation**2 * (square - shift**2 - 1), 0))
        return self.law.with_zeros(np.clip(1 - chance, 0, 1), self.hurdle), Normal(
            centre + correlation * shift * error, error * narrowing
        )
