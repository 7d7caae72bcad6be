"""A fit keeps the rows that it was given, paired as the caller meant."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import linkwise as lw

TABLES = {
    "dict": dict,
    "masked": lambda columns: {name: np.ma.masked_array(values) for name, values in columns.items()},
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "pandas series": lambda columns: {name: pd.Series(values, copy=False) for name, values in columns.items()},
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars series": lambda columns: pl.DataFrame(columns).to_dict(),
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow arrays": lambda columns: {name: pa.array(values) for name, values in columns.items()},
}


@pytest.mark.parametrize("table", TABLES.values(), ids=list(TABLES))
@pytest.mark.parametrize(("fitter", "formula"), [(lw.glm, "y ~ x + z + factor(g)"), (lw.glmm, "y ~ x + z + (1 | g)")])
def test_later_changes_to_the_arrays_change_nothing(table, fitter, formula):
    rng = np.random.default_rng(0)
    x, y, offset = rng.normal(size=(3, 40))
    columns = {"x": x, "y": y, "z": rng.random(40, np.float32), "g": np.arange(40) % 4}
    weights = rng.uniform(1, 2, 40)
    fit = fitter(formula, table(columns), weights=weights, offset=offset)
    twin = fitter(formula, table({n: v.copy() for n, v in columns.items()}), weights=1 * weights, offset=1 * offset)
    for values in (*columns.values(), weights, offset):
        values *= 3
    assert pl.DataFrame(fit.predict()).equals(pl.DataFrame(twin.predict()))
    assert fit.residuals() == approx(twin.residuals())


X = pd.Series(np.arange(12.0), index=list("abcdefghijkl"))
Y = 2 * X + np.tile([0.1, -0.1, 0.0], 4)


def test_series_in_a_dict_pair_by_index():
    assert lw.glm("y ~ x", {"x": X, "y": Y[::-1], "one": 1}).coef == approx(np.polyfit(X, Y, 1)[::-1])
    fit = lw.glm("y ~ x + z", {"x": X, "y": Y, "z": X**2})
    assert fit.predict({"x": X, "z": (X**2)[::-1]})["estimate"].to_list() == approx(fit.fitted())


@pytest.mark.parametrize(
    "data", [{"x": X, "y": Y.reset_index(drop=True)}, {"x": X, "y": Y[::-1], "z": np.arange(12) % 5}]
)
def test_series_that_cannot_be_paired_are_refused(data):
    with pytest.raises(lw.DataError, match="index"):
        lw.glm("y ~ .", data)


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_a_series_of_weights_pairs_by_index_or_is_refused(table):
    data, weights = table({"x": X, "y": Y}), 1 + X**2
    assert lw.glm("y ~ x", data, weights=weights[::-1]).coef == approx(np.polyfit(X, Y, 1, w=weights**0.5)[::-1])
    with pytest.raises(lw.DataError, match="index of weights="):
        lw.glm("y ~ x", data, weights=weights.reset_index(drop=True))


def test_an_array_of_long_ids_keeps_its_clusters():
    short, long = (lw.glm("y ~ x", {"x": X, "y": Y}, cluster=base + np.arange(12) // 2) for base in (0, 10**17))
    assert long.se == approx(short.se)
