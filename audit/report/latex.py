"""tables/*.tex: booktabs tables and the methods paragraph, in which users' text stays text."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from audit.analyses.drawing import file_stem
from audit.decision.design import Holdout, holdouts
from audit.decision.results import Results
from audit.report import sections, summaries, wording
from audit.report.blocks import Judged, Table, is_numeric
from audit.report.display import is_blocked, printable
from audit.report.paragraph import methods
from audit.store.splits import Composition

_HEADER = "% Written by `audit decide`, which overwrites it. Scripts but Latin need XeLaTeX or LuaLaTeX.\n"
_OF_WORDS = ("Candidate", "Verdict", "Endpoint", "Label", "Structure", "Loss")
MOST_ROWS, MOST_COLUMNS = 36, 9
"""A larger table continues in another, or it would not fit a page."""
_SYMBOLS = {
    **{letter: "\\" + letter for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as an argument of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "°": r"$^\circ$",
    "†": r"\dag{}",
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].title().replace('Lamda', 'Lambda')}$"
        for letter in "ΓΔΘΛΞΠΣΦΨΩ"
    },
}


def files(results: Results, compositions: Mapping[str, Composition]) -> dict[str, str]:
    """By the stem of each file, its text."""
    found = {
        stem: "\n".join(_floats(stem, table)) for stem, table in _tables(results, compositions) if table.rows
    }
    found["methods"] = escape(methods(results, compositions)) + "\n"
    return {stem: _HEADER + text for stem, text in found.items()}


def escape(text: str) -> str:
    letters = unicodedata.normalize("NFC", printable(text))
    return re.sub("-(?=-)", "-{}", "".join(_SYMBOLS.get(letter, letter) for letter in letters))


def _tables(results: Results, compositions: Mapping[str, Composition]) -> Iterator[tuple[str, Table]]:
    protocol, verdicts = results.lock.protocol, summaries.verdicts(results)
    caption = " ".join(
        [
            f"Verdicts against {protocol.reference}.",
            *wording.reading(protocol),
            *wording.qualifications(results),
        ]
    )
    yield "verdicts", Table(verdicts.headings[:-1], [row[:-1] for row in verdicts.rows], caption)
    for holdout in holdouts(protocol):
        tables = {
            "differences": _differences(results, holdout),
            "candidates": summaries.candidates(results, holdout),
            "calibration": summaries.calibration(results, holdout),
            "classes": summaries.classes(results, holdout),
        }
        if not holdout.external:
            tables["costs"] = summaries.costs(results, holdout)
            tables["splits"] = summaries.splits(results, holdout.dataset, compositions.get(holdout.dataset))
        for kind, table in tables.items():
            yield (
                file_stem(kind, holdout.name),
                table._replace(caption=f"Dataset {holdout.name}. {table.caption}"),
            )


def _differences(results: Results, holdout: Holdout) -> Table:
    """Without the last two columns. Where the interval did not give the label, the caption says why."""
    table, rows = sections.differences(results, holdout), []
    decisions = results.decisions[results.decisions["dataset"] == holdout.name].itertuples()
    reasons: dict[str, int] = {}
    for (*cells, label, _, reason), row in zip(table.rows, decisions, strict=True):
        note = f" ({reasons.setdefault(reason, len(reasons) + 1)})" if is_blocked(row) else ""
        rows.append([*cells, label + note])
    notes = "".join(f" ({number}) Not judged: {reason}." for reason, number in reasons.items())
    return Table(table.headings[:-2], rows, table.caption + notes)


def _floats(stem: str, table: Table) -> Iterator[str]:
    yield "% Needs \\usepackage{booktabs,graphicx}."
    width = len(table.headings)
    numeric = {at for at, title in enumerate(table.headings) if at and title not in _OF_WORDS}
    for left in range(1, max(width, 2), MOST_COLUMNS - 1):
        end = min(left + MOST_COLUMNS - 1, width)
        columns = [0, *range(left, end)]
        plain = {at for at in numeric if not any(isinstance(row[at], Judged) for row in table.rows)}
        alignment = "".join("r" if at in plain else "l" for at in columns)
        for top in range(0, len(table.rows), MOST_ROWS):
            head = " & ".join(escape(table.headings[at]) for at in columns) + r" \\"
            body = (
                " & ".join(_cell(row[at]) if at in numeric else escape(row[at]) for at in columns) + r" \\"
                for row in table.rows[top : top + MOST_ROWS]
            )
            first = left == 1 and not top
            yield from (r"\begin{table}[htbp]", r"\centering\small")
            yield rf"\caption{{{escape(table.caption)}{'' if first else ' (Continued.)'}}}\smallskip"
            if first:
                yield rf"\label{{tab:{re.sub('[^A-Za-z0-9_.@+-]', _coded, stem)}}}"
            yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
            yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body)
            yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table}", "")


def _coded(letter: re.Match[str]) -> str:
    return "-" if letter[0] == " " else f"{ord(letter[0]):x}"


def _cell(text: str) -> str:
    if isinstance(text, Judged):
        value, label = text.split("\n")
        return f"{_cell(value)} {escape(label)}"
    if not is_numeric(text):
        return escape(text)
    formula = re.sub(r",(?=\d)", "{,}", text).replace("±", r"\pm").replace("%", r"\%")
    return "$" + re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", formula) + "$"
