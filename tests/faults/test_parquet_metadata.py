"""A table gives the same fit after a trip through Parquet."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import linkwise as lw

rng = np.random.default_rng(0)
DOSE = pd.Categorical(np.repeat(["high", "low", "none", "mid"], 15), ["none", "unused", "low", "mid", "high"])
TABLE = pd.DataFrame({"dose": DOSE, "x": rng.normal(size=60), "y": rng.normal(size=60)})


@pytest.fixture(params=["whole", "streamed"], autouse=True)
def reading(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("linkwise.data.streams.SMALL_CELLS", 0)
        monkeypatch.setattr("linkwise.data.streams.PARTITION_ROWS", 16)


def in_parts(table, path):
    path.mkdir()
    for start in (0, 15, 30, 45):
        table[start : start + 15].to_parquet(path / f"{start:02}.parquet")


@pytest.mark.parametrize(
    "write",
    [
        pd.DataFrame.to_parquet,
        lambda table, path: table.to_parquet(path, row_group_size=7),
        lambda table, path: table.assign(dose=DOSE.as_ordered()).to_parquet(path),
        lambda table, path: pl.from_pandas(table).cast({"dose": pl.Enum(list(DOSE.categories))}).write_parquet(path),
        in_parts,
    ],
)
def test_levels_keep_their_order(tmp_path, write):
    write(TABLE, path := tmp_path / "d.parquet")
    fit = lw.glm("y ~ dose", path)
    assert fit.names == ("(Intercept)", "doselow", "dosemid", "dosehigh")
    assert fit.coef == approx(lw.glm("y ~ dose", TABLE).coef)


def test_levels_with_no_declared_order_stay_sorted(tmp_path):
    table = TABLE.astype({"dose": str})[::-1]
    pl.from_pandas(table).cast({"dose": pl.Categorical}).write_parquet(tmp_path / "polars.parquet")
    table.to_parquet(tmp_path / "text.parquet")
    for name in ("polars.parquet", "text.parquet"):
        assert lw.glm("y ~ dose", tmp_path / name).names[1:] == ("doselow", "dosemid", "dosenone")


@pytest.mark.parametrize("name", [None, "patient"])
def test_a_stored_index_is_no_part_of_the_dot(tmp_path, name):
    table = TABLE[["x", "y"]].sample(frac=1, random_state=0).rename_axis(name)
    table.to_parquet(path := tmp_path / "d.parquet")
    for data in (path, pa.table(table), *[pl.scan_parquet(path)] * (name is None)):
        assert lw.glm("y ~ .", data).names == ("(Intercept)", "x")
    if name:
        assert lw.glm("y ~ . + patient", path).names == ("(Intercept)", "x", "patient")
