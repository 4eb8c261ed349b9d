"""The images in a folder tree, and what their folders say about them."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from audit.data import dicom
from audit.data.groups import group_key
from audit.data.images import SUFFIXES
from audit.data.manifest import label_text
from audit.data.tables import examples
from audit.errors import InputError

FORMATS = "PNG, JPEG, TIFF, BMP, WebP or DICOM"
MAX_DEPTH = 100

_SYSTEM = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"}
_MASK_WORD = "(?:mask|seg|segmentation|gt|annotation|superpixels)"
_MASK = re.compile(rf"(.+?)[_\-. ]{_MASK_WORD}(?:[_\- ]?\d+)?|{_MASK_WORD}[_\- ](.+)", re.IGNORECASE)
_SPLIT = re.compile(
    r"(?:.*[_\- ])?(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation|ate)?)?|dev|tuning)"
    r"|(?P<cal>cal(?:ib(?:ration)?)?)|(?P<test>test(?:ing)?|hold[_\- ]?out))"
    r"[_\- ]?(?:set|data|dataset|images|split|\d+)?",
    re.IGNORECASE,
)


def find_images(root: Path) -> tuple[list[str], list[str]]:
    """Sorted ids of the images under `root`, and notes on what was left out."""
    found, others = [], Counter[str]()
    for id in sorted(_walk(root, "", frozenset())):
        suffix = _suffix(id)
        if suffix in SUFFIXES and suffix not in dicom.SUFFIXES:
            found.append(id)
        elif suffix not in dicom.SUFFIXES and not dicom.is_dicom(root / id):
            others[suffix or "no suffix"] += 1
        elif dicom.holds_image(root / id):
            found.append(id)
        else:
            others["DICOM without an image"] += 1
    masks = sorted({*masks_among(found), *(id for id in found if "masks" in id.casefold().split("/")[:-1])})
    notes = [f"Left out {len(masks):,} masks: {examples(masks, 2)}."] if masks else []
    if others:
        kinds = [f"{suffix} ({count:,})" for suffix, count in others.most_common()]
        notes.append(f"Left out files that are not {FORMATS} images: {examples(kinds, 5)}.")
    return sorted(set(found).difference(masks)), notes


def masks_among(ids: Sequence[str]) -> list[str]:
    """Those that are named as the mask of another in their folder."""
    stems = {_stem(id).casefold() for id in ids}
    return [id for id in ids if masked_stem(id) in stems]


def masked_stem(id: str) -> str | None:
    """The id without suffix of the image that this would be the mask of."""
    folder, name = posixpath.split(_stem(id))
    match = _MASK.fullmatch(name)
    return posixpath.join(folder, match[1] or match[2]).casefold() if match else None


def split_named(name: str) -> str:
    """The split that a folder's name or a cell stands for, or ""."""
    match = _SPLIT.fullmatch(name)
    return (match and match.lastgroup) or ""


def are_splits(names: Iterable[str]) -> bool:
    found = set(map(split_named, names)) - {""}
    return "train" in found and len(found) > 1


def arrangement(ids: Sequence[str], probe: bool) -> pd.DataFrame:
    """Each id's `split`, `label` and the `key` of its first subfolder, or "" where it has none.

    Splits are the top folders or those inside the class folders. A probe has neither splits nor classes.
    """
    folders = {folder: folder.split("/") if folder else [] for folder in map(posixpath.dirname, ids)}
    levels = [at for at in (0, 1) if are_splits(parts[at] for parts in folders.values() if parts[at:])]
    meanings = {}
    for folder, parts in folders.items():
        split = ""
        if probe:
            parts = ["", *parts]
        elif levels and parts[(at := levels[0]) :] and (split := split_named(parts[at])):
            twice = parts[at + 1 : at + 2] == [parts[at]]  # as an archive unpacked into its own folder is
            parts = parts[:at] + parts[at + 1 + twice :]
        label, subfolder, *_ = *parts, "", ""
        meanings[folder] = split, label_text(label), group_key(subfolder)
    rows = [(id, *meanings[posixpath.dirname(id)]) for id in ids]
    return pd.DataFrame(rows, columns=["id", "split", "label", "key"])


def _stem(id: str) -> str:
    return posixpath.splitext(id)[0]


def _suffix(id: str) -> str:
    return posixpath.splitext(id)[1].lower()


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    """Linked folders are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    if len(above) > MAX_DEPTH:
        raise InputError(f"{folder}: more than {MAX_DEPTH} folders deep. Move it away.")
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
