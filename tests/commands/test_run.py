import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import audit
from audit import InputError, LeakError


def test_a_run_stores_what_the_contract_names(unbroken):
    trial = unbroken.out / "trials" / "d" / "Full" / "1"
    table, record = (
        pd.read_parquet(trial / "predictions.parquet"),
        json.loads((trial / "trial.json").read_text()),
    )
    assert list(table) == ["id", "split", "label", "unit", "logit_green", "logit_red", "uncertainty"]
    assert table["split"].value_counts().to_dict() == {"val": 8, "cal": 8, "test": 20, "far": 40}
    test = table[table["split"] == "test"]
    assert test["label"].tolist() == [name.split("/")[0] for name in test["id"]]
    assert test["label"].tolist() != sorted(test["label"])
    assert (record["format"], len(record["history"]), record["device"]["threads"]) == (3, 3, 1)
    metrics = pd.read_csv(unbroken.out / "metrics.csv").set_index(["candidate", "seed", "metric"])["value"]
    predicted = np.where(test["logit_red"] > test["logit_green"], "red", "green")
    assert metrics["Full", 1, "macro_f1"] == pytest.approx(
        f1_score(test["label"], predicted, average="macro")
    )
    assert pd.read_csv(unbroken.out / "decisions.csv")["endpoint"].tolist() == [
        "macro_f1",
        "ts_nll",
        "ood_auroc:far",
    ]


def test_what_git_would_commit_holds_no_checkpoint_and_no_path(finished, unbroken):
    subprocess.run(["git", "init", "-q"], cwd=finished.out, check=True)
    listed = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=finished.out, text=True
    ).split()
    assert "trials/d/Slim/0/predictions.parquet" in listed
    for name in listed:
        assert "model." not in name and "private" not in name
        assert str(unbroken.path).encode() not in (finished.out / name).read_bytes()


def test_repeating_the_command_trains_nothing_and_restores_the_gitignore(finished, unbroken):
    (finished.out / ".gitignore").unlink()
    assert finished.run().trained == []
    assert (finished.out / ".gitignore").read_text() == (unbroken.out / ".gitignore").read_text()


def test_test_and_probe_data_reach_no_checkpoint_and_no_temperature(fresh, unbroken):
    rows = pd.read_csv(fresh.path / "d.csv")[["id", "split", "label"]]
    test = rows["split"] == "test"
    rows.loc[test, "label"] = rows.loc[test, "label"].map({"red": "green", "green": "red"})
    for name in ("d.json", "far.csv", "far.json"):
        (fresh.path / name).unlink()
    rows.drop(rows.index[test][:3]).to_csv(fresh.path / "d.csv", index=False)
    for path in [*(fresh.path / "data" / name for name in rows["id"][test]), *(fresh.path / "far").iterdir()]:
        Image.open(path).point(lambda value: 255 - value).save(path)
    audit.split(fresh.path / "far", fresh.path / "far.csv", probe=True)

    changed = fresh.run(roots={"d": fresh.path / "data"}, jobs=1).results.metrics
    original = audit.decide(unbroken.out, check=True).results.metrics
    assert len(fresh.stored("model.safetensors")) == 4
    assert fresh.stored("model.safetensors") == unbroken.stored("model.safetensors")
    for metric, same in [("temperature", True), ("nll", False)]:
        ours, theirs = (table["value"][table["metric"] == metric].tolist() for table in (changed, original))
        assert (ours == theirs) == same


def test_shards_together_equal_one_run(fresh, unbroken):
    shards = [
        fresh.start("run", "p.yaml", "--device", "cpu", "--jobs", "1", "--shard", f"{i}/2") for i in (1, 2)
    ]
    assert [(shard.communicate(), shard.returncode)[1] for shard in shards] == [0, 0]
    assert not (fresh.out / "verdicts.csv").exists()
    assert fresh.run().trained == []
    assert fresh.stored("predictions.parquet") == unbroken.stored("predictions.parquet")


def test_a_changed_protocol_is_refused_with_the_changes(finished):
    finished.edit("reference: Full", "reference: Full\nendpoints: {macro_f1: {margin: 0.2}}")
    with pytest.raises(InputError) as refusal:
        finished.run()
    assert "endpoints.macro_f1.margin: 0.01 -> 0.2" in str(refusal.value)
    assert "endpoints.ts_nll: removed" in str(refusal.value)
    status, output = finished.cli("decide", "p.yaml")
    assert (status, "margin: 0.01 -> 0.2" in output, "ts_nll: removed" in output) == (2, True, True)


def test_another_split_is_a_changed_protocol(finished, monkeypatch):
    monkeypatch.chdir(finished.path)
    audit.split(finished.path / "data", finished.path / "e.csv", fractions=(55, 10, 10, 25), seed=1)
    finished.edit("d.csv", "e.csv")
    with pytest.raises(InputError, match=r"datasets\.d\.manifest: content \w+ -> content"):
        finished.run()
    with pytest.raises(InputError, match=r"datasets\.d\.manifest"):
        audit.decide(finished.protocol)


def test_the_report_says_what_was_compared_and_what_was_not_ruled_out(unbroken):
    report = (unbroken.out / "report.md").read_text()
    assert "Candidate Slim: model simple, loss ce, weights random, width 64." in report
    assert "Dataset d has no groups" in report
    # Load balancing begins in epoch 6, and this protocol has 3.
    assert "The checkpoints of d/Full seeds 0-1 come from an epoch before" in report


def test_deleting_or_editing_the_lock_does_not_unlock(finished):
    lock = finished.out / "protocol.lock.json"
    lock.write_text(lock.read_text().replace('"margin": 0.01', '"margin": 0.5'))
    with pytest.raises(InputError, match="edited or damaged"):
        audit.decide(finished.out)
    lock.unlink()
    with pytest.raises(InputError, match=r"but no protocol\.lock\.json"):
        finished.run()


def test_a_stale_or_damaged_trial_is_neither_used_nor_replaced(finished):
    trials = finished.out / "trials" / "d" / "Slim"
    shutil.copytree(trials / "0", trials / "1", dirs_exist_ok=True)
    with pytest.raises(InputError, match=r"Slim.1: this trial is stale"):
        finished.run()
    (trials / "0" / "predictions.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"Slim.0: this trial is damaged"):
        finished.run()
    assert (trials / "0" / "predictions.parquet").read_bytes() == b"PAR1"


def test_a_leak_is_refused_before_anything_is_written(fresh):
    shutil.copy(fresh.path / "data" / "red" / "0.png", fresh.path / "far" / "copy.png")
    audit.split(fresh.path / "far", fresh.path / "leaky.csv", probe=True)
    fresh.edit("far.csv", "leaky.csv")
    with pytest.raises(LeakError, match=r"copy\.png"):
        fresh.run()
    assert [
        fresh.cli(*command)[0] for command in (["run", "p.yaml"], ["check", "p.yaml"], ["check", "."])
    ] == [1, 1, 1]
    assert not fresh.out.exists()


def test_a_candidate_that_cannot_be_built_stops_the_run_before_the_lock(fresh):
    fresh.edit("model: simple, width: 64", "model: timm, name: resnet19")
    with pytest.raises(InputError, match=r"p\.yaml:7: candidate 'Slim' cannot be built: timm has no network"):
        fresh.run()
    assert [path.name for path in fresh.out.iterdir()] == ["private"]


def test_a_failing_candidate_blocks_only_its_own_labels(fresh, unbroken):
    fresh.edit("  Slim:", "  Wild: {model: simple, weights: random, training: {head_lr: 1e30}}\n  Slim:")
    status, output = fresh.cli("run", "p.yaml", "--device", "cpu", "--jobs", "1")
    assert status == 3
    assert "d/Wild/0 FAILED: training diverged" in output
    assert fresh.stored("predictions.parquet") == unbroken.stored("predictions.parquet")
    decisions = pd.read_csv(fresh.out / "decisions.csv").set_index("candidate")
    assert set(decisions.loc["Wild", "label"]) == {"INCONCLUSIVE"}
    assert (
        decisions.loc["Slim", "label"].tolist()
        == pd.read_csv(unbroken.out / "decisions.csv")["label"].tolist()
    )
