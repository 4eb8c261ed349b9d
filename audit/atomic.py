"""Writes that a crash or a full disk cannot leave half done."""

import os
import uuid
from pathlib import Path


def write_file(path: Path, content: str | bytes) -> None:
    """Put `content` at `path` whole or not at all. Text is UTF-8, with its line ends as given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
