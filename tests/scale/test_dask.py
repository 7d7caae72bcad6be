"""Dask DataFrames, on the local scheduler and on two worker processes that these tests start on loopback."""

import os
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scale.agreement import MODELS, assert_same_fit, assert_same_table

import linkwise as lw
from linkwise.data import dask as clusters


def partitioned(table):
    """Two of the partitions are empty, the first among them."""
    bounds = [0, 0, 400, 400, 1100, len(table)]
    return dd.from_map(lambda start, stop: table.iloc[start:stop], bounds[:-1], bounds[1:], meta=table.iloc[:0])


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


@pytest.mark.parametrize("kept", [0, clusters.KEPT_BYTES])
def test_the_local_scheduler_gives_the_fit_in_memory(kept, table, monkeypatch):
    monkeypatch.setattr(clusters, "KEPT_BYTES", kept)
    assert_same_fit(lw.glm(data=partitioned(table), **MODELS["factors"]), lw.glm(data=table, **MODELS["factors"]))


@pytest.mark.parametrize("model", MODELS)
def test_workers_give_the_fit_in_memory(model, table, client):
    assert_same_fit(lw.glm(data=partitioned(table), **MODELS[model]), lw.glm(data=table, **MODELS[model]))


def test_categories_that_each_partition_found_for_itself(table):
    kinds = {"site": "category", "times": "category"}
    fit, expected = (lw.glm("amount ~ site + times", data.astype(kinds)) for data in (partitioned(table), table))
    assert_same_fit(fit, expected)


def test_columns_of_python_objects(table):
    days = pd.Series(pd.date_range("2020-01-01", periods=len(table)).date, dtype=object)
    objects = table.assign(day=days, late=table["late"].astype(object))
    with dask.config.set({"dataframe.convert-string": False}):
        fit, expected = (lw.glm("amount ~ day + I(late == 'u')", data) for data in (partitioned(objects), objects))
    assert_same_fit(fit, expected)
    new = {"day": ["2021-06-01"], "late": ["u"]}
    assert_same_table(fit.predict(new), expected.predict(new))


def test_inference_on_workers(table, client):
    data = partitioned(table)
    fit, expected = (lw.glm("count ~ z + site", source, "poisson") for source in (data, table))
    assert "sitewest" in str(fit.summary())
    assert_same_table(fit.confint(method="wald"), expected.confint(method="wald"))
    assert_same_table(fit.confint(), expected.confint(), 1e-7)
    assert_same_table(fit.test("z = 0.4"), expected.test("z = 0.4"), 1e-7)
    assert_same_table(fit.predict(table[:5]), expected.predict(table[:5]))
    smaller = (lw.glm("count ~ z", source, "poisson") for source in (data, table))
    assert_same_table(*map(lw.anova, smaller, (fit, expected), strict=False))
    for lazy in (fit.predict(data), fit.predict()):
        assert isinstance(lazy, dd.DataFrame)
        assert_same_table(lazy.compute(), expected.predict(table))
    assert_same_table(fit.predict_interval(data).compute(), expected.predict_interval(table))
    for method in (fit.fitted, fit.residuals, lambda: fit.confint(method="bootstrap")):
        with pytest.raises(lw.MethodError, match="needs every row in memory"):
            method()


def test_workers_keep_the_rows_and_send_only_sums(client, monkeypatch):
    def part(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame({"y": rng.integers(0, 2, 30_000), "x": rng.normal(size=30_000)})

    received, gather = [], client.gather

    def measured(*arguments, **options):
        received.append(len(pickle.dumps(results := gather(*arguments, **options))))
        return results

    monkeypatch.setattr(client, "gather", measured)
    fit = lw.glm("y ~ x", dd.from_map(part, range(4), meta=part(0).iloc[:0]), "binomial")
    fit.summary()
    assert fit.nobs == 120_000
    assert 0 < max(received) < 5000
    assert all(client.has_what().values())


def test_a_fit_pickles_and_outlives_its_client(table, cluster):
    with Client(cluster):
        fit = lw.glm("amount ~ z + site", dd.from_pandas(table, npartitions=3))
    expected = lw.glm("amount ~ z + site", table)
    assert_same_fit(pickle.loads(pickle.dumps(fit)), expected)
    assert_same_fit(fit, expected)


def test_a_fault_on_a_worker_is_an_error_of_ours(table, client):
    faulty = table.assign(count=np.where(np.arange(len(table)) == 402, -1, table["count"]))
    with pytest.raises(lw.DataError, match="-1 in row 3 of partition 3"):
        lw.glm("count ~ x", partitioned(faulty), "poisson")
    with pytest.raises(lw.DataError, match="no rows"):
        lw.glm("count ~ x", partitioned(table.iloc[:0]))


def test_a_gam_on_workers(table, client):
    fit, expected = (lw.gam("count ~ s(x, bs = 'cr') + site", data, "poisson") for data in (partitioned(table), table))
    assert_same_table(fit.predict(table[::100]), expected.predict(table[::100]))
    assert_same_table(fit.smooths(), expected.smooths(), 1e-7)
    assert "s(x)" in str(fit.summary())


def test_a_worker_killed_in_the_middle_of_a_fit(table, client, monkeypatch):
    total, calls = clusters._DaskStore.total, []

    def killing(store, task):
        calls.append(1)
        if len(calls) == 4:
            holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            calls.append(holder)
            with pytest.raises(OSError):
                client.run(os._exit, 1, workers=[holder])
        return total(store, task)

    monkeypatch.setattr(clusters._DaskStore, "total", killing)
    fit = lw.glm(data=partitioned(table), **MODELS["factors"])
    assert len(calls) > 6
    assert calls[4] not in client.nthreads()
    assert_same_fit(fit, lw.glm(data=table, **MODELS["factors"]))
