"""Reads a protocol file and checks all that can be checked without its manifests."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from audit.data.manifest import SPLITS
from audit.errors import InputError, suggestion
from audit.protocol.document import Document, Place
from audit.protocol.models import MODELS, settings_class
from audit.protocol.schema import CandidateEntry, ManifestEntry, ProtocolEntry

NAMED_WEIGHTS = ("pretrained", "random")


class Location(NamedTuple):
    manifest: Path
    root: Path | None


class DatasetLocation(NamedTuple):
    own: Location
    probes: dict[str, Location]


@dataclass(frozen=True)
class ProtocolFile:
    document: Document
    entry: ProtocolEntry
    settings: dict[str, dict[str, Any]]
    """Each candidate's model settings, with their defaults."""

    @property
    def name(self) -> str:
        return self.entry.name or self.document.path.stem

    @property
    def default_folder(self) -> Path:
        return Path("reports", self.name)

    def weights_file(self, candidate: str) -> Path | None:
        weights = self.settings[candidate]["weights"]
        return None if weights in NAMED_WEIGHTS else self._beside(weights)

    @property
    def data_names(self) -> list[str]:
        """The names of the datasets and of their probes."""
        datasets = self.entry.datasets
        return [*datasets, *(probe for dataset in datasets.values() for probe in dataset.probes)]

    def locations(self, roots: Mapping[str, str | Path]) -> dict[str, DatasetLocation]:
        """Where each manifest and its data are. `roots`, by `data_names`, replaces the file's roots."""

        def locate(name: str, entry: ManifestEntry) -> Location:
            written = None if entry.root is None else self._beside(entry.root)
            return Location(
                self._beside(entry.manifest), Path(roots[name]).expanduser() if name in roots else written
            )

        return {
            name: DatasetLocation(
                locate(name, dataset),
                {probe: locate(probe, entry) for probe, entry in dataset.probes.items()},
            )
            for name, dataset in self.entry.datasets.items()
        }

    def _beside(self, path: str) -> Path:
        return Path(os.path.normpath(self.document.path.parent / Path(path.replace("\\", "/")).expanduser()))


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
    settings = _model_settings(document)
    if entry:
        _check_roles(document, entry)
    document.raise_problems()
    assert entry
    return ProtocolFile(document, entry, settings)


def _lower_choices(values: dict[str, Any]) -> None:
    """People write `loss: EDL` and `model: Full` as the paper does."""
    for key, value in values.items():
        if isinstance(value, dict) and key != "datasets":
            _lower_choices(value)
        elif isinstance(value, str) and key in ("model", "loss", "sampler", "calibration", "interval"):
            values[key] = value.lower()


def _model_settings(document: Document) -> dict[str, dict[str, Any]]:
    candidates, common = document.values.get("candidates"), tuple(CandidateEntry.model_fields)
    settings = {}
    for name, values in candidates.items() if isinstance(candidates, dict) else ():
        model = values.get("model") if isinstance(values, dict) else None
        if not isinstance(model, str):
            continue  # the schema has complained
        if model not in MODELS:
            document.complain(
                ("candidates", name, "model"), f"unknown model '{model}'. {suggestion(model, MODELS)}"
            )
            continue
        own = {key: value for key, value in values.items() if key not in common}
        owner = f" for model '{model}'"
        if valid := document.validate(settings_class(model), own, ("candidates", name), owner, common):
            settings[name] = valid.model_dump()
            weights = settings[name]["weights"]
            if weights not in NAMED_WEIGHTS and not weights.endswith(".safetensors"):
                document.complain(
                    ("candidates", name, "weights"),
                    f"weights must be 'pretrained', 'random' or a .safetensors file, not '{weights}'. "
                    "A pickle can run code: convert it with safetensors.torch.save_file.",
                )
    return settings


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
        for probe in dataset.probes.keys() & {*SPLITS, *entry.datasets}:
            message = f"a probe cannot be called '{probe}', which is the name of a split or dataset."
            document.complain(("datasets", name, "probes", probe), message)
    return None


def _check_distinct(document: Document, place: Place, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.casefold(), name)) != name:
            document.complain(
                (*place, name), f"'{name}' and '{other}' would share a folder on macOS and Windows."
            )
