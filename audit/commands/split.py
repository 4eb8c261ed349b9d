"""`audit split`: freeze a manifest."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.data import images
from audit.data.assignment import assign
from audit.data.folders import looks_like_mask
from audit.data.groups import captured_keys, components, numbered
from audit.data.manifest import PROBE, SPLITS, Manifest, label_text, require_unfrozen, write_manifest
from audit.data.samples import Sample, hashes
from audit.data.sources import Columns, Source, read_source
from audit.data.tables import examples
from audit.errors import InputError, suggestion


@dataclass(frozen=True, eq=False)
class SplitResult:
    manifest: Manifest
    counts: pd.DataFrame
    """Rows of each class (the index) in each split that has any. A probe has the one class ""."""
    notes: list[str]


def split(
    data: str | Path,
    output: str | Path,
    *,
    label: str | None = None,
    path: str | None = None,
    id: str | None = None,
    group: str | None = None,
    group_regex: str | None = None,
    fractions: str | Sequence[float] = (65, 10, 5, 20),
    seed: int = 0,
    probe: bool = False,
    classes: str | Sequence[str | int] | None = None,
) -> SplitResult:
    """Split `data` into train, val, cal and test, or make it a probe, and freeze the result at `output`."""
    data, output = str(data), Path(output)
    require_unfrozen(output)
    shares = _shares(fractions)
    if seed < 0:
        raise InputError(f"--seed {seed}: give a whole number from 0 up.")
    if group is not None and group_regex is not None:
        raise InputError("Give either --group or --group-regex, not both.")
    if "" in (group, group_regex):  # An unset shell variable must not turn grouping off.
        raise InputError("--group or --group-regex is empty. Give a value, or leave the option out.")

    labelled = not probe or classes is not None
    source = read_source(data, Columns(path, label, id, group), labelled, probe, find_group=not group_regex)
    group = source.columns.group
    rows = source.rows if classes is None else _keep_classes(data, source.rows, classes)
    kept = None if classes is None else sorted(set(rows["label"]))
    rows = rows.sort_values("id", ignore_index=True)
    if group_regex is not None:
        rows["key"] = _keys_from_names(data, rows["id"].tolist(), group_regex)
    grouped = group is not None or group_regex is not None
    if grouped and (rows["key"] == "").all():
        raise InputError(
            f"{data}: '{group or group_regex}' gives no image a group. Correct it or leave it out."
        )
    if probe:
        rows["label"] = ""
    elif rows["label"].nunique() < 2:
        raise InputError(f"{data}: the only class is '{rows['label'][0]}'. Give two or more, or --probe.")

    samples = [Sample(source.root, name) for name in rows["id"]]
    if not any(sample.exists() for sample in samples):
        raise InputError(
            f"{data}: none of the listed files exists, such as {samples[0]}. "
            "Paths need their suffix, and are relative to the table's folder."
        )
    rows["sha256"] = hashes(samples, images.verify if source.kind == "images" else None)
    rows["group"], rows["cluster"] = numbered(rows["key"]), numbered(rows["sha256"])
    rows["split"] = PROBE if probe else _splits(data, rows, shares, seed)

    options = {**vars(source.columns), "group_regex": group_regex, "classes": kept}
    options |= {"probe": True} if probe else {"fractions": shares.round(12).tolist(), "seed": int(seed)}
    given = {name: value for name, value in options.items() if value is not None}
    manifest = write_manifest(output, rows, source.kind, source.layout, _origin(data, source, output), given)
    counts = pd.crosstab(rows["label"], rows["split"])
    counts = counts[[name for name in (*SPLITS, PROBE) if name in counts]]
    notes = [*source.notes, *_group_notes(source, rows, grouped, probe), *_content_notes(rows)]
    return SplitResult(manifest, counts, notes if probe else notes + _fraction_notes(counts, shares))


def _shares(fractions: str | Sequence[float]) -> NDArray[np.float64]:
    parts = fractions.replace("%", "").split(",") if isinstance(fractions, str) else list(fractions)
    shown = f"--fractions {','.join(map(str, parts))}"
    try:
        values = np.array([float(part) for part in parts])
    except ValueError:
        values = np.array([])
    if len(values) != len(SPLITS) or not (values >= 0).all():
        raise InputError(
            f"{shown}: give four numbers from 0 up for train, val, cal and test, as in 65,10,5,20."
        )
    if not any(math.isclose(values.sum(), whole, rel_tol=0.0101) for whole in (1, 100)):
        raise InputError(f"{shown}: they add up to {values.sum():g}. Make that 100, or 1.")
    # Rounded, so that 0.65 and 65 give the same split to the last row.
    return (values / values.sum()).round(12)


def _keep_classes(data: str, rows: pd.DataFrame, classes: str | Sequence[str | int]) -> pd.DataFrame:
    wanted = [label_text(str(name)) for name in (classes.split(",") if isinstance(classes, str) else classes)]
    present = sorted(set(rows["label"]))
    for name in wanted or [""]:
        if name not in present:
            raise InputError(
                f"{data}: --classes names '{name}', which is no class. {suggestion(name, present)}"
            )
    return rows[rows["label"].isin(wanted)]


def _keys_from_names(data: str, ids: list[str], regex: str) -> list[str]:
    keys = captured_keys(ids, regex)
    if unmatched := [id for id, key in zip(ids, keys, strict=True) if key is None]:
        raise InputError(
            f"{data}: --group-regex '{regex}' does not match {len(unmatched):,} of {len(ids):,} file names: "
            f"{examples(unmatched)}. Widen it, or end it with |$ to let such images stand alone."
        )
    return [key or "" for key in keys]


def _splits(data: str, rows: pd.DataFrame, shares: NDArray[np.float64], seed: int) -> list[str]:
    units = components(rows["group"].to_numpy(), rows["cluster"].to_numpy())
    needed = np.count_nonzero(shares)
    fix = "Add data, leave the class out with --classes, or set a fraction to 0."
    available = pd.Series(units).groupby(rows["label"]).nunique()
    if few := [f"'{name}' has {count}" for name, count in available.items() if count < needed]:
        raise InputError(
            f"{data}: too few groups to put every class in all {needed} splits: {examples(few, 10)} "
            f"(a patient, or a set of identical files, counts once). {fix}"
        )
    chosen = assign(units, numbered(rows["label"]), shares, np.random.default_rng(seed))
    reached = pd.Series(chosen).groupby(rows["label"]).nunique()
    if short := [f"'{name}'" for name, count in reached.items() if count < needed]:
        raise InputError(
            f"{data}: too few groups to put {examples(short, 10)} in all {needed} splits, "
            f"because other classes need the same groups elsewhere. {fix}"
        )
    return [SPLITS[index] for index in chosen]


def _origin(data: str, source: Source, output: Path) -> str:
    if isinstance(source.root, str):
        return source.root
    target = source.root / Path(data).name if source.layout == "listing" else source.root
    folder = output.resolve().parent
    # No relative path leads to another Windows drive; there the user gives a root.
    return Path(os.path.relpath(target, folder)).as_posix() if target.drive == folder.drive else target.name


def _group_notes(source: Source, rows: pd.DataFrame, grouped: bool, probe: bool) -> list[str]:
    if not grouped:
        advice = (
            "No groups were given, so each image counts as a patient of its own. If patients or videos "
            "have several images, this split leaks: give --group or --group-regex."
        )
        return [] if probe or source.layout == "embedded" else [advice]
    notes = []
    if alone := rows["id"][rows["key"] == ""].tolist():
        notes.append(f"{len(alone):,} images have no group, and each stands alone: {examples(alone, 2)}.")
    keys = rows["key"][rows["key"] != ""]
    if keys.is_unique:
        notes.append("No two images share a group. Check that the group names the patient, not the image.")
    spellings = defaultdict(list)
    for key in keys.unique():
        spellings[re.sub(r"(?<!\d)0+(?=\d)|\.0$|(?<!\d)[\W_]|[\W_](?!\d)", "", key)].append(key)
    if alike := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        notes.append(
            f"Some groups differ only in zeros or punctuation and were kept apart: {examples(alike)}. "
            "If they are one patient, this split leaks: spell them alike and split again."
        )
    return notes


def _content_notes(rows: pd.DataFrame) -> list[str]:
    notes = []
    copies = rows[rows["cluster"].duplicated(keep=False)]
    if len(copies):
        sets = copies["cluster"].nunique()
        notes.append(
            f"{len(copies):,} files are identical to another. Each set ({sets:,}) stays in one split."
        )
    disputed = copies[copies.groupby("cluster")["label"].transform("nunique") > 1]
    if conflicts := [" = ".join(ids) for _, ids in disputed.groupby("cluster")["id"]]:
        notes.append(f"Identical files have conflicting labels, and all were kept: {examples(conflicts)}.")
    if masks := [id for id in rows["id"] if looks_like_mask(id)]:
        notes.append(
            f"{len(masks):,} files are named like masks but were kept as samples: {examples(masks, 2)}."
        )
    return notes


def _fraction_notes(counts: pd.DataFrame, shares: NDArray[np.float64]) -> list[str]:
    sizes = counts.sum(axis=1).to_numpy()[:, None]
    error = np.abs(counts.to_numpy() - sizes * shares[shares > 0])
    far = (error > np.maximum(0.05 * sizes, 2)).any(axis=1)
    if not far.any():
        return []
    names = [f"'{name}'" for name in counts.index[far]]
    return [f"Large groups keep {examples(names)} more than 5 points from the fractions."]
