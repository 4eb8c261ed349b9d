"""Learning curves, epochs to a stable score and model sizes: the multiview paper, sections 5.4 and 5.5."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.analyses.drawing import MARKERS, Colours, panels, short, spread_out
from audit.analyses.networks import networks, require_networks
from audit.analyses.stored import Computed, Stored
from audit.protocol.resolved import Strict
from audit.store.trials import Record

SCORE = "val_macro_f1"
CURVES = {SCORE: "Validation macro-F1", "train_loss": "Training loss (each model's own)"}
COLUMNS = ["dataset", "candidate", "measure", "epoch", "value", "lowest", "highest", "trials"]
TITLES = {
    "params": "parameters",
    "stable_share": "became stable",
    "stable_epoch": "stable from epoch",
    "selected_epoch": "selected epoch",
    "epochs": "epochs trained",
    "best_score": "best val macro-F1",
}


class Settings(Strict):
    tolerance: float = Field(default=0.02, ge=0, lt=1)
    window: int = Field(default=3, ge=1)
    candidates: list[str] | None = None


def check(study: Stored, settings: Settings) -> None:
    require_networks(study, settings.candidates)


def stable_epoch(scores: Sequence[float], tolerance: float, window: int) -> float:
    """The first of `window` epochs in a row within `tolerance` of the best score. Infinite if none is."""
    near = np.array(scores) >= max(scores) - tolerance - 1e-12
    starts = (first for first in range(len(near) - window + 1) if near[first : first + window].all())
    return next(starts, np.inf) + 1


def compute(study: Stored, settings: Settings) -> Computed:
    rows = []
    for owner in networks(study, settings.candidates):
        if records := [study.trials[key].record for key in study.keys(*owner)]:
            rows += [(*owner, *row) for row in (*_of_trials(records, settings), *_curves(records))]
    return Computed(pd.DataFrame(rows, columns=COLUMNS))


def _of_trials(records: Sequence[Record], settings: Settings) -> Iterator[tuple[Any, ...]]:
    """Medians. A trial that never became stable stays in, as later than any that did."""
    scores = [[epoch[SCORE] for epoch in record.history] for record in records]
    stable = [stable_epoch(own, settings.tolerance, settings.window) for own in scores]
    found: dict[str, Any] = {
        "params": [record.cost["params"] for record in records],
        "stable_share": [np.isfinite(stable).mean()],
        "stable_epoch": stable,
        "selected_epoch": [record.selected_epoch for record in records],
        "epochs": [len(own) for own in scores],
        "best_score": [max(own) for own in scores],
    }
    for measure, values in found.items():
        yield measure, np.nan, np.median(values), min(values), max(values), len(records)


def _curves(records: Sequence[Record]) -> Iterator[tuple[Any, ...]]:
    """Means over the trials that had not stopped."""
    epochs = pd.DataFrame([epoch for record in records for epoch in record.history]).groupby("epoch")
    for measure in CURVES:
        for row in epochs[measure].agg(["mean", "min", "max", "size"]).itertuples():
            yield measure, *row


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    rows = table[table["measure"].isin(TITLES)]
    forms = {"params": "{:,.0f}", "stable_share": "{:.0%}", "best_score": "{:.3f}"}
    cells = []
    for measure, *values in rows[["measure", "value", "lowest", "highest"]].to_numpy():
        value, low, high = (
            forms.get(measure, "{:g}").format(each) if np.isfinite(each) else "never" for each in values
        )
        cells.append(value if low == high else f"{value} ({low} to {high})")
    text = (
        "Medians over trials, with their range. A trial is stable from the first of several epochs in a row "
        "near its own best validation score, so one that never learns is stable too: read it with the score."
    )
    titled = rows.assign(measure=rows["measure"].map(TITLES))
    return text, spread_out(titled, ["dataset", "candidate"], "measure", pd.Series(cells, rows.index, str))


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for dataset, rows in table.groupby("dataset", sort=False):
        title = f"{dataset}: means over trials and their range, dotted once some have stopped"
        figure, axes = panels(3, title, size=(3.6, 3.4))
        for index, (name, own) in enumerate(rows.groupby("candidate", sort=False)):
            part = dict(iter(own.groupby("measure")))
            style = {"color": colours[str(name)], "marker": MARKERS[index % len(MARKERS)], "markersize": 3}
            for ax, measure in zip(axes, CURVES, strict=False):
                curve = part[measure]
                whole = curve[curve["trials"] == curve["trials"].max()]
                ax.plot(curve["epoch"], curve["value"], ":", color=colours[str(name)])
                ax.plot(whole["epoch"], whole["value"], label=short([name])[0], **style)
                band = curve["epoch"], curve["lowest"], curve["highest"]
                ax.fill_between(*band, color=colours[str(name)], alpha=0.1, linewidth=0)
            size, best = part["params"]["value"] / 1e6, part["best_score"]
            axes[2].vlines(size, best["lowest"], best["highest"], colours[str(name)], alpha=0.5)
            axes[2].plot(size, best["value"], **style | {"markersize": 6})
        for ax, label in zip(axes, CURVES.values(), strict=False):
            ax.set(xlabel="Epoch", ylabel=label)
            ax.xaxis.get_major_locator().set_params(integer=True)
        axes[2].set(xlabel="Parameters, millions", ylabel="Best validation macro-F1, median", xlim=(0, None))
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        yield str(dataset), figure
