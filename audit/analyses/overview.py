"""Class balance, missing values, and each feature by class."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from audit.analyses.drawing import Colours, colour, panels, short, spread_out
from audit.analyses.levels import FEWEST_ROWS, is_coded, named_levels
from audit.analyses.stored import Computed
from audit.data.manifest import SPLITS
from audit.protocol.resolved import Strict

if TYPE_CHECKING:
    from audit.analyses.study import Study

DRAWN = 11
FEWEST_FOR_QUARTILES = 20


class Settings(Strict):
    pass


def compute(study: "Study", settings: Settings) -> Computed:
    rows: list[tuple[Any, ...]] = []
    for name, inputs in study.audit.inputs.items():
        manifest = inputs.own.manifest
        counts = pd.crosstab(manifest.rows["label"], manifest.splits())
        rows += [
            (name, "", label, split, "rows", counts.loc[label, split])
            for label in counts.index
            for split in SPLITS
            if split in counts
        ]
    for name, part in study.tables():
        labels = part.manifest.rows["label"].astype("category")
        for feature, column in study.features(part).items():
            rows.append((name, feature, "", "", "missing", column.isna().sum()))
            rows += [(name, feature, *row) for row in _by_class(column, labels)]
    table = pd.DataFrame(rows, columns=["dataset", "feature", "class", "level", "measure", "value"])
    return Computed(table.astype({"value": float}))


def _by_class(column: pd.Series, labels: pd.Series) -> Iterator[tuple[Any, ...]]:
    """No minimum, no maximum and nothing of a tiny class: those are some patient's values."""
    coded = is_coded(column)
    for label, own in (named_levels(column) if coded else column.dropna()).groupby(labels, observed=True):
        if len(own) < (FEWEST_ROWS if coded else FEWEST_FOR_QUARTILES):
            continue
        if coded:
            yield from ((label, *item) for item in _shares(own))
        else:
            names, values = (
                ("mean", "sd", "q25", "median", "q75"),
                [own.mean(), own.std(), *own.quantile([0.25, 0.5, 0.75])],
            )
            yield from ((label, "", name, value) for name, value in zip(names, values, strict=True))


def _shares(levels: pd.Series) -> Iterator[tuple[Any, ...]]:
    for level, share in levels.value_counts(normalize=True, sort=False).items():
        yield level, "share", share


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    counts, missing = (table[table["measure"] == measure] for measure in ("rows", "missing"))
    text = "Rows of each class, in the first fold if there are folds."
    if len(missing):
        text += f" {(missing['value'] > 0).sum()} of {len(missing)} features have missing values."
    return text, spread_out(counts, ["dataset", "class"], "level", counts["value"].map("{:,.0f}".format))


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for dataset, own in table.groupby("dataset", sort=False):
        counts = own[own["measure"] == "rows"].groupby("class", sort=False)["value"].sum()
        missing = own[own["measure"] == "missing"].set_index("feature")["value"]
        missing = missing[missing > 0].nlargest(20) / counts.sum()
        features = _most_telling(own)[: DRAWN - bool(len(missing))]
        tall = max(2.2, 0.17 * max(len(counts), len(missing)))
        title = f"{dataset}: classes" + ", and the features that differ most between them" * bool(features)
        figure, axes = panels(1 + bool(len(missing)) + len(features), title, 4, (3.1, tall))
        bars = axes[0].barh(range(len(counts)), counts, color=[colour(index) for index in range(len(counts))])
        axes[0].bar_label(bars, fmt="{:,.0f}", padding=2)
        axes[0].set(
            yticks=range(len(counts)), yticklabels=short(counts.index, 16), title="Rows", xmargin=0.25
        )
        if len(missing):
            axes[1].barh(range(len(missing)), missing, color="0.5")
            axes[1].set(
                yticks=range(len(missing)), yticklabels=short(missing.index, 20), title="Share missing"
            )
        for ax, feature in zip(axes[len(axes) - len(features) :], features, strict=False):
            _draw_feature(ax, own[(own["feature"] == feature) & (own["class"] != "")], list(counts.index))
        for ax in axes:
            ax.invert_yaxis()
        yield str(dataset), figure


def _most_telling(rows: pd.DataFrame) -> list[str]:
    """By the largest gap between two classes, in standard deviations."""
    middle = rows[rows["measure"].isin(["mean", "share"])].groupby(["feature", "level"])["value"]
    share, sd = middle.mean(), rows[rows["measure"] == "sd"].groupby(["feature", "level"])["value"].mean()
    scale = sd.reindex(share.index).fillna((share * (1 - share)).abs() ** 0.5)
    return list(((middle.max() - middle.min()) / scale).groupby("feature").max().nlargest(DRAWN).index)


def _draw_feature(ax: Any, rows: pd.DataFrame, classes: list[str]) -> None:
    levels, height = list(rows["level"].unique()), 0.8 / len(classes)
    for label, own in rows.groupby("class", sort=False):
        index = classes.index(str(label))
        if levels == [""]:
            value = own.set_index("measure")["value"]
            ax.plot(
                value[["q25", "q75"]], [index] * 2, color=colour(index), linewidth=8, solid_capstyle="butt"
            )
            ax.plot(value["median"], index, "|", color="white", markersize=8, markeredgewidth=2)
        else:
            ax.barh(
                np.arange(len(own)) + (index + 0.5) * height - 0.4, own["value"], height, color=colour(index)
            )
    names, label = (classes, "quartiles") if levels == [""] else (levels, "share of the class")
    ax.set(
        yticks=range(len(names)), yticklabels=short(names, 16), ylim=(-0.6, len(names) - 0.4), xlabel=label
    )
    ax.set_title(short(rows["feature"])[0])
