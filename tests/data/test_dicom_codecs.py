import io

import numpy as np
import pytest
from PIL import Image

from audit.data import images

from .dicom_scans import (
    DEEP,
    FILES,
    RAMP,
    assert_close,
    compressed,
    imagecodecs,
    pydicom,
    saved,
    scan,
    shown,
    stretched,
    uid,
)

pytestmark = pytest.mark.filterwarnings(r"ignore:::pydicom")


@pytest.mark.parametrize(
    "form", ["", "_implicit", "_bigendian", "_expb", "_padded", "_RLE", "_jpeg_ls_lossless", "_jp2klossless"]
)
def test_one_scan_in_every_lossless_syntax(form):
    mr = pydicom.dcmread(FILES / "MR_small.dcm")
    expected = stretched(pydicom.pixels.apply_voi_lut(mr.pixel_array, mr), -(2**15), 2**15 - 1)
    assert_close(shown(f"MR_small{form}.dcm"), expected)


@pytest.mark.parametrize(
    "name",
    [
        *["SC_rgb_jpeg_dcmtk", "SC_rgb_dcmtk_+eb+cr", "SC_rgb_dcmtk_+eb+cy+n1", "SC_rgb_dcmtk_+eb+cy+s2"],
        *["SC_rgb_jpeg_lossy_gdcm", "SC_rgb_jpeg_gdcm", "SC_rgb_jls_lossy_line", "SC_rgb_jls_lossy_sample"],
        *["SC_rgb_gdcm_KY", "SC_ybr_full_422_uncompressed", "SC_rgb_rle_16bit", "SC_rgb_rle_32bit"],
    ],
)
def test_one_colour_chart_from_other_encoders(name):
    chart = pydicom.dcmread(FILES / "SC_rgb_rle.dcm").pixel_array
    # The middle of each stripe, where chroma subsampling does not blur.
    assert_close(shown(f"{name}.dcm")[5::10], chart[5::10], levels=6)


@pytest.mark.parametrize(
    "name",
    [
        "examples_ybr_color",
        "examples_jpeg2k",
        "examples_rgb_color",
        "ExplVR_BigEnd",
        "image_dfl",
        "SC_jpeg_no_color_transform",
        "SC_rgb_small_odd_jpeg",
        "SC_rgb_jpeg",
    ],
)
def test_8_bit_scans_equal_pydicoms(name):
    dataset = pydicom.dcmread(FILES / f"{name}.dcm")
    middle = dataset.get("NumberOfFrames", 1) // 2
    plugin = "pillow" if dataset.file_meta.TransferSyntaxUID.is_compressed else ""
    expected = pydicom.pixels.pixel_array(dataset, index=middle, decoding_plugin=plugin)
    assert_close(shown(f"{name}.dcm"), expected, levels=1)


def test_jpeg_2000_takes_its_sign_from_the_dicom_header():
    ct = pydicom.dcmread(FILES / "J2K_pixelrep_mismatch.dcm")
    values = pydicom.pixels.pixel_array(ct, decoding_plugin="pillow")
    del ct.WindowCenter
    assert values.min() == -2000
    assert_close(shown(ct), shown(scan(values)))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(("syntax", "predictor"), [(uid.JPEGLosslessSV1, 1), (uid.JPEGLossless, 6)])
@pytest.mark.parametrize("precision", [12, 16])
def test_12_bits_in_lossless_jpeg(syntax, predictor, precision, signed):
    values = DEEP.astype(np.int16) - 2048 if signed else DEEP
    words = values.view(np.uint16) & (2**precision - 1)
    stream = imagecodecs.jpeg8_encode(words, lossless=True, predictor=predictor, bitspersample=precision)
    assert_close(shown(compressed(scan(values, bits=12), syntax, stream)), RAMP)


def test_12_bits_in_lossy_jpeg():
    stream = imagecodecs.jpeg8_encode(DEEP, level=99, bitspersample=12)
    assert_close(shown(compressed(scan(DEEP, bits=12), uid.JPEGExtended12Bit, stream)), RAMP, levels=1)


def test_a_jpeg_that_names_its_colours_overrules_the_header():
    flat = np.full((16, 16, 3), (200, 90, 10), np.uint8)
    for photometric, keep_rgb in (("RGB", False), ("YBR_FULL", True)):
        Image.fromarray(flat).save(buffer := io.BytesIO(), "JPEG", keep_rgb=keep_rgb, subsampling=0)
        assert_close(
            shown(compressed(scan(flat, photometric), uid.JPEGBaseline8Bit, buffer.getvalue())), flat, 2
        )


def test_only_the_middle_frame_is_decoded():
    streams = [b"\xff\xd8 damaged \xff\xd9"] * 5
    streams[2] = imagecodecs.jpeg8_encode(RAMP, lossless=True)
    for dataset in (
        scan(np.stack([RAMP // 9, RAMP // 9, RAMP, RAMP // 9, RAMP // 9])),
        compressed(scan(np.stack([RAMP] * 5)), uid.JPEGLosslessSV1, *streams),
    ):
        preview = images.preview(saved(dataset), 8)
        assert preview.frames == 5
        assert np.array_equal(preview.image, RAMP)


@pytest.mark.parametrize(
    "name",
    ["JPGExtended", "SC_rgb_jpeg_gdcm", "MR_small_jpeg_ls_lossless", "MR_small_jp2klossless", "MR_small_RLE"],
)
def test_a_truncated_stream_in_a_whole_file_is_refused(name):
    dataset = pydicom.dcmread(FILES / f"{name}.dcm")
    stream = pydicom.encaps.get_frame(dataset.PixelData, 0, number_of_frames=1)
    with pytest.raises(images.UnreadableImage, match="truncated"):
        shown(compressed(dataset, dataset.file_meta.TransferSyntaxUID, stream[:-100]))
