"""The analyses of a results folder: their figures, and their part of the reports."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from audit.analyses.drawing import FORMATS, Colours, save
from audit.analyses.records import fault, read_analysis, stored_records, trials_digest, write_analysis
from audit.analyses.stored import Computed, Stored, read_trials
from audit.decision.results import Results
from audit.protocol.analyses import ANALYSES, analysis
from audit.report.blocks import Block, Heading, Picture, Table, Text
from audit.report.display import incomplete
from audit.store.lock import Lock

Pictures = dict[str, list[Picture]]
"""By analysis."""


class Analyses(NamedTuple):
    computed: dict[str, Computed]
    faults: dict[str, str]
    """A line for each table that is missing, edited or out of date."""


def open_analyses(folder: Path, lock: Lock, repair: bool) -> Analyses:
    """With `repair`, what needs only the stored predictions is computed again if it has a fault."""
    records, found = stored_records(folder), Analyses({}, {})
    trials = trials_digest(folder, lock) if records else ""
    for name, record in records.items():
        if problem := fault(folder, name, record, trials):
            if not repair or ANALYSES[name] != "predictions":
                found.faults[name] = f"{problem}. Repeat `audit run`."
                continue
            module, stored = analysis(name), Stored(folder, lock, record.positives, read_trials(folder, lock))
            facts = record.model_dump(include={"settings", "positives", "data"}) | {"trials": trials}
            record = write_analysis(
                folder, name, module.compute(stored, module.Settings(**record.settings)), facts
            )
        found.computed[name] = read_analysis(folder, name, record)
    return found


def draw(folder: Path, analyses: Analyses, colours: Colours) -> tuple[Pictures, Pictures]:
    """Saves and returns the public figures, and the private ones."""
    found: tuple[Pictures, Pictures] = {}, {}
    for name, (public, private) in analyses.computed.items():
        module = analysis(name)
        if len(public):
            found[0][name] = _pictures(save(folder / "figures", name, module.draw(public, colours), FORMATS))
        if private is not None:
            found[1][name] = _pictures(
                save(folder / "private" / "figures", name, module.draw_private(private))
            )
    return found


def sections(results: Results, analyses: Analyses, pictures: Pictures) -> Iterator[Block]:
    if analyses.computed or analyses.faults:
        yield Heading(2, "Analyses")
        yield Text("None of these changes a label. Each has its whole table in `analyses/`.", code=True)
    if analyses.computed and (lacking := incomplete(results)):
        yield Text(f"They use only the usable trials of {', '.join(lacking)}, or leave them out.")
    if analyses.faults:
        names = ", ".join(analyses.faults)
        yield Text(f"Out of date, and left out until `audit run` is repeated: {names}.", code=True)
    for name, computed in analyses.computed.items():
        yield Heading(3, name.capitalize())
        if computed.table.empty:
            yield Text("It found nothing that it applies to.")
            continue
        text, shown = analysis(name).summary(computed.table)
        yield from (Text(text), Table([str(title) for title in shown], shown.astype(str).to_numpy().tolist()))
        yield from pictures.get(name, [])


def _pictures(widths: Mapping[str, float]) -> list[Picture]:
    return [Picture(stem, width=widths[stem]) for stem in sorted(widths)]
