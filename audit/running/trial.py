"""What a worker does: try a candidate, or train, predict and store one trial."""

import hashlib
import platform
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from audit.protocol.models import settings_class, weights_fetcher
from audit.running.jobs import Job, Rows, Tried, Trying
from audit.store.trials import Outcome, Predictions, write_trial
from audit.training.batches import Labelled
from audit.training.building import build_model
from audit.training.contract import Model
from audit.training.cost import count_cost
from audit.training.lanes import Lane, fits_on
from audit.training.loop import fit
from audit.training.optimiser import parameter_groups

_loading = threading.Lock()


def configure_torch() -> None:
    """Make a trial's result independent of the machine's load and of its neighbours."""
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.allow_tf32 = False  # or "float32" would have 10 bits of mantissa


def try_candidate(request: Trying) -> Tried:
    candidate, weights = request.candidate, request.weights
    if candidate.settings["weights"] == "pretrained":
        weights = weights_fetcher()(settings_class(candidate.model)(**candidate.settings))
    network = build_model(candidate, request.num_classes, 0, weights).network
    parameter_groups(network)
    sha256 = hashlib.sha256(weights.read_bytes()).hexdigest() if weights else None
    return Tried(weights, sha256, count_cost(network, candidate.training.image_size))


def model_for(job: Job) -> Model:
    classes = job.lock.protocol.datasets[job.key.dataset].classes
    return build_model(job.candidate, len(classes), job.key.seed, job.tried.weights)


def run_trial(job: Job, lane: Lane, on_epoch: Callable[[int], None]) -> Outcome:
    started, clock = datetime.now(UTC), time.perf_counter()
    training, seed = job.candidate.training, job.key.seed
    with lane.occupied():
        model = lane.alone(model_for, job)
        train, val = (_labelled(job.rows[split], lane.device) for split in ("train", "val"))
        fitted = fit(model, train, val, training, seed, lane, on_epoch)
        engine, predictions = fitted.engine, {"val": _stored(job.rows["val"], fitted.on_val)}
        for split, rows in job.rows.items():
            if split not in ("train", "val"):
                values = engine.predict(load_pixels(rows.pixels, lane.device), training.eval_batch_size)
                predictions[split] = _stored(rows, values)
        state = engine.learner.modules.state_dict()
        checkpoint = safetensors.torch.save({name: value.cpu().contiguous() for name, value in state.items()})
    outcome = Outcome(
        history=fitted.history,
        selected_epoch=fitted.selected_epoch,
        all_acting_from=max((ramp.after + 1 for ramp in engine.learner.ramps), default=1),
        weights_sha256=job.tried.weights_sha256,
        cost=job.tried.cost,
        versions=_versions(),
        device={
            "type": lane.device.type,
            "name": lane.name,
            "threads": torch.get_num_threads(),
            "precision": str(engine.learner.precision).removeprefix("torch."),
            "execution": engine.execution,
        },
        time=started.isoformat(timespec="seconds"),
        seconds=round(time.perf_counter() - clock, 3),
    )
    write_trial(job.folder, job.lock, job.key, outcome, predictions, checkpoint, job.staging)
    return outcome


def _stored(rows: Rows, values: dict[str, Tensor]) -> Predictions:
    arrays = {name: values[name].cpu().numpy() for name in ("logits", "uncertainty") if name in values}
    return Predictions(rows.ids, rows.labels, rows.units, **arrays)


def _labelled(rows: Rows, device: torch.device) -> Labelled:
    assert rows.labels is not None
    return Labelled(load_pixels(rows.pixels, device), rows.labels)


def load_pixels(path: Path, device: torch.device) -> Tensor:
    with _loading:
        return _load(path, device)


@cache
def _load(path: Path, device: torch.device) -> Tensor:
    """One copy for all the trials of a worker. Copy-on-write only because torch wants writable memory."""
    pixels = torch.from_numpy(np.load(path, mmap_mode="c"))
    return pixels.to(device) if fits_on(device, pixels) else pixels


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("seed-audit", "torch", "timm", "numpy", "pillow"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            versions[package] = "not installed"
    return versions
