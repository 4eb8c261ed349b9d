"""`audit decide`: every table, from the stored predictions alone."""

from dataclasses import dataclass
from pathlib import Path

from audit.data.manifest import read_manifest
from audit.decision.results import Results, judge
from audit.errors import InputError
from audit.protocol.reading import Location, is_protocol, read_protocol
from audit.protocol.resolving import resolve
from audit.report.files import drift, write_report
from audit.store.lock import LOCK_NAME, read_lock, refuse_changes, require_unchanged


@dataclass(frozen=True)
class DecideResult:
    results: Results
    drift: list[str]
    """With `check`, how the folder's tables differ from those of its predictions."""


def decide(target: str | Path, *, check: bool = False) -> DecideResult:
    """Judge a results folder, or a protocol's. It writes the tables, or with `check` only compares them."""
    results = judge(_locked_folder(Path(target)) if is_protocol(Path(target)) else Path(target))
    if check:
        return DecideResult(results, drift(results))
    write_report(results)
    return DecideResult(results, [])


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
            refuse_changes(path, folder, {}, {f"datasets.{name}": {}})
        known = locked.datasets[name]
        probes = {
            probe: _digest(place, known.probes.get(probe, "")) for probe, place in location.probes.items()
        }
        facts[name] = known.model_copy(
            update={"manifest": _digest(location.own, known.manifest), "probes": probes}
        )
    require_unchanged(path, folder, locked, resolve(file, facts, locked))
    return folder


def _digest(location: Location, locked: str) -> str:
    """Judging needs no manifest, so one that is absent is taken to be the locked one."""
    found = read_manifest(location.manifest).digest if location.manifest.exists() else ""
    return locked if locked.startswith(found) else found
