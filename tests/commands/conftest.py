"""A small project as a user would have it, and one finished run of it that tests copy."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import audit

PROTOCOL = """\
seeds: 2
datasets:
  d: {manifest: d.csv, probes: {far: far.csv}}
training: {image_size: 32, epochs: 3, router_freeze_epochs: 1}
candidates:
  Full: {model: full, loss: edl, weights: random, gate: {warmup_epochs: 1, uncertainty_first_epoch: 2}}
  Slim: {model: simple, width: 64, weights: random}
reference: Full
"""
FILES = """\
seeds: 3
datasets:
  d: {manifest: d.csv}
candidates:
  Ours: {model: predictions, files: "Ours_{seed}.csv"}
  Theirs: {model: predictions, files: "Theirs_{seed}.csv"}
reference: Theirs
endpoints:
  macro_f1: {margin: 0.01}
  nll: {margin: 0.02}
"""


class Project:
    def __init__(self, path):
        self.path, self.protocol, self.out = path, path / "p.yaml", path / "reports" / "p"

    def start(self, *arguments, **options):
        command = [sys.executable, "-P", "-m", "audit", *arguments]
        return subprocess.Popen(
            command, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )

    def cli(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output = "".join(process.communicate(timeout=240))
        assert "Traceback" not in output
        return process.returncode, output

    def run(self, **options):
        return audit.run(self.protocol, out=self.out, device="cpu", quiet=True, **{"jobs": 1, **options})

    def edit(self, old, new):
        assert old in self.protocol.read_text()
        self.protocol.write_text(self.protocol.read_text().replace(old, new))

    def stored(self, name):
        """The bytes of the file `name` of each trial."""
        return {
            path.parent.relative_to(self.out): path.read_bytes()
            for path in self.out.glob(f"trials/*/*/*/{name}")
        }

    def copy(self, path):
        return Project(Path(shutil.copytree(self.path, path)))


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    project, random = Project(tmp_path_factory.mktemp("project")), np.random.default_rng(0)
    for colour, folder in enumerate(["data/red", "data/green", "far"]):
        (project.path / folder).mkdir(parents=True)
        for number in range(40):
            pixels = random.integers(0, 160, (24, 30, 3), dtype=np.uint8)
            pixels[..., colour] += 90
            Image.fromarray(pixels).save(project.path / folder / f"{number}.png")
    audit.split(project.path / "data", project.path / "d.csv", fractions=(55, 10, 10, 25))
    audit.split(project.path / "far", project.path / "far.csv", probe=True)
    project.protocol.write_text(PROTOCOL)
    return project


@pytest.fixture(scope="session")
def unbroken(template, tmp_path_factory):
    """Not to be changed."""
    project = template.copy(tmp_path_factory.mktemp("unbroken") / "project")
    assert not project.run(jobs=2).failures
    return project


@pytest.fixture
def fresh(template, tmp_path):
    return template.copy(tmp_path / "fresh")


@pytest.fixture
def finished(unbroken, tmp_path):
    return unbroken.copy(tmp_path / "finished")


class Files(Project):
    """A bare manifest with no data, and the predictions of `Ours` and `Theirs` for six seeds."""

    def table(self, name, seed):
        """`Ours` is the better by far."""
        rows = pd.read_csv(self.path / "d.csv")
        random = np.random.default_rng([seed, len(name)])
        logits = random.normal(size=(len(rows), 2))
        logits[np.arange(len(rows)), (rows["label"] == "well").astype(int)] += {"Ours": 3, "Theirs": 1}[name]
        return pd.DataFrame({"id": rows["id"], "logit_ill": logits[:, 0], "logit_well": logits[:, 1]})

    def write(self, name, seed, table):
        table.to_csv(self.path / f"{name}_{seed}.csv", index=False)


@pytest.fixture
def files(tmp_path):
    project = Files(tmp_path)
    splits = np.repeat(["train", "val", "cal", "test"], [20, 40, 40, 200])
    rows = {"id": [f"s/{row:03}.png" for row in range(300)], "split": splits, "label": ["ill", "well"] * 150}
    pd.DataFrame(rows).to_csv(tmp_path / "d.csv", index=False)
    for name in ("Ours", "Theirs"):
        for seed in range(6):
            project.write(name, seed, project.table(name, seed))
    project.protocol.write_text(FILES)
    return project
