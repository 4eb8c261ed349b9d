"""DICOM files: which ones are images, whose they are, and their middle frame.

This module loads without the `dicom` extra. No message quotes a library's error, which may quote the header.
"""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from audit.data.decoding import MAX_BYTES, UnreadableImage, check_size

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = frozenset({".dcm", ".dicom", ".dic", ".ima"})
NEEDS_EXTRA = 'reading DICOM needs the `dicom` extra: pip install ".[dicom]"'

# After the preamble, "DICM" and a first tag. Four letters alone could be the pixels of a raw image.
_MARKED = re.compile(rb".{128}DICM[\x00\x02\x08]\x00", re.DOTALL)
# Old archives have no preamble, and start at an early tag of group 2 or 8 with its type or a short length.
_BARE = re.compile(
    rb"[\x02\x08]\x00[\x00-\x18]\x00(UL|OB|CS|DA|UI|[\x00-\x7f]\x00\x00\x00)|\x00\x08\x00[\x00-\x18](UL|CS|DA|UI)"
)
# Told by SOP class (PS3.4 B.5) and not by the lack of pixels, which a truncated image lacks too.
_NOT_IMAGES = re.compile(
    r"""
    1\.2\.840\.10008\.1\.3\.10                  # DICOMDIR
    | 1\.2\.840\.10008\.5\.1\.4\.(3[489]|4[345])\..+  # treatment instructions, palettes, implant templates
    | 1\.2\.840\.10008\.5\.1\.4\.1\.1\.(
        4\.2 | 9 | 11                           # spectroscopy, waveforms, presentation states
        | 66 | 67 | 68                          # raw data, registrations, segmentations, value maps, surfaces
        | 78 | 79 | 80 | 88 | 90 | 91 | 104     # measurements, reports, annotations, documents
        | 200\.[278]                            # procedure protocols
        | 481\.(?!(1|23|24)$)\d+                # radiotherapy objects, but for RT images
    )(\..+)?
    | 1\.3\.12\.2\.1107\.5\.9\.1                # Siemens' non-image data
    | 1\.3\.46\.670589\.11\.0\.0\.12\.[124]     # Philips' spectra, series data and exam cards
    """,
    re.VERBOSE,
)

# pydicom quotes the values that it finds fault with, names and birth dates among them.
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
logging.getLogger("pydicom").propagate = False


class Frame(NamedTuple):
    pixels: np.ndarray
    """uint8, shape (rows, columns) or (rows, columns, 3)."""
    photometric: str
    frames: int
    patient: str


def starts_as_dicom(content: bytes) -> bool:
    return bool(_MARKED.match(content) or _BARE.match(content))


def is_dicom(path: Path) -> bool:
    """By the first bytes. A file that can't be opened is not."""
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return False
        with path.open("rb") as file:
            return starts_as_dicom(file.read(134))
    except OSError:
        return False


def holds_image(path: Path) -> bool:
    """False for directories, reports, segmentations and the like. A file that can't be read may hold one."""
    try:
        with _reading():
            return _is_image(_header(path))
    except UnreadableImage:
        return True


def patient_id(path: Path) -> str:
    """PatientID, or "" if it is blank or absent. Raises UnreadableImage if the header can't be read."""
    with _reading():
        return _patient(_header(path))


def middle_frame(content: bytes) -> Frame:
    """As a viewer would first show it. No other frame is decoded."""
    with _reading():
        from pydicom import dcmread

        from audit.data.dicom_codecs import stored_values
        from audit.data.dicom_display import displayed

        dataset = dcmread(io.BytesIO(content), force=True)
        if not _is_image(dataset):
            raise UnreadableImage("a DICOM report, segmentation or other object that is not an image")
        rows, columns = dataset.Rows, dataset.Columns
        check_size(columns, rows)
        if (
            dataset.get("TotalPixelMatrixRows", 0) * dataset.get("TotalPixelMatrixColumns", 0)
            > rows * columns
        ):
            raise UnreadableImage("a tiled DICOM slide; save each tile as a file of its own")
        frames = int(dataset.get("NumberOfFrames") or 1)
        pixels = displayed(*stored_values(dataset, frames // 2, frames), dataset, frames // 2)
        return Frame(pixels, dataset.PhotometricInterpretation, frames, _patient(dataset))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (UnreadableImage, MemoryError):
        raise
    except ImportError:
        raise UnreadableImage(NEEDS_EXTRA) from None
    except Exception as error:  # pydicom parses lazily, and raises many types for a damaged file.
        reason = error.strerror if isinstance(error, OSError) else None
        raise UnreadableImage(reason or "damaged or truncated DICOM file") from None


def _header(path: Path) -> "Dataset":
    from pydicom import dcmread

    if not path.is_file():
        raise UnreadableImage("missing")
    with path.open("rb") as file:
        if not starts_as_dicom(file.read(134)):
            raise UnreadableImage("not a DICOM file")
        file.seek(0)
        # pydicom would step through gigabytes of a damaged file, eight bytes at a time.
        start = file if path.stat().st_size <= MAX_BYTES else io.BytesIO(file.read(2**18))
        return dcmread(start, force=True, stop_before_pixels=True, specific_tags=["SOPClassUID", "PatientID"])


def _is_image(dataset: "Dataset") -> bool:
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    return not _NOT_IMAGES.fullmatch(str(sop_class))


def _patient(dataset: "Dataset") -> str:
    value = dataset.get("PatientID") or ""
    # pydicom splits a value at backslashes.
    return (value if isinstance(value, str) else "\\".join(value)).strip()
