"""Has each candidate tried in a worker, which also settles what a user's own model is and is made of."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import joblib

from audit.errors import InputError
from audit.protocol.models import MODELS
from audit.protocol.own import content_digest
from audit.protocol.reading import ProtocolFile
from audit.protocol.resolved import Candidate, Range
from audit.protocol.resolving import by_content, stated_candidate
from audit.protocol.searching import with_settings
from audit.running.inputs import Inputs
from audit.running.jobs import Call, Family, TrialError, Tried
from audit.running.pool import Pool
from audit.running.worker import Worker
from audit.training.own import OwnFiles


class Rehearsals:
    def __init__(self, file: ProtocolFile, inputs: Mapping[str, Inputs], pool: Pool) -> None:
        self._file, self._inputs, self._pool = file, inputs, pool
        self.files = {name: _files(file, name) for name in file.entry.candidates}
        self._tried: dict[tuple[str, int, str], Tried] = {}
        self.notes: list[str] = []
        self.candidates = {name: stated_candidate(file, name) for name in file.entry.candidates}
        own = [name for name, files in self.files.items() if files.code]
        with ThreadPoolExecutor(joblib.cpu_count()) as threads:
            for name, tried in zip(own, threads.map(self._first, own), strict=True):
                stated = self.candidates[name]
                update = {"kind": tried.kind, "source": f"code {tried.code}, {stated.source}"}
                self.candidates[name], self.files[name] = stated.model_copy(update=update), tried.files
                self.notes += [f"{name}: {note}" for note in tried.notes]
        for dataset in inputs:
            for name in file.candidates_of(dataset):
                self._require_fitting_data(dataset, name)

    def tried(self, dataset: str, name: str, tuned: Mapping[str, Any]) -> Tried:
        """The candidate with these tuned settings. One that cannot be built is an InputError."""
        candidate, files = with_settings(self.candidates[name], tuned), self.files[name]
        if candidate.kind == "estimator" and not files.code:
            return Tried("estimator", {}, files, has_uncertainty=candidate.model == "tree_ensemble")
        if (key := self._key(dataset, name, candidate)) not in self._tried:
            worker = self._pool.worker(self.family(name))
            self._tried[key] = self._ask(worker, name, candidate, key[1], whole=False)
        return self._tried[key]

    def family(self, name: str) -> Family:
        return Family.of(self.candidates[name].kind, self.files[name])

    def _key(self, dataset: str, name: str, candidate: Candidate) -> tuple[str, int, str]:
        shape = json.dumps([candidate.settings, candidate.training.image_size], sort_keys=True)
        return name, len(self._inputs[dataset].own.manifest.classes), shape

    def _first(self, name: str) -> Tried:
        """In a process of its own, so that all that it imports is known to be this candidate's."""
        over = by_content(self._file, name, self._file.entry.candidates[name].tune)
        point = {key: values.low if isinstance(values, Range) else values[0] for key, values in over.items()}
        candidate = with_settings(self.candidates[name], point)
        dataset = next(each for each in self._inputs if name in self._file.candidates_of(each))
        key = self._key(dataset, name, candidate)
        with closing(Worker()) as worker:
            self._tried[key] = self._ask(worker, name, candidate, key[1], whole=True)
        return self._tried[key]

    def _ask(self, worker: Worker, name: str, candidate: Candidate, classes: int, whole: bool) -> Tried:
        try:
            return worker.ask(
                Call("audit.running.rehearsal:rehearse", (candidate, classes, self.files[name], whole))
            )
        except (TrialError, InputError) as error:
            message = f"candidate '{name}' cannot be built: {error.args[0]}"
            raise InputError(self._file.document.at(("candidates", name), message)) from error

    def _require_fitting_data(self, dataset: str, name: str) -> None:
        inputs, kind = self._inputs[dataset], self.candidates[name].kind
        if kind == "network" and inputs.own.manifest.kind == "table":
            message = f"'{name}' is a network for images, but dataset '{dataset}' is a table of features."
            raise InputError(self._file.document.at(("candidates", name), message))
        if (
            kind == "estimator"
            and self.candidates[name].model in MODELS
            and inputs.own.manifest.kind == "images"
        ):
            message = f"'{name}' is a model for tables of features, but dataset '{dataset}' holds images."
            raise InputError(self._file.document.at(("candidates", name), message))
        if kind == "ensemble":
            inputs.require(["val"], "an ensemble's weights need")
        elif kind != "predictions":
            inputs.require(["train", "val"] if kind == "network" else ["train"], f"{kind}s need")


def _files(file: ProtocolFile, name: str) -> OwnFiles:
    code, given = file.code_files(name), file.given_files(name)
    for role, path in [*code.items(), *(("weights", path) for path in given.values())]:
        if not path.exists():
            file.document.complain(("candidates", name, role), f"no such {role} file: {path}")
    file.document.raise_problems()
    return OwnFiles(
        code={role: path.resolve() for role, path in code.items()},
        given={content_digest(path): path.resolve() for path in given.values()},
    )
