"""Whether the tables and reports in a results folder are those that its trials give."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from audit.data.writing import csv_text
from audit.decision.results import Results
from audit.report import latex, page
from audit.report.analyses import open_analyses, sections
from audit.report.blocks import Block
from audit.report.display import printable
from audit.report.files import MARKDOWN, PAGE, csv_tables
from audit.report.markdown import render
from audit.store.splits import read_splits

_FIRST_RELEASE = {"metrics.csv": 6, "per_class.csv": 17, "decisions.csv": 16, "verdicts.csv": 4}
"""Its tables, and how many of today's columns each had."""
_UNCOMPARED = re.compile(r"$|!\[|<figure>")
_ROUNDED = re.compile(r"(-?\d+\.\d{4,})")


def drift(results: Results) -> list[str]:
    """One line for each file that is missing or differs from its regenerated form by more than rounding."""
    analyses = open_analyses(results.folder, results.lock, repair=False)
    found, tables, first = list(analyses.faults.values()), csv_tables(results), _is_of_first_release(results)
    if first:
        tables = {
            name: _as_first_released(name, table)
            for name, table in tables.items()
            if name in _FIRST_RELEASE or (results.folder / name).exists()
        }
    parts = list(sections(results, analyses, {}))
    texts = {MARKDOWN: render(results, parts), **_presentations(results, parts)}
    for name in [*tables, *texts]:
        path = results.folder / name
        if not path.is_file():
            found.append(f"{path}: missing")
            continue
        try:
            if name in tables:
                difference = _table_difference(_read(path), tables[name])
            elif first and name == MARKDOWN:
                difference = _foreign_row(_read(path).splitlines(), texts[name].splitlines())
            else:
                difference = _text_difference(_read(path), texts[name])
        except csv.Error as error:
            difference = f"not a CSV file ({error})"
        if difference:
            found.append(f"{path}: {printable(difference)}")
    return found


def _presentations(results: Results, analyses: Sequence[Block]) -> dict[str, str]:
    """The page and the LaTeX tables, as far as they are there. They need not be committed."""
    compositions = read_splits(results.folder, results.lock.protocol)
    texts = {f"tables/{stem}.tex": text for stem, text in latex.files(results, compositions).items()}
    if (results.folder / PAGE).exists():
        texts[PAGE] = page.render(results, list(page.blocks(results, compositions, analyses)), None)
    return {name: text for name, text in texts.items() if (results.folder / name).exists()}


def _text_difference(stored: str, fresh: str) -> str:
    """Apart from empty lines and figures."""
    old, new = (
        {number: line for number, line in enumerate(text.splitlines(), 1) if not _UNCOMPARED.match(line)}
        for text in (stored, fresh)
    )
    return _difference(
        "line", list(old.values()), list(new.values()), _same_line, [*old, stored.count("\n") + 1]
    )


def _is_of_first_release(results: Results) -> bool:
    """Whether the tables are those of the release that wrote locks of format 1."""
    path = results.folder / "decisions.csv"
    if results.lock.format > 1 or results.lock.amendments or not path.is_file():
        return False
    return _read(path).partition("\n")[0] == ",".join(
        _as_first_released(path.name, results.decisions).columns
    )


def _as_first_released(name: str, table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[:, : _FIRST_RELEASE.get(name)]


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _table_difference(stored: str, table: pd.DataFrame) -> str:
    fresh = csv_text(table).replace("\r\n", "\n")
    is_float = [pd.api.types.is_float_dtype(dtype) for dtype in table.dtypes]

    def same(old: list[str], new: list[str]) -> bool:
        return len(old) == len(new) and all(
            a == b or (number and _same_number(a, b)) for a, b, number in zip(old, new, is_float, strict=True)
        )

    old, new = (list(csv.reader(io.StringIO(text, newline=""))) for text in (stored, fresh))
    return _difference("row", old, new, same)


def _difference(
    unit: str,
    stored: Sequence[Any],
    fresh: Sequence[Any],
    same: Callable[[Any, Any], bool],
    numbers: Sequence[int] = (),
) -> str:
    """The first of the rows or lines that differ, and how many more do. Empty if none does."""
    differing = [
        (number, old, new)
        for number, (old, new) in enumerate(zip_longest(stored, fresh), start=1)
        if old is None or new is None or not same(old, new)
    ]
    if not differing:
        return ""
    number, old, new = differing[0]
    number = numbers[number - 1] if numbers else number
    more = f" (and {len(differing) - 1} more)" if len(differing) > 1 else ""
    return f"{unit} {number} is {_quoted(old)}, but the trials give {_quoted(new)}{more}"


def _foreign_row(stored: Sequence[str], fresh: Sequence[str]) -> str:
    """The first row of the stored report's tables that the fresh one lacks, or has in another order."""
    remaining = iter(fresh)
    for number, line in enumerate(stored, start=1):
        if line.startswith("|") and not any(_same_line(line, each) for each in remaining):
            return f"line {number} is {_quoted(line)}, which the trials do not give"
    return "" if stored else "empty"


def _quoted(line: str | list[str] | None) -> str:
    if line is None:
        return "absent"
    return f"'{(line if isinstance(line, str) else ','.join(line))[:300]}'"


def _same_number(stored: str, fresh: str) -> bool:
    if stored.lstrip("-").isdigit() and fresh.lstrip("-").isdigit():  # counts are never rounded
        return stored == fresh
    try:
        return math.isclose(float(stored), float(fresh), rel_tol=1e-8, abs_tol=1e-9)
    except ValueError:
        return False


def _same_line(stored: str, fresh: str) -> bool:
    """Whether the words agree, and each rounded number to one unit in its last place."""
    old, new = _ROUNDED.split(stored), _ROUNDED.split(fresh)
    return old[::2] == new[::2] and all(
        abs(float(a) - float(b)) < 1.5 * 10 ** -len(b.partition(".")[2])
        for a, b in zip(old[1::2], new[1::2], strict=True)
    )
