"""The sections on how the audit was done: amendments, tuning and the protocol."""

from collections.abc import Iterator, Mapping
from typing import Any

from audit.decision.design import Design, overlap_ratio, rows_of
from audit.decision.phrases import listed
from audit.decision.results import Results
from audit.protocol.models import stated_settings
from audit.protocol.resolved import Protocol, Range
from audit.report import wording
from audit.report.blocks import Block, Bullets, Heading, Table, Text, titled

SPENDING = {"pocock": "Pocock-like", "obrien_fleming": "O'Brien-Fleming-like"}
CHECKPOINTS = {"best": "the epoch with the best validation macro-F1", "last": "the last epoch"}


def amendments(results: Results) -> Iterator[Block]:
    if not results.lock.amendments:
        return
    yield Heading(2, "Amendments")
    yield Text(
        "The protocol changed after it was locked. The stated error rates do not hold for post hoc rows."
    )
    yield Bullets([*wording.amendments(results), *wording.dropped(results)])
    now = {(row.dataset, row.candidate, row.endpoint): row.label for row in results.decisions.itertuples()}
    rows = [
        [
            str(each.amendment),
            *names,
            each.change,
            each.label_before or "none",
            str(now.get(names, "dropped")),
        ]
        for each in results.history.touches
        for names in [(each.dataset, each.candidate, each.endpoint)]
    ]
    headings = ["Amendment", "Dataset", "Candidate", "Endpoint", "Change", "Label before", "Label now"]
    yield Table(headings, rows) if rows else Text("No comparison was touched.")


def tuning(results: Results) -> Iterator[Block]:
    candidates = results.lock.protocol.candidates
    if any(each.tune for each in candidates.values()):
        yield Heading(2, "Tuning")
        yield Text("Each fit was trained on train and scored on val, before the seeds ran.")
        rows = [
            [name, str(search.budget), search.metric, "; ".join(map(_searched, search.over.items()))]
            if (search := each.tune)
            else [name, "0", "", "not tuned"]
            for name, each in candidates.items()
        ]
        yield Table(["Model", "Budget (fits)", "Scored by", "Searched"], rows)
    if results.tuned:
        rows = [
            [
                each.dataset + ("" if each.fold is None else f", fold {each.fold}"),
                each.candidate,
                ", ".join(flattened(each.settings)),
            ]
            for each in results.tuned
        ]
        yield Table(["Dataset", "Model", "Chosen"], rows)
    if differing := results.differing_training:
        yield Heading(2, "Training settings that differ")
        models = next(iter(differing.values()))
        rows = [[name, *(", ".join(map(_value, own[name])) for own in differing.values())] for name in models]
        yield Table(["Model", *differing], rows)


def provenance(results: Results) -> list[Block]:
    return titled("Protocol", [Bullets(list(_protocol(results)))])


def _protocol(results: Results) -> Iterator[str]:
    lock, protocol = results.lock, results.lock.protocol
    commit = f", at commit {lock.commit[:12]}" if lock.commit else ""
    yield f"Locked {lock.time}{commit}, with digest {lock.digest[:12]}."
    yield f"Seeds: {', '.join(map(str, protocol.seeds))}."
    yield from _design(protocol)
    own = [
        name for name, each in protocol.candidates.items() if each.model == "predictions" or ":" in each.model
    ]
    if own:
        yield f"Matched to the others by seed number only, as a user's models or files: {listed(own)}."
    if files := [name for name, each in protocol.candidates.items() if each.model == "predictions"]:
        yield f"Predictions made elsewhere, so the audit cannot vouch for their training: {listed(files)}."
    if results.networks:
        tuned = protocol.tuned_by_all
        recipe = (f"{name} {'tuned' if name in tuned else value}" for name, value in protocol.training)
        yield f"Training: {', '.join(recipe)}."
        kept: dict[str, list[str]] = {}
        for name in results.networks:
            network = protocol.candidates[name]
            rule = "tuned" if "checkpoint" in network.tuned else CHECKPOINTS[network.training.checkpoint]
            kept.setdefault(rule, []).append(name)
        rules = (rule if len(kept) == 1 else f"{rule} for {listed(names)}" for rule, names in kept.items())
        yield f"Checkpoint: {'; '.join(rules)}."
    for name, candidate in protocol.candidates.items():
        always = {key: value for key, value in candidate.settings.items() if key in ("loss", "weights")}
        settings = {
            "model": candidate.model,
            **always,
            **stated_settings(candidate.model, candidate.settings),
        }
        settings |= dict.fromkeys(candidate.tuned, "tuned")
        yield f"Candidate {name}: {', '.join(flattened(settings))}."
    for name, dataset in protocol.datasets.items():
        rows = ", ".join(f"{split} {count:,}" for split, count in dataset.rows.items())
        calibration = dataset.calibration if "cal" in dataset.rows else "none, as there is no cal split"
        rows = f"Rows{' of the first fold' if dataset.folds else ''}: {rows}"
        yield f"Dataset {name}: manifest {dataset.manifest[:12]}. {rows}. Calibration: {calibration}."
        if dataset.folds:
            yield (
                f"Folds of {name}: {len(dataset.folds)}, with {rows_of(dataset, 'test'):,} test rows in all. "
                "Seeds are averaged within a fold, and Nadeau and Bengio's correction takes a ratio of test "
                f"to training rows of {overlap_ratio(dataset):.4f}."
            )


def _design(protocol: Protocol) -> Iterator[str]:
    design = Design.of(protocol)
    yield f"Labels come from the {protocol.interval} interval, at {100 * protocol.confidence:g}% confidence."
    if protocol.correction != "none":
        yield (
            f"Bonferroni's correction: {design.family} comparisons share that confidence, so each bound has "
            f"an error rate of {design.tail:.3g}."
        )
    if protocol.looks:
        looks, tails = listed(map(str, design.looks)), listed(f"{tail:.3g}" for tail in design.tails)
        yield (
            f"Sequential design: looks at {looks} seeds, with {SPENDING[protocol.spending]} Lan-DeMets "
            f"spending. The bounds of the repeated intervals have tail probabilities of {tails}. "
            "A row keeps the interval of the look that settled it, so its mean may be a little exaggerated."
        )


def _searched(setting: tuple[str, list[Any] | Range]) -> str:
    name, values = setting
    if isinstance(values, Range):
        return f"{name} from {values.low} to {values.high}{' on a log scale' if values.log else ''}"
    return f"{name} among {', '.join(map(_value, values))}"


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} {_value(value)}"


def _value(value: Any) -> str:
    return str(float(f"{value:.6g}")) if isinstance(value, float) else str(value)
