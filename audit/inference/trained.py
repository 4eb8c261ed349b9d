"""A candidate's stored trials, with their temperatures."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from audit.decision.evidence import temperature_of
from audit.errors import InputError, suggestion
from audit.protocol.resolved import Candidate, Dataset
from audit.protocol.searching import with_settings
from audit.running.combining import members_of
from audit.running.places import read_places
from audit.stats.softmax import FloatArray
from audit.store.lock import Lock, read_lock
from audit.store.trials import Trial, TrialKey, read_trial, trial_folder, trial_keys
from audit.training.own import OwnFiles


@dataclass(frozen=True)
class Member:
    """A trial that has a checkpoint."""

    key: TrialKey
    trial: Trial
    candidate: Candidate
    """With its tuned settings."""
    files: OwnFiles


@dataclass(frozen=True)
class Run:
    """One seed in one fold. Only an ensemble has several members."""

    members: list[Member]
    weights: FloatArray
    temperature: float
    """1 without a cal split."""


@dataclass(frozen=True)
class Trained:
    folder: Path
    lock: Lock
    name: str
    dataset: Dataset
    runs: list[Run]

    @property
    def candidate(self) -> Candidate:
        return self.lock.protocol.candidates[self.name]

    @property
    def members(self) -> list[Member]:
        return [member for run in self.runs for member in run.members]


def open_trained(folder: Path, name: str, dataset: str | None, seed: int | None) -> Trained:
    """Every stored seed and fold, or the folds of one `seed`."""
    lock = read_lock(folder)
    protocol = lock.protocol
    if name not in protocol.candidates:
        raise InputError(f"--candidate {name}: not in {folder}. {suggestion(name, protocol.candidates)}")
    having = [key for key, each in protocol.datasets.items() if name in each.candidates]
    if dataset is None and len(having) > 1:
        raise InputError(f"{name} was trained on {', '.join(having)}. Choose one with --dataset.")
    if (dataset := dataset or having[0]) not in having:
        raise InputError(f"--dataset {dataset}: {name} was not trained on it. {suggestion(dataset, having)}")
    runs, facts = [], protocol.datasets[dataset]
    for key in (
        key for key in trial_keys(protocol) if key[:2] == (dataset, name) and seed in (None, key.seed)
    ):
        if trial := read_trial(folder, lock, key):
            parts = members_of(protocol, key)
            weights = np.array(trial.record.searched.get("weights", []) if parts else [1.0])
            if weights.shape != (len(parts) or 1,) or weights.dtype != float:
                raise InputError(
                    f"{trial_folder(folder, key)}: this trial is damaged (it lacks its members' weights). "
                    "Move it away and repeat `audit run`."
                )
            members = [_member(folder, lock, part) for part in parts or [key]]
            runs.append(Run(members, weights, temperature_of(trial, facts) or 1.0))
    if not runs:
        raise InputError(f"{folder}: holds no trial of {name}{'' if seed is None else f' with seed {seed}'}.")
    return Trained(folder, lock, name, facts, runs)


def _member(folder: Path, lock: Lock, key: TrialKey) -> Member:
    candidate, trial = lock.protocol.candidates[key.candidate], read_trial(folder, lock, key)
    if candidate.kind == "predictions":
        raise InputError(f"{key.candidate}: its predictions were made elsewhere, so there is no model here.")
    if trial is None:
        raise InputError(f"{trial_folder(folder, key)}: this trial is missing. Repeat `audit run`.")
    return Member(
        key, trial, with_settings(candidate, trial.record.tuned), read_places(folder, lock, key.candidate)
    )
