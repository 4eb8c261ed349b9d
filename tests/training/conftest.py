import numpy as np
import pytest
import torch

from audit.training.batches import Labelled


@pytest.fixture
def make_images():
    """Noisy images whose class is their brightest colour."""

    def make(count, size=32, device="cpu", seed=0):
        labels = np.arange(count) % 3
        pixels = np.random.default_rng(seed).integers(0, 160, (count, size, size, 3), dtype=np.uint8)
        pixels[np.arange(count), :, :, labels] += 90
        return Labelled(torch.from_numpy(pixels).to(device), labels)

    return make
