"""What the run and its workers tell each other. Free of torch."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from audit.data.feature_schema import Schema
from audit.protocol.resolved import Candidate, ModelKind
from audit.protocol.searching import with_settings
from audit.store.lock import Lock
from audit.store.trials import TrialKey
from audit.training.own import OwnFiles


class Family(NamedTuple):
    """Jobs that may share a process. Two folders' modules may have the same names, and on macOS torch and
    LightGBM crash together."""

    kind: ModelKind = "network"
    folders: tuple[Path, ...] = ()

    @classmethod
    def of(cls, kind: ModelKind, files: OwnFiles) -> "Family":
        return cls(kind, tuple(dict.fromkeys(path.parent for path in files.code.values())))

    @property
    def module(self) -> str:
        """It has the functions `run` and `time`."""
        return f"audit.running.{self.kind}s"


class Call(NamedTuple):
    """Asks a worker to call `module:function`."""

    function: str
    arguments: tuple[Any, ...]
    reports: bool = False
    """Whether the function takes `on_epoch` as a last argument."""
    beside_others: bool = False


@dataclass(frozen=True)
class Rows:
    """One split, probe or external set, in the order of evaluation."""

    values: Path | NDArray[np.float64]
    """Pixels in the decoded cache, or features."""
    ids: list[str]
    labels: NDArray[np.int64] | None
    units: NDArray[np.int64]
    schema: Schema | None = None

    def load(self) -> NDArray:
        """Copy-on-write only because torch wants writable memory."""
        return np.load(self.values, mmap_mode="c") if isinstance(self.values, Path) else self.values


@dataclass(frozen=True)
class Tried:
    """A candidate that could be built, and all that building it takes."""

    kind: ModelKind
    cost: dict[str, int]
    files: OwnFiles
    weights: Path | None = None
    """Of a built-in backbone."""
    weights_sha256: str | None = None
    code: str = ""
    """A digest of the user's own files."""
    notes: list[str] = field(default_factory=list)
    has_uncertainty: bool = False


@dataclass(frozen=True)
class Job:
    """One trial to train and store."""

    folder: Path
    staging: Path
    lock: Lock
    key: TrialKey
    rows: dict[str, Rows]
    tried: Tried
    tuned: dict[str, Any]
    extends: bool = False
    """Then the trial exists. Its checkpoint predicts `rows`, of which the first are stored already."""
    task: tuple[Any, ...] = ()
    """In place of training: an analysis's `module:function`, and its further arguments."""

    @cached_property
    def candidate(self) -> Candidate:
        return with_settings(self.lock.protocol.candidates[self.key.candidate], self.tuned)

    @property
    def family(self) -> Family:
        return Family.of(self.tried.kind, self.tried.files)

    @property
    def bundle(self) -> tuple[Any, ...]:
        """Estimators of one seed may share members, which a worker fits only once."""
        return self.key._replace(candidate="") if self.tried.kind == "estimator" else ()

    def call(self, device: str, lane: int) -> Call:
        function, *arguments = self.task or (f"{self.family.module}:run",)
        return Call(function, (self, device, lane, *arguments), not self.task, device.startswith("cuda"))

    @property
    def num_classes(self) -> int:
        return len(self.lock.protocol.datasets[self.key.dataset].classes)

    @property
    def epochs(self) -> int:
        return self.candidate.training.epochs if self.tried.kind == "network" and not self.extends else 1

    @property
    def work(self) -> int:
        return (
            (self.tried.cost.get("macs") or 1)
            * self.epochs
            * sum(len(rows.ids) for rows in list(self.rows.values())[:1])
        )


class TrialError(Exception):
    """A request failed, and would fail again."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message, details)
        self.message, self.details = message, details


class OutOfMemoryError(TrialError):
    """It may succeed with fewer neighbours."""


class WorkerLostError(TrialError):
    """The worker died, perhaps through another trial's fault."""
