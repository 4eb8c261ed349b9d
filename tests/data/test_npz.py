import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from audit.data import images, npz
from audit.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "npz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set.npz"


def arrays(shape=(5, 7), seed=0, **changes):
    generator, made = np.random.default_rng(seed), {}
    for split, n in {"train": 12, "val": 2, "test": 3}.items():
        made[f"{split}_images"] = generator.integers(0, 256, (n, *shape), dtype=np.uint8)
        made[f"{split}_labels"] = (np.arange(n, dtype=np.uint8) % 3)[:, None]
    return {key: value for key, value in (made | changes).items() if value is not None}


def read(path, id):
    return np.asarray(images.preview(npz.content(path, id), 1).image)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 3)])
def test_images_are_numpys_in_any_order_and_thread(path, shape, order, save):
    save(path, **{key: np.asarray(value, order=order) for key, value in arrays(shape).items()})
    ids = [id for id, _, _ in npz.rows(path)][::-1]
    with ThreadPoolExecutor(4) as pool, np.load(path) as expected:
        for id, image in zip(ids, pool.map(lambda id: read(path, id), ids), strict=True):
            split, row = id.split("/")
            assert np.array_equal(image, expected[f"{split}_images"][int(row)].squeeze())
    assert len(ids) == 17


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ([[7], [10]], ["7", "10"]),
        ([7.0, 10.0], ["7", "10"]),
        ([True, False], ["1", "0"]),
        (["a", "é"], ["a", "é"]),
    ],
)
def test_rows(path, labels, text):
    np.savez(path, **arrays(val_labels=np.array(labels)))
    assert npz.rows(path)[11:14] == [
        ("train/11", "train", "2"),
        ("val/0", "val", text[0]),
        ("val/1", "val", text[1]),
    ]


def test_only_the_listed_ids_exist(path):
    assert not npz.has(path, "val/1")
    np.savez(path, **arrays())
    assert npz.has(path, "val/1")
    for id in ("val/2", "val/-1", "val/01", "cal/0", "val", "val/" + "9" * 5000):
        assert not npz.has(path, id)
        with pytest.raises(images.UnreadableImage, match="missing"):
            npz.content(path, id)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"val_labels": np.zeros((2, 14), np.uint8)}, "multi-label"),
        ({"val_labels": np.zeros(3, np.uint8)}, "for 2 images"),
        ({"val_labels": np.array([0.5, np.nan])}, "fractions"),
        ({"val_labels": np.array([{}, {}])}, "pickled"),
        ({"val_images": np.zeros((2, 8, 8, 8), np.uint8)}, "3-D volumes"),
        ({"val_images": np.zeros((2, 64), np.uint8)}, "height, width"),
        ({"val_images": np.zeros((2, 8, 8), np.float32)}, "float32"),
        ({"val_images": None, "x_val": np.zeros(1)}, "lacks val_images; it holds .*x_val"),
    ],
)
def test_other_arrays_are_refused_with_the_cause(path, changes, cause):
    np.savez(path, **arrays(**changes))
    with pytest.raises(InputError, match=cause):
        npz.rows(path)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((2, 9000, 9000), "80 megapixels"),
        ((2000, 8000, 8000), "64 GiB"),
        ((6_000_000, 1, 1), "5,000,000"),
        ((2, 5, 7), "damaged"),
    ],
)
def test_sizes_are_judged_by_the_headers(path, shape, cause):
    np.savez(path, **arrays(val_images=None, val_labels=None))
    with zipfile.ZipFile(path, "a") as archive:
        for key, claimed in {"val_images": shape, "val_labels": shape[:1]}.items():
            with archive.open(f"{key}.npy", "w") as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": claimed}
                np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match=cause):
        npz.rows(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_is_found_and_leaves_nothing_behind(path, cache, save):
    save(path, **arrays((64, 64)))
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    with pytest.raises(InputError, match="damaged"):
        npz.rows(path)
    path.write_bytes(whole[:40_000] + bytes(8) + whole[40_008:])
    with pytest.raises(InputError, match="damaged"):
        npz.content(path, "train/0")
    assert {file.suffix for file in cache.iterdir()} <= {".lock"}


def test_a_file_replaced_under_its_old_size_and_time_is_read_afresh(path, cache):
    for seed in range(2):
        np.savez(path, **arrays((64, 64), seed))
        os.utime(path, (0, 0))
        assert np.array_equal(read(path, "train/0"), arrays((64, 64), seed)["train_images"][0])
    (unpacked,) = cache.glob("*.npy")
    assert os.name == "nt" or (unpacked.stat().st_mode | cache.stat().st_mode) & 0o077 == 0
    unpacked.unlink()
    assert np.array_equal(read(path, "train/0"), arrays((64, 64), 1)["train_images"][0])


def test_a_set_without_rows_is_refused(path):
    np.savez(path, **{key: value[:0] for key, value in arrays().items()})
    with pytest.raises(InputError, match="no rows"):
        npz.rows(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:100] + whole[400:],
        lambda whole: whole.replace(b"70)", b"70("),
        lambda whole: whole.replace(b"'shape'", b"[1,2,3]"),
    ],
)
def test_a_gap_or_a_garbled_header_is_damage(path, damage):
    np.savez(path, **arrays((50, 70)))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        npz.rows(path)


def test_a_cache_that_cannot_be_made_names_its_setting(path, cache):
    np.savez(path, **arrays())
    cache.parent.touch()
    with pytest.raises(InputError, match="AUDIT_CACHE_DIR"):
        read(path, "train/0")
