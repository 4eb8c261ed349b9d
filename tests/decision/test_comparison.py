"""What blocks a label. Left alone, `Good` passes every endpoint."""

import numpy as np
import pytest

from audit.decision.results import judge


def rows_of(results, candidate="Good"):
    return results.decisions.query("candidate == @candidate").set_index("endpoint")


@pytest.mark.parametrize("owner", ["Good", "Full"])
@pytest.mark.parametrize("fault", [None, np.nan, np.inf])
def test_an_unusable_trial_blocks_every_label_that_needs_it(make_results, owner, fault):
    def spoil(key, predictions, outcome):
        if (key.candidate, key.seed) == (owner, 1):
            if fault is None:
                return False
            predictions["far"].logits[0, 0] = fault

    results = judge(make_results(edit=spoil))
    rows = rows_of(results)
    cause = "missing or failed" if fault is None else "non-finite logits"
    assert set(zip(rows["label"], rows["better"], rows["reason"], strict=True)) == {
        ("INCONCLUSIVE", "neither", f"{cause}: {owner} seed 1")
    }
    assert rows[["mean", "lower", "upper"]].isna().all(axis=None)
    assert results.verdicts["verdict"].tolist() == [
        "INCONCLUSIVE",
        "VETO" if owner == "Good" else "INCONCLUSIVE",
    ]
    assert f"({cause}): d/{owner} seed 1" in results.notes[0]


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_models_that_ignore_their_seed_get_no_label(make_results, noise):
    first = {}

    def freeze(key, predictions, outcome):
        for split, rows in predictions.items():
            rows.logits[:] = first.setdefault((key.candidate, split), rows.logits) * (1 + noise * key.seed)

    decisions = judge(make_results(edit=freeze)).decisions
    assert set(decisions["label"]) == {"INCONCLUSIVE"}
    assert set(decisions["better"]) == {"neither"}
    assert decisions["reason"].str.contains("zero width").all()


@pytest.mark.parametrize("owner", ["Good", "Full"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_temperature_on_the_end_of_the_grid_blocks_only_scaled_endpoints(make_results, owner, sign):
    def separate(key, predictions, outcome):
        if (key.candidate, key.seed) == (owner, 2):
            predictions["cal"].logits[:] = sign * np.eye(3)[predictions["cal"].labels]

    endpoints = {"nll": {"margin": 0.0}, "ts_nll": {"margin": 99.0}, "ts_ood_auroc:far": {"veto": 0.9}}
    results = judge(make_results(edit=separate, endpoints=endpoints))
    assert rows_of(results)["label"].tolist() == ["PASS", "INCONCLUSIVE", "INCONCLUSIVE"]
    assert rows_of(results)["reason"]["ts_nll"] == f"temperature on the end of the grid: {owner} seed 2"
    assert f"d/{owner} seed 2" in results.notes[0]


def test_an_undefined_metric_blocks_only_its_own_endpoint(make_results):
    def never_cyst(key, predictions, outcome):
        if (key.candidate, key.seed) == ("Good", 0):
            predictions["test"].logits[:, 0] = -50

    endpoints = {"precision:cyst": {"veto": 1.0}, "recall:benign": {"margin": 0.1}}
    rows = rows_of(judge(make_results(edit=never_cyst, endpoints=endpoints)))
    assert rows["label"].tolist() == ["INCONCLUSIVE", "PASS"]
    assert rows["reason"]["precision:cyst"] == "the metric is undefined: Good seed 0"


@pytest.mark.parametrize(
    ("extra", "rule", "label"),
    [
        (-1, {"margin": 0.0}, "PASS"),
        (0, {"margin": 0.0}, "INCONCLUSIVE"),
        (1, {"margin": 0.0}, "FAIL"),
        (0, {"margin": 1000.0}, "PASS"),
        (999, {"veto": 1000.0}, "NOT_VETOED"),
        (1000, {"veto": 1000.0}, "VETO"),
    ],
)
def test_counts_are_exact_and_need_no_spread(make_results, extra, rule, label):
    def resize(key, predictions, outcome):
        outcome["cost"]["macs"] += extra * (key.candidate == "Good")

    row = rows_of(judge(make_results({"Full": 2, "Good": 3}, edit=resize, endpoints={"macs": rule}))).iloc[0]
    assert (row["label"], row["lower"], row["upper"]) == (label, extra, extra)
