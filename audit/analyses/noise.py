"""Gaussian noise on one view's input, or on the only one: the multiview paper, section 5.6.2."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.analyses.drawing import MARKERS, Colours, panels, short, spread_out
from audit.analyses.networks import networks, require_networks
from audit.analyses.stored import Computed
from audit.protocol.resolved import Strict

if TYPE_CHECKING:
    from audit.analyses.study import Study

COLUMNS = ["dataset", "candidate", "sigma", "measure", "value", "sd", "seeds"]
PANELS = {
    "accuracy": "Accuracy",
    "uncertainty": "The model's own uncertainty",
    "confidence": "Top probability",
}
OF_VIEWS = {
    "noisy_share": "noisy view's share of the strength",
    "follows_noisy": "fused class is the noisy view's",
    "clean_accuracy": "accuracy of the clean views alone",
}
SHOWN = 7


class Settings(Strict):
    sigmas: list[Annotated[float, Field(ge=0, le=1e12)]] = Field(
        default=[float(f"1e{power}") for power in range(-2, 10)], min_length=1, max_length=100
    )
    """In units of the normalised input. A σ of 0 is always added."""
    candidates: list[str] | None = None
    seeds: int | None = Field(default=None, ge=1)
    rows: int = Field(default=1000, ge=1)
    """At most so many of each test split."""


def check(study: "Study", settings: Settings) -> None:
    require_networks(study, settings.candidates)


def compute(study: "Study", settings: Settings) -> Computed:
    sigmas = sorted({0.0, *settings.sigmas})
    keys = {owner: study.keys(*owner, settings.seeds) for owner in networks(study, settings.candidates)}
    work = {key: study.rows(key, ["test"]) for own in keys.values() for key in own}
    answers = study.each("audit.analyses.noise_sweep:sweep", work, sigmas, settings.rows)
    rows = []
    for owner, own in keys.items():
        for measure in answers[own[0]] if own else ():
            folds = len(study.protocol.datasets[owner[0]].fold_numbers)
            # A seed's folds are pooled, as sums over their rows.
            found = np.array([answers[key][measure] for key in own]).reshape(-1, folds, len(sigmas), 2).sum(1)
            for sigma, (totals, counts) in zip(sigmas, found.transpose(1, 2, 0), strict=True):
                if len(values := totals[counts > 0] / counts[counts > 0]):
                    spread = values.std(ddof=1) if len(values) > 1 else np.nan
                    rows.append((*owner, sigma, measure, values.mean(), spread, len(values)))
    return Computed(pd.DataFrame(rows, columns=COLUMNS))


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    sigmas = np.sort(table["sigma"].unique())
    # Most happens at the start of a sweep over powers of ten.
    shown = table[table["sigma"].isin([*sigmas[: SHOWN - 1], sigmas[-1]])]
    overflowed = table.loc[(table["measure"] == "not_finite") & (table["value"] > 0), "candidate"].unique()
    rows = shown[shown["measure"].isin(["accuracy", "uncertainty", *OF_VIEWS])]
    text = (
        "Means over seeds on test images, with the same Gaussian noise for every candidate. A model with "
        "several views gets it on the first alone, and any other on its only input."
    )
    if rows["measure"].isin(OF_VIEWS).any():
        text += (
            " noisy_share is that view's share of the Dirichlet strength, follows_noisy how often the fused "
            "class is that view's where the clean views disagree with it, and clean_accuracy theirs alone."
        )
    if len(overflowed):
        text += f" Some outputs of {', '.join(overflowed)} were not finite, and count as wrong."
    wide = rows.sort_values("sigma", kind="stable").assign(sigma=rows["sigma"].map("σ = {:g}".format))
    return text, spread_out(
        wide, ["dataset", "candidate", "measure"], "sigma", wide["value"].map("{:.3f}".format)
    )


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for dataset, rows in table.groupby("dataset", sort=False):
        sigmas, names = np.sort(rows["sigma"].unique()), list(rows["candidate"].unique())
        measures = [measure for measure in PANELS if (rows["measure"] == measure).any()]
        fusing = rows.loc[rows["measure"].isin(OF_VIEWS), "candidate"].unique()
        title = f"{dataset}: noise on the first view, or the only one. Mean ± SD over seeds"
        figure, axes = panels(len(measures) + len(fusing), title, across=2, size=(4.6, 3))
        curves = dict(iter(rows.groupby(["candidate", "measure"])))
        for ax, measure in zip(axes, measures, strict=False):
            for index, name in enumerate(names):
                if (name, measure) in curves:
                    _curve(ax, curves[name, measure], sigmas, colours[name], index, short([name])[0])
            ax.set(title=PANELS[measure])
        for ax, name in zip(axes[len(measures) :], fusing, strict=True):
            for index, (measure, label) in enumerate(OF_VIEWS.items()):
                if (name, measure) in curves:
                    _curve(ax, curves[name, measure], sigmas, str(0.3 * index), index, label)
            ax.set(title=f"The views of {short([name])[0]}")
            ax.legend(fontsize=8)
        for ax in axes:
            ticks = [f"{sigma:.3g}".replace("e+0", "e").replace("e+", "e") for sigma in sigmas]
            step = 1 + len(sigmas) // 20
            ax.set_xticks(range(0, len(sigmas), step), ticks[::step], rotation=45)
            ax.set(xlabel="σ", ylim=(-0.03, 1.03))
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        yield str(dataset), figure


def _curve(ax: Any, rows: pd.DataFrame, sigmas: Any, shade: str, index: int, label: str) -> None:
    places, value, spread = np.searchsorted(sigmas, rows["sigma"]), rows["value"], rows["sd"].fillna(0)
    ax.plot(places, value, marker=MARKERS[index % len(MARKERS)], markersize=3, color=shade, label=label)
    ax.fill_between(places, value - spread, value + spread, color=shade, alpha=0.12, linewidth=0)
