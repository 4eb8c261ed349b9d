import json
import os
import shutil
import subprocess

import pytest

from audit.decision.results import judge
from audit.errors import InputError
from audit.store.formats import MOST_BYTES


@pytest.mark.parametrize("name", ["protocol.lock.json", "trials/d/Good/0/trial.json"])
def test_a_newer_format_asks_for_an_upgrade(make_results, name):
    folder = make_results()
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | {"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        judge(folder)


@pytest.mark.parametrize(
    "name", ["protocol.lock.json", "trials/d/Good/0/trial.json", "trials/d/Good/0/predictions.parquet"]
)
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("[" * 10**5),
        lambda path: os.truncate(path, MOST_BYTES + 1),
        lambda path: (path.unlink(), path.mkdir()),
    ],
    ids=["nested", "huge", "folder"],
)
def test_a_damaged_file_is_named_with_the_fix(make_results, name, damage):
    folder = make_results()
    damage(folder / name)
    with pytest.raises(InputError, match=r"damaged.*Restore"):
        judge(folder)


@pytest.mark.parametrize("edit", [{"history": [{"epoch": 1}]}, {"cost": {"params": 10**400}}])
def test_a_record_that_no_report_could_show_is_damaged(make_results, edit):
    path = make_results() / "trials/d/Good/0/trial.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    with pytest.raises(InputError, match="this trial is damaged"):
        judge(path.parents[4])


def test_a_file_in_place_of_a_folder_is_not_taken_for_missing_trials(make_results):
    folder = make_results()
    shutil.rmtree(folder / "trials/d/Good")
    (folder / "trials/d/Good").touch()
    with pytest.raises(InputError, match=r"Good: a file, where a folder of trials belongs"):
        judge(folder)


def test_no_name_hides_a_trial_from_git(make_results):
    folder = make_results({"Full": 1, "model.v2": 1}, datasets={"private": ["Full", "model.v2"]})
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, text=True)
    assert "trials/private/model.v2/0/predictions.parquet" in listed.split()
