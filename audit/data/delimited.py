"""CSV and TSV files as a grid of text.

Arrow splits the lines that need no parser, and `csv` the rest. The table readers of Arrow and pandas are no
quicker, lose count of lines, and let an unclosed quotation mark swallow the rows after it.
"""

import csv
import re
from collections.abc import Iterator, Set
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from audit.data import grid
from audit.data.headers import SAMPLE_ROWS, Header, extent, find_header
from audit.errors import InputError

# Ties go to the earlier one: commas are common in a file of semicolons, but not the reverse.
_SEPARATORS = "\t;|,"
_SAMPLE_CELLS = 200_000


def read_text(path: Path, errors: str = "strict") -> str:
    """The file's text, with every line ending in a line feed."""
    grid.require_small_file(path)
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def read_delimited(path: Path, expected: Set[str]) -> grid.Grid:
    lines = _read_lines(path)
    separator, header = _find_layout(path, lines, expected)
    lines = lines[header.line - 1 :]
    grid.require_few_cells(path, pc.sum(pc.count_substring(lines, separator)).as_py() + len(lines))
    rows = _split(path, lines, separator, header)
    del lines
    cells, offsets = grid.stripped(rows.flatten()), rows.offsets.to_numpy()
    del rows

    filled = grid.is_filled(cells)
    kept = np.flatnonzero(np.logical_or.reduceat(filled, offsets[:-1]))[1:]
    if not len(kept):
        raise grid.no_data(path)
    names = cells[: offsets[1]].to_pylist()
    grid.require_few_cells(path, len(kept) * len(names))
    starts, lengths, numbers = offsets[kept], np.diff(offsets)[kept], kept + header.line
    if (row := _misfit(names, starts, lengths, filled)) is not None:
        fix = f"Put quotation marks round a value that holds {separator!r}, and give every column a name."
        if lengths[row] < extent(names):
            fix = f"Give each empty cell its {separator!r}, or delete the line if it is not data."
        count = f"{lengths[row]} cell{'s' * int(lengths[row] > 1)}"
        raise InputError(f"{path}:{numbers[row]}: {count} under a header of {extent(names)}. {fix}")

    shortest = lengths.min()
    columns = [
        cells.take(starts + place)
        if place < shortest
        else cells.take(pa.array(starts + place, mask=lengths <= place)).fill_null("")
        for place in range(len(names))
    ]
    return grid.Grid(names, numbers, columns, separator)


def _read_lines(path: Path) -> pa.Array:
    text = read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: a NUL character, which is not text. Save the table as 'CSV UTF-8'.")
    return pc.split_pattern(pa.array([text], grid.TEXT), "\n").flatten()


def _find_layout(path: Path, lines: pa.Array, expected: Set[str]) -> tuple[str, Header]:
    stated = re.fullmatch(r'"?sep=(\t|[^\w\s"])"?[,;\t ]*', lines[0].as_py(), re.IGNORECASE)
    samples = {mark: _sample(lines, mark, bool(stated)) for mark in (stated[1] if stated else _SEPARATORS)}
    if not all(samples.values()):
        raise grid.no_data(path)
    dividing = [
        mark for mark, rows in samples.items() if 2 * sum(len(row) > 1 for row in rows.values()) >= len(rows)
    ]
    headers = {mark: find_header(samples[mark], expected) for mark in dividing or list(samples)[-1:]}

    def merit(mark: str) -> tuple[int, bool, float]:
        header = headers[mark]
        named = extent(header.cells)
        even = [extent(row) <= named <= len(row) for line, row in samples[mark].items() if line > header.line]
        return header.known, named > 1, sum(even) / max(len(even), 1)

    best = max(headers, key=merit)
    return best, headers[best]


def _sample(lines: pa.Array, separator: str, skip: int) -> dict[int, list[str]]:
    """The first filled rows by line. Lenient, since a title obeys no rules."""
    texts = (f"{line.as_py()}\n" for line in lines[int(skip) :])
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    rows: dict[int, list[str]] = {}
    line, size = skip + 1, 0
    try:
        for row in reader:
            if any(cells := [cell.strip(grid.SPACES) for cell in row]):
                rows[line] = cells
                size += len(cells)
            if len(rows) == SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(rows) > 10):
                break
            line = skip + reader.line_num + 1
    except csv.Error:  # A huge cell: a wide line under the wrong separator, or a fault that `_split` names.
        rows[line] = ["?"]
    return rows


def _split(path: Path, lines: pa.Array, separator: str, header: Header) -> pa.ListArray:
    """The cells of each line. A row of several lines stands at its first, and the others are empty."""
    if not pc.any(quoted := pc.match_substring(lines, '"')).as_py():
        return pc.split_pattern(lines, separator)
    mark = f"\\x{{{ord(separator):x}}}"
    cell = f'(?: *"[^"{mark}]*" *|[^"{mark}]*)'
    hard = grid.mask(quoted) & ~grid.mask(pc.match_substring_regex(lines, f"^{cell}(?:{mark}{cell})*$"))
    # NUL stands in for the separator, because no cell holds one.
    rows = pc.replace_substring(pc.replace_substring(lines, '"', ""), separator, "\0")
    if hard.any():
        parsed = _parse(path, lines.to_pylist(), np.flatnonzero(hard).tolist(), separator, header)
        hard[list(parsed)] = True
        rows = pc.replace_with_mask(rows, hard, pa.array(parsed.values(), grid.TEXT))
    return pc.split_pattern(rows, "\0")


def _parse(path: Path, lines: list[str], starts: list[int], separator: str, header: Header) -> dict[int, str]:
    padding = re.compile(f'(?<!")" +(?={re.escape(separator)}|$)')
    width, at = len(header.cells), 0

    def feed() -> Iterator[str]:
        nonlocal at
        while at < len(lines):
            line, at = lines[at], at + 1
            yield (padding.sub('"', line) if '" ' in line else line) + "\n"

    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
    parsed = {}
    for start in starts:
        if start < at:
            continue
        at = start
        try:
            parsed[start] = "\0".join(next(reader))
        except csv.Error as error:
            raise InputError(
                f"{path}:{header.line + start}: {error}. Check the quotation marks in this row."
            ) from None
        if at > start + 1:
            # Two stray marks, such as ditto marks, pair up into valid CSV.
            if width > 2 and all(line.count(separator) == width - 1 for line in lines[start:at] if line):
                raise InputError(
                    f"{path}:{header.line + start}: a quotation mark joins the rows up to line "
                    f"{header.line + at - 1} into one. Remove the mark, or the line break in this cell."
                )
            parsed.update(dict.fromkeys(range(start + 1, at), ""))
    return parsed


def _misfit(
    names: list[str], starts: NDArray[np.int32], lengths: NDArray[np.int32], filled: NDArray[np.bool_]
) -> int | None:
    """The first row whose cells may have slipped into other columns."""
    named, usual = extent(names), int(np.bincount(lengths).argmax())
    # If rows may end in an empty cell, one separator too many pushes nothing but that cell over the edge.
    open_ended = not filled[starts[lengths == max(usual, named)] + named - 1].all()
    for row in np.flatnonzero(lengths > max(named, min(usual, len(names)))).tolist():
        slipped = open_ended and lengths[row] > max(usual, len(names)) and filled[starts[row] + named - 1]
        if slipped or filled[starts[row] + named : starts[row] + lengths[row]].any():
            return row
    # Some programs leave off the empty cells at the end of rows. A rare short row has lost a cell.
    short = np.flatnonzero(lengths < named)
    return int(short[0]) if 0 < 5 * len(short) <= len(lengths) else None
