"""Records a change to a locked protocol, with the labels that stood before it."""

from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from audit.decision.results import judge
from audit.errors import InputError
from audit.running.combining import members_of
from audit.running.preparing import Audit
from audit.running.tuning import fits_of
from audit.store.lock import Lock, amended_lock, read_lock, write_lock
from audit.store.superseded import tidy
from audit.store.trials import (
    checkpoint_files,
    read_record,
    stored_digest,
    trial_digest,
    trial_folder,
    trial_keys,
)

MOST_LETTERS = 2000


def require_reason(reason: str | None) -> None:
    if reason is not None and not 0 < len(reason.strip()) <= MOST_LETTERS:
        raise InputError(f"--amend: say why the protocol changes, in up to {MOST_LETTERS:,} characters.")


def amend(audit: Audit, reason: str) -> Audit:
    """Nothing is recorded unless the changed protocol can run."""
    before, folder = audit.amends, audit.folder
    assert before
    labels: dict[str, dict[str, dict[str, str]]] = {}
    verdicts: dict[str, dict[str, str]] = {}
    if _had_results(folder, before):
        results = judge(folder)
        for row in results.decisions.to_dict("records"):
            own = labels.setdefault(row["dataset"], {}).setdefault(row["candidate"], {})
            own[row["endpoint"]] = row["label"]
        for row in results.verdicts.to_dict("records"):
            verdicts.setdefault(row["dataset"], {})[row["candidate"]] = row["verdict"]
    new = audit.lock
    lock = amended_lock(
        before, new.protocol, new.caveats, " ".join(reason.split()), new.commit, labels, verdicts
    )
    _require_runnable(audit, lock)
    with FileLock(folder / "private" / "freezing.lock"):
        if read_lock(folder).digest != before.digest:
            raise InputError(f"{folder}: another command has just amended the protocol. Repeat this one.")
        write_lock(folder, lock)
    tidy(folder, lock)
    return replace(audit, lock=lock, amends=None)


def _had_results(folder: Path, lock: Lock) -> bool:
    """Deleting the trials does not make a change prespecified."""
    metrics = folder / "metrics.csv"
    return (
        any(trial_folder(folder, key).exists() for key in trial_keys(lock.protocol))
        or any(amendment.labels for amendment in lock.amendments)
        or (metrics.is_file() and metrics.read_bytes().count(b"\n") > 1)
    )


def _require_runnable(audit: Audit, lock: Lock) -> None:
    tried = set()
    for key in trial_keys(lock.protocol):
        place, dataset = trial_folder(audit.folder, key), lock.protocol.datasets[key.dataset]
        kept = stored_digest(place) == trial_digest(lock.recipes, key)
        record = read_record(audit.folder, lock, key) if kept else None
        if members_of(lock.protocol, key) or (record and not record.lacks(dataset)):
            continue
        if key.candidate in audit.imports.candidates:
            if record or audit.imports.path(key).exists():
                audit.imports.read(key)
            continue
        if record:
            checkpoint_files(audit.folder, lock, key)  # with which it will predict what it lacks
        if key[:2] not in tried:
            tried.add(key[:2])
            for point in list(fits_of(lock, key).values()) or [{}]:
                audit.rehearsals.tried(key.dataset, key.candidate, point)
