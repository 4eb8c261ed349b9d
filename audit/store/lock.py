"""protocol.lock.json: the protocol as it stood before the first trial, and every amendment since."""

import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from audit.atomic import write_file
from audit.errors import InputError
from audit.protocol.models import complete_settings
from audit.protocol.resolved import Protocol, Strict
from audit.store.changes import changes
from audit.store.formats import digest, dump_document, load_document

LOCK_NAME = "protocol.lock.json"
LOCK_FORMAT = 2
_IGNORED = (
    b"# What is not ignored here is fit to commit and to send.",
    b"/private/",
    b"/trials/*/*/*/model.*",
    b"/superseded/*/*/*/*/model.*",
    b".*.partial",
)

Recipes = dict[str, dict[str, str]]


class Amendment(Strict):
    """A change to the locked protocol, with all that stood before it."""

    time: str
    commit: str | None
    reason: str
    changes: list[str]
    """One line each, such as `datasets.d.endpoints.macro_f1.margin: 0.01 -> 0.02`."""
    protocol: Protocol
    recipes: Recipes
    labels: dict[str, dict[str, dict[str, str]]]
    """By dataset (as in decisions.csv), candidate and endpoint. Empty if no trial existed yet."""
    verdicts: dict[str, dict[str, str]]


class Lock(Strict):
    format: int
    time: str
    commit: str | None
    protocol: Protocol
    recipes: Recipes
    """By dataset and candidate, the digest of all that a trial depends on but its seed. Stored, not
    recomputed, so that a setting added by a later release leaves finished trials valid."""
    caveats: list[str] = Field(default_factory=list)
    """What the leakage check could not rule out."""
    amendments: list[Amendment]
    """The earliest first."""
    digest: str
    """Of `protocol`, `recipes` and any amendments, as they are written."""


def new_lock(protocol: Protocol, commit: str | None = None, caveats: Sequence[str] = ()) -> Lock:
    return _lock(protocol, now(), commit, caveats, [])


def amended_lock(
    lock: Lock,
    protocol: Protocol,
    caveats: Sequence[str],
    reason: str,
    commit: str | None,
    labels: dict[str, dict[str, dict[str, str]]],
    verdicts: dict[str, dict[str, str]],
) -> Lock:
    amendment = Amendment(
        time=now(),
        commit=commit,
        reason=reason,
        changes=changes(lock.protocol, protocol),
        protocol=lock.protocol,
        recipes=lock.recipes,
        labels=labels,
        verdicts=verdicts,
    )
    return _lock(protocol, lock.time, lock.commit, caveats, [*lock.amendments, amendment])


def write_lock(folder: Path, lock: Lock) -> None:
    write_gitignore(folder)
    write_file(folder / LOCK_NAME, dump_document(lock.model_dump()))


def write_gitignore(folder: Path) -> None:
    path = folder / ".gitignore"
    rules = path.read_bytes() if path.exists() else b""
    if lacking := [line + b"\n" for line in _IGNORED if line not in rules.splitlines()]:
        write_file(path, b"".join([*lacking, rules]))


def read_lock(folder: Path) -> Lock:
    path = folder / LOCK_NAME
    if not path.exists():
        raise InputError(
            f"{folder}: no results here ({LOCK_NAME} is missing). Run `audit run PROTOCOL` first."
        )
    try:
        document = load_document(path, LOCK_FORMAT)
        if _digest(document) != document.get("digest"):
            raise ValueError("it does not match its digest")
        return Lock.model_validate(document)
    except (ValueError, RecursionError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: edited or damaged ({cause}). Restore it from version control.") from error


def current_commit(folder: Path) -> str | None:
    """The git commit that `folder` is checked out at, if any."""
    try:
        found = subprocess.run(
            ["git", "rev-parse", "--verify", "HEAD"], cwd=folder, capture_output=True, text=True
        )
    except OSError:
        return None
    return found.stdout.strip() or None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _lock(
    protocol: Protocol, time: str, commit: str | None, caveats: Sequence[str], amendments: list[Amendment]
) -> Lock:
    # A recipe that has stood before keeps its digest, whichever release computed it.
    known = {
        _recipe(stage.protocol, dataset, candidate): recipe
        for stage in amendments
        for dataset, own in stage.recipes.items()
        for candidate, recipe in own.items()
    }
    recipes = {
        name: {
            each: known.get(recipe := _recipe(protocol, name, each), recipe) for each in dataset.candidates
        }
        for name, dataset in protocol.datasets.items()
    }
    lock = Lock(
        format=LOCK_FORMAT,
        time=time,
        commit=commit,
        protocol=protocol,
        recipes=recipes,
        caveats=list(caveats),
        amendments=amendments,
        digest="",
    )
    return lock.model_copy(update={"digest": _digest(lock.model_dump())})


def _recipe(protocol: Protocol, dataset: str, name: str) -> str:
    candidate = protocol.candidates[name]
    facts = candidate.model_dump(exclude={"seeds", "context"})
    facts["settings"] = complete_settings(candidate.model, candidate.settings)
    if candidate.kind == "ensemble":
        facts["members"] = [_recipe(protocol, dataset, member) for member in candidate.settings["members"]]
    if candidate.kind != "estimator":
        del facts["columns"]
    if candidate.kind != "network":
        facts["training"] = candidate.training.image_size if candidate.kind == "estimator" else None
    return digest([protocol.datasets[dataset].manifest, facts])


def _digest(document: dict[str, Any]) -> str:
    history = [document["amendments"]] if document.get("amendments") else []
    return digest([document.get("protocol"), document.get("recipes"), *history])
