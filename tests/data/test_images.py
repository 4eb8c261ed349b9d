import io

import numpy as np
import pytest
from PIL import Image

from audit.data import images

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def decode(content, size=16):
    return np.frombuffer(images.pixels(content, size), np.uint8).reshape(size, size, 3)


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        *[(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[("L", "JPEG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGB", "BMP"), ("RGBA", "WEBP")],
    ],
)
@pytest.mark.filterwarnings("ignore:Palette images")
def test_pixels_equal_torchvision(mode, format):
    from torchvision.transforms import Resize

    noise = np.random.default_rng(0).integers(0, 256, (70, 21, 4), dtype=np.uint8)
    content = saved(Image.fromarray(noise).convert(mode), format)
    expected = Resize((32, 32))(Image.open(io.BytesIO(content)).convert("RGB"))
    assert np.array_equal(decode(content, 32), expected)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", [8, 12, 14, 16])
def test_deep_images_are_scaled_and_keep_their_brightness(bits, format):
    for ramp in (RAMP, RAMP // 2 + 40):
        deep = np.rint(ramp * ((2**bits - 1) / 255)).astype(np.uint16)
        assert np.array_equal(decode(saved(Image.fromarray(deep), format))[..., 0], ramp)


@pytest.mark.parametrize("values", [(RAMP / 255).astype(np.float32), RAMP.astype(np.int32) * 8 - 1000])
def test_float_and_signed_images_span_the_range(values):
    assert np.array_equal(decode(saved(Image.fromarray(values), "TIFF"))[..., 1], RAMP)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_exif_orientation_is_applied_once(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = saved(Image.fromarray(np.rot90(RAMP)), format, exif=exif)
    assert np.array_equal(decode(content)[..., 0], RAMP)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_stacks_and_oversized_images_are_refused():
    frame = Image.fromarray(RAMP)
    with pytest.raises(images.UnreadableImage, match="2 frames"):
        images.verify(saved(frame, "TIFF", save_all=True, append_images=[frame]))
    for side in (10_000, 50_000):
        with pytest.raises(images.UnreadableImage, match="80 megapixels"):
            images.verify(f"P5 {side} {side} 255\n".encode())
