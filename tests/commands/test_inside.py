"""Looking inside networks that were trained to find a planted mark."""

import shutil
import sys
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import audit
from audit import InputError
from audit.analyses.transfer import restricted

NET = """\
from torch import nn


class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.stem, self.spare = nn.Conv2d(3, 8, 3, padding=1), nn.Identity()
        self.dead, self.vital = nn.Conv2d(8, 8, 1), nn.AdaptiveMaxPool2d(1)
        self.active, self.head = nn.ReLU(inplace=True), nn.Linear(8, num_classes)

    def forward(self, images):
        maps = self.active(self.stem(images))
        return self.head(self.vital(maps + 0 * self.dead(maps)).flatten(1))
"""
PROTOCOL = """\
seeds: 2
datasets:
  d: {manifest: d.csv}
training: {image_size: 32, epochs: 8, batch_size: 8, head_lr: 5e-3, checkpoint: last, mixed_precision: false}
candidates:
  Small: {model: small_cnn, channels: [8, 8], hidden: 16}
  Mine: {model: net.py:Net}
  Both: {model: ensemble, members: [Small, Mine]}
reference: Small
analyses:
  counterfactuals: {bypass: {Mine: [dead], Small: [hidden.2]}, zero: {Mine: [vital]}}
  transfer: {targets: {other: {manifest: other.csv, classes: {spot: marked, clear: plain}}}}
  evidence: {images: 2, samples: 10}
"""


def plant(folder, count, marked, random):
    folder.mkdir(parents=True)
    for number in range(count):
        pixels, mask = random.integers(60, 120, (32, 32, 3), dtype=np.uint8), np.zeros((32, 32), bool)
        if marked:
            top, left = random.integers(4, 22, 2)
            mask[top : top + 6, left : left + 6] = True
            Image.fromarray(mask).save(folder / f"{number}_mask.png")
        Image.fromarray(np.where(mask[..., None], np.uint8([255, 0, 0]), pixels)).save(
            folder / f"{number}.png"
        )


@pytest.fixture(scope="module")
def marked(template, tmp_path_factory):
    project, random = type(template)(tmp_path_factory.mktemp("marked")), np.random.default_rng(0)
    for name, count in {
        "data/marked": 40,
        "data/plain": 40,
        "other/spot": 6,
        "other/clear": 5,
        "other/odd": 3,
    }.items():
        plant(project.path / name, count, name in ("data/marked", "other/spot"), random)
    Image.open(project.path / "data/plain/0.png").save(project.path / "other/clear/copy.bmp")
    for data, name in (("data", "d.csv"), ("other", "other.csv")):
        audit.split(project.path / data, project.path / name, external=data == "other")
    (project.path / "net.py").write_text(NET)
    project.protocol.write_text(PROTOCOL)
    assert project.run(jobs=1).failures == {}
    return project


def analysis(project, name):
    return pd.read_csv(project.out / "analyses" / f"{name}.csv")


def test_a_dead_module_flips_nothing_and_a_vital_one_does(marked):
    table = analysis(marked, "counterfactuals").groupby(["candidate", "variant", "measure"])["value"].max()
    assert table["Mine", "observed", "max_change"] == table["Mine", "bypass dead", "max_change"] == 0
    assert (table["Mine", "zero vital", "flips"], table["Mine", "zero vital", "accuracy"]) == (0.5, 0.5)
    assert table["Small", "bypass hidden.2", "js_divergence"] > 0


class InThisProcess:
    """Stands in for a worker, which would take longer to start than to answer."""

    loss = None

    def __init__(self, *preload):
        pass

    def ask(self, call):
        return resolve_name(call.function)(*call.arguments)

    def close(self):
        pass


@pytest.mark.parametrize(
    ("module", "message"),
    [("ded", "Did you mean 'dead'"), ("head", "zeroed but not bypassed"), ("spare", "never called")],
)
def test_a_module_that_cannot_be_bypassed_is_refused_before_training(
    marked, tmp_path, monkeypatch, module, message
):
    for user in ("pool", "trying"):
        monkeypatch.setattr(f"audit.running.{user}.Worker", InThisProcess)
    for name in ("path", "argv"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    project = marked.copy(tmp_path / "copy")
    shutil.rmtree(project.out)
    project.edit("bypass: {Mine: [dead], Small: [hidden.2]}", f"bypass: {{Mine: [{module}]}}")
    with pytest.raises(InputError, match=message):
        project.run()


def test_the_gate_is_forced_and_f3_is_one_for_a_lone_image(finished):
    finished.edit(
        "reference: Full", "reference: Full\nanalyses: {counterfactuals: {seeds: 1, batch_sizes: [1, 16]}}"
    )
    finished.edit("epochs: 3,", "epochs: 3, checkpoint: last,")
    finished.run(amend="so that the gate acts", jobs=1)
    table = (
        analysis(finished, "counterfactuals").query("set == 'far'").set_index(["variant", "measure"])["value"]
    )
    assert table["observed", "max_change"] == table["batch 16, quantile", "max_change"] == 0
    assert table["batch 16, quantile", "f3_mean"] < table["batch 1, quantile", "f3_mean"] == 1
    assert table["batch 1, fixed", "f3_mean"] == pytest.approx(table["batch 16, fixed", "f3_mean"], abs=1e-5)
    assert [table[f"gate {value}", "gate_mean"] for value in (0, 1)] == [0, 1]
    assert table["gate 0 against gate 1", "max_change"] > 0
    assert sum(table["observed", f"expert_load:{expert}"] for expert in range(4)) == pytest.approx(1)


def test_transfer_leaves_out_copies_and_unmapped_classes(marked):
    table = analysis(marked, "transfer")
    assert set(zip(table["rows"], table["left_out"], strict=True)) == {(11, 1)}
    assert table.query("measure == 'accuracy'")["value"].tolist() == [1] * 4
    assert "other.csv" not in (marked.out / "analyses" / "transfer.json").read_text()


def test_a_prediction_outside_the_mapped_classes_is_wrong():
    labels, said = np.array([0, 0, 0, 2, 2]), np.array([0, 1, 2, 2, 3])
    found = restricted(labels, np.eye(4)[said], [0, 2], None)
    expected = f1_score(labels, said, labels=[0, 2], average="macro")
    assert [found[name] for name in ("macro_f1", "accuracy", "outside")] == pytest.approx(
        [expected, 0.4, 0.4]
    )


def test_belief_gathers_on_the_mark_and_beats_a_random_order(marked):
    table = analysis(marked, "evidence").dropna(subset="images").groupby(["map", "measure"])["value"].mean()
    assert table["(random)", "in_mask"] == pytest.approx(36 / 1024)
    assert table["(fused)", "in_mask"] > 0.4
    assert table["(fused)", "insertion"] > table["(random)", "insertion"]
    assert table["(fused)", "deletion"] < table["(random)", "deletion"]
    assert len(list(marked.out.glob("private/figures/evidence-*"))) == 2


def test_explain_writes_the_four_maps_and_never_over_a_scan(marked, tmp_path):
    image = marked.path / "other" / "spot" / "0.png"
    assert marked.cli("explain", marked.out, image, "--candidate", "Both", "-o", tmp_path)[0] == 0
    maps, mask = np.load(tmp_path / "0.npz"), np.asarray(Image.open(image.with_name("0_mask.png")))
    assert {name: maps[name].shape for name in maps} == dict.fromkeys(
        ("belief", "plausibility", "uncertainty", "conflict"), (32, 32)
    )
    assert maps["belief"][mask].mean() > 10 * maps["belief"][~mask].mean()
    assert (tmp_path / "0.png").is_file()
    against = audit.explain(marked.out, image, candidate="Small", target="plain").iloc[0]
    assert against["plausibility"][mask].mean() < 0.8 < against["plausibility"][~mask].mean()
    with pytest.raises(InputError, match="no earlier explanation"):
        audit.explain(marked.out, image, candidate="Small", output=image.parent)


@pytest.mark.parametrize("size", [0, 2, 1000])
def test_a_damaged_background_is_named(marked, tmp_path, size):
    project = marked.copy(tmp_path / "copy")
    (path,) = project.out.glob("private/backgrounds/*.npz")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=r"\.npz: damaged\. Delete it"):
        audit.explain(project.out, project.path / "data/plain/0.png", candidate="Small")


def test_an_ensemble_predicts_what_it_stored(marked):
    stored = pd.read_parquet(marked.out / "trials/d/Both/0/predictions.parquet").query("split == 'test'")
    table = audit.predict(
        marked.out, *(marked.path / "data" / id for id in stored["id"]), candidate="Both", seed=0
    )
    assert table["uncertainty"].to_numpy() == pytest.approx(stored["uncertainty"].to_numpy(), abs=1e-5)
