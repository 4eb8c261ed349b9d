"""What holds for every test, untrained models, and results folders made without training."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image

from audit.atomic import write_file
from audit.decision.results import judge
from audit.protocol.models import settings_class
from audit.protocol.resolved import Candidate, Dataset, Endpoint, Protocol, Training
from audit.report import files as report_files
from audit.store.lock import amended_lock, new_lock, write_lock
from audit.store.trials import Outcome, Predictions, trial_keys, write_trial

ROWS = {"train": 100, "val": 20, "cal": 120, "test": 300, "far": 80}
ENDPOINTS = {"macro_f1": {"margin": 0.01}, "ts_nll": {"margin": 0.02}, "ood_auroc:far": {"veto": 0.03}}


@pytest.fixture(scope="session", autouse=True)
def _cache_in_temporary_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def real_drawing():
    """An audit's own figures take seconds, so they are drawn only for a test that asks for `figures`."""
    real, blank = report_files.save, io.BytesIO()
    Image.new("L", (1, 1)).save(blank, "png")

    def save(folder, name, *_):
        write_file(folder / f"{name}.png", blank.getvalue())
        return {name: 1}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_files, "save", save)
        yield real


@pytest.fixture
def figures(real_drawing, monkeypatch):
    monkeypatch.setattr(report_files, "save", real_drawing)


@pytest.hookimpl(trylast=True)  # after -k and -m have deselected
def pytest_collection_modifyitems(items):
    if on_gpu := [item for item in items if item.get_closest_marker("gpu")]:
        import torch

        if not torch.cuda.is_available():
            for item in on_gpu:
                item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture
def make_model():
    """A built-in model, from a random start unless `file` holds its weights."""
    from audit.training.building import build_model  # loads torch, which most tests do without

    def make(model, training=None, seed=0, classes=3, file=None, **settings):
        settings = settings_class(model)(weights="random", **settings).model_dump()
        training = training or Training(image_size=32)
        candidate = Candidate(
            model=model, source="", settings=settings, training=training, seeds=[], context=False
        )
        return build_model(candidate, classes, seed, file)

    return make


@pytest.fixture
def make_protocol():
    """The resolved protocol that `make_results` would lock."""
    return lambda names=("Full", "Good", "Bad"), **settings: _protocol(list(names), **settings)


@pytest.fixture
def make_results(tmp_path_factory):
    """A function that stores simulated trials in a new results folder, and returns the folder."""

    def make(skills=None, *, edit=None, relock=None, frozen=(), **settings):
        """`skills` gives each model's mean logit for the true class; the reference is `Full`.

        `edit(key, predictions, outcome)` may change both dicts in place, or return False to store no trial.
        `relock(protocol)` returns the protocol to lock instead. `frozen` models ignore their seed.
        """
        skills = skills or {"Full": 2.0, "Good": 3.0, "Bad": 1.0}
        folder = tmp_path_factory.mktemp("results")
        protocol = _protocol(list(skills), **settings)
        lock = new_lock(relock(protocol) if relock else protocol)
        write_lock(folder, lock)
        for key in trial_keys(lock.protocol):
            stream = key._replace(seed=0) if key.candidate in frozen else key
            predictions = _predictions(stream, lock.protocol.datasets[key.dataset], skills[key.candidate])
            outcome = {
                "history": [],
                "selected_epoch": 1,
                "cost": {"params": 2_437_948, "macs": 129_936_064},
                "versions": {"torch": "2.11.0"},
                "device": {"type": "cpu", "name": "x86_64", "precision": "float32"},
                "time": "2026-01-01T00:00:00+00:00",
                "seconds": 1.0,
            }
            if edit is None or edit(key, predictions, outcome) is not False:
                write_trial(folder, lock, key, Outcome(**outcome), predictions)
        return folder

    return make


@pytest.fixture
def amend():
    """A function that locks another protocol in a results folder, and records the labels until then."""

    def amend(folder, protocol, reason="asked for", with_labels=True):
        old, labels, verdicts = judge(folder), {}, {}
        for row in old.decisions.itertuples() if with_labels else []:
            labels.setdefault(row.dataset, {}).setdefault(row.candidate, {})[row.endpoint] = row.label
        for row in old.verdicts.itertuples() if with_labels else []:
            verdicts.setdefault(row.dataset, {})[row.candidate] = row.verdict
        write_lock(folder, amended_lock(old.lock, protocol, [], reason, None, labels, verdicts))
        return judge(folder)

    return amend


def _protocol(
    names,
    seeds=range(3),
    datasets=None,
    classes=("cyst", "benign", "malignant"),
    rows=ROWS,
    endpoints=ENDPOINTS,
    calibration="grid",
    context=(),
    overrides=None,
    external=(),
    folds=0,
    **design,
):
    """`external` names sets that `rows` has; `design` holds other fields of the protocol."""
    split = {name: rows[name] for name in ("train", "val", "cal", "test") if name in rows}
    return Protocol(
        name="simulated",
        seeds=list(seeds),
        datasets={
            name: Dataset(
                manifest="0" * 64,
                classes=list(classes),
                rows=rows,
                probes={"far": "1" * 64} if "far" in rows else {},
                external=dict.fromkeys(external, "2" * 64),
                folds=[split] * folds,
                candidates=candidates,
                endpoints={metric: Endpoint(**rule) for metric, rule in endpoints.items()},
                calibration=calibration,
            )
            for name, candidates in (datasets or {"d": names}).items()
        },
        training=Training(),
        candidates={
            name: Candidate(
                model="simple",
                source="1",
                settings={},
                training=Training(**(overrides or {}).get(name, {})),
                seeds=[0] if name in context else list(seeds),
                context=name in context,
            )
            for name in names
        },
        reference="Full",
        **{"confidence": 0.9, "interval": "seeds", **design},
    )


def _predictions(key, dataset, skill):
    generator = np.random.default_rng(zlib.crc32(str(key).encode()))
    predictions = {}
    for split, n in dataset.rows.items():
        if split != "train":
            labels = None if split in dataset.probes else np.arange(n) % len(dataset.classes)
            logits = generator.normal(size=(n, len(dataset.classes))).astype(np.float32)
            if labels is not None:
                logits[np.arange(n), labels] += skill
            predictions[split] = Predictions(
                [f"{split}/{row}" for row in range(n)], labels, np.arange(n), logits
            )
    return predictions


@pytest.fixture
def draw():
    """A function that writes a small image at each name under a root. No two paths get the same pixels."""

    def draw(root, names):
        for name in names:
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            generator = np.random.default_rng(zlib.crc32(f"{root.name}/{name}".encode()))
            Image.fromarray(generator.integers(0, 256, (9, 12, 3), dtype=np.uint8)).save(path)
        return root

    return draw


@pytest.fixture
def scans(tmp_path, draw):
    """Two class folders, each with ten patients of two images."""
    names = [f"{('benign', 'cyst')[p % 2]}/C{p}_{view}.png" for p in range(20) for view in range(2)]
    return draw(tmp_path / "scans", names)


@pytest.fixture
def listing(draw):
    """A function that writes a table of (path, label, case) rows, and their images."""

    def listing(path, rows):
        draw(path.parent, [row[0] for row in rows])
        lines = ["path,label,case", *(",".join(row) for row in rows)]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return listing


@pytest.fixture
def speckle():
    """A function that gives the textured grey image of a seed, large enough to have near-copies."""

    def speckle(seed):
        generator = np.random.default_rng(seed)
        layers = [
            np.asarray(
                Image.fromarray(generator.random((n, n), np.float32)).resize((256, 256), Image.BICUBIC)
            )
            for n in (8, 24, 80)
        ]
        return Image.fromarray((85 * sum(layers)).clip(0, 255).astype(np.uint8))

    return speckle


@pytest.fixture
def own_split(tmp_path, speckle):
    """Folders train and test with 16 and 8 images. `test/a/20` is a mirrored JPEG of `train/b/1`, and
    `test/b/21` the same file as `train/b/3`."""
    root = tmp_path / "own"
    for number in range(24):
        path = root / ("train" if number < 16 else "test") / "ab"[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        image = speckle({20: 1, 21: 3}.get(number, number))
        (image.transpose(Image.FLIP_LEFT_RIGHT).resize((230, 230)) if number == 20 else image).save(path)
    return root
