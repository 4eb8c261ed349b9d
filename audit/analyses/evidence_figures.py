"""The figures of the UbiQVision paper."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from audit.analyses.drawing import Colours, colour, panels, short
from audit.stats.belief import Maps, dirichlet_weights

MOST_MEMBERS = 9
# Each runs from 0 to 1, so that its colours say how much is really known.
_COLOURS = {"belief": "Greens", "plausibility": "Blues", "uncertainty": "plasma", "conflict": "Reds"}


def layer_rows(
    subject: str, title: str, image: Any, names: Sequence[str], weights: Any, signed: Any, maps: Sequence[Any]
) -> pd.DataFrame:
    """One image with each member's tanh(λφ) and the fused `Maps`, as a table that can be stored."""
    labels = [f"{name} (weight {weight:.2f})" for name, weight in zip(short(names, 18), weights, strict=True)]
    members = list(zip(labels, signed, strict=True))[:MOST_MEMBERS]
    layers = [("image", image / 255), *members, *zip(Maps._fields, maps, strict=True)]
    values = [np.asarray(own, np.float32).ravel() for _, own in layers]
    return pd.DataFrame(
        {"subject": subject, "title": title, "layer": [name for name, _ in layers], "values": values}
    )


def draw_layers(layers: pd.DataFrame) -> Any:
    from matplotlib.figure import Figure

    side, members = int(np.sqrt(len(layers["values"].iloc[-1]))), len(layers) - 5
    across = min(max(members + 1, 4), 5)
    down = members // across + 2
    figure = Figure((2.7 * across + 0.6, 2.55 * down + 0.3), layout="constrained")
    grid = figure.subplots(down, across)
    image, axes = layers["values"].iloc[0].reshape(side, side, 3), [*grid.flat[: members + 1], *grid[-1, :4]]
    for ax in grid.flat:
        ax.set_axis_off()
    for place, (ax, name, values) in enumerate(zip(axes, layers["layer"], layers["values"], strict=True)):
        ax.set_title(name)
        if not place:
            ax.imshow(image)
        elif place > members:
            shown = ax.imshow(values.reshape(side, side), cmap=_COLOURS[name], vmin=0, vmax=1)
            figure.colorbar(shown, ax=ax, shrink=0.8)
        else:
            shown = ax.imshow(values.reshape(side, side), cmap="RdBu_r", vmin=-1, vmax=1)
            if place == members:
                figure.colorbar(shown, ax=ax, shrink=0.8, label="against  ←  tanh(λφ)  →  for")
    figure.suptitle(layers["title"].iloc[0], wrap=True)
    return figure


def draw_private(table: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    for names, layers in table.groupby(["dataset", "candidate", "subject"], sort=False):
        yield "-".join(map(str, names)), draw_layers(layers)


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for (dataset, candidate), own in table.groupby(["dataset", "candidate"], sort=False):
        by_measure = dict(iter(own.groupby("measure")))
        scores = [name for name in ("deletion", "insertion", "agreement", "in_mask") if name in by_measure]
        figure, axes = panels(4 + len(scores), f"{dataset}: evidence of {candidate}", 4)
        shades = {name: colours.get(name, colour(at)) for at, name in enumerate(by_measure["weight"]["map"])}
        _draw_weights(axes[0], axes[1], by_measure["weight"], by_measure["count"], list(shades.values()))
        for name, rows in by_measure["mean_mass"].groupby("map", sort=False):
            axes[2].semilogx(rows["at"], rows["value"], color=shades[name], label=short([name], 16)[0])
            axes[2].plot(rows["at"].median(), rows["value"].median(), "o", color=shades[name])
        axes[2].set(xlabel="λ (a dot is the one used)", ylabel="Mean |tanh(λφ)|", ylim=(0, 1))
        for index, name in enumerate(Maps._fields):
            rows = by_measure[f"density:{name}"]
            axes[3].semilogy(
                rows["at"],
                rows["value"].replace(0, np.nan),
                drawstyle="steps-mid",
                linestyle=["-", "--", "-.", ":"][index],
                color=colour(index + 2),
                label=name,
            )
        axes[3].set(xlabel="Fused mass", ylabel="Share of pixels", xlim=(0, 1))
        axes[3].legend(fontsize=7)
        for ax, name in zip(axes[4:], scores, strict=True):
            rows = by_measure[name]
            ax.errorbar(
                rows["value"],
                range(len(rows)),
                xerr=(rows["sd"] / np.sqrt(rows["images"])).fillna(0),
                fmt="o",
                color="0.2",
            )
            ax.set(yticks=range(len(rows)), yticklabels=short(rows["map"], 16), ylim=(len(rows) - 0.5, -0.5))
            ax.set_xlabel(f"{name} ± SE ({'lower' if name == 'deletion' else 'higher'} is better)")
        yield f"{dataset}-{candidate}", figure


def _draw_weights(
    bars: Any, lines: Any, weights: pd.DataFrame, counts: pd.DataFrame, shades: list[str]
) -> None:
    places, temperatures = range(len(weights)), np.logspace(-1, 3, 40)
    bars.bar_label(
        bars.barh(places, weights["value"], color=shades),
        fmt="{:.2f}",
        padding=2,
    )
    bars.set(
        yticks=places,
        yticklabels=short(weights["map"], 16),
        ylim=(len(places) - 0.5, -0.5),
        xlabel="Weight",
        xmargin=0.2,
    )
    means = np.array([dirichlet_weights(counts["value"].to_numpy(), each) for each in temperatures])
    for place in places:
        lines.semilogx(temperatures, means[:, place], color=shades[place])
    lines.set(xlabel="Temperature T", ylabel="Mean weight")
