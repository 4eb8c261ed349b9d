import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import audit
from audit import InputError
from audit.running.jobs import Job
from audit.running.storing import extend
from audit.store.lock import read_lock
from audit.store.trials import TrialKey, read_trial


def test_a_new_margin_is_marked_with_the_original_label(files):
    files.edit("reference: Theirs", "reference: Ours")
    files.run()
    files.edit("macro_f1: {margin: 0.01}", "macro_f1: {margin: 0.9}")
    with pytest.raises(InputError, match="--amend"):
        files.run()
    for _ in range(2):  # repeating the command records nothing more
        result = files.run(amend="the margin was a slip")
    rows = result.results.decisions[["label", "post_hoc", "original_label"]].to_numpy().tolist()
    assert rows == [["PASS", True, "INFERIOR"], ["FAIL", False, ""]]
    assert [each.changes for each in read_lock(files.out).amendments] == [
        ["datasets.d.endpoints.macro_f1.margin: 0.01 -> 0.9"]
    ]
    assert "the margin was a slip" in (files.out / "report.md").read_text()


def test_the_history_cannot_be_edited_away(files):
    files.run()
    files.edit("seeds: 3", "seeds: 4")
    files.run(amend="one more")
    path = files.out / "protocol.lock.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"amendments": []}))
    with pytest.raises(InputError, match="edited or damaged"):
        audit.decide(files.out)


def test_an_amendment_before_any_result_is_on_record_but_not_post_hoc(files):
    audit.plan(files.protocol, out=files.out, lock=True)
    files.edit("seeds: 3", "seeds: 5")
    audit.plan(files.protocol, out=files.out, amend="the pilot asks for more")
    assert not files.run().results.decisions["post_hoc"].any()
    assert "the pilot asks for more" in (files.out / "report.md").read_text()


def test_superseded_trials_are_kept_and_come_back(finished, unbroken):
    finished.edit("width: 64", "width: 32")
    assert {key.candidate for key in finished.run(amend="narrower", jobs=1).trained} == {"Slim"}
    old = "d/Slim/1/predictions.parquet"
    assert (finished.out / "superseded/1" / old).read_bytes() == (unbroken.out / "trials" / old).read_bytes()
    finished.edit("width: 32", "width: 64")
    assert finished.run(amend="as it was").trained == []
    assert finished.stored("predictions.parquet") == unbroken.stored("predictions.parquet")


def test_an_amendment_that_cannot_run_is_not_recorded(finished):
    finished.edit("model: simple, width: 64", "model: timm, name: resnet19")
    with pytest.raises(InputError, match="cannot be built"):
        finished.run(amend="another rival")
    assert (read_lock(finished.out).amendments, len(finished.stored("trial.json"))) == ([], 4)


@pytest.fixture
def with_site(finished):
    random = np.random.default_rng(1)
    for colour, name in enumerate(["Red", "green"]):
        (finished.path / "site" / name).mkdir(parents=True)
        for number in range(10):
            pixels = random.integers(0, 160, (24, 30, 3), dtype=np.uint8)
            pixels[..., colour] += 60
            Image.fromarray(pixels).save(finished.path / "site" / name / f"{number}.png")
    audit.split(finished.path / "site", finished.path / "site.csv", external=True)
    finished.edit("far.csv}", "far.csv}, external: {b: site.csv}")
    return finished


def test_an_external_set_added_later_equals_one_planned_from_the_start(with_site, unbroken, tmp_path):
    planned = with_site.copy(tmp_path / "planned")
    shutil.rmtree(planned.out)
    later, first = with_site.run(amend="a second site", jobs=1).results, planned.run(jobs=1).results
    assert with_site.stored("model.safetensors") == unbroken.stored("model.safetensors")
    assert [json.loads(text)["time"] for text in with_site.stored("trial.json").values()] == [
        json.loads(unbroken.stored("trial.json")[key])["time"] for key in with_site.stored("trial.json")
    ]
    pd.testing.assert_frame_equal(later.metrics, first.metrics)
    temperatures = later.metrics.query("metric == 'temperature'").groupby("dataset")["value"].apply(list)
    assert temperatures["d"] == temperatures["d:b"]
    assert later.verdicts["dataset"].tolist() == ["d", "d:b"]


def test_an_external_set_needs_the_trials_own_checkpoint(with_site):
    full = with_site.out / "trials" / "d" / "Full"
    (full / "0" / "model.safetensors").unlink()
    with pytest.raises(InputError, match="Git ignores checkpoints"):
        with_site.run(amend="a second site")
    shutil.copy(full / "1" / "model.safetensors", full / "0")
    with pytest.raises(InputError, match="another trial's"):
        with_site.run(amend="a second site")
    assert read_lock(with_site.out).amendments == []


def test_a_checkpoint_that_gives_other_logits_extends_no_trial(finished, unbroken):
    lock, key = read_lock(finished.out), TrialKey("d", "Slim", 0)
    other = read_trial(finished.out, lock, key._replace(seed=1)).predictions["test"]
    job = Job(finished.out, finished.out / "private", lock, key, {"test": None, "far": None}, None, {})
    with pytest.raises(InputError, match="does not give the stored logits of test"):
        extend(job, lambda: lambda rows: {"logits": other.logits})
    assert finished.stored("trial.json") == unbroken.stored("trial.json")
