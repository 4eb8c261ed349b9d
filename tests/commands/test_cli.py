import os
import re
import shutil

import pytest


def imported(project, *arguments):
    status, output = project.cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert status == 0
    return set(re.findall(r"^import time:.*\| +(\w+)", output, re.MULTILINE))


@pytest.mark.parametrize("arguments", [["decide"], ["decide", "p.yaml"], ["check", "."], ["check", "p.yaml"]])
def test_judging_and_checking_never_import_torch(finished, arguments):
    modules = imported(finished, *arguments)
    assert "numpy" in modules
    assert "torch" not in modules


def test_the_schema_needs_no_torch(template):
    modules = imported(template, "schema")
    assert "pydantic" in modules
    assert "torch" not in modules


def test_help_imports_nothing_heavy(template):
    modules = imported(template, "--help")
    assert "typer" in modules
    assert not modules & {"numpy", "pandas", "pydantic", "rich", "torch"}


def test_decide_needs_neither_data_nor_manifests_nor_checkpoints(finished):
    expected = (finished.out / "decisions.csv").read_bytes()
    shutil.rmtree(finished.path / "data")
    for path in [
        *finished.path.glob("d.*"),
        *finished.out.glob("**/model.*"),
        finished.out / "decisions.csv",
    ]:
        path.unlink()
    status, output = finished.cli("decide", "p.yaml")
    assert (status, "ood_auroc:far" in output) == (0, True)
    assert (finished.out / "decisions.csv").read_bytes() == expected


def test_decide_check_finds_an_edited_table_and_leaves_it(finished):
    assert finished.cli("decide", "--check")[0] == 0
    table = finished.out / "verdicts.csv"
    table.write_text(edited := re.sub(r"Slim,\w+", "Slim,GREAT", table.read_text()))
    status, output = finished.cli("decide", "--check")
    assert (status, "verdicts.csv" in output) == (1, True)
    assert table.read_text() == edited


def test_split_then_check_with_moved_data(fresh):
    status, output = fresh.cli("split", "data", "-o", "manifests/new.csv")
    assert (status, re.search(r"red +26 +4 +2 +8", output) is not None) == (0, True)
    (fresh.path / "data").rename(fresh.path / "moved")
    (fresh.path / "moved" / "red" / "0.png").write_bytes(b"")
    status, output = fresh.cli("check")
    assert (status, "Not checked" in output) == (0, True)
    status, output = fresh.cli("check", "--root", "new=moved")
    assert (status, "red/0.png" in output) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["split", "data", "-o", "d.csv"], "never overwritten"),
        (["run", "missing.yaml"], "no such protocol"),
        (["run", "p.yaml", "--root", "dd=data"], "Did you mean 'd'?"),
        (["run", "p.yaml", "--root", "data"], "NAME=DIR"),
        (["run", "p.yaml", "--root", "d=nowhere"], "the data is not in"),
        (["run", "p.yaml", "--device", "tpu"], "This machine has"),
        (["run", "p.yaml", "--shard", "3/2"], "I/N"),
        (["run", "p.yaml", "--out", "data"], "give --out a new folder"),
        (["run", "p.yaml", "--out", "d.csv/x"], "d.csv"),
        (["decide"], "no results here"),
        (["check"], "manifests"),
    ],
)
def test_bad_input_is_a_short_message_and_exit_code_2(fresh, arguments, message):
    status, output = fresh.cli(*arguments)
    assert status == 2
    assert message in output
