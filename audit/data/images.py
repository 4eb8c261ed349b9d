"""From an image file's bytes to 8-bit pixels."""

import io
import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"})
MAX_PIXELS = 80_000_000
DECODER_VERSION = 1
"""Raise it whenever any file would decode to other pixels: it is part of the cache's key."""

# Pillow would otherwise try every plug-in, and some of those start other programs. PPM is for embedded sets.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
_TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"

# Our own limit is lower, and has its own message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(Exception):
    """The message says why, without the file's name."""


def pixels(content: bytes, size: int) -> bytes:
    """The upright image as RGB, resized bilinearly: a uint8 array (size, size, 3) in C order."""
    # Grey is resized before it is widened to RGB: the same pixels for a third of the work.
    return _decode(content).resize((size, size), Image.Resampling.BILINEAR).convert("RGB").tobytes()


def verify(content: bytes) -> None:
    """Raise UnreadableImage if `pixels` would."""
    _decode(content, draft=True)


def _decode(content: bytes, draft: bool = False) -> Image.Image:
    """An image of mode L or RGB. A draft reads a whole JPEG but computes fewer pixels."""
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableImage(f"{image.width} x {image.height} is {_TOO_LARGE}")
        # The further frames of a camera's MPO file are previews.
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise UnreadableImage(f"holds {frames} frames; save each as a file of its own")
        if draft:
            image.draft(None, (1, 1))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _eight_bit(image)
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnreadableImage("not a PNG, JPEG, TIFF, BMP or WebP image") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file.
        raise UnreadableImage(f"damaged or truncated ({error})") from None


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode in ("L", "RGB"):
        return image
    if image.mode == "P":
        image = image.convert("RGBA")  # Straight to RGB, a palette with transparency warns.
    if not image.mode.startswith(("I", "F")):
        return image.convert("RGB")
    values = np.asarray(image, dtype=np.float32)
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise UnreadableImage("holds pixels that are not finite numbers")
    # Files don't say how many of their 16 bits the scanner used. The smallest usual depth that fits keeps
    # brightness comparable between images, which stretching each to its own range would not.
    depths = (1, 8, 12, 14, 16) if image.mode == "F" else (8, 12, 14, 16)
    if low >= 0 and high < 2**16 - 0.5:
        low, high = 0, next(2**bits - 1 for bits in depths if high <= 2**bits - 1 or bits == 16)
    return Image.fromarray(np.rint((values - low) * (255 / ((high - low) or 1))).astype(np.uint8))
