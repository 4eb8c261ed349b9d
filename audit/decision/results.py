"""A results folder to its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit.decision import sensitivity, tuning
from audit.decision.amendments import History, Touch, history
from audit.decision.comparison import comparisons
from audit.decision.conclusions import Conclusions, conclude
from audit.decision.decisions import Decision, decision
from audit.decision.design import compared, holdouts
from audit.decision.evidence import Evidence, score_trials
from audit.decision.labels import Finding, verdict
from audit.decision.notes import notes
from audit.decision.scores import Scores
from audit.decision.sentences import sentence
from audit.decision.sequence import called_for
from audit.protocol.resolved import Protocol
from audit.stats.catalogue import PER_CLASS
from audit.stats.softmax import FloatArray
from audit.store.lock import Lock, read_lock
from audit.store.trials import TrialKey

_TRIAL_COLUMNS = ["dataset", "candidate", "seed", "fold"]
_CLASS_COLUMNS = [
    "support",
    "predicted",
    *(metric + part for metric in PER_CLASS for part in ("", "_lower", "_upper")),
    "low_support",
]
_NULLABLE = {"folds": "Int64", "seeds_needed": "Int64", "seeds_if_equal": "Int64", "survives": "boolean"}


class Summary(NamedTuple):
    """A row of verdicts.csv."""

    dataset: str
    candidate: str
    verdict: str
    reason: str
    post_hoc: bool
    original_verdict: str
    sentence: str


@dataclass(frozen=True)
class Results:
    """Each table has the columns of the CSV file of its name."""

    folder: Path
    lock: Lock
    metrics: pd.DataFrame
    per_class: pd.DataFrame
    decisions: pd.DataFrame
    verdicts: pd.DataFrame
    bootstrap: pd.DataFrame
    margin_sensitivity: pd.DataFrame
    amendments: pd.DataFrame
    notes: list[str]
    conclusions: Conclusions
    history: History
    wanted: list[TrialKey]
    """The trials that the design calls for."""
    networks: list[str]
    """The models that the training recipe applied to."""
    tuned: list[tuning.Choice]
    differing_training: dict[str, dict[str, list[Any]]]
    trials: dict[TrialKey, Scores]
    """Those that could be scored, under the name of each test set."""
    differences: dict[tuple[str, str, str], FloatArray]
    """By dataset, candidate and endpoint: that of each seed behind the row."""


def judge(folder: Path) -> Results:
    """Score and compare the stored trials. Reads the lock and the trials, and writes nothing."""
    lock = read_lock(folder)
    protocol, past = lock.protocol, history(lock)
    evidence = score_trials(folder, lock)
    found = comparisons(protocol, evidence)
    decisions, wanted = [decision(each, past) for each in found], called_for(protocol, found)
    return Results(
        folder=folder,
        lock=lock,
        metrics=_metrics(evidence),
        per_class=_per_class(protocol, evidence),
        decisions=_table(decisions, Decision).astype(_NULLABLE),
        verdicts=_table(list(_verdicts(protocol, decisions, past)), Summary),
        bootstrap=_table(sensitivity.bootstrap(found), sensitivity.Bootstrap),
        margin_sensitivity=_table(list(sensitivity.margins(found)), sensitivity.Margin),
        amendments=_table(past.touches, Touch),
        notes=[*lock.caveats, *notes(protocol, evidence, wanted)],
        conclusions=conclude(protocol, decisions, _params(evidence), past),
        history=past,
        wanted=wanted,
        networks=tuning.networks(evidence),
        tuned=tuning.choices(protocol, evidence),
        differing_training=tuning.differing_training(protocol, evidence),
        trials=evidence.scores,
        differences={each.row.names: each.differences for each in found},
    )


def _table(rows: Sequence[tuple], kind: Any) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(kind._fields))


def _verdicts(protocol: Protocol, decisions: Sequence[Decision], past: History) -> Iterator[Summary]:
    for holdout in holdouts(protocol):
        for candidate in compared(protocol, holdout.dataset):
            owner = (holdout.name, candidate)
            own = [row for row in decisions if (row.dataset, row.candidate) == owner]
            word, reason = verdict({row.endpoint: Finding(row.label, row.reason) for row in own})
            if untested := protocol.datasets[holdout.dataset].untested:
                reason += f" Not tested on this dataset: {', '.join(untested)}."
            post_hoc, original = owner in past.verdicts, past.verdicts.get(owner, "")
            if post_hoc:
                reason += f" Post hoc: {f'originally {original}' if original else 'added by an amendment'}."
            yield Summary(*owner, word, reason, post_hoc, original, sentence(own, post_hoc))


def _params(evidence: Evidence) -> dict[str, dict[str, float]]:
    counts: dict[str, dict[str, list[float]]] = {}
    for key, scores in evidence.scores.items():
        if scores.metrics["params"] > 0:
            counts.setdefault(key.candidate, {}).setdefault(key.dataset, []).append(scores.metrics["params"])
    return {
        name: {place: float(np.mean(each)) for place, each in own.items()} for name, own in counts.items()
    }


def _metrics(evidence: Evidence) -> pd.DataFrame:
    rows = [(*key, *item) for key, scores in evidence.scores.items() for item in scores.metrics.items()]
    table = pd.DataFrame(rows, columns=[*_TRIAL_COLUMNS, "metric", "value"])
    return table.astype({"fold": "Int64", "value": float})


def _per_class(protocol: Protocol, evidence: Evidence) -> pd.DataFrame:
    classes = {each.name: protocol.datasets[each.dataset].classes for each in holdouts(protocol)}
    rows = [
        (*key, name, *(scores.per_class[column][index] for column in _CLASS_COLUMNS))
        for key, scores in evidence.scores.items()
        for index, name in enumerate(classes[key.dataset])
    ]
    table = pd.DataFrame(rows, columns=[*_TRIAL_COLUMNS, "class", *_CLASS_COLUMNS])
    return table.astype({"fold": "Int64", "low_support": bool})
