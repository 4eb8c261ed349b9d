"""What the decoders of all formats share: their error, their size limit and the scale of deep pixels."""

import numpy as np

MAX_BYTES = 2**30
MAX_PIXELS = 80_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"


class UnreadableImage(Exception):
    """The message says why, without the file's name."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage(f"{width} x {height} is {TOO_LARGE}")


def finite_range(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise UnreadableImage("holds pixels that are not finite numbers")
    return low, high


def eight_bit(deep: np.ndarray) -> np.ndarray:
    """Integers or floats of any shape as uint8: scaled, never clipped."""
    values = deep.astype(np.float32)
    low, high = finite_range(values)
    # Files don't say how many of their 16 bits the scanner used. The smallest usual depth that fits keeps
    # brightness comparable between images, which stretching each to its own range would not.
    depths = (1, 8, 12, 14, 16) if deep.dtype.kind == "f" else (8, 12, 14, 16)
    if low >= 0 and high < 2**16 - 0.5:
        low, high = 0, next(2**bits - 1 for bits in depths if high <= 2**bits - 1 or bits == 16)
    return np.rint((values - low) * (255 / ((high - low) or 1))).astype(np.uint8)
