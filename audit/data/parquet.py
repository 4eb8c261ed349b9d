"""Parquet files as a grid of text."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from audit.data import grid
from audit.data.spelling import spell, spell_floats
from audit.errors import InputError


def read_parquet(path: Path) -> grid.Grid:
    grid.require_small_file(path)
    try:
        with path.open("rb") as file:
            stored = pq.ParquetFile(file)
            grid.require_few_cells(path, stored.metadata.num_rows * stored.metadata.num_columns)
            return arrow_grid(path, stored.read())
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError, TypeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{path}: not a readable Parquet file ({reason}). Export it again.") from None


def arrow_grid(path: Path, table: pa.Table) -> grid.Grid:
    names = table.column_names
    columns = [_text(path, *named) for named in zip(names, table.columns, strict=True)]
    header = [re.sub(r"^__index_level_\d+__$", "", name) for name in names]
    # pandas stores an index that counts, such as an id, as a note and not as a column.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None and index["name"] not in header:
            counted = range(index["start"], index["stop"], index["step"])
            if len(counted) == len(table):
                header.insert(0, str(index["name"]))
                columns.insert(0, pa.array(counted, pa.int64()).cast(grid.TEXT))
    return grid.Grid(header, np.arange(1, len(table) + 1), columns)


def _text(path: Path, name: str, column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_nested(kind):
        raise InputError(
            f"{path}: the column '{name}' holds lists or records. Give each value a column, or remove it."
        )
    if pa.types.is_floating(kind):
        return spell_floats((column.cast(pa.float32()) if kind == pa.float16() else column).combine_chunks())
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        coded = column.combine_chunks().dictionary_encode()
        spelt = pa.array([spell(value) for value in coded.dictionary.to_pylist()], grid.TEXT)
        return spelt.take(coded.indices).fill_null("")
    if isinstance(kind, pa.BaseExtensionType):
        return pa.array([spell(value) for value in column.to_pylist()], grid.TEXT)
    try:
        return grid.stripped(column.cast(grid.TEXT).combine_chunks().fill_null(""))
    except pa.ArrowInvalid:
        raise InputError(f"{path}: the column '{name}' holds bytes that are not text. Remove it.") from None
