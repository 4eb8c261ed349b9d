"""Versioned JSON documents, and digests of them."""

import hashlib
import json
from pathlib import Path
from typing import Any

from audit.errors import InputError

MOST_BYTES = 2**28


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def has_digest(path: Path, sha256: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def dump_document(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def load_document(path: Path, version: int) -> dict[str, Any]:
    """Raises ValueError if the file is damaged, and InputError if a later release wrote it."""
    if path.stat().st_size > MOST_BYTES or not path.is_file():
        raise ValueError(f"{path.name} is too large, or no file")
    try:
        document = json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise ValueError("it has no format version")
    if document["format"] > version:
        raise InputError(
            f"{path}: format {document['format']} is newer than this release reads. Upgrade seed-audit."
        )
    return document
