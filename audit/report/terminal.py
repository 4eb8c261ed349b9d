"""The verdicts, for a terminal or a log."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from audit.decision.results import Results
from audit.report import display

_COLOURS = {"PASS": "green", "INCONCLUSIVE": "yellow", "INFERIOR": "red", "FAIL": "red", "VETO": "red"}
_GAP = 2
_NARROWEST_NAME = 12


def show(results: Results, console: Console) -> None:
    """Print each dataset's models, labels and reasons, then the notes."""
    for dataset in results.lock.protocol.datasets:
        console.print(Text(f"\nDataset {dataset}\n", "bold"))
        _show_models(results, dataset, console)
        if verdicts := display.shown_verdicts(results, dataset):
            console.print(Text(f"\n{display.scope(results, dataset)}\n"))
            _show_labels(results, dataset, console)
            _show_list("Verdicts", (f"{name}: {word}. {reason}" for name, word, reason in verdicts), console)
    _show_list("Notes", [*results.notes, *display.READING], console)


def _show_models(results: Results, dataset: str, console: Console) -> None:
    means = display.means(results, dataset, ["macro_f1", "params", "macs"], "+/-")
    rows = [
        # A mark of incomplete seeds goes under its number, which keeps the columns narrow.
        [Text(display.role(results, name)), *(Text(cell.replace(" (", "\n(")) for cell in cells)]
        for name, cells in means.items()
    ]
    _show_table(["Model", "macro_f1 +/- SD", "params", "macs"], rows, console)


def _show_labels(results: Results, dataset: str, console: Console) -> None:
    rows = []
    for candidate, verdict, _ in display.shown_verdicts(results, dataset):
        rows.append(
            [Text(candidate, "bold"), Text(), Text(), Text(), Text(verdict, f"bold {_COLOURS[verdict]}")]
        )
        for row in display.shown_decisions(results, dataset, candidate):
            interval = row.interval.replace(" ", "\n") if len(row.interval) > 22 else row.interval
            cells = (f"  {display.printable(row.endpoint)}", row.mean, interval, row.margin)
            rows.append([*map(Text, cells), Text(row.label, _COLOURS.get(row.label, ""))])
        rows.append([Text()] * 5)
    headings = ["Candidate, endpoint", "Mean", display.interval_heading(results), "Margin", "Label"]
    _show_table(headings, rows[:-1], console)


def _show_table(headings: Sequence[str], rows: Sequence[Sequence[Text]], console: Console) -> None:
    """Only the names in the first column give way to a narrow console, and they fold rather than shorten."""
    widths = [
        max(cell_len(line) for cell in column for line in str(cell).split("\n"))
        for column in zip(headings, *rows, strict=True)
    ]
    others = sum(widths[1:]) + _GAP * len(widths[1:])
    widths[0] = min(widths[0], max(console.width - others, _NARROWEST_NAME))
    table = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, _GAP - 1),
        pad_edge=False,
        width=widths[0] + others,
    )
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    console.print(table, crop=False)


def _show_list(title: str, items: Iterable[str], console: Console) -> None:
    console.print(Text(f"\n{title}", "bold"))
    for item in items:
        for index, line in enumerate(Text(display.printable(item)).wrap(console, max(console.width - 2, 1))):
            console.print(Text(f"{'  ' if index else '- '}{line.plain.rstrip()}"))
