"""report.md."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from audit.decision.results import Results
from audit.protocol.models import stated_settings
from audit.report import display
from audit.stats.catalogue import COUNTS, OF_PREDICTED_CLASS, PER_CLASS, PER_PROBE, SCALED
from audit.stats.per_class import MIN_SUPPORT

# Markup of CommonMark and of GitHub, which also makes links of addresses. Between two letters or digits an
# underscore is plain, and metric names stay readable without a backslash there.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def render(results: Results) -> str:
    protocol = results.lock.protocol
    blocks = [f"# Audit: {_escape(protocol.name)}", *_verdicts(results)]
    if results.notes:
        blocks += ["## Notes", _bullets(results.notes)]
    for dataset in protocol.datasets:
        blocks += [f"## Dataset {_escape(dataset)}", *_decisions(results, dataset)]
        blocks += [*_metrics(results, dataset), *_classes(results, dataset)]
    return "\n\n".join([*blocks, "## Protocol", _bullets(_provenance(results))]) + "\n"


def _verdicts(results: Results) -> Iterator[str]:
    yield "## Verdicts"
    if results.verdicts.empty:
        yield "No candidate is compared with the reference."
        return
    yield f"The reference is {_escape(results.lock.protocol.reference)}. Each dataset is judged on its own."
    rows = results.verdicts[["dataset", "candidate", "verdict", "reason"]].to_numpy().tolist()
    yield _table(["Dataset", "Candidate", "Verdict", "Reason"], rows)
    yield _bullets(display.READING)


def _decisions(results: Results, dataset: str) -> Iterator[str]:
    rows = [
        (candidate, *row)
        for candidate, _, _ in display.shown_verdicts(results, dataset)
        for row in display.shown_decisions(results, dataset, candidate)
    ]
    if rows:
        interval = display.interval_heading(results)
        yield "### Paired differences"
        yield _escape(display.scope(results, dataset))
        yield _table(["Candidate", "Endpoint", "Mean", interval, "Margin", "Label", "Better", "Reason"], rows)


def _metrics(results: Results, dataset: str) -> Iterator[str]:
    settings = results.lock.protocol.datasets[dataset]
    calibrated = "cal" in settings.rows
    raw = ["auroc", "nll", "ece", "brier", "aurc"]
    groups = {"Classification and cost": [*OF_PREDICTED_CLASS, *COUNTS], "Raw probabilities": raw}
    if calibrated:
        groups["After temperature scaling"] = [*(SCALED + name for name in raw), "temperature"]
    for probe in settings.probes:
        prefixes = ["", SCALED] if calibrated else [""]
        groups[f"Probe {probe}"] = [f"{prefix}{name}:{probe}" for prefix in prefixes for name in PER_PROBE]
    yield "### Metrics"
    yield "Mean ± SD over seeds, on this test set. These describe; only the paired differences decide."
    for title, metrics in groups.items():
        means = display.means(results, dataset, metrics, "±")
        yield f"#### {_escape(title)}"
        yield _table(
            ["Model", *metrics], ([display.role(results, name), *row] for name, row in means.items())
        )


def _classes(results: Results, dataset: str) -> Iterator[str]:
    table = results.per_class[results.per_class["dataset"] == dataset]
    if table.empty:
        return
    support = dict(zip(table["class"], table["support"], strict=True))
    low = set(table.loc[table["low_support"], ["class", "candidate"]].itertuples(index=False, name=None))
    rows = [
        [name, f"{count:,}", candidate, *cells, "low" if (name, candidate) in low else ""]
        for name, count in support.items()
        for candidate, cells in display.means(
            results, dataset, [f"{metric}:{name}" for metric in PER_CLASS], "±"
        ).items()
    ]
    yield "### Classes"
    yield (
        f"Mean ± SD over seeds, on this test set. Support is low where a class has under {MIN_SUPPORT} rows, "
        f"or under {MIN_SUPPORT} predictions for some seed. per_class.csv has each seed's Wilson intervals."
    )
    yield _table(["Class", "Rows", "Model", *PER_CLASS, "Support"], rows)


def _provenance(results: Results) -> Iterator[str]:
    lock = results.lock
    commit = f", at commit {lock.commit[:12]}" if lock.commit else ""
    yield f"Locked {lock.time}{commit}, with digest {lock.digest[:12]}."
    yield f"Seeds: {', '.join(map(str, lock.protocol.seeds))}."
    yield f"Training: {', '.join(f'{name} {value}' for name, value in lock.protocol.training)}."
    for name, candidate in lock.protocol.candidates.items():
        always = {key: value for key, value in candidate.settings.items() if key in ("loss", "weights")}
        settings = {
            "model": candidate.model,
            **always,
            **stated_settings(candidate.model, candidate.settings),
        }
        yield f"Candidate {name}: {', '.join(_flattened(settings))}."
    for name, dataset in lock.protocol.datasets.items():
        rows = ", ".join(f"{split} {count:,}" for split, count in dataset.rows.items())
        calibration = dataset.calibration if "cal" in dataset.rows else "none, as there is no cal split"
        yield f"Dataset {name}: manifest {dataset.manifest[:12]}. Rows: {rows}. Calibration: {calibration}."


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} {value}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(_escape, cells))} |" for cells in lines)


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(item)}" for item in items)


def _escape(text: str) -> str:
    if re.fullmatch(r"\[[-+\d.,e ]+\]", text):  # an interval
        return text
    return _MARKUP.sub(r"\\\g<0>", display.printable(text))
