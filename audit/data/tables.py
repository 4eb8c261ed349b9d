"""The one reader of delimited text. Every cell stays text: `007` is not 7, and `NA` is not missing."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from audit.errors import InputError, suggestion

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    cells: pd.DataFrame
    """Stripped text. Columns are positions in `header`, and the index is the line in the file."""

    def present(self, names: Iterable[str]) -> list[str]:
        """The headers, as the file spells them, that are among `names`."""
        wanted = {_plain(name) for name in names}
        return [name for name in self.header if _plain(name) in wanted]

    def column(self, name: str) -> "pd.Series[str]":
        places = [place for place, title in enumerate(self.header) if _plain(title) == _plain(name)]
        if not places:
            raise InputError(
                f"{self.path}: no column '{name}'. {suggestion(name, filter(None, self.header))}"
            )
        if len(places) > 1:
            raise InputError(f"{self.path}: {len(places)} columns are named '{name}'. Rename all but one.")
        return self.cells[places[0]]

    def filled(self, name: str) -> "pd.Series[str]":
        """A column that may have no empty cell."""
        cells = self.column(name)
        if empty := [str(line) for line in cells.index[cells == ""]]:
            raise InputError(
                f"{self.path}:{empty[0]}: '{name}' is empty (line {examples(empty)}). "
                "Fill it in or delete the row."
            )
        return cells


def examples(items: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + more


def read_text(path: Path) -> str:
    """The file's text, with every line ending in a line feed."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def read_table(path: Path, expected: Iterable[str]) -> Table:
    """Read a table. The header is the early row that holds the most of the `expected` column names."""
    text = read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: a NUL character, which is not text. Save the table as 'CSV UTF-8'.")
    lines = io.StringIO(text).readlines()
    start, separator = _find_header(lines, {_plain(name) for name in expected})
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    line = start + 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[line] = cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}. Check the quotation marks in this row.") from None
    if len(rows) < 2:
        raise InputError(f"{path}: no data. A table needs a header and at least one row under it.")
    header = rows.pop(min(rows))
    width = len(header)
    for line, cells in rows.items():
        if len(cells) != width:
            if any(cells[width:]):
                raise InputError(
                    f"{path}:{line}: {len(cells)} cells under a header of {width}. "
                    f"Put quotation marks round a value that holds {separator!r}."
                )
            rows[line] = (cells + [""] * width)[:width]
    return Table(path, header, pd.DataFrame(list(rows.values()), index=list(rows), dtype=object))


def _plain(name: str) -> str:
    return re.sub(r"[\s_\-]+", "", name).casefold()


def _find_header(lines: list[str], expected: set[str]) -> tuple[int, str]:
    """The header's line index and the separator. Ties go to the wider row, then to the earlier one."""
    best, found = (0, 0), (0, ",")
    written = ((index, line) for index, line in enumerate(lines) if line.strip())
    for index, line in islice(written, _HEADER_WITHIN):
        for separator in _SEPARATORS:
            names = [_plain(cell.strip().strip('"')) for cell in line.split(separator)]
            known = len(expected.intersection(names))
            score = (known, sum(map(bool, names)))
            # A data row may be wider than its header, so width alone only beats a one-cell title.
            if score > best and (known > best[0] or best[1] < 2):
                best, found = score, (index, separator)
    return found
