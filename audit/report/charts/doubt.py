"""Whether a model doubts its errors (the audit paper's figure 4), and what it has never seen."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from audit.report.blocks import Picture
from audit.report.charts.style import LINE, Subject, folded, key, name_rows, row_height, rows_height, sheet
from audit.stats.curves import COVERAGES, DOUBT_EDGES

_DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 0.6)))


def risk(subject: Subject) -> Iterator[Picture]:
    caption = (
        "the error rate among the rows with the highest raw confidence, as more are kept. Lines are means "
        "over trials, and the band is the reference's ± SD."
    )
    return subject.pages("risk", caption, _risk, subject.in_groups())


def ood(subject: Subject) -> Iterator[Picture]:
    for probe in subject.results.lock.protocol.datasets[subject.holdout.dataset].probes:
        counts = {
            name: np.sum(own, axis=0)
            for name, trials in subject.trials.items()
            if (
                own := [
                    [found[None], found[probe]] for each in trials if probe in (found := each.curves.doubts)
                ]
            )
        }
        if counts:
            caption = (
                f"raw 1 − MSP on the test rows and on the probe {probe}, with all seeds pooled. A probe "
                "should lie to the right. Each model's row has its own height."
            )
            yield subject.picture("ood", caption, partial(_ood, subject, probe, counts), f":{probe}")


def _risk(subject: Subject, names: list[str]) -> Any:
    figure, (ax,) = sheet(1, 1, max(2.6, (LINE + row_height(names)) * 6), 6.5)
    for name, dashes in zip(names, _DASHES, strict=False):
        curves, colour = np.array([each.curves.risk for each in subject.trials[name]]), subject.colours[name]
        mean, label = curves.mean(axis=0), f"{folded(name)}\nAURC {subject.spread(name, 'aurc')[0]:.4f}"
        ax.plot(COVERAGES, mean, c=colour, ls=dashes, lw=1.3, label=label)
        if name == subject.results.lock.protocol.reference and len(curves) > 1:
            spread = curves.std(axis=0, ddof=1)
            ax.fill_between(COVERAGES, (mean - spread).clip(0), mean + spread, color=colour, alpha=0.08, lw=0)
    ax.set(xlabel="Coverage", ylabel="Error rate", xlim=(0, 1), ylim=(0, None))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, handlelength=3)
    return figure


def _ood(subject: Subject, probe: str, counts: dict[str, np.ndarray]) -> Any:
    names = list(counts)
    figure, (ax,) = sheet(1, 1, 0.6 + rows_height(names, 0.5), 6.5)
    for place, (name, own) in enumerate(counts.items()):
        shares, base, colour = own / own.sum(axis=1, keepdims=True), place + 0.42, subject.colours[name]
        tallest = shares[:, 1:].max() or 1  # the first bin takes all below it, and may dwarf the others
        on_test, on_probe = base - 0.85 * (shares / tallest).clip(max=1)
        if shares[:, 0].max() > tallest / 2:
            below = f"← {shares[0, 0]:.0%} of test, {shares[1, 0]:.0%} of probe"
            ax.text(DOUBT_EDGES[2], place - 0.3, below, va="center", size=7)
        ax.stairs(on_test, DOUBT_EDGES, baseline=base, fill=True, color=colour, alpha=0.3, lw=0)
        ax.stairs(on_probe, DOUBT_EDGES, baseline=base, color=colour, lw=1.2)
        score = f" AUROC\n {subject.spread(name, f'ood_auroc:{probe}')[0]:.3f}"
        ax.text(1, place, score, transform=ax.get_yaxis_transform(), va="center", size=8)
    lowest = int(np.floor(DOUBT_EDGES[np.sum(list(counts.values()), axis=(0, 1)).nonzero()[0][0]]))
    ax.set_xticks(range(lowest, 1), [f"{10.0**power:.{-power}f}" for power in range(lowest, 1)])
    ax.set(xlim=(lowest, 0), xlabel="1 − MSP, log scale")
    name_rows(ax, names)
    key(figure, {"test rows": {"c": "0.2", "lw": 7, "alpha": 0.3}, f"probe {probe}": {"c": "0.2", "lw": 1.2}})
    return figure
