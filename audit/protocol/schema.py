"""The protocol as users write it."""

import re
import sys
import unicodedata
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeInt,
    Tag,
    WrapValidator,
)

from audit.protocol.resolved import (
    Calibration,
    Columns,
    Correction,
    Endpoint,
    IntervalKind,
    Positive,
    Range,
    Spending,
    Strict,
    Training,
)

MOST_SEEDS = 10_000
MOST_LOOKS = 20
MOST_FITS = 1_000
DEFAULT_ENDPOINTS = {
    "macro_f1": Endpoint(margin=0.01),
    "ts_nll": Endpoint(margin=0.02),
    "ood_auroc": Endpoint(veto=0.03),
}


def is_reserved(name: str) -> bool:
    """Whether Windows takes it for a device."""
    return re.fullmatch(r"(?i)(con|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\..*)?", name) is not None


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w.+ -]{0,62}[\w+-])?", unicodedata.normalize("NFC", name)):
        raise ValueError(
            "a name becomes a folder, so it has at most 64 letters, digits, spaces or . _ + -, "
            "starts with a letter or digit, and does not end in a space or dot"
        )
    if sys.platform == "win32" and is_reserved(name):
        raise ValueError("a name becomes a folder, and Windows reserves this one. Choose another")
    return name


def _seeds(fewest: int) -> Any:
    """The type of a count or a list of seeds, which becomes a sorted list."""

    def listed(seeds: Any) -> list[int]:
        count = seeds if type(seeds) is int else len(seeds) if isinstance(seeds, list) else 0
        if not fewest <= count <= MOST_SEEDS:
            raise ValueError(f"give a number of seeds or a list: at least {fewest}, at most {MOST_SEEDS:,}")
        if not isinstance(seeds, list):
            return list(range(seeds))
        if not all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds):
            raise ValueError("a seed is a whole number, 0 or more")
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return sorted(seeds)

    as_count = Annotated[int, Field(ge=fewest, le=MOST_SEEDS)]
    as_list = Annotated[set[NonNegativeInt], Field(min_length=fewest, max_length=MOST_SEEDS)]
    return Annotated[list[int], BeforeValidator(listed, json_schema_input_type=as_count | as_list)]


def _confidence(level: Any, within_bounds: Callable[[Any], float]) -> float:
    try:
        return within_bounds(level)
    except ValueError:
        raise ValueError("give a share from 0.5 to below 1, such as 0.90") from None


def _rising(looks: list[int]) -> list[int]:
    if not (looks and 2 <= looks[0] <= looks[-1] <= MOST_SEEDS and all(a < b for a, b in pairwise(looks))):
        raise ValueError(f"give rising numbers of seeds from 2 to {MOST_SEEDS:,}, such as [10, 20, 30, 40]")
    return looks


def _placeholders(pattern: str) -> str:
    if unknown := re.search(r"\{[^}]*\}?|\}", re.sub(r"\{((seed|fold)(:0\d)?|dataset)\}", "", pattern)):
        raise ValueError(f"{unknown[0]} stands for nothing. Use {{seed}}, {{fold}} or {{dataset}}")
    return pattern


def class_name(name: Any) -> Any:
    return str(name) if isinstance(name, int | float) else name


def _named(analyses: Any) -> Any:
    if not isinstance(analyses, list):
        return analyses
    if not all(isinstance(name, str) for name in analyses):
        raise ValueError("a list holds only names. With settings, write `name: {...}` without dashes")
    return dict.fromkeys(analyses)


def _mapping_or(plain: Any, mapping: Any) -> Any:
    """Either type, chosen by the value's form, so that only one of them complains."""
    return Annotated[
        Annotated[plain, Tag("[plain]")] | Annotated[mapping, Tag("[mapping]")],
        Discriminator(lambda value: "[mapping]" if isinstance(value, dict | Strict) else "[plain]"),
    ]


ValMetric = Literal["macro_f1", "accuracy", "auroc", "nll", "ece", "brier", "aurc"]
Name = Annotated[str, AfterValidator(_folder_name)]


class Looks(Strict):
    looks: Annotated[list[int], Field(max_length=MOST_LOOKS), AfterValidator(_rising)]
    spending: Spending = "pocock"


if TYPE_CHECKING:
    Seeds = list[int]
    Design = list[int] | Looks
    Choices = list[Any] | Range
else:
    Seeds = _seeds(1)
    Design = _mapping_or(_seeds(2), Looks)
    Choices = _mapping_or(Annotated[list[Any], Field(min_length=1)], Range)


class TuneEntry(Strict):
    budget: int | None = Field(default=None, ge=1, le=MOST_FITS)
    metric: ValMetric = "macro_f1"
    over: dict[str, Choices] = Field(default_factory=dict)


class FilesEntry(Strict):
    """The settings of `model: predictions`."""

    files: Annotated[str, AfterValidator(_placeholders)]


class EnsembleEntry(Strict):
    """The settings of `model: ensemble`. Defaults are those of the UbiQVision paper, section 4.7."""

    members: list[str] = Field(min_length=2)
    metric: Literal[ValMetric, "correct"] = "macro_f1"
    rows: int | None = Field(default=None, ge=1)
    """Of val. By default all."""
    temperature: Positive = 5.0
    draw: bool = False


class ManifestEntry(Strict):
    manifest: str
    root: str | None = None


OutsiderEntry = Annotated[
    ManifestEntry, BeforeValidator(lambda entry: {"manifest": entry} if isinstance(entry, str) else entry)
]


class DatasetEntry(ManifestEntry):
    probes: dict[Name, OutsiderEntry] = Field(default_factory=dict)
    external: dict[Name, OutsiderEntry] = Field(default_factory=dict)
    candidates: list[str] | None = None
    positive: Annotated[str, BeforeValidator(class_name)] | None = None


class CandidateEntry(Strict):
    """Any other key is a setting of the model."""

    model_config = ConfigDict(extra="allow")
    model: str
    context: bool = False
    seeds: Seeds | None = None
    training: Training = Training()
    columns: Columns = Columns()
    tune: dict[str, Choices] = Field(default_factory=dict)


class ProtocolEntry(Strict):
    name: Name | None = None
    seeds: Design
    datasets: dict[Name, DatasetEntry] = Field(min_length=1)
    training: Training = Training()
    columns: Columns = Columns()
    candidates: dict[Name, CandidateEntry] = Field(min_length=1)
    reference: str
    endpoints: dict[str, Endpoint] | None = Field(default=None, min_length=1)
    confidence: Annotated[float, Field(ge=0.5, lt=1), WrapValidator(_confidence)] = 0.90
    interval: IntervalKind | None = None
    calibration: Calibration | None = None
    correction: Correction = "none"
    tune: TuneEntry | None = None
    analyses: Annotated[dict[str, dict[str, Any] | None], BeforeValidator(_named)] = Field(
        default_factory=dict
    )

    @property
    def all_seeds(self) -> list[int]:
        return list(range(self.seeds.looks[-1])) if isinstance(self.seeds, Looks) else self.seeds
