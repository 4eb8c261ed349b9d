"""`audit decide`: every table, from the stored predictions alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.data.manifest import read_manifest
from audit.decision.results import Results, judge
from audit.errors import InputError, suggestion
from audit.protocol.reading import Location, is_protocol, read_protocol
from audit.protocol.resolved import Protocol
from audit.protocol.resolving import resolve, stated_candidate
from audit.report.drift import drift
from audit.report.files import write_report
from audit.store.changes import refusal, require_unchanged
from audit.store.lock import LOCK_NAME, read_lock


@dataclass(frozen=True)
class DecideResult:
    results: Results
    drift: list[str]
    """With `check`, how the folder's tables differ from those of its predictions."""
    unmet: list[str]
    """With `require`, each verdict that is another."""


def decide(
    target: str | Path, *, check: bool = False, require: str | None = None, candidates: Sequence[str] = ()
) -> DecideResult:
    """Judge a results folder, or a protocol's. It writes the tables, or with `check` only compares them.

    `require="PASS"` applies to every verdict, or to those of `candidates`.
    """
    if require is not None and require.upper() != "PASS":
        raise InputError(f"--require {require}: only PASS can be required.")
    if candidates and not require:
        raise InputError("--candidate says whose verdicts --require PASS applies to. Give that too.")
    results = judge(_locked_folder(Path(target)) if is_protocol(Path(target)) else Path(target))
    unmet = _unmet(results, candidates) if require else []
    if not check:
        write_report(results)
    return DecideResult(results, drift(results) if check else [], unmet)


def _unmet(results: Results, candidates: Sequence[str]) -> list[str]:
    rows = results.verdicts.to_dict("records")
    judged = [row["candidate"] for row in rows]
    for name in (name for name in candidates if name not in judged):
        raise InputError(
            f"--candidate {name}: has no verdict in {results.folder}. {suggestion(name, judged)}"
        )
    return [
        f"{results.folder}: {row['candidate']} on {row['dataset']} is {row['verdict']}, not PASS."
        for row in rows
        if row["verdict"] != "PASS" and row["candidate"] in (candidates or judged)
    ]


def results_folders(parent: Path) -> list[Path]:
    """`parent` if it holds results itself, else the folders in it that do."""
    if (parent / LOCK_NAME).exists():
        return [parent]
    # A folder that has lost its lock is reported, not passed over.
    found = {
        path.parent for name in (LOCK_NAME, "trials", "verdicts.csv") for path in parent.glob(f"*/{name}")
    }
    if not found:
        raise InputError(f"{parent}: no results here. Run `audit run PROTOCOL` first.")
    return sorted(found)


def _locked_folder(path: Path) -> Path:
    """The protocol's results. An edited protocol is refused, or its reader would credit it with them."""
    file = read_protocol(path)
    folder = file.default_folder
    locked = read_lock(folder).protocol
    facts = {}
    for name, location in file.locations({}).items():
        if name not in locked.datasets:
            raise refusal(path, folder, [f"datasets.{name}: added"])
        known = locked.datasets[name]
        digests = {
            role: {key: _digest(place, known.outsiders.get(key, "")) for key, place in places.items()}
            for role, places in {"probes": location.probes, "external": location.external}.items()
        }
        facts[name] = known.model_copy(update={"manifest": _digest(location.own, known.manifest), **digests})
    # Judging runs no model, so the lock stands in for their code.
    candidates = {name: stated_candidate(file, name) for name in file.entry.candidates}
    for name in candidates.keys() & locked.candidates.keys():
        code = locked.candidates[name].model_dump(include={"kind", "source"})
        candidates[name] = candidates[name].model_copy(update=code)
    current = _with_locked_files(resolve(file, facts, candidates).model_dump(), locked.model_dump())
    require_unchanged(path, folder, locked, Protocol(**current))
    return folder


def _with_locked_files(current: Any, locked: Any) -> Any:
    """A weights file that is absent is still a path in `current`, and is taken to be the locked one."""
    if isinstance(current, dict) and isinstance(locked, dict):
        return {key: _with_locked_files(value, locked.get(key)) for key, value in current.items()}
    if isinstance(current, list) and isinstance(locked, list) and len(current) == len(locked):
        return list(map(_with_locked_files, current, locked))
    is_path = isinstance(current, str) and re.search(r"[./\\]", current)
    return locked if is_path and re.fullmatch("[0-9a-f]{64}", str(locked)) else current


def _digest(location: Location, locked: str) -> str:
    """Judging needs no manifest, so one that is absent is taken to be the locked one."""
    found = read_manifest(location.manifest).digest if location.manifest.exists() else ""
    return locked if locked.startswith(found) else found
