"""What the figures plot, against the tables and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from audit.analyses.drawing import candidate_colours
from audit.decision.design import Holdout
from audit.decision.results import judge
from audit.report import page
from audit.report.blocks import Picture
from audit.report.charts import classes, cost, differences
from audit.report.charts.style import Subject, folded


def subject(folder):
    return Subject(judge(folder), Holdout("d", "test"))


def test_the_forest_plots_each_interval_on_its_candidates_row_and_shades_the_losing_side(make_results):
    own = subject(make_results())
    axes = next(differences.forest(own)).draw().axes
    assert [label.get_text() for label in axes[0].get_yticklabels()] == ["Good", "Bad"]
    for ax, (_, rows) in zip(axes, own.decisions.groupby("endpoint", sort=False), strict=True):
        lines = {(tuple(line.get_xdata()), tuple(line.get_ydata())): line for line in ax.lines}
        for place, row in enumerate(rows.itertuples()):
            assert lines[(row.lower, row.upper), (place, place)].get_color() == own.colours[row.candidate]
            shapes = {"PASS": "o", "NOT_VETOED": "s", "VETO": "v", "INFERIOR": "X", "FAIL": "X"}
            assert lines[(row.mean,), (place,)].get_marker() == shapes[row.label]
        assert ax.patches[0].get_x() == row.threshold
        assert (ax.patches[0].get_width() < 0) == (row.direction == "higher")


@pytest.mark.parametrize("design", [{}, {"folds": 3}, {"seeds": range(8), "looks": [4, 8]}])
def test_the_seeds_points_are_those_behind_the_label(make_results, design):
    own = subject(make_results(**design))
    for row in own.decisions.itertuples():
        points = own.results.differences[row.dataset, row.candidate, row.endpoint]
        assert (len(points), points.mean()) == (row.n, pytest.approx(row.mean))


def test_confusion_is_scikit_learns(make_results):
    own = subject(make_results())
    names = own.results.lock.protocol.datasets["d"].classes
    rows = pd.concat(map(pd.read_parquet, own.results.folder.glob("trials/d/Bad/*/predictions.parquet")))
    rows = rows[rows["split"] == "test"]
    predicted = rows.filter(like="logit_").idxmax(axis=1).str.removeprefix("logit_")
    expected = confusion_matrix(rows["label"], predicted, labels=names)
    np.testing.assert_array_equal(classes.confusion_counts(own, "Bad"), expected)


def test_the_frontier_holds_just_the_points_that_none_dominates():
    generator = np.random.default_rng(0)
    for _ in range(50):
        costs, scores = generator.integers(0, 5, 8), generator.random(8)
        free = [at for at in range(8) if not ((costs <= costs[at]) & (scores > scores[at])).any()]
        assert sorted(cost.frontier(costs, scores)) == free


def test_twenty_candidates_have_their_own_colours_and_figures_that_fit_a_page(make_results):
    skills = {"Full": 2, **{f"{'long_name_' * 6}{number}": 2 for number in range(19)}}
    results = judge(make_results(skills, seeds=range(2), classes=[f"class {number}" for number in range(40)]))
    assert len(set(candidate_colours(results.lock.protocol).values())) == 20
    assert all(folded(name).replace("\n", "") == name for name in skills)
    pictures = [block for block in page.blocks(results, {}, []) if isinstance(block, Picture)]
    assert len({each.name for each in pictures}) == len(pictures)
    for each in pictures:
        if "," not in each.name:
            assert each.draw().get_size_inches().max() < 12, each.name
