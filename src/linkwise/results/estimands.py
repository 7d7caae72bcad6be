"""Quantities that depend on a model's parameters. Every interval and test is a statement about some of these."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from linkwise.arrays import Bools, Floats, Ints, Numbers
from linkwise.families.base import Family
from linkwise.families.links import LINKS, Link
from linkwise.linalg.block import Block, quadratic_rows, sandwiched


@dataclass(frozen=True)
class Scale:
    """Maps the scale on which intervals are built, where values lie in [low, high], to that of the answer."""

    link: Link = LINKS["identity"]
    low: float = -math.inf
    high: float = math.inf

    @staticmethod
    def of_mean(family: Family) -> Scale:
        return Scale(family.link, family.edges[0].eta, family.edges[1].eta)

    def answer(self, values: Floats) -> Floats:
        return self.link.inverse(np.clip(values, self.low, self.high) + 0.0)

    def slope(self, values: Floats) -> Floats:
        return self.link.derivative(np.clip(values, self.low, self.high) + 0.0)

    def interval(self, values: Floats, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        if self.link.increasing:
            return self.answer(lows), self.answer(highs)
        # A decreasing link swaps the ends, and has a pole at zero that an end must not cross.
        negative = np.clip(values, self.low, self.high) < 0
        lower = np.where(negative & (highs >= 0), -np.inf, self.answer(highs))
        return lower, np.where(~negative & (lows <= 0), np.inf, self.answer(lows))


IDENTITY = Scale()
EXPONENTIAL = Scale(LINKS["log"])


class Estimands(ABC):
    """Several such quantities, on the scale on which their intervals are built."""

    is_linear = False
    has_own_variance = False
    """Whether they are uncertain even when the parameters are known, as a group's random effect is."""
    not_profilable: str | None = None
    """Why likelihood methods and the bootstrap do not apply, if they do not."""

    def __init__(self, size: int, scale: Scale = IDENTITY, estimable: Bools | None = None) -> None:
        self.size, self.scale, self.estimable = size, scale, estimable

    @abstractmethod
    def at(self, params: Floats) -> tuple[Floats, Floats]:
        """The values and their Jacobian."""

    def values(self, params: Floats) -> Floats:
        return self.at(params)[0]

    def values_many(self, stack: Floats) -> Floats:
        return np.array([self.values(params) for params in stack])

    def pullback(self, params: Floats, weights: Floats) -> Floats:
        """The gradient of weights @ values."""
        return np.asarray(weights @ self.at(params)[1])

    def variances(self, params: Floats, covariance: Floats) -> Floats:
        return quadratic_rows(self.at(params)[1], covariance)

    def covariance(self, params: Floats, covariance: Floats) -> Floats:
        jacobian = self.at(params)[1]
        return sandwiched(jacobian, covariance)

    def own_draws(self, rng: np.random.Generator, count: int) -> Numbers:
        """`count` rows of draws of any error in the values that does not come from the parameters."""
        return 0.0

    def take(self, which: Ints) -> Estimands:
        taken = SmoothEstimands(partial(_rows_of, self, which), len(which), self.scale, self._estimable_at(which))
        taken.not_profilable = self.not_profilable
        return taken

    def as_linear(self, size: int) -> LinearEstimands:
        """The quicker form of estimands that the caller knows to be linear in the `size` parameters."""
        shifts, rows = self.at(np.zeros(size))
        linear = LinearEstimands(rows, shifts, self.scale, self.estimable)
        linear.not_profilable = self.not_profilable
        return linear

    def _estimable_at(self, which: Ints) -> Bools | None:
        return None if self.estimable is None else self.estimable[which]


class LinearEstimands(Estimands):
    """rows @ params + shift. The rows may be narrower than the parameters: the last ones then play no part."""

    is_linear = True

    def __init__(
        self, rows: Block | Floats, shift: Floats | None = None, scale: Scale = IDENTITY, estimable: Bools | None = None
    ) -> None:
        self.rows, self.shift = rows if isinstance(rows, Block) else Block(rows), shift
        super().__init__(self.rows.n_rows, scale, estimable)

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        return self.values(params), _padded(self.rows.expanded(), len(params))

    def values(self, params: Floats) -> Floats:
        values = self.rows.times(params[..., : self.rows.n_columns])
        return values if self.shift is None else values + self.shift

    def values_many(self, stack: Floats) -> Floats:
        return self.values(stack)

    def pullback(self, params: Floats, weights: Floats) -> Floats:
        return _padded(self.rows.transposed_times(weights), len(params))

    def variances(self, params: Floats, covariance: Floats) -> Floats:
        part = covariance[: self.rows.n_columns, : self.rows.n_columns]
        return self.rows.row_quadratic(part) if self.rows.slots else quadratic_rows(self.rows.dense, part)

    def take(self, which: Ints) -> Estimands:
        shift = None if self.shift is None else self.shift[which]
        taken = LinearEstimands(self.rows.take(which), shift, self.scale, self._estimable_at(which))
        taken.not_profilable = self.not_profilable
        return taken


class SmoothEstimands(Estimands):
    """`function(params)` gives the values and their Jacobian."""

    def __init__(
        self,
        function: Callable[[Floats], tuple[Floats, Floats]],
        size: int,
        scale: Scale = IDENTITY,
        estimable: Bools | None = None,
    ) -> None:
        super().__init__(size, scale, estimable)
        self.function = function

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        return self.function(params)


class WithEffects(Estimands):
    """Estimands that hold random effects: beside the error from the parameters, each has `loadings` @ `effects`."""

    has_own_variance = True

    def __init__(self, inner: Estimands, effects: Estimands, loadings: Any) -> None:
        """The loadings are a sparse matrix."""
        super().__init__(inner.size, inner.scale, inner.estimable)
        self.inner, self.effects, self.loadings = inner, effects, loadings
        self.not_profilable = effects.not_profilable

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        return self.inner.at(params)

    def take(self, which: Ints) -> Estimands:
        return WithEffects(self.inner.take(which), self.effects, self.loadings[which])

    def _own(self, params: Floats) -> Floats:
        """The loadings times the effects' covariance."""
        return np.asarray(self.loadings @ self.effects.covariance(params, np.zeros((len(params), len(params)))))

    def variances(self, params: Floats, covariance: Floats) -> Floats:
        own = self.loadings.multiply(self._own(params)).sum(axis=1)
        return np.asarray(self.inner.variances(params, covariance) + own)

    def covariance(self, params: Floats, covariance: Floats) -> Floats:
        return np.asarray(self.inner.covariance(params, covariance) + self.loadings @ self._own(params).T)

    def own_draws(self, rng: np.random.Generator, count: int) -> Numbers:
        return np.asarray(self.effects.own_draws(rng, count) @ self.loadings.T)


def _rows_of(estimands: Estimands, which: Ints, params: Floats) -> tuple[Floats, Floats]:
    values, jacobian = estimands.at(params)
    return values[which], jacobian[which]


def _padded(array: Floats, width: int) -> Floats:
    missing = width - array.shape[-1]
    return np.concatenate([array, np.zeros((*array.shape[:-1], missing))], axis=-1) if missing else array
