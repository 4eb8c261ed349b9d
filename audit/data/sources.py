"""What `split` is given, as rows of id, label and group key."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from audit.data import embedded
from audit.data.folders import find_images, subfolder_key
from audit.data.groups import group_key
from audit.data.images import SUFFIXES
from audit.data.manifest import Kind, Layout, label_text, path_id, require_one_spelling
from audit.data.samples import refuse
from audit.data.tables import Table, examples, read_table
from audit.errors import InputError

_PATH_NAMES = (
    *("path", "file", "filename", "filepath", "image", "image_path", "image_file", "image_name"),
    *("image_filename", "img", "img_path"),
)
_LABEL_NAMES = ("label", "labels", "class", "class_name", "diagnosis", "dx", "target", "category")
_PATIENT_NAMES = tuple(
    name + suffix
    for name in ("patient", "subject", "case", "study", "video", "lesion")  # the widest grouping first
    for suffix in ("", "id")
)
_SPLIT_NAME = re.compile(
    r"(.*[_\- ])?(train(ing)?|val(id(ation)?)?|test(ing)?|cal(ibration)?)[_\- ]?(set|data|images|\d+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Columns:
    """The columns that the user named."""

    path: str | None = None
    label: str | None = None
    id: str | None = None
    group: str | None = None


@dataclass(frozen=True, eq=False)
class Source:
    layout: Layout
    root: Path | str
    rows: pd.DataFrame
    """Text: `id`, `label`, and `key`, which is the group's key or "" for an image that stands alone."""
    columns: Columns = field(default_factory=Columns)
    """The columns that were used, named or found."""
    notes: list[str] = field(default_factory=list)
    kind: Kind = "images"


def read_source(data: str, columns: Columns, labelled: bool, probe: bool, find_group: bool) -> Source:
    """Rows in no particular order. Without `labelled`, labels may be empty.

    With `find_group`, a table's column of patients groups the rows even if it was not named.
    """
    if data.startswith(embedded.PREFIX):
        _refuse_columns(data, columns, "an embedded set")
        rows = [(id, row.label, "") for id, row in embedded.load(data).items()]
        return Source("embedded", data, _frame(rows), kind=embedded.KINDS[data])
    path = Path(data)
    if path.is_dir():
        return _read_folder(path, columns, labelled, probe)
    if not path.exists():
        raise InputError(f"{path}: no such folder or file. Give a folder of class folders, or a table.")
    if path.suffix.lower() in {".xlsx", ".xls", ".parquet", ".zip", ".npz", *SUFFIXES}:
        raise InputError(f"{path}: give a folder of class folders, or a CSV or TSV table that lists images.")
    return read_listing(path, columns, labelled, find_group)


def read_listing(path: Path, columns: Columns, labelled: bool, find_group: bool = False) -> Source:
    named = [name for name in vars(columns).values() if name]
    table = read_table(path, [*named, *_PATH_NAMES, *_LABEL_NAMES])
    path_name = columns.path or _path_column(table)
    label_name = columns.label or (_only(table, table.present(_LABEL_NAMES), "label") if labelled else None)
    if columns.id:
        table.column(columns.id)
    root = path.parent.resolve()
    rows = pd.DataFrame({"id": table.filled(path_name).map(lambda cell: _relative(path_id(cell), root))})
    rows["label"] = ""
    if label_name and labelled:
        rows["label"] = table.filled(label_name).map(label_text)
        require_one_spelling(path, rows["label"])
    # Grouping by a column can only prevent a leak, so one that names patients is used unasked.
    found = [title for name in _PATIENT_NAMES for title in table.present([name]) if table.column(title).any()]
    group_name = columns.group or (found[0] if found and find_group else None)
    rows["key"] = table.column(group_name).map(group_key) if group_name else ""

    notes = []
    if group_name and not columns.group:
        notes.append(f"Rows with the same '{group_name}' stay together. --group names another column.")
    if repeats := int(rows.duplicated().sum()):
        notes.append(f"Left out {repeats:,} rows that repeat an earlier row.")
        rows = rows.drop_duplicates()
    if len(again := rows["id"][rows["id"].duplicated()]):
        raise InputError(
            f"{path}:{again.index[0]}: '{again.iloc[0]}' is listed before with another label or group. "
            "Keep one row for each image."
        )
    if not group_name and (likely := [*found, *table.present(["group", "group_id"])]):
        notes.append(f"The column '{likely[0]}' was not used. If it names patients, give it to --group.")
    if table.present(["split"]):
        notes.append("The column 'split' was not used: the rows were split anew.")
    return Source("listing", root, rows, Columns(path_name, label_name, columns.id, group_name), notes)


def _read_folder(root: Path, columns: Columns, labelled: bool, probe: bool) -> Source:
    by_folder = columns.group == "folder"
    _refuse_columns(root, Columns(**{**vars(columns), "group": None}) if by_folder else columns, "a folder")
    ids, notes = find_images(root)
    if not ids:
        raise InputError(
            " ".join([f"{root}: no PNG, JPEG, TIFF, BMP or WebP images in this folder.", *notes])
        )
    refuse(
        [ascii(str(root / id)) for id in ids if id != id.strip() or re.search("[\\\\\r\n\ud800-\udfff]", id)],
        "Rename them: a path may not start with a space, or hold a backslash, a line break or invalid text.",
    )
    if labelled:
        loose = [id for id in ids if "/" not in id]
        ids = [id for id in ids if "/" in id]
        if not ids:
            raise InputError(
                f"{root}: no class folders. Put each class in a folder of its own, list the images in a "
                "table with labels, or give --probe."
            )
        if loose:
            notes.append(f"Left out {len(loose):,} images that are in no class folder: {examples(loose)}.")
    tops = sorted({id.split("/")[0] for id in ids})
    if not probe and (splits := [name for name in tops if _SPLIT_NAME.fullmatch(name)]):
        raise InputError(
            f"{root}: the folders {examples(splits, 4)} look like splits, not classes. To split anew, "
            "list the images in a table with the columns path and label. To keep them, write a manifest "
            "with the columns id, split and label."
        )
    keys = [group_key(subfolder_key(id, probe)) for id in ids]
    if any(keys) and not by_folder and not probe:
        notes.append("Class folders have subfolders. If each is a patient or a video, give --group folder.")
    rows = [
        (id, label_text(id.split("/")[0]) if labelled else "", key if by_folder else "")
        for id, key in zip(ids, keys, strict=True)
    ]
    return Source("folder", root.resolve(), _frame(rows), columns, notes)


def _frame(rows: list[tuple[str, str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["id", "label", "key"])


def _refuse_columns(data: str | Path, columns: Columns, what: str) -> None:
    for option, name in vars(columns).items():
        if name is not None:
            grouping = option == "group" and what == "a folder"
            fix = "Give --group-regex for file names, or --group folder." if grouping else "Leave it out."
            raise InputError(f"{data}: --{option} names a column, but this is {what}. {fix}")


def _relative(id: str, root: Path) -> str:
    if not os.path.isabs(id):  # noqa: PTH117 (a Path for each row is slow)
        return id
    path = Path(id)
    return Path(os.path.relpath(path.parent.resolve() / path.name, root)).as_posix()


def _path_column(table: Table) -> str:
    endings = tuple(SUFFIXES)
    with_images = [
        name
        for place, name in enumerate(table.header)
        if any(cell.lower().endswith(endings) for cell in table.cells[place].iloc[:100])
    ]
    usual = table.present(_PATH_NAMES)
    if not usual and not with_images:
        raise InputError(
            f"{table.path}: no column lists image files, and tables of features are not supported yet. "
            f"If one does, name it with --path. The columns are {_names(table)}."
        )
    if any(name.lower().endswith(endings) for name in with_images):
        raise InputError(
            f"{table.path}: no header. Add a first row that names the columns, such as path,label."
        )
    return _only(table, [name for name in usual if name in with_images] or with_images or usual, "path")


def _only(table: Table, names: list[str], option: str) -> str:
    if len(set(names)) == 1:
        return names[0]
    reason = f"{' and '.join(map(repr, names))} could each be the" if names else "found no"
    raise InputError(f"{table.path}: {reason} {option} column. Name it with --{option}: {_names(table)}.")


def _names(table: Table) -> str:
    return examples([repr(name) for name in table.header if name], 12)
