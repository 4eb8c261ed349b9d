"""Reads a protocol file and checks all that can be checked without its manifests."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from audit.data.manifest import SPLITS
from audit.errors import InputError, suggestion
from audit.protocol.analyses import analysis_settings
from audit.protocol.candidates import NAMED_WEIGHTS, check_members, check_tuning, model_settings
from audit.protocol.document import Document, Place
from audit.protocol.models import MODELS, is_own
from audit.protocol.own import file_of, names_a_file, split_settings, texts
from audit.protocol.resolved import Columns
from audit.protocol.schema import ManifestEntry, ProtocolEntry

ANY_CASE = (
    "model",
    "loss",
    "sampler",
    "checkpoint",
    "calibration",
    "interval",
    "spending",
    "correction",
    "metric",
)
"""The keys whose values may be written in any case."""


class Location(NamedTuple):
    manifest: Path
    root: Path | None


class DatasetLocation(NamedTuple):
    own: Location
    probes: dict[str, Location]
    external: dict[str, Location]

    @property
    def outsiders(self) -> dict[str, Location]:
        return self.probes | self.external


@dataclass(frozen=True)
class ProtocolFile:
    document: Document
    entry: ProtocolEntry
    settings: dict[str, dict[str, Any]]
    """Each candidate's model settings, with their defaults."""
    analyses: dict[str, BaseModel]

    @property
    def name(self) -> str:
        return self.entry.name or self.document.path.stem

    @property
    def default_folder(self) -> Path:
        return Path("reports", self.name)

    def candidates_of(self, dataset: str) -> list[str]:
        listed = self.entry.datasets[dataset].candidates
        return [name for name in self.entry.candidates if not listed or name in listed]

    def columns(self, candidate: str) -> Columns:
        """A column that the protocol leaves out stays out for every candidate."""
        common, own = self.entry.columns, self.entry.candidates[candidate].columns
        without = sorted({*common.without, *own.without})
        return common.model_copy(update=own.model_dump(exclude_unset=True) | {"without": without})

    def given_files(self, candidate: str) -> dict[str, Path]:
        """The weights and other files that a candidate's settings name, by the text that names them."""
        entry, settings = self.entry.candidates[candidate], self.settings[candidate]
        if is_own(entry.model):
            stated = texts([split_settings(settings)[1], entry.tune])
            return {text: self.beside(text) for text in stated if names_a_file(text, self.beside(text))}
        weights = settings.get("weights", "random") if entry.model in MODELS else "random"
        return {} if weights in NAMED_WEIGHTS else {weights: self.beside(weights)}

    def code_files(self, candidate: str) -> dict[str, Path]:
        """The file of the user's own `model`, and that of the user's own `loss`."""
        named = {
            "model": self.entry.candidates[candidate].model,
            "loss": self.settings[candidate].get("loss"),
        }
        return {role: self.beside(file_of(text)) for role, text in named.items() if text and is_own(text)}

    @property
    def data_names(self) -> list[str]:
        """The names of the datasets and of their probes and external sets."""
        datasets = self.entry.datasets
        return [*datasets, *(name for each in datasets.values() for name in (*each.probes, *each.external))]

    def locations(self, roots: Mapping[str, str | Path]) -> dict[str, DatasetLocation]:
        """Where each manifest and its data are. `roots`, by `data_names`, replaces the file's roots."""

        def locate(name: str, entry: ManifestEntry) -> Location:
            written = None if entry.root is None else self.beside(entry.root)
            return Location(
                self.beside(entry.manifest), Path(roots[name]).expanduser() if name in roots else written
            )

        return {
            name: DatasetLocation(
                locate(name, dataset),
                {probe: locate(probe, entry) for probe, entry in dataset.probes.items()},
                {site: locate(site, entry) for site, entry in dataset.external.items()},
            )
            for name, dataset in self.entry.datasets.items()
        }

    def beside(self, path: str) -> Path:
        written = os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111 (Path raises for `~x`)
        return Path(os.path.normpath(self.document.path.parent / written))


def is_protocol(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def require_known_roots(roots: Iterable[str], valid: list[str]) -> None:
    for name in roots:
        if name not in valid:
            raise InputError(f"--root {name}: no dataset or probe has this name. {suggestion(name, valid)}")


def read_protocol(path: Path) -> ProtocolFile:
    document = Document(path)
    _lower_choices(document.values)
    entry = document.validate(ProtocolEntry, document.values)
    settings = model_settings(document)
    if entry:
        _check_roles(document, entry)
        check_tuning(document, entry)
        check_members(document, entry, settings)
    analyses = analysis_settings(document, entry.analyses if entry else {})
    document.raise_problems()
    assert entry
    return ProtocolFile(document, entry, settings, analyses)


def _lower_choices(values: dict[str, Any]) -> None:
    """People write `loss: EDL` and `model: Full` as the paper does. A user's own settings stay as typed."""
    for key, value in values.items():
        if isinstance(value, str) and key in ANY_CASE and not is_own(value):
            values[key] = value.lower()
    candidates = values.get("candidates")
    for inner in (values.get(key) for key in ("training", "seeds", "tune")):
        if isinstance(inner, dict):
            _lower_choices(inner)
    for candidate in candidates.values() if isinstance(candidates, dict) else ():
        if isinstance(candidate, dict):
            ours = {key: candidate[key] for key in ("model", "loss", "training") if key in candidate}
            _lower_choices(ours)
            candidate.update(ours)


def _check_roles(document: Document, entry: ProtocolEntry) -> None:
    candidates, reference = entry.candidates, entry.reference
    _check_distinct(document, ("candidates",), candidates)
    _check_distinct(document, ("datasets",), entry.datasets)
    for name, candidate in candidates.items():
        if candidate.seeds and not candidate.context:
            message = f"'{name}' is compared seed by seed, so only `context: true` allows it its own seeds."
            document.complain(("candidates", name, "seeds"), message)
        if not any(name in (dataset.candidates or candidates) for dataset in entry.datasets.values()):
            document.complain(("candidates", name), f"no dataset lists candidate '{name}'.")
    if reference not in candidates:
        message = f"the reference '{reference}' is not a candidate. {suggestion(reference, candidates)}"
        return document.complain(("reference",), message)
    if candidates[reference].context:
        document.complain(("reference",), f"the reference '{reference}' cannot be `context: true`.")

    for name, dataset in entry.datasets.items():
        place = ("datasets", name, "candidates") if dataset.candidates is not None else ("candidates",)
        chosen = list(candidates) if dataset.candidates is None else dataset.candidates
        for unknown in (choice for choice in chosen if choice not in candidates):
            document.complain(place, f"unknown candidate '{unknown}'. {suggestion(unknown, candidates)}")
        if len(set(chosen)) < len(chosen):
            document.complain(place, "a candidate is listed twice.")
        if reference not in chosen:
            document.complain(place, f"dataset '{name}' must include the reference '{reference}'.")
        elif all(
            choice == reference or (choice in candidates and candidates[choice].context) for choice in chosen
        ):
            document.complain(place, f"dataset '{name}' has no candidate to compare with the reference.")
        _check_distinct(document, ("datasets", name, "probes"), [*dataset.probes, *dataset.external])
        taken = {*SPLITS, *entry.datasets}
        for key, noun in (("probes", "a probe"), ("external", "an external set")):
            for outsider in getattr(dataset, key):
                if outsider in taken:
                    message = f"{noun} cannot be called '{outsider}', the name of a split, dataset or probe."
                    document.complain(("datasets", name, key, outsider), message)
                taken.add(outsider)
    return None


def _check_distinct(document: Document, place: Place, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)) != name:
            message = f"'{name}' and '{other}' would share a folder on macOS or Windows. Rename one."
            document.complain((*place, name), message)
