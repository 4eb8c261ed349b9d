"""How strongly each feature goes with the label, by itself. That says nothing about causes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from audit.analyses.drawing import Colours, colour, panels, short
from audit.analyses.levels import is_coded
from audit.analyses.stored import Computed
from audit.errors import InputError
from audit.protocol.resolved import Share, Strict

if TYPE_CHECKING:
    from audit.analyses.study import Study

SHOWN = 30
NAMES = {
    "cramers_v": "Cramér's V",
    "point_biserial": "point-biserial r",
    "correlation_ratio": "correlation ratio",
}


class Settings(Strict):
    threshold: Share = 0.1


def check(study: "Study", settings: Settings) -> None:
    if all(dataset.kind != "table" for dataset in study.protocol.datasets.values()):
        raise InputError("it needs a table of features.")


def compute(study: "Study", settings: Settings) -> Computed:
    rows = []
    for name, part in study.tables():
        labels, positive = part.manifest.rows["label"].to_numpy(object), study.positive_name(name)
        for feature, column in study.features(part).items():
            known = column.notna().to_numpy()
            measure, value = association(column[known], labels[known], positive)
            signed = positive if measure == "point_biserial" else ""
            rows.append((name, feature, measure, value, known.sum(), abs(value) > settings.threshold, signed))
    return Computed(
        pd.DataFrame(rows, columns=["dataset", "feature", "measure", "value", "rows", "flagged", "positive"])
    )


def association(column: pd.Series, labels: Any, positive: str) -> tuple[str, float]:
    """Of rows with a value. NaN if the feature or the label never varies there."""
    from scipy.stats import chi2_contingency

    varies = column.nunique() > 1 < len(set(labels))
    if is_coded(column):
        if not varies:
            return "cramers_v", np.nan
        counts = pd.crosstab(pd.factorize(column)[0], labels).to_numpy()
        # With Yates's correction, which applies to 2 x 2 tables.
        return "cramers_v", float(
            np.sqrt(chi2_contingency(counts).statistic / len(column) / (min(counts.shape) - 1))
        )
    if positive:
        varies = varies and positive in labels
        return "point_biserial", float(np.corrcoef(column, labels == positive)[0, 1]) if varies else np.nan
    means = column.groupby(labels).transform("mean")
    return "correlation_ratio", float(means.std() / column.std()) if varies else np.nan


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    ordered = table.dropna(subset="value").sort_values("value", key=abs, ascending=False, kind="stable")
    return ordered.groupby("dataset", sort=False).head(SHOWN).sort_values("dataset", kind="stable")


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    rows = _strongest(table)
    rows = rows.assign(measure=rows["measure"].map(NAMES), value=rows["value"].map("{:.3f}".format))
    text = (
        f"{table['flagged'].sum()} of {len(table)} features are flagged, over all rows that have a value. "
        "These are associations, and say nothing about causes."
    )
    return text, rows.assign(flagged=rows["flagged"].map({True: "yes", False: "no"}))[
        ["dataset", "feature", "measure", "value", "flagged"]
    ]


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for dataset, own in _strongest(table).groupby("dataset", sort=False):
        figure, (ax,) = panels(1, f"{dataset}: association with the label", size=(6, 1.1 + 0.2 * len(own)))
        for index, (measure, name) in enumerate(NAMES.items()):
            if len(places := np.flatnonzero(own["measure"] == measure)):
                rows = own.iloc[places]
                towards = f", towards {short(rows['positive'], 16)[0]}" if measure == "point_biserial" else ""
                ax.barh(places, rows["value"], color=colour(index), label=name + towards)
        for label, flagged in zip(
            ax.set_yticks(range(len(own)), short(own["feature"])), own["flagged"], strict=True
        ):
            label.label1.set_fontweight("bold" if flagged else "normal")
        ax.set(ylim=(len(own) - 0.5, -0.5), xlabel="Flagged features are in bold")
        ax.axvline(0, color="0.3", linewidth=0.8)
        figure.legend(loc="outside lower center", ncols=2)
        yield str(dataset), figure
