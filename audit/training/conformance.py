"""Tries the candidate contract on a model. It loads torch only for a network."""

import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from audit.data.feature_schema import Feature, Schema
from audit.errors import InputError
from audit.protocol.models import MODELS
from audit.protocol.resolved import Candidate, Columns, ModelKind
from audit.training.estimators import Estimator, Fitting, build_estimator, is_estimator
from audit.training.own import OwnFiles, call_model

ROWS_PER_CLASS = 40


@dataclass(frozen=True)
class Conformance:
    kind: ModelKind
    cost: dict[str, int]
    """A network's `params` and `macs`."""
    notes: list[str] = field(default_factory=list)
    """What is allowed, but perhaps not meant."""
    eager: str = ""
    """Why a GPU may have to run its step without graph capture, which is slower."""


def kind_of(candidate: Candidate, num_classes: int, files: OwnFiles) -> ModelKind:
    if candidate.model in MODELS:
        return candidate.kind
    model, torch = call_model(candidate, files, num_classes, 0), sys.modules.get("torch")
    if torch and isinstance(model, torch.nn.Module):
        return "network"
    if not is_estimator(model):
        raise InputError(
            f"the function returned {type(model).__name__}. Return a torch.nn.Module, or an estimator with "
            "`fit` and `predict_proba`."
        )
    if "loss" in candidate.settings:
        raise InputError("`loss` chooses a network's objective. Give the estimator's setting another name.")
    return "estimator"


def conformance(candidate: Candidate, num_classes: int, weights: Path | None, files: OwnFiles) -> Conformance:
    """Raises if the model breaks the contract."""
    if kind_of(candidate, num_classes, files) == "estimator":
        return Conformance("estimator", {}, _check_estimator(candidate, num_classes, files))
    from audit.training.network_checks import check_network, measure

    notes, eager = check_network(candidate, num_classes, weights, files)
    return Conformance("network", measure(candidate, num_classes, weights, files)[0], notes, eager)


def _check_estimator(candidate: Candidate, num_classes: int, files: OwnFiles) -> list[str]:
    labels = np.arange(ROWS_PER_CLASS * num_classes) % num_classes
    values = np.random.default_rng(0).normal(labels[:, None], 1, (len(labels), 8))
    schema = Schema(tuple(Feature(str(name), "numbers") for name in range(values.shape[1])))
    train = Fitting(schema, values, labels, np.arange(len(labels)))
    with warnings.catch_warnings(action="ignore"):
        first, again = (
            Estimator.fit(build_estimator(candidate, num_classes, 0, files), train, Columns())
            for _ in range(2)
        )
    logits, notes = first.predict(values)["logits"], []
    if not np.allclose(logits, again.predict(values)["logits"]):
        notes.append("Two fits with one seed differ, so its trials cannot be reproduced.")
    try:
        if not np.allclose(
            logits, Estimator.restore(first.checkpoint(), candidate, files).predict(values)["logits"]
        ):
            raise ValueError("it predicts otherwise once loaded")
    except Exception as error:
        notes.append(f"It cannot be stored ({error}), so it cannot predict sets that are added later.")
    return notes
