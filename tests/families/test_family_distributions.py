"""Densities, cdfs, quantiles and draws, against SciPy, mpmath and closed forms."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from linkwise import families as fam
from linkwise.errors import MethodError, OptionError

LEVELS = np.array([1e-6, 0.025, 0.3, 0.51, 0.975, 1 - 1e-6])[:, None]
MEANS, SHARES = np.array([0.03, 0.9, 14.0, 2500.0]), np.array([0.002, 0.3, 0.55, 0.98])
TRIALS = np.array([1.0, 7.0, 900.0, 60.0])
KNOWN = {
    "gaussian": (fam.Gaussian(), MEANS, stats.norm(MEANS, 0.4**0.5)),
    "gamma": (fam.Gamma(), MEANS, stats.gamma(2.5, scale=0.4 * MEANS)),
    "inverse_gaussian": (fam.InverseGaussian(), MEANS, stats.invgauss(0.4 * MEANS, scale=2.5)),
    "poisson": (fam.Poisson(), MEANS, stats.poisson(MEANS)),
    "binomial": (fam.Binomial(), SHARES, stats.binom(TRIALS, SHARES)),
    "beta": (fam.Beta(40), SHARES[1:], stats.beta(40 * SHARES[1:], 40 - 40 * SHARES[1:])),
    "theta=inf": (fam.NegativeBinomial(np.inf), MEANS, stats.poisson(MEANS)),
    "precision=inf": (fam.BetaBinomial(np.inf), SHARES, stats.binom(TRIALS, SHARES)),
    "variance_ratio=1": (fam.GeneralizedPoisson(1), MEANS, stats.poisson(MEANS)),
    **{f"theta={t}": (fam.NegativeBinomial(t), MEANS, stats.nbinom(t, t / (t + MEANS))) for t in (0.05, 2, 3e4)},
    **{
        f"precision={p}": (fam.BetaBinomial(p), SHARES, stats.betabinom(TRIALS, p * SHARES, p - p * SHARES))
        for p in (0.4, 900)
    },
}


@pytest.mark.parametrize("case", KNOWN)
def test_against_scipy(case):
    family, mu, truth = KNOWN[case]
    given = mu, 0.4 if family.estimates_dispersion else 1.0, TRIALS if family.has_trials else 1.0
    y = truth.ppf(LEVELS)
    assert_allclose(family.quantile(LEVELS, *given), y, rtol=1e-8)
    assert_allclose(family.cdf(y, *given), truth.cdf(y), rtol=1e-8)
    logs = truth.logpmf(y) if family.discrete else truth.logpdf(y)
    assert_allclose(family.log_likelihood(y, *given), logs, rtol=1e-8, atol=1e-9)
    spread = family.observation_variance(*given)
    assert_allclose(spread, truth.var())


@pytest.mark.parametrize(
    "family",
    [
        *(case[0] for case in KNOWN.values()),
        *map(fam.Tweedie, (1.05, 1.5, 1.9)),
        *map(fam.GeneralizedPoisson, (0.3, 6)),
    ],
    ids=repr,
)
def test_draws_follow_the_cdf_and_scalars_work(family):
    mu = 0.3 if family.mean_range[1] == 1 else 2.2
    draws = family.sample(np.random.default_rng(1), np.full((2, 10_000), mu), 0.7, 9.0)
    for level in (0.1, 0.5, 0.9):
        at = family.quantile(level, mu, 0.7, 9.0)
        assert abs((draws <= at).mean() - family.cdf(at, mu, 0.7, 9.0)) < 0.012
        assert np.isfinite(family.log_likelihood(at, mu, 0.7, 9.0))
    assert_array_equal(family.cdf(np.array([-np.inf, np.inf]), mu, 0.7, 9.0), [0, 1])
    assert np.isnan(family.quantile(0.5, np.array([np.nan]), 0.7, 9.0)).all()
    assert family.cdf(np.zeros(0), np.zeros(0)).shape == family.quantile(0.5, np.zeros(0)).shape == (0,)


@pytest.mark.parametrize("ratio", [0.2, 0.6, 1.5, 30])
def test_generalized_poisson_against_its_definition(ratio):
    family, y, mu = fam.GeneralizedPoisson(ratio), np.arange(4000.0), 40.0
    lam = 1 - ratio**-0.5
    theta = mu * (1 - lam)
    rate = np.maximum(theta + lam * y, 1e-300)
    exact = np.exp(np.log(theta) + (y - 1) * np.log(rate) - rate - special.gammaln(y + 1))
    assert_allclose(np.exp(family.log_likelihood(y, mu)), exact, rtol=1e-9, atol=1e-200)
    assert_allclose([exact.sum(), exact @ y, exact @ (y - mu) ** 2], [1, mu, ratio * mu])
    assert_allclose(family.cdf(y[:300], mu), np.cumsum(exact)[:300], rtol=1e-9, atol=1e-18)
    assert_array_equal(family.quantile(LEVELS, mu), np.searchsorted(np.cumsum(exact), LEVELS))


def test_underdispersed_small_counts_are_rescaled_to_a_distribution():
    family, y = fam.GeneralizedPoisson(0.4), np.arange(8.0)
    raw = np.exp(family.log_likelihood(y, 0.7))
    assert abs(raw.sum() - 1) > 1e-3
    assert_allclose(family.cdf(y, 0.7), np.cumsum(raw) / raw.sum())


@pytest.mark.parametrize("dispersion", [1e-7, 0.02, 1.0, 300.0])
def test_tweedie_density_against_the_bessel_form(dispersion):
    y = np.geomspace(1e-9, 1e6, 20_000)
    argument = 4 * np.sqrt(y) / dispersion
    bessel = special.i1e(argument)
    exact = np.log(2 * bessel / (dispersion * np.sqrt(y)))
    for rows in (slice(None), slice(None, None, 400)):
        assert_allclose(fam.Tweedie(1.5).log_likelihood(y[rows], y[rows], dispersion), exact[rows], atol=2e-11, rtol=0)


@pytest.mark.parametrize("power", [1.01, 1.1, 1.7, 1.99])
def test_tweedie_density_against_the_series_in_mpmath(power):
    family, mu, phi, y = fam.Tweedie(power), 2.0, 0.8, np.geomspace(0.05, 30, 6000)
    rate, size, scale = (
        mu ** (2 - power) / (phi * (2 - power)),
        (2 - power) / (power - 1),
        phi * (power - 1) * mu ** (power - 1),
    )
    j = np.arange(1, 400)[:, None]
    exact = special.logsumexp(stats.poisson.logpmf(j, rate) + stats.gamma.logpdf(y[::7], j * size, scale=scale), axis=0)
    assert_allclose(family.log_likelihood(np.tile(y, 3), mu, phi)[:6000:7], exact, atol=1e-9, rtol=1e-11)
    terms = (
        mpmath.mpf(rate) ** k / mpmath.factorial(k) * mpmath.gammainc(k * size, 0, 3 / scale, regularized=True)
        for k in range(1, 330)
    )
    assert_allclose(family.cdf(3.0, mu, phi), float(mpmath.exp(-rate) * (1 + mpmath.fsum(terms))), rtol=1e-11)


@pytest.mark.parametrize("power", [1.02, 1.3, 1.5, 1.95])
@pytest.mark.parametrize("dispersion", [0.001, 0.5, 20.0])
def test_tweedie_quantiles_invert_the_cdf(power, dispersion):
    family = fam.Tweedie(power)
    found, zero = family.quantile(LEVELS, MEANS, dispersion), family.cdf(0.0, MEANS, dispersion)
    assert_allclose(family.cdf(found, MEANS, dispersion), np.maximum(LEVELS, zero), rtol=1e-8)
    assert_array_equal(found == 0, zero >= LEVELS)
    low, high = np.log(found[[2, 4], 3])
    area = integrate.quad(
        lambda t: np.exp(t + family.log_likelihood(np.exp(t), MEANS[3], dispersion)), low, high, limit=200
    )[0]
    assert_allclose(area, 0.675, rtol=1e-6)


@pytest.mark.parametrize("theta", [1e-3, 5.0, 1e9, 1e15])
def test_negative_binomial_keeps_its_digits_for_huge_counts(theta):
    y, mu = 10**12 + 1_500_000, 10**12
    with mpmath.workdps(60):
        t = mpmath.mpf(theta)
        exact = mpmath.loggamma(y + t) - mpmath.loggamma(t) - mpmath.loggamma(y + 1)
        exact += t * mpmath.log(t / (t + mu)) + y * mpmath.log(mu / (t + mu))
    assert_allclose(fam.NegativeBinomial(theta).log_likelihood(float(y), float(mu)), float(exact), rtol=1e-9)


def test_quasi_families_have_no_distribution():
    with pytest.raises(MethodError, match="no distribution"):
        fam.QuasiPoisson().cdf(1.0, 2.0)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        (fam.Tweedie, 2),
        (fam.Tweedie, 0.5),
        (fam.NegativeBinomial, 0),
        (fam.NegativeBinomial, "log"),
        (fam.Beta, np.inf),
        (fam.GeneralizedPoisson, np.nan),
    ],
)
def test_impossible_parameters_are_refused(family, value):
    with pytest.raises(OptionError, match="must be a number"):
        family(value)
