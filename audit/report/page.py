"""report.html and private/report.html: each one file, with no script and nothing to fetch."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import jinja2

from audit.analyses.drawing import candidate_colours
from audit.decision.design import holdouts
from audit.decision.results import Results
from audit.report import method, sections, summaries, wording
from audit.report.blocks import Block, Bullets, Heading, Picture, Table, Text, is_numeric, titled
from audit.report.charts import calibration, classes, cost, differences, doubt, training
from audit.report.charts.style import Subject
from audit.report.display import printable
from audit.report.paragraph import methods
from audit.store.splits import Composition


def blocks(
    results: Results, compositions: Mapping[str, Composition], analyses: Iterable[Block]
) -> Iterator[Block]:
    protocol = results.lock.protocol
    subjects = [Subject(results, holdout) for holdout in holdouts(protocol)]

    def each(*makers: Callable[[Subject], Iterable[Block]]) -> Iterator[Block]:
        return (block for subject in subjects for make in makers for block in make(subject))

    def table(make: Callable[..., Table], external: bool = True) -> Callable[[Subject], list[Block]]:
        def tabulate(subject: Subject) -> list[Block]:
            found, wanted = make(results, subject.holdout), external or not subject.holdout.external
            return [_of(subject.holdout.name, found)] if found.rows and wanted else []

        return tabulate

    yield from (Heading(2, "Verdicts"), sections.reference(results))
    if results.lock.amendments:
        yield Text("The protocol was amended after it was locked: see Amendments.")
    if len(results.verdicts):
        yield from (
            summaries.verdicts(results),
            Bullets([*wording.reading(protocol), *wording.qualifications(results)]),
        )
    yield from titled("Paired differences", each(differences.forest, table(sections.differences)))
    yield from (*sections.conclusions(results), *sections.notes(results))
    yield from titled("Seed by seed", each(differences.seeds))
    yield from titled(
        "Candidates", each(table(summaries.candidates), table(summaries.costs, False), cost.cost)
    )
    yield from titled(
        "Calibration", each(calibration.reliability, calibration.scaling, table(summaries.calibration))
    )
    yield from titled("Risk and coverage", each(doubt.risk))
    yield from titled("Out of distribution", each(doubt.ood))
    yield from titled("Classes", each(classes.f1, classes.confusion))
    yield from titled("Training", each(training.training))
    yield from titled("Splits and leakage", _splits(results, compositions))
    yield from titled("Across datasets", differences.matrix(results))
    yield from (*analyses, *method.amendments(results), *method.tuning(results))
    for subject in subjects:
        yield from titled(f"Details of {subject.holdout.name}", sections.details(results, subject.holdout))
    yield from titled("Methods", [Text(methods(results, compositions))])
    yield from method.provenance(results)
    if results.trials:
        yield summaries.environments(results)


def render(results: Results, content: Sequence[Block], figures: Path | None, private: bool = False) -> str:
    """Without the folder of `figures`, the page has only their captions."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"plain": printable, "kind": lambda value: type(value).__name__}
    environment.tests["numeric"] = lambda cell: cell == "n/a" or is_numeric(cell)
    return environment.get_template("page.html").render(
        name=results.lock.protocol.name,
        blocks=content,
        private=private,
        colours=candidate_colours(results.lock.protocol),
        embedded=partial(_embedded, figures),
        label_of=lambda cell: found[0] if (found := re.match("[A-Z_]+", cell)) else "",
    )


def _of(dataset: str, table: Table) -> Table:
    return table._replace(caption=f"{dataset}: {table.caption}")


def _splits(results: Results, compositions: Mapping[str, Composition]) -> Iterator[Block]:
    yield Bullets(list(summaries.leakage(results, compositions)))
    for name, dataset in results.lock.protocol.datasets.items():
        if own := compositions.get(name):
            yield classes.splits(name, dataset.classes, own, bool(dataset.folds))
        yield _of(name, summaries.splits(results, name, own))


def _embedded(figures: Path | None, picture: Picture) -> str:
    return base64.b64encode((figures / f"{picture.name}.png").read_bytes()).decode() if figures else ""
