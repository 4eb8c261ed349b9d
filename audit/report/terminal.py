"""The verdicts, for a terminal or a log."""

from collections.abc import Iterable, Sequence
from itertools import chain

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from audit.decision.design import Holdout, holdouts
from audit.decision.results import Results
from audit.report import display, wording
from audit.stats.power import POWER

_COLOURS = {"PASS": "green", "INCONCLUSIVE": "yellow", "INFERIOR": "red", "FAIL": "red", "VETO": "red"}
_GAP = 2
_NARROWEST_NAME = 12


def show(results: Results, console: Console) -> None:
    """Print each test set's models, labels and reasons, then the amendments, conclusions and notes."""
    protocol = results.lock.protocol
    for holdout in holdouts(protocol):
        console.print(Text(f"\nDataset {display.printable(holdout.name)}\n", "bold"))
        _show_models(results, holdout, console)
        if verdicts := display.shown_verdicts(results, holdout.name):
            console.print(Text(f"\n{display.printable(wording.scope(protocol, holdout))}\n"))
            _show_labels(results, holdout.name, console)
            _show_needs(results, holdout.name, console)
            _show_list("Verdicts", (f"{name}: {word}. {reason}" for name, word, reason in verdicts), console)
    _show_list("Amendments", [*wording.amendments(results), *wording.dropped(results)], console)
    _show_list("Conclusions", chain(*results.conclusions), console)
    _show_list("Notes", [*results.notes, *wording.reading(protocol)], console)


def _show_models(results: Results, holdout: Holdout, console: Console) -> None:
    means = display.means(results, holdout, ["macro_f1", "params", "macs"], "+/-")
    rows = [
        # A mark of incomplete seeds goes under its number, which keeps the columns narrow.
        [Text(display.role(results, name)), *(Text(cell.replace(" (", "\n(")) for cell in cells)]
        for name, cells in means.items()
    ]
    _show_table(["Model", "macro_f1 +/- SD", "params", "macs"], rows, console)


def _show_labels(results: Results, dataset: str, console: Console) -> None:
    rows, fragile = [], False
    for candidate, verdict, _ in display.shown_verdicts(results, dataset):
        rows.append([Text(candidate, "bold"), *[Text()] * 4, Text(verdict, f"bold {_COLOURS[verdict]}")])
        for shown in display.shown_decisions(results, dataset, candidate):
            interval = shown.interval.replace(" ", "\n") if len(shown.interval) > 22 else shown.interval
            name = f"  {display.printable(shown.endpoint)}"
            cells = (name, str(shown.row.n), shown.mean, interval, shown.margin)
            label = Text(f"{'* ' if shown.fragile else ''}{shown.label}", _COLOURS.get(shown.label, ""))
            if shown.origin:
                label.append("\n" + shown.origin.replace(", ", ",\n"), "default")
            rows.append([*map(Text, cells), label])
            fragile |= shown.fragile
        rows.append([Text()] * 6)
    headings = ["Candidate, endpoint", "n", "Mean", display.interval_heading(results), "Margin", "Label"]
    if not results.lock.protocol.looks:
        headings, rows = [headings[0], *headings[2:]], [[row[0], *row[2:]] for row in rows]
    _show_table(headings, rows[:-1], console)
    if fragile:
        console.print(Text("\n* Does not survive resampling of the test rows."))


def _show_needs(results: Results, dataset: str, console: Console) -> None:
    table = results.decisions
    rows = [
        [Text(display.printable(f"{row.candidate}, {row.endpoint}")), *map(Text, wording.needs(row))]
        for row in table[(table["dataset"] == dataset) & (table["needs"] != "")].itertuples()
    ]
    if rows:
        console.print(Text(f"\nSeeds that a new audit would need for {POWER:.0%} power on the open rows:\n"))
        _show_table(["Candidate, endpoint", "At this difference", "If models are equal"], rows, console)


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
    for position, item in enumerate(items):
        if not position:
            console.print(Text(f"\n{title}", "bold"))
        for index, line in enumerate(Text(display.printable(item)).wrap(console, max(console.width - 2, 1))):
            console.print(Text(f"{'  ' if index else '- '}{line.plain.rstrip()}"))
