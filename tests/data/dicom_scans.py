"""Small DICOM files for the tests, and how they are shown."""

import io
from pathlib import Path

import numpy as np
import pytest

from audit.data import images

pydicom = pytest.importorskip("pydicom")
imagecodecs = pytest.importorskip("imagecodecs")
uid = pydicom.uid

# By path: pydicom's own look-up downloads what its package lacks.
FILES = Path(pydicom.__file__).parent / "data" / "test_files"
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
DEEP = RAMP.astype(np.uint16) * 16
COLOURS = np.dstack([RAMP, RAMP.T // 2, 255 - RAMP])


def item(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def scan(values, photometric="MONOCHROME2", bits=None, **elements):
    dataset = item(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="1.2.3")
    dataset.set_pixel_data(values, photometric, bits or 8 * values.itemsize)
    dataset.update(elements)
    return dataset


def compressed(dataset, syntax, *frames):
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(frame) for frame in frames], 2, has_bot=False)
    dataset["PixelData"].VR = "OB"
    return dataset


def lut(table, first, bits):
    made = pydicom.Dataset()
    made.add_new("LUTDescriptor", "US", [len(table), first % 2**16, bits])
    made.add_new("LUTData", "OW", table.tobytes())
    return [made]


def saved(dataset):
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def shown(source):
    content = (FILES / source).read_bytes() if isinstance(source, str) else saved(source)
    return np.asarray(images.preview(content, 8).image).astype(int)


def stretched(values, low=None, high=None):
    low, high = float(values.min() if low is None else low), float(values.max() if high is None else high)
    return (values - low) * 255 / (high - low)


def assert_close(found, expected, levels=0.501):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= levels
