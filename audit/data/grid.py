"""What the reader of each table format returns, and the limits that all of them keep."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from audit.errors import InputError

MAX_BYTES = 2 * 1024**3
MAX_CELLS = 200_000_000

TEXT = pa.large_string()
# Every kind of space, and the characters without width that pasting leaves behind.
SPACES = " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u2060\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x2010))
)


@dataclass(frozen=True, eq=False)
class Grid:
    header: list[str]
    lines: NDArray[np.int64]
    """Where each row is in the file, from 1."""
    columns: list[pa.Array]
    """Stripped text without nulls, one array for each name in `header`."""
    separator: str = ""
    """Empty for the formats that store numbers as numbers."""


def require_small_file(path: Path) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise InputError(f"{path}: a folder or a pipe. Give the path of a file.")
    if size > MAX_BYTES:
        raise InputError(
            f"{path}: {size:,} bytes, above the limit of {MAX_BYTES:,}. Keep fewer rows or columns."
        )


def require_few_cells(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"{path}: {count:,} cells, above the limit of {MAX_CELLS:,}. "
            "Keep fewer rows or columns, and delete any stray cell far from the table."
        )


def no_data(path: Path) -> InputError:
    return InputError(f"{path}: no data. A table needs a header and at least one row under it.")


def stripped(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, SPACES)


def mask(booleans: pa.Array) -> NDArray[np.bool_]:
    return booleans.to_numpy(zero_copy_only=False)


def is_filled(cells: pa.Array) -> NDArray[np.bool_]:
    return pc.binary_length(cells).to_numpy() > 0
