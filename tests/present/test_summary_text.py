"""The summary, as text and as HTML."""

import html
import math
import pickle
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkwise as lw
from linkwise.present import numbers
from linkwise.present.literal import abridged

ORINGS = "cbind(damage, 6 - damage) ~ temp"


def line(summary, start):
    return next(row for row in str(summary).splitlines() if row.startswith(start))


def prose(summary):
    return " ".join(str(summary).split())


def quartiles(summary):
    rows = str(summary).splitlines()
    return rows[rows.index("Deviance residuals:") + 2].split()


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(3)
    x = rng.normal(size=60)
    return {"x": x, "g": rng.choice(list("abc"), 60), "y": rng.poisson(np.exp(1 + x / 2)), "w": rng.integers(0, 4, 60)}


def test_the_figures_are_those_that_r_prints():
    summary = lw.glm(ORINGS, lw.datasets.challenger(), "binomial").summary()
    assert line(summary, "temp").split() == ["temp", "-0.21623", "0.05318", "-4.066", "4.78e-05", "***"]
    assert quartiles(summary) == ["-0.9529", "-0.7345", "-0.4393", "-0.2079", "1.9565"]
    for words in ("z value", "38.898 on 22 degrees", "16.912 on 21 degrees", "AIC: 33.675", "taken to be 1"):
        assert words in str(summary)


def test_an_estimated_dispersion_gives_t_tests(counts):
    fit = lw.glm("y ~ x", counts, "quasipoisson")
    assert "Pr(>|t|)" in str(fit.summary())
    assert line(fit.summary(), "AIC") == "AIC: NA"
    assert float(line(fit.summary(), "Dispersion").split()[-1]) == pytest.approx(fit.dispersion, rel=1e-4)


def test_frequencies_summarise_as_repeated_rows(counts):
    repeated = {name: np.repeat(values, counts["w"]) for name, values in counts.items()}
    short, long = lw.glm("y ~ x", counts, "poisson", frequency="w"), lw.glm("y ~ x", repeated, "poisson")
    assert quartiles(short.summary()) == quartiles(long.summary())
    for start in ("x ", "Null", "Residual", "AIC"):
        assert line(short.summary(), start) == line(long.summary(), start)
    assert f"{(counts['w'] == 0).sum()} rows of zero weight" in str(short.summary())


def test_it_names_the_success_and_the_dropped_rows():
    data = {"y": ["no", "yes", "no", "yes", "yes", "no", "no"], "x": [1, 2, 3, None, 5, 6, 2]}
    text = str(lw.glm("y ~ x", data, "binomial").summary())
    assert "Success: y is 'yes'" in text
    assert "1 row dropped for missing values in 'x'" in text


def test_separation_gets_a_marked_likelihood_ratio_test():
    summary = lw.glm("y ~ x", {"x": range(8), "y": [0] * 4 + [1] * 4}, "binomial").summary()
    cells = line(summary, "x ").split()
    assert cells[1:3] == ["Inf", "NA"] and cells[-1] == "LR"
    assert float(cells[3]) == pytest.approx(math.sqrt(16 * math.log(2)), abs=1e-3)
    assert "Separation" in prose(summary) and "Hauck-Donner" in prose(summary)


def test_an_aliased_column_is_named(counts):
    summary = lw.glm("y ~ x + I(2 * x)", counts, "poisson").summary()
    assert line(summary, "I(2 * x)").split()[-4:] == ["NA"] * 4
    assert "not estimable (NA): I(2 * x)." in prose(summary)


def test_overdispersion_names_a_family():
    y = np.random.default_rng(0).negative_binomial(1, 0.15, 100)
    assert "negative_binomial" in prose(lw.glm("y ~ 1", {"y": y}, "poisson").summary())


def test_streamed_data_lose_only_the_residuals(counts):
    dask = pytest.importorskip("dask.dataframe")
    table = pl.DataFrame(counts).to_pandas()
    whole, parts = (lw.glm("y ~ x + g", data, "poisson") for data in (table, dask.from_pandas(table, npartitions=3)))
    assert "Deviance residuals" not in str(parts.summary())
    for start in ("gb", "Null", "Residual", "AIC"):
        assert line(parts.summary(), start) == line(whole.summary(), start)


def test_gams_and_mixed_models_add_their_tables(counts):
    additive = lw.gam("y ~ s(x)", counts, "poisson")
    assert float(line(additive.summary(), "s(x)").split()[1]) == pytest.approx(additive.smooths()["edf"][0], abs=1e-3)
    assert "s(x).1" not in str(additive.summary()) + repr(additive)
    assert "Random effects:" in str(lw.glmm("y ~ x + (1 | g)", counts, "poisson").summary())


def test_labels_are_never_live():
    labels = ["a", "<script>alert(1)</script>", "red\x1b[31m\nline"]
    fit = lw.glm("y ~ g", {"g": pl.Series(labels * 3, dtype=pl.Enum(labels)), "y": [1, 2, 4, 2, 5, 3, 1, 1, 8]})
    page = fit._repr_html_()
    assert "<script" not in page and labels[1] in html.unescape(page)
    assert "\x1b" not in str(fit.summary()) + repr(fit) + page
    assert line(fit.summary(), "gred").startswith(r"gred\x1b[31m\nline")


def test_a_page_folds_a_wide_factor_and_keeps_what_follows_it():
    rng = np.random.default_rng(0)
    data = {"g": [f"s{i}" for i in range(80)] * 3, "last": rng.normal(size=240), "y": rng.normal(size=240)}
    fit = lw.glm("y ~ g + last", data)
    shown, folded = fit.summary()._repr_html_().split("<details>")
    assert ">last<" in shown and "69 more rows" in folded
    assert len(re.findall(r">gs\d+<", shown + folded)) == 79
    assert len(repr(fit).splitlines()) < 35


def test_a_summary_pickles(counts):
    summary = lw.glm("y ~ x", counts, "poisson").summary()
    assert str(pickle.loads(pickle.dumps(summary))) == str(summary)


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=1, max_size=5))
def test_printed_numbers_keep_four_digits(values):
    assert [float(cell) for cell in numbers.aligned(values)] == pytest.approx(values, rel=5.1e-4, abs=0)


def test_shortened_names_stay_distinct():
    names = [f"Department of very long names, unit {unit}, in the northern region" for unit in ("1", "2", "12")]
    short = abridged(names, 24)
    assert len(set(short)) == 3 and max(map(len, short)) <= 24
