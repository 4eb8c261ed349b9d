"""The wheel, as a user gets it: outside the checkout, and among files that share our import names."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

CHECKOUT = Path(__file__).parents[1]
TRAP = "raise SystemExit('imported from the working folder')\n"

pytestmark = pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="needs a git checkout")


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The folder of commands of an environment that has the wheel, and borrows this one's libraries."""
    source, wheels, home = (tmp_path_factory.mktemp(name) for name in ("source", "wheels", "environment"))
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file() and not name.startswith("reports/"):
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, source / name)
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    pip, offline = [sys.executable, "-m", "pip", "--isolated"], ["--no-deps", "--no-index"]
    call(*pip, "wheel", *offline, "--no-build-isolation", source, cwd=wheels)
    call(*pip, "--python", home, "install", *offline, *wheels.glob("*.whl"), cwd=wheels)
    # Python reads no further .pth file in these folders, so an editable install stays out of reach.
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return Path(paths["scripts"])


@pytest.fixture
def work(tmp_path):
    (tmp_path / "candidates").mkdir()
    (tmp_path / "candidates" / "__init__.py").write_text(TRAP)
    return tmp_path


def test_both_packages_and_the_demo_come_from_the_wheel(scripts, tmp_path):
    code = "import audit, candidates; print(audit.__path__[0], candidates.__path__[0], sep='\\n')"
    folders = [Path(line) for line in call(scripts / "python", "-c", code, cwd=tmp_path).splitlines()]
    assert [folder.is_relative_to(scripts.parent) for folder in folders] == [True, True]
    assert (folders[0] / "protocol" / "demo.yaml").is_file()


def test_as_a_module_it_ignores_a_users_candidates(scripts, work):
    assert "tree_ensemble" in call(scripts / "python", "-m", "audit", "schema", cwd=work)


def test_init_and_run_reach_a_report_with_no_file_edited(scripts, work):
    (work / "audit.py").write_text(TRAP)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)).round(3), columns=["Size", "Age"])
    rows["Side"] = ["left", "right"] * 30
    rows.assign(label=np.where(rows["Size"] > 0, "ill", "well")).to_csv(work / "clinic.csv", index=False)
    # With the folds that so small a table gets otherwise, it would take five times as long.
    said = call(scripts / "audit", "init", "clinic.csv", "--fractions", "60,0,15,25", cwd=work)
    program, *arguments = said.splitlines()[-1].split()
    assert "Logistic" in call(scripts / program, *arguments, cwd=work)
    folder = work / "reports" / "clinic"
    page, private = (
        path.read_text("utf-8") for path in (folder / "report.html", folder / "private/report.html")
    )
    assert "Logistic" in page and "figures/forest-clinic" in page and "figures/splits-clinic" in page
    # The beeswarm has a dot for each patient.
    (beeswarm,) = re.findall('src="([^"]+)"', private)
    assert beeswarm not in page

    (example,) = re.findall("```python\n(.*?)```", (CHECKOUT / "docs/predicting.md").read_text(), re.DOTALL)
    assert "prob_ill" in call(scripts / "python", "-P", "-c", f"import audit\n{example}", cwd=work)
