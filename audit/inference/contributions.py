"""Why a model of a table gave a row its probability."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from audit.analyses.attribution import Attribution, attribute
from audit.analyses.drawing import colour, panels, short
from audit.data.feature_schema import UNSEEN, Feature
from audit.inference.inputs import Given, read_rows
from audit.inference.predictor import Predictor
from audit.training.estimators import members

SHOWN = 12


def contributions(predictor: Predictor, given: Given, target: int | None) -> pd.DataFrame:
    """A line for each row and feature. `base` plus a row's contributions is its raw `probability`."""
    schema, seen = predictor.schema, dict[str, Attribution]()
    assert schema
    (names, values), runs = read_rows(given, schema), predictor.trained.runs
    base, shap = np.zeros(len(predictor.classes)), np.zeros((*values.shape, len(predictor.classes)))
    for part, weight in (
        (part, weight) for run in runs for part, weight in zip(run.members, run.weights, strict=True)
    ):
        fitted = predictor.models[part.key]
        inputs, parts = fitted.inputs(values, schema), members(fitted.model)
        origins = [schema.names.index(fitted.encoder.schema.names[place]) for place in fitted.encoder.origins]
        for key, member in parts.items():
            if not key or key not in seen:
                with warnings.catch_warnings(action="ignore"), predictor.explaining_errors(part):
                    seen[key] = attribute(member, inputs, fitted.background, origins, values.shape[1])
            share = weight / len(runs) / len(parts)
            base, shap = base + share * seen[key].base, shap + share * seen[key].values
    predicted = predictor.predict(given)["predicted"].map(predictor.classes.index).to_numpy()
    classes = predicted if target is None else np.full(len(values), target)
    own = shap[np.arange(len(values)), :, classes]
    by_row = {**names, "class": np.array(predictor.classes, object)[classes]}
    totals = {"base": base[classes], "probability": base[classes] + own.sum(1)}
    return pd.DataFrame(
        {
            **{name: np.repeat(column, own.shape[1]) for name, column in by_row.items()},
            "feature": np.tile(np.array(schema.names, object), len(own)),
            "value": [_shown(*cell) for row in values for cell in zip(schema.features, row, strict=True)],
            "contribution": own.ravel(),
            **{name: np.repeat(column, own.shape[1]) for name, column in totals.items()},
        }
    )


def _shown(feature: Feature, value: float) -> str | float:
    if feature.kind != "categories" or np.isnan(value):
        return float(value)
    return "(unseen)" if value == UNSEEN else feature.categories[int(value)]


def draw(table: pd.DataFrame, features: int, rows: int) -> Iterator[tuple[str, Any]]:
    """The first rows, each by its number."""
    for number in range(min(rows, len(table) // features)):
        own = table.iloc[number * features : (number + 1) * features].sort_values(
            "contribution", key=abs, ascending=False
        )
        first, shown, rest = own.iloc[0], own.iloc[:SHOWN], own["contribution"].iloc[SHOWN:]
        cells = [
            value if isinstance(value, str) else "missing" if np.isnan(value) else f"{value:g}"
            for value in shown["value"]
        ]
        labels = [
            f"{name} = {cell}" for name, cell in zip(short(shown["feature"]), short(cells, 16), strict=True)
        ]
        labels += [f"{len(rest)} other features"] * bool(len(rest))
        sizes = [*shown["contribution"], rest.sum()][: len(labels)]
        change = f"goes from {first['base']:.2f} to {first['probability']:.2f}"
        title = f"Row {first['id']}: the probability of {short([first['class']])[0]} {change}"
        figure, (ax,) = panels(1, title, size=(6.5, 0.8 + 0.25 * len(labels)))
        bars = ax.barh(range(len(labels)), sizes, color=[colour(int(size > 0)) for size in sizes])
        ax.bar_label(bars, fmt="{:+.3f}", padding=2)
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.use_sticky_edges = False
        ax.set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.5, -0.5), xmargin=0.2)
        ax.set_xlabel("Contribution (SHAP), before calibration")
        yield str(number), figure
