"""What tuning chose, and where the candidates' training differs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from audit.decision.evidence import Evidence
from audit.decision.phrases import listed
from audit.protocol.resolved import Protocol, Training
from audit.store.trials import Record


class Choice(NamedTuple):
    dataset: str
    candidate: str
    fold: int | None
    settings: dict[str, Any]


def choices(protocol: Protocol, evidence: Evidence) -> list[Choice]:
    """One for each dataset, candidate and fold, or more if its trials disagree."""
    found: list[Choice] = []
    for key, scores in evidence.scores.items():
        choice = Choice(key.dataset, key.candidate, key.fold, scores.record.tuned)
        if choice.settings and key.dataset in protocol.datasets and choice not in found:
            found.append(choice)
    return found


def networks(evidence: Evidence) -> list[str]:
    return list(
        dict.fromkeys(key.candidate for key, each in evidence.scores.items() if is_network(each.record))
    )


def is_network(record: Record) -> bool:
    """Estimators and files of predictions have no epochs, and no use for the training recipe."""
    return record.selected_epoch > 0


def differing_training(protocol: Protocol, evidence: Evidence) -> dict[str, dict[str, list[Any]]]:
    """By training setting in which networks differ, tuned or overridden: the values that each one used."""
    used: dict[str, dict[str, list[Any]]] = {name: {} for name in Training.model_fields}
    for key, scores in evidence.scores.items():
        if is_network(scores.record):
            for name, stated in protocol.candidates[key.candidate].training:
                values = used[name].setdefault(key.candidate, [])
                if (value := scores.record.tuned.get(name, stated)) not in values:
                    values.append(value)
    return {
        name: own for name, own in used.items() if len({frozenset(values) for values in own.values()}) > 1
    }


def tuning_notes(protocol: Protocol, evidence: Evidence) -> Iterator[str]:
    budgets: dict[str, list[str]] = {}
    for name, candidate in protocol.candidates.items():
        if not candidate.context:
            budgets.setdefault(f"{candidate.tune.budget} fits" if candidate.tune else "none", []).append(name)
    if len(budgets) > 1:
        shares = "; ".join(f"{budget} for {listed(names)}" for budget, names in budgets.items())
        yield f"Unequal tuning in this audit: {shares}."
    searched = {name for each in protocol.candidates.values() for name in each.tuned}
    if differing := [name for name in differing_training(protocol, evidence) if name in searched]:
        yield f"After tuning, the candidates differ in {listed(differing)}. report.md has the values."
