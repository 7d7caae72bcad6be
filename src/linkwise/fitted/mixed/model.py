"""A fitted generalized linear mixed model."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.design.chunk import Chunk, joined
from linkwise.design.design import Design
from linkwise.design.random import RandomTerm
from linkwise.fitted.base import FittedModel, Likelihood, Settled
from linkwise.fitted.estimands import Estimands, Scale
from linkwise.fitted.limiting import limiting_eta, limiting_values
from linkwise.fitted.mixed import description, estimation
from linkwise.fitted.mixed.components import Component, components, own_estimands
from linkwise.fitted.mixed.estimation import Estimate, Method
from linkwise.fitted.mixed.predicting import PredictingModel, random_parts
from linkwise.fitted.mixed.predictions import Members, Modes
from linkwise.fitted.mixed.satterthwaite import Satterthwaite
from linkwise.fitted.notes import separation_note
from linkwise.fitting.mixed.optimum import MixedOptimum
from linkwise.fitting.mixed.problem import Problem
from linkwise.fitting.mixed.surface import MixedSurface
from linkwise.linalg.block import Block
from linkwise.linalg.threads import blas_for


class MixedModel(PredictingModel):
    """The design has one chunk. The parameters are laid out by `optimum.parameters`."""

    default_method = "wald"

    def __init__(self, design: Design, method: Method, estimate: Estimate) -> None:
        problem, optimum, separation = estimate.problem, estimate.optimum, estimate.separation
        if separation is not None:
            problem, optimum = separation.whole, separation.lifted(optimum)
        self.design, self.problem, self.method, self.optimum = design, problem, method, optimum
        self._estimate, self._recession = estimate, separation.recession if separation else None
        self.terms, self.modes = list(problem.terms), Modes(problem, optimum)
        self.params, self.covariance, self._conditional = optimum.params, optimum.covariance, optimum.mode.conditional
        self.family, self.dispersion = self._conditional.family, self._conditional.dispersion
        self.df_resid = design.n_observations - len(self.params)
        self.title = "Linear mixed model" if self._conditional.is_normal else "Generalized linear mixed model"

    @staticmethod
    def fit(design: Design, terms: list[RandomTerm], method: Method, start: Floats | None = None) -> MixedModel:
        joined = design.with_chunk(design.whole("A mixed model"))
        problem = Problem.of(joined, terms)
        with blas_for(problem.width):
            return MixedModel(joined, method, estimation.estimate(design, problem, method, start))

    def _by(self, method: Method) -> MixedModel:
        if method == self.method:
            return self
        optimum = estimation.fit_from(self._estimate.optimum, self._estimate.problem, method)
        return MixedModel(self.design, method, replace(self._estimate, optimum=optimum))

    # Size and fit.

    @cached_property
    def _constant(self) -> float:
        constant = self._conditional.constant(self.problem.chunk.response, self.optimum.mode.eta)
        if not self.method.reml:
            return constant
        # The restricted likelihood depends on the columns' units, and R's are those of the reported coefficients.
        coordinates = self.design.coordinates
        stretch = float(np.linalg.slogdet(coordinates.to_reported[~coordinates.aliased])[1])
        return constant - stretch - 0.5 * self.design.rank * math.log(2 * math.pi)

    @property
    def log_likelihood(self) -> float:
        return -self.optimum.loss - self._constant

    @property
    def deviance(self) -> float:  # type: ignore[override]
        return -2 * self.log_likelihood

    @property
    def path(self) -> list[tuple[Floats, float]]:  # type: ignore[override]
        return [(params, loss + self._constant) for params, loss in self.optimum.path]

    @property
    def n_parameters(self) -> float:
        return len(self.params)

    @property
    def aic_kind(self) -> str:
        return "REML" if self.method.reml else "ML"

    @cached_property
    def null_deviance(self) -> float:
        """With the random effects, but no fixed ones beyond an intercept. Restricted likelihoods do not compare so."""
        if self.method.reml:
            return math.nan
        chunk = self.design.whole("The null deviance")
        chunk = chunk.with_x(Block(np.ones((chunk.x.n_rows, int(self.design.formula.intercept)))))
        null = estimation.estimate(self.design.with_chunk(chunk), self.problem.with_chunk(chunk), self.method)
        return 2 * (null.optimum.loss + self._constant)

    # The reported parameters.

    @cached_property
    def components(self) -> list[Component]:
        return list(components(self.optimum.parameters, self.terms))

    @property
    def auxiliary(self) -> dict[str, Estimands]:
        return {one.name: one for one in self.components} | own_estimands(self.optimum.parameters)

    def settle(self, estimands: Estimands) -> Settled:
        values = estimands.values(self.params)
        if isinstance(estimands, Component):
            irregular = ~np.isfinite(values)
        else:
            irregular = (values == estimands.scale.low) | (values == estimands.scale.high)
            irregular &= np.isfinite(values) & (not estimands.not_profilable)
            if self._recession is not None:
                limits, moves = limiting_values(estimands, self.params, self._recession)
                values, irregular = np.where(moves, limits, values), irregular | moves
        return Settled(values, irregular if irregular.any() else None)

    # Reference distributions and the likelihood.

    @property
    def wald_df(self) -> float:
        return self.design.n_observations - self.design.rank if self._conditional.is_normal else math.inf

    @cached_property
    def _satterthwaite(self) -> Satterthwaite:
        return Satterthwaite(self.surface, self.optimum, self.design.n_observations)

    def reference_df(self, estimands: Estimands) -> Numbers:
        return self._satterthwaite.df(estimands) if self._conditional.is_normal else math.inf

    def joint_df(self, jacobian: Floats) -> float:
        return self._satterthwaite.joint_df(jacobian) if self._conditional.is_normal else math.inf

    @property
    def surface(self) -> MixedSurface:
        optimum = self.optimum
        return MixedSurface(self.problem, optimum.parameters, optimum.points, self.method.reml, optimum.mode)

    @property
    def surface_dispersion(self) -> float:
        return 1.0

    @cached_property
    def _unrestricted(self) -> MixedModel:
        return self._by(replace(self.method, reml=False))

    @cached_property
    def _profile_optimum(self) -> MixedOptimum:
        if self.method.points is None and self.optimum.points > 1:
            return estimation.refined(self._estimate.problem, self._estimate.optimum)
        return self._unrestricted._estimate.optimum

    def likelihood(self) -> Likelihood:
        """Always the full likelihood: a restricted one says nothing about the coefficients."""
        found, separation = (
            estimation.likelihood_of(self._estimate.problem, self._profile_optimum),
            self._estimate.separation,
        )
        return found if separation is None else separation.likelihood(self._profile_optimum, found)

    def profiled(self, estimands: Estimands) -> tuple[Likelihood, Estimands]:
        """A REML fit's variances, and functions of them alone, have the restricted likelihood."""
        problem, optimum, reml = self._estimate.problem, self._estimate.optimum, self.method.reml
        if isinstance(estimands, Component):
            charts, own = estimands.as_coordinate(optimum.parameters)
            return estimation.likelihood_of(problem, optimum if reml else self._profile_optimum, charts, reml), own
        probe = np.random.default_rng(0).normal(size=estimands.size)
        if reml and not np.nan_to_num(estimands.pullback(self.params, probe)[: self.design.rank]).any():
            return estimation.likelihood_of(problem, optimum, reml=True), estimands
        return self.likelihood(), estimands

    def comparable(self, others: list[FittedModel]) -> FittedModel:
        mixed = [self, *(other for other in others if isinstance(other, MixedModel))]
        if self._conditional.is_normal:
            alike = all(
                isinstance(other, MixedModel) and other.method.reml and other.names == self.names for other in others
            )
            return self if alike and others else self._unrestricted
        if len({model.method for model in mixed}) == 1 and len({model.optimum.points == 1 for model in mixed}) == 1:
            return self
        points = [model.optimum.points for model in mixed]
        return self._by(Method(points=1 if 1 in points else max(points)))

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        if len(smaller.designs) > 1 or smaller.design.formula.smooths or smaller.firth:
            return None
        ours = {one.key for one in self.components}
        theirs = {one.key for one in smaller.components} if isinstance(smaller, MixedModel) else set()
        if (shapes := self.family.nests(smaller.family)) is None or not theirs <= ours:
            return None
        return shapes + sum(len(effects) == 1 for effects, _ in ours - theirs)

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        theirs = smaller.log_likelihood
        if not isinstance(smaller, MixedModel) and self.family.name in ("gamma", "inverse_gaussian"):
            # R's log-likelihood for such a GLM is not at the dispersion that maximises it.
            theirs = self._conditional.best_log_likelihood(self.problem.chunk.response, smaller.deviance)
        return 2 * (self.log_likelihood - theirs), self.n_parameters - smaller.n_parameters, math.inf

    # The rows of the data.

    def eta(self, chunk: Chunk) -> Floats:
        """With the modes. A chunk does not know its groups, so it must be the design's `whole` or `unrepeated`."""
        random = self.problem.unsorted(self.problem.structure.times(self.modes.values, 0.0))
        return self._fixed_part(chunk) + (
            random if chunk.x.n_rows == len(random) else random[self.design.individuals("This")]
        )

    def _fixed_part(self, chunk: Chunk) -> Floats:
        return limiting_eta(self.params, self._recession, chunk)

    def fitted_chunks(self, what: str) -> Iterator[tuple[Chunk, Floats]]:
        rows, chunk = self.design.sample.rows(what), joined(self.design.all_chunks(what))
        if chunk is self.design.whole(what):
            yield chunk, self.eta(chunk)
        else:
            yield chunk, self._fixed_part(chunk) + self._asked(rows).members().times(self.problem, self.modes.values)

    def simulate(self, rng: np.random.Generator, count: int) -> Floats:
        """With new random effects for each data set."""
        chunk, members = self.design.unrepeated("Simulation"), self._members.take(self.design.individuals("Simulation"))
        eta = self._fixed_part(chunk) + random_parts(rng, count, self.roots, members)
        return self.family.simulate(rng, chunk.response, Scale.of_mean(self.family).answer(eta), self.dispersion)

    @cached_property
    def _members(self) -> Members:
        rows = self.design.weighty_rows("Simulation")
        return Members([term.columns(rows) for term in self.terms], [term.factor.codes for term in self.terms])

    def refit(self, y: Floats) -> MixedModel:
        chunk = self.design.unrepeated("A refit").with_y(y)
        rows = None if chunk.x.n_rows == self.design.n_rows else self.design.individuals("A refit")
        design, problem = (
            self.design.with_chunk(chunk),
            self.problem.with_chunk(chunk, rows).centred(self.problem.origin),
        )
        near = self.optimum if self._recession is None else None
        return MixedModel(design, self.method, estimation.estimate(design, problem, self.method, near=near))

    # For the summary.

    def _auxiliary_values(self) -> dict[str, float]:
        return {name: float(one.scale.answer(one.values(self.params))[0]) for name, one in self.auxiliary.items()}

    def notes(self) -> list[str]:
        singular = [not root.any(axis=0).all() for root in self.roots]
        notes = description.boundary_notes(self.terms, self._auxiliary_values(), singular)
        return notes if self._recession is None else [*notes, separation_note(self)]

    def facts(self) -> list[str]:
        method = description.method_words(self.method.reml, self._conditional.is_normal, self.optimum.points)
        sizes = {term.factor.name: term.factor.size for term in self.terms}
        count, deviance, kind = self.n_parameters, self.deviance, "REML " * self.method.reml
        return [
            f"Fitted by {method}"
            + ("; t tests use Satterthwaite's degrees of freedom" if self._conditional.is_normal else ""),
            "Groups: " + "; ".join(f"{name}, {size:,}" for name, size in sizes.items()),
            *(f"{name}: {value:.5g}" for name, value in self._auxiliary_values().items() if "(" not in name),
            f"{'Restricted log' if self.method.reml else 'Log'}-likelihood: {self.log_likelihood:.2f}",
            f"{kind}AIC: {deviance + 2 * count:.2f}, "
            f"{kind}BIC: {deviance + math.log(self.design.n_observations) * count:.2f}"
            + " (only for comparing REML fits with the same fixed effects)"
            * self.method.reml,
        ]

    def tables(self) -> dict[str, dict[str, Any]]:
        return {"Random effects": description.component_table(self.terms, self._auxiliary_values())}
