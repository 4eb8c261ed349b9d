"""private/places.json: where users' own models were at the last run, so that `predict` finds them."""

from collections.abc import Mapping
from pathlib import Path

from audit.atomic import write_file
from audit.errors import InputError
from audit.protocol.models import MODELS
from audit.store.formats import dump_document, load_document
from audit.store.lock import Lock
from audit.training.own import OwnFiles, stamp

PLACES_FORMAT = 1


def write_places(folder: Path, lock: Lock, files: Mapping[str, OwnFiles]) -> None:
    places = {
        name: {
            "source": lock.protocol.candidates[name].source,
            "model": str(own.code["model"]),
            "given": {digest: str(path) for digest, path in own.given.items()},
            "stamps": {str(path): value for path, value in own.stamps.items() if path.suffix == ".py"},
        }
        for name, own in files.items()
        if "model" in own.code
    }
    if places:
        write_file(_path(folder), dump_document({"format": PLACES_FORMAT, "candidates": places}))


def read_places(folder: Path, lock: Lock, name: str) -> OwnFiles:
    """All that predicting takes, which leaves out the loss."""
    candidate = lock.protocol.candidates[name]
    if candidate.model in MODELS:
        return OwnFiles()
    fix = "Repeat `audit run`, which trains nothing again."
    try:
        place = load_document(_path(folder), PLACES_FORMAT)["candidates"][name]
        if place["source"] != candidate.source:
            raise KeyError(name)
        files = OwnFiles(
            {"model": Path(place["model"])},
            {digest: Path(path) for digest, path in place["given"].items()},
            {Path(path): value for path, value in place["stamps"].items()},
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{_path(folder)}: does not say where {candidate.model} is. {fix}") from None
    for path, before in files.stamps.items():
        if stamp(path) != before:
            raise InputError(
                f"{path}: changed or moved since {name} was trained. Restore it. If it has moved: {fix}"
            )
    return files


def _path(folder: Path) -> Path:
    return folder / "private" / "places.json"
