import errno
import hashlib
import json
import os

import pytest

from audit.commands.split import split
from audit.data import grid
from audit.data.locating import locate
from audit.data.manifest import is_edited, read_manifest
from audit.errors import InputError


def test_the_digest_survives_crlf(scans, tmp_path):
    manifest = split(scans, tmp_path / "m.csv").manifest
    assert manifest.digest == hashlib.sha256(manifest.path.read_bytes()).hexdigest()
    manifest.path.write_bytes(manifest.path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_manifest(manifest.path).digest == manifest.sidecar.digest


def test_units_chain_through_groups_and_clusters(tmp_path):
    path = tmp_path / "m.csv"
    rows = ["a,,1", "b,P1,1", "c,p1 ,2", "d,,", "e,,", "f,7,2", "g,007,"]
    path.write_text("id,group,cluster,split,label\n" + "".join(f"{row},train,x\n" for row in rows))
    assert read_manifest(path).units().tolist() == [0, 0, 0, 1, 2, 0, 3]


def test_a_bare_manifest_is_hashed_beside_its_data(scans):
    (scans / "m.csv").write_text("ID;Split;Label\n.\\cyst\\C1_0.png;Train;None\nbenign/C0_0.png;test;NA\n")
    manifest = read_manifest(scans / "m.csv")
    assert manifest.classes == ["NA", "None"]
    expected = hashlib.sha256((scans / "cyst/C1_0.png").read_bytes()).hexdigest()
    assert locate(manifest, None)[0].sha256 == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,tset,x", "Did you mean 'test'"),
        ("b,probe,", "probe row"),
        ("b,test,", "empty"),
        ("b,test,X", "spelt"),
    ],
)
def test_a_bad_row_is_named_by_line(tmp_path, row, message):
    (tmp_path / "m.csv").write_text(f"id,split,label\na,train,x\n{row}\n")
    with pytest.raises(InputError, match=f"m.csv:3: .*{message}"):
        read_manifest(tmp_path / "m.csv")


def test_a_newer_or_broken_sidecar_is_refused(scans, tmp_path):
    split(scans, tmp_path / "m.csv")
    sidecar = tmp_path / "m.json"
    record = json.loads(sidecar.read_text())
    changes = [{"layout": "flat"}, {"source": "a\0"}, {"options": {"classes": 5}}]
    for text, message in [
        (json.dumps({"format": 3}), "Upgrade"),
        ("[]", "not the sidecar"),
        ("{", "not the"),
        ("[" * 100_000, "not the"),
        *((json.dumps(record | change), "not the") for change in changes),
    ]:
        sidecar.write_text(text)
        with pytest.raises(InputError, match=message):
            read_manifest(tmp_path / "m.csv")


def test_moved_data_needs_a_root(scans, tmp_path):
    manifest = split(scans, tmp_path / "manifests/m.csv").manifest
    assert manifest.sidecar.source == "../scans"
    moved = scans.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="--root DATASET=DIR"):
        locate(manifest, None)
    assert all(sample.exists() for sample in locate(manifest, moved))


def test_nothing_frozen_is_overwritten_but_a_killed_run_is_finished(scans, tmp_path):
    path = split(scans, tmp_path / "m.csv").manifest.path
    frozen = path.read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        split(scans, path, seed=1)
    assert path.read_bytes() == frozen
    path.unlink()
    with pytest.raises(InputError, match=r"m\.json exists"):
        split(scans, path, seed=1)
    assert split(scans, path).manifest.path.read_bytes() == frozen


def test_a_full_disk_leaves_no_half_manifest(scans, tmp_path, monkeypatch):
    def full_after_the_sidecar(_):
        if (tmp_path / "out/m.json").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_after_the_sidecar)
    with pytest.raises(OSError, match=r"m\.csv"):
        split(scans, tmp_path / "out/m.csv")
    assert not list((tmp_path / "out").iterdir())


def test_an_oversized_manifest_is_not_read_for_its_digest(scans, tmp_path, monkeypatch):
    path = split(scans, tmp_path / "m.csv").manifest.path
    monkeypatch.setattr(grid, "MAX_BYTES", 3)
    with pytest.raises(InputError, match="limit of 3"):
        is_edited(path)
