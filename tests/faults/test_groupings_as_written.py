"""A grouping is a label: it is never added to another, and never turns a predictor into dummies."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import linkwise as lw


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(3)
    year, firm = np.repeat(np.arange(1990, 2004), 24), np.tile(np.arange(1, 9), 42)
    x = rng.uniform(size=len(year))
    y = 0.4 * (year - 1990) + rng.normal(size=14)[year - 1990] + np.sin(5 * x) + rng.normal(size=len(year))
    cell = [f"{a}-{b}" for a, b in zip(firm, year, strict=True)]
    return pl.DataFrame({"year": year, "firm": firm, "x": x, "y": y, "copy": year, "cell": cell})


@pytest.mark.parametrize(
    "terms",
    [
        "year + s(x) + (1 | {})",
        "year + s(x) + s({}, bs = 're')",
        "s(year, k = 4) + (1 | {})",
        "s(x, by = year, k = 4) + (1 | {})",
        "s(x) + (1 | {}) + (0 + year | firm)",
        "year + s({0}, bs = 're') + s({0}, x, bs = 're')",
    ],
)
def test_a_trend_beside_its_random_effect_is_that_beside_a_copy(panel, terms):
    fit, twin = (lw.gam("y ~ " + terms.format(group), panel) for group in ("year", "copy"))
    assert fit.coef == approx(twin.coef, abs=1e-6)
    assert "sd(Intercept | year)" in fit.auxiliary
    new = pl.DataFrame({"year": [1995, 2010], "copy": [1995, 2010], "x": 0.5, "firm": 1})
    for column in ("estimate", "conf_low"):
        assert fit.predict(new)[column].to_numpy() == approx(twin.predict(new)[column].to_numpy())


def test_a_trend_has_its_slope_and_its_groups_their_name(panel):
    fit = lw.gam("y ~ year + s(x) + (1 | year)", panel)
    assert fit.slopes("year", group="typical")["estimate"][0] == approx(fit.coef[1])
    assert fit.smooth_effect("s(year)").columns[0] == "year"


@pytest.mark.parametrize("zero", [None, "~ year"])
def test_clustering_on_a_trend_leaves_it_a_trend(panel, zero):
    counts = panel.with_columns(n=pl.col("y").abs().round() * (pl.col("x") > 0.3))
    formula = "n ~ x" if zero else "n ~ year"
    fit, twin = (lw.glm(formula, counts, "poisson", zero=zero, cluster=name) for name in ("year", "copy"))
    assert fit.names == twin.names
    assert fit.se == approx(twin.se)
    assert "Cluster: year" in str(fit.summary())


@pytest.mark.parametrize(
    "text", ["firm + year", "~ firm + year", "(firm + year)", "firm*year", "firm/year", "firm - year", "firm & year"]
)
def test_two_groupings_are_not_arithmetic(panel, text):
    with pytest.raises(lw.LinkwiseError, match="one way only"):
        lw.glm("y ~ x", panel, cluster=text)
    with pytest.raises(lw.LinkwiseError, match="not one grouping"):
        lw.gam(f"y ~ s({text.lstrip('~')}, bs = 're')", panel)


@pytest.mark.parametrize(("text", "same"), [("firm:year", "cell"), ("~ firm:year", "cell"), ("~firm", "firm")])
def test_clusters_are_read_as_a_formula(panel, text, same):
    expected = lw.glm("y ~ x", panel, cluster=same).se
    assert lw.glm("y ~ x", panel, cluster=text).se == approx(expected)
    assert lw.glm("y ~ x", panel.lazy(), cluster=text).se == approx(expected)


def test_a_crossed_random_effect(panel):
    crossed, cells = (lw.gam(f"y ~ x + s({group}, bs = 're')", panel) for group in ("firm:year", "cell"))
    assert crossed.fitted() == approx(cells.fitted(), abs=1e-6)
