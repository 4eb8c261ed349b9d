import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import audit
from audit.protocol.resolved import Range, Search
from audit.protocol.searching import points

MODELS = """\
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier


def linear(num_classes, C):
    return LogisticRegression(C=C)


def neighbours(num_classes, k):
    return KNeighborsClassifier(k)
"""
PROTOCOL = """\
seeds: 2
datasets:
  d: {manifest: d.csv}
tune: {metric: nll}
candidates:
  Linear: {model: models.py:linear, tune: {C: [1e-6, 1.0, 1e-3]}}
  Near: {model: models.py:neighbours, tune: {k: [9, 200]}}
reference: Linear
"""


def test_all_candidates_share_the_values_of_a_common_setting():
    rate = Range(low=1e-5, high=1e-2, log=True)
    alone = points(Search(budget=6, metric="nll", over={"head_lr": rate}))
    beside = points(Search(budget=6, metric="nll", over={"depth": Range(low=1, high=3), "head_lr": rate}))
    assert [point["head_lr"] for point in alone] == [point["head_lr"] for point in beside]
    assert np.sort(np.log10([point["head_lr"] for point in alone])) == pytest.approx(
        np.arange(-4.75, -2, 0.5), abs=1e-3
    )
    assert sorted(point["depth"] for point in beside) == [1, 1, 2, 2, 3, 3]


def test_a_grid_within_the_budget_is_run_whole():
    found = points(Search(budget=7, metric="nll", over={"a": [1, 2], "b": ["x", "y", "z"]}))
    assert (len(found), len({tuple(point.values()) for point in found[:6]})) == (7, 6)


def test_each_fold_is_tuned_on_its_own_val_with_one_budget(files):
    (files.path / "d.csv").unlink()
    audit.split("sklearn:breast_cancer", files.path / "d.csv", folds=3)
    (files.path / "models.py").write_text(MODELS)
    files.protocol.write_text(PROTOCOL)
    result = files.run(jobs=1)
    assert (len(result.trained), result.failures, set(result.results.decisions["folds"])) == (12, {}, {3})
    assert result.results.lock.protocol.interval == "seeds_and_samples"

    manifest = pd.read_csv(files.path / "d.csv", dtype=str)
    for name in ("Linear", "Near"):
        for fold in range(3):
            losses = {}
            for fit in files.out.glob(f"private/tuning/*/trials/d/{name}/tuning-*-fold{fold}"):
                val = pd.read_parquet(fit / "predictions.parquet")
                assert set(val["id"]) == set(manifest["id"][manifest[f"split_{fold}"] == "val"])
                shares = np.exp(val[["logit_benign", "logit_malignant"]])
                losses[log_loss(val["label"], shares), fit] = json.loads((fit / "trial.json").read_text())[
                    "tuned"
                ]
            chosen = json.loads((files.out / f"trials/d/{name}/1-fold{fold}/trial.json").read_text())["tuned"]
            assert (len(losses), chosen) == (3, losses[min(losses)])

    # On another machine the fits are absent, and the stored choice stands.
    shutil.rmtree(files.out / "private")
    shutil.rmtree(files.out / "trials/d/Near/0-fold2")
    assert [str(key) for key in files.run().trained] == ["d/Near/0-fold2"]
    assert not (files.out / "private" / "tuning").exists()


def test_a_diverging_fit_loses_and_the_report_shows_the_choice(fresh):
    fresh.edit("epochs: 3", "epochs: 1")
    fresh.edit("reference: Full", "reference: Full\ntune: {over: {head_lr: [1e30, 0.002]}}")
    result = fresh.run(jobs=1)
    assert result.failures == {}
    assert [choice.settings for choice in result.results.tuned] == [{"head_lr": 0.002}] * 2
    assert "head_lr 0.002" in (fresh.out / "report.md").read_text().replace("\\", "")
