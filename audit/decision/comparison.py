"""One candidate against the reference on one endpoint, paired by seed."""

from typing import NamedTuple

import numpy as np

from audit.decision.labels import Finding, Label, Rule
from audit.decision.phrases import name_trials
from audit.decision.scores import MISSING, Evidence
from audit.protocol.resolved import Protocol
from audit.stats.calibration import on_grid_end
from audit.stats.catalogue import COUNTS, SCALED, endpoint_metrics
from audit.stats.intervals import Interval, has_no_spread, paired_interval
from audit.store.trials import TrialKey


class Decision(NamedTuple):
    """A row of decisions.csv."""

    dataset: str
    candidate: str
    reference: str
    endpoint: str
    n: int
    mean: float
    lower: float
    upper: float
    margin: float
    label: Label
    better: str
    reason: str
    rule: str
    direction: str
    threshold: float
    confidence: float


def rules(protocol: Protocol, dataset: str) -> dict[str, Rule]:
    """A dataset's rule for each of its endpoints."""
    settings = protocol.datasets[dataset]
    higher = endpoint_metrics(settings.classes, list(settings.probes), "cal" in settings.rows)
    return {name: Rule.of(endpoint, higher[name]) for name, endpoint in settings.endpoints.items()}


def compare(protocol: Protocol, evidence: Evidence, dataset: str, candidate: str) -> list[Decision]:
    """A candidate's decision for each endpoint of a dataset."""
    sides = [
        [TrialKey(dataset, name, seed) for seed in protocol.seeds] for name in (candidate, protocol.reference)
    ]
    keys = sides[0] + sides[1]
    decisions = []
    for endpoint, rule in rules(protocol, dataset).items():
        ours, theirs = (np.array([_value(evidence, key, endpoint) for key in side]) for side in sides)
        if obstacle := _gap(evidence, keys, endpoint):
            interval = Interval(np.nan, np.nan, np.nan)
        else:
            interval = paired_interval(ours - theirs, protocol.confidence)
            obstacle = _unfitted_temperature(evidence, keys, endpoint)
            if not obstacle and endpoint not in COUNTS and has_no_spread(ours, theirs):
                obstacle = "the interval has zero width: every seed gives the same difference"
        finding = Finding("INCONCLUSIVE", obstacle) if obstacle else rule.finding(interval)
        decisions.append(
            Decision(
                dataset=dataset,
                candidate=candidate,
                reference=protocol.reference,
                endpoint=endpoint,
                n=int(np.sum(np.isfinite(ours) & np.isfinite(theirs))),
                **interval._asdict(),
                margin=rule.margin,
                **finding._asdict(),
                better="neither" if obstacle else rule.better(interval),
                rule="veto" if rule.veto else "margin",
                direction="higher" if rule.higher_is_better else "lower",
                threshold=rule.threshold,
                confidence=protocol.confidence,
            )
        )
    return decisions


def _value(evidence: Evidence, key: TrialKey, endpoint: str) -> float:
    return evidence.scores[key].metrics[endpoint] if key in evidence.scores else np.nan


def _gap(evidence: Evidence, keys: list[TrialKey], endpoint: str) -> str:
    """Why some trial has no value, if one has none. The other seeds would be a biased sample."""
    by_cause: dict[str, list[TrialKey]] = {}
    for key in keys:
        if not np.isfinite(_value(evidence, key, endpoint)):
            cause = "the metric is undefined" if key in evidence.scores else evidence.faults.get(key, MISSING)
            by_cause.setdefault(cause, []).append(key)
    return "; ".join(f"{cause}: {name_trials(own, with_dataset=False)}" for cause, own in by_cause.items())


def _unfitted_temperature(evidence: Evidence, keys: list[TrialKey], endpoint: str) -> str:
    if not endpoint.startswith(SCALED):
        return ""
    stuck = [key for key in keys if on_grid_end(_value(evidence, key, "temperature"))]
    return f"temperature on the end of the grid: {name_trials(stuck, with_dataset=False)}" if stuck else ""
