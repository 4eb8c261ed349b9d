"""Sentences that the terminal and the reports share. All of it is plain text."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from audit.decision.design import Holdout, family_size, rows_of
from audit.decision.labels import Rule
from audit.decision.phrases import listed
from audit.decision.results import Results
from audit.protocol.resolved import Protocol


def reading(protocol: Protocol) -> list[str]:
    """What the labels and intervals do not mean."""
    if protocol.interval == "seeds_and_samples":
        covered = "training seeds and resampling of this test set, not other populations or sites."
    elif any(dataset.folds for dataset in protocol.datasets.values()):
        covered = "the variation between seeds or folds on this test set, not other sites."
    else:
        covered = "the variation between training seeds on this test set, not new patients or sites."
    return [
        "PASS means not worse than the reference by more than the margin on this test set, not superiority.",
        "NOT_VETOED means that the veto rule was not triggered on this test set, not that a model is safe.",
        f"Intervals cover {covered}",
    ]


def qualifications(results: Results) -> list[str]:
    """What a verdict's reason would add, for a table that has none."""
    protocol, found = results.lock.protocol, []
    if ((results.decisions["margin"] == 0) & (results.decisions["rule"] == "margin")).any():
        found.append("Under a margin of 0, a PASS does mean superiority on that endpoint.")
    for name, dataset in protocol.datasets.items():
        if dataset.endpoints and all(rule.margin is None for rule in dataset.endpoints.values()):
            found.append(f"{name} has only veto rules, so a PASS shows neither non-inferiority nor safety.")
        if dataset.untested:
            found.append(f"Not tested on {name}: {listed(dataset.untested)}.")
    return [*found, *dropped(results)]


def counting(protocol: Protocol) -> str:
    kinds = {candidate.kind for candidate in protocol.candidates.values()}
    macs = " MACs are of convolutions and linear layers, without attention." * ("network" in kinds)
    return macs + " A tree's parameters are its splits and leaves." * ("estimator" in kinds)


def scope(protocol: Protocol, holdout: Holdout) -> str:
    dataset = protocol.datasets[holdout.dataset]
    seeds = f"{len(protocol.seeds)} seeds"
    if protocol.looks:
        seeds = f"n seeds (looks at {', '.join(map(str, protocol.looks))})"
    pairs = f"{len(dataset.folds)} folds of {seeds}" if dataset.folds else seeds
    text = (
        f"Each candidate minus {protocol.reference}, paired over {pairs}, on this "
        f"{'external ' if holdout.external else ''}test set ({rows_of(dataset, holdout.split):,} rows)."
    )
    if protocol.interval == "seeds_and_samples":
        text += " The intervals include test-set noise."
    if protocol.correction != "none":
        text += f" Bonferroni's correction spans {family_size(protocol)} comparisons."
    return text


def averaged(protocol: Protocol, holdout: Holdout) -> str:
    folds = protocol.datasets[holdout.dataset].folds
    return f"Mean ± SD over seeds{' and folds' if folds else ''}, on this test set."


def described(protocol: Protocol, holdout: Holdout) -> str:
    """Above a table of means."""
    longer = " Each model's mean is over all the seeds that it ran, which may be more than n."
    text = f"{averaged(protocol, holdout)} These describe; only the paired differences decide."
    return text + longer * bool(protocol.looks)


def needs(row: Any) -> tuple[str, str]:
    """The seeds that an undecided row of decisions.csv would take: as observed, and for equal models."""
    seeds, if_equal = (
        "out of reach" if pd.isna(count) else f"{count:,}" for count in (row.seeds_needed, row.seeds_if_equal)
    )
    if row.needs == "rows":
        return "more test rows instead", if_equal
    beyond = Rule(row.margin, False, row.direction == "higher").exceeded_by(row.mean)
    return (f"{seeds} to show the loss" if beyond and not pd.isna(row.seeds_needed) else seeds), if_equal


def amendments(results: Results) -> Iterator[str]:
    for number, amendment in enumerate(results.lock.amendments, 1):
        commit = f", at commit {amendment.commit[:12]}" if amendment.commit else ""
        early = "" if amendment.labels else ", before any label existed"
        yield (
            f'Amendment {number} ({amendment.time}{commit}{early}): "{amendment.reason}". '
            f"Changes: {'; '.join(amendment.changes) or 'none listed'}."
        )


def dropped(results: Results) -> Iterator[str]:
    """The rows that amendments took away, with their original labels."""
    labels: dict[tuple[str, str], list[str]] = {}
    for (dataset, candidate, endpoint), label in results.history.dropped.items():
        labels.setdefault((dataset, candidate), []).append(f"{label or 'no label'} for {endpoint}")
    remaining = set(zip(results.verdicts["dataset"], results.verdicts["candidate"], strict=True))
    for owner, own in labels.items():
        verdict = "" if owner in remaining else results.history.verdicts[owner]
        ending = f", and the verdict {verdict}" if verdict else ""
        yield f"Dropped from {owner[0]}: {owner[1]} originally had {listed(own)}{ending}."
