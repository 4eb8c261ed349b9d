"""Numbers as the terminal and the reports show them. All of it is plain text."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from audit.decision.decisions import Decision
from audit.decision.design import Holdout, holdouts
from audit.decision.phrases import origin
from audit.decision.results import Results
from audit.stats.catalogue import COUNTS
from audit.stats.per_class import MIN_SUPPORT

DECIMALS = 4


class Shown(NamedTuple):
    """One row of decisions.csv, rounded."""

    endpoint: str
    mean: str
    interval: str
    margin: str
    label: str
    row: Any
    """All its columns, as they are."""

    @property
    def fragile(self) -> bool:
        """Whether it settled the question over seeds, and does not once the test rows are resampled."""
        return not self.row.needs and not pd.isna(self.row.survives) and not self.row.survives

    @property
    def origin(self) -> str:
        return origin(self.row.original_label) if self.row.post_hoc else ""

    @property
    def marked(self) -> str:
        """The label, with the original one if the row is post hoc."""
        return f"{self.label} ({self.origin})" if self.origin else self.label


def printable(text: str) -> str:
    """Spell out line breaks and control characters, which a class name may hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def interval_heading(results: Results) -> str:
    protocol = results.lock.protocol
    return f"{100 * protocol.confidence:g}% {'interval' if protocol.correction == 'none' else 'jointly'}"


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


def support(results: Results, holdout: Holdout) -> "pd.Series[int]":
    """The test rows of each class."""
    own = results.per_class[results.per_class["dataset"] == holdout.name]
    # The folds of a test split add up, whereas every fold sees the whole of an external set.
    once = own.drop_duplicates(["class"] if holdout.external else ["class", "fold"])
    return once.groupby("class", sort=False)["support"].sum()


def scarce(results: Results, holdout: Holdout) -> set[str]:
    """The classes with few test rows in some trial."""
    table = results.per_class
    return set(table.loc[(table["dataset"] == holdout.name) & (table["support"] < MIN_SUPPORT), "class"])


def incomplete(results: Results, holdout: Holdout | None = None) -> list[str]:
    """The models that lack a usable trial which the design calls for, on this test set or on any."""
    lacking = (
        key.candidate
        for each in ([holdout] if holdout else holdouts(results.lock.protocol))
        for key in results.wanted
        if key.dataset == each.dataset and key._replace(dataset=each.name) not in results.trials
    )
    return list(dict.fromkeys(lacking))


def is_blocked(row: Any) -> bool:
    """Of a row of decisions.csv."""
    return Decision(*(getattr(row, name) for name in Decision._fields)).blocked


def means(
    results: Results, holdout: Holdout, metrics: Sequence[str], plus_minus: str
) -> dict[str, list[str]]:
    """By candidate, the mean and SD over trials of each metric, marked where one has no value."""
    protocol, table = results.lock.protocol, results.metrics
    table = table[(table["dataset"] == holdout.name) & table["metric"].isin(metrics)]
    dataset, cells = protocol.datasets[holdout.dataset], {}
    for candidate in dataset.candidates:
        own = table[table["candidate"] == candidate]
        seeds = {key.seed for key in results.wanted if key[:2] == (holdout.dataset, candidate)} | {
            *own["seed"]
        }
        values = {metric: group.to_numpy() for metric, group in own.groupby("metric")["value"]}
        cells[candidate] = [
            _mean(values.get(metric, np.empty(0)), len(seeds), len(dataset.fold_numbers), metric, plus_minus)
            for metric in metrics
        ]
    return cells


def _mean(values: np.ndarray, seeds: int, folds: int, metric: str, plus_minus: str) -> str:
    values = values[np.isfinite(values)]
    if not len(values):
        return "n/a"
    decimals = 0 if metric in COUNTS else DECIMALS
    text = number(values.mean(), decimals)
    if len(values) > 1 and (decimals or np.ptp(values)):
        text += f" {plus_minus} {number(values.std(ddof=1), decimals)}"
    if len(values) == seeds * folds:
        return text
    return f"{text} ({len(values)} of {seeds * folds} {'trials' if folds > 1 else 'seeds'})"


def shown_interval(endpoint: str, lower: float, upper: float, threshold: float) -> str:
    if not math.isfinite(lower):
        return "n/a"
    if endpoint in COUNTS and lower == upper:
        return "exact"
    decimals = _decimals(lower, upper, threshold, 0 if endpoint in COUNTS else DECIMALS)
    return f"[{number(lower, decimals, '+')}, {number(upper, decimals, '+')}]"


def _shown(row: Any) -> Shown:
    decimals = _decimals(row.lower, row.upper, row.threshold, 0 if row.endpoint in COUNTS else DECIMALS)
    return Shown(
        endpoint=row.endpoint,
        mean=number(row.mean, decimals, "+") if math.isfinite(row.mean) else "n/a",
        interval=shown_interval(row.endpoint, row.lower, row.upper, row.threshold),
        margin=number(row.threshold, decimals, "+"),
        label=row.label,
        row=row,
    )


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


def number(value: float, decimals: int, sign: str = "") -> str:
    # The loss of a diverged model can have dozens of digits.
    if abs(value) >= (1e5 if decimals else 1e15):
        return f"{value:{sign}.{max(decimals, DECIMALS)}e}"
    return f"{value:{sign if value else ''}z,.{decimals}f}"
