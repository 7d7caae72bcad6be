"""Weighted sums of predictions and of their slopes, as estimands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from linkwise.arrays import Bools, Floats, Ints
from linkwise.results.estimands import IDENTITY, Estimands, Scale, WithEffects
from linkwise.results.random_effects import GroupEstimands

type Gradient = list[tuple[Estimands, Floats]]
"""The derivative of a sum in the value of each of some predictions."""


class Mean(NamedTuple):
    """A mean on the scale of the link. Each part of the rows is averaged, and `signs` add up the parts."""

    rows: Estimands
    weights: Floats
    parts: Ints
    signs: Floats
    of_answers: bool
    """Whether the rows are averaged on the scale of the answer."""
    held: Bools | bool = False
    """Rows that stay at the end of their range, whatever the parameters."""

    @property
    def is_linear(self) -> bool:
        return self.rows.is_linear and (not self.of_answers or self.rows.scale.link.name == "identity")

    def values(self, params: Floats, fitted: Floats) -> Floats:
        values = self.rows.values(params)
        return np.where(self.held, self.rows.values(fitted), values) if np.any(self.held) else values

    def at(self, params: Floats, fitted: Floats) -> tuple[float, Gradient]:
        values, scale = self.values(params, fitted), self.rows.scale
        if not self.of_answers:
            weights = self.weights * self.signs[self.parts]
            return float(weights @ values), [(self.rows, weights)]
        means, top = np.bincount(self.parts, self.weights * scale.answer(values)), scale.link.mean_range[1]
        # Probabilities of one must average to exactly one.
        links = scale.link.forward(np.where(means > top - 1e-14, top, means))
        slopes = self.weights * scale.slope(values) * (self.signs / scale.link.derivative(links))[self.parts]
        return float(self.signs @ links), [(self.rows, np.where(self.held, 0.0, slopes))]


class Slope(NamedTuple):
    """The derivative of a mean of one linear predictor. `tangent` is that of the predictor, times `step`."""

    mean: Mean
    tangent: Estimands
    step: float

    @property
    def is_linear(self) -> bool:
        return self.mean.rows.is_linear and self.mean.rows.scale.link.name == "identity"

    def at(self, params: Floats, fitted: Floats) -> tuple[float, Gradient]:
        mean, scale = self.mean, self.mean.rows.scale
        weights = mean.weights * mean.signs[mean.parts]
        eta, change = mean.values(params, fitted), self.tangent.values(params) / self.step
        if not mean.of_answers:
            eta, change = np.atleast_1d(weights @ eta), np.atleast_1d(weights @ change)
        slopes = np.where(mean.held, 0.0, weights * scale.slope(eta))
        bent = np.where(slopes == 0, 0.0, slopes * scale.link.curvatures(eta)[0] * change)
        return float((slopes * change).sum()), [(mean.rows, bent), (self.tangent, slopes / self.step)]


class Secant(NamedTuple):
    """The same for a smooth function of several predictors, which have moved by `step` along their exact tangents."""

    above: Mean
    below: Mean
    step: float

    @property
    def is_linear(self) -> bool:
        return False

    def at(self, params: Floats, fitted: Floats) -> tuple[float, Gradient]:
        total, gradient, scale = 0.0, [], self.above.rows.scale
        for mean, share in ((self.above, 0.5 / self.step), (self.below, -0.5 / self.step)):
            value, ((rows, slopes),) = mean.at(params, fitted)
            total += share * scale.answer(np.array([value]))[0]
            gradient.append((rows, share * np.nan_to_num(scale.slope(np.array([value])) * slopes)))
        return total, gradient


class _Sums(Estimands):
    def __init__(self, sums: Sequence[Mean | Slope | Secant], fitted: Floats, scale: Scale, estimable: Bools) -> None:
        super().__init__(len(sums), scale, estimable)
        self._sums, self._fitted = sums, fitted

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        found = [one.at(params, self._fitted) for one in self._sums]
        rows = [sum(rows.pullback(params, slopes) for rows, slopes in gradient) for _, gradient in found]
        return np.array([value for value, _ in found]), np.array(rows).reshape(self.size, len(params))

    def take(self, which: Ints) -> Estimands:
        assert self.estimable is not None
        taken = _Sums([self._sums[at] for at in which], self._fitted, self.scale, self.estimable[which])
        taken.not_profilable = self.not_profilable
        return taken


def summed(sums: Sequence[Mean | Slope | Secant], fitted: Floats) -> Estimands:
    """`fitted` are the estimates of the parameters."""
    gradients = [one.at(fitted, fitted)[1] for one in sums]
    estimable = [all(rows.estimable is None or rows.estimable.all() for rows, _ in each) for each in gradients]
    first = gradients[0][0][0]
    found: Estimands = _Sums(sums, fitted, first.scale if isinstance(sums[0], Mean) else IDENTITY, np.array(estimable))
    found.not_profilable = first.not_profilable
    if all(one.is_linear for one in sums):
        return found.as_linear(len(fitted))
    if not first.has_own_variance:
        return found
    return WithEffects(found, GroupEstimands.pooled(gradients), sparse.eye_array(len(sums), format="csr"))
