"""Functions of softmax(logits) that keep their precision where the probabilities round to 0 and 1.

Every function takes finite logits of shape (n, classes), with at least two classes, and works in float64.
"""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
IntArray = NDArray[np.integer]


def log_probabilities(logits: FloatArray) -> FloatArray:
    """log p_k, shape (n, classes)."""
    return _shifted(logits) - np.logaddexp(0, doubt(logits))[:, None]


def doubt(logits: FloatArray) -> FloatArray:
    """log((1 − MSP) / MSP), shape (n,). It ranks rows as 1 − MSP does."""
    lead, _, weights = _rivals(logits)
    return np.log(weights.sum(axis=1)) - lead


def log_entropy(logits: FloatArray) -> FloatArray:
    """log(−Σ p_k log p_k), shape (n,)."""
    lead, gaps, weights = _rivals(logits)
    # With r = Σ exp(−gap), the entropy is log(1 + r) + Σ gap·exp(−gap) / (1 + r). Both terms hold the
    # factor exp(−lead), which may underflow, so it is taken out of the logarithm.
    total = weights.sum(axis=1)
    r = np.maximum(total * np.exp(-lead), np.finfo(np.float64).tiny)
    return np.log(total * (np.log1p(r) / r) + (gaps * weights).sum(axis=1) / (1 + r)) - lead


def log_odds(logits: FloatArray) -> FloatArray:
    """log(p_k / (1 − p_k)), shape (n, classes). Each column ranks rows as p_k does."""
    shifted, against = _shifted(logits), doubt(logits)[:, None]
    # The rivals of any other class include the top one, so their sum is at least 1 and cannot cancel.
    others = np.maximum(np.exp(against) - np.exp(shifted), 0)
    return np.where(shifted == 0, -against, shifted - np.log1p(others))


def _shifted(logits: FloatArray) -> FloatArray:
    logits = np.asarray(logits, dtype=np.float64)
    return logits - logits.max(axis=1, keepdims=True)


def _rivals(logits: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The top logit's lead (n,), its gap to each other logit (n, classes − 1), and exp(lead − gap)."""
    # Sorting fixes the order of summation, so rows that differ only in the order of classes tie exactly.
    ordered = np.sort(np.asarray(logits, dtype=np.float64), axis=1)
    gaps = ordered[:, -1:] - ordered[:, :-1]
    return gaps[:, -1], gaps, np.exp(gaps[:, -1:] - gaps)
