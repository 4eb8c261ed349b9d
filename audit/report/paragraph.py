"""A methods paragraph for a manuscript. It says only what the stored files show."""

from collections.abc import Iterator, Mapping, Sequence

from audit.decision.design import Design, compared, rules
from audit.decision.phrases import listed
from audit.decision.results import Results
from audit.protocol.resolved import Candidate, Dataset, Protocol, Training
from audit.report import display, wording
from audit.report.method import CHECKPOINTS, SPENDING, flattened
from audit.stats.catalogue import COUNTS
from audit.store.splits import Composition

_SPLITS = {"train": "training", "val": "validation", "cal": "calibration", "test": "test"}
_OUTSIDERS = {"probes": "out-of-distribution probe", "external": "external test set"}
_WITH_ROUTERS = ("expert_only", "full")


def methods(results: Results, compositions: Mapping[str, Composition]) -> str:
    protocol, sentences = results.lock.protocol, [*_design(results)]
    for name, dataset in protocol.datasets.items():
        sentences += _data(protocol, name, dataset, compositions.get(name))
    sentences += [*_networks(protocol), *_selection(results), *_calibration(protocol)]
    if len(results.decisions):
        sentences += [*_intervals(protocol), *_rules(protocol)]
    return " ".join(sentences)


def _design(results: Results) -> Iterator[str]:
    lock, protocol = results.lock, results.lock.protocol
    if lacking := display.incomplete(results):
        yield f"[This audit is incomplete: trials of {listed(lacking)} are missing or unusable.]"
    if names := dict.fromkeys(name for each in protocol.datasets for name in compared(protocol, each)):
        yield f"We compared {listed(names)} with the reference {protocol.reference}, using seed-audit."
    else:
        yield f"We evaluated {protocol.reference}, using seed-audit."
    if context := [name for name, each in protocol.candidates.items() if each.context]:
        yield f"For context only, we also describe {listed(context)}."
    count = len(lock.amendments)
    amended = f"amended {'once' if count == 1 else f'{count} times'}" if count else "not amended"
    yield f"The protocol was locked on {lock.time[:10]} and was {amended}."
    if results.verdicts["post_hoc"].any():
        yield "Comparisons that changed after results were seen are marked post hoc."
    yield from wording.dropped(results)


def _data(protocol: Protocol, name: str, dataset: Dataset, composition: Composition | None) -> Iterator[str]:
    rows = dataset.rows
    sizes = listed(f"{rows[split]:,} {word}" for split, word in _SPLITS.items() if split in rows)
    how = f"{len(dataset.folds)} folds, the first with {sizes}" if dataset.folds else f"a split of {sizes}"
    yield f"The dataset {name} ({len(dataset.classes)} classes) was frozen as {how} samples."
    if composition:
        alone = sum(map(sum, composition.rows.values())) - composition.grouped_rows
        if not composition.grouped_rows:
            yield "It was split by sample, so a patient with several samples may span splits."
        else:
            others = f"; {alone:,} samples were in no group with another" * bool(alone)
            yield f"Each group of samples stayed within one split{others}."
        if composition.copies:
            yield f"Each known set of {composition.kind_of_copies} stayed within one split."
    for field, role in _OUTSIDERS.items():
        if own := getattr(dataset, field):
            sets = listed(f"{each} ({rows[each]:,} samples)" for each in own)
            yield f"Its {role}{'s were' if len(own) > 1 else ' was'} {sets}."
    if len(dataset.candidates) < len(protocol.candidates):
        yield f"Only {listed(dataset.candidates)} ran on it."
    if dataset.untested:
        yield f"On it, {listed(dataset.untested)} could not be tested."


def _networks(protocol: Protocol) -> Iterator[str]:
    if networks := {name: each for name, each in protocol.candidates.items() if each.kind == "network"}:
        yield from _recipe(protocol.training, list(networks.values()), protocol.tuned_by_all)
    for name, each in networks.items():
        stated = {key: value for key, value in protocol.overrides(name).items() if key not in each.tuned}
        if stated:
            yield f"{name} departed from this with {listed(flattened(stated))}."


def _recipe(training: Training, networks: Sequence[Candidate], tuned: set[str]) -> Iterator[str]:
    """Without the settings that are `tuned`."""
    beta = training.class_weight_beta
    stops = training.checkpoint == "best" and (training.patience < training.epochs or "epochs" in tuned)
    routed, flips = any(each.model in _WITH_ROUTERS for each in networks), training.flip_probability
    clauses = {
        "image_size": f"inputs of {training.image_size} × {training.image_size} pixels",
        "epochs": f"{'up to ' * stops}{training.epochs} epochs",
        "batch_size": f"batches of {training.batch_size}",
        "sampler": "class-balanced sampling" * (training.sampler == "balanced"),
        "class_weight_beta": f"a loss weighted by effective class size (β = {beta:g})" * bool(beta),
        "backbone_lr": f"a backbone learning rate of {training.backbone_lr:g}",
        "head_lr": f"a head learning rate of {training.head_lr:g}",
        "router_lr": f"a router learning rate of {training.router_lr:g}" * routed,
        "router_freeze_epochs": f"routers frozen for {training.router_freeze_epochs} epochs" * routed,
        "final_lr_fraction": f"cosine decay to {100 * training.final_lr_fraction:g}%",
        "weight_decay": f"weight decay of {training.weight_decay:g}",
        "clip_norm": f"gradients clipped at norm {training.clip_norm:g}",
        "flip_probability": f"horizontal flips with probability {flips:g}" * bool(flips),
        "rotation_degrees": f"rotations within ±{training.rotation_degrees:g}°"
        * bool(training.rotation_degrees),
    }
    said = [clause for name, clause in clauses.items() if clause and name not in tuned]
    yield f"Networks were trained by AdamW, with {listed(said or ['tuned settings'])}."
    if not tuned & {"checkpoint", "patience"}:
        patience = f", and stopped after {training.patience} epochs without improvement" * stops
        yield f"We kept {CHECKPOINTS[training.checkpoint]}{patience}."


def _selection(results: Results) -> Iterator[str]:
    """All else that was chosen from data, or elsewhere."""
    candidates = results.lock.protocol.candidates
    for name, each in candidates.items():
        if search := each.tune:
            found = {listed(flattened(own.settings)) for own in results.tuned if own.candidate == name}
            chosen = f", which chose {found.pop()}" if len(found) == 1 else ", anew for each dataset and fold"
            yield (
                f"{name} was tuned over {listed(search.over)} with a budget of {search.budget} fits, "
                f"scored by validation {search.metric}{chosen}."
            )
        if each.kind == "ensemble":
            members = listed(each.settings["members"])
            yield f"{name} averaged {members}, with weights from their validation scores."
        elif any(key.candidate == name and own.record.searched for key, own in results.trials.items()):
            yield f"{name} chose its settings by a grid search within the training split."
    if files := [name for name, each in candidates.items() if each.kind == "predictions"]:
        yield f"The predictions of {listed(files)} were made outside the audit, and not under its seeds."


def _calibration(protocol: Protocol) -> Iterator[str]:
    methods: dict[str, list[str]] = {}
    for name, dataset in protocol.datasets.items():
        if "cal" in dataset.rows:
            methods.setdefault(dataset.calibration, []).append(name)
    for method, names in methods.items():
        where = f" of {listed(names)}" * (len(protocol.datasets) > 1)
        yield (
            "Each model and seed got its own temperature, which minimised the negative log-likelihood on "
            f"the calibration split{where}{', with a penalty that held it near 1' * (method == 'shrunk')}."
        )


def _intervals(protocol: Protocol) -> Iterator[str]:
    seeds, level = f"{len(protocol.seeds)} seeds", f"{100 * protocol.confidence:g}% confidence"
    if protocol.looks:
        looks, spending = listed(map(str, protocol.looks)), SPENDING[protocol.spending]
        seeds = f"up to {seeds}, with looks at {looks} and {spending} Lan-DeMets spending"
    if protocol.correction != "none":
        level += f" jointly over {Design.of(protocol).family} comparisons (Bonferroni)"
    noise = ", widened for the resampling of test groups" * (protocol.interval == "seeds_and_samples")
    yield (
        f"Differences (candidate minus reference) were paired over {seeds}, and given two-sided t intervals "
        f"at {level}{noise}."
    )
    if folded := [dataset for dataset in protocol.datasets.values() if dataset.folds]:
        yield (
            "On the folds' test samples, an interval was no narrower than that over folds (with Nadeau and "
            "Bengio's correction), over seeds or over test groups."
        )
        if any(dataset.external for dataset in folded):
            yield "On an external set, it was no narrower than that over folds or over seeds."
    if counts := [
        name for name in COUNTS if any(name in each.endpoints for each in protocol.datasets.values())
    ]:
        yield f"A difference in {' or '.join(counts)} that did not vary was compared exactly."


def _rules(protocol: Protocol) -> Iterator[str]:
    margins, vetoes = dict[str, None](), dict[str, None]()
    for dataset in protocol.datasets:
        for endpoint, rule in rules(protocol, dataset).items():
            (vetoes if rule.veto else margins)[f"{rule.margin:.12g} in {endpoint}"] = None
    if margins:
        yield f"The tolerated loss was {listed(margins)}; a PASS required the interval to exclude it."
    if vetoes:
        yield f"A candidate was vetoed if its interval admitted a loss of {' or '.join(vetoes)}."
    yield "The intervals do not cover other populations or sites."
