"""The rows that are fitted are all those of a folder or a query, once each."""

import io
import pickle
import tempfile
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import linkwise as lw
from linkwise.data import streams


@pytest.fixture(params=["in memory", "streamed"])
def size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(streams, "SMALL_CELLS", 2)
        monkeypatch.setattr(streams, "PARTITION_ROWS", 200)
        monkeypatch.setattr(streams, "KEPT_BYTES", 0)


def write(path, y=(1.0, 2.0, 4.0), **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"y": y, **columns}).write_parquet(path)


def test_every_part_counts_once(tmp_path, size):
    top = tmp_path / "top"
    for name in ("top/a.parquet", "top/0001_0", "top/b.parquet.gzip", "top/in/c.PQ", "top/_k=1/d.pq", "far/e.parquet"):
        write(tmp_path / name)
    write(top / "_temporary/unfinished.parquet")
    (top / "far").symlink_to(tmp_path / "far")
    (top / "latest").symlink_to(top / "in")
    (top / "in/circle").symlink_to(top)
    (top / "README.txt").write_text("Claims")
    (top / "done").touch()
    assert [lw.glm("y ~ 1", data).nobs for data in (top, top / "*", top / "0001_0")] == [18, 18, 3]


def test_a_pattern_skips_unfinished_work(tmp_path):
    write(tmp_path / "in/a.parquet")
    write(tmp_path / "_temporary/0/a.parquet")
    assert lw.glm("y ~ 1", tmp_path / "**/*.parquet").nobs == 3


@pytest.mark.parametrize("name", ["late.csv", "part-1.orc", "0002_0"])
def test_a_part_of_another_format_is_not_passed_over(tmp_path, name):
    write(tmp_path / "a.parquet")
    (tmp_path / name).write_text("y\n8\n")
    with pytest.raises(lw.DataError, match=name):
        lw.glm("y ~ 1", tmp_path)
    assert lw.glm("y ~ 1", tmp_path / "*.parquet").nobs == 3


@pytest.mark.parametrize("name", ["b.parquet", "year=2020"])
def test_a_broken_link_is_not_passed_over(tmp_path, name):
    write(tmp_path / "a.parquet")
    (tmp_path / name).symlink_to(tmp_path / "unmounted")
    with pytest.raises(lw.DataError, match="cannot be read"):
        lw.glm("y ~ 1", tmp_path)


def test_parts_may_differ_in_the_width_of_a_type_but_not_in_its_kind(tmp_path, size):
    write(tmp_path / "a.parquet", [None, None])
    write(tmp_path / "b.parquet", [1, 2])
    write(tmp_path / "c.parquet", [0.25, 0.75])
    fit = lw.glm("y ~ 1", tmp_path)
    assert (fit.coef[0], fit.n_dropped) == (approx(1), 2)
    write(tmp_path / "d.parquet", ["low"])
    with pytest.raises(lw.DataError, match="different types"):
        lw.glm("y ~ 1", tmp_path)


def test_partition_columns(tmp_path, size):
    top = tmp_path / "run=3/y=9/top"
    for code, month, y in (("007", "01", 1.0), ("7", "02", 5.0), ("a%20b", "12", 6.0)):
        write(top / f"code={code}/month={month}/0.parquet", [y - 1, y + 1])
    fit = lw.glm("y ~ 0 + code", top)
    assert dict(zip(fit.names, fit.coef, strict=True)) == approx({"code007": 1, "code7": 5, "codea b": 6})
    assert lw.glm("y ~ .", top).names == ("(Intercept)", "code7", "codea b", "month")
    by_month = lw.glm("y ~ month", top)
    assert by_month.coef[1] == approx(np.polyfit([1, 2, 12], [1, 5, 6], 1)[0])
    assert by_month.predict(top / "code=7/month=02")["month"].to_list() == [2, 2]


def test_partition_names_that_are_equal_as_numbers_stay_apart(tmp_path):
    for version in ("1.1", "1.10"):
        write(tmp_path / f"version={version}/0.parquet")
    assert lw.glm("y ~ factor(version)", tmp_path).rank == 2


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/x", "_spark_metadata/0"])
def test_the_files_of_a_logged_table_are_never_just_stacked(tmp_path, log):
    write(tmp_path / "t/data/k=1/stale.parquet")
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).write_text("{}")
    for place in ("", "t", "t/data", "t/data/k=1", "t/**/*.parquet"):
        with pytest.raises(lw.DataError, match=r"its log|The log"):
            lw.glm("y ~ 1", tmp_path / place)


def test_a_delta_table_is_read_by_its_log(tmp_path, size):
    pytest.importorskip("deltalake")
    pl.DataFrame({"y": [50.0, 60.0]}).write_delta(tmp_path)
    pl.DataFrame({"y": [1.0, 2.0, 6.0]}).write_delta(tmp_path, mode="overwrite")
    fit = lw.glm("y ~ 1", tmp_path)
    pl.DataFrame({"y": [70.0]}).write_delta(tmp_path, mode="append")
    assert (fit.nobs, fit.coef[0], fit.null_deviance) == (3, approx(3), approx(14))


@pytest.fixture
def people():
    rng = np.random.default_rng(3)
    x = rng.normal(size=600)
    return pl.DataFrame({"id": range(600), "x": x, "g": rng.choice(list("abcde"), 600), "y": rng.poisson(np.exp(x))})


QUERIES = {
    "join": lambda d: d.drop("x").join(d.select("id", "x").reverse(), on="id"),
    "group_by": lambda d: pl.concat([d, d]).group_by("id", "g").agg(pl.col("x", "y").mean()),
    "unique": lambda d: pl.concat([d, d]).unique(),
    "shuffle": lambda d: d.sort(pl.col("id").shuffle()),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_the_order_of_a_query_does_not_matter(people, tmp_path, query, size):
    people.write_parquet(tmp_path / "a.parquet")
    found, expected = (
        [lw.glm(formula, data, "poisson") for formula in ("y ~ g", "y ~ ns(x, 2) + g")]
        for data in (query(pl.scan_parquet(tmp_path / "a.parquet")), people)
    )
    assert found[1].coef == approx(expected[1].coef)
    assert pickle.loads(pickle.dumps(found[1])).aic == approx(expected[1].aic)
    assert lw.anova(*found)["statistic"][1] == approx(lw.anova(*expected)["statistic"][1])


def test_an_unseeded_sample_is_drawn_once(people, size, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fit = lw.glm("x ~ 1", people.lazy().filter(pl.col("id").shuffle() < 300))
    assert (fit.nobs, fit.deviance) == (300, approx(fit.null_deviance))
    assert fit.score(fit.coef) == approx([0], abs=1e-8)


def test_an_array_is_not_paired_with_rows_in_no_order(people):
    joined, weights = QUERIES["join"](people.lazy()), np.arange(1.0, 601)
    with pytest.raises(lw.OptionError, match="name of a column"):
        lw.glm("y ~ x", joined, weights=weights)
    expected = lw.glm("y ~ x", people, weights=weights)
    assert lw.glm("y ~ x", joined.sort("id"), weights=weights).coef == approx(expected.coef)
    with pytest.raises(lw.OptionError, match="name of a column"):
        expected.predict_interval(joined, weights=weights)


def test_a_query_over_a_file_that_has_changed_is_refused(people, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "SMALL_CELLS", 2)
    people.write_csv(tmp_path / "a.csv")
    fit = pickle.dumps(lw.glm("y ~ x", pl.scan_csv(tmp_path / "a.csv")))
    people.with_columns(pl.col("y") + 1).write_csv(tmp_path / "a.csv")
    with pytest.raises(lw.DataError, match="has changed"):
        _ = pickle.loads(fit).loglik


@pytest.mark.parametrize("method", ["predict", "predict_interval"])
@pytest.mark.parametrize("first", [(None, "a", 3), (0.0, "a", 1), (0.0, "unseen", 3)])
@pytest.mark.parametrize(
    ("fitter", "terms"), [(lw.glm, "x"), (lw.gam, "x + s(g, bs = 're')"), (lw.glmm, "x + (1 | g)")]
)
def test_the_parts_of_a_lazy_prediction_have_the_same_columns(people, fitter, terms, first, method, tmp_path):
    data = people.head(80).with_columns(n=pl.col("y") + pl.col("id") % 3 + 1)
    predict = getattr(fitter(f"cbind(y, n - y) ~ {terms}", data, "binomial"), method)
    rows = [first, (1.0, "b", 1), (None, "b", 2), (2.0, "unseen", 4)]
    new = pl.DataFrame(rows, ["x", "g", "n"], orient="row")
    expected = predict(new)
    assert_frame_equal(predict(pl.concat([part.lazy() for part in new.iter_slices(1)])).collect(), expected)
    assert predict(new.lazy().head(0)).collect().schema == expected.schema
    parts = dd.from_pandas(pd.concat([new[:1].to_pandas(), new.to_pandas()], ignore_index=True), npartitions=5)
    predict(parts.loc[parts.index > 0]).to_parquet(tmp_path, write_index=False)
    assert_frame_equal(pl.read_parquet(tmp_path), expected)


def test_the_local_scheduler_does_not_race_with_slow_pickling(people, monkeypatch):
    class Slow(pickle.Pickler):
        def reducer_override(self, value):
            time.sleep(0.003 * isinstance(value, np.ndarray))
            return NotImplemented

    def dumps(value, *arguments, **options):
        if options or not isinstance(value, list):
            return dump(value, *arguments, **options)
        Slow(buffer := io.BytesIO(), *arguments).dump(value)
        return buffer.getvalue()

    delays, dump, load = np.random.default_rng(0), pickle.dumps, pickle.loads

    def loads(*arguments, **options):
        time.sleep(0.02 * delays.random())
        return load(*arguments, **options)

    monkeypatch.setattr(pickle, "dumps", dumps)
    monkeypatch.setattr(pickle, "loads", loads)
    with dask.config.set(scheduler="threads", num_workers=32):
        fit = lw.glm("y ~ x", dd.from_pandas(people.to_pandas(), npartitions=16), "poisson", frequency="id")
    assert fit.coef == approx(lw.glm("y ~ x", people, "poisson", frequency="id").coef)


def test_parts_need_not_all_have_a_stored_index(tmp_path):
    rows = pd.DataFrame({"x": [1.0, 2, 3, 5], "y": [2.0, 1, 4, 4]})
    rows.to_parquet(tmp_path / "a.parquet")
    rows.iloc[[0, 3, 1]].to_parquet(tmp_path / "b.parquet")
    fit = lw.glm("y ~ .", tmp_path)
    assert (fit.names, fit.nobs) == (("(Intercept)", "x"), 7)
