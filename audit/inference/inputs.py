"""What `predict` and `explain` are given: images, or rows of features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from audit.data import tables
from audit.data.feature_schema import Schema
from audit.data.folders import FORMATS, find_images
from audit.data.headers import plain_name
from audit.data.parquet import arrow_grid
from audit.data.samples import Sample, refuse
from audit.data.source import Columns, Wanted
from audit.data.sources import read_source
from audit.errors import InputError

Given = str | Path | pd.DataFrame | pd.Series | Mapping[str, Any]
_MEMORY = Path("the given rows")


def find_samples(given: Sequence[Given]) -> list[Sample]:
    """From image files, folders, and tables that list images."""
    samples = []
    for each in given:
        if not isinstance(each, str | Path):
            raise InputError("This model takes images: give files, folders, or a table that lists them.")
        if (path := Path(each)).is_dir():
            if not (ids := find_images(path)[0]):
                raise InputError(f"{path}: no {FORMATS} images in this folder.")
            samples += [Sample(path, id) for id in ids]
        elif path.suffix.lower() in (*tables.SUFFIXES, ".npz"):
            source = read_source(str(path), Columns(), Wanted(labels=False, probe=True, find_group=False))
            if source.kind != "images":
                raise InputError(f"{path}: this model takes images, and no column of this table lists any.")
            root = path if source.layout == "npz" else path.parent
            samples += [Sample(root, id) for id in source.rows["id"].drop_duplicates()]
        else:
            samples.append(Sample(path.parent, path.name))
    refuse([f"{sample}: missing" for sample in samples if not sample.exists()], "Check the paths.")
    return samples


def read_rows(given: Given, schema: Schema) -> tuple[dict[str, Any], NDArray[np.float64]]:
    """The columns that name the rows, and the features."""
    if isinstance(given, str | Path):
        if Path(given).suffix.lower() not in tables.SUFFIXES:
            raise InputError(
                f"{given}: this model takes rows of features. Give a CSV, TSV, Parquet or xlsx table."
            )
        table = tables.read_table(Path(given), [*schema.names, schema.id_column or ""])
    elif not isinstance(given, pd.DataFrame | pd.Series | Mapping):
        raise InputError(
            f"This model takes a table's path, a DataFrame, or a dict of one row, not {type(given).__name__}."
        )
    else:
        frame = given if isinstance(given, pd.DataFrame) else _one_row(dict(given.items()))
        if (plain := _plain_numbers(frame, schema)) is not None:
            return plain
        table = _as_table(frame)
    if len(lacking := [f"'{name}'" for name in schema.names if not table.present([name])]) > 1:
        raise InputError(f"{table.path}: lacks the model's columns {tables.examples(lacking, 8)}.")
    names: dict[str, Any] = {"id": np.arange(len(table.lines))}
    if schema.id_column and table.present([schema.id_column]):
        names[schema.id_column] = table.column(schema.id_column).to_numpy(object)
    return names, schema.read(table)


def _one_row(cells: Mapping[Any, Any]) -> pd.DataFrame:
    return pd.DataFrame([list(cells.values())], columns=list(cells))


def _plain_numbers(frame: pd.DataFrame, schema: Schema) -> tuple[dict[str, Any], NDArray[np.float64]] | None:
    """Numbers that are wanted as numbers need not go through text, which would take most of the time."""
    places = {name: place for place, name in enumerate(frame.columns)}
    if frame.empty or any(each.kind != "numbers" or each.name not in places for each in schema.features):
        return None
    values = frame.to_numpy()[:, [places[name] for name in schema.names]]
    if values.dtype.kind not in "fi" or np.isinf(values).any() or len(places) < frame.shape[1]:
        return None
    names: dict[str, Any] = {"id": np.arange(len(frame))}
    if schema.id_column:
        for title in (each for each in places if plain_name(str(each)) == plain_name(schema.id_column)):
            names[schema.id_column] = frame[title].astype(str).to_numpy(object)
    return names, values.astype(np.float64)


def _as_table(frame: pd.DataFrame) -> tables.Table:
    arrays = [
        pa.array(column.astype("string") if column.dtype == object else column, from_pandas=True)
        for _, column in frame.items()
    ]
    return tables.table_of(
        _MEMORY, arrow_grid(_MEMORY, pa.table(arrays, list(map(str, frame.columns)))), keep_empty=True
    )
