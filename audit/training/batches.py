"""From decoded uint8 images to the network's input, a batch at a time on the device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from audit.protocol.resolved import Training
from audit.training.contract import IMAGENET_MEAN, IMAGENET_SD
from audit.training.streams import Draws, draw_epoch


@dataclass(frozen=True)
class Labelled:
    pixels: Tensor
    """uint8, (n, H, W, 3): on the device if it fits there, else memory-mapped."""
    labels: NDArray[np.int64]


class Batch(NamedTuple):
    pixels: Tensor
    labels: Tensor
    transforms: Tensor
    """(N, 2, 2): from an output pixel's (x, y) to the place where it is read."""


def training_batches(data: Labelled, draws: Draws, batch_size: int, device: torch.device) -> Iterator[Batch]:
    """An epoch's batches. The draws go to the device once, so that no step waits for the host."""
    rows = torch.from_numpy(draws.rows).to(data.pixels.device)
    labels = torch.from_numpy(data.labels[draws.rows]).to(device)
    transforms = torch.from_numpy(_flip_then_turn(draws)).to(device)
    for some_rows, *rest in zip(
        *(part.split(batch_size) for part in (rows, labels, transforms)), strict=True
    ):
        # BatchNorm cannot train on one image once its map has shrunk to a pixel.
        if len(some_rows) > 1:
            yield Batch(data.pixels.index_select(0, some_rows).to(device), *rest)


def example_batches(data: Labelled, training: Training, device: torch.device) -> list[Batch]:
    """A batch of each size that an epoch has."""
    count = training.batch_size + len(data.labels) % training.batch_size
    rows, flips, degrees = draw_epoch(data.labels, training, seed=0, epoch=0)
    draws = Draws(rows[:count], flips[:count], degrees[:count])
    return list(training_batches(data, draws, training.batch_size, device))


def _flip_then_turn(draws: Draws) -> NDArray[np.float32]:
    cos, sin = np.cos(np.radians(draws.degrees)), np.sin(np.radians(draws.degrees))
    mirror = np.where(draws.flips, -1.0, 1.0)
    return np.stack([mirror * cos, -mirror * sin, sin, cos], axis=1).reshape(-1, 2, 2).astype(np.float32)


class Preprocess(nn.Module):
    """uint8 (N, H, W, 3) to normalised (N, 3, H, W), laid out channels last.

    With `transforms` it gives what torchvision's RandomHorizontalFlip and RandomRotation give by
    default: the nearest pixel, and black corners.
    """

    gain: Tensor
    offset: Tensor
    places: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        # Repeated along a row of pixels, because arithmetic over a last axis of 3 is not vectorised.
        mean, sd = torch.tensor(IMAGENET_MEAN).repeat(size), torch.tensor(IMAGENET_SD).repeat(size)
        self.register_buffer("gain", 1 / (255 * sd))
        self.register_buffer("offset", -mean / sd)
        self.register_buffer("places", torch.arange(size) - (size - 1) / 2)

    def forward(self, pixels: Tensor, transforms: Tensor | None = None) -> Tensor:
        if transforms is not None:
            pixels = self._resample(pixels, transforms)
        rows = pixels.flatten(2).float()
        return torch.addcmul(self.offset, rows, self.gain, out=rows).view(pixels.shape).permute(0, 3, 1, 2)

    def _resample(self, pixels: Tensor, transforms: Tensor) -> Tensor:
        """Moves bytes, a quarter of what `grid_sample` would. Places outside land on a black border."""
        side = self.size + 2
        along = transforms[..., None] * self.places
        both = along[:, :, 0, None, :] + (along[:, :, 1, :, None] + side / 2)
        x, y = both.clamp_(0, side - 1).floor_().unbind(1)
        framed = F.pad(pixels, (0, 0, 1, 1, 1, 1)).view(-1, 3)
        starts = torch.arange(0, len(framed), side * side, device=pixels.device)
        sources = x.add_(y, alpha=side).long().add_(starts[:, None, None])
        return framed.index_select(0, sources.flatten()).view(pixels.shape)
