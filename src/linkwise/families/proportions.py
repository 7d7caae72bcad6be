"""What the beta and beta-binomial families share: a loss that is one function of mu plus the same of 1 - mu."""

from abc import abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Numbers, quiet
from linkwise.families.base import Curvature
from linkwise.families.derivatives import RowTerms, ShapeTerms, filled, third_derivative
from linkwise.families.links import LINKS
from linkwise.families.response import Response, weighted
from linkwise.families.shaped import ShapedFamily


class Side(NamedTuple):
    """The part of the loss that depends on p, which is mu or 1 - mu."""

    loss: Floats
    in_mean: tuple[Floats, ...]
    """p^k times its k-th derivative in p, from k = 1 to the order asked for."""
    in_shape: tuple[Floats, ...] = ()
    """At order 3: the first two derivatives of the loss in the shape, then the first of the first two of `in_mean`."""


class ProportionFamily(ShapedFamily):
    """The deviance is measured from the mean that fits each row best, which is near y but not at it."""

    default_link = "logit"
    mean_range = (0.0, 1.0)
    dispersion_power = -1.0
    is_exponential = False

    @property
    def precision(self) -> float:
        return self.reported

    @abstractmethod
    def sides(self, response: Response, log_mu: Floats, log_complement: Floats, order: int) -> tuple[Side, Side]: ...

    @abstractmethod
    def constant(self, response: Response) -> tuple[Numbers, Numbers, Numbers]:
        """The rest of the loss, and its first two derivatives in the shape."""

    def _at(self, response: Response, eta: Floats, order: int) -> tuple[tuple[Side, Floats], tuple[Side, Floats]]:
        """Each side with d log(p) / d eta."""
        logs = self.link.log_probabilities(eta)
        up, down = self.link.hazards(eta, *logs)
        first, second = self.sides(response, *logs, order)
        return (first, up), (second, -down)

    def _least_loss(self, response: Response) -> Floats:
        if np.ndim(self.working):
            return self._saturate(response)
        return response.remembered((self.name, float(self.working)), partial(self._saturate, response))

    def _saturate(self, response: Response) -> Floats:
        """Newton's method on the logit scale. The loss is convex in mu."""
        y, logit = response.y, LINKS["logit"]
        eta, inside = logit.forward(np.clip(self.starting_mean(response), 1e-60, 1 - 1e-16)), (y > 0) & (y < 1)
        eta = np.where(inside, eta, np.where(y > 0, 100.0, -100.0))
        for _ in range(100):
            log_mu, log_complement = logit.log_probabilities(eta)
            first, second = self.sides(response, log_mu, log_complement, 2)
            up, down = logit.hazards(eta, log_mu, log_complement)
            score = down * second.in_mean[0] - up * first.in_mean[0]
            step = np.where(inside, score / (up * up * first.in_mean[1] + down * down * second.in_mean[1]), 0.0)
            if not (step * score > 1e-11).any():
                break
            eta = eta + np.clip(step, -2, 2)
        return np.asarray(first.loss + second.loss - 0.5 * step * score)

    @quiet
    def row_deviance(self, response: Response, mu: Floats) -> Floats:
        first, second = self.sides(response, np.log(np.maximum(mu, 1e-300)), np.log(np.maximum(1 - mu, 1e-300)), 0)
        return weighted(2 * np.maximum(first.loss + second.loss - self._least_loss(response), 0.0), response.weights)

    def unit_terms(self, response: Response, eta: Floats, curvature: Curvature | None) -> RowTerms:
        (first, up), (second, down) = self._at(response, eta, 2)
        score, weight = np.add(self.in_eta(eta, up, *first.in_mean), self.in_eta(eta, down, *second.in_mean))
        if curvature == "expected":
            weight = up * up * first.in_mean[1] + down * down * second.in_mean[1]
        loss = first.loss + second.loss - self._least_loss(response)
        return RowTerms(loss, score, None if curvature is None else weight)

    def unit_weight_slope(self, response: Response, eta: Floats, curvature: Curvature) -> Floats:
        curvatures = self.link.curvatures(eta)
        total: Numbers = 0.0
        for side, slope in self._at(response, eta, 3):
            first, second, third = side.in_mean
            if curvature == "observed":
                total = total + third_derivative((first, second, third), slope, curvatures)
            else:
                total = total + slope * slope * (third * slope + 2 * second * curvatures[0])
        return filled(total, eta)

    def own_terms(self, response: Response, eta: Floats) -> ShapeTerms:
        first, second = (
            (
                side.loss,
                *self.in_eta(eta, slope, *side.in_mean[:2]),
                *side.in_shape[:2],
                *self.in_eta(eta, slope, *side.in_shape[2:]),
            )
            for side, slope in self._at(response, eta, 3)
        )
        loss, gradient, hessian = self.constant(response)
        return ShapeTerms(
            *(a + b + c for a, b, c in zip(first, second, (loss, 0, 0, gradient, hessian, 0, 0), strict=True))
        )
