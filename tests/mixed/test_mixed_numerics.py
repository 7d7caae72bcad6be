"""The blocked algebra against dense algebra, gradients against differences, and quadrature against integration."""

import numpy as np
import pytest
from mixed.mixed_cases import DATA, columns, limits
from numpy.testing import assert_allclose
from scipy import integrate, linalg, optimize, special, stats

import linkwise as lw
from linkwise.estimation.mixed.block_cholesky import BlockCholesky
from linkwise.estimation.mixed.structure import Factor, Grouping, Structure

MADE = DATA["made"]


def layouts(rng):
    rows = np.arange(600)
    shuffled = [rng.permutation(600) % size for size in (7, 5, 290)]
    return {
        "single": [(rows // 10, 3)],
        "nested": [(rows // 4, 2), (rows // 20, 1), (rows // 100, 2)],
        "crossed": [(rows // 10, 2), (shuffled[0], 2), (shuffled[1], 1)],
        "both": [(rows // 4, 1), (rows // 20, 2), (shuffled[0], 2), (shuffled[1], 1)],
        "sparse": [(rows // 2, 2), (rows // 6, 1), (shuffled[2], 1), (shuffled[0], 2)],
    }


@pytest.mark.parametrize("name", ["single", "nested", "crossed", "both", "sparse"])
def test_elimination_equals_dense_algebra(name):
    rng = np.random.default_rng(0)
    factors = [Factor(Grouping(codes, codes.max() + 1), rng.normal(size=(k, 600))) for codes, k in layouts(rng)[name]]
    structure, weights = Structure(factors), rng.random(600)
    roots = [rng.normal(size=(factor.width,) * 2) for factor in factors]
    z = np.hstack([np.eye(f.rows.size)[f.rows.codes] * column[:, None] for f in factors for column in f.columns])
    scaled = z @ linalg.block_diag(
        *(np.kron(root, np.eye(f.rows.size)) for root, f in zip(roots, factors, strict=True))
    )
    dense = np.eye(structure.size) + scaled.T * weights @ scaled
    found, right = BlockCholesky(structure, structure.products(weights), roots), rng.normal(size=(3, structure.size))
    assert found.log_determinant == pytest.approx(np.linalg.slogdet(dense)[1])
    assert_allclose(found.solve(right) @ dense, right, atol=1e-10)
    variances = (scaled @ np.linalg.inv(dense) * scaled).sum(axis=1)
    assert_allclose(structure.row_quadratic(found.covariance(found.inverse)), variances)
    assert_allclose((found.draws(rng, 2000) @ z.T).var(axis=0), variances, rtol=0.2)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("normal ~ x + (x | a) + (1 | b)", {"weights": "w"}),
        ("binary ~ x + (x || a) + (1 | c)", {"family": "binomial", "link": "cauchit"}),
        ("binary ~ x + (0 + x | a)", {"family": "binomial", "link": "cloglog", "quadrature": 2}),
        ("amount ~ x + (1 | a)", {"family": "gamma", "link": "log", "weights": "w", "quadrature": 3}),
        ("amount ~ x + (1 | a) + (1 | b)", {"family": "inverse_gaussian", "link": "log"}),
        ("hits ~ x + (1 | a)", {"family": "negative_binomial", "frequency": "w", "quadrature": 4}),
        ("hits ~ x + (1 | a) + (1 | b)", {"family": "generalized_poisson"}),
    ],
)
def test_gradient_is_exact_for_each_approximation(formula, options):
    model = lw.glmm(formula, MADE, **options)._model
    objective, params = model.fit.objective(reml=model.method.reml), model.params + 0.03
    steps = 1e-5 * np.eye(len(params))
    slopes = (objective.evaluate_many(params + steps)[0] - objective.evaluate_many(params - steps)[0]) / 2e-5
    assert_allclose(-objective.evaluate(params, None).score, slopes, rtol=1e-5, atol=1e-5)


def test_default_quadrature_maximises_the_integrated_likelihood():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(80, 2))
    y = rng.random((80, 2)) < special.expit(x + 3 * rng.normal(size=(80, 1)))
    data = {"y": y.ravel(), "x": x.ravel(), "g": np.repeat(np.arange(80), 2)}
    grid = np.linspace(-9, 9, 601)

    def loss(intercept, slope, sd):
        chances = special.expit((2 * y - 1) * (intercept + slope * x + sd * grid[:, None, None])).prod(axis=2)
        return -np.log(integrate.trapezoid(chances * stats.norm.pdf(grid)[:, None], grid, axis=0)).sum()

    fit = lw.glmm("y ~ x + (1 | g)", data, "binomial")
    best = optimize.minimize(lambda p: loss(*p), [0, 1, 2], jac="3-point", tol=1e-8)
    assert_allclose([*fit.coef, *fit.auxiliary.values()], best.x, rtol=1e-4, atol=1e-5)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-4)
    for limit in limits(fit.confint("sd(Intercept | g)")):
        held = optimize.minimize(lambda p, sd=limit: loss(*p, sd), best.x[:2], tol=1e-7)
        assert 2 * (held.fun - best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)
    laplace = lw.glmm("y ~ x + (1 | g)", data, "binomial", quadrature=1)
    assert laplace.auxiliary["sd(Intercept | g)"] < 0.9 * best.x[2]


@pytest.mark.parametrize("size", [1.0, 1e5])
def test_balanced_one_way_reml_is_the_analysis_of_variance(size):
    rng = np.random.default_rng(1)
    y = size * rng.normal(size=(12, 1)) + rng.normal(size=(12, 5))
    fit = lw.glmm("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(12), 5)})
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var(ddof=1)
    assert_allclose(np.square(list(fit.auxiliary.values())), [between - within / 5, within], rtol=1e-6)
    assert_allclose(
        limits(fit.confint(method="wald")), stats.ttest_1samp(y.mean(axis=1), 0).confidence_interval(), rtol=1e-4
    )
    assert columns(fit.icc(method="wald"), "estimate") == pytest.approx(
        (between - within / 5) / (between + 0.8 * within)
    )


def test_thousands_of_outer_levels_need_no_dense_matrix():
    rng = np.random.default_rng(2)
    rows = np.arange(48_000)
    y = rng.normal(size=12_000)[rows // 4] + 0.5 * rng.normal(size=24_000)[rows // 2] + rng.normal(size=48_000)
    fit = lw.glmm("y ~ 1 + (1 | outer/inner)", {"y": y, "outer": rows // 4, "inner": rows // 2 % 2})
    assert fit._model.problem.structure.n_dense == 0
    assert_allclose(list(fit.auxiliary.values()), [1, 0.5, 1], rtol=0.05)


def test_a_wild_step_never_looks_like_progress():
    model = lw.glmm("normal ~ x + (x | a)", MADE)._model
    losses = model.fit.objective(reml=True).evaluate_many(
        model.params + np.outer([10, 40, 160], [-100, 1, 1e4, -1e4, 1, -1])
    )[0]
    assert (losses > model.optimum.loss).all()
