"""One trial's stored logits on one test set to its metrics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from audit.decision.design import Holdout
from audit.protocol.resolved import Dataset
from audit.stats import influence, metrics
from audit.stats.catalogue import (
    COUNTS,
    OWN_AURC,
    OWN_OOD,
    PER_CLASS,
    SCALED,
    base_metric,
    is_per_probe,
    uncertainty_metrics,
)
from audit.stats.curves import Curves
from audit.stats.influence import Influence
from audit.stats.per_class import class_scores
from audit.stats.softmax import FloatArray, IntArray, Softmax
from audit.store.trials import Predictions, Record

_OOD_SCORES = {"ood_auroc": attrgetter("doubt"), "ood_entropy_auroc": attrgetter("log_entropy")}
_OVER_ROWS = {"nll": metrics.nll, "ece": metrics.ece, "brier": metrics.brier, "aurc": metrics.aurc}
_INFLUENCES: dict[str, Callable[..., Influence]] = {
    "macro_f1": influence.macro_f1,
    "accuracy": influence.accuracy,
    "auroc": influence.auroc,
    "nll": influence.nll,
    "ece": influence.ece,
    "brier": influence.brier,
    "aurc": influence.aurc,
    "precision": influence.precision,
    "recall": influence.recall,
    "f1": influence.f1,
}


@dataclass(frozen=True)
class Scores:
    record: Record
    metrics: dict[str, float]
    """By name in the catalogue, with `temperature` where there is a cal split. NaN is undefined.
    Those of a probe that the trial has not predicted are left out, and so are those of an uncertainty
    that it lacks, unless they are endpoints."""
    per_class: dict[str, NDArray]
    """Columns of shape (classes,)."""
    influences: dict[str, dict[str, Influence]]
    """By endpoint that is defined, and by each split or probe that it depends on."""
    curves: Curves


def val_scores(predictions: Predictions, classes: int) -> dict[str, float]:
    """macro_f1, accuracy, auroc, nll, ece, brier and aurc of one labelled split. NaN is undefined."""
    labels, softmax = predictions.labels, Softmax(predictions.logits)
    assert labels is not None
    if not np.isfinite(softmax.logits).all():
        return dict.fromkeys(["macro_f1", "accuracy", "auroc", *_OVER_ROWS], np.nan)
    every = np.arange(classes)
    return _of_predicted_class(labels, softmax, every) | _of_probabilities(labels, softmax, every, {})


def score(
    record: Record,
    predictions: Mapping[str, Predictions],
    temperature: float | None,
    dataset: Dataset,
    holdout: Holdout,
) -> Scores:
    labels, logits = predictions[holdout.split].labels, predictions[holdout.split].logits
    assert labels is not None
    # A class that an external set lacks would score 0 for every model, and so shrink every difference.
    classes = np.unique(labels) if holdout.external else np.arange(len(dataset.classes))
    predicted = [name for name in dataset.probes if name in predictions]
    scales = {"": 1.0} | ({} if temperature is None else {SCALED: temperature})
    tests = {prefix: Softmax(logits / scale) for prefix, scale in scales.items()}
    probes = {
        prefix: {name: Softmax(predictions[name].logits / scale) for name in predicted}
        for prefix, scale in scales.items()
    }
    values = _of_predicted_class(labels, tests[""], classes)
    for prefix, softmax in tests.items():
        found = _of_probabilities(labels, softmax, classes, probes[prefix])
        values |= {prefix + name: value for name, value in found.items()}
    values |= {} if temperature is None else {"temperature": temperature}
    values |= {name: float(record.cost.get(name, np.nan)) for name in COUNTS}
    per_class = class_scores(labels, tests[""].predicted, len(dataset.classes))
    for index, name in enumerate(dataset.classes):
        values |= {f"{metric}:{name}": float(per_class[metric][index]) for metric in PER_CLASS}
    own = _own_uncertainties(predictions, [holdout.split, *predicted])
    if predictions[holdout.split].uncertainty is None:
        values |= {name: np.nan for name in uncertainty_metrics(predicted) if name in dataset.endpoints}
    else:
        values |= dict.fromkeys(uncertainty_metrics(predicted), np.nan)
    if holdout.split in own:
        values[OWN_AURC] = metrics.aurc(labels, tests[""], own[holdout.split])
        for name in own.keys() & predicted:
            values[f"{OWN_OOD}:{name}"] = metrics.separation(own[name], own[holdout.split])

    def influences(endpoint: str) -> dict[str, Influence]:
        metric, subject = base_metric(endpoint), endpoint.partition(":")[2]
        prefix = SCALED if endpoint.startswith(SCALED) else ""
        if metric in COUNTS:
            return {}
        if metric == OWN_AURC:
            return {holdout.split: influence.aurc(labels, tests[""], own[holdout.split])}
        if is_per_probe(metric):
            sides = (
                (own[subject], own[holdout.split])
                if metric == OWN_OOD
                else map(_OOD_SCORES[metric], (probes[prefix][subject], tests[prefix]))
            )
            return dict(zip((subject, holdout.split), influence.separation(*sides), strict=True))
        over = [dataset.classes.index(subject)] if metric in PER_CLASS else []
        more = [classes] if metric in ("macro_f1", "auroc") else over
        return {holdout.split: _INFLUENCES[metric](labels, tests[prefix], *more)}

    absent = {
        f"{metric}:{name}"
        for name, support in zip(dataset.classes, per_class["support"], strict=True)
        for metric in PER_CLASS
        if not support
    }
    defined = (name for name in dataset.endpoints if np.isfinite(values.get(name, np.nan)))
    by_endpoint = {name: influences(name) for name in defined if name not in absent}
    return Scores(record, values, per_class, by_endpoint, Curves.of(labels, tests, probes[""]))


def _own_uncertainties(predictions: Mapping[str, Predictions], splits: list[str]) -> dict[str, FloatArray]:
    """Of the splits that have one for every row. Ranking only some rows would flatter the model."""
    found = {split: predictions[split].uncertainty for split in splits}
    return {split: own for split, own in found.items() if own is not None and np.isfinite(own).all()}


def _of_predicted_class(labels: IntArray, softmax: Softmax, classes: IntArray) -> dict[str, float]:
    # A class with no row has an F1 of 0, so leaving it out changes only the divisor.
    macro_f1 = metrics.macro_f1(labels, softmax.predicted, softmax.classes) * (softmax.classes / len(classes))
    return {"macro_f1": macro_f1, "accuracy": metrics.accuracy(labels, softmax.predicted)}


def _of_probabilities(
    labels: IntArray, softmax: Softmax, classes: IntArray, probes: Mapping[str, Softmax]
) -> dict[str, float]:
    """The metrics that depend on the temperature."""
    values = {"auroc": metrics.auroc(labels, softmax, classes)}
    values |= {name: metric(labels, softmax) for name, metric in _OVER_ROWS.items()}
    for probe, strangers in probes.items():
        for name, ood_score in _OOD_SCORES.items():
            values[f"{name}:{probe}"] = metrics.separation(ood_score(strangers), ood_score(softmax))
    return values
