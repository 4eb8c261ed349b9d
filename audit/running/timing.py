"""How long trials will take, from a few steps of each under the load of a real run. Runs in a worker."""

import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from audit.running.jobs import Job
from audit.running.trial import load_pixels, model_for
from audit.training.batches import Labelled
from audit.training.lanes import CudaLane, Lane
from audit.training.loop import fit

STEPS_ON_CPU, STEPS_ON_GPU = 6, 60


def time_trials(jobs: Sequence[Job], lanes: Sequence[Lane]) -> list[float]:
    """The seconds that each job would take through all its epochs, beside the others."""
    together = threading.Barrier(len(jobs))

    def one(job: Job, lane: Lane) -> float:
        try:
            with lane.occupied():
                return _time(job, lane, together)
        except threading.BrokenBarrierError:
            return math.nan  # another job failed, and raises its own error
        except Exception:
            together.abort()
            raise

    with ThreadPoolExecutor(len(jobs)) as threads:
        # The first on this thread: on a CPU that is where trials run, with the allocator tuned for it.
        others = [threads.submit(one, job, lane) for job, lane in zip(jobs[1:], lanes[1:], strict=True)]
        return [one(jobs[0], lanes[0]), *(other.result() for other in others)]


def _time(job: Job, lane: Lane, together: threading.Barrier) -> float:
    training, sizes = job.candidate.training, {split: len(rows.ids) for split, rows in job.rows.items()}
    classes = len(job.lock.protocol.datasets[job.key.dataset].classes)
    steps = STEPS_ON_GPU if isinstance(lane, CudaLane) else STEPS_ON_CPU
    pixels = load_pixels(job.rows["train"].pixels, lane.device)[: max(steps * training.batch_size, classes)]
    train = Labelled(pixels, np.arange(len(pixels)) % classes)
    val = Labelled(pixels[: training.eval_batch_size], train.labels[: training.eval_batch_size])
    marks = [time.perf_counter()]

    def on_epoch(epoch: int) -> None:
        if epoch == 1:  # which also built, captured and warmed up
            together.wait()
        marks.append(time.perf_counter())

    short = training.model_copy(update={"epochs": 2})
    engine = fit(lane.alone(model_for, job), train, val, short, 0, lane, on_epoch).engine
    marks.append(time.perf_counter())
    engine.predict(pixels[: len(val.labels) * steps // 2], training.eval_batch_size)["logits"].cpu()
    predicting = (time.perf_counter() - marks[3]) / min(len(pixels), len(val.labels) * steps // 2)
    training_one = (marks[2] - marks[1] - predicting * len(val.labels)) / len(pixels)
    epoch = training_one * sizes["train"] + predicting * sizes["val"]
    return training.epochs * epoch + predicting * (sum(sizes.values()) - sizes["train"] - sizes["val"])
