"""Numbers and sentences as the terminal and report.md both show them. All of it is plain text."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from audit.decision.results import Results
from audit.stats.catalogue import COUNTS

DECIMALS = 4
READING = [
    "PASS means not worse than the reference by more than the margin on this test set, not superiority.",
    "NOT_VETOED means that the veto rule was not triggered on this test set, not that a model is safe.",
    "Intervals cover the variation between training seeds on this test set, not new patients or sites.",
]


class Shown(NamedTuple):
    """One row of decisions.csv, rounded."""

    endpoint: str
    mean: str
    interval: str
    margin: str
    label: str
    better: str
    reason: str


def printable(text: str) -> str:
    """Spell out line breaks and control characters, which a class name may hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def scope(results: Results, dataset: str) -> str:
    protocol = results.lock.protocol
    return (
        f"Each candidate minus {protocol.reference}, paired over {len(protocol.seeds)} seeds, "
        f"on this test set ({protocol.datasets[dataset].rows['test']:,} rows)."
    )


def interval_heading(results: Results) -> str:
    return f"{100 * results.lock.protocol.confidence:g}% interval"


def shown_verdicts(results: Results, dataset: str) -> list[tuple[str, str, str]]:
    """Candidate, verdict and reason."""
    own = results.verdicts[results.verdicts["dataset"] == dataset]
    return list(zip(own["candidate"], own["verdict"], own["reason"], strict=True))


def shown_decisions(results: Results, dataset: str, candidate: str) -> list[Shown]:
    table = results.decisions
    return [
        _shown(row)
        for row in table[(table["dataset"] == dataset) & (table["candidate"] == candidate)].itertuples()
    ]


def role(results: Results, candidate: str) -> str:
    """The name, with a word on why it has no label if it has none."""
    protocol = results.lock.protocol
    if candidate == protocol.reference:
        return f"{candidate} (reference)"
    return f"{candidate} (context)" if protocol.candidates[candidate].context else candidate


def means(results: Results, dataset: str, metrics: Sequence[str], plus_minus: str) -> dict[str, list[str]]:
    """By candidate, the mean and SD over seeds of each metric, marked where a seed has no value."""
    protocol, table = results.lock.protocol, results.metrics
    table = table[(table["dataset"] == dataset) & table["metric"].isin(metrics) & np.isfinite(table["value"])]
    values = {key: group.to_numpy() for key, group in table.groupby(["candidate", "metric"])["value"]}
    return {
        candidate: [
            _mean(
                values.get((candidate, metric), np.empty(0)),
                len(protocol.candidates[candidate].seeds),
                metric,
                plus_minus,
            )
            for metric in metrics
        ]
        for candidate in protocol.datasets[dataset].candidates
    }


def _mean(values: np.ndarray, seeds: int, metric: str, plus_minus: str) -> str:
    if not len(values):
        return "n/a"
    decimals = 0 if metric in COUNTS else DECIMALS
    text = _number(values.mean(), decimals)
    if len(values) > 1 and (decimals or np.ptp(values)):
        text += f" {plus_minus} {_number(values.std(ddof=1), decimals)}"
    return text if len(values) == seeds else f"{text} ({len(values)} of {seeds} seeds)"


def _shown(row: Any) -> Shown:
    decimals = _decimals(row.lower, row.upper, row.threshold, 0 if row.endpoint in COUNTS else DECIMALS)
    mean, lower, upper, margin = (
        _number(value, decimals, "+") for value in (row.mean, row.lower, row.upper, row.threshold)
    )
    if not math.isfinite(row.mean):
        mean = interval = "n/a"
    else:
        interval = "exact" if row.endpoint in COUNTS and row.lower == row.upper else f"[{lower}, {upper}]"
    return Shown(row.endpoint, mean, interval, margin, row.label, row.better, row.reason)


def _decimals(lower: float, upper: float, threshold: float, fewest: int) -> int:
    """The fewest that show the threshold as it is, and each bound on its true side of it and of zero."""
    # An interval that is a point but for rounding has no label to contradict, unless it is of a count.
    bounds = [lower, upper] if fewest == 0 or upper - lower > 1e-12 else []
    for decimals in range(fewest, 20):
        if round(threshold, decimals) == threshold and all(
            np.sign(round(bound, decimals) - mark) == np.sign(bound - mark)
            for bound in bounds
            if math.isfinite(bound)
            for mark in (threshold, 0.0)
        ):
            break
    return decimals


def _number(value: float, decimals: int, sign: str = "") -> str:
    # The loss of a diverged model can have dozens of digits.
    if abs(value) >= (1e5 if decimals else 1e15):
        return f"{value:{sign}.{max(decimals, DECIMALS)}e}"
    return f"{value:{sign if value else ''}z,.{decimals}f}"
