"""Every analytic derivative, against mpmath or against differences of the function below it."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from linkwise import families
from linkwise.families.response import Response
from linkwise.families.stirling import log_rising, polygamma

INVERSES = {
    "identity": lambda eta: eta,
    "log": mpmath.exp,
    "logit": lambda eta: 1 / (1 + mpmath.exp(-eta)),
    "probit": mpmath.ncdf,
    "cloglog": lambda eta: -mpmath.expm1(-mpmath.exp(eta)),
    "cauchit": lambda eta: 0.5 + mpmath.atan(eta) / mpmath.pi,
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5,
    "sqrt": lambda eta: eta**2,
}
MU = np.array([0.2, 0.35, 0.5, 0.6, 0.75, 0.9])
SHAPED = [name for name, family in families.FAMILIES.items() if family().shape]


def response_for(family):
    weights, frequency = np.array([1, 2, 0.5, 1, 3, 1.0]), np.array([1, 1, 2, 3, 1, 1.0])
    if family.has_trials:
        return Response(np.array([0, 0.25, 1, 0.5, 0.9, 1]), weights, np.array([3, 4, 1, 8, 40, 5.0]), frequency)
    candidates = np.array([[0, 1, 0, 2, 7, 30], [0.1, 0.3, 0.02, 0.8, 0.55, 0.97]])
    return Response(next(y for y in candidates if family.in_support(y).all()), weights, None, frequency)


def slope(function, step=1e-4):
    return (8 * (function(step) - function(-step)) - function(2 * step) + function(-2 * step)) / (12 * step)


def close(found, expected):
    assert_allclose(found, expected, rtol=2e-7, atol=2e-8)


@pytest.mark.parametrize("name", INVERSES)
def test_links_against_mpmath(name):
    link = families.LINKS[name]
    for eta in link(np.array([1e-9, 0.01, 0.4, 0.93, 1 - 1e-6])):
        with mpmath.workdps(60):
            mu, first, second, third = mpmath.diffs(INVERSES[name], mpmath.mpf(eta), 3)
            exact = [mu, first, second / first, third / first, first / mu, mpmath.log(mu), mpmath.log(1 - mu)]
            exact += [first / mu, first / (1 - mu)]
        at = np.array([eta])
        logs = link.log_probabilities(at)
        found = [link.inverse(at), link.derivative(at), *link.curvatures(at), link.relative_derivative(at), *logs]
        assert_allclose(np.hstack([*found, *link.hazards(at, *logs)]), np.array(exact, float), rtol=1e-8, atol=1e-40)
        assert_allclose(link(float(mu)), eta, rtol=1e-9)


@pytest.mark.parametrize("link", INVERSES)
@pytest.mark.parametrize("name", families.FAMILIES)
def test_terms_are_the_derivatives_of_the_deviance(name, link):
    family = families.as_family(name, link)
    response, eta = response_for(family), family.link(MU)
    loss, score, weight = family.terms(response, eta, "observed")
    close(score, -slope(lambda h: family.terms(response, eta + h, None).loss))
    close(weight, -slope(lambda h: family.terms(response, eta + h, None).score))
    close(2 * loss, family.row_deviance(response, MU) * response.frequency)
    assert (loss > 0).all() or loss.min() > -1e-12
    for kind in ("observed", "expected"):
        expected = slope(lambda h, kind=kind: family.terms(response, eta + h, kind).weight)
        close(family.weight_slope(response, eta, kind), expected)
    if name != "beta":
        quasi = family.link.derivative(eta) ** 2 / family.row_variance(response, MU) * response.frequency
        close(family.terms(response, eta, "expected").weight, quasi)
    if family.has_likelihood:
        close(score, slope(lambda h: family.row_log_likelihood(response, family.link.inverse(eta + h), 1.0)))


@pytest.mark.parametrize("link", ["log", "logit", "identity", "inverse"])
@pytest.mark.parametrize("shift", [-0.09, 0.0, 0.45])
@pytest.mark.parametrize("name", SHAPED)
def test_shape_terms_are_the_derivatives_of_the_likelihood(name, shift, link):
    family = families.as_family(name, link)
    point = np.array([family.shape[0] + (abs(shift) if name == "generalized_poisson" else shift), 0.3])
    response, eta = response_for(family), family.link(MU)

    def terms(at):
        return family.with_shape(at[:1]).shape_terms(
            response, eta, np.exp(at[1]) if family.estimates_dispersion else 1.0
        )

    found, dispersion = terms(point), np.exp(0.3) if family.estimates_dispersion else 1.0
    here = family.with_shape(point[:1])
    close(found.loss, -here.row_log_likelihood(response, MU, dispersion))
    close([found.score * dispersion, found.weight * dispersion], here.terms(response, eta, "observed")[1:])
    assert len(found.gradient) == 1 + family.estimates_dispersion
    for k, unit in enumerate(np.eye(2)[: len(found.gradient)]):
        for part, derivative in zip((0, 3, 1, 2), found[3:], strict=True):
            close(derivative[k], slope(lambda h, unit=unit, part=part: terms(point + h * unit)[part], 2e-5))
    stacked = here.shape_terms(response, np.array([eta, eta]), dispersion)
    for one, two in zip(found, stacked, strict=True):
        close(two[..., 1, :], one)


@pytest.mark.parametrize("step", [0.0, 1e-12, 1e-5, 0.003, 0.09, 0.11, 2.0, 1e4])
def test_rising_products_hold_their_digits_down_to_a_step_of_zero(step):
    counts = np.array([0, 1, 2, 9, 300.0])
    j = np.arange(300.0)
    share = j / (1 + j * step)
    exact = [
        np.append(0, np.cumsum(part))[counts.astype(int)]
        for part in (np.log1p(j * step), share, -(share**2), 2 * share**3)
    ]
    assert_allclose(log_rising(counts, step, 3), exact, rtol=1e-9, atol=1e-8)


def test_polygamma():
    z = np.geomspace(1e-8, 1e9, 40)
    for order in (1, 2):
        assert_allclose(polygamma(order, z), [float(mpmath.polygamma(order, value)) for value in z], rtol=1e-13)
