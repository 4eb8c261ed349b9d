"""Joins a protocol file with the facts about its data and code into the resolved protocol."""

import hashlib
from collections.abc import Mapping

from audit.errors import suggestion
from audit.protocol.models import MODELS
from audit.protocol.reading import ProtocolFile
from audit.protocol.resolved import Candidate, DataFacts, Dataset, Endpoint, Protocol
from audit.protocol.schema import DEFAULT_ENDPOINTS
from audit.stats.catalogue import endpoint_metrics

SMALL_CAL = 100


def candidate_sources(file: ProtocolFile) -> dict[str, str]:
    """What computes each candidate: the revision of its model, and the content of its weights file."""
    sources = {}
    for name, candidate in file.entry.candidates.items():
        sources[name] = f"revision {MODELS[candidate.model].revision}"
        if (weights := file.weights_file(name)) and not weights.is_file():
            file.document.complain(("candidates", name, "weights"), f"no such weights file: {weights}")
        elif weights:
            with weights.open("rb") as content:
                sources[name] += f", weights {hashlib.file_digest(content, 'sha256').hexdigest()}"
    return sources


def resolve(file: ProtocolFile, data: Mapping[str, DataFacts], sources: Mapping[str, str]) -> Protocol:
    entry, endpoints = file.entry, _endpoints(file, data)
    file.document.raise_problems()
    candidates = {}
    for name, candidate in entry.candidates.items():
        # Like a data root, the place of a weights file is not part of the protocol. Its content is.
        settings = {**file.settings[name], **({"weights": "file"} if file.weights_file(name) else {})}
        candidates[name] = Candidate(
            model=candidate.model,
            source=sources[name],
            settings=settings,
            training=entry.training.model_copy(update=candidate.training.model_dump(exclude_unset=True)),
            seeds=candidate.seeds or entry.seeds,
            context=candidate.context,
        )
    datasets = {
        name: Dataset(
            **{fact: getattr(data[name], fact) for fact in DataFacts.model_fields},
            candidates=[
                candidate for candidate in candidates if candidate in (dataset.candidates or candidates)
            ],
            endpoints=endpoints[name],
            calibration=entry.calibration
            or ("shrunk" if data[name].rows.get("cal", 0) < SMALL_CAL else "grid"),
        )
        for name, dataset in entry.datasets.items()
    }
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


def _endpoints(file: ProtocolFile, data: Mapping[str, DataFacts]) -> dict[str, dict[str, Endpoint]]:
    """Each dataset's endpoints. One about a probe or a class applies where that probe or class exists."""
    stated, complain = file.entry.endpoints, file.document.complain
    chosen: dict[str, dict[str, Endpoint]] = {name: {} for name in file.entry.datasets}
    metrics = {name: endpoint_metrics(data[name].classes, list(data[name].probes), True) for name in chosen}
    # A rule for one probe comes after, and so replaces, the rule for all.
    for endpoint, rule in sorted((stated or DEFAULT_ENDPOINTS).items(), key=lambda item: ":" in item[0]):
        place, known = ("endpoints", endpoint), False
        for name in chosen:
            rows = [
                endpoint,
                *(
                    f"{endpoint}:{probe}"
                    for probe in data[name].probes
                    if ":" not in endpoint and "ood_" in endpoint
                ),
            ]
            for metric in (row for row in rows if row in metrics[name]):
                known = True
                if "cal" in data[name].rows or not metric.startswith("ts_"):
                    chosen[name][metric] = rule
                elif stated:
                    complain(place, f"'{endpoint}' needs a cal split, and dataset '{name}' has none.")
        if stated and not known:
            if f"{endpoint}:any" in endpoint_metrics([], ["any"], True):
                complain(place, f"'{endpoint}' needs a probe, and no dataset has one.")
            else:
                valid = {
                    metric.split(":")[0] if "ood_" in metric.split(":")[0] else metric: None
                    for names in metrics.values()
                    for metric in names
                }
                complain(place, f"unknown endpoint '{endpoint}'. {suggestion(endpoint, valid)}")
    file.document.raise_problems()
    for name in (name for name in chosen if not chosen[name]):
        complain(("endpoints",), f"no endpoint applies to dataset '{name}'.")
    return chosen
