import subprocess
import sys

import numpy as np
import pytest

from audit.data import dicom, images

from .dicom_scans import COLOURS, DEEP, FILES, RAMP, compressed, imagecodecs, item, saved, scan, shown, uid

pytestmark = pytest.mark.filterwarnings(r"ignore:::pydicom")


@pytest.mark.parametrize(("value", "patient"), [(" P 7 ", "P 7"), ("a\\b", "a\\b"), ("  ", ""), (None, "")])
def test_the_patient(tmp_path, value, patient):
    content = saved(scan(RAMP[:8], "MONOCHROME1", **({"PatientID": value} if value else {})))
    assert images.preview(content, 8)[1:] == (16, 8, "DICOM MONOCHROME1", 1, patient)
    (tmp_path / "IM0001").write_bytes(content[:-50])
    assert dicom.patient_id(tmp_path / "IM0001") == patient


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_files_without_a_preamble(tmp_path, implicit, little):
    dataset = scan(RAMP, PatientID="P7")
    del dataset.file_meta
    dataset.save_as(path := tmp_path / "1.2.840.113.55", implicit_vr=implicit, little_endian=little)
    assert dicom.is_dicom(path) and dicom.holds_image(path) and dicom.patient_id(path) == "P7"
    assert np.array_equal(images.preview(path.read_bytes(), 8).image, RAMP)


def test_other_files_are_not_dicom():
    for name in ("README.txt", "crayons.icc", "test1.json", "zipMR.gz", "absent", "dicomdirtests"):
        assert not dicom.is_dicom(FILES / name)


@pytest.mark.parametrize(
    "name",
    [
        "dicomdirtests/DICOMDIR",
        "test-SR.dcm",
        "rtstruct.dcm",
        "rtdose.dcm",
        "liver_1frame.dcm",
        "waveform_ecg.dcm",
    ],
)
def test_objects_that_are_not_images(name):
    assert dicom.is_dicom(FILES / name) and not dicom.holds_image(FILES / name)
    with pytest.raises(images.UnreadableImage, match="not an image"):
        shown(name)


def test_sop_classes_are_told_apart_as_the_standard_names_them():
    classes = [value for name, value in vars(uid).items() if name.endswith(("Storage", "ForPresentation"))]
    for sop_class in classes:
        if "Image Storage" in sop_class.name:
            assert dicom._is_image(item(SOPClassUID=sop_class)), sop_class.name
        elif any(word in sop_class.name for word in ("SR ", "State", "Segmentation", "Plan ", "Waveform")):
            assert not dicom._is_image(item(SOPClassUID=sop_class)), sop_class.name


@pytest.mark.parametrize("name", ["MR_small_implicit", "MR_small_RLE", "SC_rgb_jpeg_gdcm", "image_dfl"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_truncated_images_are_still_images_and_are_refused(tmp_path, name):
    whole, path = (FILES / f"{name}.dcm").read_bytes(), tmp_path / "cut.dcm"
    for length in [*range(0, 600, 37), len(whole) // 2, len(whole) - 200]:
        path.write_bytes(whole[:length])
        assert dicom.holds_image(path)
        with pytest.raises(images.UnreadableImage):
            images.pixels(whole[:length], 8)


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (scan(RAMP, Rows=9000, Columns=9000), "80 megapixels"),
        (
            compressed(scan(RAMP), uid.JPEGLSLossless, imagecodecs.jpegls_encode(RAMP.reshape(8, 32))),
            "differ in size",
        ),
        (
            compressed(scan(RAMP), uid.JPEG2000, imagecodecs.jpeg2k_encode(RAMP.reshape(8, 32))),
            "differ in size",
        ),
        (compressed(scan(RAMP), uid.MPEG4HP41, bytes(40)), "MPEG-4.* not supported"),
        (scan(DEEP, bits=12, HighBit=15), "HighBit"),
        (scan(COLOURS, "RGB", PhotometricInterpretation="YBR_PARTIAL_420"), "colours"),
        (scan(np.stack([RAMP] * 4), TotalPixelMatrixRows=32, TotalPixelMatrixColumns=32), "tiled"),
    ],
)
def test_what_cannot_be_shown_rightly_is_refused(dataset, cause):
    with pytest.raises(images.UnreadableImage, match=cause):
        shown(dataset)


def test_without_the_extra_every_file_gets_the_same_advice(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    assert dicom.is_dicom(FILES / "CT_small.dcm") and dicom.holds_image(FILES / "CT_small.dcm")
    for read in (lambda: shown("MR_small.dcm"), lambda: dicom.patient_id(FILES / "CT_small.dcm")):
        with pytest.raises(images.UnreadableImage, match=r'^reading DICOM .*pip install "\.\[dicom\]"$'):
            read()


def test_nothing_from_a_faulty_header_reaches_the_terminal(tmp_path):
    whole = saved(scan(RAMP, PatientID="P7", SpecificCharacterSet="ISO_IR 100", WindowCenter="1234567890"))
    for field in (b"ISO_IR 100", b"1234567890", b"MONOCHROME"):
        (tmp_path / field.decode()).write_bytes(whole.replace(field, b"Doe^Jane  "))
    script = """
import logging, pathlib, sys
from audit.data import images
assert "pydicom" not in sys.modules
logging.basicConfig()
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        print(images.preview(path.read_bytes(), 8).format)
    except images.UnreadableImage as error:
        print(error)
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (result.stderr, len(result.stdout.splitlines())) == ("", 3)
    assert "Doe" not in result.stdout


def test_only_the_start_of_an_oversized_file_is_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(dicom, "MAX_BYTES", 1000)
    (report := tmp_path / "report.dcm").write_bytes((FILES / "test-SR.dcm").read_bytes())
    assert not dicom.holds_image(report)
    dataset = scan(RAMP, PatientID="P7")
    dataset.add_new(0x00091000, "OB", bytes(2**18))
    (late := tmp_path / "late.dcm").write_bytes(saved(dataset))
    assert dicom.holds_image(late) and dicom.patient_id(late) == ""
