"""One trial's stored logits to its metrics."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from audit.errors import InputError
from audit.protocol.resolved import Dataset
from audit.stats import metrics
from audit.stats.calibration import fit_temperature
from audit.stats.catalogue import COUNTS, PER_CLASS, SCALED
from audit.stats.per_class import class_scores
from audit.stats.softmax import FloatArray, IntArray, doubt, log_entropy
from audit.store.lock import Lock
from audit.store.trials import Record, Trial, TrialKey, read_trial, trial_folder, trial_keys

MISSING = "missing or failed"
NON_FINITE = "non-finite logits"

_OF_PROBABILITIES = {
    "auroc": metrics.auroc,
    "nll": metrics.nll,
    "ece": metrics.ece,
    "brier": metrics.brier,
    "aurc": metrics.aurc,
}
_OOD_SCORES = {"ood_auroc": doubt, "ood_entropy_auroc": log_entropy}


@dataclass(frozen=True)
class Scores:
    record: Record
    metrics: dict[str, float]
    """Every name in the catalogue, and `temperature` where there is a cal split. NaN is undefined."""
    per_class: dict[str, NDArray]
    """Columns of shape (classes,)."""


@dataclass(frozen=True)
class Evidence:
    """Every trial that the protocol asks for is in one of the two."""

    scores: dict[TrialKey, Scores]
    faults: dict[TrialKey, str]


def score_trials(folder: Path, lock: Lock) -> Evidence:
    evidence = Evidence({}, {})
    for key in trial_keys(lock.protocol):
        dataset = lock.protocol.datasets[key.dataset]
        trial = read_trial(folder, lock, key)
        if trial is None:
            evidence.faults[key] = MISSING
        elif not all(np.isfinite(rows.logits).all() for rows in trial.predictions.values()):
            evidence.faults[key] = NON_FINITE
        else:
            _require_rows(trial_folder(folder, key), trial, dataset)
            evidence.scores[key] = _score(trial, dataset)
    return evidence


def _require_rows(place: Path, trial: Trial, dataset: Dataset) -> None:
    for split in ("cal", "test", *dataset.probes):
        found = len(trial.predictions[split].ids) if split in trial.predictions else 0
        if found != (expected := dataset.rows.get(split, 0)):
            raise InputError(
                f"{place}: this trial has {found} rows of '{split}', but the lock has {expected}. "
                "Move the folder away and repeat `audit run` to train it again."
            )


def _score(trial: Trial, dataset: Dataset) -> Scores:
    test = trial.predictions["test"]
    assert test.labels is not None
    predicted = test.logits.argmax(axis=1)
    probes = {name: trial.predictions[name].logits for name in dataset.probes}
    values = {
        "macro_f1": metrics.macro_f1(test.labels, predicted, len(dataset.classes)),
        "accuracy": metrics.accuracy(test.labels, predicted),
        **_at_temperature(1.0, test.labels, test.logits, probes),
    }
    if cal := trial.predictions.get("cal"):
        assert cal.labels is not None
        temperature = fit_temperature(cal.labels, cal.logits, dataset.calibration)
        scaled = _at_temperature(temperature, test.labels, test.logits, probes)
        values |= {SCALED + name: value for name, value in scaled.items()} | {"temperature": temperature}
    values |= {name: float(trial.record.cost.get(name, np.nan)) for name in COUNTS}
    per_class = class_scores(test.labels, predicted, len(dataset.classes))
    for index, name in enumerate(dataset.classes):
        values |= {f"{metric}:{name}": float(per_class[metric][index]) for metric in PER_CLASS}
    return Scores(trial.record, values, per_class)


def _at_temperature(
    temperature: float, labels: IntArray, logits: FloatArray, probes: dict[str, FloatArray]
) -> dict[str, float]:
    """The metrics that depend on the temperature."""
    logits = logits / temperature
    values = {name: metric(labels, logits) for name, metric in _OF_PROBABILITIES.items()}
    for probe, strangers in probes.items():
        for name, score in _OOD_SCORES.items():
            values[f"{name}:{probe}"] = metrics.separation(score(strangers / temperature), score(logits))
    return values
