"""What the run and its workers tell each other. Free of torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from audit.protocol.resolved import Candidate
from audit.store.lock import Lock
from audit.store.trials import TrialKey


@dataclass(frozen=True)
class Rows:
    """One split or probe, in the order of evaluation."""

    pixels: Path
    """In the decoded cache."""
    ids: list[str]
    labels: NDArray[np.int64] | None
    units: NDArray[np.int64]


@dataclass(frozen=True)
class Trying:
    """Asks a worker to get a candidate's weights and to try the network, before anything is locked."""

    candidate: Candidate
    num_classes: int
    weights: Path | None
    """The file that the protocol names, if it names one."""


@dataclass(frozen=True)
class Tried:
    weights: Path | None
    weights_sha256: str | None
    cost: dict[str, int]


@dataclass(frozen=True)
class Job:
    """Asks a worker to train and store one trial."""

    folder: Path
    staging: Path
    lock: Lock
    key: TrialKey
    rows: dict[str, Rows]
    tried: Tried

    @property
    def candidate(self) -> Candidate:
        return self.lock.protocol.candidates[self.key.candidate]

    @property
    def work(self) -> int:
        return self.tried.cost["macs"] * self.candidate.training.epochs * len(self.rows["train"].ids)


@dataclass(frozen=True)
class Timing:
    """Asks a worker how long these jobs would take side by side."""

    device: str
    jobs: list[Job]


class TrialError(Exception):
    """A request failed, and would fail again."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message, details)
        self.message, self.details = message, details


class OutOfMemoryError(TrialError):
    """It may succeed with fewer neighbours."""


class WorkerLostError(TrialError):
    """The worker died, perhaps through another trial's fault."""
