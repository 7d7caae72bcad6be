"""What a Parquet file knows and polars does not read: the order of a categorical's levels, and pandas' index."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from linkwise.data.frame import stored_index
from linkwise.errors import DataError


def index_columns(files: Sequence[Path]) -> tuple[str, ...]:
    return stored_index(pl.read_parquet_metadata(files[0]).get("pandas")) if files and files[0].is_file() else ()


def with_declared_levels(query: pl.LazyFrame, files: Sequence[Path]) -> pl.LazyFrame:
    """The query of these files, with each dictionary column as an Enum in the dictionary's order."""
    schema = query.collect_schema()
    orders: dict[str, dict[tuple[str, ...], None]] = {name: {} for name in schema if schema[name] == pl.Categorical}
    for file in files if orders else ():
        try:
            with pq.ParquetFile(file) as reader:
                for name in list(orders):
                    field = reader.schema_arrow.field(name)
                    # A Categorical that polars wrote has no order of its own.
                    if not pa.types.is_dictionary(field.type) or b"_PL_CAT" in b"".join(field.metadata or ()):
                        del orders[name]
                    else:
                        orders[name] |= dict.fromkeys(_dictionaries(reader, name))
        except pa.ArrowException as error:
            raise DataError(f"The file {file} cannot be read ({error}).") from None
    return query.cast({name: pl.Enum(_merged(list(found))) for name, found in orders.items()}) if orders else query


def _dictionaries(reader: pq.ParquetFile, name: str) -> list[tuple[str, ...]]:
    """Each row group has its own. All of it is read, as a large one goes on in the later pages."""
    columns = (reader.read_row_group(group, [name]).column(0) for group in range(reader.num_row_groups))
    return [tuple(chunk.dictionary.drop_null().to_pylist()) for column in columns for chunk in column.chunks]


def _merged(orders: list[tuple[str, ...]]) -> list[str]:
    """Parts may hold different levels. If each has its own sorted, as pandas does unasked, so are they all."""
    union = list(dict.fromkeys(level for order in sorted(orders, key=len, reverse=True) for level in order))
    return sorted(union) if all(list(order) == sorted(order) for order in orders) else union
