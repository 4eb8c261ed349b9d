"""Checks each candidate's settings and its tuning against its model."""

import re
from typing import Any

from pydantic import BaseModel

from audit.errors import suggestion
from audit.protocol.document import Document, Place
from audit.protocol.models import ENSEMBLE, MODELS, PREDICTIONS, is_own, loss_settings, settings_class
from audit.protocol.own import split_settings
from audit.protocol.resolved import Range, Training
from audit.protocol.schema import MOST_FITS, CandidateEntry, EnsembleEntry, FilesEntry, ProtocolEntry
from audit.protocol.searching import grid_size, nested

NAMED_WEIGHTS = ("pretrained", "random")
UNTRAINED: dict[str, type[BaseModel]] = {PREDICTIONS: FilesEntry, ENSEMBLE: EnsembleEntry}
_COMMON = tuple(CandidateEntry.model_fields)


def model_settings(document: Document) -> dict[str, dict[str, Any]]:
    """Each candidate's, with a built-in model's defaults."""
    candidates, settings = document.values.get("candidates"), {}
    for name, values in candidates.items() if isinstance(candidates, dict) else ():
        model = values.get("model") if isinstance(values, dict) else None
        if isinstance(model, str):  # else the schema has complained
            own = {key: value for key, value in values.items() if key not in _COMMON}
            settings[name] = _settings(document, ("candidates", name), model, own)
    return settings


def _settings(document: Document, place: Place, model: str, stated: dict[str, Any]) -> dict[str, Any]:
    if is_own(model):
        return _own_settings(document, place, stated)
    if model not in UNTRAINED and model not in MODELS:
        hint = suggestion(model, [*MODELS, *UNTRAINED])
        if re.search(r"\.py\b|:", model):
            hint = "Your own model is written file.py:function."
        document.complain((*place, "model"), f"unknown model '{model}'. {hint}")
        return {}
    schema = UNTRAINED.get(model) or settings_class(model)
    valid = document.validate(schema, stated, place, f" for model '{model}'", _COMMON)
    settings = valid.model_dump() if valid else {}
    weights = settings.get("weights", "random")
    if weights not in NAMED_WEIGHTS and not weights.endswith(".safetensors"):
        document.complain(
            (*place, "weights"),
            f"weights must be 'pretrained', 'random' or a .safetensors file, not '{weights}'. "
            "A pickle can run code: convert it with safetensors.torch.save_file.",
        )
    return settings


def _own_settings(document: Document, place: Place, stated: dict[str, Any]) -> dict[str, Any]:
    of_loss, others = split_settings(stated)
    valid = document.validate(loss_settings(), of_loss, place)
    # Cross-entropy is left unsaid, since an estimator has no loss.
    if valid is None or of_loss.get("loss", "ce") == "ce":
        return others
    return others | split_settings(valid.model_dump())[0]


def check_members(document: Document, entry: ProtocolEntry, settings: dict[str, dict[str, Any]]) -> None:
    for name, ensemble in entry.candidates.items():
        members = settings[name].get("members", []) if ensemble.model == ENSEMBLE else []
        listings = [each.candidates for each in entry.datasets.values() if name in (each.candidates or [])]
        for member in members:
            if member not in entry.candidates:
                problem = f"is no candidate. {suggestion(member, entry.candidates)}"
            elif entry.candidates[member].model == ENSEMBLE or members.count(member) > 1:
                problem = "is an ensemble itself, or is listed twice."
            elif set(ensemble.seeds or entry.all_seeds) - set(
                entry.candidates[member].seeds or entry.all_seeds
            ):
                problem = "lacks some of the ensemble's seeds."
            elif any(member not in (listed or []) for listed in listings):
                problem = "is not among the candidates of every dataset that has the ensemble."
            else:
                continue
            document.complain(("candidates", name, "members"), f"the member '{member}' {problem}")


def check_tuning(document: Document, entry: ProtocolEntry) -> None:
    common = entry.tune.over if entry.tune else {}
    for name, values in common.items():
        place = ("tune", "over", name)
        if name not in Training.model_fields:
            hint = f"{suggestion(name, Training.model_fields)} A model's settings go under its own `tune`."
            document.complain(place, f"'{name}' is no training setting. {hint}")
            continue
        for value in _extremes(values):
            document.validate(Training, {name: value}, place[:-1])
    sizes = [grid_size(common | each.tune) for each in entry.candidates.values() if common or each.tune]
    if entry.tune and not sizes:
        document.complain(("tune",), "nothing to tune. List settings under `over`, or a candidate's `tune`.")
    if not (entry.tune and entry.tune.budget) and any(size is None or size > MOST_FITS for size in sizes):
        message = "ranges and large grids need a number of fits for each candidate: `tune: {budget: 20}`."
        document.complain(("tune",), message)
    for name, candidate in entry.candidates.items():
        _check_own_search(document, ("candidates", name), candidate, common | candidate.tune)


def _check_own_search(document: Document, place: Place, entry: CandidateEntry, over: dict[str, Any]) -> None:
    stated = entry.model_extra or {}
    if entry.model in UNTRAINED and (entry.tune or entry.training.model_fields_set):
        document.complain(
            place, f"model '{entry.model}' trains nothing, so it takes no `training` or `tune`."
        )
    for name in over.keys() & {*stated, *entry.training.model_fields_set}:
        document.complain(
            place, f"'{name}' is both stated for this candidate and tuned. Keep one of the two."
        )
    for name, values in entry.tune.items():
        if name in ("loss", "weights"):
            document.complain((*place, "tune", name), f"make each choice of '{name}' a candidate of its own.")
        for value in _extremes(values):
            if name in Training.model_fields:
                document.validate(Training, {name: value}, (*place, "tune"))
            elif entry.model in MODELS:
                _settings(document, (*place, "tune"), entry.model, nested(stated, {name: value}))


def _extremes(values: list[Any] | Range) -> list[Any]:
    return values if isinstance(values, list) else [values.low, values.high]
