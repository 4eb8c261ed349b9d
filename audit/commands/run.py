"""`audit run`: check, lock, train what is missing, decide and report."""

import re
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console

from audit.analyses.carrying_out import carry_out, check_analyses
from audit.atomic import write_file
from audit.decision.results import Results, judge
from audit.errors import InputError
from audit.protocol.reading import read_protocol
from audit.report.files import write_report
from audit.running import amending
from audit.running.backgrounds import write_backgrounds
from audit.running.jobs import TrialError
from audit.running.pilot import clear_stale, pilot_scores
from audit.running.places import write_places
from audit.running.pool import Pool, require_jobs
from audit.running.preparing import claim, open_audit
from audit.running.rounds import Rounds
from audit.running.scheduling import share
from audit.running.splits import composition
from audit.store.splits import write_splits
from audit.store.trials import TrialKey


@dataclass(frozen=True)
class RunResult:
    results: Results | None
    """None for a shard, which only trains, and for a pilot."""
    trained: list[TrialKey]
    failures: dict[TrialKey | str, str]
    """By trial, or by the name of an analysis."""
    pilot: pd.DataFrame | None = None
    """A pilot's scores on val: dataset, candidate, seed, metric, value."""


def run(
    protocol: str | Path,
    *,
    out: str | Path | None = None,
    roots: Mapping[str, str | Path] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    pilot: bool = False,
    amend: str | None = None,
    shard: str | None = None,
    ray: str | None = None,
    quiet: bool = False,
) -> RunResult:
    """Train the protocol's missing trials and judge them all. Progress goes to stderr unless `quiet`."""
    require_jobs(jobs)
    amending.require_reason(amend)
    if amend and (pilot or shard):
        fix = "A pilot has no lock." if pilot else "Record it first, with `audit plan --amend REASON`."
        raise InputError(f"--amend cannot go with --{'pilot' if pilot else 'shard'}. {fix}")
    index, shares = _parse_shard(shard) if shard else (0, 1)
    name = ("pilot" if pilot else "run") + (f"-shard-{index}-of-{shares}" if shard else "")
    file, console = read_protocol(Path(protocol)), Console(stderr=True, quiet=quiet)
    results = scores = None
    with closing(Pool()) as pool:
        audit = open_audit(file, out, roots, pool, pilot=pilot, amending=bool(amend))
        if not pilot:
            check_analyses(audit, pool)
        for line in audit.rehearsals.notes if pilot else audit.lock.caveats:
            console.out(line, highlight=False)
        with claim(audit.folder, name) as staging:
            if audit.amends and amend:
                audit = amending.amend(audit, amend)
                console.out("\n  ".join(["Amended:", *audit.lock.amendments[-1].changes]), highlight=False)
            if pilot:
                clear_stale(audit)
            rounds = Rounds(audit, pool, staging, console, device, jobs, ray)
            rounds.finish(share(audit, index, shares))
            failures: dict[TrialKey | str, TrialError] = dict(rounds.failures.items())
            if not (pilot or shard):
                write_splits(
                    audit.folder, {name: composition(data.own) for name, data in audit.inputs.items()}
                )
                write_backgrounds(audit.folder, audit.lock, audit.inputs)
                write_places(audit.folder, audit.lock, audit.rehearsals.files)
                failures.update(carry_out(audit, pool, device, jobs, rounds.say).items())
            pool.close()
            _log(failures, audit.folder / "private" / f"{name}.failures.log", console)
            if pilot:
                scores = pilot_scores(audit)
            elif not shard:
                write_report(results := judge(audit.folder))
    return RunResult(results, rounds.stored, {key: error.message for key, error in failures.items()}, scores)


def _parse_shard(shard: str) -> tuple[int, int]:
    """Shares 0 and N are the same, so that an array may count from 0 or from 1."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise InputError(f"--shard {shard}: give I/N, such as 3/8, with I from 1 to N or from 0 to N-1.")
    return int(match[1]) % int(match[2]), int(match[2])


def _log(failures: Mapping[TrialKey | str, TrialError], path: Path, console: Console) -> None:
    path.unlink(missing_ok=True)
    if failures:
        with suppress(OSError):  # a full disk may be what failed
            write_file(
                path, "".join(f"{key}: {error.message}\n{error.details}\n" for key, error in failures.items())
            )
            console.out(f"Details of the failures: {path}", highlight=False)
