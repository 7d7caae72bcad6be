"""The distribution of the response given the random effects.

Its own parameters are the family's shape, and then the log of any dispersion.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.families.base import Curvature, Family
from linkwise.families.response import Response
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
        return Conditional(*family.at_own_parameters(own))

    @property
    def has_dispersion(self) -> bool:
        return self.family.estimates_dispersion

    @property
    def _is_shaped(self) -> bool:
        return bool(self.family.shape) or (self.has_dispersion and isinstance(self.family, ShapedFamily))

    def terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> Terms:
        for edge in self.family.constraints:
            mean = eta if self.family.base is self.family else eta[..., :1, :]
            eta = np.where(edge.side * (mean - edge.eta) < 0, eta, np.nan)
        loss, score, weight = self.family.terms(response, eta, curvature)
        terms = Terms(loss, score, np.zeros(0) if weight is None else weight)
        return Terms(*(part / self.dispersion for part in terms)) if self.has_dispersion else terms

    def weight_slope(self, response: Response, eta: Floats) -> Floats:
        slope = self.family.weight_slope(response, eta, "observed")
        return slope / self.dispersion if self.has_dispersion else slope

    def own_terms(self, response: Response, eta: Floats, terms: Terms) -> OwnTerms:
        if self._is_shaped:
            found = self.family.shape_terms(response, eta, self.dispersion)
            slopes, offset = (found.gradient, found.score_slope, found.weight_slope), (found.loss - terms.loss).sum()
            return OwnTerms(*slopes, float(offset), np.zeros(len(found.gradient)))
        count = int(self.has_dispersion)
        loss, score, weight = (-part[None][:count] for part in terms)
        return OwnTerms(loss, score, weight, *(self._saturated(response) if count else (0.0, np.zeros(0))))

    def loss_slopes(self, response: Response, eta: Floats, terms: Terms) -> Floats:
        """The first of `own_terms` alone."""
        if self._is_shaped:
            return self.family.shape_terms(response, eta, self.dispersion, order=1).gradient
        return -terms.loss[None][: self.has_dispersion]

    def _saturated(self, response: Response) -> tuple[float, Floats]:
        loss, slope, _ = self.family.saturated_terms(response, self.dispersion)
        return float(loss.sum()), np.array([slope.sum()])

    def constant(self, response: Response, eta: Floats) -> float:
        """What minus the log-likelihood has beyond the loss and the offset."""
        if self._is_shaped or self.has_dispersion:
            return 0.0
        # Any mean gives the same answer, and one in the thick of the data rounds least.
        eta = np.broadcast_to(np.median(eta, axis=-1, keepdims=True), eta.shape)
        return float(
            (self.family.shape_terms(response, eta, order=1).loss - self.terms(response, eta, None).loss).sum()
        )

    def best_log_likelihood(self, response: Response, deviance: float) -> float:
        """That of a fit with this deviance and no random effects, at the dispersion that maximises it."""
        best = self
        for _ in range(100):
            last, best = best, Conditional(self.family, deviance / 2 / float(best._saturated(response)[1][0]))
            if math.isclose(last.dispersion, best.dispersion, rel_tol=1e-9):
                break
        return -deviance / (2 * best.dispersion) - best._saturated(response)[0]
