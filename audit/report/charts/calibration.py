"""Reliability diagrams, and what temperature scaling changes: the audit paper's figure 6."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from audit.report.blocks import Picture
from audit.report.charts.style import GREY, Subject, folded, in_turn, key, row_height, sheet
from audit.stats.catalogue import SCALED

_FEWEST_ROWS = 5
_ACROSS = 4
_STATES = {"": "raw", SCALED: "temperature-scaled"}


def reliability(subject: Subject) -> Iterator[Picture]:
    caption = (
        "accuracy in each of the ECE's bins of confidence, with all seeds pooled. Below the diagonal a "
        f"model is overconfident. Bins with under {_FEWEST_ROWS} rows a seed are left out."
    )
    return subject.pages("reliability", caption, _reliability, in_turn(subject.trials, 5 * _ACROSS))


def scaling(subject: Subject) -> Iterator[Picture]:
    if subject.trials and SCALED in _prefixes(subject):
        caption = (
            "mean ECE and NLL before (open) and after (filled) temperature scaling. Lower is better on both "
            "axes. Whiskers are ± SD over trials, after scaling."
        )
        yield from subject.pages("calibration", caption, _scaling, subject.in_groups())


def _prefixes(subject: Subject) -> list[str]:
    return list(next(iter(subject.trials.values()))[0].curves.reliability)


def _state(prefix: str, colour: str) -> dict[str, Any]:
    return {"c": colour, "marker": "o", "ms": 4, "lw": 1} | ({} if prefix else {"mfc": "white", "ls": ":"})


def _reliability(subject: Subject, names: list[str]) -> Any:
    count, dataset = len(names), subject.results.lock.protocol.datasets[subject.holdout.dataset]
    across = 3 if count in (5, 6, 9) else _ACROSS
    figure, axes = sheet(count, across, 1.5 + row_height(names), min(count, across) * 2.1)
    runs_a_seed = 1 if subject.holdout.external else len(dataset.fold_numbers)
    for index, (ax, name) in enumerate(zip(axes, names, strict=True)):
        trials = subject.trials[name]
        ax.plot([0, 1], [0, 1], c="0.75", lw=0.8)
        for prefix in _prefixes(subject):
            rows, confidence, right = sum(each.curves.reliability[prefix] for each in trials)  # type: ignore[misc]
            kept = rows >= _FEWEST_ROWS * len(trials) / runs_a_seed
            ax.plot(
                confidence[kept] / rows[kept],
                right[kept] / rows[kept],
                **_state(prefix, subject.colours[name]),
            )
        ticks = [0, 0.5, 1]
        ax.set(title=folded(name), xlim=(0, 1.03), ylim=(0, 1.03), xticks=ticks, yticks=ticks)
        ax.set(xlabel="Confidence" * (index >= count - across), ylabel="Accuracy" * (index % across == 0))
    key(figure, {_STATES[prefix]: _state(prefix, "0.2") for prefix in _prefixes(subject)})
    return figure


def _scaling(subject: Subject, names: list[str]) -> Any:
    figure, (ax,) = sheet(1, 1, max(2.8, row_height(names) * 6), 6.5)
    for number, name in enumerate(names, 1):
        colour = subject.colours[name]
        raw = [subject.spread(name, metric)[0] for metric in ("ece", "nll")]
        (ece, of_ece), (nll, of_nll) = (subject.spread(name, SCALED + each) for each in ("ece", "nll"))
        whiskers = [ece - of_ece, ece + of_ece], [nll, nll], [ece, ece], [nll - of_nll, nll + of_nll]
        ax.plot(*whiskers, c=colour, lw=0.6, alpha=0.4)
        arrow = {"arrowstyle": "->", "color": colour, "shrinkA": 4, "shrinkB": 4}
        ax.annotate("", (ece, nll), raw, arrowprops=arrow)
        ax.plot(*raw, "o", c=colour, mfc="white")
        ax.plot(ece, nll, "o", c=colour, label=folded(f"{number} {name}"))
        ax.annotate(number, raw, (5, 3), textcoords="offset points", color=GREY)
    ax.set(xlabel="ECE", ylabel="NLL", xmargin=0.08, ymargin=0.1)
    ax.set(xlim=np.maximum(ax.get_xlim(), 0), ylim=np.maximum(ax.get_ylim(), 0))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
    return figure
