"""MedMNIST's .npz files. An id is a split and a row in it, such as "train/12". Nothing is ever unpickled."""

import errno
import hashlib
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from audit.data.cache_folder import build_once, cache_folder
from audit.data.decoding import MAX_PIXELS, TOO_LARGE, UnreadableImage
from audit.errors import InputError

MAX_BYTES = 64 * 2**30
MAX_ROWS = 5_000_000

_SPLITS = ("train", "val", "test")
_KEYS = [f"{split}_{part}" for split in _SPLITS for part in ("images", "labels")]
_ID = re.compile(rf"({'|'.join(_SPLITS)})/(0|[1-9][0-9]{{0,9}})")
_MAX_LABEL_BYTES = 2**28


class _Array(NamedTuple):
    """What a member's header says. The values start at `offset`."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype
    offset: int

    @property
    def length(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


class _Version(NamedTuple):
    """A file as it is now. A zip ends in its members' checksums, which show what a coarse clock hides."""

    path: Path
    size: int
    modified: int
    end: bytes


def rows(path: Path) -> list[tuple[str, str, str]]:
    """The id, split and label of every image."""
    found = []
    with _opened(path) as archive:
        _checked_arrays(path, archive)
        for split in _SPLITS:
            with archive.open(f"{split}_labels.npy") as member:
                labels = np.lib.format.read_array(member, allow_pickle=False).ravel()
            if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.rint(labels))).all():
                raise InputError(f"{path}: {split}_labels holds fractions or gaps. Save one class a row.")
            text = labels.astype(str) if labels.dtype.kind in "SU" else map(int, labels.tolist())
            found += [(f"{split}/{row}", split, str(label)) for row, label in enumerate(text)]
    if not found:
        raise InputError(f"{path}: its arrays have no rows. Save it again, with the images.")
    return found


def has(path: Path, id: str) -> bool:
    match = _ID.fullmatch(id)
    return bool(match and path.is_file() and int(match[2]) < _images(_version(path))[match[1]].shape[0])


def content(path: Path, id: str) -> bytes:
    """The image as a PGM or PPM file, so that it is hashed and decoded like any other."""
    version, match = _version(path), _ID.fullmatch(id)
    if not match or (row := int(match[2])) >= (array := _images(version)[match[1]]).shape[0]:
        raise UnreadableImage("missing")
    unpacked = _unpacked(version, match[1], array)
    size, (height, width) = math.prod(array.shape[1:]), array.shape[1:3]
    if array.fortran_order:
        pixels = np.memmap(unpacked, np.uint8, "r", array.offset, array.shape, "F")[row].tobytes()
    else:
        # Read, not mapped: mapped pages would count as the process's memory.
        with unpacked.open("rb", buffering=0) as file:
            file.seek(array.offset + row * size)
            pixels = file.read(size)
    return f"{'P5' if size == width * height else 'P6'} {width} {height} 255\n".encode() + pixels


def _version(path: Path) -> _Version:
    try:
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            file.seek(max(0, status.st_size - 2048))
            return _Version(path.absolute(), status.st_size, status.st_mtime_ns, file.read(2048))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


@lru_cache(maxsize=16)
def _images(version: _Version) -> dict[str, _Array]:
    with _opened(version.path) as archive:
        arrays = _checked_arrays(version.path, archive)
    return {split: arrays[f"{split}_images"] for split in _SPLITS}


def _unpacked(version: _Version, split: str, array: _Array) -> Path:
    """A compressed member can only be read from its start, so it is copied into the cache once."""
    folder = cache_folder("npz")
    prefix, state = _digests(version)

    def write(file: BinaryIO) -> None:
        for outdated in folder.glob(f"{prefix}-*-{split}.npy"):
            with suppress(OSError):
                outdated.unlink()
        with _opened(version.path) as archive, archive.open(f"{split}_images.npy") as member:
            shutil.copyfileobj(member, file, 2**20)
        if _version(version.path) != version or file.tell() != array.length:
            raise InputError(f"{version.path}: damaged, or changed while it was being read.")

    return build_once(folder / f"{prefix}-{state}-{split}.npy", array.length, write)


@lru_cache(maxsize=16)
def _digests(version: _Version) -> tuple[str, str]:
    """Names for the file and for its state."""
    parts = (os.fsencode(version.path.resolve()), repr(version[1:]).encode())
    place, state = (hashlib.sha256(part).hexdigest()[:32] for part in parts)
    return place, state


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    try:
        with file, ZipFile(file) as archive:
            yield archive
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, its codecs and NumPy's parser raise many types for a damaged file.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # The disk's fault, and perhaps that of the cache.
        raise InputError(f"{path}: damaged, truncated or not an .npz file. Get a new copy.") from None


def _checked_arrays(path: Path, archive: ZipFile) -> dict[str, _Array]:
    """From the headers alone, before anything large is read."""
    keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if missing := [key for key in _KEYS if key not in keys]:
        raise InputError(
            f"{path}: lacks {', '.join(missing)}; it holds {', '.join(keys[:12]) or 'no arrays'}. "
            "Save the six arrays under MedMNIST's keys."
        )
    arrays = {}
    for key in _KEYS:
        with archive.open(f"{key}.npy") as member:
            arrays[key] = _header(member)
    for split in _SPLITS:
        if problem := _problem(split, arrays[f"{split}_images"], arrays[f"{split}_labels"]):
            raise InputError(f"{path}: {problem}")
    if (size := sum(array.length for array in arrays.values())) > MAX_BYTES:
        raise InputError(
            f"{path}: unpacks to {size / 2**30:,.0f} GiB, over the limit of {MAX_BYTES >> 30} GiB."
        )
    if (count := sum(arrays[f"{split}_images"].shape[0] for split in _SPLITS)) > MAX_ROWS:
        raise InputError(f"{path}: holds {count:,} images, over the limit of {MAX_ROWS:,}.")
    if any(array.length != archive.getinfo(f"{key}.npy").file_size for key, array in arrays.items()):
        raise BadZipFile
    return arrays


def _header(member: IO[bytes]) -> _Array:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    return _Array(*read(member), member.tell())


def _problem(split: str, images: _Array, labels: _Array) -> str | None:
    shape = images.shape
    if images.dtype.hasobject or labels.dtype.hasobject:
        return f"the {split} arrays hold pickled objects, which could run code. Save plain arrays."
    if len(shape) > 3 and shape[3:] not in ((1,), (3,)):
        return (
            f"{split}_images has shape {shape}: 3-D volumes, or channels that are not grey or RGB and last. "
            "Only 2-D images are read."
        )
    if len(shape) < 3 or min(shape[1:]) < 1:
        return f"{split}_images has shape {shape}. Save it as (n, height, width) or (n, height, width, 3)."
    if images.dtype != np.uint8:
        return f"{split}_images holds {images.dtype}. Save it as uint8, from 0 to 255."
    if shape[1] * shape[2] > MAX_PIXELS:
        return f"{split}_images of {shape[2]} x {shape[1]} are {TOO_LARGE}."
    if math.prod(labels.shape[1:]) != 1:
        return f"{split}_labels has shape {labels.shape}: multi-label or one-hot. Save one class a row."
    if labels.shape[:1] != shape[:1]:
        return f"{split}_labels has shape {labels.shape} for {shape[0]:,} images. Save one class a row."
    if labels.dtype.kind not in "biufSU":
        return f"{split}_labels holds {labels.dtype}. Save whole numbers or text."
    if labels.length > _MAX_LABEL_BYTES:
        return f"{split}_labels is over the limit of {_MAX_LABEL_BYTES >> 20} MiB."
    return None
