"""Checkpoints on another labelled manifest, through a mapping of its classes (audit paper, section 4.7)."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from audit.analyses.drawing import Colours, panels, short, spread_out
from audit.analyses.stored import Computed
from audit.data.groups import group_key
from audit.decision.evidence import temperature_of
from audit.errors import InputError, suggestion
from audit.protocol.resolved import Strict
from audit.protocol.schema import Name, class_name
from audit.stats import metrics
from audit.stats.softmax import Softmax

if TYPE_CHECKING:
    from audit.analyses.study import Study

MEASURES = ("macro_f1", "accuracy", "outside", "ece", "ts_ece")
COLUMNS = ["dataset", "target", "candidate", "seed", "fold", "rows", "left_out", "measure", "value"]


class Target(Strict):
    # The places of files stay out of the results.
    manifest: str = Field(exclude=True)
    root: str | None = Field(default=None, exclude=True)
    classes: dict[str, Annotated[str, BeforeValidator(class_name)]] | None = Field(default=None, min_length=1)
    """From its classes to the dataset's. By default those with the same names."""
    dataset: str | None = None


class Settings(Strict):
    targets: dict[Name, Target] = Field(min_length=1)
    candidates: list[str] | None = None
    seeds: int | None = Field(default=None, ge=1)


def files(study: "Study", settings: Settings) -> list[Path]:
    return [study.audit.file.beside(target.manifest) for target in settings.targets.values()]


def check(study: "Study", settings: Settings) -> None:
    for target in settings.targets.values():
        _open(study, target)


def _open(study: "Study", target: Target) -> tuple[str, Any, dict[str, int]]:
    """The source dataset, the other manifest with its data, and the source's class for each mapped one."""
    datasets = study.protocol.datasets
    if target.dataset not in datasets and (target.dataset or len(datasets) > 1):
        raise InputError(
            f"`dataset` must say whose checkpoints to use. {suggestion(target.dataset or '', datasets)}"
        )
    dataset = target.dataset or next(iter(datasets))
    part = study.other(dataset, target.manifest, target.root)
    theirs = {group_key(name): name for name in part.manifest.classes}
    ours = {group_key(name): place for place, name in enumerate(datasets[dataset].classes)}
    mapping = target.classes or {name: name for key, name in theirs.items() if key in ours}
    for first, second in mapping.items():
        if group_key(first) not in theirs:
            raise InputError(
                f"{target.manifest} has no class '{first}'. {suggestion(first, theirs.values())}"
            )
        if group_key(second) not in ours:
            raise InputError(
                f"'{dataset}' has no class '{second}'. {suggestion(second, datasets[dataset].classes)}"
            )
    if not mapping:
        raise InputError(f"{target.manifest} shares no class name with '{dataset}'. Map them with `classes`.")
    return (
        dataset,
        part,
        {theirs[group_key(first)]: ours[group_key(second)] for first, second in mapping.items()},
    )


def compute(study: "Study", settings: Settings) -> Computed:
    rows = []
    for name, target in settings.targets.items():
        dataset, part, mapping = _open(study, target)
        listed = part.manifest.rows[part.manifest.rows["label"].isin(mapping)]
        clean = listed[~listed["id"].isin(study.shared_with(dataset, part))]
        if clean.empty:
            raise InputError(
                f"{target.manifest}: all of its mapped rows are copies or patients of '{dataset}'."
            )
        trained = [
            each
            for each in study.candidates(dataset, settings.candidates)
            if study.protocol.candidates[each].kind in ("network", "estimator")
        ]
        keys = [key for each in trained for key in study.keys(dataset, each, settings.seeds)]
        labels, by_size = (
            clean["label"].map(mapping),
            {size: part.chosen_rows(clean.index, size) for size in {study.image_size(key) for key in keys}},
        )
        work = {key: {name: by_size[study.image_size(key)]} for key in keys}
        for key, logits in study.each("audit.running.predicting:logits", work).items():
            truth = labels.set_axis(clean["id"]).loc[work[key][name].ids].to_numpy()
            temperature = temperature_of(study.trials[key], study.protocol.datasets[dataset])
            found = restricted(truth, logits, sorted(set(mapping.values())), temperature)
            rows += [
                (dataset, name, *key[1:], len(clean), len(listed) - len(clean), *item)
                for item in found.items()
            ]
    return Computed(pd.DataFrame(rows, columns=COLUMNS).astype({"fold": "Int64", "value": float}))


def restricted(labels: Any, logits: Any, mapped: list[int], temperature: float | None) -> dict[str, float]:
    """The prediction is over all the source's classes, and one outside the mapped classes is wrong."""
    softmax = Softmax(logits)
    hits, support, calls = metrics.class_counts(labels, softmax.predicted, softmax.classes)
    return {
        "macro_f1": float(np.mean((2 * hits / np.maximum(support + calls, 1))[support > 0])),
        "accuracy": metrics.accuracy(labels, softmax.predicted),
        "outside": float(np.mean(~np.isin(softmax.predicted, mapped))),
        "ece": metrics.ece(labels, softmax),
        "ts_ece": np.nan if temperature is None else metrics.ece(labels, Softmax(logits / temperature)),
    }


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    index = ["dataset", "target", "candidate", "rows", "left_out"]
    found = (
        table.dropna(subset="value")
        .groupby([*index, "measure"], sort=False)["value"]
        .agg(["mean", "std"])
        .reset_index()
    )
    cells = found["mean"].map("{:.3f}".format) + found["std"].map(
        lambda sd: "" if np.isnan(sd) else f" ± {sd:.3f}"
    )
    text = (
        "Mean ± SD over checkpoints, with the source's classes and temperature. 'outside' is the share "
        "of predictions outside the mapped classes, and 'left_out' counts the source's copies and patients."
    )
    return text, spread_out(found, index, "measure", cells)


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for (dataset, target), own in table.groupby(["dataset", "target"], sort=False):
        names = list(own["candidate"].unique())
        title = f"From {dataset} to {target} ({own['rows'].iloc[0]:,} rows). Each mark is a checkpoint"
        figure, axes = panels(len(MEASURES), title, 5, (2.3, 1 + 0.3 * len(names)), sharey=True)
        for ax, measure in zip(axes, MEASURES, strict=True):
            rows = own[own["measure"] == measure]
            places = rows["candidate"].map(names.index)
            ax.scatter(rows["value"], places, 16, rows["candidate"].map(colours), alpha=0.7)
            ax.set(
                title=measure,
                yticks=range(len(names)),
                yticklabels=short(names),
                ylim=(len(names) - 0.5, -0.5),
            )
            ax.locator_params("x", nbins=4)
        yield f"{dataset}-{target}", figure
