import json
import shlex
import shutil

import pytest
from PIL import Image
from typer.testing import CliRunner

from audit.cli import app
from audit.commands.check import check
from audit.commands.split import split
from audit.errors import InputError
from audit.leakage.manifests import check_manifests


def audit(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_leaks_are_counted_by_kind_and_the_command_mends_them(own_split, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    result = check(own_split, group_regex=r"^(2)[23]?\.|$")
    (own,) = result.own_splits
    assert (own.split, own.samples, own.leaking) == ("test", 8, 4)
    assert own.by_kind == {"id": 0, "hash": 1, "cluster": 1, "group": 2}
    assert {finding.kind: finding.ids for finding in result.findings} == {
        "hash": ["test/b/21.jpg"],
        "cluster": ["test/a/20.jpg"],
        "group": ["test/a/22.jpg", "test/b/23.jpg"],
    }
    assert "test/a/20.jpg (a) = train/b/1.jpg (b)" in result.warnings[0].message
    assert Image.open(own.sheet).format == "PNG"
    assert sorted(tmp_path.rglob("*")) == before

    assert audit(*shlex.split(own.command)[1:]).exit_code == 0
    assert check().ok


def test_each_format(own_split):
    text, as_json, github = (
        audit("check", own_split, "--format", name) for name in ("text", "json", "github")
    )
    assert text.exit_code == as_json.exit_code == github.exit_code == 1
    assert "2 of 8 test samples leak (25.0%)" in text.output
    report = json.loads(as_json.output)
    assert (report["ok"], report["own_splits"][0]["leaking"]) == (False, 2)
    assert github.output.startswith(f"::error file={own_split},title=audit check (hash)::")


def test_a_name_cannot_start_an_annotation(tmp_path):
    name = '"a\n::error::100%.png"'
    (tmp_path / "a,b.csv").write_text(f"path,set\n{name},train\n{name},test\n")
    lines = audit("check", tmp_path / "a,b.csv", "--format", "github").output.splitlines()
    assert "a%2Cb.csv,title=" in lines[0]
    assert "::error::100%25.png" in lines[0]
    assert sum(line.startswith("::error") for line in lines) == 1


def test_a_listing_is_checked_without_its_images(tmp_path):
    rows = ["a.png,x,Training,1", "b.png,x,TEST,1", "c.png,y,Validation,2", "a.png,x,TEST,1", "d.png,y,,3"]
    (tmp_path / "l.csv").write_text("\n".join(["file,label,Subset,patient_id", *rows]))
    result = check(tmp_path / "l.csv")
    assert result.own_splits[0].by_kind == {"id": 1, "hash": 0, "cluster": 0, "group": 2}
    assert "4 files could not be read" in result.unchecked[0]
    assert any("1 samples that are in no split" in note for note in result.notes)


def test_a_table_of_features_with_a_manifests_columns_is_no_manifest(tmp_path):
    rows = ["1,train,a,1.5,x", "2,train,b,2,y", "3,test,a,1.50,x", "4,test,b,3,y"]
    (tmp_path / "t.csv").write_text("\n".join(["id,split,label,size,ward", *rows]))
    assert check(tmp_path / "t.csv").own_splits[0].by_kind == {"hash": 1, "group": 0}
    assert check(tmp_path / "t.csv", group="ward").own_splits[0].by_kind == {"hash": 1, "group": 2}


def test_a_bare_manifests_column_of_patients_is_its_group(tmp_path):
    (tmp_path / "m.csv").write_text("id,split,label,patient\n1.png,train,a,Jo\n2.png,test,a,JO\n")
    assert [finding.kind for finding in check(tmp_path / "m.csv").findings] == ["group"]


def test_a_clean_split_passes_and_says_what_it_could_not_check(own_split):
    for name in ("a/20.jpg", "b/21.jpg"):
        (own_split / "test" / name).unlink()
    result = audit("check", own_split)
    assert result.exit_code == 0
    assert "0 of 6 test samples leak" in result.output
    assert "patients could not be checked" in result.output


def test_what_holds_no_split_is_an_error(scans):
    with pytest.raises(InputError, match="no folders named train"):
        check(scans)


def test_near_copies_share_a_cluster_and_are_searched_for_again(own_split, tmp_path):
    rows = split(own_split, tmp_path / "m.csv").manifest.rows
    sets = {tuple(ids) for _, ids in rows.groupby("cluster")["id"] if len(ids) > 1}
    assert sets == {("test/a/20.jpg", "train/b/1.jpg"), ("test/b/21.jpg", "train/b/3.jpg")}

    (own_split / "test/b/21.jpg").unlink()
    blind = split(own_split, tmp_path / "blind.csv", keep_splits=True, near_copies=False).manifest.path
    assert [finding.kind for finding in check(blind).findings] == ["cluster"]
    for declined in (check(blind, near_copies=False), check_manifests([blind], search="new")):
        assert declined.ok
        assert "near-copies were not searched for" in declined.unchecked[0]


def test_a_probe_is_searched_against_the_dataset(own_split, tmp_path):
    shutil.rmtree(own_split / "test/b")
    dataset = split(own_split / "train", tmp_path / "d.csv").manifest.path
    probe = split(own_split / "test", tmp_path / "p.csv", probe=True).manifest.path
    (finding,) = check_manifests([dataset, probe], search="new").findings
    assert (finding.kind, finding.manifest) == ("cluster", probe)
    assert "a/20.jpg (of b/1.jpg)" in finding.message


def test_leaks_are_reported_though_their_sheet_cannot_be_written(own_split, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AUDIT_CACHE_DIR", str(tmp_path / "file"))
    result = check(own_split, near_copies=False)
    assert [finding.kind for finding in result.findings] == ["hash"]
    assert "AUDIT_CACHE_DIR" in result.notes[-1]
