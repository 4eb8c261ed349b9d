"""Results by class (the audit paper's figure 7), and the rows of each (its figure 2)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from audit.analyses.drawing import file_stem, short
from audit.report import display
from audit.report.blocks import Picture
from audit.report.charts.style import LINE, WIDTH, Subject, folded, in_turn, row_height, sheet
from audit.stats.per_class import MIN_SUPPORT
from audit.store.splits import Composition

MOST_NAMED = 60
"""More classes than this are drawn without their names and numbers."""
_MOST_WRITTEN = 12
"""Classes of a confusion matrix that has its numbers written in."""
_SHADES = {"train": "0.25", "val": "0.5", "cal": "0.68", "test": "0.85"}


def f1(subject: Subject) -> Iterator[Picture]:
    if subject.trials:
        caption = (
            f"F1 of each class in percent, mean over trials. † is under {MIN_SUPPORT} test rows in a trial."
        )
        yield subject.picture("classes", caption, partial(_f1, subject))


def confusion(subject: Subject) -> Iterator[Picture]:
    caption = "where each true class (a row) went, in percent of its rows, with all seeds pooled."
    across, side = _grid(subject)
    return subject.pages(
        "confusion", caption, _confusion, in_turn(subject.trials, across * int(10 / (side + 0.5)))
    )


def splits(dataset: str, classes: Sequence[str], composition: Composition, folds: bool) -> Picture:
    caption = f"{dataset}: The rows of each class in each split{' of the first fold' * folds}."
    return Picture(file_stem("splits", dataset), caption, partial(_splits, classes, composition))


def confusion_counts(subject: Subject, model: str) -> np.ndarray:
    """Rows by true and predicted class, summed over its trials."""
    size = len(_classes(subject))
    cells, rows = np.concatenate([each.curves.confusion for each in subject.trials[model]], axis=1)
    return np.bincount(cells, rows, size * size).reshape(size, size)


def _classes(subject: Subject) -> list[str]:
    return subject.results.lock.protocol.datasets[subject.holdout.dataset].classes


def _names(classes: Sequence[str], letters: int = 34, numbered: bool = False) -> list[str]:
    """Also numbered if, once shortened, two would be the same."""
    names = short(map(display.printable, classes), letters)
    if numbered or len(set(names)) < len(names):
        return [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return names


def _name_classes(ax: Any, names: Sequence[str], size: float = 9) -> None:
    shown = names if len(names) <= MOST_NAMED else []
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params("y", length=0, labelsize=size)
    ax.set_yticks(range(len(shown)), shown)


def _shade(ax: Any, shares: np.ndarray, written: bool, zeros: bool, size: float) -> Any:
    from matplotlib.colors import PowerNorm

    ax.spines[:].set_visible(False)
    for (row, column), share in np.ndenumerate(shares if written else []):
        if share >= 0.005 or (zeros and share >= 0):
            colour = "white" if share > 0.6 else "black"
            ax.text(
                column,
                row,
                f"{100 * share:.0f}",
                ha="center",
                va="center",
                c=colour,
                size=size,
                in_layout=False,
            )
    scale = PowerNorm(1 if written else 0.5, 0, 1)  # without their numbers, small shares would not show
    return ax.imshow(shares, cmap="Blues", norm=scale, aspect="auto", interpolation="none")


def _f1(subject: Subject) -> Any:
    classes, models = _classes(subject), list(subject.trials)
    low = display.scarce(subject.results, subject.holdout)
    names = ["† " * (name in low) + shown for name, shown in zip(classes, _names(classes), strict=True)]
    scores = np.array([[subject.spread(model, f"f1:{name}")[0] for model in models] for name in classes])
    heads = 0.07 * min(max(map(len, models)), 34)
    width = min(2.5 + 0.55 * len(models), max(WIDTH, 2.5 + 0.34 * len(models)))
    figure, (ax,) = sheet(1, 1, heads + 0.22 * min(len(classes), MOST_NAMED), width)
    _shade(ax, scores, len(classes) <= MOST_NAMED, zeros=True, size=8)
    slanted = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        if max(map(len, models)) <= 34
        else {"rotation": 90}
    )
    ax.set_xticks(range(len(models)), [folded(name, 34) for name in models], size=8, **slanted)
    _name_classes(ax, names)
    return figure


def _grid(subject: Subject) -> tuple[int, float]:
    """The confusion matrices in a row, and the side of each in inches."""
    size = len(_classes(subject))
    across = 4 if size <= 4 and len(subject.trials) not in (5, 6, 9) else 3 if size <= 8 else 2
    return across, min(3.2, 0.7 + 0.17 * size) if size <= 30 or size > MOST_NAMED else 0.105 * size


def _confusion(subject: Subject, models: list[str]) -> Any:
    classes, count, (across, side) = _classes(subject), len(models), _grid(subject)
    size, numbered = len(classes), max(map(len, classes)) > (10 if len(classes) <= 2 else 3)
    heads = [f"({number})" for number in range(1, size + 1)] if numbered else _names(classes)
    tall = side + row_height(models) + LINE
    figure, axes = sheet(count, across, tall, 1.7 + min(count, across) * max(side, 1.6))
    for index, (ax, model) in enumerate(zip(axes, models, strict=True)):
        counts = confusion_counts(subject, model)
        rows = counts.sum(axis=1, keepdims=True)
        image = _shade(ax, counts / np.where(rows, rows, np.nan), size <= _MOST_WRITTEN, zeros=False, size=7)
        step = 1 if size <= _MOST_WRITTEN else 5 * -(-size // 50)
        ax.set_xticks(range(step - 1, size, step), heads[step - 1 :: step], size=7)
        ax.set(title=folded(model), yticks=[])
        if index % across == 0:
            _name_classes(ax, _names(classes, 24, numbered), 8 if size <= _MOST_WRITTEN else 6.5)
    if size > _MOST_WRITTEN:
        ticks = [0, 0.05, 0.25, 0.5, 1]
        figure.colorbar(image, ax=axes[:across], location="top", shrink=0.4, format="{x:.0%}", ticks=ticks)
    return figure


def _splits(classes: Sequence[str], composition: Composition) -> Any:
    figure, (ax,) = sheet(1, 1, 0.6 + 0.22 * min(len(classes), MOST_NAMED), 6.5)
    left, places = np.zeros(len(classes)), np.arange(len(classes))
    for split, counts in composition.rows.items():
        ax.hlines(places, left, left + counts, _SHADES[split], lw=min(11, 700 / len(classes)))
        left += counts
    for place, total in enumerate(left if len(classes) <= MOST_NAMED else []):
        ax.text(total, place, f" {total:,.0f}", va="center", size=8)
    ax.set(xlabel="Rows", xlim=(0, 1.12 * left.max()))
    _name_classes(ax, _names(classes))
    figure.legend(ax.collections, composition.rows, loc="outside lower center", ncols=4, fontsize=8)
    return figure
