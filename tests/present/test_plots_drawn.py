"""Each plot holds the numbers of the public table that it draws."""

import io

import numpy as np
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

import linkwise as lw


def new_axes():
    return Figure(figsize=(5, 4), dpi=40).add_subplot()


@pytest.fixture
def ax():
    return new_axes()


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(5), 120
    x, g, years = rng.normal(size=n), rng.choice(list("abc"), n), rng.uniform(1, 4, n)
    herd = rng.integers(0, 8, n)
    return {
        "x": x,
        "z": rng.uniform(size=n),
        "g": g,
        "years": years,
        "herd": herd,
        "y": rng.poisson(years * np.exp(x / 2 + (g == "b"))),
        "yes": rng.random(n) < 1 / (1 + np.exp(-x)),
        "size": np.sin(2 * x) + rng.normal(size=8)[herd] + rng.normal(size=n) / 3,
    }


@pytest.fixture(scope="module")
def rates(data):
    return lw.glm("y ~ x + g", data, "poisson", exposure="years")


@pytest.fixture(scope="module")
def orings():
    return lw.glm("cbind(damage, 6 - damage) ~ temp", lw.datasets.challenger(), "binomial")


def estimates(ax):
    return [line.get_xydata().T for line in ax.lines if line.get_gid() == "estimate"]


def of_kind(ax, kind):
    return [drawn for drawn in ax.collections if isinstance(drawn, kind)]


def band(ax, which=-1):
    x, y = of_kind(ax, PolyCollection)[which].get_paths()[0].vertices.T
    return np.transpose([(y[x == at].min(), y[x == at].max()) for at in np.unique(x)])


def caption(ax):
    return " ".join(next(text for text in ax.texts if text.get_gid() == "caption").get_text().split())


def bars(ax):
    return np.array(of_kind(ax, LineCollection)[0].get_segments())[:, :, 0]


def limits(table):
    return np.array([table["conf_low"], table["conf_high"]])


def test_the_curve_and_band_are_the_predictions_at_the_stated_values(rates, data, ax):
    assert rates.plot("x", ax=ax, level=0.9) is ax
    ((x, y),) = estimates(ax)
    table = rates.predict({"x": x, "g": "a", "years": data["years"].mean()}, level=0.9)
    assert (x[0], x[-1]) == (data["x"].min(), data["x"].max())
    assert_allclose(y, table["estimate"])
    assert_allclose(band(ax), limits(table))
    assert f"90% confidence band. Held at years = {data['years'].mean():.4g}, g = a." in caption(ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")


def test_the_data_are_split_by_level_and_scaled_to_the_exposure(rates, data, ax):
    rates.plot("x", by="g", ax=ax, at={"years": 2})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("abc")
    for level, (x, y), points in zip("abc", estimates(ax), of_kind(ax, PathCollection), strict=True):
        own = data["g"] == level
        assert_allclose(y, rates.predict({"x": x, "g": level, "years": 2})["estimate"])
        assert_allclose(points.get_offsets().T, [data["x"][own], (2 * data["y"] / data["years"])[own]])


def test_the_prediction_band_steps_through_shares_of_the_trials(orings, ax):
    orings.plot(ax=ax, at={"temp": [30, 85]}, prediction=True, simultaneous=True)
    ((x, _),) = estimates(ax)
    steps = [line.get_ydata() for line in ax.lines if line.get_drawstyle() == "steps-mid"]
    table = orings.predict_interval({"temp": x})
    assert (x[0], x[-1]) == (30, 85)
    assert_allclose(steps, [table["pred_low"] / 6, table["pred_high"] / 6])
    dashed = [line.get_ydata() for line in ax.lines if line.is_dashed()]
    assert_allclose(dashed, limits(orings.predict({"temp": x}, simultaneous=True)))


def test_a_factor_gets_a_point_for_each_level(rates, data, ax):
    rates.plot("g", ax=ax, at={"x": 0, "years": 1})
    assert [label.get_text() for label in ax.get_xticklabels()] == list("abc")
    assert_allclose(estimates(ax)[0][1], rates.predict({"g": list("abc"), "x": 0, "years": 1})["estimate"])


def test_large_data_are_sampled_without_losing_a_rare_outcome(ax):
    x = np.random.default_rng(0).normal(size=50_000)
    lw.glm("y ~ x", {"x": x, "y": np.arange(50_000) < 40}, "binomial").plot(ax=ax)
    outcomes = of_kind(ax, PathCollection)[0].get_offsets()[:, 1]
    assert outcomes.sum() == 40 and len(outcomes) <= 3000
    assert "of the 50,000 rows are drawn" in caption(ax)


def test_many_levels_are_sorted_and_not_named(ax):
    data = {"g": [f"s{i}" for i in range(300)] * 2, "y": np.random.default_rng(0).normal(size=600)}
    fit = lw.glm("y ~ g", data)
    assert not fit.plot(ax=ax).get_xticklabels() and (np.diff(estimates(ax)[0][1]) >= 0).all()
    assert len(bars(forest := fit.plot_coefficients(ax=new_axes()))) == 10 and "289 more" in caption(forest)
    assert len(bars(fit.plot_coefficients("g", new_axes()))) == 299


def test_dates_label_their_axis(ax):
    days = np.datetime64("2020-01-01") + np.arange(0, 1200, 40).astype("timedelta64[D]")
    lw.glm("y ~ day", {"day": days, "y": np.arange(30) % 7}).plot(ax=ax)
    assert "2022" in [label.get_text() for label in ax.get_xticklabels()]


def test_a_dollar_sign_is_not_mathematics():
    bad, rng = r"$\frac{$", np.random.default_rng(0)
    data = {f"x {bad}": rng.normal(size=30), f"g {bad}": [f"_a{bad}", f"b{bad}"] * 15, f"y {bad}": rng.poisson(3, 30)}
    x, g, y = data
    fit = lw.glm(f"`{y}` ~ `{x}` + `{g}`", data, "poisson")
    for draw in (lambda ax: fit.plot(x, g, ax), lambda ax: fit.plot(g, ax=ax), lambda ax: fit.plot_coefficients(ax=ax)):
        ax = draw(new_axes())
        ax.figure.savefig(io.BytesIO())
        texts = [text for text in ax.findobj(Text) if "$" in text.get_text()]
        assert texts and not any(text.get_parse_math() for text in texts)
    assert fit.plot(x, g, new_axes()).get_legend().get_texts()[0].get_text() == f"_a{bad}"


def test_the_forest_plot_is_confint(rates, ax):
    rates.plot_coefficients(ax=ax, exponentiate=True)
    assert_allclose(bars(ax).T, limits(rates.confint(exponentiate=True))[:, 1:])
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Rate ratio")


def test_an_infinite_end_is_an_arrow_at_the_edge(ax):
    lw.glm("y ~ x", {"x": range(8), "y": [0] * 4 + [1] * 4}, "binomial").plot_coefficients(ax=ax)
    (arrow,) = [line for line in ax.lines if line.get_marker() == ">"]
    assert arrow.get_xdata()[0] == bars(ax)[0, 1] == ax.get_xlim()[1]


def test_the_profile_and_parabola_cross_the_cut_off_at_their_limits(orings, ax):
    profile, parabola, cutoff = orings.plot_profile("temp", ax).lines
    assert_allclose(cutoff.get_ydata(), stats.chi2.ppf(0.95, 1))
    assert_allclose(parabola.get_ydata(), ((parabola.get_xdata() - orings.coef[1]) / orings.se[1]) ** 2, rtol=1e-6)
    assert_allclose(np.interp(limits(orings.confint("temp", method="profile")), *profile.get_data()), 3.8415, rtol=2e-3)


def test_methods_side_by_side_leave_out_the_invalid(orings, data, ax):
    new = {"temp": [30]}
    expected = [limits(orings.predict(new, method=name))[:, 0] for name in ("wald", "delta", "profile", "rstar")]
    assert_allclose(bars(orings.plot_methods(new, ax=ax)), expected)
    robust = lw.glm("y ~ x", data, "poisson", vcov="HC3")
    assert len(bars(other := robust.plot_methods("x", ax=new_axes()))) == 2 and "Not valid here" in caption(other)


def test_the_distribution_is_poisson_at_the_mean_and_its_limits(rates, ax):
    new = {"x": 1, "g": "b", "years": 1}
    mean = rates.predict(new)
    for line, column in zip(rates.plot_distribution(new, ax).lines, ("estimate", "conf_low", "conf_high"), strict=True):
        assert_allclose(line.get_ydata(), stats.poisson.pmf(line.get_xdata(), mean[column][0]), rtol=1e-6)


def test_the_qq_plot_counts_each_repeat_of_a_row(data, ax):
    fit = lw.glm("size ~ x", data, frequency=np.full(120, 2))
    expected, observed = of_kind(fit.plot_qq(ax), PathCollection)[0].get_offsets().T
    assert_allclose(expected, stats.norm.ppf((np.arange(240) + 0.5) / 240))
    assert_allclose(observed, np.sort(np.repeat(fit.residuals("response"), 2)) / np.sqrt(fit.dispersion), atol=1e-9)


def test_residuals_are_against_the_fitted_means(rates, ax):
    points = of_kind(rates.plot_residuals("pearson", ax), PathCollection)[0].get_offsets()
    assert_allclose(points.T, [rates.fitted(), rates.residuals("pearson")])


def test_the_rootogram_hangs_the_observed_from_the_expected(rates, data, ax):
    rates.plot_rootogram(ax)
    observed = np.bincount(data["y"])
    expected = stats.poisson.pmf(np.arange(len(observed))[:, None], rates.fitted()).sum(axis=1)
    assert_allclose([bar.get_height() ** 2 for bar in ax.patches], observed, atol=1e-9)
    assert_allclose([(bar.get_y() + bar.get_height()) ** 2 for bar in ax.patches], expected, atol=1e-6)


def test_smooths_draw_as_curves_maps_and_caterpillars(data, ax):
    fit = lw.gam(
        "size ~ s(x) + te(z, years, k = 3) + s(herd, bs = 're')",
        data | {"herd": data["herd"].astype("U1").astype(object) + "h"},
    )
    table = fit.smooth_effect("s(x)", simultaneous=True)
    assert_allclose(band(fit.plot_smooth("s(x)", ax, simultaneous=True)), limits(table))
    surface = fit.plot_smooth("te(z,years)", new_axes())
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("z", "years")
    assert_allclose(surface.get_ylim(), [data["years"].min(), data["years"].max()])
    assert_allclose(
        np.sort(bars(fit.plot_smooth("s(herd)", new_axes()))[:, 0]), np.sort(fit.smooth_effect("s(herd)")["conf_low"])
    )


def test_groups_draw_as_curves_and_caterpillars(data, ax):
    fit = lw.glmm("size ~ x + (1 | herd)", data)
    curves = of_kind(fit.plot_groups(ax=ax), LineCollection)[0].get_segments()
    assert len(curves) == 8 and "typical group" in caption(ax)
    assert_allclose(curves[3][:, 1], fit.predict({"x": curves[3][:, 0], "herd": 3})["estimate"])
    modes = fit.random_effects().sort("estimate", descending=True)
    caterpillar = fit.plot_random_effects(ax=new_axes())
    assert_allclose(bars(caterpillar).T, limits(modes))
    assert [label.get_text() for label in caterpillar.get_yticklabels()] == modes["level"].to_list()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"variable": "X"}, "Did you mean 'x'"),
        ({"variable": "y"}, "not a predictor"),
        ({}, "Say which predictor"),
        ({"variable": "x", "by": "x"}, "another predictor"),
        ({"variable": "x", "at": {"g": "z"}}, "not fitted to"),
        ({"variable": "x", "at": {"g": ["a", "b"]}}, 'by="g"'),
        ({"variable": "x", "at": {"x": 1}}, "two ends"),
        ({"variable": "x", "scale": "link", "prediction": True}, "link scale"),
        ({"variable": "x", "ax": "left"}, "one matplotlib Axes"),
    ],
)
def test_mistakes_are_explained(rates, options, words):
    with pytest.raises(lw.LinkwiseError, match=words):
        rates.plot(**options)


def test_a_yes_or_no_has_no_prediction_band(data, ax):
    with pytest.raises(lw.MethodError, match="0 or 1"):
        lw.glm("yes ~ x", data, "binomial").plot(ax=ax, prediction=True)


def test_a_legend_does_not_cover_error_bars(ax):
    rows = {"y": np.arange(24) % 5, "g": list("abc") * 8, "h": list("uv") * 12}
    lw.glm("y ~ g + h", rows).plot("g", by="h", ax=ax)
    ax.figure.savefig(io.BytesIO())
    assert ax.get_legend().get_window_extent().x0 >= ax.get_window_extent().x1
