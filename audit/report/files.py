"""Writes all that `audit decide` derives from a results folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from audit.analyses.drawing import FORMATS, candidate_colours, save
from audit.atomic import write_file
from audit.data.writing import csv_text
from audit.decision.design import holdouts
from audit.decision.results import Results
from audit.report import analyses, latex, markdown, page
from audit.report.blocks import Block, Picture
from audit.report.charts import style
from audit.report.display import file_stem
from audit.store.splits import read_splits

MARKDOWN, PAGE = "report.md", "report.html"


def write_report(results: Results) -> None:
    """The tables come first, and no older page or figure outlasts a failure to draw."""
    folder, protocol = results.folder, results.lock.protocol
    for name, table in csv_tables(results).items():
        write_file(folder / name, csv_text(table))
    for path in _presentations(results):
        path.unlink(missing_ok=True)
    found = analyses.open_analyses(folder, results.lock, repair=True)
    analyses.write_figures(folder, found, candidate_colours(protocol))
    sections = list(analyses.sections(folder, found))
    write_file(folder / MARKDOWN, markdown.render(results, sections))
    compositions = read_splits(folder, protocol)
    for stem, text in latex.files(results, compositions).items():
        write_file(folder / "tables" / f"{stem}.tex", text)
    _write_page(results, list(page.blocks(results, compositions, sections)))
    if private := list(analyses.private_sections(folder, found)):
        write_file(
            folder / "private" / PAGE, page.render(results, private, folder / "private" / "figures", True)
        )


def csv_tables(results: Results) -> dict[str, pd.DataFrame]:
    return {
        "metrics.csv": results.metrics,
        "per_class.csv": results.per_class,
        "decisions.csv": results.decisions,
        "verdicts.csv": results.verdicts,
        "bootstrap.csv": results.bootstrap,
        "margin_sensitivity.csv": results.margin_sensitivity,
        "amendments.csv": results.amendments,
    }


def _write_page(results: Results, blocks: Sequence[Block]) -> None:
    figures = results.folder / "figures"
    for block in blocks:
        if isinstance(block, Picture) and block.draw:
            save(figures, block.name, (("", draw()) for draw in [block.draw]), FORMATS)
    write_file(results.folder / PAGE, page.render(results, blocks, figures))


def _presentations(results: Results) -> Iterator[Path]:
    """Every page, figure and LaTeX table that the protocol, at any of its stages, could have given."""
    folder, subjects = results.folder, {tuple[str, ...]()}
    for protocol in (results.lock.protocol, *(each.protocol for each in results.lock.amendments)):
        for holdout in holdouts(protocol):
            pages = map(str, range(2, len(protocol.candidates) + 1))
            parts = [*protocol.datasets[holdout.dataset].probes, *pages]
            subjects |= {(holdout.name,), *((holdout.name, part) for part in parts)}
    yield from (folder / PAGE, folder / "private" / PAGE)
    for names in subjects:
        yield from (folder / "tables" / f"{file_stem(kind, *names)}.tex" for kind in latex.KINDS)
        yield from (
            folder / "figures" / f"{file_stem(kind, *names)}.{end}" for kind in style.KINDS for end in FORMATS
        )
