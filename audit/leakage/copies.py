"""Clusters of identical files and near-copies, and the sheets that show them to a person."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.atomic import write_file
from audit.data import copies, images
from audit.data.copies import Pair, Thumbnail
from audit.data.groups import joined
from audit.data.samples import Sample, in_threads
from audit.data.writing import csv_text

PAIRS_A_SHEET = 60
MOST_SHEETS = 5
_SHOWN_SIDE = 256


def thumbnails(samples: Sequence[Sample]) -> list[Thumbnail | None]:
    """None for an image that can't be read."""

    def one(sample: Sample) -> Thumbnail | None:
        try:
            return copies.thumbnail(images.preview(sample.read(), copies.SIDE).image)
        except images.UnreadableImage:
            return None

    return list(in_threads(one, samples))


def identical_pairs(sha256: "pd.Series[str]") -> list[Pair]:
    """Each row with the first row of the same hash."""
    first: dict[str, int] = {}
    return [
        Pair(first[value], row, 1.0)
        for row, value in enumerate(sha256.tolist())
        if value and first.setdefault(value, row) != row
    ]


def near_pairs(
    sha256: Sequence[str], seen: Sequence[Thumbnail | None], sides: NDArray[np.int64] | None = None
) -> list[Pair]:
    """Near-copies among rows, or between those of sides 0 and 1. Of identical files the first stands for all.

    The search goes in the order of the hashes, so that names and the order of rows change nothing.
    """
    usable: dict[str, tuple[int, Thumbnail]] = {}
    for row, (value, thumbnail) in enumerate(zip(sha256, seen, strict=True)):
        if thumbnail is not None:
            usable.setdefault(value, (row, thumbnail))
    if len(usable) < 2:
        return []
    rows, ordered = zip(*(usable[value] for value in sorted(usable)), strict=True)
    found = copies.find_copies(ordered, None if sides is None else sides[list(rows)])
    return [Pair(*sorted((rows[pair.first], rows[pair.second])), pair.score) for pair in found]  # type: ignore[call-arg]


def clusters(count: int, pairs: Sequence[Pair]) -> NDArray[np.int64]:
    ends = np.array([pair[:2] for pair in pairs], np.int64).reshape(-1, 2)
    return joined(count, ends[:, 0], ends[:, 1])


def write_sheets(folder: Path, root: Path | str, rows: pd.DataFrame, pairs: Sequence[Pair]) -> Path:
    """Fill `folder` with `pairs.csv` and contact sheets of the first pairs, and return the first sheet.

    `rows` has `id`, `label` and `split`. Pairs whose labels conflict come first, then the least alike.
    """
    cells = rows[["id", "label", "split"]].to_numpy().tolist()
    pairs = sorted(pairs, key=lambda pair: (cells[pair.first][1] == cells[pair.second][1], pair.score))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_file(folder / ".gitignore", "# Patients' images and file names.\n*\n")
    for stale in folder.glob("sheet-*.png"):
        stale.unlink()

    listed = [[*cells[pair.first], *cells[pair.second], f"{pair.score:.3f}"] for pair in pairs]
    titles = ["a", "a_label", "a_split", "b", "b_label", "b_split", "score"]
    write_file(folder / "pairs.csv", csv_text(pd.DataFrame(listed, columns=titles)))

    def shown(row: int) -> tuple[images.Image.Image, str]:
        id, label, split = cells[row]
        image = images.preview(Sample(root, id).read(), _SHOWN_SIDE).image
        image.thumbnail((2 * _SHOWN_SIDE, 2 * _SHOWN_SIDE))
        return image, f"{id}\n{', '.join(filter(None, (label, split)))}"

    def sheet(start: int) -> None:
        some = pairs[start : start + PAIRS_A_SHEET]
        title = f"Pairs {start + 1} to {start + len(some)} of {len(pairs):,}"
        content = copies.contact_sheet([(shown(pair.first), shown(pair.second)) for pair in some], title)
        write_file(folder / f"sheet-{start // PAIRS_A_SHEET + 1}.png", content)

    list(in_threads(sheet, range(0, min(len(pairs), MOST_SHEETS * PAIRS_A_SHEET), PAIRS_A_SHEET)))
    return folder / "sheet-1.png"
