"""The beta family, by its mean and precision (Ferrari & Cribari-Neto 2004)."""

import math

import numpy as np
from scipy import special

from linkwise.arrays import Bools, Floats, Numbers, quiet
from linkwise.families.base import ShapeParameter
from linkwise.families.links import LINKS, Link
from linkwise.families.proportions import ProportionFamily, Side
from linkwise.families.response import Response
from linkwise.families.shaped import summed
from linkwise.families.stirling import stirling_error


class Beta(ProportionFamily):
    """Proportions strictly between 0 and 1, with variance mu (1 - mu) / (1 + precision). Give `precision` to fix it."""

    name = "beta"
    support = "strictly between 0 and 1 (the quasibinomial family allows both ends)"
    parameter = ShapeParameter("precision", LINKS["log"])
    initial = math.log(5.0)

    def __init__(self, precision: float | None = None, link: Link | str | None = None) -> None:
        super().__init__(precision, link)

    def variance(self, mu: Floats) -> Floats:
        return np.asarray(np.multiply(mu, np.subtract(1, mu)) / (1 + self.value))

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return self.row_deviance(Response(np.asarray(y, dtype=float)), np.asarray(mu, dtype=float))

    def in_support(self, y: Floats) -> Bools:
        return (y > 0) & (y < 1)

    def starting_mean(self, response: Response) -> Floats:
        return (response.y * self.value + 0.3) / (self.value + 0.6)

    def sides(self, response: Response, log_mu: Floats, log_complement: Floats, order: int) -> tuple[Side, Side]:
        return self._side(log_mu, response.log_y, order), self._side(log_complement, np.log1p(-response.y), order)

    def _side(self, log_p: Floats, log_y: Floats, order: int) -> Side:
        """Stirling's formula is taken out of log Gamma(a), so that a high precision costs no digits."""
        log_a = log_p + self.working
        a = np.asarray(np.exp(log_a))
        error, *slopes = _scaled_errors(a, order)
        divergence = a * (log_p - log_y)
        loss = divergence - 0.5 * log_a + error
        if not order:
            return Side(loss, ())
        first, second = divergence - 0.5 + slopes[0], a + 0.5 + slopes[1]
        if order == 2:
            return Side(loss, (first, second))
        bend = divergence + slopes[0] + slopes[1]
        return Side(loss, (first, second, slopes[2] - a - 1), (first, bend, bend, a + 2 * slopes[1] + slopes[2]))

    def constant(self, response: Response) -> tuple[Numbers, Numbers, Numbers]:
        error, first, second = _scaled_errors(np.asarray(self.value), 2)
        loss = response.log_y + np.log1p(-response.y) + (0.5 * (self.working + math.log(2 * math.pi)) - error)
        return loss, 0.5 - first, -first - second

    def shape_moments(self, response: Response, mu: Floats) -> Floats:
        return summed(response, (response.y - mu) ** 2, mu * (1 - mu))

    def starting_shape(self, moments: Floats) -> tuple[float, ...]:
        return (math.log(max(moments[1] / max(moments[0], 1e-12 * moments[1]) - 1, 0.1)),) * self.estimated

    @quiet
    def log_likelihood(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        response, own = Response(np.asarray(y, dtype=float)), self.scaled(dispersion)
        first, second = own.sides(response, np.log(np.asarray(mu)), np.log1p(-np.asarray(mu)), 0)
        inside = -first.loss - second.loss - own.constant(response)[0]
        return np.where((response.y <= 0) | (response.y >= 1), -np.inf, inside)

    def _shapes(self, mu: Numbers, dispersion: Numbers) -> tuple[Floats, Floats]:
        total = self.value / dispersion
        first, second = np.asarray(mu * total), np.asarray((1 - mu) * total)
        return first.clip(1e-300), second.clip(1e-300)

    def cdf(self, y: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.betainc(*self._shapes(mu, dispersion), np.clip(y, 0, 1)))

    def quantile(self, p: Numbers, mu: Numbers, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(special.betaincinv(*self._shapes(mu, dispersion), p))

    def sample(self, rng: np.random.Generator, mu: Floats, dispersion: Numbers = 1.0, trials: Numbers = 1.0) -> Floats:
        return np.asarray(np.clip(rng.beta(*self._shapes(mu, dispersion)), np.finfo(float).tiny, 1 - 2.0**-53))


def _scaled_errors(a: Floats, order: int) -> list[Floats]:
    """a^k times the k-th derivative in a of the error of Stirling's formula."""
    u = np.asarray(1 / a)
    error, *slopes = stirling_error(u, order)
    found = [error]
    if order > 1:
        first, second = u * slopes[0], u * u * slopes[1]
        found += [-first, 2 * first + second]
    if order > 2:
        found.append(-6 * (first + second) - u * u * u * slopes[2])
    return found
