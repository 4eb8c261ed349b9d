"""A manifest, with all that this machine can add to it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from audit.data.copies import Thumbnail
from audit.data.features import Features
from audit.data.images import UnreadableImage
from audit.data.locating import data_root, find, is_unchanged, read_again
from audit.data.manifest import Manifest
from audit.data.samples import Sample
from audit.data.tables import examples
from audit.errors import InputError
from audit.leakage.copies import thumbnails
from audit.leakage.findings import CheckResult, Finding, FindingKind, counted
from audit.leakage.patients import Grouping, places, read_grouping


@dataclass(eq=False)
class Evidence:
    manifest: Manifest
    root: Path | str
    located: bool
    """Whether anything says where the data is. Else places mean nothing."""
    sha256: "pd.Series[str]"
    """The manifest's, with those that it lacks filled in where the data is here."""
    samples: list[Sample] | None = None
    features: Features | None = None
    grouping: Grouping | None = None

    @property
    def path(self) -> Path:
        return self.manifest.path

    @property
    def ids(self) -> "pd.Series[str]":
        return self.manifest.rows["id"]

    @property
    def names(self) -> "pd.Series[str]":
        """Each row's path from the root. A private manifest's are known only where the data is."""
        if self.samples and self.manifest.options.get("private"):
            return pd.Series([sample.id for sample in self.samples])
        return self.ids

    @cached_property
    def places(self) -> "pd.Series[str]":
        return pd.Series(places(self.root, self.names.tolist()))

    @cached_property
    def patients(self) -> "pd.Series[str]":
        return pd.Series(self.grouping.keys(self.places) if self.grouping else [""] * len(self.ids))

    @cached_property
    def thumbnails(self) -> list[Thumbnail | None]:
        return thumbnails(self.samples or [])


def gather(manifest: Manifest, given_root: Path | None, result: CheckResult, with_data: bool) -> Evidence:
    """Reports the data that has changed, is missing or is not here."""
    root, frozen = data_root(manifest, given_root), manifest.rows["sha256"]
    evidence = Evidence(manifest, root, given_root is not None or manifest.sidecar is not None, frozen)
    if not with_data:
        return evidence
    if manifest.layout == "table":
        _check_table(evidence, result)
    elif samples := find(manifest, root):
        evidence.samples, evidence.located = samples, True
        _check_files(evidence, pd.Series([sample.sha256 for sample in samples]), result)
        if manifest.layout == "listing":
            try:
                _check_labels(evidence, read_again(manifest, root).rows, result)
            except InputError as error:  # the images may have been copied without their listing
                result.unchecked.append(f"{manifest.path}: labels could not be read again: {error}")
    else:
        what = "changed, missing or identical" if (frozen == "").any() else "changed or missing"
        result.unchecked.append(
            f"{manifest.path}: {what} files and near-copies could not be checked, "
            f"because the data is not in {root}."
        )
    try:
        evidence.grouping = read_grouping(manifest, root, evidence.samples)
    except (InputError, UnreadableImage) as error:
        result.unchecked.append(f"{manifest.path}: patients could not be read again from the data: {error}")
    return evidence


def _check_files(evidence: Evidence, now: "pd.Series[str]", result: CheckResult) -> None:
    frozen = evidence.sha256
    # A private manifest finds a file by its content, so that a changed one is not found at all.
    gone = "missing or changed" if evidence.manifest.options.get("private") else "missing or unreadable"
    states: list[tuple[FindingKind, str, pd.Series[bool]]] = [
        ("missing", gone, now == ""),
        ("changed", "changed since the manifest was frozen", (now != "") & (frozen != "") & (now != frozen)),
    ]
    for kind, state, where in states:
        if ids := evidence.ids[where].tolist():
            message = f"{counted(len(ids), 'file')} in {evidence.root} {state}: {examples(ids)}."
            result.findings.append(Finding(kind, evidence.path, message, ids))
    evidence.sha256 = frozen.where(frozen != "", now)


def _check_table(evidence: Evidence, result: CheckResult) -> None:
    if not Path(evidence.root).is_file():
        result.unchecked.append(f"{evidence.path}: changes could not be checked without {evidence.root}.")
        return
    source = read_again(evidence.manifest, evidence.root)
    if source.features is not None and is_unchanged(evidence.manifest, source.features):
        evidence.features = source.features
        _check_labels(evidence, source.rows, result)
    else:
        message = f"the rows or features of {evidence.root} changed since the manifest was frozen."
        result.findings.append(Finding("changed", evidence.path, message))


def _check_labels(evidence: Evidence, rows: pd.DataFrame, result: CheckResult) -> None:
    """An audit uses the frozen labels, and so would pass over a correction in the table."""
    frozen = evidence.manifest.rows.assign(name=evidence.names)
    both = frozen.merge(rows[["id", "label"]].set_axis(["name", "now"], axis=1), on="name")
    if ids := both["id"][(both["label"] != "") & (both["now"] != both["label"])].unique().tolist():
        message = (
            f"{counted(len(ids), 'label')} changed in the table since the manifest was frozen: "
            f"{examples(ids)}. Restore the table, or split it again."
        )
        result.findings.append(Finding("changed", evidence.path, message, ids))
