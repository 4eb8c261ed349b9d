import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve

from audit.stats.curves import DOUBT_EDGES, Curves
from audit.stats.softmax import Softmax


@pytest.mark.parametrize("rows", [1, 7, 300])
def test_curves_match_scikit_learn_and_a_plain_count(rows):
    generator = np.random.default_rng(rows)
    labels, (logits, strange) = generator.integers(0, 4, rows), generator.normal(0, 6, (2, rows, 4))
    found = Curves.of(labels, {"": Softmax(logits)}, {"far": Softmax(strange)})
    confidence, right = softmax(logits, axis=1).max(axis=1), logits.argmax(axis=1) == labels

    counts, summed, hits = found.reliability[""][:, found.reliability[""][0] > 0]
    np.testing.assert_allclose(
        [hits / counts, summed / counts], calibration_curve(right, confidence, n_bins=15)
    )
    ranked = ~right[np.argsort(-confidence)]
    np.testing.assert_allclose(found.risk, [ranked[: -(-rows * n // 100)].mean() for n in range(1, 101)])
    for name, own in {None: logits, "far": strange}.items():
        doubts = np.log10(np.maximum(1 - softmax(own, axis=1).max(axis=1), 1.01e-6))
        np.testing.assert_array_equal(found.doubts[name], np.histogram(doubts, DOUBT_EDGES)[0])
