"""The one table through which the harness reaches `candidates/`. An entry loads only when it is used."""

import re
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

TRAINING_REVISION = 1
"""As a model's revision, for the recipe that `audit/training` carries out."""
PREDICTIONS, ENSEMBLE = "predictions", "ensemble"
"""The models that are not trained here."""
OWN = r"^.+\.[Pp][Yy]:\w+$"
"""A user's model or loss, `file.py:function`. Editors get it too, and their patterns take no flags."""


class Entry(NamedTuple):
    settings: str
    build: str
    revision: int
    """Raised when a change alters what the model computes, so that old and new trials never mix."""
    kind: Literal["network", "estimator"] = "network"


_TABULAR = "candidates.tabular_settings"
MODELS = {
    "simple": Entry("candidates.settings:SimpleSettings", "candidates.simple:build", 1),
    "expert_only": Entry("candidates.settings:ExpertSettings", "candidates.experts:build", 1),
    "full": Entry("candidates.settings:FullSettings", "candidates.full:build", 1),
    "timm": Entry("candidates.settings:TimmSettings", "candidates.baselines:build", 1),
    "small_cnn": Entry("candidates.settings:SmallCnnSettings", "candidates.small_cnn:build", 1),
    "multiview": Entry("candidates.settings:MultiviewSettings", "candidates.multiview:build", 1),
    "concatenation": Entry(
        "candidates.settings:ConcatenationSettings", "candidates.multiview:build_concatenation", 1
    ),
    "single_view": Entry("candidates.settings:BranchSettings", "candidates.single_view:build", 1),
    "mc_dropout": Entry("candidates.settings:DropoutSettings", "candidates.single_view:build_mc_dropout", 1),
    "uncertain_attention": Entry(
        "candidates.settings:AttentionSettings", "candidates.single_view:build_attention", 1
    ),
    "tree_ensemble": Entry(
        f"{_TABULAR}:TreeEnsembleSettings", "candidates.trees:build_ensemble", 1, "estimator"
    ),
    "lightgbm": Entry(f"{_TABULAR}:LightgbmSettings", "candidates.trees:build", 1, "estimator"),
    "random_forest": Entry(f"{_TABULAR}:ForestSettings", "candidates.trees:build", 1, "estimator"),
    "gradient_boosting": Entry(f"{_TABULAR}:BoostingSettings", "candidates.trees:build", 1, "estimator"),
    "logistic": Entry(f"{_TABULAR}:LogisticSettings", "candidates.trees:build", 1, "estimator"),
}


def is_own(reference: str) -> bool:
    return re.fullmatch(OWN, reference) is not None


def settings_class(model: str) -> type[BaseModel]:
    return resolve_name(MODELS[model].settings)


def complete_settings(model: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Through today's schema, so that a setting newer than a lock counts as having its default."""
    return settings_class(model)(**settings).model_dump() if model in MODELS else dict(settings)


def stated_settings(model: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are not the model's defaults."""
    if model not in MODELS:
        return dict(settings)
    return settings_class(model)(**settings).model_dump(exclude_defaults=True)


def builder(model: str) -> Any:
    """The function `(settings, setup) -> Model`, which loads torch, or `(settings) -> estimator`."""
    return resolve_name(MODELS[model].build)


def weights_fetcher() -> Any:
    """The function `(settings) -> Path` that gets a backbone's pretrained weights. Loads torch."""
    return resolve_name("candidates.backbones:fetch_weights")


def built_in_loss(settings: Mapping[str, Any]) -> Any:
    """The `Objective` that `loss` and its settings name. Loads torch."""
    return resolve_name("candidates.losses:objective")(loss_settings()(**settings))


def loss_settings() -> type[BaseModel]:
    return resolve_name("candidates.settings:LossSettings")
