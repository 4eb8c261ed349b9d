"""What a reader must know beside the labels. A note never changes a label."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from audit.decision.comparison import rules
from audit.decision.phrases import name_seeds, name_trials
from audit.decision.scores import MISSING, NON_FINITE, Evidence
from audit.protocol.resolved import Protocol
from audit.stats.calibration import WIDE_GRID, on_grid_end
from audit.stats.catalogue import PER_CLASS
from audit.stats.intervals import outlying
from audit.stats.per_class import MIN_SUPPORT
from audit.store.trials import Record, TrialKey

_CONSEQUENCES = {
    MISSING: "Repeat 'audit run' to train them.",
    NON_FINITE: "They have no metrics, and no seed is dropped.",
}


def notes(protocol: Protocol, evidence: Evidence) -> list[str]:
    found = [*_faults(evidence), *_overrides(protocol), *_environments(evidence), *_degenerate(evidence)]
    found += [*_starts(protocol, evidence), *_unfinished_schedules(evidence)]
    for dataset in protocol.datasets:
        found += [*_outliers(protocol, evidence, dataset), *_thin_classes(protocol, evidence, dataset)]
    return found


def _faults(evidence: Evidence) -> Iterator[str]:
    for fault, consequence in _CONSEQUENCES.items():
        if keys := [key for key, found in evidence.faults.items() if found == fault]:
            yield f"Unusable trials ({fault}): {name_trials(keys)}. {consequence}"


def _overrides(protocol: Protocol) -> Iterator[str]:
    for candidate in protocol.candidates:
        if overrides := protocol.overrides(candidate):
            changes = (
                f"{name} {value} instead of {getattr(protocol.training, name)}"
                for name, value in overrides.items()
            )
            yield f"Training override: {candidate} has {', '.join(changes)}."


def _starts(protocol: Protocol, evidence: Evidence) -> Iterator[str]:
    random = [name for name, each in protocol.candidates.items() if each.settings.get("weights") == "random"]
    if 0 < len(random) < len(protocol.candidates):
        yield f"Unequal starts: {', '.join(random)} began from random weights, the others not."
    for name in protocol.candidates:
        if (
            len(
                {
                    scores.record.weights_sha256
                    for key, scores in evidence.scores.items()
                    if key.candidate == name
                }
            )
            > 1
        ):
            yield f"The trials of {name} did not all start from the same pretrained weights."


def _unfinished_schedules(evidence: Evidence) -> Iterator[str]:
    records = {key: scores.record for key, scores in evidence.scores.items()}
    if early := [key for key, record in records.items() if record.selected_epoch < record.all_acting_from]:
        yield (
            f"The checkpoints of {name_trials(early)} come from an epoch before all their schedules "
            "had begun, so they say nothing about what starts later, such as the gate or load balancing."
        )


def _environments(evidence: Evidence) -> Iterator[str]:
    trials: dict[str, dict[str, list[TrialKey]]] = defaultdict(lambda: defaultdict(list))
    for key, scores in evidence.scores.items():
        for aspect, value in _environment(scores.record).items():
            trials[aspect][value].append(key)
    for aspect, by_value in trials.items():
        if len(by_value) > 1:
            *rare, usual = sorted(by_value, key=lambda value: len(by_value[value]))
            exceptions = "; ".join(f"{value} for {name_trials(by_value[value])}" for value in rare)
            yield f"Trials differ in {aspect}: {exceptions}; otherwise {usual}."


def _environment(record: Record) -> dict[str, str]:
    device = record.device
    return {
        "device": " ".join(dict.fromkeys(str(device[part]) for part in ("type", "name") if part in device)),
        "precision": str(device.get("precision", "not recorded")),
        **{f"the version of {library}": version for library, version in record.versions.items()},
    }


def _degenerate(evidence: Evidence) -> Iterator[str]:
    trials = evidence.scores.items()
    if keys := [key for key, scores in trials if on_grid_end(scores.metrics.get("temperature", 1.0))]:
        yield (
            f"The temperature is on the end of the grid ({WIDE_GRID[0]:g} or {WIDE_GRID[-1]:g}) for "
            f"{name_trials(keys)}. The cal split did not determine it, so their ts_ metrics are unreliable."
        )
    if keys := [key for key, scores in trials if np.count_nonzero(scores.per_class["predicted"]) == 1]:
        yield f"One class is predicted for every row on this test set by {name_trials(keys)}."


def _outliers(protocol: Protocol, evidence: Evidence, dataset: str) -> Iterator[str]:
    by_endpoint = rules(protocol, dataset)
    for candidate in protocol.datasets[dataset].candidates:
        keys = sorted(key for key in evidence.scores if (key.dataset, key.candidate) == (dataset, candidate))
        parts = []
        for endpoint, rule in by_endpoint.items():
            values = np.array([evidence.scores[key].metrics[endpoint] for key in keys])
            if (far := outlying(values, rule.margin)).any():
                seeds = name_seeds(key.seed for key in compress(keys, far))
                parts.append(
                    f"{endpoint} is {', '.join(f'{value:.4f}' for value in values[far])} for "
                    f"{seeds} against a median of {np.median(values):.4f}"
                )
        if parts:
            yield (
                f"Outlying seeds of {dataset}/{candidate} on this test set: {'; '.join(parts)}. "
                "They stay in. If training fails now and then, the intervals may understate the risk."
            )


def _thin_classes(protocol: Protocol, evidence: Evidence, dataset: str) -> Iterator[str]:
    settings = protocol.datasets[dataset]
    tables = [scores.per_class for key, scores in evidence.scores.items() if key.dataset == dataset]
    for index, name in enumerate(settings.classes):
        if any(table["support"][index] == 0 for table in tables):
            yield f"Class '{name}' of {dataset} has no test row: its F1 counts as 0, and auroc is undefined."
        endpoints = [f"{metric}:{name}" for metric in PER_CLASS if f"{metric}:{name}" in settings.endpoints]
        if endpoints and any(table["low_support"][index] for table in tables):
            yield (
                f"Low support for {', '.join(endpoints)} in {dataset}: the class has under {MIN_SUPPORT} "
                "rows or predictions on this test set, so read the label as descriptive."
            )
