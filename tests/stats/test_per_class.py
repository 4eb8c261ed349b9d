import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support
from statsmodels.stats.proportion import proportion_confint

from audit.stats.per_class import class_scores


def test_scores_agree_with_scikit_learn_and_statsmodels():
    labels, predicted = np.random.default_rng(0).integers(4, size=(2, 300))
    scores = class_scores(labels, predicted, 4)
    found = [scores[name] for name in ("precision", "recall", "f1", "support")]
    np.testing.assert_allclose(found, precision_recall_fscore_support(labels, predicted))
    for name, among in [("precision", predicted == 2), ("recall", labels == 2)]:
        expected = proportion_confint((labels == predicted)[among].sum(), among.sum(), method="wilson")
        assert (scores[f"{name}_lower"][2], scores[f"{name}_upper"][2]) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_a_share_of_nothing_is_undefined():
    scores = class_scores(np.array([0, 1]), np.array([0, 0]), 3)
    np.testing.assert_array_equal(scores["precision"], [0.5, np.nan, np.nan])
    np.testing.assert_array_equal(scores["recall"], [1, 0, np.nan])
    for bound in ("precision_lower", "precision_upper"):
        assert np.isnan(scores[bound]).tolist() == [False, True, True]


def test_support_is_low_under_thirty_rows_or_thirty_predictions():
    labels, predicted = np.repeat([0, 1, 2], [30, 29, 30]), np.repeat([0, 1, 2], [30, 30, 29])
    assert class_scores(labels, predicted, 3)["low_support"].tolist() == [False, True, True]


def test_the_interval_of_f1_covers_as_often_as_it_says():
    cells = np.random.default_rng(0).choice(4, p=[0.6, 0.05, 0.1, 0.25], size=(2000, 200))
    truth = 2 * 0.25 / (2 * 0.25 + 0.05 + 0.1)
    scores = [class_scores(row // 2, row % 2, 2) for row in cells]
    covered = [score["f1_lower"][1] < truth < score["f1_upper"][1] for score in scores]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)
