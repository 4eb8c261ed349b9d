"""What is gained by deferring the rows of high uncertainty, beside deferring as many by plain confidence."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.analyses.drawing import Colours, colour, panels, short, spread_out, with_interval
from audit.analyses.stored import Computed, Stored, Tested
from audit.protocol.resolved import NonNegative, Strict
from audit.stats.softmax import FloatArray, Softmax
from audit.stats.weighted import (
    MEASURES,
    evidence,
    mean_of_defined,
    measures,
    percentile_interval,
    weightings,
)

TREES, OTHERS = 0.15, 0.5
"""The thresholds of the tabular paper and of the multiview paper."""
SWEEP = np.arange(101) / 100
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
ROWS = ("all", "kept", "confident")
COLUMNS = [
    *("dataset", "candidate", "part", "rows", "threshold", "measure", "value", "lower", "upper", "coverage"),
    *("class", "predicted"),
]


class Settings(Strict):
    threshold: NonNegative | None = None
    thresholds: dict[str, NonNegative] = Field(default_factory=dict)
    """By candidate."""
    draws: int = Field(default=1000, ge=100, le=100_000)
    candidates: list[str] | None = None

    def states(self, name: str) -> bool:
        return name in self.thresholds or self.threshold is not None

    def threshold_of(self, name: str, default: float) -> float:
        return self.thresholds.get(name, default if self.threshold is None else self.threshold)


def default_threshold(model: str) -> float:
    return TREES if model in ("tree_ensemble", "ensemble") else OTHERS


def check(study: Stored, settings: Settings) -> None:
    study.require_candidates(settings.thresholds)


def compute(study: Stored, settings: Settings) -> Computed:
    rows = []
    for tested in study.tested(settings.candidates):
        if tested.uncertainty is not None:
            model = study.protocol.candidates[tested.candidate].model
            threshold = settings.threshold_of(tested.candidate, default_threshold(model))
            runs = [
                (Softmax(logits), own) for logits, own in zip(tested.logits, tested.uncertainty, strict=True)
            ]
            parts = [
                *_at_threshold(study, tested, runs, threshold, settings.draws),
                *_sweep(tested, runs),
                *_uncertainties(tested, runs),
                *_confusion(tested, runs, threshold, study.protocol.datasets[tested.holdout.dataset].classes),
            ]
            owner = {
                "dataset": tested.holdout.name,
                "candidate": tested.candidate,
                "class": "",
                "predicted": "",
            }
            rows += [owner | part for part in parts]
    return Computed(pd.DataFrame(rows, columns=COLUMNS))


Runs = list[tuple[Softmax, FloatArray]]


def _at_threshold(
    study: Stored, tested: Tested, runs: Runs, threshold: float, draws: int
) -> Iterator[dict[str, Any]]:
    """Means over the seeds. Each draw of whole units is the same for all seeds and all three sets of rows."""
    positive, blocks = study.positive(tested.holdout.dataset), []
    chosen = []
    for softmax, uncertainty in runs:
        kept = np.flatnonzero(uncertainty <= threshold)
        chosen.append(
            (np.arange(len(uncertainty)), kept, np.argsort(softmax.doubt, kind="stable")[: len(kept)])
        )
    for weights in weightings(tested.units, draws, np.random.default_rng(0)):
        total = weights.sum(0)
        values = [
            [
                [*measures(tested.labels, softmax, rows, weights, positive), weights[rows].sum(0) / total]
                for rows in own
            ]
            for (softmax, _), own in zip(runs, chosen, strict=True)
        ]
        blocks.append(mean_of_defined(np.array(values)))
    cases = np.min(
        [
            [evidence(tested.labels, run.predicted, tested.units, rows, positive) for rows in own]
            for (run, _), own in zip(runs, chosen, strict=True)
        ],
        0,
    )
    for name, own, counts in zip(ROWS, np.concatenate(blocks, axis=2), cases, strict=True):
        common = {"part": "metrics", "rows": name, "threshold": threshold, "coverage": own[-1, 0]}
        for measure, drawn, count in zip([*MEASURES, "coverage"], own, [*counts, None], strict=True):
            value, lower, upper = percentile_interval(drawn, study.protocol.confidence, count)
            subject = study.positive_name(tested.holdout.dataset) * (measure in MEASURES[1:])
            yield common | {
                "measure": measure,
                "class": subject,
                "value": value,
                "lower": lower,
                "upper": upper,
            }


def _sweep(tested: Tested, runs: Runs) -> Iterator[dict[str, Any]]:
    curves = []
    for softmax, uncertainty in runs:
        right, kept = (
            softmax.predicted == tested.labels,
            np.searchsorted(np.sort(uncertainty), SWEEP, "right"),
        )
        orders = (np.argsort(score, kind="stable") for score in (uncertainty, softmax.doubt))
        hits = [np.append(0, np.cumsum(right[order]))[kept] for order in orders]
        curves.append(
            [kept / len(right), *(np.where(kept, each / np.maximum(kept, 1), np.nan) for each in hits)]
        )
    coverage, *accuracies = mean_of_defined(np.array(curves))
    for name, values in zip(ROWS[1:], accuracies, strict=True):
        for threshold, share, value in zip(SWEEP, coverage, values, strict=True):
            yield {
                "part": "sweep",
                "rows": name,
                "threshold": threshold,
                "measure": "accuracy",
                "value": value,
                "coverage": share,
            }


def _uncertainties(tested: Tested, runs: Runs) -> Iterator[dict[str, Any]]:
    right = np.concatenate([softmax.predicted == tested.labels for softmax, _ in runs])
    values = np.concatenate([uncertainty for _, uncertainty in runs])
    for name, own in {"right": values[right], "wrong": values[~right]}.items():
        found = (
            {"mean": own.mean(), **{key: np.quantile(own, share) for key, share in QUANTILES.items()}}
            if len(own)
            else {}
        )
        for measure, value in found.items():
            yield {
                "part": "uncertainty",
                "rows": name,
                "measure": measure,
                "value": float(value),
                "coverage": len(own) / len(values),
            }


def _confusion(tested: Tested, runs: Runs, threshold: float, classes: list[str]) -> Iterator[dict[str, Any]]:
    count = len(classes)
    for name, limit in {"all": np.inf, "kept": threshold}.items():
        cells = [(tested.labels * count + softmax.predicted)[own <= limit] for softmax, own in runs]
        means = np.bincount(np.concatenate(cells), minlength=count**2) / len(runs)
        common = {"part": "confusion", "rows": name, "threshold": threshold, "measure": "rows"}
        for cell, value in enumerate(means):
            place = {"class": classes[cell // count], "predicted": classes[cell % count]}
            yield common | place | {"value": value, "coverage": means.sum() / len(tested.labels)}


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    rows = table[table["part"] == "metrics"]
    subjects = ", ".join(f"'{name}'" for name in rows["class"].unique() if name)
    averaged = ((rows["measure"] == "f1") & (rows["class"] == "")).any()
    which = [f"those of {subjects}"] * bool(subjects) + ["means over the classes"] * int(averaged)
    text = (
        "Means over seeds, with bootstrap intervals over test rows. 'kept' rows have an uncertainty up to "
        "the threshold, and 'confident' rows are as many, chosen by the top probability alone. Precision, "
        f"recall, F1 and AUROC are {', or elsewhere '.join(which)}."
    )
    return text, spread_out(
        rows, ["dataset", "candidate", "threshold", "rows"], "measure", with_interval(rows)
    )


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for (dataset, candidate), own in table.groupby(["dataset", "candidate"], sort=False):
        part = dict(iter(own.groupby("part")))
        threshold, classes = part["metrics"]["threshold"].iloc[0], part["confusion"]["class"].nunique()
        side = min(max(3.0, 0.3 * classes + 1), 7)
        figure, axes = panels(
            6, f"{dataset}: {candidate} defers above {threshold:g}", size=(side + 0.6, side)
        )
        _draw_sweeps(axes[0], axes[1], part["sweep"], threshold)
        _draw_uncertainties(axes[2], part["uncertainty"], threshold)
        _draw_metrics(axes[3], part["metrics"])
        for ax, (name, cells) in zip(axes[4:], part["confusion"].groupby("rows"), strict=True):
            _draw_confusion(
                ax, cells, f"{str(name).capitalize()} rows ({cells['coverage'].iloc[0]:.0%}), mean over seeds"
            )
        yield f"{dataset}-{candidate}", figure


def _draw_sweeps(by_threshold: Any, by_coverage: Any, sweep: pd.DataFrame, threshold: float) -> None:
    kept = sweep[sweep["rows"] == "kept"]
    by_threshold.plot(kept["threshold"], kept["value"], color=colour(1), label="accuracy of kept rows")
    by_threshold.plot(kept["threshold"], kept["coverage"], color="0.3", linestyle="--", label="coverage")
    by_threshold.axvline(threshold, color="0.6", linestyle=":")
    by_threshold.set(xlabel="Threshold", ylim=(0, 1.03))
    for index, (name, label) in enumerate(
        {"kept": "by uncertainty", "confident": "by confidence"}.items(), 1
    ):
        rows = sweep[sweep["rows"] == name]
        by_coverage.plot(
            rows["coverage"],
            rows["value"],
            ".-" if index == 1 else "x--",
            color=colour(index),
            label=label,
            markersize=3,
        )
    by_coverage.set(xlabel="Coverage", ylabel="Accuracy of kept rows")
    by_threshold.legend()
    by_coverage.legend()


def _draw_uncertainties(ax: Any, rows: pd.DataFrame, threshold: float) -> None:
    keys = dict(zip(QUANTILES, ("whislo", "q1", "med", "q3", "whishi"), strict=True))
    boxes = [
        {
            "label": f"{name} ({own['coverage'].iloc[0]:.0%})",
            **own.set_index("measure")["value"].rename(keys).to_dict(),
        }
        for name, own in rows.groupby("rows")
    ]
    ax.bxp(boxes, showfliers=False, widths=0.5, medianprops={"color": colour(1)})
    ax.axhline(threshold, color="0.6", linestyle=":")
    ax.set(ylabel="Uncertainty (5% to 95%)", xlabel="Prediction")


def _draw_metrics(ax: Any, rows: pd.DataFrame) -> None:
    for index, name in enumerate(ROWS):
        own = rows[(rows["rows"] == name) & (rows["measure"] != "coverage")]
        places = np.arange(len(own)) + (index - 1) * 0.22
        ax.vlines(places, own["lower"], own["upper"], colour(index))
        ax.plot(places, own["value"], "osD"[index], color=colour(index), label=name, markersize=4)
    ax.set_xticks(range(len(MEASURES)), MEASURES)
    ax.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), handletextpad=0, columnspacing=1)


def _draw_confusion(ax: Any, cells: pd.DataFrame, title: str) -> None:
    names = short(cells["class"].unique(), 14)
    counts = cells["value"].to_numpy().reshape(len(names), -1)
    ax.imshow(counts, cmap="Blues", vmin=0)
    ax.set(xlabel="Predicted", ylabel="True", title=title)
    if len(names) > 40:
        return
    for (row, column), value in np.ndenumerate(counts if len(names) <= 20 else []):
        if value or len(names) < 6:
            shade = "white" if value > counts.max() / 2 else "black"
            ax.text(
                column, row, f"{value:.{int(value < 100)}f}", ha="center", va="center", color=shade, size=7
            )
    ax.set_xticks(range(len(names)), names, rotation=90 * (len(names) > 2))
    ax.set(yticks=range(len(names)), yticklabels=names)
