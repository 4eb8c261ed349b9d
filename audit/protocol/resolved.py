"""The resolved protocol: every default filled in, every file replaced by its digest.

This is what the lock stores, and all that training and judging know of a protocol.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Calibration = Literal["grid", "shrunk"]
IntervalKind = Literal["seeds", "seeds_and_samples"]
Spending = Literal["pocock", "obrien_fleming"]
ModelKind = Literal["network", "estimator", "predictions", "ensemble"]
Correction = Literal["none", "bonferroni"]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Training(Strict):
    """The recipe. Defaults are those of the audit paper, section 3.7."""

    image_size: int = Field(default=224, ge=32, le=2048)
    epochs: int = Field(default=30, ge=1, le=10_000)
    batch_size: int = Field(default=16, ge=2, le=4096)
    eval_batch_size: int = Field(default=16, ge=1, le=4096)
    patience: int = Field(default=8, ge=1)
    min_improvement: NonNegative = 1e-4
    checkpoint: Literal["best", "last"] = "best"
    flip_probability: Share = 0.5
    rotation_degrees: float = Field(default=10.0, ge=0, le=180)
    sampler: Literal["balanced", "shuffle"] = "balanced"
    class_weight_beta: float = Field(default=0.999, ge=0, lt=1)
    backbone_lr: NonNegative = 1e-4
    head_lr: NonNegative = 3e-4
    router_lr: NonNegative = 5e-5
    router_freeze_epochs: int = Field(default=2, ge=0)
    final_lr_fraction: Share = 0.1
    weight_decay: NonNegative = 1e-4
    clip_norm: Positive = 1.0
    mixed_precision: bool = True
    init_gamma: Positive = 4.0
    init_sd: Positive = 0.02


class Columns(Strict):
    """What an estimator gets of a table."""

    only: list[str] | None = Field(default=None, min_length=1)
    without: list[str] = Field(default_factory=list)
    time: str | None = None
    """A column of years or dates, which the temporal features replace."""
    age: str | None = None


class Endpoint(Strict):
    """The tolerated loss on one metric, under the non-inferiority rule or the veto rule."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1, "maxProperties": 1})
    margin: NonNegative | None = None
    veto: NonNegative | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.margin is None) == (self.veto is None):
            raise ValueError("give either 'margin' or 'veto'")
        return self


class Range(Strict):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("'low' must be below 'high', and above 0 on a log scale")
        return self


class Search(Strict):
    """A candidate's tuning: `budget` fits on train, each scored on val."""

    budget: int
    metric: str
    over: dict[str, list[Any] | Range]
    """By the name of a training setting or of a model's setting."""


class Candidate(Strict):
    model: str
    kind: ModelKind = "network"
    source: str
    """Names the code that computes the model: our revisions, and a digest of the user's own files."""
    settings: dict[str, Any]
    training: Training
    seeds: list[int]
    context: bool
    """Described, never labelled."""
    tune: Search | None = None
    columns: Columns = Columns()

    @property
    def tuned(self) -> list[str]:
        """The settings that a search chooses."""
        return list(self.tune.over if self.tune else ())


class DataFacts(Strict):
    manifest: str
    """The manifest's digest, followed by one of its images if it has no hashes itself."""
    classes: list[str]
    rows: dict[str, int]
    """Rows in train, val, cal, test, each probe and each external set. An empty split is left out.
    With folds, those of the first fold."""
    probes: dict[str, str]
    """Name and digest of each probe."""
    external: dict[str, str] = Field(default_factory=dict)
    """Name and digest of each external test set."""
    folds: list[dict[str, int]] = Field(default_factory=list)
    """Each fold's rows in train, val, cal and test. Empty without folds."""
    kind: Literal["images", "table"] = "images"

    @property
    def fold_numbers(self) -> list[int | None]:
        return list(range(len(self.folds))) or [None]

    @property
    def outsiders(self) -> dict[str, str]:
        return self.probes | self.external

    def rows_in(self, fold: int | None) -> dict[str, int]:
        return self.rows if fold is None else self.rows | self.folds[fold]


class Dataset(DataFacts):
    candidates: list[str]
    endpoints: dict[str, Endpoint]
    """By metric, with a row of its own for each probe: `ood_auroc:<probe>`."""
    untested: list[str] = Field(default_factory=list)
    """The protocol's endpoints for which this dataset lacks the probe, the class or the cal split."""
    calibration: Calibration


class Protocol(Strict):
    name: str
    seeds: list[int]
    datasets: dict[str, Dataset]
    training: Training
    candidates: dict[str, Candidate]
    reference: str
    confidence: float
    interval: IntervalKind
    looks: list[int] = Field(default_factory=list)
    """Of a sequential design: the rising numbers of seeds at which it looks. The last is all of `seeds`."""
    spending: Spending = "pocock"
    correction: Correction = "none"

    @property
    def tuned_by_all(self) -> set[str]:
        """The settings that every network tunes, so that the common recipe's values go unused."""
        own = [set(each.tuned) for each in self.candidates.values() if each.kind == "network"]
        return set.intersection(*own) if own else set()

    def overrides(self, candidate: str) -> dict[str, Any]:
        """The training settings in which a candidate departs from the common recipe."""
        common = dict(self.training)
        return {key: value for key, value in self.candidates[candidate].training if value != common[key]}
