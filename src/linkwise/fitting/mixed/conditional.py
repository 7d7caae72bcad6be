"""The distribution of the response given the random effects.

Its own parameters are the log of the dispersion's square root, if the family has one, and then the family's shape.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from linkwise.arrays import Floats
from linkwise.families.base import Curvature, Family
from linkwise.families.response import Response, weighted
from linkwise.families.shaped import ShapedFamily


class Terms(NamedTuple):
    """A family's row terms over the dispersion. `weight` is empty unless it was asked for."""

    loss: Floats
    score: Floats
    weight: Floats


class OwnTerms(NamedTuple):
    """The derivatives of `Terms` in each own parameter, and a part of the loss that they leave out."""

    loss: Floats
    score: Floats
    weight: Floats
    offset: float
    offset_slopes: Floats


@dataclass(frozen=True, eq=False)
class Conditional:
    family: Family
    dispersion: float = 1.0

    @staticmethod
    def at(family: Family, own: Floats) -> Conditional:
        if family.estimates_dispersion:
            return Conditional(family.with_shape(own[1:]), float(np.exp(2 * own[0])))
        return Conditional(family.with_shape(own))

    @staticmethod
    def bounds(family: Family) -> tuple[Floats, Floats]:
        ends = [(-math.inf, math.inf)] * family.estimates_dispersion + [
            (p.low, p.high) for p in family.shape_parameters
        ]
        lower, upper = np.array(ends).reshape(-1, 2).T
        return lower, upper

    @property
    def own(self) -> Floats:
        return np.array([0.5 * math.log(self.dispersion)] * self.has_dispersion + list(self.family.shape))

    @property
    def has_dispersion(self) -> bool:
        return self.family.estimates_dispersion

    @property
    def is_normal(self) -> bool:
        """Whether the loss is quadratic in the linear predictor."""
        return self.family.name == "gaussian" and self.family.canonical

    @property
    def _is_shaped(self) -> bool:
        return isinstance(self.family, ShapedFamily) and (self.has_dispersion or bool(self.family.shape))

    def terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> Terms:
        for wall in self.family.walls:
            eta = np.where(wall.side * (eta - wall.eta) < 0, eta, np.nan)
        loss, score, weight = self.family.terms(response, eta, curvature)
        terms = Terms(loss, score, np.zeros(0) if weight is None else weight)
        return Terms(*(part / self.dispersion for part in terms)) if self.has_dispersion else terms

    def weight_slope(self, response: Response, eta: Floats) -> Floats:
        slope = self.family.weight_slope(response, eta, "observed")
        return slope / self.dispersion if self.has_dispersion else slope

    def own_terms(self, response: Response, eta: Floats, terms: Terms) -> OwnTerms:
        if self._is_shaped:
            found = self.family.shape_terms(response, eta, self.dispersion)
            loss, score, weight = map(self._reordered, (found.gradient, found.score_slope, found.weight_slope))
            return OwnTerms(loss, score, weight, float((found.loss - terms.loss).sum()), np.zeros(len(loss)))
        if self.has_dispersion:
            return OwnTerms(
                -2 * terms.loss[None], -2 * terms.score[None], -2 * terms.weight[None], *self._saturated(response)
            )
        none = np.zeros((0, *eta.shape))
        return OwnTerms(none, none, none, 0.0, np.zeros(0))

    def loss_slopes(self, response: Response, eta: Floats, terms: Terms) -> Floats:
        """The first of `own_terms` alone."""
        if self._is_shaped:
            return self._reordered(self.family.shape_terms(response, eta, self.dispersion).gradient)
        return -2 * terms.loss[None][: self.has_dispersion]

    def _reordered(self, slopes: Floats) -> Floats:
        return np.concatenate([2 * slopes[-1:], slopes[:-1]]) if self.has_dispersion else slopes

    def _saturated(self, response: Response) -> tuple[float, Floats]:
        """The loss if each mean were its response, and its slope. A weight is a precision."""
        y = response.y
        dispersions = self.dispersion if response.weights is None else self.dispersion / response.weights
        shapes = 1 / dispersions
        slopes = 2 * shapes * (np.log(shapes) - special.digamma(shapes)) if self.family.name == "gamma" else 1.0
        parts = (-self.family.log_likelihood(y, y, dispersions), np.broadcast_to(slopes, y.shape))
        loss, slope = (weighted(part, response.frequency).sum() for part in parts)
        return float(loss), np.array([slope])

    def shape_information(self, response: Response, eta: Floats) -> Floats:
        """Roughly, and with no regard to the other parameters."""
        found = self.family.shape_terms(response, eta, self.dispersion)
        return np.diag([abs(found.hessian[at, at].sum()) + 1e-8 for at in range(len(self.family.shape))])

    def constant(self, response: Response, eta: Floats) -> float:
        """What minus the log-likelihood has beyond the loss and the offset."""
        if self._is_shaped or self.has_dispersion:
            return 0.0
        # Any mean gives the same answer, and one in the thick of the data rounds least.
        eta = np.full(len(eta), np.median(eta))
        whole = self.family.row_log_likelihood(response, self.family.link.inverse(eta), 1.0)
        return -float((whole + self.terms(response, eta, None).loss).sum())

    def best_log_likelihood(self, response: Response, deviance: float) -> float:
        """That of a fit with this deviance and no random effects, at the dispersion that maximises it."""
        best = self
        for _ in range(100):
            last, best = best, Conditional(self.family, deviance / float(best._saturated(response)[1][0]))
            if math.isclose(last.dispersion, best.dispersion, rel_tol=1e-9):
                break
        return -deviance / (2 * best.dispersion) - best._saturated(response)[0]
