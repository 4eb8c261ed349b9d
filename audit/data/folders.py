"""The images in a folder tree."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from audit.data.images import SUFFIXES
from audit.data.tables import examples
from audit.errors import InputError

_SYSTEM = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"}
_MASK = re.compile(r"(.+)[_\- ]mask([_\- ]?\d+)?", re.IGNORECASE)


def find_images(root: Path) -> tuple[list[str], list[str]]:
    """Sorted ids of the images under `root`, and notes on what was left out."""
    files = sorted(_walk(root, "", frozenset()))
    found = [id for id in files if _suffix(id) in SUFFIXES]
    stems = {_stem(id).casefold() for id in found}
    masks = [id for id in found if _masked(id) in stems or "masks" in id.casefold().split("/")[:-1]]
    notes = []
    if masks:
        notes.append(f"Left out {len(masks):,} masks: {examples(masks, 2)}.")
    if others := Counter(_suffix(id) or "no suffix" for id in files if _suffix(id) not in SUFFIXES):
        kinds = [f"{suffix} ({count:,})" for suffix, count in others.most_common()]
        notes.append(f"Left out files that are not PNG, JPEG, TIFF, BMP or WebP: {examples(kinds, 5)}.")
    return sorted(set(found).difference(masks)), notes


def looks_like_mask(id: str) -> bool:
    return _masked(id) is not None


def subfolder_key(id: str, probe: bool) -> str:
    """The first folder inside the class folder (a probe has none), or "" for an image outside any."""
    folders = id.split("/")[0 if probe else 1 : -1]
    return folders[0] if folders else ""


def _masked(id: str) -> str | None:
    """The stem of the image that this would be the mask of."""
    match = _MASK.fullmatch(_stem(id))
    return match[1].casefold() if match else None


def _stem(id: str) -> str:
    return posixpath.splitext(id)[0]


def _suffix(id: str) -> str:
    return posixpath.splitext(id)[1].lower()


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    """Linked folders are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = [(entry.name, entry.is_dir()) for entry in os.scandir(folder)]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Make it readable, or move it away.") from None
    for name, is_folder in entries:
        if name.startswith(".") or name.lower() in _SYSTEM:
            continue
        if is_folder:
            yield from _walk(folder / name, f"{prefix}{name}/", above | {real})
        else:
            yield prefix + name
