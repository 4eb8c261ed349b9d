"""Versioned JSON documents, and digests of them."""

import hashlib
import json
from pathlib import Path
from typing import Any

from audit.errors import InputError


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def dump_document(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def load_document(path: Path, version: int) -> dict[str, Any]:
    """Raises ValueError if the file is damaged, and InputError if a later release wrote it."""
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise ValueError("it has no format version")
    if document["format"] > version:
        raise InputError(
            f"{path}: format {document['format']} is newer than this release reads. Upgrade seed-audit."
        )
    return document
