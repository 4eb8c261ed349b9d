import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "own-models.md").read_text()


def test_the_page_on_own_models_leads_to_verdicts(tmp_path):
    for name, text in re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    for line in "".join(re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if "--pilot" not in arguments:
            start = [sys.executable, *(["-m", "audit"] if program == "audit" else [])]
            subprocess.run([*start, *arguments], cwd=tmp_path, check=True)
    verdicts = [pd.read_csv(tmp_path / "reports" / name / "verdicts.csv") for name in ("mine", "files")]
    assert pd.concat(verdicts)[["candidate", "verdict"]].to_numpy().tolist() == [
        ["Shallow", "FAIL"],
        ["Few", "FAIL"],
    ]


def test_the_example_in_python_runs(tmp_path, draw, monkeypatch, capsys):
    draw(
        tmp_path / "scans",
        [f"{'ab'[patient % 2]}/{patient}_{view}.png" for patient in range(20) for view in (0, 1)],
    )
    (tmp_path / "protocols").mkdir()
    (tmp_path / "protocols" / "scans.yaml").write_text(
        "seeds: 2\ndatasets: {scans: {manifest: ../manifests/scans.csv}}\ntraining: {image_size: 32}\n"
        "candidates: {Loose: {model: m.py:build}, Tight: {model: m.py:build, C: 0.01}}\nreference: Loose\n"
    )
    (tmp_path / "protocols" / "m.py").write_text(
        "from sklearn.linear_model import LogisticRegression\n\n"
        "def build(num_classes, C=1):\n    return LogisticRegression(C=C)\n"
    )
    monkeypatch.chdir(tmp_path)
    exec(re.search("```python\n(.*?)```", (DOCS / "running.md").read_text(), re.DOTALL)[1], {})
    assert re.match(r"\{\} .*Tight", capsys.readouterr().out, re.DOTALL)
