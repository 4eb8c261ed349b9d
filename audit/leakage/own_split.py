"""The leakage check of a split that the user made: folders, or a table with a column of splits."""

import hashlib
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from audit.data.cache_folder import cache_folder
from audit.data.copies import Pair
from audit.data.groups import numbered
from audit.data.source import Columns, Wanted
from audit.data.tables import examples
from audit.errors import InputError
from audit.leakage.copies import write_sheets
from audit.leakage.findings import CheckResult, Finding, LeakKind, OwnSplit, counted
from audit.leakage.naming import Suggestion
from audit.leakage.remarks import conflicting_labels, suggested_groups
from audit.leakage.shortcuts import shortcuts
from audit.leakage.spanning import Tie, leaks, spans, tie
from audit.leakage.survey import Survey, survey


def check_own_split(path: Path, columns: Columns, group_regex: str | None, near_copies: bool) -> CheckResult:
    found = survey(str(path), columns, Wanted(labels=False, splits=True), group_regex, near_copies)
    rows, pairs = found.tied()
    ties = ties_of(found, rows)
    result = CheckResult(list(leaks(path, rows["id"], rows["split"], ties)), checked=[path])
    result.notes.extend(f"{path}: {note}" for note in found.source.notes)
    result.unchecked.extend(f"{path}: {line}" for line in _unchecked(found, near_copies))

    held_out = next(name for name in ("test", "val", "cal", "train") if (rows["split"] == name).any())
    tested, codes = (rows["split"] == held_out).to_numpy(bool), pd.factorize(rows["split"])[0]
    by_kind: dict[LeakKind, int] = {}
    leaking = np.zeros_like(tested)
    for kind, _, numbers in ties:
        own = spans(numbers, codes) & tested
        by_kind[kind] = int((own if kind == "group" else own & ~leaking).sum())
        leaking |= own

    if suggestion := suggested_groups(found):
        would = (spans(numbered(suggestion.keys), codes) & tested).sum()
        message = (
            f"{suggestion}, and then {would:,} of {tested.sum():,} {held_out} samples leak. "
            f"If so, give --group-regex {shlex.quote(suggestion.regex)}"
        )
        result.warnings.append(Finding("names", path, message))
    result.warnings.extend(Finding("labels", path, line) for line in conflicting_labels(found, rows))
    result.warnings.extend(Finding("shortcut", path, line) for line in shortcuts(found, rows))
    command = _clean_command(path, found, columns, suggestion)
    try:
        sheet = _sheet(path, found, rows, pairs)
    except (InputError, OSError) as error:  # The findings matter more than their picture.
        sheet = None
        result.notes.append(f"{path}: the copies could not be drawn: {error}")
    summary = OwnSplit(path, held_out, int(tested.sum()), int(leaking.sum()), by_kind, command, sheet)
    result.own_splits.append(summary)
    return result


def ties_of(found: Survey, rows: pd.DataFrame) -> list[Tie]:
    """`rows` are those of `Survey.tied`."""
    patients = Tie("group", "patient", rows["group"].to_numpy())
    if found.source.kind == "table":
        return [tie("hash", "duplicate row", rows["sha256"]), patients]
    identical, clusters = tie("hash", "file hash", rows["sha256"]), rows["cluster"].to_numpy()
    # A cluster of identical files is reported as that alone.
    varied = pd.Series(identical.numbers).groupby(clusters).transform("nunique").to_numpy() > 1
    near = Tie("cluster", "near-copied image", np.where(varied, clusters, len(rows) + np.arange(len(rows))))
    return [tie("id", "listed file", rows["id"]), identical, near, patients]


def _unchecked(found: Survey, near_copies: bool) -> list[str]:
    lines = []
    if problems := found.problems:
        lines.append(f"{counted(len(problems), 'file')} could not be read: {examples(problems)}.")
    if found.source.kind == "images" and not near_copies:
        lines.append("near-copies were not searched for.")
    if not found.grouped:
        reason = found.unusable_patient_id or "no group was given"
        option = "--group" if found.source.kind == "table" else "--group or --group-regex"
        lines.append(f"patients could not be checked, because {reason}. Name them with {option}.")
    return lines


def _clean_command(path: Path, found: Survey, given: Columns, suggestion: Suggestion | None) -> str:
    name = re.sub(r"[^\w-]+", "_", path.resolve().stem).strip("_-") or "data"
    output = Path("manifests", f"{name}.csv")
    if output.exists():
        output = output.with_stem(f"{name}_clean")
    words = [
        "audit",
        "split",
        f"./{path}" if str(path).startswith("-") else str(path),
        "-o",
        output.as_posix(),
    ]
    options = {**vars(given), "group-regex": found.group_regex or (suggestion and suggestion.regex)}
    if found.source.layout in ("listing", "table") and not found.source.columns.label:
        options["label"] = "COLUMN"
    for option, value in options.items():
        words += [f"--{option}", value] if value else []
    return shlex.join(words)


def _sheet(path: Path, found: Survey, rows: pd.DataFrame, pairs: list[Pair]) -> Path | None:
    """In the cache, since checking must leave the user's folders as they are."""
    if found.source.kind != "images":
        return None
    splits, readable = rows["split"].tolist(), (rows["problem"] == "").tolist()
    across = [pair for pair in pairs if splits[pair.first] != splits[pair.second] and readable[pair.first]]
    if not across:
        return None
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]
    return write_sheets(cache_folder("copies") / name, found.source.root, rows, across)
