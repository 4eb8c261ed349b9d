"""A stored network, whose result for an image never depends on the other images."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from audit.inference.trained import Member, Trained
from audit.protocol.models import MODELS
from audit.training.building import restore_model
from audit.training.lanes import find_devices
from audit.training.streams import stream_seed

BATCH = 8
MOST_PARAMETERS = 6_000_000
"""A larger network gains little from a batch, and a lone image would pay for a whole one."""


class Network:
    def __init__(
        self, trained: Trained, member: Member, checkpoint: Mapping[str, bytes], device: str
    ) -> None:
        self.device, self._seed = (
            torch.device(find_devices(device)[0]),
            stream_seed(member.key.seed, "prediction"),
        )
        self._candidate = member.candidate
        with torch.random.fork_rng([]):
            self.learner = restore_model(
                member.candidate, len(trained.dataset.classes), member.files, checkpoint, self.device
            )
        if stand_alone := getattr(self.learner.network, "stand_alone", None):
            stand_alone()

    def predict(self, pixels: NDArray[np.uint8]) -> dict[str, NDArray[np.floating]]:
        return self._in_batches(pixels, self._batch)

    @cached_property
    def _batch(self) -> int:
        """Batches are about three times as fast. Ours may have them if a place in one changes no bit."""
        parameters = sum(each.numel() for each in self.learner.network.parameters())
        if self._candidate.model not in MODELS or parameters > MOST_PARAMETERS:
            return 1
        size = self._candidate.training.image_size
        pixels = np.random.default_rng(0).integers(0, 256, (BATCH, size, size, 3), np.uint8)
        plain, moved = (self._in_batches(np.roll(pixels, step, 0), BATCH) for step in (0, 1))
        return BATCH if all(np.array_equal(np.roll(plain[name], 1, 0), moved[name]) for name in plain) else 1

    def _in_batches(self, pixels: NDArray[np.uint8], batch: int) -> dict[str, NDArray[np.floating]]:
        """All of one size, since kernels round by the shape, and all with the same random draws."""
        parts, padded = [], np.concatenate([pixels, pixels[:1].repeat(-len(pixels) % batch, 0)])
        gpus = [self.device] if self.device.type == "cuda" else []
        with (
            torch.random.fork_rng(gpus),
            torch.backends.cudnn.flags(True, deterministic=True, allow_tf32=False),
        ):
            for images in torch.from_numpy(padded).split(batch):
                torch.manual_seed(self._seed)
                parts.append(self.learner.predict(images.to(self.device)))
        names = parts[0].keys() & {"logits", "uncertainty"}
        return {
            name: torch.cat([part[name] for part in parts])[: len(pixels)].cpu().numpy() for name in names
        }
