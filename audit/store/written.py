"""written.json: the figures and LaTeX tables that are ours to delete. Users keep their own beside them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from audit.atomic import write_file
from audit.store.formats import dump_document, load_document

WRITTEN_FORMAT = 1
_NAME = "written.json"
_OURS = re.compile(r"(private/)?(figures|tables)/[^/\\]+\.(png|pdf|tex)")


def remove_written(folder: Path) -> None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):  # without the list, they are left
        for name in filter(_OURS.fullmatch, load_document(folder / _NAME, WRITTEN_FORMAT)["files"]):
            (folder / name).unlink(missing_ok=True)


def record_written(folder: Path, paths: Iterable[Path]) -> None:
    names = sorted(path.relative_to(folder).as_posix() for path in paths)
    write_file(folder / _NAME, dump_document({"format": WRITTEN_FORMAT, "files": names}))
