"""Cost against score: the audit paper's figure 3."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from audit.report import display, wording
from audit.report.blocks import Picture
from audit.report.charts.style import GREY, LINE, Subject, folded, key, sheet

_AXES = {"macs": "Multiply-accumulates for one image", "params": "Parameters"}


def cost(subject: Subject) -> Iterator[Picture]:
    counted = {
        count: [name for name in subject.trials if subject.spread(name, count)[0] > 0] for count in _AXES
    }
    count = max(counted, key=lambda each: len(counted[each]))
    if names := counted[count]:
        caption = (
            "macro-F1 (mean ± SD) against cost. The dashed line joins the models that no cheaper one beats"
        )
        caption += ", and a marker's area grows with its parameters." if count == "macs" else "."
        caption += wording.counting(subject.results.lock.protocol)
        if uncounted := [name for name in subject.trials if name not in names]:
            caption += f" Not counted: {', '.join(uncounted)}."
        yield subject.picture("cost", caption, partial(_draw, subject, names, count))


def frontier(costs: np.ndarray, scores: np.ndarray) -> list[int]:
    """From the cheapest up, the points that score more than every other that costs no more."""
    found: list[int] = []
    for index in np.lexsort((-scores, costs)):
        if not found or scores[index] > scores[found[-1]]:
            found.append(index)
    return found


def _draw(subject: Subject, names: list[str], count: str) -> Any:
    from matplotlib.ticker import EngFormatter, NullFormatter

    labels = [folded(f"{at} {display.role(subject.results, name)}", 40) for at, name in enumerate(names, 1)]
    columns = 4 if max(map(len, labels)) < 24 else 2
    figure, (ax,) = sheet(1, 1, 2.8 + LINE * sum(label.count("\n") + 1 for label in labels) / columns, 6.5)
    (costs, _), (scores, spreads), (params, _) = (
        np.array([subject.spread(name, metric) for name in names]).T
        for metric in (count, "macro_f1", "params")
    )
    sizes = 16 * np.sqrt(params / params.max()).clip(0.3) if count == "macs" else np.full(len(names), 8)
    best, reach = frontier(costs, scores), 0.05 * np.log(1.5 * costs.max() / costs.min())
    ax.plot(costs[best], scores[best], "--", c=GREY, lw=1)
    for at, name in enumerate(names):
        colour = subject.colours[name]
        ax.plot([costs[at]] * 2, [scores[at] - spreads[at], scores[at] + spreads[at]], c=colour, lw=1)
        ax.plot(costs[at], scores[at], "o", c=colour, ms=sizes[at], mec="white", mew=0.6, alpha=0.9)
        crowded = ((costs > costs[at]) & (np.log(costs / costs[at]) < reach)).any()
        side, align = (-1, "right") if crowded else (1, "left")
        beside = side * (sizes[at] / 2 + 1), 0
        ax.annotate(
            at + 1, (costs[at], scores[at]), beside, textcoords="offset points", ha=align, va="center"
        )
    ax.set(xscale="log", xlabel=f"{_AXES[count]}, log scale", ylabel="Macro-F1")
    ax.set_xlim(costs.min() / 1.25, costs.max() * 1.25)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_minor_formatter(EngFormatter(sep="") if costs.max() < 10 * costs.min() else NullFormatter())
    dots = ({"marker": "o", "ls": "", "c": subject.colours[name]} for name in names)
    key(figure, dict(zip(labels, dots, strict=True)), columns)
    return figure
