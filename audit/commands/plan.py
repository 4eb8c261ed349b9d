"""`audit plan`: what a run would do, for how long, and with what power. It stores no trial."""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from audit.analyses.carrying_out import check_analyses
from audit.decision import planning
from audit.errors import InputError, suggestion
from audit.protocol.reading import read_protocol
from audit.protocol.resolved import Protocol
from audit.running import amending
from audit.running.estimating import seconds_for
from audit.running.pilot import pilot_scores, spreads
from audit.running.pool import Pool, require_jobs
from audit.running.preparing import claim, open_audit, pilot_folder
from audit.running.scheduling import jobs_for, lacking_uncertainty, pending
from audit.running.tuning import fits_of
from audit.stats.catalogue import COUNTS


@dataclass(frozen=True)
class PlanResult:
    trials: pd.DataFrame
    """dataset, candidate, done, pending. Of a sequential design, up to the next look."""
    tuning_fits: int
    """Those that are pending."""
    seconds: float
    """To train what is pending, if no trial stops early."""
    where: str
    folder: Path
    power: list[str]
    """What the design can show, and what stands in its way."""


def plan(
    protocol: str | Path,
    *,
    out: str | Path | None = None,
    roots: Mapping[str, str | Path] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    spread: Mapping[str, float] | None = None,
    lock: bool = False,
    amend: str | None = None,
) -> PlanResult:
    """Validate the protocol, fetch its weights, decode its images and time a few steps. `lock` freezes it.

    `spread` gives, by endpoint, the SD over seeds of a difference between two models. A pilot gives the rest.
    """
    require_jobs(jobs)
    amending.require_reason(amend)
    file = read_protocol(Path(protocol))
    with closing(Pool()) as pool:
        audit, piloted = open_audit(file, out, roots, pool, amending=bool(amend)), {}
        check_analyses(audit, pool)
        if pilot_folder(audit.folder).exists():
            pilot = open_audit(file, out, roots, pool, pilot=True)
            piloted = spreads(pilot, pilot_scores(pilot))
        power = list(_power(audit.lock.protocol, spread or {}, piloted))
        if audit.amends and amend:
            with claim(audit.folder, "run"):
                audit = amending.amend(audit, amend)
        found = pending(audit)
        # Until tuning has chosen, its first fit stands in.
        guessed = [(key, next(iter(fits_of(audit.lock, key).values()))) for key in found.waiting]
        work = jobs_for(audit, [*found.ready.items(), *guessed], audit.folder)
        # This also reads the files, and so refuses a bad one.
        power += lacking_uncertainty(
            audit, work, (key for key in found.files if audit.imports.path(key).exists())
        )
        seconds, where = seconds_for(work, pool, device, jobs), pool.describe(work, device, jobs)
    if lock:
        audit.freeze()
    open_keys = {*found.ready, *found.waiting, *found.files, *found.ensembles}
    rows = [(key.dataset, key.candidate, key not in open_keys, key in open_keys) for key in found.wanted]
    trials = pd.DataFrame(rows, columns=["dataset", "candidate", "done", "pending"])
    counts = trials.groupby(["dataset", "candidate"], sort=False, as_index=False).sum()
    return PlanResult(counts, sum(key.seed < 0 for key in found.ready), seconds, where, audit.folder, power)


def _power(
    protocol: Protocol, stated: Mapping[str, float], piloted: Mapping[tuple[str, str], tuple[float, int]]
) -> Iterator[str]:
    endpoints = [name for dataset in protocol.datasets.values() for name in dataset.endpoints]
    known = [*endpoints, *(name.partition(":")[0] for name in endpoints)]
    for name, value in stated.items():
        if name not in known:
            raise InputError(f"--spread {name}: the protocol has no such endpoint. {suggestion(name, known)}")
        if not 0 <= value < math.inf:
            raise InputError(f"--spread {name}={value}: a standard deviation is 0 or more.")
    unknown = []
    for name, dataset in protocol.datasets.items():
        yield from planning.warnings(protocol, name)
        for endpoint in (each for each in dataset.endpoints if each not in COUNTS):
            if (given := stated.get(endpoint, stated.get(endpoint.partition(":")[0]))) is not None:
                yield f"{name}, {planning.advice(protocol, name, endpoint, given)}"
            elif (name, endpoint) in piloted:
                yield f"{name}, {planning.advice(protocol, name, endpoint, *piloted[name, endpoint])}"
            else:
                unknown.append(endpoint)
    if unknown:
        pilot = "" if piloted else ", or run `audit run --pilot` first"
        yield (
            f"For the seeds that {', '.join(dict.fromkeys(unknown))} would need, state the SD of a "
            f"difference over seeds, as in --spread {unknown[0]}=0.015{pilot}."
        )
