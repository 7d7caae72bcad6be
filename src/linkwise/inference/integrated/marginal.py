"""The coefficients given the hyperparameters, for a model without smooths: Laplace's method on its likelihood."""

import math
from functools import cached_property
from typing import cast

import numpy as np

from linkwise.arrays import Floats
from linkwise.estimation.mixed.modes import Mode
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.objective import Point
from linkwise.inference.integrated.grid import GaussianPart
from linkwise.inference.integrated.priors import Hyperparameters
from linkwise.linalg.block import sandwiched
from linkwise.linalg.cholesky import cholesky, explained_covariance
from linkwise.linalg.quadratic import upper_root
from linkwise.results.distributional import DistributionalModel
from linkwise.results.estimators import is_mixed
from linkwise.results.mixed import MixedModel
from linkwise.results.random_effects import ConditionalModes

_NEAR_ENOUGH = 0.3
"""With this much chi-square left to gain, one more Newton step is taken on trust."""


class MarginalConditioning:
    def __init__(self, model: MixedModel | DistributionalModel) -> None:
        self._model, self._size, family = model, model.spec.rank, model.spec.family
        self._mixed = model.fit.objective() if is_mixed(model) else None
        if self._mixed is None:
            self._hyper = Hyperparameters(model.frame, Parameters(self._size, [], family), model.params, None, None)
        else:
            mixed = self._mixed
            self._hyper = Hyperparameters(model.frame, mixed.parameters, model.params, mixed.problem, mixed.near)
        self.directions = self._hyper.directions
        self._is_linear = family.is_linear and family.base is family
        self.df = model.frame.n_observations - self._size if family.estimates_dispersion else math.inf

    def __call__(self, values: Floats, near: GaussianPart | None) -> GaussianPart | None:
        params, log_prior = self._hyper.placed(self._model.params if near is None else near.state, values)
        size, integrated = self._size, self._model.spec.mean.rank
        for _ in range(12):
            if (found := self._evaluated(params)) is None or (factor := cholesky(found[1])) is None:
                return None
            point, information, mode = found
            covariance = sandwiched(self._correction, factor.inverse())
            step = covariance @ point.score[:size]
            gain, base = float(step @ point.score[:size]), params
            params = np.concatenate(
                [params[:size] + step / (1 if self._is_linear else max(1, gain / 30)), params[size:]]
            )
            if self._is_linear or gain < _NEAR_ENOUGH:
                break
        else:
            return None
        log_size = float(np.linalg.slogdet(information[:integrated, :integrated])[1])
        log_density, shown, ratio = log_prior + gain / 2 - point.loss - log_size / 2, params, 1.0
        if self._is_linear and mode is not None:
            # The residual variance is integrated in closed form, which leaves a t distribution.
            loss = mode.loss - gain / 2
            ratio = 2 * loss / self.df
            log_density += loss - self.df / 2 * math.log(ratio)
            shown = self._rescaled(params, ratio)
        whole = np.pad(covariance * ratio, (0, len(params) - size)) + self._from_others
        modes = None
        if self._mixed is not None and mode is not None:
            modes = ConditionalModes(self._mixed.problem, mode.scaled(self._mixed.problem, ratio), None).about(base)
        return GaussianPart(log_density, shown, whole, modes, params) if math.isfinite(log_density) else None

    def _evaluated(self, params: Floats) -> tuple[Point, Floats, Mode | None] | None:
        if self._mixed is None:
            point = cast("DistributionalModel", self._model).objective.evaluate(params, "observed")
            assert point.information is not None
            return (point, point.information[: self._size, : self._size], None) if math.isfinite(point.loss) else None
        if not math.isfinite(self._mixed.evaluate(params, None).loss):
            return None
        found = self._mixed.at(params)
        return found.point, found.working.fixed_information, found.working.mode

    def _rescaled(self, params: Floats, ratio: float) -> Floats:
        """With every variance times `ratio`."""
        assert self._mixed is not None
        parameters, params = self._mixed.parameters, params.copy()
        for one, span in zip(parameters.parameterisations, parameters.spans, strict=True):
            params[span] *= np.where(one.squared, ratio, math.sqrt(ratio))
        params[-1] += math.log(ratio)
        return params

    @cached_property
    def _from_others(self) -> Floats:
        """The fit's own covariance through the parameters that stay at their estimates."""
        is_held = ~self._hyper.marked(len(self._model.params))
        is_held[: self._size] = False
        return explained_covariance(self._model.covariance, is_held)

    @cached_property
    def _correction(self) -> Floats:
        """The information given the modes is not quite that of the marginal likelihood. This makes it so at the fit."""
        model, size = self._model, self._size
        if self._mixed is None or self._mixed.problem.is_normal or (found := self._evaluated(model.params)) is None:
            return np.eye(size)
        exact = model.covariance - explained_covariance(model.covariance, np.arange(len(model.params)) >= size)
        root = upper_root(found[1])
        sizes, vectors = np.linalg.eigh(sandwiched(root, exact[:size, :size]))
        roots: Floats = np.sqrt(sizes.clip(0.25, 4.0))
        return np.asarray(np.linalg.solve(root, (vectors * roots) @ vectors.T @ root))
