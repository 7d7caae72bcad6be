"""What models with a shape to estimate and models with a zero part share."""

import math
from abc import abstractmethod
from functools import cached_property, partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.stores import MemoryStore
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.errors import MethodError
from linkwise.families import Family, GeneralizedPoisson
from linkwise.fitted.base import FittedModel, Likelihood, Settled, Skovgaard
from linkwise.fitted.estimands import Estimands, LinearEstimands, Scale
from linkwise.fitted.joint.outcomes import Outcomes
from linkwise.fitted.limiting import limiting_values, on_walls
from linkwise.fitting.joint.shape import JointOptimum, quick_newton, steering_covariance
from linkwise.fitting.joint.surface import JointSurface, RowModel
from linkwise.fitting.surface import Surface
lazy from linkwise.fitted.joint.sandwich import robust_covariance


class JointModel(FittedModel):
    def __init__(self, design: Design, rows: RowModel, optimum: JointOptimum, vcov: str) -> None:
        self.design, self.rows, self.optimum, self._vcov = design, rows, optimum, vcov
        self.params = optimum.solution.params
        self.family, self.dispersion = rows.family_at(self.params), rows.dispersion_at(self.params)
        self.df_resid = design.n_observations - rows.n_coefficients
        self.covariance, self._clusters = optimum.covariance, 0
        if design.sample.roles.cluster is not None or vcov != "model":
            self.covariance, self._clusters, self.full_leverage = robust_covariance(design, rows, optimum, vcov)
            clustered = f"clustered ({'HC0' if vcov == 'HC0' else 'CR1'}, {self._clusters} clusters)"
            self.errors = clustered if self._clusters else f"robust ({vcov})"
        self.default_method = "profile" if self.errors == "model" else "wald"

    @property
    def log_likelihood(self) -> float:
        return -self.optimum.solution.loss

    @property
    def n_parameters(self) -> float:
        return len(self.params)

    @property
    def wald_df(self) -> float:
        return self._clusters - 1 if self._clusters else math.inf

    @property
    def auxiliary(self) -> dict[str, Estimands]:
        size = len(self.params)
        return {
            name: LinearEstimands(np.eye(1, size, at), scale=Scale(link, low, high))
            for at, (name, link, low, high) in enumerate(self.family.shape_parameters, self.rows.n_coefficients)
        }

    def settle(self, estimands: Estimands) -> Settled:
        optimum, values = self.optimum, estimands.values(self.params)
        irregular = np.zeros(estimands.size, dtype=bool)
        if optimum.recession is not None:
            values, irregular = limiting_values(estimands, self.params, optimum.recession)
        if optimum.flat is not None:
            jacobian = estimands.at(self.params)[1]
            if self.family.walls:
                irregular = irregular | on_walls(jacobian, optimum.solution.binding, optimum.flat)
            else:
                unknown = on_walls(jacobian, None, optimum.flat) & (estimands.is_linear | ~np.isinf(values))
                values, irregular = np.where(unknown, np.nan, values), irregular | unknown
        if optimum.at_bound.any():
            rests = estimands.variances(self.params, np.diag(1.0 - optimum.at_bound)) == 0
            irregular = irregular | (rests & (estimands.variances(self.params, np.diag(1.0 * optimum.at_bound)) > 0))
        return Settled(values, irregular if irregular.any() else None)

    @property
    def surface(self) -> Surface:
        return JointSurface(self.rows, self.design.chunks)

    @property
    def surface_dispersion(self) -> float:
        return 1.0

    def likelihood(self) -> Likelihood:
        if self.errors != "model":
            raise MethodError(
                f"Likelihood methods take the model's distribution as true, and this fit has {self.errors} standard "
                'errors because it may not be. Use method="wald".'
            )
        optimum = self.optimum
        regular = optimum.recession is None and optimum.flat is None and not optimum.at_bound.any()
        covariance = steering_covariance(optimum)
        return Likelihood(self.surface, self.params, optimum.solution.loss, covariance, 1.0, math.inf, regular)

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes(self.rows, self.design, self.params)

    def skovgaard(self, other: Floats) -> Skovgaard:
        return self._outcomes.covariances(other)

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        gain = 2 * (self.log_likelihood - smaller.log_likelihood)
        return gain, self.n_parameters - smaller.n_parameters, math.inf

    @abstractmethod
    def unrepeated(self) -> Chunk:
        """The rows that `simulate` draws for."""

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        params, converged = super().refit_many(responses)
        if self.optimum.recession is None and self.optimum.flat is None:
            chunk = self.unrepeated()
            for at, y in enumerate(responses):
                if (solution := quick_newton(self.rows, MemoryStore([chunk.with_y(y)]), self.params)) is not None:
                    params[at], converged[at] = solution.params, True
        return params, converged

    def notes(self) -> list[str]:
        notes = super().notes()
        for name, estimand in self.auxiliary.items():
            values, irregular = self.settle(estimand)
            if irregular is not None:
                notes.append(_boundary_note(self.family, name, float(estimand.scale.answer(values)[0])))
        if isinstance(self.family, GeneralizedPoisson) and self.family.variance_ratio < 1:
            notes.extend(self._truncation_note(self.family))
        return notes

    def _truncation_note(self, family: GeneralizedPoisson) -> list[str]:
        ranges = np.array(list(self.design.chunks.map(partial(_eta_range, self.params))))
        means = family.inverse_link(np.linspace(ranges.min(), ranges.max(), 50))
        if (error := np.abs(family.total_probability(means) - 1).max()) < 0.005:
            return []
        return [
            "With counts this small and underdispersed the generalized Poisson is only approximate: its probabilities "
            f"miss a total of one by up to {error:.1%}. Compare with the quasipoisson family."
        ]


def _eta_range(params: Floats, chunk: Chunk) -> tuple[float, float]:
    eta = chunk.eta(params[: chunk.x.n_columns])
    return float(eta.min()), float(eta.max())


def _boundary_note(family: Family, name: str, value: float) -> str:
    if math.isnan(value):
        return f"The data do not determine {name}."
    if math.isinf(value):
        simpler = "binomial" if family.has_trials else "Poisson"
        return (
            f"The best {name} is infinite, on its boundary: the counts are no more variable than {simpler} ones, "
            f'so this is the {simpler} fit. confint(["{name}"]) gives a lower limit.'
        )
    if name == "power":
        nearest = "quasipoisson" if value < 1.5 else "gamma"
        return (
            f"The power is on the boundary of its range, at {value:g}. Consider the {nearest} family, or fix the power."
        )
    return f"The best {name} is zero, on its boundary, and is shown as {value:g}. Do not rely on the intercept."
