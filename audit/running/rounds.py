"""Carries an audit through its rounds: tuning, then each look, until nothing is pending."""

from collections.abc import Container, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console

from audit.running.cluster import Cluster
from audit.running.combining import combine
from audit.running.jobs import Job, TrialError
from audit.running.pool import Pool
from audit.running.preparing import Audit
from audit.running.progress import Progress
from audit.running.scheduling import jobs_for, lacking_uncertainty, pending
from audit.store.lock import LOCK_NAME, write_gitignore
from audit.store.trials import TrialKey


@dataclass
class Rounds:
    audit: Audit
    pool: Pool
    staging: Path
    console: Console
    device: str
    at_once: int | None
    ray: str | None
    stored: list[TrialKey] = field(default_factory=list)
    failures: dict[TrialKey, TrialError] = field(default_factory=dict)

    def finish(self, share: Container[TrialKey]) -> None:
        """Each trial of `share` is attempted once."""
        audit, attempted, cluster = self.audit, set[TrialKey](), None
        if (audit.folder / LOCK_NAME).exists():
            write_gitignore(audit.folder)  # a copy of the folder may have lost it
        with ExitStack() as stack:
            while True:
                found = pending(audit)
                files = [key for key in found.files if key in share and key not in attempted]
                work = [item for item in found.ready.items() if item[0] in share and item[0] not in attempted]
                ensembles = [key for key, ready in found.ensembles.items() if ready and key in share]
                if combined := [key for key in ensembles if key not in attempted]:
                    attempted.update(combined)
                    self._combine(combined)
                elif not (files or work):
                    return
                attempted.update(files, (key for key, _ in work))
                files = self._readable(files)
                if work:
                    self.say(
                        f"{_counted([key for key, _ in work], len(found.wanted))}. Preparing data and models."
                    )
                    if self.ray and cluster is None:
                        cluster = stack.enter_context(closing(Cluster(self.ray, self.device, self.at_once)))
                    if cluster is None:
                        family = audit.rehearsals.family(work[0][0].candidate)
                        self.pool.start(family, self.device, self.at_once, len(work))
                jobs = jobs_for(audit, work, self.staging)
                for line in lacking_uncertainty(audit, jobs, files):
                    self.say(line)
                audit.freeze()
                if files:
                    audit.imports.store(audit.trials, self.staging, audit.lock, files)
                    self.say(f"Read the predictions of {len(files)} trials.")
                if jobs:
                    self._train(jobs, cluster)
                self.stored += [
                    key for key in (*files, *dict(work)) if key.seed >= 0 and key not in self.failures
                ]

    def _combine(self, keys: Sequence[TrialKey]) -> None:
        for key in keys:
            if problem := combine(self.audit.trials, self.staging, self.audit.lock, key):
                self.failures[key] = TrialError(problem)
                self.say(f"{key} FAILED: {problem}")
            else:
                self.stored.append(key)

    def _readable(self, keys: Sequence[TrialKey]) -> list[TrialKey]:
        """A bad file stops the run. Only a later look may lack its files, and a pilot those without val."""
        imports, protocol, usable = self.audit.imports, self.audit.lock.protocol, []
        for key in keys:
            absent = not imports.path(key).exists()
            if self.audit.pilot:
                usable += [key] * (not absent and "val" in imports.read(key))
            elif absent and protocol.looks and key.seed >= protocol.looks[0]:
                self.failures[key] = TrialError(f"the next look needs {imports.path(key)}")
                self.say(f"{key}: {self.failures[key].message}")
            else:
                imports.read(key)
                usable.append(key)
        return usable

    def _train(self, jobs: Sequence[Job], cluster: Cluster | None) -> None:
        where = f"Ray ({cluster.device})" if cluster else self.pool.describe(jobs, self.device, self.at_once)
        self.say(f"Training on {where}, into {self.audit.trials}.")
        with Progress({job.key: job.epochs for job in jobs}, self.console) as progress:
            if cluster:
                cluster.run(jobs, progress)
            else:
                self.pool.run_all(jobs, progress, self.device, self.at_once)
        self.failures |= progress.failures

    def say(self, text: str) -> None:
        self.console.out(text, highlight=False)


def _counted(keys: Sequence[TrialKey], wanted: int) -> str:
    fits = sum(key.seed < 0 for key in keys)
    parts = [f"{fits} tuning fits"] * bool(fits) + [f"{len(keys) - fits} of {wanted} trials"] * (
        fits < len(keys)
    )
    return f"{' and '.join(parts)} to train"
