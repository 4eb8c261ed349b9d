"""private/backgrounds/: some images of train and val, against which `explain` works without the data."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from audit.atomic import write_file
from audit.data.samples import read_pixels
from audit.errors import InputError
from audit.running.inputs import Inputs
from audit.store.lock import Lock
from audit.store.trials import TrialKey, read_record, trial_keys

TRAIN_IMAGES, VAL_IMAGES = 50, 4


class Background(NamedTuple):
    """Each is uint8 of shape (n, size, size, 3)."""

    train: NDArray[np.uint8]
    val: NDArray[np.uint8]


def write_backgrounds(folder: Path, lock: Lock, inputs: Mapping[str, Inputs]) -> None:
    for key in {key._replace(seed=0): key for key in reversed(trial_keys(lock.protocol))}.values():
        candidate = lock.protocol.candidates[key.candidate]
        if candidate.kind == "network" and (record := read_record(folder, lock, key)):
            size, own = record.tuned.get("image_size", candidate.training.image_size), inputs[key.dataset]
            if not (path := _path(folder, lock, key, size)).exists():
                # Rows come in the order of their hashes, so the first ones are a random sample.
                chosen = {"train": TRAIN_IMAGES, "val": VAL_IMAGES}
                rows = {split: own.listed(split, key.fold).index[:count] for split, count in chosen.items()}
                train, val = (
                    read_pixels([own.own.samples[row] for row in each], size) for each in rows.values()
                )
                np.savez(content := io.BytesIO(), train=train, val=val)
                write_file(path, content.getvalue())


def read_background(folder: Path, lock: Lock, key: TrialKey, size: int) -> Background:
    if not (path := _path(folder, lock, key, size)).is_file():
        raise InputError(
            f"{folder}: lacks the images of train that an explanation is set against. Repeat `audit run` "
            "where the data is, which trains nothing again."
        )
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return Background(stored["train"], stored["val"])
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path}: damaged. Delete it, and repeat `audit run` where the data is.") from None


def _path(folder: Path, lock: Lock, key: TrialKey, size: int) -> Path:
    manifest = lock.protocol.datasets[key.dataset].manifest
    return folder / "private" / "backgrounds" / f"{manifest[-16:]}-{key.fold or 0}-{size}.npz"
