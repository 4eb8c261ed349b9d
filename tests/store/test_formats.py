import json
import subprocess

import pytest

from audit.decision.results import judge
from audit.errors import InputError


@pytest.mark.parametrize("name", ["protocol.lock.json", "trials/d/Good/0/trial.json"])
def test_a_newer_format_asks_for_an_upgrade(make_results, name):
    folder = make_results()
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | {"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        judge(folder)


def test_no_name_hides_a_trial_from_git(make_results):
    folder = make_results({"Full": 1, "model.v2": 1}, datasets={"private": ["Full", "model.v2"]})
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, text=True)
    assert "trials/private/model.v2/0/predictions.parquet" in listed.split()
