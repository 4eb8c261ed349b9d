"""The leakage check: within each manifest, against its data, and between a dataset and its probes."""

import hashlib
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from audit.data.images import UnreadableImage
from audit.data.manifest import Manifest, is_edited, read_manifest
from audit.data.patients import Grouping, is_distinctive, places, read_grouping
from audit.data.samples import Sample, data_root, in_threads
from audit.data.tables import examples
from audit.errors import InputError

FindingKind = Literal["id", "hash", "cluster", "group", "edited", "changed", "missing"]


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    manifest: Path
    message: str

    def __str__(self) -> str:
        return f"{self.manifest}: {self.message}"


@dataclass(frozen=True)
class CheckResult:
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    checked: list[Path] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.findings


@dataclass(frozen=True, eq=False)
class _Evidence:
    """A manifest, with all that this machine can add to it."""

    path: Path
    rows: pd.DataFrame
    """The manifest's rows, with missing hashes filled in, and each file's `place` and real `patient`."""
    root: Path | str | None
    """None where nothing says where the data is, so that places mean nothing."""
    listing: str
    """The name of the table in `root` that the manifest was made from, if any."""
    grouping: Grouping | None
    is_probe: bool


def check_manifests(
    paths: Sequence[Path],
    roots: Mapping[Path, Path] | None = None,
    probes: Mapping[Path, Sequence[Path]] | None = None,
) -> CheckResult:
    """Check each manifest, and each dataset against its probes.

    `roots` says where a manifest's data is. Without `probes`, every probe among `paths` is compared with
    every labelled manifest among them.
    """
    result = CheckResult()
    root_of = {Path(path).resolve(): root for path, root in (roots or {}).items()}
    pairs = [(Path(dataset), Path(probe)) for dataset, own in (probes or {}).items() for probe in own]
    evidence: dict[Path, _Evidence | None] = {}
    for path in [*map(Path, paths), *(path for pair in pairs for path in pair)]:
        if (real := path.resolve()) not in evidence:
            evidence[real] = _check_one(path, root_of.get(real), result)
            result.checked.append(path)
    if probes is None:
        read = [one for one in evidence.values() if one]
        pairs = [(a.path, b.path) for a in read for b in read if b.is_probe and not a.is_probe]
    for first, second in dict.fromkeys((a.resolve(), b.resolve()) for a, b in pairs):
        if (dataset := evidence[first]) and (probe := evidence[second]):
            _check_files_shared(dataset, probe, result)
            _check_patients_shared(dataset, probe, result)
    return result


def _check_one(path: Path, given_root: Path | None, result: CheckResult) -> _Evidence | None:
    if edited := is_edited(path):
        message = "edited since it was frozen. Restore it from version control, or freeze a new manifest."
        result.findings.append(Finding("edited", path, message))
    try:
        manifest = read_manifest(path)
    except InputError as error:
        if not edited:
            raise
        result.unchecked.append(f"{path}: leaks were not checked, because it no longer reads: {error}")
        return None
    if manifest.sidecar is None:
        result.unchecked.append(f"{path}: edits could not be checked, because there is no {path.stem}.json.")
    root = data_root(manifest, given_root)
    rows = manifest.rows.assign(place=places(root, manifest.rows["id"]))
    at_hand = _check_data(manifest, rows, root, result)
    try:
        grouping = read_grouping(manifest, root)
    except InputError as error:
        grouping = None
        result.unchecked.append(f"{path}: patients could not be read again from the data: {error}")
    rows["patient"] = grouping.keys(rows["place"]) if grouping else ""
    if manifest.sidecar is None and not manifest.is_probe and rows["group"].is_unique:
        result.unchecked.append(f"{path}: patients could not be checked, because no rows share a group.")
    _check_splits(path, rows, result)
    located = at_hand or given_root is not None or manifest.sidecar is not None
    sidecar = manifest.sidecar
    listing = Path(sidecar.source).name if sidecar and sidecar.layout == "listing" else ""
    return _Evidence(path, rows, root if located else None, listing, grouping, manifest.is_probe)


def _check_data(manifest: Manifest, rows: pd.DataFrame, root: Path | str, result: CheckResult) -> bool:
    """Hash the files again and fill in the hashes that `rows` lacks. False if the data is not here."""
    samples = [Sample(root, id) for id in rows["id"]]
    if not any(sample.exists() for sample in samples):
        what = "changed, missing or identical" if (rows["sha256"] == "").any() else "changed or missing"
        result.unchecked.append(
            f"{manifest.path}: {what} files could not be checked, because the data is not in {root}."
        )
        return False
    now, frozen = pd.Series(list(in_threads(_hash_or_empty, samples))), rows["sha256"]
    states: list[tuple[FindingKind, str, pd.Series[bool]]] = [
        ("missing", "missing or unreadable", now == ""),
        ("changed", "changed since the manifest was frozen", (now != "") & (frozen != "") & (now != frozen)),
    ]
    for kind, state, where in states:
        if ids := rows["id"][where].tolist():
            message = f"{_count(len(ids), 'file')} in {root} {state}: {examples(ids)}."
            result.findings.append(Finding(kind, manifest.path, message))
    rows["sha256"] = frozen.where(frozen != "", now)
    return True


def _hash_or_empty(sample: Sample) -> str:
    try:
        return hashlib.sha256(sample.read()).hexdigest()
    except UnreadableImage:
        return ""


def _check_splits(path: Path, rows: pd.DataFrame, result: CheckResult) -> None:
    checks: list[tuple[FindingKind, str, str]] = [
        ("id", "place", "id"),
        ("hash", "sha256", "file hash"),
        ("cluster", "cluster", "cluster"),
        ("group", "group", "group"),
        ("group", "patient", "real patient"),
    ]
    reported: set[int] = set()
    for kind, column, noun in checks:
        firsts = rows[rows[column] != ""].drop_duplicates([column, "split"])
        spanning = firsts[firsts[column].duplicated(keep=False)]
        # Groups are made from patients, so these add news only if the data has changed since.
        if spanning.empty or (column == "patient" and reported.issuperset(spanning.index)):
            continue
        reported.update(spanning.index)
        values = spanning[column].unique()
        shown = [spanning[spanning[column] == value] for value in values[:2]]
        cases = "; ".join(" and ".join(case["id"] + " (" + case["split"] + ")") for case in shown)
        message = f"leak: {_count(len(values), noun)} in more than one split, such as {cases}."
        result.findings.append(Finding(kind, path, message))
    if repeated := rows["id"][rows.duplicated(["place", "split"])].unique().tolist():
        message = f"{_count(len(repeated), 'id')} listed more than once in one split: {examples(repeated)}."
        result.findings.append(Finding("id", path, message))


def _check_files_shared(dataset: _Evidence, probe: _Evidence, result: CheckResult) -> None:
    ours, theirs = dataset.rows, probe.rows
    copied = theirs["sha256"].isin(set(ours["sha256"]) - {""})
    # Where both sides have hashes these decide: one path can lead to different data on different machines.
    located = dataset.root is not None and probe.root is not None
    column = "place" if located else "id"
    unhashed = (theirs["sha256"] == "") | theirs[column].isin(set(ours[column][ours["sha256"] == ""]))
    same_name = theirs[column].isin(set(ours[column]))
    same_file = same_name & (copied | unhashed) & located
    _report_shared("id", "also in the dataset", same_file, dataset, probe, result)
    _report_shared("hash", "byte for byte in the dataset", copied & ~same_file, dataset, probe, result)
    if not located and (ids := theirs["id"][same_name & unhashed].tolist()):
        result.unchecked.append(
            f"{probe.path}: shares {_count(len(ids), 'id')} with {dataset.path} ({examples(ids)}). "
            "Without the data or hashes, there is no telling whether they are the same files."
        )


def _check_patients_shared(dataset: _Evidence, probe: _Evidence, result: CheckResult) -> None:
    ours, theirs = dataset.rows, probe.rows
    groupings = [grouping for grouping in (dataset.grouping, probe.grouping) if grouping]
    if not groupings:
        return
    one_collection = (dataset.root, dataset.listing) == (probe.root, probe.listing) or bool(
        set(map(posixpath.dirname, ours["place"])).intersection(map(posixpath.dirname, theirs["place"]))
    )
    # Equal keys prove a leak if one scheme names the patients of both sides, or the key is no mere counter.
    possible = theirs["patient"].isin(set(ours["patient"]) - {""})
    certain = theirs["patient"].isin({key for key in set(theirs["patient"][possible]) if is_distinctive(key)})
    if one_collection:
        certain |= possible
    covered = len(groupings) == 2
    for grouping in groupings:
        our_keys, their_keys = grouping.keys(ours["place"]), pd.Series(grouping.keys(theirs["place"]))
        shared = their_keys.isin(set(our_keys) - {""})
        possible |= shared
        if one_collection or not grouping.regex:
            certain |= shared
            covered |= any(our_keys) and any(their_keys)
    _report_shared("group", "from a patient (group) of the dataset", certain, dataset, probe, result)
    if ids := theirs["id"][possible & ~certain].tolist():
        result.unchecked.append(
            f"{probe.path}: the patient numbers of {_count(len(ids), 'image')} ({examples(ids)}) also occur "
            f"in {dataset.path}. The sources differ, so this may be chance. If they number patients alike, "
            "it is a leak."
        )
    elif not covered:
        lacking = probe.path if dataset.grouping else dataset.path
        result.unchecked.append(
            f"{probe.path}: patients could not be compared with {dataset.path}, "
            f"because {lacking.name} names none."
        )


def _report_shared(
    kind: FindingKind,
    how: str,
    where: "pd.Series[bool]",
    dataset: _Evidence,
    probe: _Evidence,
    result: CheckResult,
) -> None:
    if ids := probe.rows["id"][where].tolist():
        message = f"leak: {_count(len(ids), 'probe sample')} {how} {dataset.path}: {examples(ids)}."
        result.findings.append(Finding(kind, probe.path, message))


def _count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}{'es' if noun.endswith('sh') else 's'}"
