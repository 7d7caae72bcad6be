"""The coefficients given the hyperparameters, for a model with smooths: the REML criterion away from its minimum."""

import math

import numpy as np

from linkwise.arrays import Floats
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.smoothing.descent import Trial
from linkwise.estimation.smoothing.eliminated import EliminatedObjective
from linkwise.estimation.smoothing.objectives import WorkingObjective
from linkwise.inference.integrated.grid import Direction, GaussianPart
from linkwise.inference.integrated.priors import PRECISE, Hyperparameters, penalty_size
from linkwise.results.additive import AdditiveModel
from linkwise.results.random_effects import ConditionalModes

_MANY_ROWS = 2000
"""With more, the working weights barely move with the smoothness, and are held."""


class PenalisedConditioning:
    def __init__(self, model: AdditiveModel) -> None:
        """The model's criterion is REML."""
        self._model, self._objective, self._trial = model, model.smoothed.objective, model.smoothed.trial
        objective, params, family = self._objective, self._trial.params, model.spec.family
        self._count = count = objective.bounds.n_weights
        self._penalties = penalties = objective.criterion.penalties
        if isinstance(objective, EliminatedObjective):
            working = objective.working(params, self._trial.coefficients)
            self._hyper = Hyperparameters(model.frame, objective.parameters, params, working.problem, working.mode)
        else:
            self._hyper = Hyperparameters(model.frame, Parameters(count, [], family), params, None, None)
        point = objective.inner_at(params).evaluate(self._trial.coefficients, "observed")
        assert point.information is not None
        self._free: list[int] = []
        self.directions: list[Direction] = []
        each, total = penalties.weighted(params)
        for at, penalty in enumerate(penalties.free):
            error = math.sqrt(2) / penalty_size(each[at], total, self._trial.inverse)
            if error > PRECISE:
                # Past this the penalty has left nothing of the term.
                ratios: Floats = point.information.diagonal()[penalty > 0] / penalty[penalty > 0]
                start = min(float(params[at]), math.log(3 * max(float(ratios.max()), 1e-300)))
                self._free.append(at)
                self.directions.append(Direction(start, min(0.9 * error, 1.0), low=start - 25))
        self.directions += self._hyper.directions
        self._is_linear = family.is_linear and family.base is family
        is_quadratic = not self._hyper.directions and (self._is_linear or model.frame.n_rows > _MANY_ROWS)
        self._quadratic = (
            WorkingObjective(objective.criterion, self._trial.coefficients, point) if is_quadratic else None
        )
        self._is_rescaled = self._is_linear and model.method.gamma == 1
        n_free = model.spec.rank - int(penalties.penalised.sum())
        self.df = model.frame.n_observations - n_free if self._is_rescaled else model.wald_df

    def __call__(self, values: Floats, near: GaussianPart | None) -> GaussianPart | None:
        model, free = self._model, self._free
        params, log_prior = self._hyper.placed(self._trial.params, values[len(free) :])
        params[free] = values[: len(free)]
        if (trial := self._trial_at(params, self._trial if near is None else near.state)) is None:
            return None
        each, total = self._penalties.weighted(params)
        log_density = (
            log_prior - trial.value + sum(math.log(penalty_size(each[at], total, trial.inverse)) for at in free)
        )
        dispersion, ratio = model.criterion_dispersion, 1.0
        if self._is_rescaled:
            # The residual variance is integrated in closed form, which leaves a t distribution.
            loss = (trial.loss + float(total @ trial.coefficients**2) / 2) / dispersion
            if not (ratio := 2 * loss / self.df) > 0:
                return None
            log_density += loss - self.df / 2 * math.log(ratio)
        others = model.others.values_at(params, dispersion * ratio) if model.others else np.zeros(0)
        covariance = np.pad(trial.inverse * (model.dispersion * ratio), (0, len(others)))
        whole, modes = np.concatenate([trial.coefficients, others]), None
        if isinstance(self._objective, EliminatedObjective) and self._quadratic is None:
            working = self._objective.working(params, trial.coefficients)
            mode = working.mode.scaled(working.problem, dispersion * ratio)
            modes = ConditionalModes(working.problem, mode, None, model.dispersion / dispersion).about(whole)
        return GaussianPart(log_density, whole, covariance, modes, trial) if math.isfinite(log_density) else None

    def _trial_at(self, params: Floats, near: Trial) -> Trial | None:
        if self._quadratic is None:
            return self._objective.at(params, near)
        has_dispersion = self._objective.criterion.has_dispersion_parameter
        return self._quadratic.at(np.append(params[: self._count], params[len(params) - has_dispersion :]))
