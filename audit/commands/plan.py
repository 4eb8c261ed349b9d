"""`audit plan`: what a run would do, and for how long. It stores no trial."""

import heapq
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import pandas as pd

from audit.errors import InputError
from audit.protocol.reading import read_protocol
from audit.running.jobs import Job, Timing, TrialError
from audit.running.pool import Pool, Slot, describe, plan_slots
from audit.running.preparing import open_audit
from audit.store.trials import trial_keys


@dataclass(frozen=True)
class PlanResult:
    trials: pd.DataFrame
    """dataset, candidate, done, pending."""
    seconds: float
    """To train what is pending, if no trial stops early."""
    where: str
    folder: Path


def plan(
    protocol: str | Path,
    *,
    out: str | Path | None = None,
    roots: Mapping[str, str | Path] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    lock: bool = False,
) -> PlanResult:
    """Validate the protocol, fetch its weights, decode its images and time a few steps. `lock` freezes it."""
    file = read_protocol(Path(protocol))
    with closing(Pool()) as pool:
        pool.worker(0)
        audit = open_audit(file, out, roots)
        pending = audit.pending()
        slots = plan_slots(pool.devices(device), jobs)[: len(pending)] if pending else []
        work = audit.jobs(pending, pool.worker(0), audit.folder)
        seconds = _finish_time(work, slots, pool) if pending else 0.0
    if lock:
        audit.freeze()
    waiting = set(pending)
    rows = [
        (key.dataset, key.candidate, key not in waiting, key in waiting)
        for key in trial_keys(audit.lock.protocol)
    ]
    trials = pd.DataFrame(rows, columns=["dataset", "candidate", "done", "pending"])
    counts = trials.groupby(["dataset", "candidate"], sort=False, as_index=False).sum()
    return PlanResult(counts, seconds, describe(slots), audit.folder)


def _finish_time(jobs: Sequence[Job], slots: Sequence[Slot], pool: Pool) -> float:
    kinds = list({job.key[:2]: job for job in jobs}.values())
    seconds: dict[tuple[str, str], float] = {}
    for first in range(0, len(kinds), len(slots)):
        # Every slot is kept busy, since trials slow each other down.
        requests = {slot.process: Timing(slot.device, []) for slot in slots}
        for slot, job in zip(slots, cycle(kinds[first : first + len(slots)])):
            requests[slot.process].jobs.append(job)
        try:
            with ThreadPoolExecutor(len(requests)) as threads:
                answers = list(
                    threads.map(
                        lambda process, request: pool.worker(process).ask(request),
                        requests,
                        requests.values(),
                    )
                )
        except TrialError as error:
            raise InputError(f"A few steps of training failed: {error.message}") from error
        for request, answer in zip(requests.values(), answers, strict=True):
            seconds |= {job.key[:2]: value for job, value in zip(request.jobs, answer, strict=True)}
    free_at = [0.0] * len(slots)
    for job in jobs:
        heapq.heapreplace(free_at, free_at[0] + seconds[job.key[:2]])
    return max(free_at)
