"""`audit split`: freeze a manifest."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from audit.data import copies, grid
from audit.data.groups import numbered
from audit.data.locating import content_ids
from audit.data.manifest import MOST_FOLDS, PROBE, SPLITS, Manifest, require_one_spelling
from audit.data.numbers import SPREADSHEET_ERRORS
from audit.data.samples import refuse
from audit.data.source import Columns, Source, Wanted
from audit.data.tables import examples
from audit.errors import InputError, LeakError
from audit.leakage import remarks
from audit.leakage.copies import write_sheets
from audit.leakage.own_split import ties_of
from audit.leakage.shortcuts import shortcuts
from audit.leakage.spanning import leaks
from audit.leakage.survey import Survey, survey
from audit.splitting import dealing
from audit.splitting.freezing import require_unfrozen, require_writable, write_manifest


@dataclass(frozen=True, eq=False)
class SplitResult:
    manifest: Manifest
    counts: pd.DataFrame
    """Rows of each class (the index; "" in a probe) in each split that has any. Of folds, the first."""
    notes: list[str]
    warnings: list[str]
    """Signs that the split may still leak, or that the labels can be guessed."""
    sheet: Path | None
    """The first contact sheet of the copies, if there are any."""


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
    folds: int | None = None,
    seed: int = 0,
    probe: bool = False,
    external: bool = False,
    keep_splits: bool = False,
    drop_leaks: bool = False,
    private: bool = False,
    near_copies: bool = True,
    classes: str | Sequence[str | int] | None = None,
) -> SplitResult:
    """Split `data` into train, val, cal and test, or make it a probe, and freeze the result at `output`."""
    data, output = str(data), Path(output)
    require_unfrozen(output)
    require_writable(output)
    shares = dealing.parse_shares(fractions)
    ways = {"probe": probe, "external": external, "keep_splits": keep_splits, "folds": folds is not None}
    _check_options(ways, folds, seed, drop_leaks)
    wanted = Wanted(labels=not probe or classes is not None, splits=keep_splits, probe=probe)
    found = survey(data, Columns(path, label, id, group), wanted, group_regex, near_copies, classes)
    _require_usable(data, found, probe, external)
    source, (rows, pairs) = found.source, found.tied()
    private = (private or found.has_dicom) and source.layout in ("folder", "listing")
    notes = [*source.notes, *remarks.on_images(found), *_on_groups(found, probe or external)]
    guessable = [] if probe else shortcuts(found, rows)
    warnings = [] if probe else _warnings(found, rows, guessable)
    surveyed = rows
    rows = rows.assign(frozen_id=content_ids(rows["sha256"]) if private else rows["id"])

    rng = np.random.default_rng(seed)
    if probe or external:
        rows = rows.assign(split=PROBE, label="") if probe else rows.assign(split="test")
    elif keep_splits:
        rows = _kept(data, found, rows, drop_leaks, notes)
        own = set(rows["split"])
        rows["split"] = dealing.as_given(data, rows, shares, rng)
        if carved := [name for name in SPLITS if name not in own and (rows["split"] == name).any()]:
            notes.append(f"The data has no {' or '.join(carved)}, so rows were taken from train for that.")
    else:
        if (rows["split"] != "").any():
            notes.append("The data's own splits were pooled and split anew. --keep-splits keeps them.")
        if folds:
            rows = rows.drop(columns="split").assign(**dealing.by_folds(data, rows, folds, shares, rng))
        else:
            rows["split"] = dealing.by_fractions(data, rows, shares, rng)

    notes += remarks.on_copies(found, rows)
    sheet = None
    if pairs and source.kind == "images":
        sheet = write_sheets(
            output.parent / "private" / output.stem, source.root, surveyed.assign(split=""), pairs
        )
    rows["id"] = rows["frozen_id"]
    if private:
        notes.append("Ids come from the files' content, so that no file name is in the manifest.")
        # Numbered anew, or their order would be that of the names.
        rows = rows.sort_values("id", ignore_index=True)
        rows = rows.assign(**{name: numbered(rows[name].astype(str)) for name in ("group", "cluster")})

    options = {
        **vars(source.columns),
        "group_regex": group_regex,
        "classes": classes and sorted(set(found.rows["label"])),
        **ways,
        "folds": folds,
        "drop_leaks": drop_leaks,
        "private": private,
        "patient_id": found.by_patient_id,
    }
    options = {name: value for name, value in options.items() if value}
    options |= {} if probe or external else {"fractions": shares.tolist(), "seed": int(seed)}
    options |= {"copies": copies.VERSION * near_copies} if source.kind == "images" else {}
    manifest = write_manifest(
        output, rows, source.kind, source.layout, _origin(data, source, output), options, guessable
    )
    counts = pd.crosstab(manifest.rows["label"], manifest.splits().rename("split"))
    counts = counts[[name for name in (*SPLITS, PROBE) if name in counts]]
    if not any(ways.values()):
        notes += _on_fractions(counts, shares)
    return SplitResult(manifest, counts, notes, warnings, sheet)


def _check_options(ways: dict[str, bool], folds: int | None, seed: int, drop_leaks: bool) -> None:
    if len(chosen := [f"--{name.replace('_', '-')}" for name, given in ways.items() if given]) > 1:
        raise InputError(f"{' and '.join(chosen)} exclude each other. Give one of them.")
    if folds is not None and not 2 <= folds <= MOST_FOLDS:
        raise InputError(f"--folds {folds}: give a number from 2 to {MOST_FOLDS}.")
    if seed < 0:
        raise InputError(f"--seed {seed}: give a whole number from 0 up.")
    if drop_leaks and not ways["keep_splits"]:
        raise InputError("--drop-leaks goes with --keep-splits. A new split has no leaks to drop.")


def _require_usable(data: str, found: Survey, probe: bool, external: bool) -> None:
    rows, problems = found.rows, found.problems
    if problems and (rows["problem"] == "missing").all():
        raise InputError(
            f"{data}: none of the listed files exists, such as {problems[0].removesuffix(': missing')}. "
            "Paths need their suffix, and are relative to the table's folder."
        )
    if len(problems) > 1 and rows["problem"].nunique() == 1:
        raise InputError(f"{data}: none of its {len(rows):,} files can be used: {problems[0]}")
    refuse(problems, "Repair them, or take them out of the data.")
    if found.unusable_patient_id and not probe:
        raise InputError(
            f"{data}: {found.unusable_patient_id}, so it cannot keep patients apart. Name them with --group "
            "or --group-regex. If each file is another patient, give --group-regex '(.*)'."
        )
    if probe:
        return
    # A manifest with such classes would be frozen, and then never read.
    for name in rows["label"].unique():
        if name.strip(grid.SPACES) in ("", *SPREADSHEET_ERRORS) or "\0" in name:
            raise InputError(f"{data}: {name!r} cannot be the name of a class. Rename it.")
    require_one_spelling(Path(data), rows["label"], lines=False)
    if not external and rows["label"].nunique() < 2:
        raise InputError(f"{data}: the only class is '{rows['label'][0]}'. Give two or more, or --probe.")


def _kept(data: str, found: Survey, rows: pd.DataFrame, drop_leaks: bool, notes: list[str]) -> pd.DataFrame:
    findings = list(leaks(Path(data), rows["id"], rows["split"], ties_of(found, rows)))
    if not findings:
        return rows
    clean = dealing.without_leaks(rows)
    lost = rows["split"].value_counts().sub(clean["split"].value_counts(), fill_value=0)
    losses = " and ".join(f"{lost[name]:,.0f} of {name}" for name in SPLITS if lost.get(name))
    if not drop_leaks:
        raise LeakError(
            "\n  ".join([f"{data}: its own split leaks:", *(finding.message for finding in findings)])
            + f"\nLeave out --keep-splits to split anew, or add --drop-leaks, which leaves out {losses}."
        )
    notes.append(f"Left out the samples that leak: {losses}.")
    return clean


def _origin(data: str, source: Source, output: Path) -> str:
    if isinstance(source.root, str):
        return source.root
    target = source.root / Path(data).name if source.layout == "listing" else source.root
    folder = output.resolve().parent
    # No relative path leads to another Windows drive; there the user gives a root.
    return Path(os.path.relpath(target, folder)).as_posix() if target.drive == folder.drive else target.name


def _on_groups(found: Survey, unsplit: bool) -> list[str]:
    if found.grouped:
        return remarks.on_groups(found)
    if unsplit or found.source.layout in ("embedded", "npz"):
        return []
    noun, options = (
        ("row", "--group") if found.source.kind == "table" else ("image", "--group or --group-regex")
    )
    return [
        f"No groups were given, so each {noun} counts as a patient of its own. If a patient has several "
        f"{noun}s, this split leaks: give {options}."
    ]


def _warnings(found: Survey, rows: pd.DataFrame, guessable: list[str]) -> list[str]:
    warnings = [*remarks.conflicting_labels(found, rows), *guessable]
    if suggestion := remarks.suggested_groups(found):
        fix = f"If so, this split leaks. Split again with --group-regex {shlex.quote(suggestion.regex)}"
        return [*warnings, f"{suggestion}. {fix}"]
    return warnings


def _on_fractions(counts: pd.DataFrame, shares: dealing.Shares) -> list[str]:
    sizes = counts.sum(axis=1).to_numpy()[:, None]
    error = np.abs(counts.to_numpy() - sizes * shares[shares > 0])
    far = (error > np.maximum(0.05 * sizes, 2)).any(axis=1)
    if not far.any():
        return []
    names = [f"'{name}'" for name in counts.index[far]]
    return [f"Large groups keep {examples(names)} more than 5 points from the fractions."]
