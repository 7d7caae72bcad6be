"""What every fitted model offers. Inference is written against this and nothing more specific.

The parameters are one vector: the coefficients of the design's working columns, and then any others.
The defaults here are those of a model with one linear predictor.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from linkwise.arrays import Bools, Floats, Ints, Numbers
from linkwise.data.columns import Column
from linkwise.data.frame import Frame
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.design.rows import Rows
from linkwise.errors import MethodError, OptionError
from linkwise.families.base import Family
from linkwise.families.response import Response, product
from linkwise.fitted.estimands import IDENTITY, Estimands, LinearEstimands, Scale
from linkwise.fitted.leverage import FullLeverage
from linkwise.fitting.surface import Surface
from linkwise.formula.tree import Node


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A surface over the model's parameters, and its minimum. 2 * (loss - minimum) / dispersion is a chi-square or,
    with `df` finite, an F statistic times its degrees of freedom.
    """

    surface: Surface
    params: Floats
    loss: float
    covariance: Floats
    """The dispersion times the inverse of the curvature at the minimum, roughly: it steers searches."""
    dispersion: float = 1.0
    df: float = math.inf
    is_regular: bool = True
    """False if the minimum is at infinity or on a wall."""


class Settled(NamedTuple):
    """Estimates, which may be infinite or nan, and those for which a Wald interval would mean nothing."""

    values: Floats
    irregular: Bools | None = None


class Skovgaard(NamedTuple):
    """Covariances under the fit (Skovgaard 1996), in the surface's units, with U a score and l a log-likelihood."""

    information: Floats
    """cov(U(fit), U(fit))"""
    scores: Floats
    """cov(U(fit), U(other))"""
    likelihoods: Floats
    """cov(U(fit), l(fit) - l(other))"""


class ZeroPart(NamedTuple):
    """The linear predictor whose scale gives the probability of an extra zero or, in a hurdle, of any zero."""

    predictor: Estimands
    hurdle: bool


class Finding(NamedTuple):
    """One row of check(). `advice` is empty unless there is a problem."""

    check: str
    statistic: float
    p_value: float
    problem: bool
    finding: str
    advice: str = ""


class FittedModel(ABC):
    title: str
    """The kind of model, as the summary's heading."""
    design: Design
    family: Family
    """With any parameters of its own at their estimates."""
    params: Floats
    covariance: Floats
    """The one that Wald methods use."""
    deviance: float
    dispersion: float
    df_resid: float
    path: list[tuple[Floats, float]]
    """The parameters and half the deviance at each iteration."""
    default_method: Literal["profile", "wald"] = "profile"
    """For coefficients and functions of them."""
    firth = False
    errors: str = "model"
    """How the standard errors were made, in words, unless from the model."""
    full_leverage: FullLeverage | None = None
    """What robust errors cannot see, if anything."""

    # Size and fit.

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    @abstractmethod
    def n_parameters(self) -> float:
        """What AIC counts."""

    @property
    def aic_kind(self) -> str:
        """The likelihood behind the AIC and BIC: "ML", "REML", or "conditional" on the penalised coefficients."""
        return "ML"

    @property
    @abstractmethod
    def null_deviance(self) -> float: ...

    # The reported parameters.

    @property
    def names(self) -> tuple[str, ...]:
        return self.design.names

    @property
    def tabled(self) -> Ints:
        """The coefficients that tables show."""
        return np.arange(self.design.layout.n_parametric)

    @cached_property
    def coefficients(self) -> LinearEstimands:
        coordinates = self.design.coordinates
        return LinearEstimands(coordinates.to_reported, estimable=~coordinates.aliased)

    @property
    def designs(self) -> list[tuple[str, Design]]:
        """The design of each linear predictor, with the prefix of its names. Their columns start the parameters."""
        return [("", self.design)]

    @property
    def auxiliary(self) -> dict[str, Estimands]:
        """The other parameters by name, one estimand each."""
        return {}

    @property
    def auxiliary_method(self) -> Literal["profile", "wald"]:
        """The default interval for those."""
        try:
            self.profiled(next(iter(self.auxiliary.values())))
        except MethodError:
            return "wald"
        return "profile"

    def settle(self, estimands: Estimands) -> Settled:
        return Settled(estimands.values(self.params))

    # Reference distributions.

    @property
    def wald_df(self) -> float:
        """Infinite for the normal distribution."""
        return self.df_resid if self.family.estimates_dispersion else math.inf

    def reference_df(self, estimands: Estimands) -> Numbers:
        """The degrees of freedom of t for each estimand."""
        return self.wald_df

    def joint_df(self, jacobian: Floats) -> float:
        """The denominator degrees of freedom of F for a joint Wald test of independent rows."""
        return self.wald_df

    @abstractmethod
    def likelihood(self) -> Likelihood:
        """Raises a MethodError, with the reason, where likelihood methods are not valid."""

    def profiled(self, estimands: Estimands) -> tuple[Likelihood, Estimands]:
        """The likelihood and the same quantities, in coordinates and on a scale that suit their profiles."""
        return self.likelihood(), estimands

    @property
    def surface(self) -> Surface:
        """What was minimised, for `score` and `information`. It exists even where likelihood methods are refused."""
        return self.likelihood().surface

    @property
    def surface_dispersion(self) -> float:
        """The loss of `surface` is minus the log-likelihood times this."""
        return self.likelihood().dispersion

    def skovgaard(self, other: Floats) -> Skovgaard:
        raise MethodError(
            f'The r* correction is not available for a {self.title.lower()}. Use method="{self.default_method}".'
        )

    def comparable(self, others: list[FittedModel]) -> FittedModel:
        """This model, refitted if need be so that its likelihood can be compared with theirs."""
        return self

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        """Given that the columns of `smaller` lie within ours: None if it is still not a special case of this model,
        else how many of our further parameters it puts on their boundary (a zero variance, no overdispersion).
        """
        return 0 if type(smaller) is type(self) and repr(smaller.family) == repr(self.family) else None

    def gain_over(self, smaller: FittedModel) -> tuple[float, float, float]:
        """The likelihood-ratio chi-square against a model nested in this one, its df, and the denominator df of F."""
        count = self.n_parameters - smaller.n_parameters
        if self.family.estimates_dispersion and repr(smaller.family) == repr(self.family):
            return (smaller.deviance - self.deviance) / self.dispersion, count, self.wald_df
        return 2 * (self.log_likelihood - smaller.log_likelihood), count, math.inf

    # New rows.

    @property
    def predictors(self) -> list[Node]:
        """The variables that every prediction needs, offsets aside."""
        return list(self.design.formula.variables)

    def new_rows(self, frame: Frame, given: Mapping[str, Column] | None = None, **options: Any) -> Rows:
        return self.design.new_rows(frame, [*self.predictors, *self.design.offset_nodes], given)

    def shown_columns(self, frame: Frame) -> list[str]:
        """The columns of new data that a table of predictions repeats."""
        return [
            name
            for name in self.design.columns_of([*self.predictors, *self.design.offset_nodes])
            if name in frame.names
        ]

    def predictor(self, rows: Rows, scale: Literal["response", "link"], **options: Any) -> Estimands:
        """The mean of each row, or its linear predictor. `options` are those particular to the kind of model."""
        refuse_options(self, options)
        new = self.design.encode(rows)
        return LinearEstimands(
            new.x, new.offset, IDENTITY if scale == "link" else Scale.of_mean(self.family), new.estimable
        )

    def observation_predictor(self, rows: Rows, **options: Any) -> Estimands:
        """The linear predictor of a new observation, with none of `extra_spread` in its variance."""
        return self.predictor(rows, "link", **options)

    def extra_spread(self, rows: Rows, **options: Any) -> Numbers:
        """The variance that a new observation's linear predictor has beyond that of `predictor(rows, "link")`."""
        return 0.0

    def extra_draws(self, rows: Rows, rng: np.random.Generator, count: int, **options: Any) -> Numbers:
        """`count` rows of draws of what `extra_spread` is the variance of. Rows of one group share theirs."""
        return 0.0

    def zero_part(self, rows: Rows) -> ZeroPart | None:
        return None

    def prediction_notes(self, rows: Rows, **options: Any) -> dict[str, Any]:
        """Extra columns for a table of predictions."""
        return {}

    def adjusted(self, **options: Any) -> tuple[FittedModel, dict[str, Any]]:
        """The model as some options ask to see it (with another covariance, say), and the options left over."""
        return self, options

    # The rows of the data.

    def fitted_chunks(self, what: str) -> Iterator[tuple[Chunk, Floats]]:
        """Each chunk of the complete rows, those of zero weight too, with its linear predictor."""
        for chunk in self.design.all_chunks(what):
            yield chunk, self.eta(chunk)

    def eta(self, chunk: Chunk) -> Floats:
        return chunk.eta(self.params[: chunk.x.n_columns])

    def fitted_means(self) -> Floats:
        scale = Scale.of_mean(self.family)
        return np.concatenate([scale.answer(eta) for _, eta in self.fitted_chunks("fitted()")])

    def simulate(self, rng: np.random.Generator, count: int) -> Floats:
        """A row of new responses for each of `count` data sets, for the rows of `design.unrepeated`."""
        chunk = self.design.unrepeated("Simulation")
        mu = Scale.of_mean(self.family).answer(self.eta(chunk))
        return self.family.simulate(rng, chunk.response, np.broadcast_to(mu, (count, len(mu))), self.dispersion)

    def replicated(self) -> Self | None:
        """For `simulate` and `refit`: weights that multiply the log-likelihood become trials or repeated rows, so that
        draws hold the information that the fit counts. None if they are not whole.
        """
        if self.family.estimates_dispersion or (self.family.name == "poisson" and len(self.designs) == 1):
            return self
        old = self.design.whole("Simulation").response
        if self.family.name == "binomial":
            new = Response(old.y, None, old.precision, old.frequency)
        else:
            new = Response(old.y, None, old.trials, product(old.weights, old.frequency))
        if any(
            part is not None and not np.allclose(part, part.round(), 1e-9, 0) for part in (new.trials, new.frequency)
        ):
            return None
        if old.weights is None:
            return self
        model = copy.copy(self)
        for prefix, design in self.designs:
            changed = design.with_chunk(replace(design.whole("Simulation"), response=new))
            changed.n_observations = changed.n_rows if new.frequency is None else float(new.frequency.sum())
            setattr(model, f"{prefix}design", changed)
        return model

    @abstractmethod
    def refit(self, y: Floats) -> FittedModel:
        """The same model, with the same working columns, fitted to one row of `simulate`."""

    def refit_many(self, responses: Floats) -> tuple[Floats, Bools]:
        """A quick way to the parameters for many responses, and the rows for which it worked. `refit` does the rest."""
        return np.zeros((len(responses), len(self.params))), np.zeros(len(responses), dtype=bool)

    # For the summary.

    def own_checks(self, rng: np.random.Generator) -> list[Finding]:
        """Further rows for check()."""
        return []

    def notes(self) -> list[str]:
        """What a reader must know about this fit, in plain words."""
        if self.full_leverage is None:
            return []
        return [
            "The model fits some row, level or cluster exactly, as it does a one-row level, a single treated cluster "
            "or a term for each cluster. No residual shows its variance, so what rests on it has no robust standard "
            "error or test. Merge rare levels, leave out vcov= and cluster=, or give the clusters a random effect."
        ]

    def facts(self) -> list[str] | None:
        """The lines under the summary's tables, unless they are a GLM's."""
        return None

    def tables(self) -> dict[str, dict[str, Any]]:
        """More tables for the summary, by heading."""
        return {}


def refuse_options(model: FittedModel, options: Mapping[str, Any]) -> None:
    for name in options:
        owner = {"group": " It belongs to lw.glmm.", "unconditional": " It belongs to lw.gam."}.get(name, "")
        raise OptionError(f"{name}= has no meaning for a {model.title.lower()}.{owner}")
