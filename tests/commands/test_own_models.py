import json
import random
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import audit
from audit import InputError

NET = """\
from torch import nn
from layers import block


class Net(nn.Module):
    def __init__(self, num_classes, width):
        super().__init__()
        self.backbone = block(width)
        self.head = nn.LazyLinear(num_classes)

    def forward(self, x):
        x = self.backbone(x)
        return self.head(x.view(x.size(0), -1))


def build(num_classes, width=4, weights=None):
    assert weights is None or open(weights).read()
    return Net(num_classes, width)


def squared(logits, labels):
    return (1 - logits.softmax(1).gather(1, labels[:, None])[:, 0]) ** 2
"""
LAYERS = "from torch import nn\n\n\ndef block(width):\n    return nn.Conv2d(3, width * {}, 8, 8)\n"
LINEAR = """\
from sklearn.linear_model import SGDClassifier


def never_called():
    from a import layers


def build(num_classes):
    return SGDClassifier(loss="log_loss", alpha=1, random_state=7)
"""
PROTOCOL = """\
seeds: 2
datasets:
  d: {manifest: d.csv}
training: {image_size: 32, epochs: 3, checkpoint: last}
candidates:
  A: {model: a/Net.py:build, weights: a/start.pt}
  B: {model: b/Net.py:build, loss: b/Net.py:squared}
  Linear: {model: linear.py:build}
reference: A
"""


@pytest.fixture(scope="module")
def trained(template, tmp_path_factory):
    project = template.copy(tmp_path_factory.mktemp("own") / "project")
    for folder, factor in (("a", 1), ("b", 2)):
        (project.path / folder).mkdir()
        (project.path / folder / "Net.py").write_text(NET)
        (project.path / folder / "layers.py").write_text(LAYERS.format(factor))
    (project.path / "a" / "start.pt").write_text("weights")
    (project.path / "linear.py").write_text(LINEAR)
    project.protocol.write_text(PROTOCOL)
    assert not project.run(jobs=1).failures
    return project


def record(project, name, seed=0):
    return json.loads((project.out / f"trials/d/{name}/{seed}/trial.json").read_text())


def test_networks_and_estimators_of_the_user_reach_a_verdict(trained):
    results = audit.decide(trained.out, check=True).results
    assert results.verdicts["candidate"].tolist() == ["B", "Linear"]
    accuracy = results.metrics.query("metric == 'accuracy' and candidate == 'Linear'")["value"]
    assert accuracy.tolist() == [1, 1]
    assert (record(trained, "A")["selected_epoch"], record(trained, "Linear")["history"]) == (3, [])


def test_each_file_gets_its_own_neighbours(trained):
    counts = [record(trained, name)["cost"]["params"] for name in "AB"]
    assert counts == [(3 * 64 + 1) * width + (16 * width + 1) * 2 for width in (4, 8)]


def test_the_seed_replaces_a_fixed_random_state(trained):
    first, second = (
        pd.read_parquet(trained.out / f"trials/d/Linear/{seed}/predictions.parquet") for seed in (0, 1)
    )
    assert not np.allclose(first["logit_red"], second["logit_red"])


def test_an_estimators_worker_loads_no_torch_and_no_path_is_stored(trained):
    assert "torch" not in record(trained, "Linear")["versions"]
    assert str(trained.path) not in (trained.out / "protocol.lock.json").read_text()


def test_imported_files_and_weights_count_by_content_and_not_by_place(trained, tmp_path):
    project = trained.copy(tmp_path / "moved")
    (project.path / "a").rename(project.path / "c")
    project.edit("a/Net.py:build, weights: a/", "c/Net.py:build, weights: c/")
    (project.path / "c" / "Net.py").write_bytes(NET.replace("\n", "\r\n").encode())
    (project.path / "c" / "start.pt").write_text("other weights")
    (project.path / "b" / "layers.py").write_text(LAYERS.format(3))
    with pytest.raises(InputError) as refusal:
        project.run()
    assert [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:-1]] == [
        "candidates.A.weights",
        "candidates.B.source",
        "candidates.Linear.source",  # whose a/layers.py is gone
    ]


def test_deciding_by_the_protocol_needs_neither_code_nor_weights(trained, tmp_path):
    project = trained.copy(tmp_path / "clone")
    for name in ("a/Net.py", "a/start.pt", "linear.py"):
        (project.path / name).unlink()
    assert project.cli("decide", "p.yaml", "--check")[0] == 0
    with pytest.raises(InputError, match=r"p\.yaml:6: no such model file: .*Net\.py"):
        project.run()


def test_a_fault_is_named_with_its_line_before_anything_is_locked(fresh):
    (fresh.path / "bad.py").write_text("def build(num_classes):\n    return 1 / 0\n")
    fresh.edit("model: simple, width: 64, weights: random", "model: bad.py:build")
    with pytest.raises(InputError, match=r"p\.yaml:7: .* cannot be built: bad\.py:2: ZeroDivisionError"):
        fresh.run()
    assert not (fresh.out / "protocol.lock.json").exists()


def test_one_process_loads_files_of_the_same_names_and_is_left_as_it_was(trained):
    before = sys.argv[:], random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    models = [audit.load(trained.out, name, seed=0, device="cpu") for name in ("A", "B", "Linear")]
    assert before == (sys.argv, random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    for name, model in zip(("A", "B", "Linear"), models, strict=True):
        row = pd.read_parquet(trained.out / f"trials/d/{name}/0/predictions.parquet").iloc[0]
        gap = (row["logit_red"] - row["logit_green"]) / model.trained.runs[0].temperature
        found = model.predict(trained.path / "data" / row["id"])["prob_red"][0]
        assert found == pytest.approx(expit(gap), abs=1e-4)


def test_own_models_predict_until_their_code_changes(trained, tmp_path):
    project = trained.copy(tmp_path / "moved")
    places = project.out / "private" / "places.json"
    places.write_text(places.read_text().replace(str(trained.path), str(project.path)))
    command = "predict", "reports/p", "data/red/0.png", "-o", "out.csv", "--candidate", "Linear"
    assert project.cli(*command)[0] == 0
    assert pd.read_csv(project.path / "out.csv")["predicted"].tolist() == ["red"]
    (project.path / "b" / "layers.py").write_text(LAYERS.format(3))
    with pytest.raises(InputError, match=r"layers\.py: changed or moved since B was trained"):
        audit.load(project.out, "B")
    places.write_text(places.read_text().replace('"stamps": {', '"stamps": 3, "more": {'))
    with pytest.raises(InputError, match=r"places\.json: .* Repeat `audit run`"):
        audit.load(project.out, "B")
