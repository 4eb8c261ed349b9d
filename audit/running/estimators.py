"""What a worker does for an estimator: fit, predict and store one trial. Free of torch."""

import json
import platform
import sys
import time as clock
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from audit.running.jobs import Job, Rows
from audit.running.storing import Arrays, extend, store, versions
from audit.store.lock import now
from audit.store.trials import Outcome, read_checkpoint
from audit.training.estimators import Estimator, Fitting, build_estimator, count_parameters

LIBRARIES = {"sklearn": "scikit-learn", "lightgbm": "lightgbm", "xgboost": "xgboost", "catboost": "catboost"}
TIMED_ROWS = 3000


def run(job: Job, device: str, number: int, on_epoch: Callable[[int], None]) -> Outcome:
    if job.extends:
        return extend(job, lambda: partial(_predict, restored(job)))
    started, begin = now(), clock.perf_counter()
    fitted = _fit(job, slice(None))
    predicted = {name: _predict(fitted, rows) for name, rows in job.rows.items() if name != "train"}
    checkpoint = {}
    if "test" in job.rows:
        # Not every estimator can be stored without pickle, and a verdict needs no checkpoint.
        with suppress(Exception):
            checkpoint = fitted.checkpoint()
    outcome = Outcome(
        history=[],
        selected_epoch=0,
        all_acting_from=0,
        cost={"params": count} if (count := count_parameters(fitted.model)) else {},
        versions=versions(*(package for module, package in LIBRARIES.items() if module in sys.modules)),
        device={"type": "cpu", "name": platform.machine(), "threads": 1},
        time=started,
        seconds=round(clock.perf_counter() - begin, 3),
        tuned=job.tuned,
        searched=json.loads(json.dumps(getattr(fitted.model, "best_params_", {}), default=str)),
    )
    store(job, outcome, predicted, checkpoint)
    return outcome


def time(jobs: Sequence[Job], device: str) -> list[float]:
    """From a fit on some of the rows, as if time grew in proportion."""
    seconds = []
    for job in jobs:
        build_estimator(job.candidate, job.num_classes, 0, job.tried.files)  # which imports its library
        step, begin = -(-len(job.rows["train"].ids) // TIMED_ROWS), clock.perf_counter()
        _fit(job, slice(None, None, step))
        seconds.append((clock.perf_counter() - begin) * step)
    return seconds


def _fit(job: Job, chosen: slice) -> Estimator:
    train = job.rows["train"]
    assert train.labels is not None
    model = build_estimator(job.candidate, job.num_classes, job.key.seed, job.tried.files)
    rows = Fitting(train.schema, train.load()[chosen], train.labels[chosen], train.units[chosen])
    return Estimator.fit(model, rows, job.candidate.columns)


def restored(job: Job) -> Estimator:
    checkpoint = read_checkpoint(job.folder, job.lock, job.key)
    return Estimator.restore(checkpoint, job.candidate, job.tried.files)


def _predict(fitted: Estimator, rows: Rows) -> Arrays:
    return fitted.predict(rows.load(), rows.schema)
