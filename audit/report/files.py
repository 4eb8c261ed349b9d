"""Writes all that `audit decide` derives from a results folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from audit.analyses.drawing import FORMATS, candidate_colours, save
from audit.atomic import write_file
from audit.data.writing import csv_text
from audit.decision.results import Results
from audit.report import analyses, latex, markdown, page
from audit.report.blocks import Block, Picture, titled
from audit.store.splits import read_splits
from audit.store.written import record_written, remove_written

MARKDOWN, PAGE = "report.md", "report.html"


def write_report(results: Results) -> None:
    """The tables come first, and no older page or figure outlasts a failure to draw."""
    folder, protocol = results.folder, results.lock.protocol
    for name, table in csv_tables(results).items():
        write_file(folder / name, csv_text(table))
    for path in (folder / MARKDOWN, folder / PAGE, folder / "private" / PAGE):
        path.unlink(missing_ok=True)
    remove_written(folder)
    found = analyses.open_analyses(folder, results.lock, repair=True)
    public, private = analyses.draw(folder, found, candidate_colours(protocol))
    sections = list(analyses.sections(results, found, public))
    write_file(folder / MARKDOWN, markdown.render(results, sections))
    compositions = read_splits(folder, protocol)
    tables = {
        folder / "tables" / f"{stem}.tex": text for stem, text in latex.files(results, compositions).items()
    }
    for path, text in tables.items():
        write_file(path, text)
    blocks = [_drawn(folder / "figures", block) for block in page.blocks(results, compositions, sections)]
    secret = [block for name, own in private.items() for block in titled(name.capitalize(), own)]
    record_written(folder, [*tables, *_files(folder, blocks), *_files(folder / "private", secret)])
    write_file(folder / PAGE, page.render(results, blocks, folder / "figures"))
    if secret:
        write_file(
            folder / "private" / PAGE, page.render(results, secret, folder / "private" / "figures", True)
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


def _drawn(figures: Path, block: Block) -> Block:
    if not (isinstance(block, Picture) and block.draw):
        return block
    widths = save(figures, block.name, (("", draw()) for draw in [block.draw]), FORMATS)
    return block._replace(width=widths[block.name])


def _files(folder: Path, blocks: Sequence[Block]) -> Iterator[Path]:
    names = (f"{block.name}.{kind}" for block in blocks if isinstance(block, Picture) for kind in FORMATS)
    return (path for name in names if (path := folder / "figures" / name).exists())
