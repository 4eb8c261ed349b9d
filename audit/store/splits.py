"""splits.json: what the report says of the manifests, which `audit decide` does not read."""

from pathlib import Path

from audit.atomic import write_file
from audit.errors import InputError
from audit.protocol.resolved import Protocol, Strict
from audit.store.formats import dump_document, load_document

SPLITS_FORMAT = 1
_NAME = "splits.json"


class Composition(Strict):
    """Counts alone: no id, and no value of a patient."""

    manifest: str
    rows: dict[str, list[int]]
    """By split, the rows of each class. With folds, of the first."""
    groups: int
    grouped_rows: int
    """Those that share their group with another."""
    copy_sets: int
    copies: int
    """The rows of those sets."""
    conflicting_sets: int
    """Sets of copies with more than one label."""
    searched: bool
    """Whether `audit split` looked for near-copies."""
    shortcuts: list[str]

    @property
    def kind_of_copies(self) -> str:
        return "copies or near-copies" if self.searched else "copies"


class _Document(Strict):
    format: int
    datasets: dict[str, Composition]


def write_splits(folder: Path, datasets: dict[str, Composition]) -> None:
    write_file(folder / _NAME, dump_document(_Document(format=SPLITS_FORMAT, datasets=datasets).model_dump()))


def read_splits(folder: Path, protocol: Protocol) -> dict[str, Composition]:
    """Of the locked manifests. A folder that no `audit run` has finished in has none."""
    if not (path := folder / _NAME).exists():
        return {}
    try:
        stored = _Document.model_validate(load_document(path, SPLITS_FORMAT)).datasets
        found = {
            name: stored[name]
            for name, dataset in protocol.datasets.items()
            if name in stored and stored[name].manifest == dataset.manifest
        }
        for name, own in found.items():
            dataset = protocol.datasets[name]
            shapes = {split: (len(counts), sum(counts)) for split, counts in own.rows.items()}
            locked = {split: (len(dataset.classes), rows) for split, rows in dataset.rows.items()}
            if shapes != {split: locked[split] for split in locked if split not in dataset.outsiders}:
                raise ValueError("its counts are not the lock's")
    except ValueError:
        raise InputError(f"{path}: damaged. Delete it, or repeat `audit run`.") from None
    return found
