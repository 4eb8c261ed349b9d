"""The frozen split: `M.csv` and its sidecar `M.json`."""

import csv
import hashlib
import io
import json
import os
import posixpath
import unicodedata
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.atomic import write_file
from audit.data.cells import as_text, from_text
from audit.data.groups import components, group_key, numbered
from audit.data.tables import Table, read_table, read_text
from audit.errors import InputError, suggestion

FORMAT = 1
COLUMNS = ("id", "split", "label", "group", "cluster", "sha256")
SPLITS = ("train", "val", "cal", "test")
PROBE = "probe"

Kind = Literal["images", "table"]
Layout = Literal["folder", "listing", "embedded"]


@dataclass(frozen=True)
class Sidecar:
    kind: Kind
    layout: Layout
    source: str
    """The folder or listing, relative to the manifest's folder; or the name of an embedded set."""
    options: dict[str, Any]
    classes: list[str]
    digest: str


@dataclass(frozen=True, eq=False)
class Manifest:
    path: Path
    kind: Kind
    rows: pd.DataFrame
    """`group` and `cluster` are integers, the rest text. `sha256` is "" where the file gives none."""
    classes: list[str]
    digest: str
    sidecar: Sidecar | None = None

    @property
    def is_probe(self) -> bool:
        return bool((self.rows["split"] == PROBE).all())

    def units(self) -> NDArray[np.int64]:
        """For each row, the number of its connected component of groups and clusters."""
        rows = self.rows
        return components(rows["group"].to_numpy(), rows["cluster"].to_numpy(), numbered(rows["sha256"]))


def read_manifest(path: str | Path) -> Manifest:
    """Read a manifest. Leaks and edits are no errors here: the leakage check reports them."""
    path = Path(path)
    digest = _digest(read_text(path))
    sidecar = _read_sidecar(path)
    table = read_table(path, COLUMNS)
    absent = pd.Series("", index=table.cells.index, dtype=object)
    optional = {name: table.column(name) if table.present([name]) else absent for name in COLUMNS[2:]}
    splits = table.filled("split").map(str.lower)
    labels = optional["label"].map(from_text).map(label_text).where(splits != PROBE, "")
    if sidecar is None or sidecar.digest == digest:
        _validate(table, splits, labels)
    rows = pd.DataFrame(
        {
            "id": [path_id(from_text(id)) for id in table.filled("id")],
            "split": splits.tolist(),
            "label": labels.tolist(),
            "group": numbered(map(group_key, optional["group"])),
            "cluster": numbered(map(group_key, optional["cluster"])),
            "sha256": [value.lower() for value in optional["sha256"]],
        }
    )
    classes = sorted(set(labels) - {""})
    return Manifest(path, sidecar.kind if sidecar else "images", rows, classes, digest, sidecar)


def is_edited(path: Path) -> bool:
    """Whether the CSV differs from the one that its sidecar froze. It need not be a valid table."""
    sidecar = _read_sidecar(path)
    if sidecar is None or not path.is_file():
        return False
    return sidecar.digest != _digest(path.read_text(encoding="utf-8-sig", errors="replace"))


def path_id(written: str) -> str:
    """One spelling for a path, however it was typed."""
    return posixpath.normpath(written.replace("\\", "/"))


def label_text(written: str) -> str:
    return " ".join(unicodedata.normalize("NFC", written).split())


def require_one_spelling(path: Path, labels: "pd.Series[str]") -> None:
    """Refuse `Benign` beside `benign`, which may be a slip or two classes. The index holds line numbers."""
    seen: dict[str, str] = {}
    for line, label in labels.drop_duplicates().items():
        if (first := seen.setdefault(group_key(label), label)) != label:
            raise InputError(f"{path}:{line}: the class '{label}' is also spelt '{first}'. Use one spelling.")


def require_unfrozen(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: a manifest's name ends in .csv, as in manifests/data.csv.")
    if os.path.lexists(path):
        raise _frozen(path)


def write_manifest(
    path: Path, rows: pd.DataFrame, kind: Kind, layout: Layout, source: str, options: dict[str, Any]
) -> Manifest:
    """Freeze `rows` at `path`, where no manifest may be yet."""
    require_unfrozen(path)
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([as_text(str(cell)) for cell in row] for row in rows[list(COLUMNS)].to_numpy())
    text = buffer.getvalue()
    sidecar = Sidecar(kind, layout, source, options, sorted(set(rows["label"]) - {""}), _digest(text))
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


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _read_sidecar(manifest: Path) -> Sidecar | None:
    path = manifest.with_suffix(".json")
    if path == manifest or not path.exists():
        return None
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        if (version := record["format"]) > FORMAT:
            raise InputError(
                f"{path}: manifest format {version} is newer than {FORMAT}, which this version reads. "
                "Upgrade seed-audit."
            )
        sidecar = Sidecar(**{name: record[name] for name in Sidecar.__annotations__})
        grouping = [sidecar.options.get(name) or "" for name in ("path", "group", "group_regex")]
        if sidecar.kind in ("images", "table") and all(
            isinstance(t, str) for t in (sidecar.source, *grouping)
        ):
            return sidecar
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{path}: not the sidecar of a manifest. Restore it from version control, or move it.")


def _validate(table: Table, splits: "pd.Series[str]", labels: "pd.Series[str]") -> None:
    known = (*SPLITS, PROBE)
    for line, split in splits.drop_duplicates().items():
        if split not in known:
            raise InputError(f"{table.path}:{line}: unknown split '{split}'. {suggestion(split, known)}")
    in_probe = splits == PROBE
    if in_probe.all():
        return
    if in_probe.any():
        raise InputError(
            f"{table.path}:{in_probe.idxmax()}: a probe row among other splits. "
            "Move the probe to a manifest of its own."
        )
    table.filled("label")
    require_one_spelling(table.path, labels)
