"""What report.md and the terminal say about how the audit was done."""

import io

import pytest
from rich.console import Console

from audit.decision.results import judge
from audit.protocol.resolved import Range, Search
from audit.report.drift import drift
from audit.report.files import write_report
from audit.report.terminal import show

F1 = {"macro_f1": {"margin": 0.01}}
OUTSIDERS = {
    "Full": {"model": "predictions", "settings": {"files": "preds/a_{seed}.csv"}},
    "Good": {"model": "knn.py:build", "settings": {"weights": "distance", "layers": [{"a": None}]}},
}


def reports(results):
    """report.md without its escapes, and the terminal's words."""
    write_report(results)
    assert drift(results) == []
    show(results, Console(file=(screen := io.StringIO()), width=200))
    markdown = (results.folder / "report.md").read_text(encoding="utf-8")
    return markdown.replace("\\", ""), " ".join(screen.getvalue().split())


def with_candidates(updates):
    def relock(protocol):
        each = {name: own.model_copy(update=updates.get(name)) for name, own in protocol.candidates.items()}
        return protocol.model_copy(update={"candidates": each})

    return relock


def untrained(key, predictions, outcome):
    if key.candidate in OUTSIDERS:
        device = {"type": "elsewhere" if key.candidate == "Full" else "cpu", "name": "other"}
        outcome.update(selected_epoch=0, cost={}, device=device, versions={"scikit-learn": "1.6"})
        del predictions["val"]


def test_every_label_of_a_post_hoc_row_has_the_original_beside_it(make_results, make_protocol, amend):
    lenient = make_protocol(["Full", "Bad"], endpoints={"macro_f1": {"margin": 0.9}})
    markdown, screen = reports(amend(make_results(endpoints=F1), lenient, "a <b>reviewer</b> asked"))
    rows = [line for line in markdown.splitlines() if line.startswith("| Bad | macro_f1 |")]
    assert len(rows) == 3
    assert all("PASS (post hoc, was INFERIOR)" in row for row in rows)
    assert "macro_f1 (margin 0.9; post hoc, was INFERIOR)" in markdown
    assert "PASS post hoc, was INFERIOR" in screen
    for text in (markdown, screen):
        assert "Post hoc: originally FAIL." in text
        assert '"a <b>reviewer</b> asked"' in text
        assert "Dropped from d: Good originally had PASS for macro_f1, and the verdict PASS." in text


def test_the_report_shows_budgets_choices_and_differing_training(make_results):
    def chosen(key, predictions, outcome):
        outcome["tuned"] = {"Full": {"head_lr": 0.001}, "Good": {"head_lr": 0.01}}.get(key.candidate, {})

    search = Search(budget=6, metric="nll", over={"head_lr": Range(low=1e-4, high=0.1, log=True)})
    relock = with_candidates({name: {"tune": search} for name in ("Full", "Good")})
    markdown, screen = reports(
        judge(make_results(edit=chosen, relock=relock, overrides={"Bad": {"epochs": 9}}))
    )
    assert "| Good | 6 | nll | head_lr from 0.0001 to 0.1 on a log scale |" in markdown
    assert "| d | Good | head_lr 0.01 |" in markdown
    assert "| Model | epochs | head_lr |" in markdown
    assert "| Full | 30 | 0.001 |\n| Good | 30 | 0.01 |\n| Bad | 9 | 0.0003 |" in markdown
    assert "Unequal tuning in this audit: 6 fits for Full and Good; none for Bad." in screen
    assert "head_lr 0.0003" in training_line(markdown)


def training_line(markdown):
    return next(line for line in markdown.splitlines() if line.startswith("- Training:"))


def test_a_value_that_every_network_tuned_away_is_not_given_as_the_recipe(make_results):
    search = Search(budget=2, metric="nll", over={"head_lr": [0.01, 0.03], "checkpoint": ["best", "last"]})
    relock = with_candidates({name: {"tune": search} for name in ("Full", "Good", "Bad")})
    markdown, _ = reports(judge(make_results(relock=relock)))
    assert "head_lr tuned" in training_line(markdown) and "epochs 30" in training_line(markdown)
    assert "Checkpoint: tuned." in markdown


def test_predictions_and_estimators_are_judged_without_remarks_meant_for_networks(make_results):
    relock = with_candidates(OUTSIDERS | {"Bad": {"settings": {"weights": "random"}}})
    results = judge(make_results(edit=untrained, relock=relock, endpoints=F1 | {"params": {"margin": 0.0}}))
    markdown, screen = reports(results)
    assert results.decisions["label"].tolist() == ["PASS", "INCONCLUSIVE", "INFERIOR", "INCONCLUSIVE"]
    assert (results.notes, results.networks) == ([], ["Bad"])
    assert "Candidate Good: model knn.py:build, weights distance, layers [{'a': None}]." in markdown
    assert "cannot vouch for their training: Full." in markdown
    assert "n/a n/a" in screen


@pytest.mark.parametrize(
    ("interval", "verdicts", "said"),
    [
        ("seeds", ["INCONCLUSIVE"] * 2, "use `interval: seeds_and_samples`"),
        ("seeds_and_samples", ["PASS", "FAIL"], "the intervals allow for resampling of the test rows"),
    ],
)
def test_deterministic_models_are_named_and_judged_by_their_rows(make_results, interval, verdicts, said):
    results = judge(make_results(frozen=["Full", "Good", "Bad"], endpoints=F1, interval=interval))
    markdown, _ = reports(results)
    assert results.verdicts["verdict"].tolist() == verdicts
    assert results.decisions["seeds_and_samples_label"].tolist() == ["PASS", "INFERIOR"]
    assert "Every seed gives the same scores for d/Full, d/Good and d/Bad." in markdown
    assert said in markdown


def test_looks_folds_external_sets_and_a_correction_are_reported_together(make_results):
    rows = {"train": 240, "cal": 60, "test": 60, "far": 30, "site": 45}
    design = {"seeds": range(4), "looks": [2, 4], "folds": 3, "correction": "bonferroni"}
    results = judge(make_results({"Full": 2, "A": 2}, rows=rows, external=["site"], **design))
    markdown, screen = reports(results)
    for text in (markdown, screen):
        assert "Dataset d:site" in text
        assert "3 folds of n seeds (looks at 2, 4), on this test set (180 rows)" in text
        assert "Bonferroni's correction spans 6 comparisons" in text
    assert "to training rows of 0.2500" in markdown
    assert "Pocock-like Lan-DeMets" in markdown


def test_open_rows_come_with_their_seeds(make_results):
    results = judge(make_results({"Full": 2, "A": 1.9}, endpoints=F1))
    (row,), (markdown, screen) = results.decisions.itertuples(), reports(results)
    assert f"| A | macro_f1 | {row.advice} |" in markdown
    assert f"A, macro_f1 {row.seeds_needed} to show the loss {row.seeds_if_equal}" in screen
