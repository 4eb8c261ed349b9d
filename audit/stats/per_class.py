"""Precision, recall and F1 of each class, with Wilson intervals (the audit paper, section 3.8)."""

import numpy as np
from numpy.typing import NDArray

from audit.stats.intervals import wilson_interval
from audit.stats.metrics import class_counts
from audit.stats.softmax import FloatArray, IntArray

CONFIDENCE = 0.95
MIN_SUPPORT = 30


def class_scores(labels: IntArray, predicted: IntArray, num_classes: int) -> dict[str, NDArray]:
    """Named columns of shape (num_classes,), from class indices of shape (n,). 0 / 0 gives NaN."""
    hits, support, calls = class_counts(labels, predicted, num_classes)
    # F1 is no proportion, but it is 2J / (1 + J) of one: J = TP / (TP + FP + FN).
    overlap = _proportion("f1", hits, support + calls - hits)
    return {
        "support": support,
        "predicted": calls,
        **_proportion("precision", hits, calls),
        **_proportion("recall", hits, support),
        **{name: 2 * j / (1 + j) for name, j in overlap.items()},
        "low_support": np.minimum(support, calls) < MIN_SUPPORT,
    }


def _proportion(name: str, hits: IntArray, total: IntArray) -> dict[str, FloatArray]:
    lower, upper = wilson_interval(hits, total, CONFIDENCE)
    return {name: hits / np.where(total > 0, total, np.nan), f"{name}_lower": lower, f"{name}_upper": upper}
