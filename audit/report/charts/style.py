"""What the audit's own figures share: a size that suits a page, names, and a shape for each label."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from audit.analyses.drawing import TOGETHER, Colours, candidate_colours, file_stem, panels, short
from audit.decision.design import Holdout
from audit.decision.phrases import listed
from audit.decision.results import Results
from audit.decision.scores import Scores
from audit.report import display
from audit.report.blocks import Picture

WIDTH, DPI = 8.0, 200
LINE = 0.16
"""Inches of a line of text."""
GREY, RED = "0.45", "#B2182B"
_IN_A_ROW = 32
"""Letters of a name."""
_SHAPES = {
    "PASS": ("o", True),
    "INCONCLUSIVE": ("o", False),
    "NOT_VETOED": ("s", False),
    "VETO": ("v", True),
    "INFERIOR": ("X", True),
    "FAIL": ("X", True),
}


@dataclass(frozen=True)
class Subject:
    """One test set of an audit."""

    results: Results
    holdout: Holdout

    @cached_property
    def colours(self) -> Colours:
        return candidate_colours(self.results.lock.protocol)

    @cached_property
    def trials(self) -> dict[str, list[Scores]]:
        """By model that has any."""
        found: dict[str, list[Scores]] = {}
        for key, scores in self.results.trials.items():
            if key.dataset == self.holdout.name:
                found.setdefault(key.candidate, []).append(scores)
        return found

    @cached_property
    def decisions(self) -> pd.DataFrame:
        return self.results.decisions[self.results.decisions["dataset"] == self.holdout.name]

    def spread(self, model: str, metric: str) -> tuple[float, float]:
        """The mean and SD over its trials. NaN where the metric is undefined in all."""
        values = np.array([each.metrics.get(metric, np.nan) for each in self.trials[model]])
        if not len(values := values[np.isfinite(values)]):
            return np.nan, np.nan
        return values.mean(), values.std(ddof=1) if len(values) > 1 else 0.0

    def in_groups(self) -> list[list[str]]:
        """The models, so few together that their colours tell them apart, each time with the reference."""
        reference = self.results.lock.protocol.reference
        groups: dict[int, list[str]] = {}
        for index, name in enumerate(name for name in self.colours if name != reference):
            groups.setdefault(index // TOGETHER, []).extend([name] * (name in self.trials))
        first = [reference] * (reference in self.trials)
        return [first + own for own in groups.values() if own] or [first] * len(first)

    def pages(
        self,
        kind: str,
        caption: str,
        draw: Callable[["Subject", list[str]], Any],
        groups: Iterable[list[str]],
    ) -> Iterator[Picture]:
        """A figure for each group of models. All but the first have their number in their name."""
        for number, names in enumerate(groups, 1):
            yield self.picture(kind, caption, partial(draw, self, names), f",{number}" * (number > 1))

    def picture(self, kind: str, caption: str, draw: Callable[[], Any], suffix: str = "") -> Picture:
        name, lacking = self.holdout.name, display.incomplete(self.results, self.holdout)
        caption += f" Trials of {listed(lacking)} are missing or unusable." if lacking else ""
        return Picture(file_stem(kind, name + suffix), f"{name}: {caption[0].upper()}{caption[1:]}", draw)


def sheet(
    count: int, across: int, tall: float, width: float = WIDTH, **options: Any
) -> tuple[Any, list[Any]]:
    """Panels, each `tall` inches high. A figure has no title, since it gets a caption."""
    figure, axes = panels(count, "", across, (width / min(across, count), tall), **options)
    figure.set_dpi(DPI)
    return figure, axes


def in_turn(names: Iterable[str], count: int) -> list[list[str]]:
    every = list(names)
    return [every[first : first + count] for first in range(0, len(every), count)]


def folded(name: str, letters: int = 24) -> str:
    """A name in full, over a few lines."""
    (name,) = short([display.printable(name)], 80)
    wrap = textwrap.TextWrapper(letters, expand_tabs=False, replace_whitespace=False)
    return wrap.fill(re.sub("[_:]", "\\g<0>\t", name)).replace("\t", "")  # a tab is a place to break


def row_height(names: Iterable[str], least: float = 0.26, letters: int = 24) -> float:
    return max(least, 0.04 + LINE * max(folded(name, letters).count("\n") + 1 for name in names))


def rows_height(names: Sequence[str], least: float = 0.26) -> float:
    """Inches for the rows of `name_rows`."""
    return len(names) * row_height(names, least, _IN_A_ROW)


def name_rows(ax: Any, names: Sequence[str], shown: bool = True) -> None:
    """Row i lies at y = i, from the top down."""
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_yticks(*((range(len(names)), [folded(name, _IN_A_ROW) for name in names]) if shown else ([],)))
    ax.tick_params("y", length=0)


def shape(label: str, colour: str) -> dict[str, Any]:
    """How to plot a point that has this label."""
    marker, filled = _SHAPES[label]
    face = colour if filled else "white"
    size, edge = (9, 0) if filled else (7, 1.2)
    style = {"marker": marker, "ms": size, "mfc": face, "mec": colour, "mew": edge}
    return style | {"ls": "", "zorder": 3, "snap": False}  # snapped to pixels, a triangle leans


def key(figure: Any, entries: Mapping[str, Mapping[str, Any]], columns: int = 6) -> None:
    """A legend under the panels, from each entry's style of line."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, entries, loc="outside lower center", ncols=columns, columnspacing=1.2, fontsize=8)


def label_key(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    present = set(labels)
    return {label: shape(label, "0.2") for label in _SHAPES if label in present}
