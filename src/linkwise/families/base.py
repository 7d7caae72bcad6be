"""What every family offers: its variance and deviance, the solver's row terms, and its distribution."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from linkwise.arrays import Bools, Floats, Ints, Numbers, quiet
from linkwise.errors import MethodError
from linkwise.families.derivatives import MeanDerivatives, RowTerms, ShapeTerms, filled, third_derivative
from linkwise.families.links import Link, as_link
from linkwise.families.response import Response, weighted

type Curvature = Literal["expected", "observed"]

type Receding = list[tuple[Ints, Bools | None]]
"""For each linear predictor: the sign of the infinity that each row seems to be going to, or 0, and the rows that
say anything about that predictor, unless all do.
"""

# How far inside a finite end of the linear predictor's range a row that rests on it is evaluated.
_INSIDE = 1e-50


class ShapeParameter(NamedTuple):
    """A working value lies in [low, high], ends included, and `link.inverse` of it is reported under `name`."""

    name: str
    link: Link
    low: float = -math.inf
    high: float = math.inf


class RowParameters(NamedTuple):
    """What the linear predictors make of each row: the mean's own, its dispersion, and the zero part's probability."""

    eta: Floats
    dispersion: Numbers
    zero: Numbers = 0.0


class Edge(NamedTuple):
    """One end of the linear predictor's range: its side (-1 or 1), its value, and the mean there."""

    side: int
    eta: float
    mean: float

    @property
    def separates(self) -> bool:
        """Whether a response can lie at this mean, which only an infinite linear predictor gives."""
        return math.isinf(self.eta) and math.isfinite(self.mean)


class Family(ABC):
    """A response distribution and a link.

    A new family with a positive mean states `variance`, `unit_deviance` and `mean_derivatives` for fitting, and
    `log_likelihood`, `cdf`, `quantile` and `sample` for its distribution. In those four, `y` is a count of
    successes and `mu` a probability where there are `trials`.
    """

    name: str
    default_link: ClassVar[str]
    canonical_link: str | None = None
    mean_range: tuple[float, float] = (0.0, math.inf)
    support: str
    """The responses that are allowed, in words."""
    estimates_dispersion: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    has_trials: bool = False
    discrete: bool = False
    dispersion_power: ClassVar[float | None] = None
    """The dispersion is exp(power * eta) for the linear predictor of `dispersion=`, if the family can have one."""
    predictors: tuple[str, ...] = ("mean",)
    """The name of each linear predictor. With several, eta and the derivatives in it have an axis for them."""

    hurdle = False

    def __init__(self, link: Link | str | None = None) -> None:
        self.link = as_link(self.default_link if link is None else link)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(link={self.link.name!r})"

    def with_link(self, link: Link | str) -> Self:
        changed = copy.copy(self)
        changed.link = as_link(link)
        for derived in ("valid_range", "edges", "constraints"):
            vars(changed).pop(derived, None)
        return changed

    @property
    def canonical(self) -> bool:
        return self.link.name == self.canonical_link

    @property
    def base(self) -> Family:
        """The family of the responses, without any further linear predictors."""
        return self

    def row_parameters(self, eta: Floats, dispersion: float) -> RowParameters:
        return RowParameters(eta, dispersion)

    def log_means(self, eta: Floats) -> tuple[Floats, Floats]:
        """With a zero part: the log of the overall mean, and its derivatives in each predictor and then the shape."""
        raise NotImplementedError

    @property
    def unbounded(self) -> tuple[bool, ...]:
        """For each predictor after the mean, whether a simpler model lies at its infinity, as no extra zeros do."""
        return ()

    @property
    def is_exponential(self) -> bool:
        """Whether it is an exponential family with nothing more to estimate than a dispersion."""
        return self.base is self and not self.shape

    @property
    def is_gaussian(self) -> bool:
        return self.name == "gaussian"

    @property
    def is_linear(self) -> bool:
        """Whether the loss is quadratic in the mean's linear predictor."""
        return self.is_gaussian and self.canonical

    @quiet
    def inverse_link(self, eta: ArrayLike) -> Floats:
        return self.link.inverse(np.asarray(eta, dtype=float))

    @quiet
    def inverse_link_derivative(self, eta: ArrayLike) -> Floats:
        return self.link.derivative(np.asarray(eta, dtype=float))

    @abstractmethod
    def variance(self, mu: Floats) -> Floats:
        """The variance of one observation at a dispersion of one."""

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats: ...

    @abstractmethod
    def in_support(self, y: Floats) -> Bools: ...

    def row_variance(self, response: Response, mu: Floats) -> Floats:
        """The variance of each row's `y` at a dispersion of one, given its weight and trials."""
        variance = self.variance(mu)
        return variance if response.precision is None else variance / response.precision

    def observation_variance(self, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        """The variance of what `sample` draws: a count of successes where there are trials."""
        return self.variance(mu) * dispersion * (trials if self.has_trials else 1.0)

    def scaled(self, dispersion: Numbers) -> Self:
        """The family with `dispersion` taken into its shape, if that is what sets its variance."""
        return self

    def row_deviance(self, response: Response, mu: Floats) -> Floats:
        """The deviance of each row, given its weight and trials, counted once whatever its frequency."""
        return weighted(self.unit_deviance(response.y, mu), response.precision)

    # The family's own parameters, such as theta.

    @property
    def shape(self) -> tuple[float, ...]:
        """The working values of those that are to be estimated. Before a fit they are a safe place to start."""
        return ()

    @property
    def shape_parameters(self) -> tuple[ShapeParameter, ...]:
        """The name, bounds and reported scale of each entry of `shape`."""
        return ()

    @property
    def shape_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.shape_parameters)

    def with_shape(self, values: Sequence[float] | Floats) -> Self:
        """The family at other working values, which still count as estimated. They are clipped to their bounds."""
        return self

    def own_parameters(self, dispersion: float) -> Floats:
        """As the solvers hold them: the shape, and then the log of any dispersion."""
        return np.array([*self.shape, *([np.log(dispersion)] if self.estimates_dispersion else [])])

    def at_own_parameters(self, values: Floats) -> tuple[Self, float]:
        """The family and the dispersion."""
        return self.with_shape(values), float(np.exp(values[-1])) if self.estimates_dispersion else 1.0

    @property
    def own_bounds(self) -> Floats:
        """The lower ones, then the upper."""
        ends = [(one.low, one.high) for one in self.shape_parameters] + [
            (-math.inf, math.inf)
        ] * self.estimates_dispersion
        return np.reshape(ends, (-1, 2)).T

    def shape_moments(self, response: Response, mu: Floats) -> Floats:
        """Sums over these rows. Add them over all chunks, at roughly fitted means, for `starting_shape`."""
        return np.zeros(0)

    def starting_shape(self, moments: Floats) -> tuple[float, ...]:
        """A better start than `shape`, by the method of moments."""
        return self.shape

    def shape_terms(self, response: Response, eta: Floats, dispersion: Numbers = 1.0, order: int = 3) -> ShapeTerms:
        """What estimating `shape` and the dispersion needs, for a stack too. Derivatives past `order` may be empty.

        The loss of `terms` leaves out a part that depends on the shape, so only this loss compares two shapes.
        """
        half, score, weight = self.terms(response, eta, "observed")
        assert weight is not None
        if self.estimates_dispersion:
            half, score, weight = half / dispersion, score / dispersion, weight / dispersion
            loss, first, second = self.saturated_terms(response, dispersion)
            in_dispersion = (first - half)[None], (second + half)[None, None], -score[None], -weight[None]
            return ShapeTerms(half + loss, score, weight, *in_dispersion)
        none = np.zeros((0, *score.shape))
        loss = -self.row_log_likelihood(response, self.link.inverse(self._inside(response.y, eta)), 1.0)
        return ShapeTerms(loss, score, weight, none, none.reshape(0, *none.shape), none, none)

    def saturated_terms(self, response: Response, dispersion: Numbers) -> tuple[Floats, ...]:
        """Each row's loss when its mean is its response, and two derivatives in the log of the dispersion.

        A weight is a precision. A quasi family's loss is that of Nelder and Pregibon (1987).
        """
        y, own = response.y, dispersion if response.precision is None else dispersion / response.precision
        loss = -self.log_likelihood(y, y, own) if self.has_likelihood else np.log(own) / 2
        return tuple(weighted(filled(part, y), response.frequency) for part in (loss, *self.saturated_slopes(own)))

    def saturated_slopes(self, dispersion: Numbers) -> tuple[Numbers, Numbers]:
        return 0.5, 0.0

    def nests(self, smaller: Family) -> int | None:
        """None unless `smaller` is this family or a special case of it; else how many parameters it puts on a bound."""
        return 0 if repr(smaller) == repr(self) else None

    # The range of the mean.

    @cached_property
    def valid_range(self) -> tuple[float, float]:
        """The means that both the family and its link allow."""
        return max(self.mean_range[0], self.link.mean_range[0]), min(self.mean_range[1], self.link.mean_range[1])

    @cached_property
    def edges(self) -> tuple[Edge, Edge]:
        """The lower and upper end of the linear predictor's range."""
        return _edges(self.link, self.valid_range)

    @cached_property
    def constraints(self) -> tuple[Edge, ...]:
        """The edges at a finite linear predictor."""
        return tuple(edge for edge in self.edges if math.isfinite(edge.eta))

    def reaches(self, y: Floats, edge: Edge) -> Bools:
        """The rows whose likelihood lets their mean go all the way to an edge."""
        return y <= edge.mean if edge.mean == self.valid_range[0] else y >= edge.mean

    def pull(self, y: Floats) -> Ints:
        """-1 or 1 for a row that fits ever better as its linear predictor goes to that infinity, else 0."""
        pull = np.zeros(y.shape, dtype=np.int8)
        for edge in self.edges:
            if edge.separates:
                pull[self.reaches(y, edge)] = edge.side
        return pull

    def receding(self, response: Response, eta: Floats, typical: float) -> Receding:
        """`eta` is where a fit stopped, and `typical` the mean of the responses."""
        pull, mu = self.pull(response.y), self.link.inverse(eta)
        near = np.zeros(len(mu), dtype=bool)
        # Cauchy tails close on their edges so slowly that the solver stops well short.
        share = 1e-2 if self.link.name == "cauchit" else 1e-5
        for edge in self.edges:
            near |= (pull == edge.side) & (np.abs(mu - edge.mean) <= share * (abs(typical - edge.mean) or 1.0))
        return [(pull * near, None)]

    def starting_mean(self, response: Response) -> Floats:
        """A mean for each row that is near its response. It may lie outside the link's range."""
        return response.y

    # The terms that the solver sums.

    def terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        """The row terms, weighted. The loss is nan or inf for a row whose mean is impossible."""
        terms = self.unit_terms(response, self._inside(response.y, eta), curvature)
        if (mass := response.mass) is None:
            return terms
        return RowTerms(terms.loss * mass, terms.score * mass, None if terms.weight is None else terms.weight * mass)

    def weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        """The derivative in eta of the `weight` of `terms`."""
        return weighted(self.unit_weight_slope(response, self._inside(response.y, eta), curvature), response.mass)

    def _inside(self, y: Floats, eta: Floats) -> Floats:
        for edge in self.constraints:
            inner = edge.eta - edge.side * max(_INSIDE, abs(edge.eta) * 2.3e-16)
            beyond = eta > inner if edge.side > 0 else eta < inner
            if beyond.any():
                eta = np.where(beyond, np.where(self.reaches(y, edge), inner, np.nan), eta)
        return eta

    def mean_derivatives(self, y: Floats, mu: Floats) -> MeanDerivatives:
        """mu^k times the k-th derivative in mu of half the unit deviance, for k = 1, 2, 3."""
        raise NotImplementedError

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        mu = self.link.inverse(eta)
        slope = self.link.relative_derivative(eta)
        first, second, _ = self.mean_derivatives(response.y, mu)
        weight = None
        if curvature == "expected":
            weight = slope * slope * self.mean_derivatives(mu, mu)[1]
        elif curvature == "observed":
            weight = slope * (second * slope + first * self.link.curvatures(eta)[0])
        loss = 0.5 * self.unit_deviance(response.y, mu)
        return RowTerms(loss, np.asarray(-slope * first), None if weight is None else filled(weight, loss))

    def unit_weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        mu = self.link.inverse(eta)
        slope, curvatures = self.link.relative_derivative(eta), self.link.curvatures(eta)
        if curvature == "observed":
            return filled(third_derivative(self.mean_derivatives(response.y, mu), slope, curvatures), eta)
        # For an exponential family the third derivative at y = mu is -2 V' / V^2.
        _, second, third = self.mean_derivatives(mu, mu)
        return filled(slope * slope * (0.5 * third * slope + 2 * second * curvatures[0]), eta)

    def natural_parameter(self, eta: Floats) -> Floats:
        """The canonical parameter of an exponential family: the integral of 1 / V(mu)."""
        raise NotImplementedError

    # The likelihood with its constants.

    def likelihood_dispersion(self, deviance: float, n_observations: float, mass: float) -> float:
        """The dispersion at which R evaluates the log-likelihood."""
        return deviance / mass if self.estimates_dispersion else 1.0

    def row_log_likelihood(self, response: Response, mu: Floats, dispersion: float) -> Floats:
        """Each row's share of the log-likelihood that R reports."""
        return weighted(self.log_likelihood(response.y, mu, dispersion), response.mass)

    # The distribution.

    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        """The log of the density or probability of each y."""
        raise self._no_distribution()

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        raise self._no_distribution()

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        raise self._no_distribution()

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        """One draw for each entry of `mu`."""
        raise self._no_distribution()

    def simulate(self, rng: np.random.Generator, response: Response, mu: Floats, dispersion: Numbers) -> Floats:
        """A new `response.y` for each entry of `mu`, with the variance that the row's weight gives it."""
        precision = response.precision
        return self.sample(rng, mu, dispersion if precision is None else dispersion / precision)

    def _no_distribution(self) -> MethodError:
        return MethodError(f"The {self.name} family gives a mean and a variance but no distribution.")


@lru_cache(maxsize=64)
def _edges(link: Link, valid_range: tuple[float, float]) -> tuple[Edge, Edge]:
    means = valid_range if link.increasing else valid_range[::-1]
    ends = (-math.inf, math.inf) if valid_range[0] == -math.inf else link(means).tolist()
    return Edge(-1, ends[0], means[0]), Edge(1, ends[1], means[1])
