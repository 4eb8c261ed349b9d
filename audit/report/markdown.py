"""report.md, in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from audit.decision.design import holdouts
from audit.decision.results import Results
from audit.report import method, sections, wording
from audit.report.blocks import Block, Bullets, Heading, Picture, Table, Text, titled
from audit.report.display import printable

# Markup of CommonMark and of GitHub, which also makes links of addresses. Between two letters or digits an
# underscore is plain, and metric names stay readable without a backslash there.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_LIST_START = re.compile(r"^(\d*)([-+.)])(?= |$)")


def render(results: Results, analyses: Iterable[Block] = ()) -> str:
    return "\n\n".join(map(_written, _blocks(results, analyses))) + "\n"


def _blocks(results: Results, analyses: Iterable[Block]) -> Iterator[Block]:
    protocol, verdicts = results.lock.protocol, results.verdicts
    yield from (Heading(1, f"Audit: {protocol.name}"), Heading(2, "Verdicts"), sections.reference(results))
    if len(verdicts):
        rows = verdicts[["dataset", "candidate", "verdict", "reason"]].to_numpy().tolist()
        yield Table(["Dataset", "Candidate", "Verdict", "Reason"], rows)
        yield Bullets(wording.reading(protocol))
    yield from (*method.amendments(results), *sections.conclusions(results))
    yield from titled("Sentences to quote", _sentences(results))
    yield from sections.notes(results)
    for holdout in holdouts(protocol):
        paired = sections.differences(results, holdout)
        yield Heading(2, f"Dataset {holdout.name}")
        if paired.rows:
            yield from (Heading(3, "Paired differences"), Text(paired.caption), paired)
        yield from sections.details(results, holdout)
    yield from (*analyses, *method.tuning(results), *method.provenance(results))


def _sentences(results: Results) -> Iterator[Block]:
    for dataset, own in results.verdicts.groupby("dataset", sort=False):
        yield from (Text(f"Dataset {dataset}:"), Bullets(own["sentence"].tolist()))


def _written(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * level} {_escape(text)}"
        case Text(text, code):
            return text if code else _escape(text)
        case Bullets(items):
            # An item may begin with a name, and a name like `1. a` would begin another list.
            return "\n".join("- " + _LIST_START.sub(r"\1\\\2", _escape(item).lstrip()) for item in items)
        case Table(headings, rows):
            lines = [headings, ["---"] * len(headings), *rows]
            return "\n".join(f"| {' | '.join(map(_escape, cells))} |" for cells in lines)
        case Picture(name):
            return f"![{_escape(name)}](figures/{quote(name)}.png)"


def _escape(text: str) -> str:
    if re.fullmatch(r"\[[-+\d.,e ]+\]", text):  # an interval
        return text
    return _MARKUP.sub(r"\\\g<0>", printable(text))
