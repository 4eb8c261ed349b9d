"""From a resolved candidate and a seed to a model with its initial weights."""

from pathlib import Path

import torch

from audit.protocol.models import builder, settings_class
from audit.protocol.resolved import Candidate
from audit.training.contract import Model, Setup
from audit.training.streams import stream_seed


def build_model(candidate: Candidate, num_classes: int, seed: int, weights: Path | None) -> Model:
    setup = Setup(
        num_classes=num_classes,
        image_size=candidate.training.image_size,
        init_gamma=candidate.training.init_gamma,
        init_sd=candidate.training.init_sd,
        weights=weights,
        generator=lambda name: torch.Generator().manual_seed(stream_seed(seed, "weights", name)),
    )
    # Libraries draw a backbone's random start from the global generator.
    torch.default_generator.manual_seed(stream_seed(seed, "construction"))
    return builder(candidate.model)(settings_class(candidate.model)(**candidate.settings), setup)
