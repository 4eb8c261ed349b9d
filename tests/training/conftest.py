import numpy as np
import pytest
import torch

from audit.protocol.models import settings_class
from audit.protocol.resolved import Candidate, Training
from audit.training.batches import Labelled
from audit.training.building import build_model


@pytest.fixture
def make_model():
    """A built-in model, from a random start unless `file` holds its weights."""

    def make(model, training=None, seed=0, classes=3, file=None, **settings):
        settings = settings_class(model)(weights="random", **settings).model_dump()
        training = training or Training(image_size=32)
        candidate = Candidate(
            model=model, source="", settings=settings, training=training, seeds=[], context=False
        )
        return build_model(candidate, classes, seed, file)

    return make


@pytest.fixture
def make_images():
    """Noisy images whose class is their brightest colour."""

    def make(count, size=32, device="cpu", seed=0):
        labels = np.arange(count) % 3
        pixels = np.random.default_rng(seed).integers(0, 160, (count, size, size, 3), dtype=np.uint8)
        pixels[np.arange(count), :, :, labels] += 90
        return Labelled(torch.from_numpy(pixels).to(device), labels)

    return make
