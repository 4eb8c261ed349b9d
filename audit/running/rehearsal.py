"""What a worker does to try a candidate, before anything is locked. It loads torch only for a network."""

from dataclasses import replace
from pathlib import Path

from audit.protocol.models import MODELS, settings_class, weights_fetcher
from audit.protocol.own import content_digest
from audit.protocol.resolved import Candidate
from audit.running.jobs import Tried
from audit.store.formats import digest
from audit.training.conformance import Conformance, conformance, kind_of
from audit.training.estimators import build_estimator
from audit.training.own import OwnFiles, imported_files, stamp


def rehearse(candidate: Candidate, num_classes: int, files: OwnFiles, whole: bool) -> Tried:
    """With `whole`, the process is new: the contract is tried, and what the user's code imports is noted."""
    kind = kind_of(candidate, num_classes, files) if whole else candidate.kind
    weights, cost, notes = _weights(candidate, files), dict[str, int](), list[str]()
    if kind == "estimator":
        # Not fitted here: a model may well need the real columns, as one that selects 20 of them does.
        uncertain = hasattr(build_estimator(candidate, num_classes, 0, files), "predict_with_uncertainty")
    else:
        from audit.training.network_checks import check_network, measure

        if whole:
            notes, _ = check_network(candidate, num_classes, weights, files)
        cost, uncertain = measure(candidate, num_classes, weights, files)
    imported = imported_files(path.parent for path in files.code.values()) if whole else {}
    code = {name: stamp(path) for name, path in imported.items()}
    if whole:
        files = replace(
            files, stamps={path: stamp(path) for path in (*imported.values(), *files.given.values())}
        )
    sha256 = content_digest(weights) if weights else None
    return Tried(kind, cost, files, weights, sha256, digest(code)[:16] if code else "", notes, uncertain)


def examine(candidate: Candidate, num_classes: int, files: OwnFiles) -> Conformance:
    return conformance(candidate, num_classes, _weights(candidate, files), files)


def _weights(candidate: Candidate, files: OwnFiles) -> Path | None:
    """Of a built-in backbone."""
    named = candidate.settings.get("weights", "") if candidate.model in MODELS else ""
    if named == "pretrained":
        return weights_fetcher()(settings_class(candidate.model)(**candidate.settings))
    return files.given.get(named)
