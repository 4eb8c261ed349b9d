"""Where files derived from patients' images are kept, and how they get there."""

import errno
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock
from platformdirs import user_cache_path

from audit.errors import InputError


def cache_folder(name: str) -> Path:
    """A folder in the cache that only its owner can enter, created if need be."""
    folder = Path(os.environ.get("AUDIT_CACHE_DIR") or user_cache_path("seed-audit")).absolute() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Set AUDIT_CACHE_DIR to a writable folder.") from None
    return folder


def build_once(path: Path, length: int, write: Callable[[BinaryIO], None]) -> Path:
    """Have `write` fill `path` with `length` bytes, whole or not at all, unless someone already has."""

    def is_built() -> bool:
        return path.is_file() and path.stat().st_size == length

    if not is_built():
        _remove_abandoned(path.parent)
        with _lock(path):
            if not is_built():
                _build(path, length, write)
    return path


def _lock(path: Path, timeout: float = -1) -> FileLock:
    return FileLock(path.with_suffix(".lock"), timeout=timeout)


def _remove_abandoned(folder: Path) -> None:
    """A partial file whose lock is free was left by a killed build."""
    for partial in folder.glob("*.partial"):
        with suppress(TimeoutError), _lock(partial, timeout=0):
            partial.unlink(missing_ok=True)


def _build(path: Path, length: int, write: Callable[[BinaryIO], None]) -> None:
    partial = path.with_suffix(".partial")
    try:
        if shutil.disk_usage(path.parent).free < length:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        # Plain writes: through a memory map, a full disk would be SIGBUS instead of an error.
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        reason = f"{error.strerror} (decoded images need {length / 1e6:,.0f} MB; AUDIT_CACHE_DIR moves them)"
        raise OSError(error.errno, reason, str(path.parent)) from error
    finally:
        partial.unlink(missing_ok=True)
