"""The standard deviations and correlations of the random effects, as estimands."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from linkwise.arrays import Floats, Ints, Numbers
from linkwise.design.random import RandomTerm
from linkwise.families.links import Link
from linkwise.fitted.estimands import EXPONENTIAL, Estimands, LinearEstimands, Scale
from linkwise.fitting.mixed.charts import Angular, Chart, Triangular
from linkwise.fitting.mixed.surface import Parameters


class _Fisher(Link):
    name = "atanh"
    mean_range = (-1.0, 1.0)

    def forward(self, mu: Floats) -> Floats:
        return np.asarray(np.arctanh(mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.tanh(eta)

    def derivative(self, eta: Floats) -> Floats:
        return np.asarray(1 / np.cosh(eta) ** 2)

    def bends(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return -2 * np.tanh(eta), 4 - 6 * self.derivative(eta)


class _Angle(Link):
    name = "arcsine"
    mean_range = (-1.0, 1.0)

    def forward(self, mu: Floats) -> Floats:
        return np.asarray(np.arcsin(mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.sin(eta)

    def derivative(self, eta: Floats) -> Floats:
        return np.cos(eta)

    def bends(self, eta: Floats) -> tuple[Numbers, Numbers]:
        return -np.tan(eta), -1.0


def coordinate(at: int, scale: Scale, size: float = 1.0) -> LinearEstimands:
    return LinearEstimands(size * np.eye(1, at + 1, at), scale=scale)


class Component(Estimands):
    """The log of one effect's standard deviation, or Fisher's z of the correlation of two."""

    def __init__(self, parameters: Parameters, place: int, term: RandomTerm, effects: tuple[int, ...]) -> None:
        super().__init__(1, EXPONENTIAL if len(effects) == 1 else Scale(_Fisher()))
        self._place, self._effects = place, effects
        self._chart, self._span = parameters.charts[place], parameters.spans[place]
        self._rows = term.to_reported[list(effects)]
        self.group, self.term = term.bar.name, ", ".join(term.names[at] for at in effects)
        self.kind = "sd" if len(effects) == 1 else "cor"
        self.name = f"{self.kind}({self.term} | {self.group})"
        self.key = frozenset(term.names[at] for at in effects), frozenset(self.group.split(":"))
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

    def as_coordinate(self, parameters: Parameters) -> tuple[list[Chart], Estimands]:
        """Charts in which this is one coordinate. In the usual ones it is not smooth where a variance is zero."""
        charts, start = list(parameters.charts), parameters.spans[self._place].start
        old = charts[self._place]
        rows = self._rows @ old.basis
        if not old.correlated:
            (at,) = self._effects
            charts[self._place] = Triangular(old.basis, False, walled=True, spared=at)
            return charts, coordinate(start + at, Scale(low=0.0), abs(rows[0, at]))
        sizes = np.linalg.norm(rows, axis=1, keepdims=True)
        others = np.linalg.qr(rows.T, mode="complete")[0].T[len(rows) :]
        basis = old.basis @ np.linalg.inv(np.vstack([rows / sizes, others]))
        if self.kind == "cor":
            charts[self._place] = Angular(basis, True)
            return charts, coordinate(start + 2, Scale(_Angle(), -math.pi / 2, math.pi / 2))
        charts[self._place] = Triangular(basis, True, walled=True, spared=0)
        return charts, coordinate(start, Scale(low=0.0), sizes[0, 0])


def components(parameters: Parameters, terms: list[RandomTerm]) -> Iterator[Component]:
    for place, term in enumerate(terms):
        pairs = combinations(range(term.width), 2) if term.bar.correlated else ()
        for effects in (*combinations(range(term.width), 1), *pairs):
            yield Component(parameters, place, term, effects)


def own_estimands(parameters: Parameters) -> dict[str, Estimands]:
    """The residual standard deviation or the dispersion, and the family's shape."""
    family, at, found = parameters.family, parameters.own.start, dict[str, Estimands]()
    if family.name == "gaussian":
        found["sd(residual)"] = coordinate(at, EXPONENTIAL)
    elif family.estimates_dispersion:
        found["dispersion"] = coordinate(at, EXPONENTIAL, 2.0)
    for place, (name, link, low, high) in enumerate(family.shape_parameters, at + len(found)):
        found[name] = coordinate(place, Scale(link, low, high))
    return found
