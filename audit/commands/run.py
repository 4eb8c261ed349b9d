"""`audit run`: check, lock, train what is missing, decide and report."""

import re
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console

from audit.atomic import write_file
from audit.decision.results import Results, judge
from audit.errors import InputError
from audit.protocol.reading import read_protocol
from audit.report.files import write_report
from audit.running.cluster import Cluster
from audit.running.jobs import TrialError
from audit.running.pool import Pool, describe, plan_slots
from audit.running.preparing import Audit, claim, open_audit
from audit.running.progress import Progress
from audit.store.trials import TrialKey, trial_keys


@dataclass(frozen=True)
class RunResult:
    results: Results | None
    """None for a shard, which only trains."""
    trained: list[TrialKey]
    failures: dict[TrialKey, str]


def run(
    protocol: str | Path,
    *,
    out: str | Path | None = None,
    roots: Mapping[str, str | Path] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    shard: str | None = None,
    ray: str | None = None,
    quiet: bool = False,
) -> RunResult:
    """Train the protocol's missing trials and judge them all. Progress goes to stderr unless `quiet`."""
    index, shares = _parse_shard(shard) if shard else (0, 1)
    name = f"shard-{index}-of-{shares}" if shard else "run"
    file, console = read_protocol(Path(protocol)), Console(stderr=True, quiet=quiet)
    with closing(Pool()) as pool:
        pool.worker(0)  # it loads torch while the data is checked
        audit = open_audit(file, out, roots)
        for line in audit.lock.caveats:
            console.out(line, highlight=False)
        with claim(audit.folder, name) as staging:
            share = set(trial_keys(audit.lock.protocol)[index::shares])
            keys = [key for key in audit.pending() if key in share]
            failures = (
                _train(audit, keys, staging, pool, console, device=device, at_once=jobs, ray=ray)
                if keys
                else {}
            )
            pool.close()
            _log(failures, audit.folder / "private" / f"{name}.failures.log", console)
            results = None if shard else judge(audit.folder)
            if results:
                write_report(results)
    trained = [key for key in keys if key not in failures]
    return RunResult(results, trained, {key: error.message for key, error in failures.items()})


def _train(
    audit: Audit,
    keys: list[TrialKey],
    staging: Path,
    pool: Pool,
    console: Console,
    *,
    device: str,
    at_once: int | None,
    ray: str | None,
) -> dict[TrialKey, TrialError]:
    total = len(trial_keys(audit.lock.protocol))
    console.out(f"{len(keys)} of {total} trials to train. Preparing images and weights.", highlight=False)
    with ExitStack() as stack:
        if ray:
            cluster = stack.enter_context(closing(Cluster(ray, device, at_once)))
            where, execute = f"Ray ({cluster.device})", cluster.run
        else:
            slots = plan_slots(pool.devices(device), at_once)[: len(keys)]
            where, execute = describe(slots), partial(pool.run, slots=slots)
            for slot in slots:
                pool.worker(slot.process)
        jobs = audit.jobs(keys, pool.worker(0), staging)
        audit.freeze()
        console.out(f"Training on {where}, into {audit.folder}.", highlight=False)
        with Progress({job.key: job.candidate.training.epochs for job in jobs}, console) as progress:
            execute(jobs, progress)
    return progress.failures


def _parse_shard(shard: str) -> tuple[int, int]:
    """Shares 0 and N are the same, so that an array may count from 0 or from 1."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise InputError(f"--shard {shard}: give I/N, such as 3/8, with I from 1 to N or from 0 to N-1.")
    return int(match[1]) % int(match[2]), int(match[2])


def _log(failures: Mapping[TrialKey, TrialError], path: Path, console: Console) -> None:
    path.unlink(missing_ok=True)
    if failures:
        with suppress(OSError):  # a full disk may be what failed
            write_file(
                path, "".join(f"{key}: {error.message}\n{error.details}\n" for key, error in failures.items())
            )
            console.out(f"Details of the failures: {path}", highlight=False)
