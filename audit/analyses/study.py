"""What an analysis can use while the data and the models are at hand."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from audit.analyses.stored import Stored
from audit.data.manifest import read_manifest
from audit.errors import InputError
from audit.leakage.between import check_between
from audit.leakage.evidence import gather
from audit.leakage.findings import CheckResult
from audit.protocol.searching import with_settings
from audit.running.jobs import Call, Job, Rows, TrialError
from audit.running.parts import Part
from audit.running.pool import Pool
from audit.running.preparing import Audit
from audit.running.tuning import fits_of
from audit.store.trials import TrialKey, checkpoint_files


@dataclass(frozen=True, kw_only=True)
class Study(Stored):
    audit: Audit
    pool: Pool
    device: str
    at_once: int | None

    def tables(self) -> Iterator[tuple[str, Part]]:
        """Each dataset that is a table of features, with its values."""
        for name, inputs in self.audit.inputs.items():
            if inputs.own.manifest.kind == "table":
                yield name, inputs.own if inputs.own.schema else inputs.own.with_data()

    def features(self, part: Part) -> pd.DataFrame:
        """Without those that the protocol leaves out for all."""
        assert part.schema
        return part.frame().iloc[:, part.schema.chosen(None, self.audit.file.entry.columns.without)]

    def image_size(self, key: TrialKey) -> int:
        stated = self.protocol.candidates[key.candidate].training.image_size
        return self.trials[key].record.tuned.get("image_size", stated)

    def rows(self, key: TrialKey, names: Iterable[str]) -> dict[str, Rows]:
        """Splits, probes or external sets, as the trial saw them."""
        return self.audit.inputs[key.dataset].decode(names, key.fold, self.image_size(key))

    def other(self, dataset: str, manifest: str, root: str | None) -> Part:
        """A further manifest with its data, read as the dataset's is."""
        own, beside = self.audit.inputs[dataset].own, self.audit.file.beside
        part = Part(read_manifest(beside(manifest)), beside(root) if root else None)
        if part.manifest.kind != own.manifest.kind:
            raise InputError(f"{manifest} holds {part.manifest.kind}, and '{dataset}' does not.")
        return part.read_like(own, ())

    def shared_with(self, dataset: str, other: Part) -> set[str]:
        """The other's ids that are copies, near-copies or patients of the dataset, in any split."""
        result, own = CheckResult(), self.audit.inputs[dataset].own
        ours, theirs = (gather(part.manifest, part.root, result, True) for part in (own, other))
        if result.findings:
            raise InputError(str(result.findings[0]))
        check_between(ours, theirs, True, result)
        return {id for finding in result.findings for id in finding.ids}

    def ask(self, function: str, dataset: str, name: str, *arguments: Any) -> Any:
        """Call `module:function` in a worker, with no trial: `(candidate, classes, tried, *arguments)`."""
        point = next(iter(fits_of(self.lock, TrialKey(dataset, name, 0)).values()), {})
        rehearsals, classes = self.audit.rehearsals, len(self.protocol.datasets[dataset].classes)
        given = (
            with_settings(self.protocol.candidates[name], point),
            classes,
            rehearsals.tried(dataset, name, point),
        )
        try:
            return self.pool.worker(rehearsals.family(name)).ask(Call(function, (*given, *arguments)))
        except TrialError as error:
            raise InputError(f"in '{name}': {error.message}") from error

    def each(
        self, function: str, work: Mapping[TrialKey, dict[str, Rows]], *arguments: Any
    ) -> dict[TrialKey, Any]:
        """For each stored trial, call `module:function` in a worker: `(job, device, lane, *arguments)`."""
        jobs, folder, answers = [], self.folder.resolve(), _Answers()
        for key, rows in work.items():
            checkpoint_files(self.folder, self.lock, key)
            tuned = self.trials[key].record.tuned
            tried = self.audit.rehearsals.tried(key.dataset, key.candidate, tuned)
            jobs.append(Job(folder, folder, self.lock, key, rows, tried, tuned, task=(function, *arguments)))
        self.pool.run_all(jobs, answers, self.device, self.at_once)
        return {key: answers.found[key] for key in work}


@dataclass
class _Answers:
    found: dict[TrialKey, Any] = field(default_factory=dict)

    def finished(self, key: TrialKey, outcome: Any) -> None:
        self.found[key] = outcome

    def failed(self, key: TrialKey, error: TrialError) -> None:
        raise TrialError(f"{key}: {error.message}", error.details)

    def epoch(self, key: TrialKey, epoch: int) -> None:
        """A task reports none."""

    def postponed(self, key: TrialKey, error: TrialError) -> None:
        """It will be finished or fail."""
