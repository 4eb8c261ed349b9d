"""The bytes of one sample, and how many are read at once."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray

from audit.data import embedded, npz
from audit.data.decoding import MAX_BYTES
from audit.data.images import UnreadableImage, pixels
from audit.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Sample:
    root: Path | str
    """A folder, an .npz file, or the name of an embedded set."""
    id: str
    """Within the root. A private manifest has another id for it."""
    sha256: str = ""

    def __str__(self) -> str:
        return (
            os.path.normpath(self.root / self.id) if isinstance(self.root, Path) else f"{self.root}/{self.id}"
        )

    def exists(self) -> bool:
        if isinstance(self.root, str):
            return self.id in embedded.load(self.root)
        if is_npz(self.root):
            return npz.has(self.root, self.id)
        return os.path.isfile(self.root / self.id)  # noqa: PTH113 (Path.is_file raises on an overlong name)

    def read(self) -> bytes:
        if not self.exists():
            raise UnreadableImage("missing")
        if isinstance(self.root, str):
            return embedded.load(self.root)[self.id].content
        if is_npz(self.root):
            return npz.content(self.root, self.id)
        path = self.root / self.id
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UnreadableImage(f"over the limit of {MAX_BYTES >> 30} GiB")
            return path.read_bytes()
        except OSError as error:
            raise UnreadableImage(error.strerror) from None


def is_npz(root: Path) -> bool:
    return root.suffix.lower() == ".npz" and root.is_file()


def hashes(samples: Sequence[Sample]) -> list[str]:
    """The hash of each sample's bytes as they are now, or "" if they can't be read."""

    def one(sample: Sample) -> str:
        try:
            return hashlib.sha256(sample.read()).hexdigest()
        except UnreadableImage:
            return ""

    return list(in_threads(one, samples))


def read_pixels(samples: Sequence[Sample], size: int) -> NDArray[np.uint8]:
    """Shape (n, size, size, 3). Unlike `decoded`, it leaves nothing in the cache."""
    problems = []

    def one(sample: Sample) -> bytes:
        try:
            return pixels(sample.read(), size)
        except UnreadableImage as error:
            problems.append(f"{sample}: {error}")
            return b""

    content = bytearray().join(in_threads(one, samples))
    refuse(problems, "Repair them, or leave them out.")
    return np.frombuffer(content, np.uint8).reshape(-1, size, size, 3)


def refuse(problems: list[str], fix: str) -> None:
    if problems:
        count = f"{len(problems):,} files" if len(problems) > 1 else "1 file"
        raise InputError("\n  ".join([f"{count} cannot be used:", *sorted(set(problems))]) + f"\n{fix}")


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], ahead: int = 1024
) -> Iterator[Result]:
    """`map` on all cores, holding at most `ahead` results at a time."""
    cores = joblib.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        for start in range(0, len(items), ahead):
            block = items[start : start + ahead]
            # A task for each small file would cost more than the file itself.
            step = max(1, len(block) // (8 * cores))
            tasks = [block[first : first + step] for first in range(0, len(block), step)]
            for results in pool.map(lambda task: [function(item) for item in task], tasks):
                yield from results
