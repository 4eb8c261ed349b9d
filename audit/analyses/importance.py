"""Which columns an estimator relies on: SHAP, permutation and native importance, and how far they agree."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import Field

from audit.analyses.drawing import MARKERS, Colours, colour, panels, short, spread_out
from audit.analyses.stored import Computed
from audit.errors import InputError
from audit.protocol.resolved import Strict
from audit.stats.weighted import mean_of_defined
from audit.store.trials import TrialKey

if TYPE_CHECKING:
    from audit.analyses.study import Study

METHODS = ("shap", "permutation", "native")
SHOWN = 15
COLUMNS = ["dataset", "candidate", "feature", "measure", "value", "sd", "raw"]


class Settings(Strict):
    candidates: list[str] | None = None
    seeds: int | None = Field(default=None, ge=1)
    shap_rows: int = Field(default=200, ge=1, le=100_000)
    permutation_rows: int = Field(default=2000, ge=2, le=100_000)
    repeats: int = Field(default=5, ge=1, le=100)


def _subjects(study: "Study", settings: Settings) -> list[tuple[str, str]]:
    return [
        (dataset, name)
        for dataset, facts in study.protocol.datasets.items()
        for name in study.candidates(dataset, settings.candidates)
        if facts.kind == "table" and study.protocol.candidates[name].kind == "estimator"
    ]


def check(study: "Study", settings: Settings) -> None:
    if not _subjects(study, settings):
        raise InputError("it needs an estimator on a table of features.")


def compute(study: "Study", settings: Settings) -> Computed:
    keys = {owner: study.keys(*owner, settings.seeds) for owner in _subjects(study, settings)}
    # A model that ignores its seed is looked at once.
    firsts: dict[tuple[Any, ...], TrialKey] = {}
    stands_for = {
        key: firsts.setdefault((*key[:2], study.trials[key].record.predictions_sha256), key)
        for own in keys.values()
        for key in own
    }
    work = {key: study.rows(key, ["test"]) for key in firsts.values()}
    sizes = settings.shap_rows, settings.permutation_rows, settings.repeats
    answers = study.each("audit.analyses.importance_views:views", work, *sizes)
    rows, swarms = [], []
    for owner, own in keys.items():
        if found := [answers[stands_for[key]] for key in own]:
            folds = len(study.protocol.datasets[owner[0]].fold_numbers)
            rows += [(*owner, *row) for row in _rows(found, folds)]
            swarms.append(_swarm(study, owner, found[:folds]))
    return Computed(pd.DataFrame(rows, columns=COLUMNS), pd.concat(swarms) if swarms else None)


def _rows(found: Sequence[Any], folds: int) -> Iterator[tuple[Any, ...]]:
    features = found[0].features
    raw = {
        method: np.array([each.scores[method] for each in found]).reshape(-1, folds, len(features)).mean(1)
        for method in found[0].scores
    }
    # Each seed's values as shares of its largest. Shuffling a useless column helps as often as it harms.
    scaled = {
        name: np.maximum(own, 0) / np.maximum(own.max(1, keepdims=True), 1e-300) for name, own in raw.items()
    }
    scaled["consensus"] = np.mean(list(scaled.values()), axis=0)
    for name, own in scaled.items():
        unscaled = raw[name].mean(0) if name in raw else [np.nan] * len(features)
        spread = own.std(0, ddof=1) if len(own) > 1 else [np.nan] * len(features)
        yield from zip(features, [name] * len(features), own.mean(0), spread, unscaled, strict=True)
    for first, second in combinations(raw, 2):
        yield (
            "",
            f"spearman:{first}:{second}",
            _spearman(raw[first].mean(0), raw[second].mean(0)),
            np.nan,
            np.nan,
        )
    for name, own in (raw | {"consensus": scaled["consensus"]}).items():
        if len(own) > 1:
            pairs = _rank_correlations(own)[np.triu_indices(len(own), 1)]
            yield "", f"stability:{name}", float(mean_of_defined(pairs)), np.nan, np.nan


def _spearman(first: Any, second: Any) -> float:
    return float(_rank_correlations(np.array([first, second]))[0, 1])


def _rank_correlations(rows: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # a row of equal values has none
        return np.corrcoef(pd.DataFrame(rows).rank(axis=1).to_numpy())


def _swarm(study: "Study", owner: tuple[str, str], found: Sequence[Any]) -> pd.DataFrame:
    """The first seed's SHAP values for the positive class, or else for the class that they move most."""
    shap, values = (np.concatenate([getattr(each, name) for each in found]) for name in ("shap", "values"))
    positive = study.positive(owner[0])
    place = int(np.abs(shap).sum((0, 1)).argmax()) if positive is None else positive
    columns = {
        "class": study.protocol.datasets[owner[0]].classes[place],
        "feature": np.tile(found[0].features, len(shap)),
        "shap": shap[:, :, place].ravel(),
        "value": values.ravel(),
        "is_category": np.tile(found[0].categorical, len(shap)),
    }
    return pd.DataFrame({"dataset": owner[0], "candidate": owner[1], **columns})


def _leading(rows: pd.DataFrame, count: int) -> list[str]:
    return rows[rows["measure"] == "consensus"].nlargest(count, "value")["feature"].tolist()


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    rows = table[table["measure"].str.startswith(("spearman", "stability:consensus"))]
    names = (
        rows["measure"].str.replace("spearman:", "").str.replace(":consensus", "").str.replace(":", " and ")
    )
    wide = spread_out(
        rows.assign(measure=names), ["dataset", "candidate"], "measure", rows["value"].map("{:.2f}".format)
    )
    owners = table.groupby(["dataset", "candidate"])
    leading = [
        ", ".join(_leading(owners.get_group(tuple(owner)), 3))
        for owner in wide[["dataset", "candidate"]].to_numpy()
    ]
    text = (
        "The features that lead the consensus, Spearman's correlation between the methods, and its mean "
        "between seeds (stability). Importance says what a model uses, not what causes the outcome."
    )
    wide.insert(2, "leading features", leading)
    return text, wide


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for dataset, rows in table.groupby("dataset", sort=False):
        by_candidate, count = rows.groupby("candidate", sort=False), min(SHOWN, rows["feature"].nunique())
        title = f"{dataset}: importance as a share of the largest, mean over seeds"
        figure, axes = panels(by_candidate.ngroups, title, size=(4.2, 0.9 + 0.19 * count))
        handles = {}
        for ax, (candidate, own) in zip(axes, by_candidate, strict=True):
            features, own = _leading(own, SHOWN), own.set_index(["measure", "feature"]).sort_index()
            places, consensus = range(len(features)), own.loc["consensus"].loc[features]
            handles["consensus ± SD"] = ax.barh(
                places, consensus["value"], xerr=consensus["sd"].fillna(0), color="0.85", ecolor="0.5"
            )
            for index, method in enumerate(METHODS):
                if method in own.index:
                    values = own.loc[method].loc[features, "value"]
                    (handles[method],) = ax.plot(
                        values, places, MARKERS[index], color=colour(index), markersize=3.5
                    )
            ax.set(
                yticks=places,
                yticklabels=short(features, 24),
                ylim=(len(features) - 0.5, -0.5),
                title=candidate,
            )
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)
        yield str(dataset), figure


def draw_private(table: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    """Beeswarms, in which each dot is a patient."""
    for dataset, rows in table.groupby("dataset", sort=False):
        by_candidate, count = rows.groupby("candidate", sort=False), min(SHOWN, rows["feature"].nunique())
        figure, axes = panels(
            by_candidate.ngroups,
            f"{dataset}: SHAP values of test rows, first seed",
            size=(4.4, 1 + 0.22 * count),
        )
        for ax, (candidate, own) in zip(axes, by_candidate, strict=True):
            features = list(own["shap"].abs().groupby(own["feature"].to_numpy()).mean().nlargest(SHOWN).index)
            own = own[own["feature"].isin(features)].reset_index(drop=True)
            # Dots that share a narrow bin are stacked to either side.
            bins = own.groupby(["feature", (own["shap"] / (np.ptp(own["shap"]) or 1) * 80).round()])
            offset = (bins.cumcount() + 1) // 2 * (-1) ** bins.cumcount()
            height = own["feature"].map(features.index) + 0.4 * offset / offset.abs().groupby(
                own["feature"]
            ).transform("max").clip(lower=4)
            rank = own.groupby("feature")["value"].rank(pct=True).mask(own["is_category"])
            ax.scatter(own["shap"][rank.isna()], height[rank.isna()], 6, "0.6", linewidths=0)
            dots = ax.scatter(own["shap"], height, 6, rank, cmap="viridis", vmin=0, vmax=1, linewidths=0)
            ax.axvline(0, color="0.6", linewidth=0.8)
            ax.set(
                yticks=range(len(features)), yticklabels=short(features, 24), ylim=(len(features) - 0.5, -0.5)
            )
            ax.set(title=candidate, xlabel=f"Change in the probability of {short(own['class'], 16)[0]}")
        figure.colorbar(dots, ax=axes, shrink=0.6, label="Rank of the value (grey: a category, or missing)")
        yield str(dataset), figure
