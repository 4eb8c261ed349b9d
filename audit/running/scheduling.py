"""What an audit still lacks, as jobs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.decision.sequence import wanted
from audit.running.combining import members_of
from audit.running.inputs import FITTING
from audit.running.jobs import Job
from audit.running.preparing import Audit
from audit.running.tuning import chosen, fits_of, tuning_folder
from audit.stats.catalogue import uncertainty_metrics
from audit.store.trials import TrialKey, read_record, trial_keys


@dataclass(frozen=True)
class Pending:
    wanted: list[TrialKey]
    """The trials that the design calls for so far, stored or not."""
    ready: dict[TrialKey, dict[str, Any]]
    """The trials and tuning fits that can start, with their tuned settings."""
    waiting: list[TrialKey]
    """The trials whose tuning is unfinished."""
    files: list[TrialKey]
    """The trials to be read from files."""
    ensembles: dict[TrialKey, bool]
    """With whether all their members are stored."""


def pending(audit: Audit) -> Pending:
    lock, found = audit.lock, Pending(_wanted(audit), {}, [], [], {})
    choices: dict[TrialKey, dict[str, Any] | None] = {}
    for key in found.wanted:
        if _is_stored(audit, key):
            continue
        if key.candidate in audit.imports.candidates:
            found.files.append(key)
            continue
        if members := members_of(lock.protocol, key):
            found.ensembles[key] = all(_is_stored(audit, member) for member in members)
            continue
        fits, owner = tuning_folder(audit.folder, lock, key), key._replace(seed=0)
        if owner not in choices:
            choices[owner] = chosen(audit.trials, fits, lock, key)
            for fit, point in fits_of(lock, key).items() if choices[owner] is None else ():
                if not read_record(fits, lock, fit):
                    found.ready[fit] = point
        if (choice := choices[owner]) is None:
            found.waiting.append(key)
        else:
            found.ready[key] = choice
    return found


def _is_stored(audit: Audit, key: TrialKey) -> bool:
    record = read_record(audit.trials, audit.lock, key)
    is_member = any(
        key.candidate in each.settings["members"]
        for each in audit.lock.protocol.candidates.values()
        if each.kind == "ensemble"
    )
    if (
        is_member
        and key.candidate in audit.imports.candidates
        and audit.imports.has_gained_val(audit.trials, audit.lock, key)
    ):
        return False
    return record is not None and (audit.pilot or not record.lacks(audit.lock.protocol.datasets[key.dataset]))


def _wanted(audit: Audit) -> list[TrialKey]:
    """A pilot keeps to the first look and the first fold."""
    protocol = audit.lock.protocol
    if not audit.pilot:
        # A member goes on for as long as its ensemble does, even if its own labels are final.
        keys = wanted(audit.folder, audit.lock)
        return list(dict.fromkeys([*keys, *(member for key in keys for member in members_of(protocol, key))]))
    later = set(protocol.seeds[protocol.looks[0] :]) if protocol.looks else set()
    return [key for key in trial_keys(protocol) if not key.fold and key.seed not in later]


def share(audit: Audit, index: int, shares: int) -> set[TrialKey]:
    """A fixed share of every trial and tuning fit that the protocol could come to."""
    keys = trial_keys(audit.lock.protocol)
    owners = dict.fromkeys(key._replace(seed=0) for key in keys)
    return set([*keys, *(fit for owner in owners for fit in fits_of(audit.lock, owner))][index::shares])


def jobs_for(audit: Audit, work: Iterable[tuple[TrialKey, dict[str, Any]]], staging: Path) -> Sequence[Job]:
    """Tries the candidates and decodes the images. The longest job comes first, so that no core idles."""
    lock, jobs = audit.lock, []
    for key, tuned in work:
        inputs, dataset = audit.inputs[key.dataset], lock.protocol.datasets[key.dataset]
        folder = tuning_folder(audit.folder, lock, key) if key.seed < 0 else audit.trials
        names = inputs.names(key.fold)
        if record := read_record(folder, lock, key):
            names = ["test", *record.lacks(dataset)]
        elif key.seed < 0 or audit.pilot:
            names = list(FITTING)
        tried = audit.rehearsals.tried(key.dataset, key.candidate, tuned)
        job = Job(
            folder.resolve(), staging.resolve(), lock, key, {}, tried, tuned, extends=record is not None
        )
        job.rows.update(inputs.decode(names, key.fold, job.candidate.training.image_size))
        jobs.append(job)
    return sorted(jobs, key=lambda job: -job.work)


def lacking_uncertainty(audit: Audit, jobs: Iterable[Job], files: Iterable[TrialKey]) -> Iterator[str]:
    """A warning for each candidate that is to be judged on an uncertainty that it does not have."""
    protocol = audit.lock.protocol
    lacking = [job.key for job in jobs if not job.tried.has_uncertainty] + [
        key for key in files if any(rows.uncertainty is None for rows in audit.imports.read(key).values())
    ]
    for dataset, name in sorted({key[:2] for key in lacking}):
        facts = protocol.datasets[dataset]
        endpoints = [each for each in uncertainty_metrics(list(facts.probes)) if each in facts.endpoints]
        if endpoints and not protocol.candidates[name].context:
            whom = "every candidate" if name == protocol.reference else "it"
            yield (
                f"{dataset}: {name} has no uncertainty of its own, so {' and '.join(endpoints)} will be "
                f"INCONCLUSIVE for {whom}."
            )
