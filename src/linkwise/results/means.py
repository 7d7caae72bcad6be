"""The means that are no function of one linear predictor alone: over all groups, or with a zero part."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.design.chunk import Membership
from linkwise.errors import MethodError
from linkwise.families.base import Family
from linkwise.results.estimands import EXPONENTIAL, Estimands, Scale
from linkwise.results.random_effects import RandomEffects

_STRIP_CELLS = 2**18
_POINTS = 32


class PopulationMeans(Estimands):
    """The link of the mean over all groups (Zeger, Liang & Albert 1988)."""

    def __init__(self, random: RandomEffects, fixed: Estimands, membership: Membership) -> None:
        if not (link := fixed.scale.link).increasing:
            raise MethodError(
                f"Under the {link} link the mean over normal random effects does not exist. "
                'Use group="typical", or fit with link="log".'
            )
        super().__init__(fixed.size, fixed.scale, fixed.estimable)
        self._random, self._fixed, self._membership = random, fixed, membership

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        eta, jacobian = self._fixed.at(params)
        values, in_eta, in_variance = self._averaged(eta, self._random.variances(params, self._membership))
        spread = self._random.variance_jacobian(params, self._membership)
        return values, jacobian * in_eta[:, None] + spread * in_variance[:, None]

    def take(self, which: Ints) -> Estimands:
        return PopulationMeans(self._random, self._fixed.take(which), self._membership.take(which))

    def _averaged(self, eta: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        """With its derivatives. The trapezoid rule converges geometrically here (Trefethen & Weideman 2014)."""
        link = self.scale.link
        if link.name == "log":
            return eta + variances / 2, np.ones_like(eta), np.full_like(eta, 0.5)
        widest = min(math.sqrt(variances.max(initial=0.0)), 100.0)
        reach = 8 + min(widest, 6)
        nodes = np.linspace(-1, 1, 2 * math.ceil(reach * max(widest, 0.6) / 0.35) + 1) * reach
        weights = np.exp(-nodes * nodes / 2)
        weights /= weights.sum()
        sums = np.empty((3, len(eta)))
        for start in range(0, len(eta), strip := _STRIP_CELLS // len(nodes)):
            at = slice(start, start + strip)
            spread = eta[at] + nodes[:, None] * np.sqrt(variances[at])
            slopes = link.derivative(spread)
            sums[:, at] = [
                weights @ part for part in (link.inverse(spread), slopes, slopes * link.curvatures(spread)[0] / 2)
            ]
        # A mean that rounds to the end of its range stays just inside.
        values = link.forward(np.clip(sums[0], 1e-300, np.nextafter(link.mean_range[1], 0)))
        return values, sums[1] / link.derivative(values), sums[2] / link.derivative(values)


class OverallMeans(Estimands):
    """The log of the mean of a count that has a zero part, from each of its linear predictors."""

    def __init__(self, family: Family, parts: Sequence[Estimands], scale: Scale) -> None:
        known = [part.estimable for part in parts if part.estimable is not None]
        super().__init__(parts[0].size, scale, np.logical_and.reduce(known) if known else None)
        self._family, self._parts = family, parts

    def slopes(self, params: Floats) -> tuple[Floats, Floats]:
        """The values, and their derivatives in each linear predictor and each shape parameter."""
        return self._family_at(params).log_means(np.array([part.values(params) for part in self._parts]))

    def values(self, params: Floats) -> Floats:
        return self.slopes(params)[0]

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.slopes(params)
        return values, self._chained(params, slopes)

    def pullback(self, params: Floats, weights: Floats) -> Floats:
        slopes = self.slopes(params)[1] * weights
        gradient = np.sum([part.pullback(params, own) for part, own in zip(self._parts, slopes, strict=False)], axis=0)
        gradient[len(params) - len(self._family.shape) :] += slopes[len(self._parts) :].sum(axis=1)
        return np.asarray(gradient)

    def take(self, which: Ints) -> Estimands:
        return OverallMeans(self._family, [part.take(which) for part in self._parts], self.scale)

    def _family_at(self, params: Floats) -> Family:
        return self._family.with_shape(params[len(params) - len(self._family.shape) :])

    def _chained(self, params: Floats, slopes: Floats) -> Floats:
        jacobian = np.zeros((self.size, len(params)))
        for part, own in zip(self._parts, slopes, strict=False):
            jacobian += part.at(params)[1] * own[:, None]
        jacobian[:, len(params) - len(self._family.shape) :] += slopes[len(self._parts) :].T
        return jacobian


class PopulationHurdleMeans(OverallMeans):
    """A truncated count's mean is not its linear predictor's exponential, so it is averaged over groups by quadrature.

    `spreads` has the membership of each predictor that is still to be averaged.
    """

    def __init__(
        self, family: Family, parts: Sequence[Estimands], random: RandomEffects, spreads: Mapping[int, Membership]
    ) -> None:
        super().__init__(family, parts, EXPONENTIAL)
        self._random, self._spreads = random, spreads

    def values(self, params: Floats) -> Floats:
        return self.at(params)[0]

    def pullback(self, params: Floats, weights: Floats) -> Floats:
        return np.asarray(weights @ self.at(params)[1])

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        nodes, weights = special.roots_hermitenorm(_POINTS)
        grid = np.indices([_POINTS] * len(self._spreads)).reshape(len(self._spreads), -1)
        limits.CELLS.check(8 * grid.size * self.size)
        eta = np.tile([part.values(params) for part in self._parts], (grid.shape[1], 1, 1))
        deviations = [np.sqrt(self._random.variances(params, own)) for own in self._spreads.values()]
        for at, places, deviation in zip(self._spreads, grid, deviations, strict=True):
            eta[:, at] += nodes[places, None] * deviation
        logs, slopes = self._family_at(params).log_means(eta)
        logs += np.log(weights / weights.sum())[grid].sum(axis=0)[:, None]
        slopes *= special.softmax(logs, axis=0)
        jacobian = self._chained(params, slopes.sum(axis=1))
        for (at, own), places, deviation in zip(self._spreads.items(), grid, deviations, strict=True):
            in_variance = np.where(deviation > 0, nodes[places] @ slopes[at] / (2 * deviation), 0.0)
            jacobian += self._random.variance_jacobian(params, own) * in_variance[:, None]
        return special.logsumexp(logs, axis=0), jacobian

    def take(self, which: Ints) -> Estimands:
        spreads = {at: own.take(which) for at, own in self._spreads.items()}
        return PopulationHurdleMeans(self._family, [part.take(which) for part in self._parts], self._random, spreads)
