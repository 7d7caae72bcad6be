"""Parquet files and LazyFrames, with the thresholds lowered so that a small table is streamed in several parts."""

import pickle

import numpy as np
import polars as pl
import pytest
from scale.agreement import MODELS, assert_same_fit, assert_same_table

import linkwise as lw
from linkwise.data import streams


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(streams, "SMALL_CELLS", 100)
    monkeypatch.setattr(streams, "PARTITION_ROWS", 400)


@pytest.fixture
def rows(table):
    return pl.from_pandas(table)


@pytest.fixture
def path(rows, tmp_path):
    rows.write_parquet(tmp_path / "all [1].parquet", row_group_size=250)
    return tmp_path / "all [1].parquet"


@pytest.mark.parametrize("kept", [0, streams.KEPT_BYTES])
@pytest.mark.parametrize("model", MODELS)
def test_a_streamed_fit_is_the_fit_in_memory(model, kept, rows, path, streamed, monkeypatch):
    monkeypatch.setattr(streams, "KEPT_BYTES", kept)
    assert_same_fit(lw.glm(data=path, **MODELS[model]), lw.glm(data=rows, **MODELS[model]))


@pytest.mark.parametrize("is_large", [False, True])
def test_folders_patterns_and_queries(is_large, rows, tmp_path, request):
    if is_large:
        request.getfixturevalue("streamed")
    rows.write_parquet(tmp_path / "hive", partition_by="site")
    (tmp_path / "hive" / "_SUCCESS").write_text("done")
    for at, part in enumerate([rows[:700], rows[:0], rows[700:]]):
        part.write_parquet(tmp_path / f"part{at}.parquet")
    query = pl.concat([rows, rows.with_columns(years=-1.0)]).lazy().filter(pl.col("years") > 0)
    expected = lw.glm(data=rows, **MODELS["factors"])
    for data in (
        tmp_path / "hive",
        str(tmp_path / "part*.parquet"),
        pl.scan_parquet(tmp_path / "part*.parquet"),
        query,
    ):
        assert_same_fit(lw.glm(data=data, **MODELS["factors"]), expected)


def test_a_few_columns_of_a_wide_file_are_fitted_in_memory(rows, path, monkeypatch):
    monkeypatch.setattr(streams, "SMALL_CELLS", 3 * rows.height)
    np.testing.assert_array_equal(lw.glm("amount ~ x", path).fitted(), lw.glm("amount ~ x", rows).fitted())


def test_inference_on_a_stream(rows, path, streamed):
    fit, expected = (lw.glm(data=data, **MODELS["factors"]) for data in (path, rows))
    fit = pickle.loads(pickle.dumps(fit))
    assert_same_table(fit.confint(["z", "sitewest"]), expected.confint(["z", "sitewest"]), 1e-7)
    assert_same_table(fit.anova(), expected.anova(), 1e-7)
    assert_same_table(fit.predict(rows[:5]), expected.predict(rows[:5]))
    assert "sitewest" in str(fit.summary())
    for method in (fit.fitted, fit.residuals, fit.predict):
        with pytest.raises(lw.MethodError, match="needs every row in memory"):
            method()


def test_nested_models_are_compared_wherever_their_rows_are(rows, path, streamed):
    small, large, other = "count ~ x", "count ~ poly(x, 2) + site", "count ~ years"
    expected = lw.anova(lw.glm(small, rows, "poisson"), lw.glm(large, rows, "poisson"))
    fit = lw.glm(large, path, "poisson")
    for data in (path, rows):
        assert_same_table(lw.anova(lw.glm(small, data, "poisson"), fit), expected)
    with pytest.raises(lw.MethodError, match="not nested"):
        lw.anova(lw.glm(other, path, "poisson"), fit)
    with pytest.raises(lw.MethodError, match="different rows"):
        lw.anova(lw.glm(small, rows.with_columns(pl.col("count").reverse()), "poisson"), fit)


def test_a_query_as_new_data_gives_a_query(rows, path):
    fit = lw.glm(data=rows, **MODELS["factors"])
    lazy = fit.predict(pl.scan_parquet(path, glob=False), level=0.9)
    assert isinstance(lazy, pl.LazyFrame)
    assert_same_table(lazy.collect(), fit.predict(rows, level=0.9))
    assert lazy.filter(pl.col("estimate") > 1).select("conf_low").collect().height > 0
    with pytest.raises(lw.MethodError, match="simultaneous"):
        fit.predict(rows.lazy(), simultaneous=True)


def test_only_rows_that_do_not_fit_are_read_again(path, streamed, monkeypatch):
    passes = []
    frames = streams.Stream._frames
    monkeypatch.setattr(streams.Stream, "_frames", lambda *arguments: passes.append(1) or frames(*arguments))
    lw.glm("event ~ z + site", path, "binomial")
    assert len(passes) <= 3


@pytest.mark.parametrize(
    ("column", "value", "words"), [("site", "North", "'North' in row 1001"), ("count", -1, "-1 in row 1001")]
)
def test_a_fault_is_named_by_its_row_in_the_whole(column, value, words, rows, streamed):
    rows = rows.with_columns(
        pl.when(pl.int_range(pl.len()) >= 800).then(pl.lit("west")).otherwise("site").alias("site")
    )
    rows[1000, column] = value
    with pytest.raises(lw.DataError, match=words):
        lw.glm("count ~ site", rows.lazy(), "poisson")


def test_a_file_that_changes_is_not_mixed_into_an_old_fit(rows, path, streamed):
    fit = lw.glm("amount ~ x", path)
    rows.with_columns(amount=1.0).write_parquet(path)
    with pytest.raises(lw.DataError, match="has changed"):
        _ = pickle.loads(pickle.dumps(fit)).loglik


def test_sources_that_cannot_be_read(rows, tmp_path, streamed):
    with pytest.raises(lw.DataError, match="no Parquet files"):
        lw.glm("amount ~ x", tmp_path / "*.parquet")
    rows.write_parquet(tmp_path / "a.parquet")
    rows.drop("x").write_parquet(tmp_path / "b.parquet")
    with pytest.raises(lw.DataError, match="same columns"):
        lw.glm("amount ~ x", tmp_path)
    (tmp_path / "a.parquet").write_text("amount,x")
    with pytest.raises(lw.DataError, match=r"a\.parquet cannot be read"):
        lw.glm("amount ~ x", tmp_path / "a.parquet")
    with pytest.raises(lw.OptionError, match="name of a column"):
        lw.glm("amount ~ x", rows.lazy(), weights=np.ones(rows.height))


def test_identifiers_are_refused_in_a_stream(monkeypatch):
    monkeypatch.setattr(streams, "SMALL_CELLS", 100)
    query = pl.select(y=pl.int_range(30_000)).lazy().with_columns(id=pl.format("p{}", "y"))
    with pytest.raises(lw.LimitError, match="each level of id"):
        lw.glm("y ~ id", query)


def test_a_gam_on_a_stream(rows, path, streamed):
    fit, expected = (
        lw.gam("count ~ s(x) + s(z, bs = 'cr') + s(clinic, bs = 're') + site", data, "poisson") for data in (path, rows)
    )
    assert_same_table(fit.predict(rows[::100]), expected.predict(rows[::100]), 1e-7)
    assert_same_table(fit.smooths(), expected.smooths(), 1e-6)
    assert "s(x)" in str(fit.summary())
