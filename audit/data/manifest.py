"""The frozen split, `M.csv` and its sidecar `M.json`, and how it is read."""

import hashlib
import json
import posixpath
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.data.cells import from_text
from audit.data.groups import PATIENT_TITLES, components, group_key, numbered
from audit.data.tables import Table, read_table, read_text
from audit.errors import InputError, suggestion

FORMAT = 2
COLUMNS = ("id", "split", "label", "group", "cluster", "sha256")
SPLITS = ("train", "val", "cal", "test")
PROBE = "probe"
MOST_FOLDS = 50
_MAX_SIDECAR = 2**26

Kind = Literal["images", "table"]
Layout = Literal["folder", "listing", "embedded", "npz", "table"]


@dataclass(frozen=True)
class Sidecar:
    kind: Kind
    layout: Layout
    source: str
    """The folder or file, relative to the manifest's folder; or the name of an embedded set."""
    options: dict[str, Any]
    classes: list[str]
    digest: str
    shortcuts: list[str]
    """The warnings of `split` that labels can be guessed, for the report."""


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
    def options(self) -> dict[str, Any]:
        return self.sidecar.options if self.sidecar else {}

    @property
    def layout(self) -> Layout | None:
        return self.sidecar.layout if self.sidecar else None

    @property
    def folds(self) -> int:
        """0 for a single split."""
        return 0 if "split" in self.rows else len(split_columns(self.rows))

    @property
    def is_probe(self) -> bool:
        return bool((self.splits() == PROBE).all())

    @property
    def is_external(self) -> bool:
        return bool((self.splits() == "test").all())

    def splits(self, fold: int | None = None) -> "pd.Series[str]":
        """Each row's split. With folds, in that fold or else in the first."""
        return self.rows[split_columns(self.rows)[fold or 0]]

    def units(self) -> NDArray[np.int64]:
        """For each row, the number of its connected component of groups and clusters."""
        rows = self.rows
        return components(rows["group"].to_numpy(), rows["cluster"].to_numpy(), numbered(rows["sha256"]))


def split_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows.columns if name.startswith("split")]


def read_manifest(path: str | Path) -> Manifest:
    """Read a manifest. Leaks and edits are no errors here: the leakage check reports them."""
    path = Path(path)
    digest = digest_of(read_text(path))
    sidecar = _read_sidecar(path)
    table = read_table(path, (*COLUMNS, "split_0"))
    ids = table.filled("id")

    def optional(*names: str) -> "pd.Series[str]":
        found = [title for name in names for title in table.present([name])]
        return table.column(found[0]) if found else ids.str.slice(0, 0)

    splits = {name: table.filled(name).str.lower() for name in _split_titles(table)}
    in_probe = next(iter(splits.values())) == PROBE
    labels = _respelt(optional("label"), r"[^!-&(-~]", lambda cell: label_text(from_text(cell)))
    labels = labels.where(~in_probe, "")
    if sidecar is None or sidecar.digest == digest:
        _validate(table, splits, labels)
    rows = pd.DataFrame(
        {
            "id": manifest_ids(ids),
            **splits,
            "label": labels,
            "group": numbered(_respelt(optional("group", *PATIENT_TITLES), "[^0-9a-z]", group_key)),
            "cluster": numbered(_respelt(optional("cluster"), "[^0-9a-z]", group_key)),
            "sha256": optional("sha256").str.lower(),
        }
    ).reset_index(drop=True)
    classes = sorted(set(labels.unique()) - {""})
    return Manifest(path, sidecar.kind if sidecar else "images", rows, classes, digest, sidecar)


def has_sidecar(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and _read_sidecar(path) is not None


def is_edited(path: Path) -> bool:
    """Whether the CSV differs from the one that its sidecar froze. It need not be a valid table."""
    sidecar = _read_sidecar(path)
    if sidecar is None or not path.is_file():
        return False
    return sidecar.digest != digest_of(read_text(path, errors="replace"))


def manifest_ids(cells: "pd.Series[str]") -> "pd.Series[str]":
    return _respelt(cells, r"^['.]|\\|/[./]|/$", lambda cell: path_id(from_text(cell)))


def path_id(written: str) -> str:
    """One spelling for a path, however it was typed."""
    return posixpath.normpath(written.replace("\\", "/"))


def label_text(written: str) -> str:
    return " ".join(unicodedata.normalize("NFC", written).split())


def require_one_spelling(path: Path, labels: "pd.Series[str]", lines: bool = True) -> None:
    """Refuse `Benign` beside `benign`, which may be a slip or two classes. The index holds line numbers."""
    seen: dict[str, str] = {}
    for line, label in labels.drop_duplicates().items():
        if (first := seen.setdefault(group_key(label), label)) != label:
            place = f"{path}:{line}" if lines else path
            raise InputError(f"{place}: the class '{label}' is also spelt '{first}'. Use one spelling.")


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _respelt(cells: "pd.Series[str]", pattern: str, spelling: Callable[[str], str]) -> "pd.Series[str]":
    """`spelling` of each cell. It can only change those that match `pattern`, and the rest are many."""
    odd = cells.str.contains(pattern).to_numpy(bool)
    if not odd.any():
        return cells
    return cells.mask(odd, cells[odd].map({cell: spelling(cell) for cell in cells[odd].unique()}))


def _split_titles(table: Table) -> list[str]:
    if table.present(["split"]) or not table.present(["split_0"]):
        return ["split"]
    count = len(table.present(f"split_{fold}" for fold in range(MOST_FOLDS + 1)))
    return [f"split_{fold}" for fold in range(max(count, 2))]


def _read_sidecar(manifest: Path) -> Sidecar | None:
    path = manifest.with_suffix(".json")
    if path == manifest or not path.exists():
        return None
    try:
        with path.open(encoding="utf-8-sig") as file:
            record = json.loads(file.read(_MAX_SIDECAR))
        if (version := record["format"]) > FORMAT:
            raise InputError(
                f"{path}: manifest format {version} is newer than {FORMAT}, which this version reads. "
                "Upgrade seed-audit."
            )
        record.setdefault("shortcuts", [])
        sidecar = Sidecar(**{name: record[name] for name in Sidecar.__annotations__})
        named = [sidecar.options.get(name) or "" for name in ("path", "label", "id", "group", "group_regex")]
        texts = [sidecar.source, *named, *sidecar.shortcuts, *(sidecar.options.get("classes") or [])]
        known = sidecar.kind in get_args(Kind) and sidecar.layout in get_args(Layout)
        if known and all(isinstance(text, str) and "\0" not in text for text in texts):
            return sidecar
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Make it a readable file, or move it.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise InputError(f"{path}: not the sidecar of a manifest. Restore it from version control, or move it.")


def _validate(table: Table, splits: "dict[str, pd.Series[str]]", labels: "pd.Series[str]") -> None:
    known = (*SPLITS, PROBE) if "split" in splits else SPLITS
    for column in splits.values():
        for line, split in column.drop_duplicates().items():
            if split not in known:
                raise InputError(f"{table.path}:{line}: unknown split '{split}'. {suggestion(split, known)}")
    if "split" not in splits:
        # The interval over folds assumes that their test sets are disjoint.
        repeated = pd.DataFrame({name: column == "test" for name, column in splits.items()}).sum(axis=1) > 1
        if repeated.any():
            raise InputError(f"{table.path}:{repeated.idxmax()}: this row is test in more than one fold.")
    elif (in_probe := splits["split"] == PROBE).all():
        return
    elif in_probe.any():
        raise InputError(
            f"{table.path}:{in_probe.idxmax()}: a probe row among other splits. "
            "Move the probe to a manifest of its own."
        )
    table.filled("label")
    require_one_spelling(table.path, labels)
