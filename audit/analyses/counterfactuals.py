"""Checkpoints evaluated again with a part forced or left out (audit paper, sections 3.9 and 4.3)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import rel_entr

from audit.analyses.drawing import Colours, colour, panels, short, spread_out
from audit.analyses.stored import Computed
from audit.decision.design import Holdout
from audit.decision.evidence import temperature_of
from audit.decision.scores import score
from audit.errors import InputError, suggestion
from audit.protocol.resolved import Strict
from audit.stats.catalogue import COUNTS, PER_CLASS, base_metric
from audit.stats.softmax import Softmax
from audit.store.trials import TrialKey

if TYPE_CHECKING:
    from audit.analyses.study import Study

OBSERVED, BRANCHES = "observed", "gate 0 against gate 1"
COLUMNS = ["dataset", "candidate", "seed", "fold", "variant", "set", "measure", "value"]


class Settings(Strict):
    candidates: list[str] | None = None
    seeds: int = Field(default=3, ge=1)
    batch_sizes: list[Annotated[int, Field(ge=1, le=4096)]] = Field(default=[1, 4, 16, 32])
    bypass: dict[str, list[str]] = Field(default_factory=dict)
    """By candidate, the submodules whose input is passed on in place of their output."""
    zero: dict[str, list[str]] = Field(default_factory=dict)


class Variant(NamedTuple):
    batch_size: int | None = None
    gate: float | None = None
    fixed_reference: bool = False
    bypass: str = ""
    zero: str = ""


def _variants(study: "Study", name: str, settings: Settings) -> dict[str, Variant]:
    model, found = study.protocol.candidates[name].model, {}
    if model == "full":
        found = {f"gate {value}": Variant(gate=value) for value in (0, 1)}
        for size in settings.batch_sizes:
            found[f"batch {size}, quantile"] = Variant(size)
            found[f"batch {size}, fixed"] = Variant(size, fixed_reference=True)
    found |= {f"bypass {module}": Variant(bypass=module) for module in settings.bypass.get(name, [])}
    found |= {f"zero {module}": Variant(zero=module) for module in settings.zero.get(name, [])}
    return {OBSERVED: Variant(), **found} if found or model == "expert_only" else {}


def _subjects(study: "Study", settings: Settings) -> list[tuple[str, str]]:
    every = [
        (each, name)
        for each in study.protocol.datasets
        for name in study.candidates(each, settings.candidates)
    ]
    return [(dataset, name) for dataset, name in every if _variants(study, name, settings)]


def check(study: "Study", settings: Settings) -> None:
    study.require_candidates([*settings.bypass, *settings.zero])
    if not (subjects := _subjects(study, settings)):
        raise InputError("no candidate has a gate. Name submodules, as in `bypass: {Mine: [attention]}`.")
    for dataset, name in subjects:
        if not (named := [*settings.bypass.get(name, []), *settings.zero.get(name, [])]):
            continue
        if study.protocol.candidates[name].kind != "network":
            raise InputError(f"'{name}' is no network, so it has no submodules.")
        # Tried on an untrained network now, rather than found out after the training.
        modules, faults = study.ask(
            "audit.analyses.counterfactual_work:rehearse", dataset, name, _variants(study, name, settings)
        )
        for module in (each for each in named if each not in modules):
            tops = [each for each in modules if each.count(".") <= module.count(".")]
            raise InputError(f"'{name}' has no submodule '{module}'. {suggestion(module, tops[:60])}")
        for fault in faults:
            raise InputError(f"in '{name}', {fault}")


def compute(study: "Study", settings: Settings) -> Computed:
    subjects, rows = _subjects(study, settings), []
    work = {
        key: study.rows(key, ["test", *study.protocol.datasets[dataset].probes])
        for dataset, name in subjects
        for key in study.keys(dataset, name, settings.seeds)
    }
    variants = {name: _variants(study, name, settings) for _, name in subjects}
    for key, found in study.each("audit.analyses.counterfactual_work:evaluate", work, variants).items():
        rows += [(*key, *row) for row in _rows(study, key, found)]
    return Computed(pd.DataFrame(rows, columns=COLUMNS).astype({"fold": "Int64", "value": float}))


def _rows(
    study: "Study", key: TrialKey, found: Mapping[str, Mapping[str, Mapping[str, Any]]]
) -> Iterator[tuple[Any, ...]]:
    """Each variant is set against the observed one, and that against the stored predictions."""
    trial, dataset = (
        study.trials[key],
        study.protocol.datasets[key.dataset].model_copy(update={"endpoints": {}}),
    )
    temperature = temperature_of(trial, dataset)
    for variant, sets in found.items():
        for name, values in sets.items():
            before = (
                trial.predictions[name].logits if variant == OBSERVED else found[OBSERVED][name]["logits"]
            )
            changes = shift(before, values["logits"]) | _signals(values, variant == OBSERVED)
            yield from ((variant, name, *item) for item in changes.items())
        predictions = {
            name: replace(
                trial.predictions[name], logits=values["logits"], uncertainty=values.get("uncertainty")
            )
            for name, values in sets.items()
        }
        if all(np.isfinite(each.logits).all() for each in predictions.values()):
            metrics = score(
                trial.record, predictions, temperature, dataset, Holdout(key.dataset, "test")
            ).metrics
            kept = [name for name in metrics if base_metric(name) not in (*COUNTS, *PER_CLASS, "temperature")]
            yield from ((variant, "test", name, metrics[name]) for name in kept)
    for name, values in found.get("gate 0", {}).items():
        yield from (
            (BRANCHES, name, *item)
            for item in shift(values["logits"], found["gate 1"][name]["logits"]).items()
        )


def shift(before: Any, after: Any) -> dict[str, float]:
    """Between two sets of logits: flips, each row's largest change of a probability, and JS in nats."""
    old, new = (np.exp(Softmax(each).log_probabilities) for each in (before, after))
    change, middle = np.abs(new - old).max(1), (old + new) / 2
    return {
        "flips": float(np.mean(old.argmax(1) != new.argmax(1))),
        "mean_change": float(change.mean()),
        "max_change": float(change.max()),
        "js_divergence": float((rel_entr(old, middle) + rel_entr(new, middle)).sum(1).mean() / 2),
    }


def _signals(values: Mapping[str, Any], whole: bool) -> dict[str, float]:
    found = {f"{name}_mean": float(values[name].mean()) for name in ("gate", "f3") if name in values}
    if whole and "gate" in values:
        found |= {
            f"gate_q{share:03}": float(np.percentile(values["gate"], share)) for share in range(0, 101, 5)
        }
    if whole and "experts" in values:
        found |= {f"expert_load:{place}": float(load) for place, load in enumerate(values["experts"].mean(0))}
    return found


def summary(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    shown = table["measure"].isin(
        ["flips", "mean_change", "js_divergence", "f3_mean", "macro_f1", "nll", "ece"]
    )
    index = ["dataset", "candidate", "variant"]
    means = (
        table[shown & (table["set"] == "test")]
        .groupby([*index, "measure"], sort=False)["value"]
        .mean()
        .reset_index()
    )
    text = (
        "Means over checkpoints, on the test rows. Flips and changes are against the observed model, "
        "whose own are against the stored predictions. They show what a part does in a trained model, not "
        "what training without it would give."
    )
    return text, spread_out(means, index, "measure", means["value"].map("{:.4f}".format))


def draw(table: pd.DataFrame, colours: Colours) -> Iterator[tuple[str, Any]]:
    for (dataset, candidate), own in table.groupby(["dataset", "candidate"], sort=False):
        test, variants = own[own["set"] == "test"], list(own["variant"].unique())
        gates, loads = (own[own["measure"].str.startswith(name)] for name in ("gate_q", "expert_load"))
        title = f"{dataset}: counterfactuals of {candidate}. Each mark is a checkpoint"
        figure, axes = panels(
            3 + bool(len(gates)) + bool(len(loads)), title, size=(3.9, max(2.5, 0.8 + 0.2 * len(variants)))
        )
        labels = {
            "flips": "Share of test rows that flip",
            "js_divergence": "Jensen-Shannon divergence",
            "macro_f1": "Macro-F1",
        }
        for ax, (measure, label) in zip(axes, labels.items(), strict=False):
            rows = test[test["measure"] == measure]
            ax.plot(
                rows["value"],
                rows["variant"].map(variants.index),
                "o",
                color=colours[str(candidate)],
                alpha=0.6,
                markersize=4,
            )
            ax.set(
                yticks=range(len(variants)),
                yticklabels=short(variants),
                ylim=(len(variants) - 0.5, -0.5),
                xlabel=label,
            )
            ax.locator_params("x", nbins=4)
        for index, name in enumerate(own["set"].unique()):
            style = {"color": colour(index), "linestyle": "--" if index else "-", "linewidth": 1}
            for number, (_, rows) in enumerate(
                gates[gates["set"] == name].groupby(["seed", "fold"], dropna=False)
            ):
                axes[3].plot(
                    rows["value"], np.linspace(0, 1, len(rows)), label=None if number else name, **style
                )
                axes[3].set(xlabel="Gate", ylabel="Share of rows up to it", xlim=(0, 1.02))
                axes[3].legend()
            if len(rows := loads[loads["set"] == name]):
                experts = rows["measure"].str.partition(":")[2].astype(int)
                axes[-1].plot(
                    experts + 0.15 * index,
                    rows["value"],
                    "osD"[index % 3],
                    color=colour(index),
                    markersize=4,
                    label=name,
                )
                axes[-1].set(xticks=experts.unique(), xlabel="Expert", ylabel="Mean weight", ylim=(-0.03, 1))
                axes[-1].legend()
        yield f"{dataset}-{candidate}", figure
