"""The protocol as users write it."""

import re
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from audit.protocol.resolved import Calibration, Endpoint, Strict, Training

MOST_SEEDS = 10_000
DEFAULT_ENDPOINTS = {
    "macro_f1": Endpoint(margin=0.01),
    "ts_nll": Endpoint(margin=0.02),
    "ood_auroc": Endpoint(veto=0.03),
}


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w.+ -]{0,62}[\w+-])?", unicodedata.normalize("NFC", name)):
        raise ValueError(
            "a name becomes a folder, so it has at most 64 letters, digits, spaces or . _ + -, "
            "starts with a letter or digit, and does not end in a space or dot"
        )
    return name


def _seed_list(seeds: Any) -> list[int]:
    if type(seeds) is int and 1 <= seeds <= MOST_SEEDS:
        return list(range(seeds))
    if not (isinstance(seeds, list) and 1 <= len(seeds) <= MOST_SEEDS):
        raise ValueError(f"give a number of seeds up to {MOST_SEEDS:,}, or a list of seeds")
    if not all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds):
        raise ValueError("a seed is a whole number, 0 or more")
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return sorted(seeds)


def _paired(seeds: list[int]) -> list[int]:
    if len(seeds) < 2:
        raise ValueError("an interval needs at least 2 seeds")
    return seeds


def _confidence(level: float) -> float:
    if not 0.5 <= level < 1:
        raise ValueError("give a share from 0.5 to below 1, such as 0.90")
    return level


Name = Annotated[str, AfterValidator(_folder_name)]
Seeds = Annotated[list[int], BeforeValidator(_seed_list)]


class ManifestEntry(Strict):
    manifest: str
    root: str | None = None


ProbeEntry = Annotated[
    ManifestEntry, BeforeValidator(lambda entry: {"manifest": entry} if isinstance(entry, str) else entry)
]


class DatasetEntry(ManifestEntry):
    probes: dict[Name, ProbeEntry] = Field(default_factory=dict)
    candidates: list[str] | None = None


class CandidateEntry(Strict):
    """Any other key is a setting of the model."""

    model_config = ConfigDict(extra="allow")
    model: str
    context: bool = False
    seeds: Seeds | None = None
    training: Training = Training()


class ProtocolEntry(Strict):
    name: Name | None = None
    seeds: Annotated[Seeds, AfterValidator(_paired)]
    datasets: dict[Name, DatasetEntry] = Field(min_length=1)
    training: Training = Training()
    candidates: dict[Name, CandidateEntry] = Field(min_length=1)
    reference: str
    endpoints: dict[str, Endpoint] | None = Field(default=None, min_length=1)
    confidence: Annotated[float, AfterValidator(_confidence)] = 0.90
    interval: Literal["seeds"] = "seeds"
    calibration: Calibration | None = None
