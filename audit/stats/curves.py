"""What the figures need of one trial on one test set. Its size does not grow with the rows."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from audit.stats.metrics import ECE_BINS, binned_confidence, risk_curve
from audit.stats.softmax import FloatArray, IntArray, Softmax

COVERAGES = np.arange(1, 101) / 100
DOUBT_EDGES = np.arange(-60, 1) / 10
"""Of log10(1 − MSP). The first bin also takes all below it."""


class Curves(NamedTuple):
    reliability: dict[str, FloatArray]
    """Raw and scaled, by the metrics' prefix: each ECE bin's rows, summed MSP and right rows, (3, bins)."""
    risk: FloatArray
    """The error rate of the most confident rows, at each of `COVERAGES`."""
    doubts: dict[str | None, IntArray]
    """Rows between `DOUBT_EDGES`, of each probe, and of the test set under None."""
    confusion: tuple[IntArray, IntArray]
    """The cells label × classes + predicted that occur, and their rows."""

    @classmethod
    def of(cls, labels: IntArray, tests: Mapping[str, Softmax], probes: Mapping[str, Softmax]) -> Self:
        raw = tests[""]
        kept = -(-np.arange(1, len(COVERAGES) + 1) * len(labels) // len(COVERAGES))
        return cls(
            {prefix: _reliability(labels, softmax) for prefix, softmax in tests.items()},
            risk_curve(labels, raw)[0][kept - 1],
            {None: _doubts(raw), **{name: _doubts(softmax) for name, softmax in probes.items()}},
            np.unique(labels * raw.classes + raw.predicted, return_counts=True),
        )


def _reliability(labels: IntArray, softmax: Softmax) -> FloatArray:
    confidence, bins = binned_confidence(softmax)
    return np.array(
        [np.bincount(bins, each, ECE_BINS) for each in (None, confidence, softmax.predicted == labels)]
    )


def _doubts(softmax: Softmax) -> IntArray:
    exponents = -np.logaddexp(0, -softmax.doubt) / np.log(10)
    return np.histogram(exponents.clip(DOUBT_EDGES[0]), DOUBT_EDGES)[0]
