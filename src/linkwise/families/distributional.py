"""A family with more linear predictors than the mean's: one for its zeros, one for its dispersion, or both.

It offers the solvers what any family does, with an axis for the predictors just before that of the rows.
"""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers
from linkwise.errors import MethodError, OptionError
from linkwise.families.base import Curvature, Edge, Family, Receding, RowParameters, ShapeParameter
from linkwise.families.chain_rule import Partials, gathered, keys
from linkwise.families.derivatives import RowTerms, ShapeTerms
from linkwise.families.response import Response, weighted
from linkwise.families.zeros import LEAST_ETA, inflated, log_positive, truncated

_COUNTS = ("poisson", "negative_binomial", "generalized_poisson")
# A mean or a probability this near its end, on the scale of the linear predictor, may be on its way there.
_NEAR = math.log(1e-5)
_WIDEST_SHAPE = 60.0
_STEP = 1e-4


class Distributional(Family):
    """`base` is the family of the responses. With a dispersion predictor, its own shape rests at one."""

    def __init__(self, base: Family, *, zero: bool = False, hurdle: bool = False, dispersion: bool = False) -> None:
        super().__init__(base.link)
        if zero:
            _check_zero_part(base)
        self._base, self.hurdle = _at_unit_shape(base) if dispersion else base, hurdle
        self.has_zero, self.has_dispersion = zero, dispersion
        self.predictors = ("mean", *["zero"] * zero, *["dispersion"] * dispersion)
        self.name, self.mean_range, self.canonical_link = base.name, base.mean_range, base.canonical_link
        self.discrete, self.has_trials, self.support = base.discrete, base.has_trials, base.support
        self._replaces_shape = dispersion and not base.estimates_dispersion

    def __repr__(self) -> str:
        return f"Distributional({self.base!r}, {self.predictors}, hurdle={self.hurdle})"

    @property
    def base(self) -> Family:
        return self._base

    def row_parameters(self, eta: Floats, dispersion: float) -> RowParameters:
        zero = special.expit(eta[..., 1, :]) if self.has_zero else 0.0
        return RowParameters(eta[..., 0, :], self.dispersion_at(eta[..., -1, :]) if self.has_dispersion else 1.0, zero)

    def _no_distribution(self) -> MethodError:
        return MethodError("With dispersion=, each row has its own distribution. Use predict_distribution().")

    def variance(self, mu: Floats) -> Floats:
        return self.base.variance(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return self.base.unit_deviance(y, mu)

    def in_support(self, y: Floats) -> Bools:
        return self.base.in_support(y)

    def reaches(self, y: Floats, edge: Edge) -> Bools:
        return self.base.reaches(y, edge)

    @property
    def shape(self) -> tuple[float, ...]:
        return () if self._replaces_shape else self.base.shape

    @property
    def shape_parameters(self) -> tuple[ShapeParameter, ...]:
        return () if self._replaces_shape else self.base.shape_parameters

    def with_shape(self, values: Sequence[float] | Floats) -> Self:
        if not self.shape:
            return self
        changed = copy.copy(self)
        changed._base = self.base.with_shape(values)
        return changed

    def dispersion_at(self, eta: Floats) -> Floats:
        """From the dispersion's linear predictor."""
        assert self.base.dispersion_power is not None
        reach = _WIDEST_SHAPE if self._replaces_shape else 300.0
        return np.exp(self.base.dispersion_power * np.clip(eta, -reach, reach))

    @property
    def unbounded(self) -> tuple[bool, ...]:
        has_limit = self._replaces_shape and math.isfinite(self.base.shape_parameters[0].low)
        return (*[True] * self.has_zero, *[has_limit] * self.has_dispersion)

    # What the solvers sum.

    def terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        """The "expected" curvature is only a positive substitute: the sizes of the diagonal of the observed one."""
        found, axis = self._partials(response, eta, 1 if curvature is None else 2, False), range(len(self.predictors))
        if curvature == "expected":
            found = {key: part for key, part in found.items() if len(key) < 2} | self._steady(response, eta, found)
        weight = None if curvature is None else gathered(found, axis, axis)
        return RowTerms(found[()], gathered(found, axis, sign=-1.0), weight)

    def weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        axis = range(len(self.predictors))
        return gathered(self._partials(response, eta, 3, False), axis, axis, axis)

    def shape_terms(self, response: Response, eta: Floats, dispersion: Numbers = 1.0, order: int = 3) -> ShapeTerms:
        found, axis = self._partials(response, eta, order, True), range(len(self.predictors))
        shapes, empty = range(len(axis), len(axis) + len(self.shape)), np.zeros(0)
        return ShapeTerms(
            found[()],
            gathered(found, axis, sign=-1.0),
            gathered(found, axis, axis) if order > 1 else empty,
            gathered(found, shapes, n_leading=1),
            gathered(found, shapes, shapes, n_leading=2) if order > 1 else empty,
            gathered(found, shapes, axis, n_leading=1, sign=-1.0) if order > 1 else empty,
            gathered(found, shapes, axis, axis, n_leading=1) if order > 2 else empty,
        )

    def log_means(self, eta: Floats) -> tuple[Floats, Floats]:
        count, odds = len(self.predictors), eta[..., 1, :]
        found: Partials = {(): eta[..., 0, :], (0,): np.ones(1)}
        if self.hurdle:
            eta, wanted = eta.copy(), keys(count + len(self.shape), 1, count)
            least = np.maximum(eta[..., 0, :], LEAST_ETA)
            eta[..., 0, :] = np.minimum(least, -LEAST_ETA)
            positive = log_positive(self._count(Response(np.zeros(1)), eta, 1, True), wanted)
            found = {key: -part for key, part in positive.items()} | {(): least - positive[()], (0,): 1 - positive[0,]}
        found[()], found[1,] = found[()] + special.log_expit(-odds), -special.expit(odds)
        return found[()], gathered(found, range(count + len(self.shape)), n_leading=1)

    def _partials(self, response: Response, eta: Floats, order: int, with_shape: bool) -> Partials:
        """Without the shape, the loss may leave out a part that depends on the response and the shape alone."""
        if not self.has_zero:
            return self._count(response, eta, order, with_shape)
        count, is_zero, eta = len(self.predictors), response.y == 0, eta.copy()
        wanted = keys(count + len(self.shape) * with_shape, order, count)
        bare = response if response.mass is None else Response(response.y)
        if self.hurdle:
            is_idle = is_zero.reshape(-1, eta.shape[-1]).all(axis=0)
            eta[..., 0, :] = np.maximum(np.where(is_idle, 0.0, eta[..., 0, :]), LEAST_ETA)
            parts = (self._count(seen, eta, order, with_shape) for seen in (bare, Response(np.zeros(1))))
            found = truncated(next(parts), next(parts), is_zero, eta[..., 1, :], wanted)
        else:
            eta[..., 0, :] = np.minimum(eta[..., 0, :], 200.0)
            found = inflated(self._count(bare, eta, order, with_shape), is_zero, eta[..., 1, :], wanted)
        return {key: weighted(part, response.mass) for key, part in found.items()}

    def _count(self, response: Response, eta: Floats, order: int, with_shape: bool) -> Partials:
        """Of the base family's loss."""
        mean, last = eta[..., 0, :], len(self.predictors) - 1
        if not self.has_dispersion:
            if with_shape:
                found = _partials_of(self.base.shape_terms(response, mean), [last + 1] * len(self.shape))
            else:
                loss, score, weight = self.base.terms(response, mean, "observed" if order > 1 else None)
                found = {(): loss, (0,): -score} | ({} if weight is None else {(0, 0): weight})
            return found | ({(0, 0, 0): self.base.weight_slope(response, mean, "observed")} if order > 2 else {})
        found = self._with_dispersion(response, mean, eta[..., last, :])
        if order > 2:
            dispersion = self.dispersion_at(eta[..., last, :])
            slope = self.base.scaled(dispersion).weight_slope(response, mean, "observed")
            found[0, 0, 0] = slope if self._replaces_shape else slope / dispersion
            # The families' formulas stop at the first derivative of the weight in the dispersion.
            above, below = (self._with_dispersion(response, mean, eta[..., last, :] + h) for h in (_STEP, -_STEP))
            for key in above:
                if len(key) == 2 and (longer := tuple(sorted((*key, last)))) not in found:
                    found[longer] = (above[key] - below[key]) / (2 * _STEP)
        return found

    def _with_dispersion(self, response: Response, mean: Floats, eta: Floats) -> Partials:
        base, last, dispersion = self.base, len(self.predictors) - 1, self.dispersion_at(eta)
        found = _partials_of(base.shape_terms(response, mean, dispersion), [last + 1] * len(self.shape) + [last])
        # From the family's own scale to that of the linear predictor.
        assert base.dispersion_power is not None
        first: Numbers = base.dispersion_power
        bend: Numbers = 0.0
        if self._replaces_shape:
            link, value = base.shape_parameters[0].link, dispersion**base.dispersion_power
            first = value / link.derivative(working := link.forward(value))
            bend = (first - first * first * link.curvatures(working)[0]) * found[last,]
        found = {key: part * first ** key.count(last) if last in key else part for key, part in found.items()}
        return found | {(last, last): found[last, last] + bend}

    def _steady(self, response: Response, eta: Floats, found: Partials) -> Partials:
        steady: Partials = {(at, at): np.abs(found[at, at]) for at in range(len(self.predictors))}
        if self.has_zero:
            odds = eta[..., 1, :]
            steady[1, 1] = weighted(special.expit(odds) * special.expit(-odds), response.mass)
        return steady

    def receding(self, response: Response, eta: Floats, typical: float) -> Receding:
        y, every = response.y, np.ones(len(response.y), dtype=bool)
        if not self.has_zero:
            found = self.base.receding(response, eta[0], typical)
            counted = found[0][0] == 0
        else:
            never, sure, rare = eta[0] < _NEAR, eta[1] > -_NEAR, eta[1] < _NEAR
            if self.hurdle:
                # As its mean falls a truncated count becomes a sure one, or a generalized Poisson a Borel variable.
                falls, counted = never & ((y == 1) | (self.name == "generalized_poisson")), y > 0
                found = [(-1 * falls, counted), (1 * (sure & (y == 0)) - (rare & (y > 0)), every)]
            else:
                falls, counted = never & (y == 0), (y > 0) | never | ~sure
                found = [(-1 * falls, counted), (1 * (sure & (y == 0)) - rare, (y > 0) | sure | ~never)]
            counted = counted & ~falls
        if self.has_dispersion:
            found.append((1 * ((eta[-1] > -_NEAR) & self.unbounded[-1]), counted))
        return found


def _partials_of(terms: ShapeTerms, shapes: Sequence[int]) -> Partials:
    """`shapes` are the variables that the leading axes stand for."""
    found: Partials = {(): terms.loss, (0,): -terms.score, (0, 0): terms.weight}
    for at, shape in enumerate(shapes):
        found |= {
            (shape,): terms.gradient[at],
            (0, shape): -terms.score_slope[at],
            (0, 0, shape): terms.weight_slope[at],
        }
        found |= {(min(shape, other), max(shape, other)): terms.hessian[at, to] for to, other in enumerate(shapes)}
    return found


def _check_zero_part(family: Family) -> None:
    if family.name not in _COUNTS:
        raise OptionError(
            f"zero= is for counts with a likelihood, not the {family.name} family. Use one of: {', '.join(_COUNTS)}."
        )
    if family.link.name != "log":
        raise OptionError(f"zero= needs the log link for the counts, not the {family.link} link. Leave link= out.")


def _at_unit_shape(family: Family) -> Family:
    if family.dispersion_power is None:
        wider = "beta_binomial" if family.has_trials else "negative_binomial"
        lacks = "no dispersion to model" if family.has_likelihood else "no likelihood to estimate it by"
        raise OptionError(f'dispersion= does not apply: the {family.name} family has {lacks}. Use family="{wider}".')
    if family.estimates_dispersion:
        return family
    if not family.shape:
        raise OptionError(f"dispersion= models the parameter that {family!r} fixes. Leave one of them out.")
    return family.with_shape(family.shape_parameters[0].link([1.0]))
