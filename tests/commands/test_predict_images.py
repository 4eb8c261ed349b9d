import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import audit
from audit import InputError


def test_images_get_their_stored_logits_calibrated(unbroken):
    stored = pd.read_parquet(unbroken.out / "trials/d/Slim/1/predictions.parquet").query("split == 'far'")
    stored = stored.sort_values("id")
    metrics = pd.read_csv(unbroken.out / "metrics.csv").set_index(["candidate", "seed", "metric"])["value"]
    table = audit.predict(unbroken.out, unbroken.path / "far", candidate="Slim", seed=1, device="cpu")
    expected = softmax(stored[["logit_green", "logit_red"]] / metrics["Slim", 1, "temperature"], axis=1)
    assert table["id"].tolist() == [str(unbroken.path / "far" / name) for name in stored["id"]]
    assert table[["prob_green", "prob_red"]].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert table["uncertainty"].to_numpy() == pytest.approx(1 - expected.max(1), abs=1e-4)


def test_the_papers_edl_defers_by_confidence_unless_a_threshold_is_stated(finished, monkeypatch):
    monkeypatch.setattr("audit.inference.trained.temperature_of", lambda *_: 1e-4)  # as if it had learnt

    def predicted():
        return audit.predict(finished.out, finished.path / "data", finished.path / "far", candidate="Full")

    table = predicted()
    doubtful = table[["prob_green", "prob_red"]].max(axis=1) < 0.75
    assert table["defer"].equals(doubtful) and not doubtful.equals(table["uncertainty"] > 0.5)

    middle = table["uncertainty"].median()
    with finished.protocol.open("a") as file:
        file.write(f"analyses:\n  deferral: {{thresholds: {{Full: {middle}}}, draws: 100}}\n")
    finished.run()
    assert predicted()["defer"].equals(table["uncertainty"] > middle)


def test_a_gated_models_result_does_not_depend_on_the_other_images(unbroken):
    model = audit.load(unbroken.out, "Full", device="cpu")
    files = [unbroken.path / name for name in ("data/red/1.png", "far/2.png", "data/green/3.png")]
    together, alone = model.predict(*files), model.predict(files[1])
    assert np.array_equal(together.iloc[1], alone.iloc[0])
    many = model.predict(unbroken.path / "far")
    for place in (0, 7, 13, 39):
        assert np.array_equal(many.iloc[place], model.predict(many["id"][place]).iloc[0])
    with pytest.raises(InputError, match=r"(?s)2 files cannot be used.*p\.yaml: not a PNG"):
        model.predict(files[0], unbroken.protocol, unbroken.path / "d.json")


def test_what_cannot_predict_says_why(finished, files):
    with pytest.raises(InputError, match="Did you mean 'Slim'"):
        audit.load(finished.out, "slim")
    files.run()
    with pytest.raises(InputError, match="made elsewhere"):
        audit.load(files.out, "Ours")


def test_only_a_trials_own_checkpoint_predicts(finished):
    first, second = (finished.out / "trials/d/Slim" / seed for seed in "01")
    shutil.copy(first / "model.safetensors", second)
    with pytest.raises(InputError, match=r"1.model\.safetensors: missing, damaged or another trial's"):
        audit.load(finished.out, "Slim")

    for path in (first / "trial.json", second / "trial.json"):  # as they were before they had the digest
        record = json.loads(path.read_text())
        del record["checkpoint_sha256"]
        path.write_text(json.dumps(record))
    assert len(audit.load(finished.out, "Slim", seed=0, device="cpu").models) == 1
    (second / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"Slim.1: cannot be loaded"):
        audit.load(finished.out, "Slim", seed=1)
