"""`audit init`: from data to a frozen split and a protocol to start from."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from audit.atomic import write_file
from audit.commands.split import SplitResult, split
from audit.data import embedded, tables
from audit.data.manifest import Manifest
from audit.data.source import Columns, Wanted
from audit.data.sources import read_source
from audit.errors import InputError
from audit.protocol import json_schema
from audit.protocol.reading import DatasetLocation, Location
from audit.protocol.schema import is_reserved
from audit.protocol.starter import starter
from audit.running.inputs import open_inputs
from audit.training.encoding import MOST_CATEGORIES

SMALL_TABLE, FOLDS = 1000, 5
"""Under so many rows, a fifth of them would be too few to test on."""
_COLUMNS = ("path", "label", "id", "group")


@dataclass(frozen=True, eq=False)
class InitResult:
    split: SplitResult
    protocol: Path
    found: str
    """What the data was taken for, in words."""


def init(data: str | Path, *, folder: str | Path = ".", **options: Any) -> InitResult:
    """Write manifests/NAME.csv and protocols/NAME.yaml under `folder`. `options` are those of `split`."""
    data = str(data)
    if options.get("probe") or options.get("external"):
        raise InputError(
            "An audit starts from a dataset. Freeze a probe or an external set with `audit split`."
        )
    name = _name(data)
    manifest, protocol = Path(folder, "manifests", f"{name}.csv"), Path(folder, "protocols", f"{name}.yaml")
    if taken := [str(path) for path in (protocol, manifest, manifest.with_suffix(".json")) if path.exists()]:
        raise InputError(
            f"{', '.join(taken)}: already there, and never overwritten. "
            "To start again, move them away or work in another folder."
        )
    features = _features(data, options)
    result = _split(data, manifest, features is not None and len(features) < SMALL_TABLE, options)
    _require_runnable(data, result.manifest)
    write_file(protocol.with_name(json_schema.FILE_NAME), json_schema.schema_text())
    write_file(protocol, starter(name, result.manifest, _width(features)))
    return InitResult(result, protocol, _found(result.manifest, features))


def _name(data: str) -> str:
    is_embedded = data.startswith(embedded.PREFIX)
    stem = data.removeprefix(embedded.PREFIX) if is_embedded else Path(data).resolve().stem
    name = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", stem)).strip("_-")[:40] or "data"
    return f"{name}_data" if is_reserved(name) else name


def _features(data: str, options: dict[str, Any]) -> pd.DataFrame | None:
    """None for images."""
    if embedded.KINDS.get(data) == "table":
        return embedded.features(data)
    if not (Path(data).is_file() and Path(data).suffix.lower() != ".npz"):
        return None
    features = read_source(data, Columns(*map(options.get, _COLUMNS)), Wanted()).features
    return features.values if features else None


def _width(features: pd.DataFrame | None) -> int:
    """The number of an estimator's inputs, with an indicator for each category."""
    return sum(
        min(len(kind.categories), MOST_CATEGORIES) if isinstance(kind, pd.CategoricalDtype) else 1
        for kind in (() if features is None else features.dtypes)
    )


def _split(data: str, manifest: Path, small_table: bool, options: dict[str, Any]) -> SplitResult:
    chosen = options.get("folds") is not None or "fractions" in options or options.get("keep_splits")
    if not small_table or chosen:
        return split(data, manifest, **options)
    with suppress(InputError):  # any other fault than too few groups is raised again below
        return _split(data, manifest, small_table, options | {"folds": FOLDS})
    result = split(data, manifest, **options)
    result.notes.append(f"Some class has too few rows or groups for {FOLDS} folds, so there is one split.")
    return result


def _require_runnable(data: str, manifest: Manifest) -> None:
    """Take back a manifest that `audit run` would refuse, so that the command can be repeated."""
    try:
        inputs = open_inputs(DatasetLocation(Location(manifest.path, None), {}, {}))
        inputs.require(["train"], "an audit needs")
        if manifest.kind == "images":
            inputs.require(["val"], "networks need")
    except InputError as error:
        manifest.path.unlink()
        manifest.path.with_suffix(".json").unlink()
        reason = str(error).removeprefix(f"{manifest.path}: ").removesuffix(" `audit split` gives it some.")
        own = " Leave out --keep-splits to split anew." if manifest.options.get("keep_splits") else ""
        raise InputError(f"{data}: nothing was frozen, because {reason}{own}") from None


def _found(manifest: Manifest, features: pd.DataFrame | None) -> str:
    rows, used = len(manifest.rows), manifest.options
    what = f"{rows:,} images" if features is None else f"{rows:,} rows of {features.shape[1]:,} features"
    classes = f"{len(manifest.classes):,} classes: {tables.examples(manifest.classes, 10)}"
    roles = {role: f"the column '{used[role]}'" for role in _COLUMNS if role in used}
    if manifest.layout == "folder":
        roles = {"label": "the folder"} | ({"group": "the subfolder"} if "group" in used else {})
    groups = [
        roles.get("group"),
        "the file name" * ("group_regex" in used),
        "PatientID" * ("patient_id" in used),
    ]
    roles["group"] = " and ".join(filter(None, groups)) or "none"
    described = " ".join(f"{role.capitalize()}: {source}." for role, source in roles.items())
    return f"Found {'' if features is None else 'a table of '}{what} in {classes}.\n{described}"
