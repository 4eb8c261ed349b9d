"""How a trial is stored, whatever made its predictions."""

import platform
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from audit.errors import InputError
from audit.running.jobs import Job, Rows
from audit.store.lock import Lock, now
from audit.store.superseded import put_away
from audit.store.trials import (
    Outcome,
    Predictions,
    TrialKey,
    read_checkpoint,
    read_trial,
    trial_folder,
    write_trial,
)
from audit.training.own import require_known_code

Arrays = Mapping[str, NDArray]
# Far above what another device changes, and far below what another seed does.
SAME_LOGITS = 0.01


def as_predictions(rows: Rows, arrays: Arrays) -> Predictions:
    return Predictions(rows.ids, rows.labels, rows.units, arrays["logits"], arrays.get("uncertainty"))


def store(
    job: Job, outcome: Outcome, predicted: Mapping[str, Arrays], checkpoint: Mapping[str, bytes]
) -> None:
    require_known_code(job.tried.files)
    predictions = {name: as_predictions(job.rows[name], arrays) for name, arrays in predicted.items()}
    write_trial(job.folder, job.lock, job.key, outcome, predictions, checkpoint, job.staging)


def extend(job: Job, restore: Callable[[], Callable[[Rows], Arrays]]) -> Outcome:
    """Add probes and external sets to a stored trial. The trial as it was is kept."""
    trial = read_trial(job.folder, job.lock, job.key)
    assert trial
    checkpoint = read_checkpoint(job.folder, job.lock, job.key)
    predict, (known, *added) = restore(), job.rows
    stored = trial.predictions[known].logits
    gap = np.linalg.norm(predict(job.rows[known])["logits"] - stored)
    if not gap <= SAME_LOGITS * np.linalg.norm(stored):
        raise InputError(
            f"its checkpoint does not give the stored logits of {known}. Restore the trial's own."
        )
    names = job.lock.protocol.datasets[job.key.dataset].rows
    predictions = {name: rows for name, rows in trial.predictions.items() if name in names}
    predictions |= {name: as_predictions(job.rows[name], predict(job.rows[name])) for name in added}
    supersede(job.folder, job.staging, job.lock, job.key, trial.record, predictions, checkpoint)
    return trial.record


def supersede(
    folder: Path,
    staging: Path,
    lock: Lock,
    key: TrialKey,
    outcome: Outcome,
    predictions: dict[str, Predictions],
    checkpoint: Mapping[str, bytes] | None = None,
) -> None:
    """Store a trial. One that is there already lacks rows that were added since, and is put away."""
    stored = trial_folder(folder, key).exists()
    make_room = partial(put_away, folder, key, len(lock.amendments)) if stored else None
    write_trial(folder, lock, key, outcome, predictions, checkpoint, staging, make_room)


def untrained(cost: dict[str, int], searched: dict[str, Any]) -> Outcome:
    """Of a trial that is made of predictions alone."""
    return Outcome(
        history=[],
        selected_epoch=0,
        all_acting_from=0,
        cost=cost,
        versions={},
        device={"type": "elsewhere"},
        time=now(),
        seconds=0.0,
        searched=searched,
    )


@cache
def versions(*packages: str) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("seed-audit", "numpy", *packages):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "not installed"
    return found
