"""Joins a protocol file with the facts about its data and code into the resolved protocol."""

import hashlib
from collections.abc import Mapping

from audit.data.images import DECODER_VERSION
from audit.protocol.endpoints import choose_endpoints
from audit.protocol.models import MODELS, TRAINING_REVISION
from audit.protocol.reading import NAMED_WEIGHTS, ProtocolFile
from audit.protocol.resolved import Candidate, DataFacts, Dataset, Protocol

SMALL_CAL = 100


def resolve(file: ProtocolFile, data: Mapping[str, DataFacts], locked: Protocol | None = None) -> Protocol:
    """For judging, `locked` stands in for the code's revisions and for weights files that are absent."""
    entry = file.entry
    known = locked.candidates if locked else {}
    candidates = {name: _candidate(file, name, known.get(name)) for name in entry.candidates}
    datasets = {}
    for name, endpoints in choose_endpoints(file, data).items():
        small = data[name].rows.get("cal", 0) < SMALL_CAL
        datasets[name] = Dataset(
            **{fact: getattr(data[name], fact) for fact in DataFacts.model_fields},
            candidates=[
                each for each in candidates if each in (entry.datasets[name].candidates or candidates)
            ],
            endpoints=endpoints.rules,
            untested=endpoints.untested,
            calibration=entry.calibration or ("shrunk" if small else "grid"),
        )
    return Protocol(
        name=file.name,
        seeds=entry.seeds,
        datasets=datasets,
        training=entry.training,
        candidates=candidates,
        reference=entry.reference,
        confidence=entry.confidence,
        interval=entry.interval,
    )


def _candidate(file: ProtocolFile, name: str, locked: Candidate | None) -> Candidate:
    entry, settings = file.entry.candidates[name], dict(file.settings[name])
    # Like a data root, the place of a weights file is not part of the protocol. Its content is.
    if (weights := file.weights_file(name)) and weights.is_file():
        with weights.open("rb") as content:
            settings["weights"] = hashlib.file_digest(content, "sha256").hexdigest()
    elif weights and locked and locked.settings["weights"] not in NAMED_WEIGHTS:
        settings["weights"] = locked.settings["weights"]
    elif weights:
        file.document.complain(("candidates", name, "weights"), f"no such weights file: {weights}")
    revisions = (
        f"model {MODELS[entry.model].revision}, training {TRAINING_REVISION}, decoder {DECODER_VERSION}"
    )
    return Candidate(
        model=entry.model,
        source=locked.source if locked else revisions,
        settings=settings,
        training=file.entry.training.model_copy(update=entry.training.model_dump(exclude_unset=True)),
        seeds=entry.seeds or file.entry.seeds,
        context=entry.context,
    )
