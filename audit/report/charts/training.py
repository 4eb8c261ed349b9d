"""Each trial's training curves."""

from collections.abc import Iterator
from typing import Any

from audit.report.blocks import Picture
from audit.report.charts.style import Subject, folded, in_turn, row_height, sheet

_ACROSS = 3
_CURVES = {"val_macro_f1": "Val. macro-F1", "train_loss": "Training loss"}


def training(subject: Subject) -> Iterator[Picture]:
    names = [name for name, trials in subject.trials.items() if trials[0].record.history]
    caption = (
        "one line for each trial, with a dot at the epoch that was kept. Each model has its own loss, so "
        "losses compare only within a panel."
    )
    if not subject.holdout.external:
        yield from subject.pages("training", caption, _draw, in_turn(names, 3 * _ACROSS))


def _draw(subject: Subject, names: list[str]) -> Any:
    records = {name: [each.record for each in subject.trials[name]] for name in names}
    across = min(_ACROSS, len(records))
    bands = -(-len(records) // across)
    figure, axes = sheet(2 * bands * across, across, 1.2 + row_height(records) / 2, 2.7 * across)
    epochs = [epoch for own in records.values() for record in own for epoch in record.history]
    scores, last = [epoch["val_macro_f1"] for epoch in epochs], max(epoch["epoch"] for epoch in epochs)
    for index, (name, own) in enumerate(records.items()):
        band, column = divmod(index, across)
        for below, (measure, label) in enumerate(_CURVES.items()):
            ax, colour = axes[(2 * band + below) * across + column], subject.colours[name]
            for record in own:
                curve = {epoch["epoch"]: epoch[measure] for epoch in record.history}
                kept = [at for at, epoch in enumerate(curve) if epoch == record.selected_epoch]
                ax.plot(
                    list(curve),
                    list(curve.values()),
                    "o-",
                    c=colour,
                    lw=0.7,
                    ms=3.5,
                    alpha=0.7,
                    markevery=kept,
                )
            ax.set(xlim=(0.5, last + 0.5), ylabel=label * (column == 0))
            ax.locator_params("x", nbins=4, integer=True)
            ax.locator_params("y", nbins=3)
            if below:
                ax.set(xlabel="Epoch")
            else:
                ax.set(title=folded(name), ylim=(min(scores) - 0.02, max(scores) + 0.02), xticks=[])
    for ax in axes:
        ax.set_visible(ax.has_data())
    return figure
