"""What the labels say together, as in the audit paper's sections 4.6 and 4.8. There is no composite score."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from audit.decision.amendments import History
from audit.decision.decisions import Decision
from audit.decision.design import holdouts
from audit.decision.phrases import listed, origin
from audit.decision.sentences import is_settled, marked, outcome
from audit.protocol.resolved import Protocol
from audit.stats.catalogue import COUNTS, is_per_probe, without_probe

_CLEAR = ("PASS", "superior", "NOT_VETOED")
_RULED_OUT = ("worse", "harm shown", "blocked")


class Conclusions(NamedTuple):
    gains: list[str]
    """For each test set, whether the reference showed an established gain."""
    recurrence: list[str]
    choice: list[str]
    """The simplest candidate that the evidence allows."""


def conclude(
    protocol: Protocol, rows: Sequence[Decision], params: Mapping[str, Mapping[str, float]], past: History
) -> Conclusions:
    """`params` has, by model and dataset, the mean parameter count where there is one."""
    if not rows:
        return Conclusions([], [], [])
    gains = [_gain(name, own) for name, own in _grouped(rows, "dataset").items()]
    return Conclusions(gains, list(_recurrence(rows)), list(_choice(protocol, rows, params, past)))


def _grouped(rows: Sequence[Decision], column: str) -> dict[str, list[Decision]]:
    groups: dict[str, list[Decision]] = {}
    for row in rows:
        groups.setdefault(getattr(row, column), []).append(row)
    return groups


def _gain(dataset: str, rows: Sequence[Decision]) -> str:
    reference, rows = rows[0].reference, [row for row in rows if row.endpoint not in COUNTS]
    if all(row.blocked for row in rows):
        return f"On {dataset}, no comparison could show whether {reference} has a gain."
    if gains := _grouped([row for row in rows if row.better == "reference"], "candidate"):
        where = (f"over {name} in {listed(map(_gain_in, own))}" for name, own in gains.items())
        text = f"On {dataset}, {reference} showed an established gain {'; '.join(where)}."
        text += " It showed no other." if any(row.better != "reference" for row in rows) else ""
    else:
        text = (
            f"On {dataset}, {reference} showed no established gain: no interval excludes zero in its favour, "
            "which does not show that the models are equal."
        )
    return text + (" Some comparisons could not be made." if any(row.blocked for row in rows) else "")


def _gain_in(row: Decision) -> str:
    lower, upper = row.seeds_and_samples_lower, row.seeds_and_samples_upper
    remarks = {
        "within the margin": outcome(row) in _CLEAR,
        "not once the rows are resampled": not (upper < 0 or lower > 0),
        origin(row.original_label): row.post_hoc,
    }
    said = ", ".join(remark for remark, holds in remarks.items() if holds)
    return f"{row.endpoint} ({said})" if said else row.endpoint


def _recurrence(rows: Sequence[Decision]) -> Iterator[str]:
    for candidate, own in _grouped([row for row in rows if not row.blocked], "candidate").items():
        by_metric: dict[str, list[Decision]] = {}
        for row in own:
            by_metric.setdefault(without_probe(row.endpoint), []).append(row)
        same, different = [], []
        for metric, found in by_metric.items():
            if len(_grouped(found, "dataset")) < 2:
                continue
            if len(labels := _grouped(found, "label")) == 1:
                same.append(f"{found[0].label} for {metric} on {listed(map(_place, found))}")
            else:
                places = (f"{label} on {listed(map(_place, each))}" for label, each in labels.items())
                different.append(f"{metric} is {' but '.join(places)}")
        parts = {"Recurs": same, "Does not recur": different}
        if said := [
            f"{title} for {candidate}: {'; '.join(items)}." for title, items in parts.items() if items
        ]:
            yield " ".join(said)


def _place(row: Decision) -> str:
    remarks = [f"probe {row.endpoint.partition(':')[2]}"] if is_per_probe(row.endpoint) else []
    remarks += [origin(row.original_label)] if row.post_hoc else []
    return f"{row.dataset} ({'; '.join(remarks)})" if remarks else row.dataset


def _choice(
    protocol: Protocol, rows: Sequence[Decision], params: Mapping[str, Mapping[str, float]], past: History
) -> Iterator[str]:
    reference, by_candidate = protocol.reference, _grouped(rows, "candidate")
    allowed = {name: own for name, own in by_candidate.items() if _is_allowed(own)}
    counts = {name: pair for name in allowed if (pair := _counts(params, name, reference))}
    share = {name: own / theirs for name, (own, theirs) in counts.items()}
    unranked = [name for name in allowed if name not in share]
    simpler = [name for name in share if share[name] < 1]
    # A candidate cannot win by having been spared a test set.
    simpler.sort(key=lambda name: (-len(_grouped(allowed[name], "dataset")), share[name], name))
    cleared = [name for name in simpler if _is_cleared(allowed[name])]

    def described(name: str) -> str:
        return f"{name} ({counts[name][0]:,.0f} parameters against {counts[name][1]:,.0f})"

    def reservations(name: str) -> str:
        found = "; ".join(_reservations(protocol, allowed[name], past))
        return f"Reservations: {found}." if found else "The finding holds for these test sets only."

    if cleared:
        best = cleared[0]
        yield f"The simplest candidate that met every rule is {described(best)}. {reservations(best)}"
    if simpler and simpler[0] not in cleared:
        best = simpler[0]
        yield (
            f"The simplest candidate with a PASS and no clear loss is {described(best)}, but it is not "
            f"shown to be a replacement for {reference}. {reservations(best)}"
        )
    if spared := [name for name in simpler if share[name] < share[simpler[0]] and name not in cleared[:1]]:
        yield f"Smaller still, with no clear loss, but on fewer test sets: {listed(spared)}."
    for name in unranked:
        state = "met every rule" if _is_cleared(allowed[name]) else "has a PASS and no clear loss"
        yield f"{name} {state}, but is not ranked for want of parameter counts. {reservations(name)}"
    if not simpler and not unranked:
        yield (
            f"The evidence supports no simpler replacement for {reference}. One would need fewer "
            "parameters, a PASS, no clear loss, and every comparison made."
        )


def _counts(
    params: Mapping[str, Mapping[str, float]], name: str, reference: str
) -> tuple[float, float] | None:
    """A candidate's and the reference's on one dataset, because a count depends on the classes."""
    theirs = params.get(reference, {})
    return next(
        ((own, theirs[place]) for place, own in params.get(name, {}).items() if place in theirs), None
    )


def _is_allowed(rows: Sequence[Decision]) -> bool:
    """Being small is no evidence of being good, so a PASS on a count is not enough."""
    passed = any(row.label == "PASS" and row.endpoint not in COUNTS for row in rows)
    return passed and not any(outcome(row) in _RULED_OUT for row in rows)


def _is_cleared(rows: Sequence[Decision]) -> bool:
    return all(outcome(row) in _CLEAR for row in rows)


def _reservations(protocol: Protocol, rows: Sequence[Decision], past: History) -> Iterator[str]:
    kinds = {
        "a VETO (harm not excluded) for": [row for row in rows if row.label == "VETO"],
        "INCONCLUSIVE for": [row for row in rows if row.label == "INCONCLUSIVE"],
        "not confirmed by resampling the test rows:": [
            row for row in rows if is_settled(row) and not row.survives
        ],
        "changed by an amendment:": [row for row in rows if row.post_hoc],
    }
    for title, own in kinds.items():
        if own:
            places = (
                f"{', '.join(map(marked, each))} on {dataset}"
                for dataset, each in _grouped(own, "dataset").items()
            )
            yield f"{title} {listed(places)}"
    for (dataset, candidate, endpoint), label in past.dropped.items():
        if candidate == rows[0].candidate:
            yield f"{endpoint} on {dataset} was dropped by an amendment" + (
                f" after {label}" if label else ""
            )
    tested = _grouped(rows, "dataset")
    if untested := [each.name for each in holdouts(protocol) if each.name not in tested]:
        yield f"not tested on {listed(untested)}"
    for name, settings in protocol.datasets.items():
        if name in tested and settings.untested:
            yield f"{listed(settings.untested)} not tested on {name}"
