"""The standard deviations and correlations of the random effects, as estimands."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from linkwise.arrays import Floats, Ints, Numbers
from linkwise.design.random import RandomTerm
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.mixed.parameterisations import Angular, Parameterisation, Triangular
from linkwise.families.base import Family
from linkwise.families.links import Link
from linkwise.results.estimands import EXPONENTIAL, Estimands, LinearEstimands, Scale


class _Fisher(Link):
    name = "atanh"
    mean_range = (-1.0, 1.0)

    def forward(self, mu: Floats) -> Floats:
        return np.asarray(np.arctanh(mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.tanh(eta)

    def derivative(self, eta: Floats) -> Floats:
        return np.asarray(1 / np.cosh(eta) ** 2)

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return -2 * np.tanh(eta), 4 - 6 * self.derivative(eta)


class Angle(Link):
    name = "arcsine"
    mean_range = (-1.0, 1.0)

    def forward(self, mu: Floats) -> Floats:
        return np.asarray(np.arcsin(mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.sin(eta)

    def derivative(self, eta: Floats) -> Floats:
        return np.cos(eta)

    def curvatures(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return -np.tan(eta), -1.0


class Coordinate(LinearEstimands):
    """`unit` times one parameter."""

    def __init__(self, place: int, scale: Scale, unit: float = 1.0) -> None:
        super().__init__(unit * np.eye(1, place + 1, place), scale=scale)
        self.place, self.unit = place, unit


class Component(Estimands):
    """The log of one effect's standard deviation, or Fisher's z of the correlation of two."""

    def __init__(self, parameters: Parameters, place: int, term: RandomTerm, effects: tuple[int, ...]) -> None:
        super().__init__(1, EXPONENTIAL if len(effects) == 1 else Scale(_Fisher()))
        self.place, self._effects = place, effects
        self._chart, self._span = parameters.parameterisations[place], parameters.spans[place]
        self._rows = term.to_reported[list(effects)]
        self.kind, self.name = "sd" if len(effects) == 1 else "cor", term.component(*effects)
        self.key = frozenset(term.names[at] for at in effects), frozenset(term.groups), term.predictor
        """The same in any model that has this component."""

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        theta = params[self._span]
        rows, slopes = self._rows @ self._chart.exact_root(theta), self._rows @ self._chart.root(theta)[1]
        sizes, jacobian = np.linalg.norm(rows, axis=1), np.zeros((1, len(params)))
        if not sizes.all():
            return np.array([-math.inf if self.kind == "sd" else math.nan]), jacobian
        units, slopes = rows / sizes[:, None], slopes / sizes[:, None]
        growth = (slopes * units).sum(axis=2)
        if self.kind == "sd":
            jacobian[0, self._span] = growth[:, 0]
            return np.log(sizes), jacobian
        # These lengths keep their precision when the correlation is near one.
        together, apart = np.linalg.norm([units[0] + units[1], units[0] - units[1]], axis=1)
        if min(together, apart) < 1e-14:
            return np.array([math.copysign(math.inf, together - apart)]), jacobian
        change = (slopes * units[::-1]).sum(axis=(1, 2)) - (units[0] @ units[1]) * growth.sum(axis=1)
        jacobian[0, self._span] = change / (together * apart / 2) ** 2
        return np.array([math.log(together / apart)]), jacobian

    def take(self, which: Ints) -> Estimands:
        return self if len(which) == 1 else super().take(which)

    def as_coordinate(self, parameters: Parameters) -> tuple[list[Parameterisation], Coordinate]:
        """Those in which this is one coordinate. In the usual ones it is not smooth where a variance is zero."""
        parameterisations, start = list(parameters.parameterisations), parameters.spans[self.place].start
        old = parameterisations[self.place]
        rows = self._rows @ old.basis
        if not old.correlated:
            (at,) = self._effects
            parameterisations[self.place] = Triangular(old.basis, False, bounded=True, spared=at)
            return parameterisations, Coordinate(start + at, Scale(low=0.0), abs(rows[0, at]))
        sizes = np.linalg.norm(rows, axis=1, keepdims=True)
        others = np.linalg.qr(rows.T, mode="complete")[0].T[len(rows) :]
        basis = old.basis @ np.linalg.inv(np.vstack([rows / sizes, others]))
        if self.kind == "cor":
            parameterisations[self.place] = Angular(basis, True)
            return parameterisations, Coordinate(start + 2, Scale(Angle(), -math.pi / 2, math.pi / 2))
        parameterisations[self.place] = Triangular(basis, True, bounded=True, spared=0)
        return parameterisations, Coordinate(start, Scale(low=0.0), sizes[0, 0])


def components(parameters: Parameters, terms: Sequence[RandomTerm]) -> Iterator[Component]:
    for place, term in enumerate(terms):
        pairs = combinations(range(term.width), 2) if term.correlated else ()
        for effects in (*combinations(range(term.width), 1), *pairs):
            yield Component(parameters, place, term, effects)


def own_estimands(family: Family, first: int, *, with_dispersion: bool) -> dict[str, Estimands]:
    """The residual standard deviation or the dispersion, and the family's shape, which starts at `first`."""
    found: dict[str, Estimands] = {}
    if with_dispersion and family.estimates_dispersion:
        name, unit = ("sd(residual)", 0.5) if family.is_gaussian else ("dispersion", 1.0)
        found[name] = Coordinate(first + len(family.shape), EXPONENTIAL, unit)
    for place, (name, link, low, high) in enumerate(family.shape_parameters, first):
        found[name] = Coordinate(place, Scale(link, low, high))
    return found
