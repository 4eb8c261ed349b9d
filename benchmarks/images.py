"""Class folders of speckled JPEGs the size of ultrasound exports, for a benchmark without data."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 10
WIDTH, HEIGHT = 512, 400


def generate(folder: Path, count: int) -> None:
    """A class is a grid's spacing and its brightness, both jittered so that neighbouring classes overlap."""
    y, x = (axis.astype(np.float32) for axis in np.ogrid[:HEIGHT, :WIDTH])
    fan = np.abs(x - WIDTH / 2) < 60 + 0.6 * y

    def write(number: int) -> None:
        random, label = np.random.default_rng(number), number % CLASSES
        spacing = float(3 * 1.5 ** (label % 5 + random.normal(0, 0.3)))
        level = float(70 + 50 * (label // 5 + random.normal(0, 0.3)))
        grid = np.sin(x / spacing + float(random.uniform(0, 7))) * np.sin(y / spacing)
        speckle = random.rayleigh(0.8, (HEIGHT // 4, WIDTH // 4)).astype(np.float32)
        speckle = np.asarray(Image.fromarray(speckle).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))
        pixels = (level * (1 + 0.5 * grid) * speckle * fan).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).convert("RGB").save(folder / f"class_{label}" / f"{number}.jpg", quality=85)

    for label in range(CLASSES):
        (folder / f"class_{label}").mkdir(parents=True)
    with ThreadPoolExecutor() as threads:
        list(threads.map(write, range(count)))
