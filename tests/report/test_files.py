import csv
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from audit.data.cells import from_text
from audit.decision.results import judge
from audit.report.drift import drift
from audit.report.files import write_report

TABLES = ["metrics", "per_class", "decisions", "verdicts", "bootstrap", "margin_sensitivity", "amendments"]
FILES = [*(f"{name}.csv" for name in TABLES), "report.md"]
CLASSES = ["=1+1", 'a,"b"\r\nc\rd', "囊肿;=2"]


@pytest.fixture
def written(make_results):
    results = judge(make_results(classes=CLASSES))
    write_report(results)
    return results


def contents(folder):
    return {name: (folder / name).read_bytes() for name in FILES}


def rewrite(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def test_a_copy_of_the_folder_gives_the_same_bytes(written, tmp_path):
    copy = shutil.copytree(written.folder, tmp_path / "copy", ignore=shutil.ignore_patterns(*FILES))
    write_report(judge(copy))
    assert contents(copy) == contents(written.folder)


def test_tables_have_the_columns_of_the_contract_and_ten_digits(written):
    metrics, decisions, verdicts = (
        pd.read_csv(written.folder / f"{name}.csv") for name in ("metrics", "decisions", "verdicts")
    )
    assert ",".join(metrics) == "dataset,candidate,seed,fold,metric,value"
    assert ",".join(decisions).startswith(
        "dataset,candidate,reference,endpoint,n,mean,lower,upper,margin,label,"
    )
    assert ",".join(verdicts) == "dataset,candidate,verdict,reason,post_hoc,original_verdict,sentence"
    np.testing.assert_allclose(metrics["value"], written.metrics["value"], rtol=1e-11)
    np.testing.assert_allclose(decisions["lower"], written.decisions["lower"], rtol=1e-11)


def test_class_names_survive_and_are_no_formulas(written):
    with (written.folder / "per_class.csv").open(encoding="utf-8", newline="") as file:
        names = [row["class"] for row in csv.DictReader(file)][:3]
    assert names[0] == "'=1+1"
    assert [from_text(name) for name in names] == CLASSES


@pytest.mark.parametrize(
    "settings", [{"edit": lambda *trial: False}, {"skills": {"Full": 2}}, {"endpoints": {}}]
)
def test_an_audit_with_nothing_to_compare_is_reported_and_passes_nobody(make_results, settings):
    results = judge(make_results(**settings))
    write_report(results)
    assert drift(results) == []
    assert set(pd.read_csv(results.folder / "verdicts.csv")["verdict"]) <= {"INCONCLUSIVE"}


def test_line_ends_and_last_digits_are_no_drift(written):
    nudged = replace(written, metrics=written.metrics.assign(value=written.metrics["value"] * (1 + 1e-10)))
    nudged.metrics.loc[nudged.metrics["metric"].isin(["params", "macs"]), "value"] = written.metrics["value"]
    write_report(nudged)
    mean = written.decisions["mean"][0]
    rewrite(written.folder / "report.md", f"{mean:+.4f}".encode(), f"{mean + 1e-4:+.4f}".encode())
    for name in FILES:
        path = written.folder / name
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert drift(written) == []


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("verdicts.csv", b"Bad,VETO", b"Bad,PASS"),
        ("decisions.csv", b",0.01,", b",0.0100001,"),
        ("decisions.csv", b",0.01,", b",,"),
        ("metrics.csv", b"129936064", b"129936065"),
        ("metrics.csv", b"value\n", b"value\nextra\n"),
        ("per_class.csv", b"dataset", b"\xff\x00"),
        pytest.param("per_class.csv", b"dataset", b"x" * 200_000, id="huge cell"),
        ("decisions.csv", b",True,", b",False,"),
        ("bootstrap.csv", b",0.9,", b",0.8,"),
        ("margin_sensitivity.csv", b",INFERIOR,", b",PASS,"),
        ("amendments.csv", b"verdict_before\n", b"verdict_before\n1\n"),
        ("report.md", b"| VETO |", b"| PASS |"),
        ("report.md", b"-0.0100", b"-0.0102"),
        ("report.md", b"-0.0100", b"+0.0100"),
    ],
)
def test_an_edit_is_drift_and_is_left_in_place(written, name, old, new):
    rewrite(written.folder / name, old, new)
    before = contents(written.folder)
    (found,) = drift(written)
    assert found.startswith(f"{written.folder / name}: ")
    assert contents(written.folder) == before


def test_missing_and_emptied_files_are_drift(written):
    (written.folder / "verdicts.csv").write_text("")
    (written.folder / "report.md").unlink()
    emptied, missing = drift(written)
    assert "verdicts.csv: row 1 is absent" in emptied
    assert missing.endswith("report.md: missing")


@pytest.fixture
def first_release(written):
    """The folder as the release with locks of format 1 left it: four tables, fewer columns and sections."""
    for name in TABLES[4:]:
        (written.folder / f"{name}.csv").unlink()
    for name, last in [("decisions.csv", "confidence"), ("verdicts.csv", "reason")]:
        pd.read_csv(written.folder / name).loc[:, :last].to_csv(written.folder / name, index=False)
    report = written.folder / "report.md"
    sections = report.read_text(encoding="utf-8").split("\n#")
    kept = [each for each in sections if not each.startswith(("# Conclusions", "## Test-set", "## Margin"))]
    report.write_text("\n#".join(kept), encoding="utf-8")
    return replace(written, lock=written.lock.model_copy(update={"format": 1}))


def test_what_the_first_release_did_not_write_is_no_drift_but_only_in_its_folders(first_release, written):
    assert drift(first_release) == []
    assert len(drift(written)) == 6


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("verdicts.csv", b"Bad,VETO", b"Bad,PASS"),
        ("decisions.csv", b",0.01,", b",0.02,"),
        ("report.md", b"| Bad | VETO |", b"| Bad | PASS |"),
    ],
)
def test_an_edit_to_a_folder_of_the_first_release_is_still_drift(first_release, name, old, new):
    rewrite(first_release.folder / name, old, new)
    (found,) = drift(first_release)
    assert found.startswith(f"{first_release.folder / name}: ")
