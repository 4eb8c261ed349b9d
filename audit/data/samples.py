"""Where the bytes of a manifest's rows are on this machine."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from audit.data import embedded
from audit.data.images import UnreadableImage
from audit.data.manifest import Manifest
from audit.errors import InputError

MAX_BYTES = 2**30
ROOT_HINT = "Say where the data is with `root:` in the protocol or with --root DATASET=DIR."

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Sample:
    root: Path | str
    """A folder, or the name of an embedded set."""
    id: str
    sha256: str = ""

    def __str__(self) -> str:
        return (
            os.path.normpath(self.root / self.id) if isinstance(self.root, Path) else f"{self.root}/{self.id}"
        )

    def exists(self) -> bool:
        if isinstance(self.root, str):
            return self.id in embedded.load(self.root)
        return os.path.isfile(self.root / self.id)  # noqa: PTH113 (Path.is_file raises on an overlong name)

    def read(self) -> bytes:
        if not self.exists():
            raise UnreadableImage("missing")
        if isinstance(self.root, str):
            return embedded.load(self.root)[self.id].content
        path = self.root / self.id
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UnreadableImage(f"over the limit of {MAX_BYTES >> 30} GiB")
            return path.read_bytes()
        except OSError as error:
            raise UnreadableImage(error.strerror) from None


def data_root(manifest: Manifest, root: Path | None) -> Path | str:
    """What the manifest's ids are relative to. A listing stands for its folder."""
    sidecar = manifest.sidecar
    if sidecar and sidecar.layout == "embedded":
        return sidecar.source
    if root is not None:
        root = Path(root).absolute()
        return (root.parent if root.is_file() else root).resolve()
    folder = manifest.path.resolve().parent
    if sidecar is None:
        return folder
    source = folder / sidecar.source
    return (source.parent if sidecar.layout == "listing" else source).resolve()


def locate(manifest: Manifest, root: Path | None = None) -> list[Sample]:
    """One sample for each row. Files for which the manifest has no hash are hashed now."""
    where = data_root(manifest, root)
    samples = [Sample(where, *row) for row in zip(manifest.rows["id"], manifest.rows["sha256"], strict=True)]
    missing = [f"{sample}: missing" for sample in samples if not sample.exists()]
    if len(missing) == len(samples):
        raise InputError(f"{manifest.path}: the data is not in {where} (no '{samples[0].id}'). {ROOT_HINT}")
    refuse(missing, f"Restore them. {ROOT_HINT}")
    unhashed = [row for row, sample in enumerate(samples) if not sample.sha256]
    for row, sha256 in zip(unhashed, hashes([samples[row] for row in unhashed]), strict=True):
        samples[row] = replace(samples[row], sha256=sha256)
    return samples


def hashes(samples: Sequence[Sample], verify: Callable[[bytes], None] | None = None) -> list[str]:
    """The hash of each sample's bytes as they are now. All that can't be read are named in one error."""
    problems: list[str] = []

    def one(sample: Sample) -> str:
        try:
            content = sample.read()
            if verify:
                verify(content)
        except UnreadableImage as error:
            problems.append(f"{sample}: {error}")
            return ""
        return hashlib.sha256(content).hexdigest()

    found = list(in_threads(one, samples))
    refuse(problems, "Repair them, or take them out of the data.")
    return found


def refuse(problems: list[str], fix: str) -> None:
    if problems:
        count = f"{len(problems):,} files" if len(problems) > 1 else "1 file"
        raise InputError("\n  ".join([f"{count} cannot be used:", *sorted(set(problems))]) + f"\n{fix}")


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], ahead: int = 1024
) -> Iterator[Result]:
    """`map` on all cores, holding at most `ahead` results at a time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:
        for start in range(0, len(items), ahead):
            block = items[start : start + ahead]
            # A task for each small file would cost more than the file itself.
            step = max(1, len(block) // (8 * cores))
            tasks = [block[first : first + step] for first in range(0, len(block), step)]
            for results in pool.map(lambda task: [function(item) for item in task], tasks):
                yield from results
