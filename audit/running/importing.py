"""`model: predictions`: files made elsewhere become trials."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from audit.data.prediction_files import read_predictions
from audit.errors import InputError
from audit.protocol.models import PREDICTIONS
from audit.protocol.reading import ProtocolFile
from audit.protocol.resolving import FILES_SOURCE
from audit.running.inputs import Inputs
from audit.running.storing import supersede, untrained
from audit.store.ledger import add_to_ledger, fingerprint, read_ledger
from audit.store.lock import Amendment, Lock
from audit.store.trials import Predictions, TrialKey, read_trial, trial_digest


class Imports:
    def __init__(self, file: ProtocolFile, inputs: Mapping[str, Inputs], pilot: bool) -> None:
        self._file, self._inputs, self._pilot = file, inputs, pilot
        self._read: dict[tuple[Path, str, int | None], dict[str, Predictions]] = {}
        self._listed: dict[tuple[str, int | None], dict[str, pd.DataFrame]] = {}
        self.candidates = [
            name for name, entry in file.entry.candidates.items() if entry.model == PREDICTIONS
        ]
        for name in self.candidates:
            own = [each.own.manifest for key, each in inputs.items() if name in file.candidates_of(key)]
            for word, needed in {"dataset": len(own) > 1, "fold": any(each.folds for each in own)}.items():
                if needed and f"{{{word}" not in file.settings[name]["files"]:
                    message = f"each {word} has its own predictions, so `files` needs {{{word}}} in it."
                    file.document.complain(("candidates", name, "files"), message)
        file.document.raise_problems()

    def path(self, key: TrialKey) -> Path:
        pattern = self._file.settings[key.candidate]["files"]
        return self._file.beside(pattern.format(dataset=key.dataset, seed=key.seed, fold=key.fold or 0))

    def read(self, key: TrialKey) -> dict[str, Predictions]:
        path, inputs = self.path(key), self._inputs[key.dataset]
        if (place := (path, key.dataset, key.fold)) not in self._read:
            if not path.is_file():
                raise InputError(f"{path}: no such file, which {key} needs.")
            if (rows := (key.dataset, key.fold)) not in self._listed:
                self._listed[rows] = {name: inputs.listed(name, key.fold) for name in inputs.names(key.fold)}
            listed = self._listed[rows]
            needed = ["val"] if self._pilot else [name for name in listed if name != "train"]
            self._read[place] = {
                name: Predictions(
                    listed[name]["id"].tolist(),
                    None if name in inputs.probes else listed[name]["index"].to_numpy(np.int64),
                    listed[name]["unit"].to_numpy(np.int64),
                    *scored,
                )
                for name, scored in read_predictions(
                    path, inputs.own.manifest.classes, listed, needed
                ).items()
            }
        return self._read[place]

    def store(self, folder: Path, staging: Path, lock: Lock, keys: Sequence[TrialKey]) -> None:
        if not self._pilot:
            add_to_ledger(
                folder, {trial_digest(lock.recipes, key): fingerprint(self.read(key)) for key in keys}
            )
        for key in keys:
            supersede(folder, staging, lock, key, untrained({}, {}), self.read(key))

    def has_gained_val(self, folder: Path, lock: Lock, key: TrialKey) -> bool:
        """Whether the file now has the val rows that its stored trial lacks, and that an ensemble needs."""
        trial = read_trial(folder, lock, key) if self.path(key).is_file() else None
        return trial is not None and "val" not in trial.predictions and "val" in self.read(key)

    def source(self, name: str, folder: Path, lock: Lock) -> str:
        """The lock cannot hold files that do not exist yet, so they must match what was judged before."""
        stages: list[Lock | Amendment] = [lock, *reversed(lock.amendments)]
        stage = next((each for each in stages if name in each.protocol.candidates), None)
        if stage is None or (before := stage.protocol.candidates[name]).kind != "predictions":
            return FILES_SOURCE
        ledger, entry = read_ledger(folder), self._file.entry
        for dataset, inputs in self._inputs.items():
            facts = inputs.facts()
            if (
                name not in stage.recipes.get(dataset, {})
                or facts.manifest != stage.protocol.datasets[dataset].manifest
            ):
                continue
            for seed, fold in product(entry.candidates[name].seeds or entry.all_seeds, facts.fold_numbers):
                if not (path := self.path(key := TrialKey(dataset, name, seed, fold))).is_file():
                    continue
                if stage is lock and (trial := read_trial(folder, lock, key)):
                    kept = trial.predictions.keys() - set(trial.record.lacks(facts))
                    same = all(
                        _same(rows, trial.predictions[split])
                        for split, rows in self.read(key).items()
                        if split in kept
                    )
                else:
                    judged = ledger.get(trial_digest(stage.recipes, key))
                    same = judged is None or judged == fingerprint(self.read(key))
                if not same:
                    mark = hashlib.sha256(path.read_bytes() + before.source.encode()).hexdigest()
                    return f"{FILES_SOURCE}, with {path.name} changed ({mark[:8]})"
        return before.source


def _same(ours: Predictions, theirs: Predictions) -> bool:
    """Up to what saving a file another way changes."""
    if ours.uncertainty is None or theirs.uncertainty is None:
        doubts = ours.uncertainty is theirs.uncertainty
    else:
        doubts = np.allclose(ours.uncertainty, theirs.uncertainty, atol=1e-7)
    return doubts and np.allclose(ours.logits, theirs.logits, atol=1e-5)
