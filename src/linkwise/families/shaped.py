"""What the families with a parameter of their own share."""

import copy
import math
import numbers
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.errors import OptionError
from linkwise.families.base import Family, ShapeParameter
from linkwise.families.derivatives import ShapeTerms
from linkwise.families.links import Link
from linkwise.families.response import Response, product, weighted


class InEta(NamedTuple):
    """Minus the first derivative of a loss in eta, and the second."""

    score: Floats
    weight: Floats


class _Reciprocal(Link):
    """log(1 + 1 / value). An infinite value is at zero, and a small one is on the log scale."""

    name = "log1p_reciprocal"
    mean_range = (0.0, math.inf)
    increasing = False

    def forward(self, mu: Floats) -> Floats:
        return np.log1p(1 / mu)

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(1 / np.expm1(eta))

    def derivative(self, eta: Floats) -> Floats:
        value = self.inverse(eta)
        return -value * (1 + value)

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return -1 - 2 * self.inverse(eta), 1 - 6 * self.derivative(eta)


def reciprocal_parameter(name: str) -> ShapeParameter:
    """For a value from 1e-8 to infinity, where the family becomes a simpler one."""
    return ShapeParameter(name, _Reciprocal(), 0.0, math.log1p(1e8))


def from_reciprocal(terms: ShapeTerms, working: Numbers) -> ShapeTerms:
    """Turns derivatives in 1 / value into those in the working value."""
    slope = np.exp(working)
    gradient = terms.gradient * slope
    slopes = terms.score_slope * slope, terms.weight_slope * slope
    return ShapeTerms(*terms[:3], gradient, terms.hessian * (slope * slope) + gradient, *slopes)


class ShapedFamily(Family):
    """Its one parameter is fixed if it is given, and estimated if not. `working` is its value on the solver's scale.

    Unless the family estimates a dispersion, the parameter is what sets the variance, so a `dispersion` other than one
    rescales it, row by row.

    Unless the family estimates a dispersion, weights multiply each row's log-likelihood, as in MASS and glmmTMB.
    """

    parameter: ClassVar[ShapeParameter]
    initial: ClassVar[float]
    working: Numbers
    allowed: ClassVar[str] = "above zero"
    """The values that may be fixed, in words."""
    special_case: ClassVar[tuple[str, float] | None] = None
    """The name of the simpler family that this one becomes, and the working value at which it does."""

    def __init__(self, value: float | None, link: Link | str | None) -> None:
        super().__init__(link)
        self._fixed, self.estimated, self.working = value, value is None, self.initial
        if value is not None:
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not self._allows(float(value)):
                raise OptionError(
                    f"{self.parameter.name}={value!r} must be a number {self.allowed}. Leave it out to estimate it."
                )
            self.working = float(self.parameter.link(value))

    def _allows(self, value: float) -> bool:
        return value > 0 and math.isfinite(self.parameter.link(value))

    def __repr__(self) -> str:
        fixed = "" if self.estimated else f"{self.parameter.name}={self.reported:.15g}, "
        return f"{type(self).__name__}({fixed}link={self.link.name!r})"

    @property
    def reported(self) -> float:
        with np.errstate(all="ignore"):
            return float(self.parameter.link.inverse(np.asarray(self.working)) if self._fixed is None else self._fixed)

    @property
    def shape(self) -> tuple[float, ...]:
        return (float(self.working),) if self.estimated else ()

    @property
    def shape_parameters(self) -> tuple[ShapeParameter, ...]:
        return (self.parameter,) if self.estimated else ()

    def with_shape(self, values: Sequence[float] | Floats) -> Self:
        if not self.estimated:
            return self
        changed = copy.copy(self)
        changed.working = min(max(float(values[0]), self.parameter.low), self.parameter.high) + 0.0
        return changed

    def scaled(self, dispersion: Numbers) -> Self:
        if self.estimates_dispersion or (np.ndim(dispersion) == 0 and dispersion == 1):
            return self
        assert self.dispersion_power is not None
        changed, link = copy.copy(self), self.parameter.link
        changed.working = link.forward(link.inverse(np.asarray(self.working)) * dispersion**self.dispersion_power)
        return changed

    @property
    def value(self) -> Numbers:
        """The parameter as it is reported, for each row if it was `scaled`."""
        return self.parameter.link.inverse(np.asarray(self.working))

    def observation_variance(self, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return self.scaled(dispersion).variance(mu) * (dispersion if self.estimates_dispersion else 1.0)

    def nests(self, smaller: Family) -> int | None:
        if repr(smaller) == repr(self):
            return 0
        if isinstance(smaller, type(self)) and not smaller.estimated:
            at = float(smaller.working)
        elif self.special_case is not None and smaller.name == self.special_case[0]:
            at = self.special_case[1]
        else:
            return None
        if not self.estimated or smaller.link != self.link:
            return None
        return int(not self.parameter.low < at < self.parameter.high)

    def shape_terms(self, response: Response, eta: Floats, dispersion: Numbers = 1.0, order: int = 3) -> ShapeTerms:
        terms = self.scaled(dispersion).own_terms(response, self._inside(response.y, eta))
        if (weights := product(response.weights, response.frequency)) is not None:
            terms = ShapeTerms(*(part * weights for part in terms))
        loss, score, weight, gradient, hessian, score_slope, weight_slope = terms
        kept = slice(int(self.estimated))
        slopes = score_slope[None][kept], weight_slope[None][kept]
        return ShapeTerms(loss, score, weight, gradient[None][kept], hessian[None, None][kept, kept], *slopes)

    @abstractmethod
    def own_terms(self, response: Response, eta: Floats) -> ShapeTerms:
        """`shape_terms` before weights, and with no leading axes."""

    def in_eta(self, eta: Floats, slope: Numbers, first: Numbers, second: Numbers) -> InEta:
        """From the first two of `mean_derivatives`, or their derivatives in the shape. `slope` is d log(mu) / d eta."""
        return InEta(
            np.asarray(-slope * first), np.asarray(slope * (second * slope + first * self.link.curvatures(eta)[0]))
        )

    def row_log_likelihood(self, response: Response, mu: Floats, dispersion: float) -> Floats:
        return weighted(self.log_likelihood(response.y, mu), product(response.weights, response.frequency))


def summed(response: Response, *parts: Numbers) -> Floats:
    """The sum of each part over the rows, with the weights that multiply the log-likelihood."""
    weights = product(response.weights, response.frequency)
    return np.array([weighted(np.broadcast_to(part, response.y.shape), weights).sum() for part in parts])
