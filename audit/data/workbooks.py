"""The sheet of an xlsx workbook that holds the table, as a grid of text."""

import re
import zipfile
import zlib
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from audit.data import grid
from audit.data.headers import SAMPLE_ROWS, Header, find_header, plain_name
from audit.data.spelling import spell, spell_floats
from audit.errors import InputError

MAX_UNPACKED_BYTES = 2 * 1024**3

_FILLED_COLUMN = re.compile(rb'<c r="([A-Z]+)[^>]*[^/]>')
_REFERENCE = re.compile(rb'<c r="[A-Z]+(\d+)"')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(frozen=True, eq=False)
class _Sheet:
    name: str
    header: Header
    rows: list[list[Any]]
    """From the sheet's first row and first column."""

    @property
    def names(self) -> set[str]:
        return {plain_name(name) for name in self.header.cells if name}


def read_workbook(path: Path, expected: Set[str]) -> grid.Grid:
    grid.require_small_file(path)
    try:
        formulas = _inspect(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [
            _read_sheet(book.get_sheet_by_name(about.name, load_merged_cells=True), expected)
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
        ]
    # RuntimeError is zipfile's for an encrypted part, and OverflowError is for a duration beyond Python's.
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError):
        raise InputError(
            f"{path}: not a readable xlsx workbook. Save it again as xlsx or CSV, without a password."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    sheet = _choose(path, [sheet for sheet in sheets if sheet])
    line, rows = sheet.header.line, sheet.rows
    for letters, row in formulas:
        if line < row <= len(rows) and rows[row - 1][_column_number(letters) - 1 :][:1] == [""]:
            raise InputError(
                f"{path}:{row}: the formula in {letters.decode()}{row} was never calculated. "
                "Open the workbook in a spreadsheet program and save it."
            )
    columns = [_text(cells) for cells in zip(*rows[line:], strict=True)]
    return grid.Grid(sheet.header.cells, np.arange(line + 1, len(rows) + 1), columns)


def _inspect(path: Path) -> list[tuple[bytes, int]]:
    """Enforce the limits before calamine allocates each sheet in full, and find formulas with no result."""
    formulas = []
    with zipfile.ZipFile(path) as archive:
        if (size := sum(part.file_size for part in archive.infolist())) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path}: unpacks to {size:,} bytes, above the limit of {MAX_UNPACKED_BYTES:,}. "
                "Save the table as CSV or Parquet."
            )
        cells = 0
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                # Programs that use Microsoft's Open XML SDK put a prefix on every tag.
                xml = archive.read(name).replace(b"<x:", b"<").replace(b"</x:", b"</")
                if last := _REFERENCE.match(xml, xml.rfind(b'<c r="', 0, xml.rfind(b"</c>"))):
                    width = max(map(_column_number, set(_FILLED_COLUMN.findall(xml))), default=0)
                    cells += int(last[1]) * width
                if b"</f>" in xml:
                    formulas += [(letters, int(row)) for letters, row in _UNCALCULATED.findall(xml)]
        grid.require_few_cells(path, cells)
    return formulas


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _read_sheet(sheet: CalamineSheet, expected: Set[str]) -> _Sheet | None:
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A patient's id that is merged down over their rows belongs to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    texts = ((line, _text(row).to_pylist()) for line, row in enumerate(rows, 1) if row.count("") < len(row))
    sample = dict(islice(((line, cells) for line, cells in texts if any(cells)), SAMPLE_ROWS))
    return _Sheet(sheet.name, find_header(sample, expected), rows) if len(sample) > 1 else None


def _choose(path: Path, sheets: list[_Sheet]) -> _Sheet:
    if not sheets:
        raise grid.no_data(path)
    best = max(sheets, key=lambda sheet: (sheet.header.known, len(sheet.names)))
    # Notes have one column, and a codebook shares a name or so with the table that it explains.
    rivals = [
        sheet.name
        for sheet in sheets
        if sheet is best
        or (sheet.header.known >= min(best.header.known, 2) and len(sheet.names) >= min(len(best.names), 2))
        or 2 * len(sheet.names & best.names) > max(len(sheet.names), 2)
    ]
    if len(rivals) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, rivals))} could each be the table. "
            "Hide or delete all but one, or save it as a file of its own."
        )
    return best


def _text(cells: Sequence[Any]) -> pa.Array:
    floats = np.array([type(cell) is float for cell in cells], bool)
    words = [
        "" if type(cell) is float else cell.value if isinstance(cell, CellError) else spell(cell)
        for cell in cells
    ]
    numbers = spell_floats(pa.array([cell for cell in cells if type(cell) is float], pa.float64()))
    return grid.stripped(pc.replace_with_mask(pa.array(words, grid.TEXT), floats, numbers))
