"""A fitted model: its specification, its estimates and its frame.

Everything that follows from those is here. A subclass adds only what depends on how the model was estimated.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import linalg

from linkwise.arrays import Bools, Floats, Ints, Numbers
from linkwise.data.columns import Column
from linkwise.data.frame import Frame
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.design.rows import Rows
from linkwise.errors import MethodError, OptionError
from linkwise.estimation.objective import Objective, Point
from linkwise.families.base import Family, RowParameters
from linkwise.families.response import Response, product
from linkwise.formula.tree import Node
from linkwise.results.components import Component, own_estimands
from linkwise.results.estimands import Estimands, LinearEstimands, Scale
from linkwise.results.estimates import Estimates, Settled
from linkwise.results.jackknife import ClusterJackknife
from linkwise.results.leverage import FullLeverage
from linkwise.results.random_effects import RandomEffects
from linkwise.results.sandwich import RobustCovariance
from linkwise.results.sums import means
from linkwise.results.targets import Predictions, Target

_KINDS = frozendict(plain="linear model", additive="additive model", mixed="linear mixed model")


@dataclass(frozen=True, eq=False)
class Likelihood:
    """An objective over the model's parameters, and its minimum. 2 * (loss - minimum) / dispersion is a chi-square or,
    with `df` finite, an F statistic times its degrees of freedom.
    """

    objective: Objective
    params: Floats
    loss: float
    covariance: Floats
    """The dispersion times the inverse of the curvature at the minimum, roughly: it steers searches."""
    dispersion: float = 1.0
    df: float = math.inf
    is_regular: bool = True
    """False if the minimum is at infinity or on a constraint."""
    unseen: Floats | None = None
    """Directions, in columns, along which the loss does not change there."""


class Skovgaard(NamedTuple):
    """Covariances under the fit (Skovgaard 1996), in the objective's units, with U a score and l a log-likelihood."""

    information: Floats
    """cov(U(fit), U(fit))"""
    scores: Floats
    """cov(U(fit), U(other))"""
    likelihoods: Floats
    """cov(U(fit), l(fit) - l(other))"""


class Finding(NamedTuple):
    """One row of check(). `advice` is empty unless there is a problem."""

    check: str
    statistic: float
    p_value: float
    problem: bool
    finding: str
    advice: str = ""


class FittedModel(ABC):
    estimator: Literal["plain", "additive", "mixed"] = "plain"
    deviance: float
    df_resid: float
    path: list[tuple[Floats, float]]
    """The parameters and half the deviance at each iteration."""
    default_method: Literal["profile", "wald"] = "wald"
    """For coefficients and functions of them."""
    firth = False
    errors: str = "model"
    """How the standard errors were made, in words, unless from the model."""
    n_clusters = 0
    jackknife: ClusterJackknife | None = None
    is_conditional = False
    """Whether unconditional= has said how to treat the smoothness, so that no default integrates over it."""
    has_normal_scores = False
    """Whether its statistics have been put on the normal scale, whatever their degrees of freedom."""
    full_leverage: FullLeverage | None = None
    """What robust errors cannot see, if anything."""

    def __init__(self, frame: ModelFrame, estimates: Estimates, random: RandomEffects | None = None) -> None:
        self.spec, self.frame, self.estimates, self.random = frame.spec, frame, estimates, random
        self.params, self.covariance, self.dispersion = estimates.params, estimates.covariance, estimates.dispersion
        self.family = estimates.family.base
        """That of the responses, with its shape at the estimate."""
        self.memo: dict[str, Any] = {}
        """For costly results that later layers work out once."""

    @property
    def title(self) -> str:
        family, kind = self.spec.family, _KINDS[self.estimator]
        if "zero" in family.predictors:
            return f"{'Hurdle' if family.hurdle else 'Zero-inflated'} {kind.removeprefix('linear ')}"
        return kind.capitalize() if family.is_linear and self.estimator == "mixed" else f"Generalized {kind}"

    # Size and fit.

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    def maximum_log_likelihood(self) -> float:
        """The same, but at the likeliest dispersion where R takes another."""
        return self.log_likelihood

    @property
    def n_parameters(self) -> float:
        """What AIC counts."""
        return len(self.params)

    @property
    def aic(self) -> float:
        return 2 * (self.n_parameters - self.log_likelihood)

    @property
    def bic(self) -> float:
        return math.log(self.frame.n_observations) * self.n_parameters - 2 * self.log_likelihood

    @property
    def aic_kind(self) -> str:
        """The likelihood behind the AIC and BIC: "ML", "REML", or "conditional" on the penalised coefficients."""
        return "ML"

    @property
    @abstractmethod
    def null_deviance(self) -> float: ...

    @property
    def has_saturated_deviance(self) -> bool:
        """Whether the deviance is measured from a perfect fit. If not, it is -2 times the log-likelihood."""
        return len(self.spec.predictors) == 1

    # The reported parameters.

    @property
    def names(self) -> tuple[str, ...]:
        return self.spec.names

    @cached_property
    def tabled(self) -> Ints:
        """The coefficients that tables show: all but those of penalised terms."""
        shown = [np.arange(len(one.names)) < one.layout.n_parametric for one in self.spec.predictors]
        return np.flatnonzero(np.concatenate(shown))

    @cached_property
    def coefficients(self) -> LinearEstimands:
        parts = [predictor.coordinates for predictor in self.spec.predictors]
        if len(parts) == 1 and not self.spec.has_smooths:
            return LinearEstimands(parts[0].rows, estimable=~parts[0].aliased)
        rows = linalg.block_diag(*(part.to_reported for part in parts))
        estimable = ~np.concatenate([part.aliased for part in parts])
        for placed in self.spec.penalties.placed:
            rows[placed.reported], estimable[placed.reported] = placed.term.reported(rows[placed.reported]), True
        return LinearEstimands(rows, estimable=estimable)

    @cached_property
    def auxiliary(self) -> dict[str, Estimands]:
        """The other parameters by name, one estimand each."""
        family, random = self.spec.family, self.random
        if random is None:
            return own_estimands(family, self.spec.rank, with_dispersion=False)
        own = own_estimands(family, random.parameters.own.start, with_dispersion=True)
        return {one.name: one for one in random.components} | own

    def auxiliary_values(self) -> dict[str, float]:
        return {name: float(one.scale.answer(self.settle(one).values)[0]) for name, one in self.auxiliary.items()}

    @property
    def auxiliary_method(self) -> Literal["profile", "wald"]:
        """The default interval for those."""
        is_valid = self.errors == "model" and not any(one.not_profilable for one in self.auxiliary.values())
        return "profile" if is_valid else "wald"

    def settle(self, estimands: Estimands) -> Settled:
        values, irregular = self.estimates.settle(estimands)
        if isinstance(estimands, Component) and not np.isfinite(values).all():
            return Settled(values, ~np.isfinite(values))
        return Settled(values, irregular)

    # Reference distributions and the likelihood.

    @property
    def wald_df(self) -> float:
        """Infinite for the normal distribution."""
        if self.n_clusters:
            return self.n_clusters - 1
        return self.df_resid if self.spec.family.estimates_dispersion else math.inf

    def reference_df(self, estimands: Estimands) -> Numbers:
        """The degrees of freedom of t for each estimand."""
        if self.jackknife is not None:
            return self.jackknife.reference(estimands, self.params)[1]
        return self.wald_df

    def joint_df(self, jacobian: Floats) -> float:
        """The denominator degrees of freedom of F for a joint Wald test of independent rows."""
        return self.wald_df if self.jackknife is None else self.jackknife.joint_reference(jacobian)[1]

    def likelihood(self) -> Likelihood:
        """Raises a MethodError, with the reason, where likelihood methods are not valid."""
        if self.errors != "model":
            raise MethodError(
                f"Likelihood methods take the model's variance as true, and this fit has {self.errors} standard errors "
                'because it may not be. Use method="wald".'
            )
        return replace(self._likelihood(), unseen=self.estimates.boundary.unseen)

    @abstractmethod
    def _likelihood(self) -> Likelihood: ...

    def profiled(self, estimands: Estimands) -> tuple[Likelihood, Estimands]:
        """The likelihood and the same quantities, in coordinates and on a scale that suit their profiles."""
        return self.likelihood(), estimands

    @abstractmethod
    def derivatives(self, coefficients: Floats) -> Point:
        """Of the log-likelihood, with the other parameters at their estimates. Only the leading entries count."""

    def reported_derivatives(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The score and the information, at and in the reported coefficients."""
        basis, size = self.spec.from_reported, self.spec.rank
        point = self.derivatives(basis @ coefficients)
        assert point.information is not None
        return point.score[:size] @ basis, basis.T @ point.information[:size, :size] @ basis

    def skovgaard(self, other: Floats) -> Skovgaard:
        raise MethodError(
            f'The r* correction is not available for a {self.title.lower()}. Use method="{self.default_method}".'
        )

    # Against other models.

    def comparable(self, others: list[FittedModel]) -> FittedModel:
        """This model, refitted if need be so that its likelihood can be compared with theirs."""
        return self

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        """Given that the columns of `smaller` lie within ours: None if it is still not a special case of this model,
        else how many of our further parameters it puts on their boundary (a zero variance, no overdispersion).
        """
        if self.firth or smaller.firth:
            raise MethodError(
                "Each Firth fit has its own penalty, so two do not compare. Use anova() or test() on the larger."
            )
        ours, theirs = (
            {one.key for one in model.random.components} if model.random else set() for model in (self, smaller)
        )
        own, other = self.spec.family, smaller.spec.family
        count = self.family.nests(smaller.family)
        if count is None or not theirs <= ours or smaller.spec.has_smooths > self.spec.has_smooths:
            return None
        if own.hurdle != other.hurdle:
            return None
        for predictor in (one for one in self.spec.predictors if one.name not in other.predictors):
            is_constant = predictor.formula.intercept and len(predictor.names) == 1 and not predictor.random
            if not is_constant and (predictor.name == "zero" or count):
                simpler = "Without extra zeros" if predictor.name == "zero" else f"In the {smaller.family.name} family"
                raise MethodError(
                    f"{simpler} the {predictor.name} part's slopes mean nothing, so this likelihood ratio has no "
                    f'chi-square distribution. Test against {predictor.name}="~ 1" first, or compare the aic.'
                )
            if not predictor.formula.intercept:
                return None
            count += predictor.name == "zero"
        return count + sum(len(key[0]) == 1 for key in ours - theirs)

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        """The likelihood-ratio chi-square against a model nested in this one, its df, and the denominator df of F."""
        return (
            2 * (self.log_likelihood - smaller.maximum_log_likelihood),
            self.n_parameters - smaller.n_parameters,
            math.inf,
        )

    def _gain_in_deviance(self, smaller: FittedModel) -> tuple[float, float, float]:
        """As `gain_over`, but for an F test if both have a dispersion that comes from the residuals."""
        gain, count, df = FittedModel.gain_over(self, smaller)
        if self.spec.family.estimates_dispersion and repr(smaller.spec.family) == repr(self.spec.family):
            return (smaller.deviance - self.deviance) / self.dispersion, count, self.wald_df
        return gain, count, df

    # New rows.

    @property
    def predictors(self) -> list[Node]:
        """The variables that every prediction needs, groups and offsets aside."""
        return self.spec.variables()

    def new_rows(self, frame: Frame, given: Mapping[str, Column] | None = None, **options: Any) -> Rows:
        return self.spec.new_rows(frame, Target.of(self.spec, frame, **options).variables, given)

    def shown_columns(self, frame: Frame) -> list[str]:
        """The columns of new data that a table of predictions repeats."""
        spec = self.spec
        groups = [node for term in spec.random for node in term.factor.nodes]
        return [
            name for name in spec.columns_of([*spec.variables(), *spec.offset_nodes, *groups]) if name in frame.names
        ]

    def predictions(self, rows: Rows, **options: Any) -> Predictions:
        """`options` are group=, exclude= and part=."""
        return Predictions(self.estimates, self.random, Target.of(self.spec, rows.scope.frame, **options), rows)

    def predictor(self, rows: Rows, scale: Literal["response", "link"], **options: Any) -> Estimands:
        """The mean of each row, or its linear predictor."""
        return self.predictions(rows, **options).estimands(scale)

    def adjusted(self, **options: Any) -> tuple[FittedModel, dict[str, Any]]:
        """The model as some options ask to see it (with another covariance, say), and the options left over."""
        if options.pop("unconditional", False):
            raise OptionError("unconditional= has no meaning for a model without smooths. It belongs to lw.gam.")
        return self, options

    # The rows of the data.

    def row_parameters(self, chunk: Chunk) -> RowParameters:
        return self.estimates.family.row_parameters(self.estimates.eta(chunk), self.dispersion)

    def row_family(self, dispersion: Numbers) -> tuple[Family, Numbers]:
        """For rows of these dispersions: their family, and what divides their deviances where those differ by row."""
        if "dispersion" not in self.spec.family.predictors:
            return self.family, 1.0
        return self.family.scaled(dispersion), dispersion if self.family.estimates_dispersion else 1.0

    def eta(self, chunk: Chunk) -> Floats:
        """The mean's linear predictor."""
        return self.row_parameters(chunk).eta

    def fitted_means(self) -> Floats:
        found = self.estimates
        return np.concatenate([means(found.family, found.eta(chunk)) for chunk in self.frame.all_chunks("fitted()")])

    def simulate(self, rng: np.random.Generator, count: int) -> Floats:
        """A row of new responses for each of `count` data sets, for the rows of `frame.unrepeated`."""
        chunk, family = self.frame.unrepeated("Simulation"), self.family
        eta, dispersion, zero = self.estimates.family.row_parameters(
            self._simulated_eta(chunk, rng, count), self.dispersion
        )
        shape = count, chunk.x.n_rows
        if "zero" not in self.spec.family.predictors:
            return family.simulate(
                rng, chunk.response, np.broadcast_to(Scale.of_mean(family).answer(eta), shape), dispersion
            )
        mu, dispersion = np.broadcast_to(np.exp(np.clip(eta, -25, 40)), shape), np.broadcast_to(dispersion, shape)
        y, is_zero = family.sample(rng, mu, dispersion), rng.random(shape) < zero
        if self.spec.family.hurdle and (again := (y == 0) & ~is_zero).any():
            none = family.cdf(0.0, mu[again], dispersion[again])
            levels = np.minimum(none + (1 - none) * rng.random(len(none)), 1 - 1e-15)
            y[again] = np.maximum(family.quantile(levels, mu[again], dispersion[again]), 1)
        return np.where(is_zero, 0.0, y)

    def _simulated_eta(self, chunk: Chunk, rng: np.random.Generator, count: int) -> Floats:
        return self.estimates.eta(chunk)

    def replicated(self) -> Self | None:
        """For `simulate` and `refit`: weights that multiply the log-likelihood become trials or repeated rows, so that
        draws hold the information that the fit counts. None if they are not whole.
        """
        if self.family.estimates_dispersion or (self.family.name == "poisson" and len(self.spec.predictors) == 1):
            return self
        whole = self.frame.whole("Simulation")
        old = whole.response
        if self.family.name == "binomial":
            new = Response(old.y, None, old.precision, old.frequency)
        else:
            new = Response(old.y, None, old.trials, product(old.weights, old.frequency))
        counts = (part for part in (new.trials, new.frequency) if part is not None)
        if not all(np.allclose(part, part.round(), 1e-9, 0) for part in counts):
            return None
        if old.weights is None:
            return self
        model = copy.copy(self)
        model.frame = self.frame.with_chunk(replace(whole, response=new))
        model.frame.n_observations = len(new.y) if new.frequency is None else float(new.frequency.sum())
        return model

    def refit(self, y: Floats) -> FittedModel:
        """The same model, with the same working columns, fitted to one row of `simulate`."""
        return self._refit(self.frame.with_chunk(self.frame.unrepeated("A refit").with_y(y)))

    @abstractmethod
    def _refit(self, frame: ModelFrame) -> FittedModel: ...

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        """A quick way to the parameters for many responses, and the rows for which it worked. `refit` does the rest."""
        return np.zeros((len(responses), len(self.params))), np.zeros(len(responses), dtype=bool)

    def _use(self, robust: RobustCovariance | None) -> None:
        """For a fit without penalties, whose likelihood gives the default intervals unless its errors are robust."""
        if robust is None:
            self.default_method = "profile"
        else:
            self.covariance, self.errors, self.n_clusters, self.full_leverage, self.jackknife = robust
            self.estimates = replace(self.estimates, covariance=self.covariance)
