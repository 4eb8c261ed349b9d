"""Each candidate's metrics within the levels of a column, and the gap between the best and the worst."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field

from audit.analyses.drawing import MARKERS, Colours, panels, short, spread_out, with_interval
from audit.analyses.levels import FEWEST_ROWS, MISSING, OTHER, is_coded, named_levels, thirds
from audit.analyses.stored import Computed, Tested
from audit.decision.design import Holdout, holdouts
from audit.errors import InputError
from audit.protocol.resolved import Strict
from audit.stats import weighted
from audit.stats.softmax import Softmax

if TYPE_CHECKING:
    from audit.analyses.study import Study

DISPARITY = "(disparity)"
UNASKED = ("age", "sex", "gender", "race", "ethnicity", "site", "hospital", "centre", "center", "scanner")
COLUMNS = ["dataset", "candidate", "column", "group", "rows", "measure", "value", "lower", "upper", "class"]


def _rising(edges: list[float]) -> list[float]:
    if not 0 < len(edges) < 20 or any(a >= b for a, b in pairwise(edges)):
        raise ValueError("give up to 19 rising edges, such as [40, 60]")
    return edges


def _by_name(columns: Any) -> Any:
    names = [columns] if isinstance(columns, str) else columns
    return dict.fromkeys(map(str, names)) if isinstance(names, list) else columns


Edges = Annotated[list[float], AfterValidator(_rising)]


class Settings(Strict):
    by: Annotated[dict[str, Edges | None], BeforeValidator(_by_name)] = Field(default_factory=dict)
    """Columns, each with the edges of its bins if it holds numbers."""
    draws: int = Field(default=1000, ge=100, le=100_000)
    candidates: list[str] | None = None


def check(study: "Study", settings: Settings) -> None:
    found = {name for holdout in holdouts(study.protocol) for name in _levels(study, holdout, settings)}
    if lacking := [name for name in settings.by if name not in found]:
        raise InputError(f"no dataset's table has a column '{lacking[0]}'.")
    if not found:
        raise InputError("name the columns, as in `subgroups: {by: [Sex, Age]}`.")


def _levels(study: "Study", holdout: Holdout, settings: Settings) -> dict[str, pd.Series]:
    """By column, each id's level. An external set's numbers are binned as the dataset's are."""
    inputs = study.audit.inputs[holdout.dataset]
    part = inputs.external[holdout.split] if holdout.external else inputs.own
    columns, found = part.columns(settings.by or UNASKED), {}
    for name, column in columns.items():
        if (edges := settings.by.get(name)) and isinstance(column.dtype, pd.CategoricalDtype):
            raise InputError(f"'{name}' holds categories, so it takes no edges.")
        like = inputs.own.columns([name]).get(name, column) if holdout.external else column
        if not edges and not is_coded(like) and not isinstance(column.dtype, pd.CategoricalDtype):
            edges = thirds(like)
        found[name] = named_levels(column, edges)
    return found


def compute(study: "Study", settings: Settings) -> Computed:
    rows: list[tuple[Any, ...]] = []
    levels = {holdout: _levels(study, holdout, settings) for holdout in holdouts(study.protocol)}
    for tested in study.tested(settings.candidates):
        groups = {
            (name, str(level)): np.flatnonzero(own == level)
            for name, column in levels[tested.holdout].items()
            if len(own := column.loc[tested.ids])
            for level in own.cat.remove_unused_categories().cat.categories
        }
        if groups:
            rows += [
                (tested.holdout.name, tested.candidate, *row)
                for row in _rows(study, tested, groups, settings.draws)
            ]
    return Computed(pd.DataFrame(rows, columns=COLUMNS))


def _rows(
    study: "Study", tested: Tested, groups: dict[tuple[str, str], Any], draws: int
) -> Iterator[tuple[Any, ...]]:
    dataset, confidence = tested.holdout.dataset, study.protocol.confidence
    # Seeds that all gave the same logits are one run.
    runs = [
        Softmax(each)
        for each in (tested.logits if np.ptp(tested.logits, axis=0).any() else tested.logits[:1])
    ]
    blocks, positive = [], study.positive(dataset)
    for weights in weighted.weightings(tested.units, draws, np.random.default_rng(0)):
        values = [
            [weighted.measures(tested.labels, run, rows, weights, positive) for rows in groups.values()]
            for run in runs
        ]
        blocks.append(weighted.mean_of_defined(np.array(values)))
    drawn = dict(zip(groups, np.concatenate(blocks, axis=2), strict=True))
    cases = {
        key: np.min(
            [weighted.evidence(tested.labels, run.predicted, tested.units, rows, positive) for run in runs], 0
        )
        for key, rows in groups.items()
    }
    for name in dict.fromkeys(name for name, _ in groups):
        own = [key for key in groups if key[0] == name]
        # A handful of rows gives no metric worth the name, and would show how single patients were judged.
        shown = [key for key in own if len(groups[key]) >= FEWEST_ROWS]
        compared = [key for key in shown if key[1] not in (OTHER, MISSING)]
        for place, measure in enumerate(weighted.MEASURES):
            subject = study.positive_name(dataset) * bool(place)
            for key in own:
                found = (
                    weighted.percentile_interval(drawn[key][place], confidence, cases[key][place])
                    if key in shown
                    else [np.nan] * 3
                )
                yield *key, len(groups[key]), measure, *found, subject
            if len(compared) > 1:
                shares, counts = (np.array([each[key][place] for key in compared]) for each in (drawn, cases))
                found = weighted.disparity_interval(shares, confidence, counts)
                yield name, DISPARITY, sum(len(groups[key]) for key in compared), measure, *found, subject


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    text = (
        "Means over seeds, with bootstrap intervals over test rows. The disparity is the best group minus "
        "the worst. Chance alone makes it positive: it shows a real gap only if its interval excludes 0."
    )
    return text, spread_out(
        table, ["dataset", "candidate", "column", "group", "rows"], "measure", with_interval(table)
    )


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for dataset, own in table[table["group"] != DISPARITY].groupby("dataset", sort=False):
        groups = own.drop_duplicates(["column", "group"])
        places = {key: place for place, key in enumerate(zip(groups["column"], groups["group"], strict=True))}
        candidates = list(own["candidate"].unique())
        tall = 1.2 + len(places) * (0.15 + 0.07 * len(candidates))
        figure, axes = panels(len(weighted.MEASURES), f"{dataset}: subgroups", 5, (2.5, tall), sharey=True)
        for ax, measure in zip(axes, weighted.MEASURES, strict=True):
            for index, name in enumerate(candidates):
                rows = own[(own["measure"] == measure) & (own["candidate"] == name)]
                y = np.array([places[key] for key in zip(rows["column"], rows["group"], strict=True)])
                y = y + ((index + 0.5) / len(candidates) - 0.5) * 0.75
                ax.hlines(y, rows["lower"], rows["upper"], colours[name], linewidth=1)
                ax.plot(rows["value"], y, MARKERS[index % len(MARKERS)], color=colours[name], markersize=3.5)
            for place in np.flatnonzero(groups["column"].to_numpy()[1:] != groups["column"].to_numpy()[:-1]):
                ax.axhline(place + 0.5, color="0.8", linewidth=0.8)
            ax.set_title(measure)
        names = zip(short(groups["column"], 18), short(groups["group"], 22), groups["rows"], strict=True)
        axes[0].set(
            yticks=range(len(places)),
            yticklabels=[f"{a}: {b} (n = {n:,})" for a, b, n in names],
            ylim=(len(places) - 0.5, -0.5),
        )
        figure.legend(
            axes[0].get_lines()[: len(candidates)], short(candidates), loc="outside lower center", ncols=5
        )
        yield str(dataset), figure
