"""The paired differences: their intervals, their seeds, and their labels across datasets."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from audit.analyses.drawing import candidate_colours
from audit.decision.results import Results
from audit.report import display
from audit.report.blocks import Picture
from audit.report.charts.style import (
    GREY,
    LINE,
    RED,
    Subject,
    folded,
    key,
    label_key,
    name_rows,
    rows_height,
    shape,
    sheet,
)
from audit.stats.catalogue import without_probe

_ACROSS = 3
_MARGIN = {"color": RED, "ls": "--", "lw": 1}
_THIN = {"lw": 0.7, "alpha": 0.7}


def forest(subject: Subject) -> Iterator[Picture]:
    if len(rows := subject.decisions):
        caption = (
            f"each candidate minus {subject.results.lock.protocol.reference}: the mean and its "
            f"{display.interval_heading(subject.results).replace('jointly', 'joint interval')}. "
            "Shading is a loss beyond the margin."
        ) + " † marks a post hoc row." * bool(rows["post_hoc"].any())
        unused = (display.is_blocked(row) for row in rows.dropna(subset="lower").itertuples())
        caption += " A dotted interval could not be used for a label." * any(unused)
        yield subject.picture("forest", caption, partial(_forest, subject))


def seeds(subject: Subject) -> Iterator[Picture]:
    if len(subject.decisions) and subject.trials:
        protocol = subject.results.lock.protocol
        folds = ", averaged over folds" * bool(protocol.datasets[subject.holdout.dataset].folds)
        caption = (
            f"each point is one seed's difference from {protocol.reference}{folds}. The bar is their mean."
        )
        yield subject.picture("seeds", caption, partial(_seeds, subject))


def matrix(results: Results) -> Iterator[Picture]:
    if results.decisions["dataset"].nunique() > 1:
        caption = "Each label on each test set. A gap was not tested. Datasets may have different probes."
        caption += " † marks a post hoc row." * bool(results.decisions["post_hoc"].any())
        yield Picture("matrix", caption, partial(_matrix, results))


def _forest(subject: Subject) -> Any:
    rows = subject.decisions
    wider = (rows["interval"] == "seeds") & rows["seeds_and_samples_lower"].notna()

    def draw_row(ax: Any, place: int, row: Any, colour: str) -> None:
        if not np.isfinite(row.lower):
            words = f"no interval: {row.label}{' †' * row.post_hoc}"
            ax.text(0.5, place, words, transform=ax.get_yaxis_transform(), size=7, ha="center", va="center")
            return
        if wider[row.Index]:
            ax.plot(
                [row.seeds_and_samples_lower, row.seeds_and_samples_upper], [place] * 2, c=colour, **_THIN
            )
        ax.plot(
            [row.lower, row.upper],
            [place] * 2,
            c=colour,
            lw=2.2,
            solid_capstyle="butt",
            ls=":" if display.is_blocked(row) else "-",
        )
        ax.plot(row.mean, place, **shape(row.label, colour))
        if row.post_hoc:
            ax.annotate("†", (row.mean, place), (5, 2), textcoords="offset points")

    figure = _by_endpoint(subject, draw_row)
    noise = {"with test-set noise": {"c": "0.2", **_THIN}} if wider.any() else {}
    key(figure, {**label_key(rows["label"]), "margin": _MARGIN, **noise})
    return figure


def _seeds(subject: Subject) -> Any:
    def draw_row(ax: Any, place: int, row: Any, colour: str) -> None:
        if len(values := subject.results.differences[row.dataset, row.candidate, row.endpoint]):
            heights = place + np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
            ax.plot(values, heights, "o", c=colour, ms=3.5, alpha=0.75, mew=0)
            ax.plot([row.mean] * 2, [place - 0.35, place + 0.35], c=colour, lw=1.5)

    return _by_endpoint(subject, draw_row)


def _by_endpoint(subject: Subject, draw_row: Callable[[Any, int, Any, str], None]) -> Any:
    """A panel for each endpoint, with a row for each candidate, zero and the margin."""
    names, endpoints = (
        list(subject.decisions["candidate"].unique()),
        subject.decisions.groupby("endpoint", sort=False),
    )
    figure, axes = sheet(endpoints.ngroups, _ACROSS, 0.8 + rows_height(names, 0.3))
    for index, (ax, (endpoint, rows)) in enumerate(zip(axes, endpoints, strict=True)):
        threshold, direction = rows["threshold"].iloc[0], rows["direction"].iloc[0]
        ax.axvline(0, color=GREY, lw=0.8)
        ax.axvline(threshold, **_MARGIN)
        for row in rows.itertuples():
            draw_row(ax, names.index(row.candidate), row, subject.colours[str(row.candidate)])
        ax.margins(x=0.08)
        limits = ax.get_xlim()
        ax.axvspan(threshold, limits[direction == "lower"], color=RED, alpha=0.07, lw=0)
        ax.set(xlim=limits, title=folded(str(endpoint)), xlabel=f"{direction} is better")
        ax.locator_params("x", nbins=4)
        name_rows(ax, names, index % _ACROSS == 0)
    return figure


def _matrix(results: Results) -> Any:
    rows, colours = results.decisions, candidate_colours(results.lock.protocol)
    metrics = rows["endpoint"].map(without_probe)
    rows = rows.assign(
        metric=metrics,
        column=rows["dataset"]
        + rows["endpoint"].str.partition(":")[2].radd(", ").where(metrics != rows["endpoint"], ""),
    )
    names, by_metric = list(rows["candidate"].unique()), rows.groupby("metric", sort=False)
    figure, axes = sheet(by_metric.ngroups, _ACROSS, 0.9 + 5 * LINE + rows_height(names))
    for index, (ax, (metric, own)) in enumerate(zip(axes, by_metric, strict=True)):
        columns = list(own["column"].unique())
        for row in own.itertuples():
            at = columns.index(row.column), names.index(row.candidate)
            ax.plot(*at, **shape(str(row.label), colours[str(row.candidate)]))
            if row.post_hoc:
                ax.annotate("†", at, (6, 2), textcoords="offset points")
        ax.set_xticks(
            range(len(columns)), map(folded, columns), rotation=40, ha="right", rotation_mode="anchor"
        )
        ax.set(xlim=(-0.5, len(columns) - 0.5), title=folded(str(metric)))
        name_rows(ax, names, index % _ACROSS == 0)
    key(figure, label_key(rows["label"]))
    return figure
