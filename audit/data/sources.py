"""Reads DATA: a folder, a table, a MedMNIST file or an embedded set."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from audit.data import embedded, grid, npz
from audit.data.folders import FORMATS, arrangement, find_images
from audit.data.images import SUFFIXES
from audit.data.manifest import SPLITS, require_one_spelling
from audit.data.samples import refuse
from audit.data.source import Columns, Source, Wanted
from audit.data.table_sources import read_table_source
from audit.data.tables import examples
from audit.errors import InputError

_KINDS = "Give a folder of class folders, a CSV, TSV, Parquet or xlsx table, or a MedMNIST .npz file."
_UNSTORABLE = re.compile("[\\\\\r\n\ud800-\udfff]")


def read_source(data: str, columns: Columns, wanted: Wanted) -> Source:
    """Rows in no particular order."""
    source = _read(data, columns, wanted)
    in_split = source.rows["split"] != ""
    if wanted.splits and not in_split.any():
        raise InputError(
            f"{data}: holds no split of its own. That takes folders named train and val or test, "
            "or a column with these words."
        )
    if wanted.splits and (loose := source.rows["id"][~in_split].tolist()):
        source.notes.append(f"Left out {len(loose):,} samples that are in no split: {examples(loose)}.")
        return replace(source, rows=source.rows[in_split])
    return source


def _read(data: str, columns: Columns, wanted: Wanted) -> Source:
    if data.startswith(embedded.PREFIX):
        _refuse_columns(data, columns, "an embedded set")
        rows = [(id, "", row.label) for id, row in embedded.load(data).items()]
        return Source("embedded", data, _frame(rows), kind=embedded.KINDS[data])
    path = Path(data)
    if path.is_dir():
        return _read_folder(path, columns, wanted)
    if not path.is_file():
        raise InputError(f"{path}: no such folder or file. {_KINDS}")
    if path.suffix.lower() == ".npz":
        _refuse_columns(data, columns, "a MedMNIST file")
        return Source("npz", path.resolve(), _frame(npz.rows(path)))
    if path.suffix.lower() in {".zip", ".gz", ".tar", ".npy", *SUFFIXES}:
        raise InputError(f"{path}: this kind of file is not read. {_KINDS}")
    return read_table_source(path, columns, wanted)


def _read_folder(root: Path, columns: Columns, wanted: Wanted) -> Source:
    by_folder = columns.group == "folder"
    _refuse_columns(root, replace(columns, group=None) if by_folder else columns, "a folder")
    ids, notes = find_images(root)
    if not ids:
        raise InputError(" ".join([f"{root}: no {FORMATS} images in this folder.", *notes]))
    refuse(
        [ascii(str(root / id)) for id in ids if id != id.strip(grid.SPACES) or _UNSTORABLE.search(id)],
        "Rename them: a path may not start with a space, or hold a backslash, a line break or invalid text.",
    )
    rows = arrangement(ids, wanted.probe and not wanted.labels)
    if wanted.labels:
        rows = _labelled(root, rows, notes)
    if (rows["key"] != "").any() and not by_folder and not wanted.probe:
        notes.append("Class folders have subfolders. If each is a patient or a video, give --group folder.")
    return Source("folder", root.resolve(), rows if by_folder else rows.assign(key=""), columns, notes)


def _labelled(root: Path, rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    in_class = rows["label"] != ""
    if (in_split := rows["split"] != "").any():
        in_class &= in_split
    if not in_class.any():
        raise InputError(
            f"{root}: no class folders. Put each class in a folder of its own, list the images in a "
            "table with labels, or give --probe."
        )
    if loose := rows["id"][~in_class].tolist():
        where = "class folder of a split" if in_split.any() else "class folder"
        notes.append(f"Left out {len(loose):,} images that are in no {where}: {examples(loose)}.")
    rows = rows[in_class]
    if splits := [name for name in rows["label"].unique() if name.lower() in (*SPLITS, "validation")]:
        raise InputError(
            f"{root}: the folder '{splits[0]}' looks like a split among classes. Move it away or rename it."
        )
    require_one_spelling(root, rows["label"], lines=False)
    return rows


def _frame(rows: list[tuple[str, str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["id", "split", "label"]).assign(key="")


def _refuse_columns(data: str | Path, columns: Columns, what: str) -> None:
    for option, name in vars(columns).items():
        if name is not None:
            grouping = option == "group" and what == "a folder"
            fix = "Give --group-regex for file names, or --group folder." if grouping else "Leave it out."
            raise InputError(f"{data}: --{option} names a column, but this is {what}. {fix}")
