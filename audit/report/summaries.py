"""The tables that report.html and the manuscript add to those of report.md."""

from collections.abc import Iterator, Mapping

import numpy as np

from audit.decision.design import Holdout
from audit.decision.phrases import origin
from audit.decision.results import Results
from audit.report import display, wording
from audit.report.blocks import Judged, Label, Model, Table
from audit.stats.catalogue import COUNTS, SCALED
from audit.stats.per_class import MIN_SUPPORT
from audit.store.splits import Composition


def verdicts(results: Results) -> Table:
    rows = [
        [
            row["dataset"],
            Model(row["candidate"]),
            Label(row["verdict"] + f" ({origin(row['original_verdict'])})" * row["post_hoc"]),
            row["sentence"],
        ]
        for row in results.verdicts.to_dict("records")
    ]
    return Table(["Dataset", "Candidate", "Verdict", "In words"], rows)


def candidates(results: Results, holdout: Holdout) -> Table:
    """Each endpoint with its label."""
    protocol = results.lock.protocol
    metrics = list(dict.fromkeys(["macro_f1", *protocol.datasets[holdout.dataset].endpoints]))
    rows = []
    for name, means in display.means(results, holdout, metrics, "±").items():
        labels = {each.endpoint: each.marked for each in display.shown_decisions(results, holdout.name, name)}
        pairs = zip(metrics, means, strict=True)
        cells = (Judged(f"{mean}\n{labels[metric]}") if metric in labels else mean for metric, mean in pairs)
        rows.append([Model(display.role(results, name)), *cells])
    caption = f"{wording.described(protocol, holdout)} Labels are against {protocol.reference}."
    return Table(["Model", *metrics], rows, caption)


def costs(results: Results, holdout: Holdout) -> Table:
    protocol, rows = results.lock.protocol, []
    for name, counts in display.means(results, holdout, list(COUNTS), "±").items():
        candidate = protocol.candidates[name]
        records = [each.record for key, each in results.trials.items() if key[:2] == (holdout.name, name)]
        timed = records and candidate.kind in ("network", "estimator")
        seconds = f"{np.median([each.seconds for each in records]):,.2f}" if timed else "n/a"
        epochs = [len(each.history) for each in records if each.history]
        design = [candidate.model, str(candidate.settings.get("loss", ""))]
        rows.append(
            [
                Model(display.role(results, name)),
                *design,
                *counts,
                f"{np.median(epochs):g}" if epochs else "",
                seconds,
            ]
        )
    caption = (
        "What each model is and costs. Time is a median trial's, and depends on the machine and its load."
    ) + wording.counting(protocol)
    return _without_empty_columns(
        Table(["Model", "Structure", "Loss", "Parameters", "MACs", "Epochs", "Seconds"], rows, caption)
    )


def calibration(results: Results, holdout: Holdout) -> Table:
    protocol = results.lock.protocol
    prefixes = ["", SCALED] if "cal" in protocol.datasets[holdout.dataset].rows else [""]
    metrics = [*(prefix + name for name in ("ece", "nll") for prefix in prefixes), "aurc"]
    means = display.means(results, holdout, metrics, "±")
    rows = [[Model(display.role(results, name)), *cells] for name, cells in means.items()]
    scaled = f" {SCALED} is after temperature scaling." * (len(prefixes) > 1)
    return Table(["Model", *metrics], rows, f"{wording.averaged(protocol, holdout)}{scaled} Lower is better.")


def classes(results: Results, holdout: Holdout) -> Table:
    support, low = display.support(results, holdout), display.scarce(results, holdout)
    means = display.means(results, holdout, [f"f1:{name}" for name in support.index], "±")
    rows = [
        [str(name), f"{count:,}" + " †" * (name in low), *(cells[at] for cells in means.values())]
        for at, (name, count) in enumerate(support.items())
    ]
    caption = (
        f"F1 of each class. {wording.averaged(results.lock.protocol, holdout)} "
        f"† is under {MIN_SUPPORT} rows in a trial."
    )
    return Table(["Class", "Rows", *map(Model, means)], rows, caption)


def splits(results: Results, dataset: str, composition: Composition | None) -> Table:
    facts = results.lock.protocol.datasets[dataset]
    names = [name for name in facts.rows if name not in facts.outsiders]
    rows = [["All classes", *(f"{facts.rows[name]:,}" for name in names)]]
    if composition:
        by_class = zip(facts.classes, *(composition.rows[name] for name in names), strict=True)
        rows = [*([label, *(f"{count:,}" for count in counts)] for label, *counts in by_class), *rows]
    caption = f"Rows in each split{f' of the first of {len(facts.folds)} folds' * bool(facts.folds)}."
    for role, own in {"Probe": facts.probes, "External set": facts.external}.items():
        caption += "".join(f" {role} {name} has {facts.rows[name]:,}." for name in own)
    return Table(["Class", *names], rows, caption)


def leakage(results: Results, compositions: Mapping[str, Composition]) -> Iterator[str]:
    for name in results.lock.protocol.datasets:
        if (own := compositions.get(name)) is None:
            yield f"{name}: its composition is not stored. Repeat 'audit run' to add it."
            continue
        yield f"{name}: none of the ids, groups and copies that its manifest records is in two splits."
        if own.grouped_rows:
            yield f"{name}: {own.groups:,} groups. {own.grouped_rows:,} rows share theirs with another."
        kind = own.kind_of_copies
        if own.copies:
            disputed = f" The labels within {own.conflicting_sets:,} of them conflict." * bool(
                own.conflicting_sets
            )
            yield f"{name}: {own.copies:,} rows are {kind}, in {own.copy_sets:,} sets.{disputed}"
        else:
            yield f"{name}: its manifest records no {kind}."
        yield from (f"{name}: {warning}" for warning in own.shortcuts)
    yield from results.lock.caveats


def environments(results: Results) -> Table:
    counts: dict[tuple[str, str], int] = {}
    for key, scores in results.trials.items():
        if key.dataset in results.lock.protocol.datasets:
            device, versions = (
                ", ".join(f"{name} {value}" for name, value in facts.items())
                for facts in (scores.record.device, scores.record.versions)
            )
            counts[device, versions] = counts.get((device, versions), 0) + 1
    return Table(
        ["Trials", "Device", "Versions"], [[f"{count:,}", *where] for where, count in counts.items()]
    )


def _without_empty_columns(table: Table) -> Table:
    kept = [at for at in range(len(table.headings)) if any(row[at] not in ("", "n/a") for row in table.rows)]
    return Table(
        [table.headings[at] for at in kept], [[row[at] for at in kept] for row in table.rows], table.caption
    )
