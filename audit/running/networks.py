"""What a worker does for a network: train, predict and store one trial."""

import os
import threading
import time as clock
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from audit.running.jobs import Job, OutOfMemoryError, Rows
from audit.running.storing import Arrays, extend, store, versions
from audit.running.timing import time_trials
from audit.store.lock import now
from audit.store.trials import Outcome, read_checkpoint
from audit.training.batches import Labelled
from audit.training.building import build_model, restore_model
from audit.training.contract import Model
from audit.training.engine import Engine, Values
from audit.training.lanes import CudaLane, Lane, fits_on, is_out_of_memory, open_lane
from audit.training.loop import DivergedError, fit
from audit.training.streams import stream_seed

_loading = threading.Lock()


def run(job: Job, device: str, number: int, on_epoch: Callable[[int], None]) -> Outcome:
    with occupied(device, number) as lane:
        if job.extends:
            return extend(job, lambda: partial(predict, job, restored(job, lane)))
        return _train(job, lane, on_epoch)


@contextmanager
def occupied(device: str, number: int) -> Iterator[Lane]:
    """Encloses all work on one trial."""
    lane = _lane(device, number)
    try:
        with lane.occupied():
            yield lane
    except Exception as error:
        details = traceback.format_exc()
        if isinstance(lane, CudaLane):
            traceback.clear_frames(error.__traceback__)
            _recover(lane)
        if is_out_of_memory(error):
            raise OutOfMemoryError("out of memory", details) from None
        raise


def time(jobs: Sequence[Job], device: str) -> list[float]:
    lanes = [_lane(device, number) for number in range(len(jobs))]
    return time_trials(jobs, lanes, _model, load_pixels)


def restored(job: Job, lane: Lane) -> Engine:
    """A stored trial's checkpoint."""
    checkpoint = read_checkpoint(job.folder, job.lock, job.key)
    learner = lane.alone(
        restore_model, job.candidate, job.num_classes, job.tried.files, checkpoint, lane.device
    )
    configure_torch()
    return Engine(learner, lane, ())


def _model(job: Job) -> Model:
    model = build_model(job.candidate, job.num_classes, job.key.seed, job.tried.weights, job.tried.files)
    configure_torch()
    return model


def configure_torch() -> None:
    """After the user's file, which may have set its own: a result must not depend on load or neighbours."""
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.allow_tf32 = False  # or "float32" would have 10 bits of mantissa


def _train(job: Job, lane: Lane, on_epoch: Callable[[int], None]) -> Outcome:
    started, begin = now(), clock.perf_counter()
    train, val = (_labelled(job.rows[split], lane.device) for split in ("train", "val"))
    outcome = partial(
        Outcome,
        weights_sha256=job.tried.weights_sha256,
        cost=job.tried.cost,
        versions=versions("torch", "timm", "pillow"),
        time=started,
        tuned=job.tuned,
    )
    try:
        fitted = fit(
            lane.alone(_model, job), train, val, job.candidate.training, job.key.seed, lane, on_epoch
        )
    except DivergedError:
        if job.key.seed >= 0:
            raise
        # In tuning that is a result: the worst.
        diverged = outcome(history=[], selected_epoch=0, device={}, seconds=0.0)
        store(job, diverged, {"val": {"logits": np.full((len(val.labels), job.num_classes), np.nan)}}, {})
        return diverged
    engine, predicted = fitted.engine, {"val": _arrays(fitted.on_val)}
    predicted |= {
        name: predict(job, engine, rows) for name, rows in job.rows.items() if name not in ("train", "val")
    }
    state = {name: value.cpu().contiguous() for name, value in engine.learner.snapshot().items()}
    trained = outcome(
        history=fitted.history,
        selected_epoch=fitted.selected_epoch,
        all_acting_from=max((ramp.after + 1 for ramp in engine.learner.ramps), default=1),
        device={
            "type": lane.device.type,
            "name": lane.name,
            "threads": torch.get_num_threads(),
            "precision": str(engine.learner.precision).removeprefix("torch."),
            "execution": engine.execution,
        },
        seconds=round(clock.perf_counter() - begin, 3),
    )
    store(
        job,
        trained,
        predicted,
        {"model.safetensors": safetensors.torch.save(state)} if "test" in job.rows else {},
    )
    return trained


def predict(job: Job, engine: Engine, rows: Rows) -> Arrays:
    # What a network draws for one set must not depend on which sets came before it.
    engine.lane.seed(stream_seed(job.key.seed, "prediction"))
    return _arrays(
        engine.predict(load_pixels(rows, engine.lane.device), job.candidate.training.eval_batch_size)
    )


def _arrays(values: Values) -> Arrays:
    return {name: values[name].cpu().numpy() for name in ("logits", "uncertainty") if name in values}


def _labelled(rows: Rows, device: torch.device) -> Labelled:
    assert rows.labels is not None
    return Labelled(load_pixels(rows, device), rows.labels)


def load_pixels(rows: Rows, device: torch.device) -> Tensor:
    assert isinstance(rows.values, Path)
    with _loading:
        return _load(rows.values, device)


@cache
def _load(path: Path, device: torch.device) -> Tensor:
    """One copy for all the trials of a worker. Copy-on-write only because torch wants writable memory."""
    pixels = torch.from_numpy(np.load(path, mmap_mode="c"))
    return pixels.to(device) if fits_on(device, pixels) else pixels


@cache
def _lane(device: str, number: int) -> Lane:
    return open_lane(device)


def _recover(lane: CudaLane) -> None:
    """Free a failed trial's memory. Some faults ruin the GPU for the whole process, which then ends."""
    try:
        lane.free_memory()
    except RuntimeError:
        traceback.print_exc()
        os._exit(1)
