import errno
import os
import tempfile

import numpy as np
import pandas as pd
import pytest

from audit.commands.check import check
from audit.commands.split import split
from audit.data import folders
from audit.errors import InputError


def test_any_text_can_name_a_class(tmp_path):
    classes = ["../x", "<script>", "=1+1"]
    pd.DataFrame({"x": np.arange(24) / 2, "label": classes * 8}).to_csv(tmp_path / "t.csv", index=False)
    assert split(tmp_path / "t.csv", tmp_path / "m.csv").manifest.classes == classes
    assert check(tmp_path / "m.csv").ok


@pytest.mark.parametrize(
    ("name", "message"), [("A", "also spelt"), ("#N/A", "name of a class"), ("", "name of a class")]
)
def test_a_manifest_that_would_not_read_is_never_frozen(tmp_path, name, message):
    images = np.random.default_rng(0).integers(0, 256, (3, 8, 5, 5), np.uint8)
    arrays = {}
    for part, own in zip(("train", "val", "test"), images, strict=True):
        arrays |= {f"{part}_images": own, f"{part}_labels": np.array(["a", name] * 4)}
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=rf"set\.npz: .*{message}"):
        split(tmp_path / "set.npz", tmp_path / "m.csv")
    assert not list(tmp_path.glob("m.*"))


def test_a_path_that_starts_with_an_invisible_space_is_refused(scans, tmp_path):
    (scans / "cyst").rename(scans / "\u200bcyst")
    with pytest.raises(InputError, match="may not start with a space"):
        split(scans, tmp_path / "m.csv")


def test_a_pipe_among_images_is_left_out(scans, tmp_path):
    os.mkfifo(scans / "cyst/pipe")
    assert "no suffix (1)" in split(scans, tmp_path / "m.csv").notes[0]


def test_folders_may_not_nest_without_end(scans, tmp_path):
    scans.joinpath(*"x" * (folders.MAX_DEPTH + 1)).mkdir(parents=True)
    with pytest.raises(InputError, match="folders deep"):
        split(scans, tmp_path / "m.csv")


def test_an_output_that_cannot_be_written_is_refused_before_the_data_is_read(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"m\.csv: cannot write in .*file"):
        split("absent", tmp_path / "file/new/m.csv")

    def read_only(dir):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", read_only)
    with pytest.raises(InputError, match=r"m\.csv: cannot write .*Read-only"):
        split("absent", tmp_path / "m.csv")
