"""Images decoded once, as an array that every trial maps into memory."""

import errno
import hashlib
import io
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from audit.data import images
from audit.data.samples import Sample, in_threads, refuse

_BYTES_IN_FLIGHT = 128 * 2**20


def decoded(samples: Sequence[Sample], size: int) -> Path:
    """A .npy file of uint8, shape (len(samples), size, size, 3), built if the cache lacks it."""
    folder = Path(os.environ.get("AUDIT_CACHE_DIR") or user_cache_path("seed-audit")).absolute() / "decoded"
    key = " ".join([str(images.DECODER_VERSION), str(size), *(sample.sha256 for sample in samples)])
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.npy"
    header = io.BytesIO()
    shape = (len(samples), size, size, 3)
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": shape})
    length = header.tell() + len(samples) * size * size * 3

    def is_built() -> bool:
        return path.is_file() and path.stat().st_size == length

    if not is_built():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _remove_abandoned(folder)
        with _lock(path):
            if not is_built():
                _build(path, header.getvalue(), samples, size, length)
    return path


def _lock(path: Path, timeout: float = -1) -> FileLock:
    return FileLock(path.with_suffix(".lock"), timeout=timeout)


def _remove_abandoned(folder: Path) -> None:
    """A partial file whose lock is free was left by a killed build."""
    for partial in folder.glob("*.partial"):
        with suppress(TimeoutError), _lock(partial, timeout=0):
            partial.unlink(missing_ok=True)


def _build(path: Path, header: bytes, samples: Sequence[Sample], size: int, length: int) -> None:
    problems: list[str] = []

    def one(sample: Sample) -> bytes:
        try:
            content = sample.read()
            if hashlib.sha256(content).hexdigest() == sample.sha256:
                return images.pixels(content, size)
            problems.append(f"{sample}: changed since it was hashed")
        except images.UnreadableImage as error:
            problems.append(f"{sample}: {error}")
        return b""

    partial = path.with_suffix(".partial")
    try:
        if shutil.disk_usage(path.parent).free < length:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        # Plain writes: through a memory map, a full disk would be SIGBUS instead of an error.
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(header)
            file.writelines(in_threads(one, samples, min(1024, 1 + _BYTES_IN_FLIGHT // (size * size * 3))))
            refuse(problems, "Restore them, or freeze a new manifest.")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        reason = f"{error.strerror} (decoded images need {length / 1e6:,.0f} MB; AUDIT_CACHE_DIR moves them)"
        raise OSError(error.errno, reason, str(path.parent)) from error
    finally:
        partial.unlink(missing_ok=True)
