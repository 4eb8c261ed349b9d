"""Stored trials: trials/<dataset>/<candidate>/<seed>/. A trial's folder is whole or absent."""

import hashlib
import shutil
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import Field, field_validator

from audit.atomic import write_file
from audit.errors import InputError
from audit.protocol.resolved import DataFacts, Protocol, Strict
from audit.store.formats import digest, dump_document, has_digest, load_document
from audit.store.lock import Lock, Recipes

TRIAL_FORMAT = 3


class TrialKey(NamedTuple):
    dataset: str
    candidate: str
    seed: int
    """Below 0 for a fit of tuning."""
    fold: int | None = None

    def __str__(self) -> str:
        seed = self.seed if self.seed >= 0 else f"tuning{self.seed}"
        return f"{self.dataset}/{self.candidate}/{seed}{'' if self.fold is None else f'-fold{self.fold}'}"


class Outcome(Strict):
    """What training reports about one trial."""

    history: list[dict[str, int | float]]
    """One entry an epoch: `epoch`, `train_loss`, `val_macro_f1`. Only a network has epochs."""
    selected_epoch: int
    all_acting_from: int = 1
    """The first epoch in which every schedule of the model has begun to act."""
    weights_sha256: str | None = None
    """Of the file that the backbone started from."""
    cost: dict[str, Annotated[int, Field(lt=2**63)]]
    """`params` and `macs`, where they could be counted."""
    versions: dict[str, str]
    device: dict[str, str | int]
    """`type`, `name`, `threads`, `precision` and `execution`."""
    time: str
    seconds: float
    tuned: dict[str, Any] = Field(default_factory=dict)
    """The settings that tuning chose."""
    searched: dict[str, Any] = Field(default_factory=dict)
    """Those that an estimator's own search inside train chose, or an ensemble's counts and weights."""

    @field_validator("history")
    @classmethod
    def _epochs_are_whole(cls, history: list[dict[str, int | float]]) -> list[dict[str, int | float]]:
        if any({"epoch", "train_loss", "val_macro_f1"} - epoch.keys() for epoch in history):
            raise ValueError("an epoch lacks a value")
        return history


class Record(Outcome):
    """trial.json."""

    format: int
    digest: str
    probes: dict[str, str]
    external: dict[str, str] = Field(default_factory=dict)
    settings: dict[str, Any]
    predictions_sha256: str
    checkpoint_sha256: dict[str, str] | None = None
    """By file. None in a trial from before these were recorded."""

    def lacks(self, dataset: DataFacts) -> list[str]:
        """The dataset's probes and external sets that this trial has not predicted."""
        pairs = (dataset.probes, self.probes), (dataset.external, self.external)
        return [name for wanted, ours in pairs for name in wanted if wanted[name] != ours.get(name)]


@dataclass(frozen=True)
class Predictions:
    """The rows of one split or probe."""

    ids: list[str]
    labels: NDArray[np.int64] | None
    """Indices into the dataset's classes, shape (n,). None for a probe."""
    units: NDArray[np.int64]
    logits: NDArray[np.floating]
    """Shape (n, classes)."""
    uncertainty: NDArray[np.floating] | None = None


@dataclass(frozen=True)
class Trial:
    record: Record
    predictions: dict[str, Predictions]
    """By val, cal, test or the name of a probe or external set."""


def trial_keys(protocol: Protocol) -> list[TrialKey]:
    """Every trial that the protocol asks for."""
    return [
        TrialKey(name, candidate, seed, fold)
        for name, dataset in protocol.datasets.items()
        for candidate in dataset.candidates
        for seed in protocol.candidates[candidate].seeds
        for fold in dataset.fold_numbers
    ]


def trial_folder(folder: Path, key: TrialKey) -> Path:
    return folder / "trials" / str(key)


def write_trial(
    folder: Path,
    lock: Lock,
    key: TrialKey,
    outcome: Outcome,
    predictions: dict[str, Predictions],
    checkpoint: Mapping[str, bytes] | None = None,
    staging: Path | None = None,
    make_room: Callable[[], None] | None = None,
) -> None:
    """Assemble a trial under `staging` and rename it into place. A finished trial is never replaced.

    `checkpoint` holds the contents of the files `model.*`, by name.
    """
    dataset = lock.protocol.datasets[key.dataset]
    table, files = _to_parquet(predictions, dataset.classes), checkpoint or {}
    settings = lock.protocol.candidates[key.candidate].model_dump(exclude={"seeds", "context"})
    record = Record(
        **{name: getattr(outcome, name) for name in Outcome.model_fields},
        format=TRIAL_FORMAT,
        digest=trial_digest(lock.recipes, key),
        probes={name: digest for name, digest in dataset.probes.items() if name in predictions},
        external={name: digest for name, digest in dataset.external.items() if name in predictions},
        settings={**settings, "seed": key.seed},
        predictions_sha256=hashlib.sha256(table).hexdigest(),
        checkpoint_sha256={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    )
    target = trial_folder(folder, key)
    partial = (staging or folder / "private") / uuid.uuid4().hex
    try:
        write_file(partial / "predictions.parquet", table)
        write_file(partial / "trial.json", dump_document(record.model_dump()))
        for name, content in files.items():
            write_file(partial / name, content)
        if make_room:
            make_room()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.rename(target)
    except OSError:
        other = read_record(folder, lock, key)  # another process may have finished the same trial first
        if other is None or other.lacks(dataset) != record.lacks(dataset):
            raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def read_record(folder: Path, lock: Lock, key: TrialKey) -> Record | None:
    """A finished trial's record, or None if there is no trial. A stale or damaged one is an InputError."""
    place = trial_folder(folder, key)
    try:
        if not any(place.iterdir()):
            return None
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        file = next(each for each in (place, *place.parents) if each.exists())
        raise InputError(f"{file}: a file, where a folder of trials belongs. Move it away.") from None
    fix = "Restore the folder, or move it away and repeat `audit run` to train it again."
    try:
        record = Record.model_validate(load_document(place / "trial.json", TRIAL_FORMAT))
        if not has_digest(place / "predictions.parquet", record.predictions_sha256):
            raise ValueError("predictions.parquet is missing or has changed")
    except (ValueError, FileNotFoundError) as error:
        raise InputError(f"{place}: this trial is damaged ({str(error).splitlines()[0]}). {fix}") from error
    if record.digest != trial_digest(lock.recipes, key):
        raise InputError(
            f"{place}: this trial is stale: it has other data, settings or seed than the lock. {fix}"
        )
    return record


def read_trial(folder: Path, lock: Lock, key: TrialKey) -> Trial | None:
    """As `read_record`, with the predictions. Logits come as float64."""
    record = read_record(folder, lock, key)
    if record is None:
        return None
    table = pq.ParquetFile(trial_folder(folder, key) / "predictions.parquet").read(use_threads=False)
    return Trial(record, _from_table(table, lock.protocol.datasets[key.dataset].classes))


def checkpoint_files(folder: Path, lock: Lock, key: TrialKey) -> list[Path]:
    """Those of a stored trial. Any that is absent, or not the trial's own, is an InputError."""
    place, record = trial_folder(folder, key), read_record(folder, lock, key)
    digests = record.checkpoint_sha256 if record else None
    fix = "Copy it from where this trial was trained, or move the folder away and repeat `audit run`."
    if digests == {}:
        raise InputError(f"{place}: this model could not be stored, so it cannot predict anything new.")
    if not (found := sorted(place.glob("model.*"))):
        raise InputError(f"{place}: its checkpoint, model.*, is not here. Git ignores checkpoints. {fix}")
    for name, sha256 in (digests or {}).items():
        if not has_digest(place / name, sha256):
            raise InputError(f"{place / name}: missing, damaged or another trial's. {fix}")
    return [path for path in found if digests is None or path.name in digests]


def read_checkpoint(folder: Path, lock: Lock, key: TrialKey) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in checkpoint_files(folder, lock, key)}


def trial_digest(recipes: Recipes, key: TrialKey) -> str:
    fold = [] if key.fold is None else [key.fold]
    return digest([recipes[key.dataset][key.candidate], key.seed, *fold])


def stored_digest(place: Path) -> str | None:
    """That of the trial in this folder, if it has one to read."""
    try:
        return load_document(place / "trial.json", TRIAL_FORMAT).get("digest")
    except (ValueError, OSError):
        return None


def _to_parquet(predictions: dict[str, Predictions], classes: list[str]) -> bytes:
    parts = []
    for split, rows in predictions.items():
        labels = [None] * len(rows.ids) if rows.labels is None else [classes[index] for index in rows.labels]
        columns = {
            "id": pa.array(rows.ids, pa.string()),
            "split": pa.array([split] * len(rows.ids), pa.string()),
            "label": pa.array(labels, pa.string()),
            "unit": rows.units,
            **{f"logit_{name}": rows.logits[:, index] for index, name in enumerate(classes)},
        }
        if rows.uncertainty is not None:
            columns["uncertainty"] = rows.uncertainty
        parts.append(pa.table(columns))
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.concat_tables(parts, promote_options="permissive"),
        sink,
        compression="zstd",
        use_dictionary=["split", "label"],
    )
    return sink.getvalue().to_pybytes()


def _from_table(table: pa.Table, classes: list[str]) -> dict[str, Predictions]:
    ids, splits, names = (
        np.array(table[column].to_pylist(), dtype=object) for column in ("id", "split", "label")
    )
    index = {name: position for position, name in enumerate(classes)}
    logits = np.column_stack([table[f"logit_{name}"].to_numpy() for name in classes]).astype(np.float64)
    units = table["unit"].to_numpy()
    uncertainty = table["uncertainty"].to_numpy() if "uncertainty" in table.column_names else None
    predictions = {}
    for split in dict.fromkeys(splits):
        rows = np.flatnonzero(splits == split)
        predictions[split] = Predictions(
            ids=ids[rows].tolist(),
            labels=None if names[rows[0]] is None else np.array([index[name] for name in names[rows]]),
            units=units[rows],
            logits=logits[rows],
            uncertainty=None if uncertainty is None else uncertainty[rows],
        )
    return predictions
