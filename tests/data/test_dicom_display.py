import numpy as np
import pytest

from .dicom_scans import DEEP, FILES, RAMP, assert_close, item, lut, pydicom, scan, shown, stretched, uid

pytestmark = pytest.mark.filterwarnings(r"ignore:::pydicom")


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("width", [1, 5, 400])
def test_rescale_and_first_window_equal_pydicoms(function, width):
    ct = pydicom.dcmread(FILES / "CT_small.dcm")
    ct.update({"WindowCenter": [40, -600], "WindowWidth": [width, 1500], "VOILUTFunction": function})
    with np.errstate(over="ignore"):
        expected = pydicom.pixels.apply_voi_lut(pydicom.pixels.apply_modality_lut(ct.pixel_array, ct), ct)
    assert_close(shown(ct), stretched(expected, -(2**15) - 1024, 2**15 - 1025))


def test_modality_and_voi_luts_equal_pydicoms():
    gamma = np.rint(np.linspace(0, 1, 1500) ** 0.5 * 4095).astype("<u2")
    halve = np.arange(3000, dtype="<u2") // 2
    luts = {"ModalityLUTSequence": lut(halve, 100, 16), "VOILUTSequence": lut(gamma, 50, 12)}
    dataset = scan(DEEP, WindowCenter=5, WindowWidth=9, **luts)
    expected = pydicom.pixels.apply_voi_lut(pydicom.pixels.apply_modality_lut(DEEP, dataset), dataset)
    assert_close(shown(dataset), stretched(expected, 0, 4095))


@pytest.mark.parametrize(("dtype", "top", "bits"), [("u1", 255, 8), ("<u2", 255, 8), ("<u2", 4095, 16)])
def test_long_voi_luts_that_start_below_zero(dtype, top, bits):
    table = np.rint(np.linspace(0, top, 4082)).astype(dtype)
    dataset = scan(DEEP, RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=lut(table, -1024, bits))
    assert_close(shown(dataset), RAMP)


def test_without_a_window_8_bits_stay_and_more_are_stretched():
    assert_close(shown(scan(RAMP // 2 + 9)), RAMP // 2 + 9)
    assert_close(shown(scan(DEEP + 300, WindowCenter=0, WindowWidth=0)), RAMP)
    assert_close(shown(scan(DEEP, RescaleSlope=-2, RescaleIntercept=0)), 255 - RAMP)
    assert_close(shown("CT_small.dcm"), stretched(pydicom.dcmread(FILES / "CT_small.dcm").pixel_array))


def test_a_window_narrower_than_one():
    assert_close(shown(scan(RAMP, RescaleSlope=0.002, WindowCenter=0.255, WindowWidth=0.51)), RAMP)


def test_angiograms_are_windowed_as_stored():
    to_intensity = lut(np.arange(256, dtype="<u2") ** 2, 0, 16)
    dataset = scan(RAMP, WindowCenter=128, WindowWidth=256, ModalityLUTSequence=to_intensity)
    dataset.SOPClassUID = uid.XRayAngiographicImageStorage
    assert_close(shown(dataset), RAMP)


@pytest.mark.parametrize(
    ("photometric", "shape", "inverted"),
    [
        ("MONOCHROME1", None, True),
        ("MONOCHROME1", "INVERSE", True),
        ("MONOCHROME2", "INVERSE", True),
        ("MONOCHROME2", "IDENTITY", False),
    ],
)
def test_inversion_happens_once_and_after_the_window(photometric, shape, inverted):
    dataset = scan(DEEP, photometric, 12, WindowCenter=128, WindowWidth=256, PresentationLUTShape=shape)
    windowed = DEEP.clip(0, 255)
    assert_close(shown(dataset), 255 - windowed if inverted else windowed)


def test_signed_12_bit_values_ignore_the_bits_above_them():
    values = DEEP.astype(np.int16) - 2048
    assert_close(shown(scan(values, bits=12, PixelData=(values & 0xFFF | 0x4000).tobytes())), RAMP)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("type", "value"), [("SS", -2000), ("US", 2**16 - 2000)])
def test_padding_is_black_and_takes_up_no_grey_levels(photometric, type, value):
    values = np.pad(DEEP.astype(np.int16), 1, constant_values=(-2000, -1990))
    dataset = scan(values, photometric)
    dataset.add_new("PixelPaddingValue", type, value)
    dataset.add_new("PixelPaddingRangeLimit", type, value + 10)
    assert_close(shown(dataset), np.pad(RAMP if photometric == "MONOCHROME2" else 255 - RAMP, 1))


def test_palettes_equal_pydicoms():
    ultrasound = pydicom.dcmread(FILES / "examples_palette.dcm")
    assert_close(shown(ultrasound), pydicom.pixels.apply_color_lut(ultrasound.pixel_array, ultrasound) >> 8)
    for name in ("hotiron", "winter"):
        palette = pydicom.dcmread(FILES.parent / "palettes" / f"{name}.dcm")
        dataset = scan(RAMP, "PALETTE COLOR")
        dataset.update(palette.group_dataset(0x28))
        assert_close(shown(dataset), pydicom.pixels.apply_color_lut(RAMP, palette))


def test_an_enhanced_file_uses_the_groups_of_its_middle_frame():
    window = item(FrameVOILUTSequence=[item(WindowCenter=128, WindowWidth=256)])
    rescales = [item(RescaleSlope=1, RescaleIntercept=intercept) for intercept in (0, -1000, 0)]
    dataset = scan(
        np.stack([DEEP] * 3),
        SharedFunctionalGroupsSequence=[window],
        PerFrameFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[one]) for one in rescales],
    )
    assert_close(shown(dataset), (DEEP - 1000.0).clip(0, 255))


def test_float_pixels():
    dataset = scan(DEEP, BitsAllocated=32, FloatPixelData=(RAMP / 1000 - 0.1).astype("<f4").tobytes())
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    assert_close(shown(dataset), RAMP)
