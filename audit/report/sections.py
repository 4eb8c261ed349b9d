"""The findings of an audit, as report.md and report.html both give them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from audit.decision.design import Holdout
from audit.decision.results import Results
from audit.decision.sensitivity import FACTORS
from audit.report import display, wording
from audit.report.blocks import Block, Bullets, Heading, Label, Model, Table, Text, titled
from audit.stats.catalogue import (
    COUNTS,
    OF_PREDICTED_CLASS,
    OWN_AURC,
    PER_CLASS,
    PER_PROBE,
    SCALED,
    uncertainty_metrics,
)
from audit.stats.per_class import MIN_SUPPORT
from audit.stats.resampling import DRAWS

Listed = list[tuple[Model, display.Shown]]
"""The rows of one test set, each with its candidate."""


def reference(results: Results) -> Text:
    if results.verdicts.empty:
        return Text("No candidate is compared with the reference.")
    return Text(f"The reference is {results.lock.protocol.reference}. Each dataset is judged on its own.")


def conclusions(results: Results) -> list[Block]:
    gains, recurrence, choice = results.conclusions
    return titled("Conclusions", [Bullets([*gains, *recurrence, *choice])] if gains else [])


def notes(results: Results) -> list[Block]:
    return titled("Notes", [Bullets(results.notes)] if results.notes else [])


def differences(results: Results, holdout: Holdout) -> Table:
    protocol = results.lock.protocol
    seeds, interval = ["n"] if protocol.looks else [], display.interval_heading(results)
    return Table(
        ["Candidate", "Endpoint", *seeds, "Mean", interval, "Margin", "Label", "Better", "Reason"],
        [
            [
                *(candidate, each.endpoint, *(str(each.row.n) for _ in seeds), each.mean, each.interval),
                *(each.margin, Label(each.marked), each.row.better, each.row.reason),
            ]
            for candidate, each in _listed(results, holdout)
        ],
        wording.scope(protocol, holdout),
    )


def details(results: Results, holdout: Holdout) -> Iterator[Block]:
    rows = _listed(results, holdout)
    yield from (*_power(rows), *_resampling(results, holdout, rows), *_margins(results, holdout, rows))
    yield from (*_metrics(results, holdout), *_classes(results, holdout))


def _listed(results: Results, holdout: Holdout) -> Listed:
    return [
        (Model(candidate), shown)
        for candidate, _, _ in display.shown_verdicts(results, holdout.name)
        for shown in display.shown_decisions(results, holdout.name, candidate)
    ]


def _power(rows: Listed) -> Iterator[Block]:
    if open_rows := [[name, each.endpoint, each.row.advice] for name, each in rows if each.row.advice]:
        yield Heading(3, "What would settle the open rows")
        yield Text(
            "These take the observed spread as true, so they are rough. They plan a new audit with one "
            "look: adding seeds to this one until a label changes makes a false PASS more likely."
        )
        yield Table(["Candidate", "Endpoint", "Advice"], open_rows)


def _resampling(results: Results, holdout: Holdout, rows: Listed) -> Iterator[Block]:
    own = results.bootstrap[results.bootstrap["dataset"] == holdout.name]
    percentiles: dict[tuple, Any] = {(row.candidate, row.endpoint): row for row in own.itertuples()}
    deciding = results.lock.protocol.interval == "seeds_and_samples"
    lines = []
    for candidate, each in rows:
        if found := percentiles.get((candidate, each.endpoint)):
            row = each.row
            bounds = [(row.seeds_and_samples_lower, row.seeds_and_samples_upper), (found.lower, found.upper)]
            both, alone = (
                display.shown_interval(each.endpoint, round(lower, 12), round(upper, 12), row.threshold)
                for lower, upper in bounds
            )
            survives = "n/a" if pd.isna(row.survives) else "yes" if row.survives else "no"
            middle = [] if deciding else [both, Label(row.seeds_and_samples_label or "n/a"), survives]
            lines.append([candidate, each.endpoint, Label(each.marked), *middle, alone])
    if lines:
        yield Heading(3, "Test-set noise")
        yield Text(
            "Seeds and samples adds the noise of resampling whole groups to that of the seeds. "
            * (not deciding)
            + f"The image-level bootstrap ({DRAWS:,} draws, {100 * results.lock.protocol.confidence:g}%) "
            "resamples single rows within class, and follows their effect to first order. It ignores groups "
            "and the variation between seeds, so it only describes."
        )
        middle = [] if deciding else ["Seeds and samples", "Label then", "Survives"]
        yield Table(["Candidate", "Endpoint", "Label", *middle, "Image-level bootstrap"], lines)


def _margins(results: Results, holdout: Holdout, rows: Listed) -> Iterator[Block]:
    own = results.margin_sensitivity[results.margin_sensitivity["dataset"] == holdout.name]
    groups = dict(iter(own.groupby(["candidate", "endpoint"])))
    lines = []
    for candidate, each in rows:
        if (found := groups.get((candidate, each.endpoint))) is not None:
            labels = dict(zip(found["factor"], found["label"], strict=True)) | {1.0: each.marked}
            even = display.number(
                found["break_even"].iloc[0], 0 if each.endpoint in COUNTS else display.DECIMALS
            )
            lines.append(
                [candidate, each.endpoint, *(Label(labels.get(factor, "")) for factor in FACTORS), even]
            )
    if lines:
        yield Heading(3, "Margin sensitivity")
        yield Text(
            "The label under multiples of the margin; only × 1 decides. Any margin above the "
            "break-even value would give PASS or NOT_VETOED."
        )
        yield Table(["Candidate", "Endpoint", *(f"× {factor:g}" for factor in FACTORS), "Break-even"], lines)


def _metrics(results: Results, holdout: Holdout) -> Iterator[Block]:
    protocol = results.lock.protocol
    settings = protocol.datasets[holdout.dataset]
    calibrated = "cal" in settings.rows
    raw = ["auroc", "nll", "ece", "brier", "aurc"]
    groups = {"Classification and cost": [*OF_PREDICTED_CLASS, *COUNTS], "Raw probabilities": raw}
    if calibrated:
        groups["After temperature scaling"] = [*(SCALED + name for name in raw), "temperature"]
    for probe in settings.probes:
        prefixes = ["", SCALED] if calibrated else [""]
        groups[f"Probe {probe}"] = [f"{prefix}{name}:{probe}" for prefix in prefixes for name in PER_PROBE]
    if (results.metrics["metric"] == OWN_AURC).any():
        groups["By the model's own uncertainty"] = list(uncertainty_metrics(list(settings.probes)))
    yield Heading(3, "Metrics")
    yield Text(wording.described(protocol, holdout))
    for title, metrics in groups.items():
        means = display.means(results, holdout, metrics, "±")
        yield Heading(4, title)
        yield Table(
            ["Model", *metrics], [[Model(display.role(results, name)), *row] for name, row in means.items()]
        )


def _classes(results: Results, holdout: Holdout) -> Iterator[Block]:
    own = results.per_class[results.per_class["dataset"] == holdout.name]
    if own.empty:
        return
    support = display.support(results, holdout)
    low = set(own.loc[own["low_support"], ["class", "candidate"]].itertuples(index=False, name=None))
    names = [f"{metric}:{name}" for name in support.index for metric in PER_CLASS]
    means, width = display.means(results, holdout, names, "±"), len(PER_CLASS)
    rows = [
        [
            str(name),
            f"{count:,}",
            Model(model),
            *cells[at * width : (at + 1) * width],
            "low" * ((name, model) in low),
        ]
        for at, (name, count) in enumerate(support.items())
        for model, cells in means.items()
    ]
    yield Heading(3, "Classes")
    yield Text(
        f"{wording.averaged(results.lock.protocol, holdout)} Support is low where a class has under "
        f"{MIN_SUPPORT} rows, or under {MIN_SUPPORT} predictions, in some trial. per_class.csv has each "
        "trial's Wilson intervals."
    )
    yield Table(["Class", "Rows", "Model", *PER_CLASS, "Support"], rows)
