"""A methods paragraph for a manuscript. It says only what the lock and the manifests' composition show."""

from collections.abc import Iterator, Mapping

from audit.decision.design import Design, compared, rules
from audit.decision.phrases import listed
from audit.decision.results import Results
from audit.protocol.resolved import Dataset, Protocol, Training
from audit.report.method import CHECKPOINTS, SPENDING
from audit.store.splits import Composition

_SPLITS = {"train": "training", "val": "validation", "cal": "calibration", "test": "test"}


def methods(results: Results, compositions: Mapping[str, Composition]) -> str:
    protocol = results.lock.protocol
    sentences = [*_design(results)]
    for name, dataset in protocol.datasets.items():
        sentences += _data(name, dataset, compositions.get(name))
    sentences += [*_training(protocol), *_calibration(protocol), *_intervals(protocol), *_rules(protocol)]
    return " ".join(sentences)


def _design(results: Results) -> Iterator[str]:
    lock, protocol = results.lock, results.lock.protocol
    if names := dict.fromkeys(name for each in protocol.datasets for name in compared(protocol, each)):
        yield f"We compared {listed(names)} with the reference {protocol.reference}, using seed-audit."
    if context := [name for name, each in protocol.candidates.items() if each.context]:
        yield f"For context only, we also describe {listed(context)}."
    count = len(lock.amendments)
    amended = f"amended {'once' if count == 1 else f'{count} times'}" if count else "not amended"
    marked = "; the comparisons that this touched are marked post hoc" * bool(
        results.verdicts["post_hoc"].any()
    )
    yield f"The protocol was locked on {lock.time[:10]} and was {amended}{marked}."


def _data(name: str, dataset: Dataset, composition: Composition | None) -> Iterator[str]:
    sizes = listed(
        f"{dataset.rows[split]:,} {word}" for split, word in _SPLITS.items() if split in dataset.rows
    )
    how = f"{len(dataset.folds)} folds, the first with {sizes}" if dataset.folds else f"a split of {sizes}"
    yield f"The dataset {name} ({len(dataset.classes)} classes) was frozen as {how} samples."
    if composition:
        copies = "copies or near-copies" if composition.searched else "copies"
        if composition.grouped_rows:
            yield f"Samples known to share a group, or to be {copies}, stayed within one split."
        else:
            yield f"Known {copies} stayed within one split, and no two samples were known to share a patient."
    for role, own in {
        "out-of-distribution probe": dataset.probes,
        "external test set": dataset.external,
    }.items():
        if own:
            sets = listed(f"{each} ({dataset.rows[each]:,} samples)" for each in own)
            yield f"Its {role}{'s were' if len(own) > 1 else ' was'} {sets}."


def _training(protocol: Protocol) -> Iterator[str]:
    models = protocol.candidates
    if networks := [name for name, each in models.items() if each.kind == "network"]:
        yield from _recipe(protocol.training)
        for name in networks:
            if changes := [f"{key} ({value})" for key, value in protocol.overrides(name).items()]:
                yield f"{name} departed from this in {listed(changes)}."
    for name, each in models.items():
        if search := each.tune:
            yield (
                f"{name} was tuned over {listed(search.over)} with a budget of {search.budget} fits, "
                f"scored by validation {search.metric}."
            )
    if files := [name for name, each in models.items() if each.kind == "predictions"]:
        yield f"The predictions of {listed(files)} were made outside the audit."


def _recipe(training: Training) -> Iterator[str]:
    stops = training.checkpoint == "best" and training.patience < training.epochs
    sampling = "class-balanced" if training.sampler == "balanced" else "shuffled"
    yield (
        f"Networks were trained at {training.image_size} × {training.image_size} pixels for "
        f"{'up to ' * stops}{training.epochs} epochs in {sampling} batches of {training.batch_size}, with "
        f"AdamW (learning rate {training.backbone_lr:g} for a backbone and {training.head_lr:g} for the "
        f"head, cosine decay, weight decay {training.weight_decay:g})."
    )
    changes = [f"horizontal flips (probability {training.flip_probability:g})"] * bool(
        training.flip_probability
    )
    changes += [f"rotations of up to {training.rotation_degrees:g} degrees"] * bool(training.rotation_degrees)
    if changes:
        yield f"Training images had random {listed(changes)}."
    patience = f", and stopped after {training.patience} epochs without improvement" * stops
    yield f"We kept {CHECKPOINTS[training.checkpoint]}{patience}."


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
    seeds = f"{len(protocol.seeds)} seeds"
    if protocol.looks:
        looks, spending = listed(map(str, protocol.looks)), SPENDING[protocol.spending]
        seeds = f"up to {seeds}, with looks at {looks} and {spending} Lan-DeMets spending"
    noise = ", widened for the resampling of test groups" * (protocol.interval == "seeds_and_samples")
    yield (
        f"Differences (candidate minus reference) were paired over {seeds}, and given two-sided "
        f"{100 * protocol.confidence:g}% t intervals{noise}."
    )
    if any(dataset.folds for dataset in protocol.datasets.values()):
        yield (
            "With folds, an interval was the widest of those over folds (with Nadeau and Bengio's "
            "correction), over seeds and over test groups."
        )
    if protocol.correction != "none":
        yield f"Bonferroni's correction spanned {Design.of(protocol).family} comparisons."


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
