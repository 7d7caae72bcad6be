"""Means, contrasts and slopes, against closed forms and the same model written another way."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import special

import linkwise as lw

RNG = np.random.default_rng(7)
N, LETTERS = 240, np.array(list("pqrstu"))
X, Z = RNG.uniform(0.5, 4, (2, N))
ARM, G = np.tile(["a", "b"], N // 2), np.repeat(np.arange(12), N // 12)
ETA = 0.3 * np.sin(X) + 0.2 * Z + 0.3 * (ARM == "b") + RNG.normal(0, 0.5, 12)[G] + RNG.normal(0, 0.2, 12)[G] * X
DATA = pl.DataFrame(
    {
        **{"x": X, "z": Z, "arm": ARM, "g": G, "y": ETA + RNG.normal(0, 0.3, N), "k": RNG.poisson(np.exp(ETA))},
        **{"hit": RNG.binomial(1, special.expit(ETA - 1)), "gap": RNG.random(N) < special.expit(X - 3)},
    }
).with_columns(few=pl.col("k") * ~pl.col("gap"), size=pl.col("y").exp())


def numbers(table, names=("estimate", "std_error")):
    return np.column_stack([table[name] for name in names])


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        (lambda: lw.glm("hit ~ arm * poly(x, 2) + I(x^2 * z):arm + ns(log(x), 2):z", DATA, "binomial"), {}),
        (lambda: lw.glm("k ~ factor(g) * x + offset(sqrt(x))", DATA, "poisson", exposure="x"), {}),
        (lambda: lw.glm("size ~ scale(x) * z", DATA, "gamma"), {}),
        (lambda: lw.glm("few ~ log(x) + arm", DATA, "poisson", zero="~ x"), {}),
        (lambda: lw.glm("few ~ log(x)", DATA, "poisson", zero="~ x", hurdle=True), {}),
        (lambda: lw.glm("few ~ x", DATA, "poisson", zero="~ sqrt(x)"), {"part": "zero"}),
        (lambda: lw.gam("k ~ arm + s(log(x), by = arm, k = 5) + s(z, by = x, k = 4)", DATA, "poisson"), {}),
        (lambda: lw.gam("y ~ s(x, z, k = 12) + s(g, x, bs = 're')", DATA.with_columns(g=LETTERS[G % 6])), {}),
        (lambda: lw.gam("y ~ s(x, z, k, k = 16)", DATA), {}),
        (lambda: lw.gam("y ~ te(z, sqrt(x), k = 4)", DATA), {}),
        (lambda: lw.glmm("hit ~ x + (x | g)", DATA, "binomial"), {"group": "average"}),
    ],
)
def test_a_slope_is_the_derivative_of_the_mean(fit, options):
    fit, step = fit(), 1e-5
    above, below = (fit.predict(DATA.with_columns(pl.col("x") + s), **options)["estimate"] for s in (step, -step))
    assert fit.slopes("x", **options)["estimate"][0] == approx((above - below).mean() / (2 * step), rel=1e-6)
    for average in ("data", "grid"):
        rise = fit.contrasts("x", at={"x": [2 - step, 2 + step]}, average=average, **options)
        slope = fit.slopes("x", at={"x": 2}, average=average, **options)
        assert numbers(slope) == approx(numbers(rise) / (2 * step), rel=1e-5)


@pytest.mark.parametrize("step", ["I(x >= 2)", "cut(x, c(-1, 1, 3, 5))", "floor(x / 2)", "ifelse(x < 2, 0, 1)"])
def test_a_slope_ignores_a_step(step):
    data = DATA.with_columns(pl.col("x").floor())
    fit = lw.glm(f"y ~ x + {step}", data)
    assert numbers(fit.slopes("x"))[0] == approx([fit.coef[1], fit.se[1]], rel=1e-12)
    with pytest.raises(lw.LinkwiseError, match="no slope"):
        lw.glm(f"y ~ {step}", data).slopes("x")


def test_a_slope_at_the_edge_of_a_domain():
    data = DATA.with_columns(x=pl.col("x").floor())
    fit = lw.glm("y ~ I(x^1.5)", data)
    assert fit.slopes("x")["estimate"][0] == approx(fit.coef[1] * 1.5 * np.sqrt(np.floor(X)).mean(), rel=1e-12)
    with pytest.raises(lw.LinkwiseError, match="infinite where x is 0"):
        lw.glm("y ~ sqrt(x)", data).slopes("x")


@pytest.mark.parametrize("average", ["grid", "data"])
@pytest.mark.parametrize("step", ["I(x > 1.5)", "cut(x, c(0, 1.5, 9))", "ifelse(x > 1.5, 1, 0)", "I(1 * (x > 1.5))"])
def test_a_factor_made_from_a_number_is_a_factor(step, average):
    data = DATA.with_columns(high=pl.col("x") > 1.5)
    made, given = (lw.glm(f"k ~ arm * {term} + z", data, "poisson") for term in (step, "high"))
    for ours, theirs in (("arm", "arm"), ("x", "high")):
        for ask in ("means", "contrasts"):
            found, expected = getattr(made, ask)(ours, average=average), getattr(given, ask)(theirs, average=average)
            assert numbers(found) == approx(numbers(expected))
    assert numbers(made.means("arm", at={"x": 3})) == approx(numbers(given.means("arm", at={"high": True})))


def test_two_steps_make_three_bands():
    bands = np.searchsorted([1, 3], X)
    means = [DATA["y"].filter(bands == band).mean() for band in range(3)]
    fit = lw.glm("y ~ I(x > 1) + I(x > 3)", DATA)
    assert fit.means("x")["estimate"].to_list() == approx(means)
    assert fit.means()["estimate"][0] == approx(np.mean(means))


@pytest.mark.parametrize(("formula", "reused"), [("region / site", 0), ("region + site", 0), ("region / site", 1)])
def test_means_follow_nesting(formula, reused, tmp_path):
    site = G // 2
    data = DATA.with_columns(region=np.where(site < 4, "n", "s"), site=LETTERS[site % 4 if reused else site])
    sites = np.bincount(site, DATA["y"]) / np.bincount(site)
    regions = [sites[:4].mean(), sites[4:].mean()]
    data.write_parquet(tmp_path / "d.parquet")
    streamed, fit = (lw.glm(f"y ~ {formula}", source) for source in (pl.scan_parquet(tmp_path / "d.parquet"), data))
    assert streamed.means("region")["estimate"].to_list() == approx(regions)
    assert fit.means("region", average="data")["estimate"].to_list() == approx(regions)
    assert fit.means()["estimate"][0] == approx(np.mean(regions))
    assert sorted(fit.means(["site", "region"])["estimate"]) == approx(sorted(sites))
    assert len(fit.contrasts("site", within="region")) == 6 + 1


def test_an_empty_cell_of_crossed_factors_has_no_mean():
    data = DATA.with_columns(block=LETTERS[G % 3]).filter((pl.col("block") != "p") | (pl.col("arm") == "a"))
    for terms in ("arm * block", "arm:block"):
        assert np.isnan(lw.glm(f"y ~ {terms}", data).means("arm")["estimate"].to_numpy()).tolist() == [False, True]


@pytest.mark.parametrize("zero", [None, "~ arm"])
def test_many_additive_factors(zero):
    rng = np.random.default_rng(1)
    factors = {f"f{i}": rng.choice(["p", "q", "r"], N) for i in range(20)}
    fit = lw.glm("few ~ x + " + " + ".join(factors), DATA.with_columns(**factors), "poisson", zero=zero)
    coef = np.asarray(fit.coef)
    effects = np.column_stack([np.zeros(20), coef[2:42].reshape(20, 2)])
    mean = np.exp(coef[0] + coef[1] * X.mean())
    if zero:
        mean *= np.exp(effects).mean(axis=1).prod() * special.expit(-np.cumsum(coef[42:])).mean()
    else:
        mean *= np.exp(effects.mean(axis=1).sum())
    assert fit.means()["estimate"][0] == approx(mean)
    assert fit.slopes("x", average="grid")["estimate"][0] == approx(coef[1] * mean)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("k", "poisson")])
def test_means_by_group_are_those_of_the_group(response, family):
    fit = lw.glmm(f"{response} ~ x + (x | g)", DATA, family)
    names = ("estimate", "std_error", "conf_low", "conf_high")
    predicted = fit.predict({"g": np.arange(12), "x": np.full(12, X.mean())})
    assert numbers(fit.means("g"), names) == approx(numbers(predicted, names), rel=1e-5)
    rise = fit.contrasts("x", within="g", at={"x": [2 - 1e-4, 2 + 1e-4]}, adjust=None)
    assert numbers(fit.slopes("x", by="g", at={"x": 2})) == approx(numbers(rise) / 2e-4, rel=1e-4)
    with pytest.raises(lw.LinkwiseError, match="same for every"):
        fit.means("g", group="typical")


def test_a_difference_of_balanced_groups():
    fit = lw.glmm("y ~ 1 + (1 | g)", DATA)
    between, within = fit.variance_components(method="wald")["estimate"].to_numpy() ** 2
    share, means = between / (between + within / 20), np.bincount(G, DATA["y"]) / 20
    found = fit.contrasts("g", reference=0, average="data", adjust=None)
    assert found["estimate"].to_numpy() == approx(share * (means[1:] - means[0]))
    assert found["std_error"].to_numpy() == approx(np.sqrt(2 * share * within / 20), rel=0.02)


def test_means_of_groups_within_groups():
    data = DATA.with_columns(school=G // 3)
    fit = lw.glmm("y ~ 1 + (1 | school/g)", data)
    assert numbers(fit.means("g")) == approx(numbers(fit.predict(data.gather_every(20))))


@pytest.mark.parametrize(
    ("response", "inverse"),
    [
        ("log10(size)", lambda m: 10**m),
        ("log(size, 3)", lambda m: 3**m),
        ("log(size + 1)", np.expm1),
        ("I(100 * log(size / z))", lambda m: np.exp(m / 100)),
        ("sqrt(size)", np.square),
        ("I(size + 5)", lambda m: m),
    ],
)
def test_a_ratio_is_of_responses(response, inverse):
    fit = lw.glm(f"{response} ~ arm + x", DATA)
    a, b = inverse(fit.means("arm")["estimate"].to_numpy())
    assert fit.contrasts("arm", "ratio")["estimate"][0] == approx(b / a)


def test_a_ratio_under_a_log_has_the_limits_of_its_coefficient():
    fit, names = lw.glm("log(size) ~ arm", DATA), ("conf_low", "conf_high")
    assert numbers(fit.contrasts("arm", "ratio"), names) == approx(np.exp(numbers(fit.confint("armb"), names)))


@pytest.mark.parametrize("average", ["grid", "data"])
def test_averages_count_trials(average):
    people = DATA.with_columns(x=pl.col("x").pow(2).floor())
    cells = people.group_by("arm", "x").agg(s=pl.col("hit").sum(), n=pl.len())
    fits = [
        lw.glm("hit ~ arm + x", people, "binomial"),
        lw.glm("cbind(s, n - s) ~ arm + x", cells, "binomial"),
        lw.glm("I(s / n) ~ arm + x", cells, "binomial", weights="n"),
    ]
    first, *rest = (
        np.vstack([numbers(fit.means("arm", average=average)), numbers(fit.slopes("x", average=average))])
        for fit in fits
    )
    assert rest == [approx(first), approx(first)]


@pytest.mark.parametrize("average", ["grid", "data"])
@pytest.mark.parametrize("vcov", ["model", "HC0"])
def test_one_site_without_events(average, vcov):
    data = DATA.with_columns(site=LETTERS[G // 3], hit=pl.col("hit") * (G > 2))
    fit, rest = (lw.glm("hit ~ arm + site", d, "binomial", vcov=vcov) for d in (data, data.filter(G > 2)))
    estimate, low, high = numbers(fit.means("arm", average=average), ("estimate", "conf_low", "conf_high")).T
    assert estimate == approx(0.75 * rest.means("arm", average="data")["estimate"].to_numpy())
    assert ((low < estimate) & (estimate < high)).all()
    assert numbers(fit.contrasts("arm", "odds_ratio")) == approx(numbers(rest.contrasts("arm", "odds_ratio")))
    if vcov != "model":
        expected = 0.75 * numbers(rest.contrasts("arm", average="data"))
        assert numbers(fit.contrasts("arm", average=average)) == approx(expected)
