"""Writes a manifest, once."""

import csv
import io
import json
import os
import tempfile
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from audit.atomic import write_file
from audit.data.cells import as_text
from audit.data.manifest import (
    COLUMNS,
    FORMAT,
    Kind,
    Layout,
    Manifest,
    Sidecar,
    digest_of,
    read_manifest,
    split_columns,
)
from audit.errors import InputError


def require_unfrozen(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: a manifest's name ends in .csv, as in manifests/data.csv.")
    if os.path.lexists(path):
        raise _frozen(path)


def require_writable(path: Path) -> None:
    """Say so before the data is read, which may take minutes."""
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{path}: cannot write in {folder} ({error.strerror}). Make it writable, or choose another."
        ) from None


def write_manifest(
    path: Path,
    rows: pd.DataFrame,
    kind: Kind,
    layout: Layout,
    source: str,
    options: dict[str, Any],
    shortcuts: list[str],
) -> Manifest:
    """Freeze `rows` at `path`, where no manifest may be yet."""
    require_unfrozen(path)
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns := ["id", *split_columns(rows), *COLUMNS[2:]])
    writer.writerows([as_text(str(cell)) for cell in row] for row in rows[columns].to_numpy())
    text = buffer.getvalue()
    sidecar = Sidecar(
        kind, layout, source, options, sorted(set(rows["label"]) - {""}), digest_of(text), shortcuts
    )
    record = json.dumps({"format": FORMAT, **asdict(sidecar)}, indent=2, ensure_ascii=False) + "\n"
    # The sidecar goes first, since a CSV alone would pass for a whole manifest. If a killed run left
    # this very sidecar, we finish its work.
    beside = path.with_suffix(".json")
    fresh = not (beside.is_file() and beside.read_bytes() == record.encode())
    if fresh:
        _create(beside, record)
    try:
        _create(path, text)
    finally:
        if fresh and not path.exists():
            beside.unlink()
    return read_manifest(path)


def _create(path: Path, text: str) -> None:
    """Like `write_file`, but of two writers that race for one path the second fails."""
    staged = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        write_file(staged, text)
        try:
            os.link(staged, path)
        except OSError:  # Either the path is taken or the file system has no hard links.
            if os.path.lexists(path):
                raise _frozen(path) from None
            staged.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if staged.exists():
            staged.unlink()


def _frozen(path: Path) -> InputError:
    return InputError(f"{path} exists, and a frozen manifest is never overwritten. Choose another name.")
