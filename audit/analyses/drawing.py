"""What all figures share. Matplotlib loads only when one is drawn."""

import io
import math
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from audit.atomic import write_file
from audit.protocol.resolved import Protocol

# Okabe and Ito's, then some of Paul Tol's. Colour-blind readers can tell apart each six in a row, not all.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#CC6677", "#117733", "#DDCC77", "#882255", "#44AA99"),
    *("#004488", "#997700", "#6699CC", "#994455", "#EECC66", "#EE99AA"),
    *("#AA4499", "#999933", "#88CCEE", "#CC3311", "#777777", "#225555"),
)
TOGETHER = 6
MARKERS = "osD^vP"
STYLE: Any = {
    "text.parse_math": False,  # a column may be called `cost in $`
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.dpi": 130,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
_METADATA = {"png": {"Software": None}, "pdf": {"Creator": None, "Producer": None, "CreationDate": None}}
FORMATS = tuple(_METADATA)
_MOST_PIXELS = 8000
_MOST_BYTES = 180
"""A file's name may have 255."""

Colours = Mapping[str, str]
"""By candidate."""


def panels(
    count: int, title: str, across: int = 3, size: tuple[float, float] = (3.4, 2.7), **options: Any
) -> tuple[Any, list[Any]]:
    """A figure, and its axes row by row."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure((max(size[0] * across, 5), size[1] * down + 0.4), layout="constrained")
    FigureCanvasAgg(figure)  # which keeps the sizes of texts that it has measured
    axes = list(figure.subplots(down, across, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    if title:
        figure.suptitle(title, wrap=True)
    return figure, axes[:count]


def save(
    folder: Path, name: str, figures: Iterable[tuple[str, Any]], formats: Sequence[str] = ("png",)
) -> dict[str, float]:
    """As `<name>-<subject>.png`, or `<name>.png`. `figures` must draw them only as it is asked for them.

    Returns each one's width in inches, by its file's stem.
    """
    import matplotlib

    widths = {}
    # A glyph that the font lacks is drawn as a box, and needs no warning besides.
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        for subject, figure in figures:
            for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
                if axis.get_scale() == "log" and axis.isDefault_majfmt:  # whose labels would be math
                    axis.set_major_formatter("{x:g}")
                    axis.set_minor_formatter("")
            # Laying out takes longer than drawing, and would be repeated for each format.
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine(None)
            stem, size = file_stem(name, subject), figure.get_size_inches()
            widths[stem], dpi = size[0], min(figure.dpi, _MOST_PIXELS / size.max())
            for kind in formats:
                figure.savefig(content := io.BytesIO(), format=kind, dpi=dpi, metadata=_METADATA[kind])
                write_file(folder / f"{stem}.{kind}", content.getvalue())
    return widths


def file_stem(kind: str, subject: str = "") -> str:
    """An @ stands for the colon before an external set or a probe, since no name holds one."""
    safe = subject.replace(":", "@").encode()
    if len(safe) > _MOST_BYTES:
        safe = safe[:_MOST_BYTES] + f"~{zlib.crc32(safe):08x}".encode()
    return f"{kind}{subject and '-'}{safe.decode(errors='ignore')}"


def colour(index: int) -> str:
    """For anything but a candidate, starting beyond the colours that the first candidates take."""
    return COLOURS[(index + TOGETHER) % len(COLOURS)]


def candidate_colours(protocol: Protocol) -> Colours:
    others = (name for name in protocol.candidates if name != protocol.reference)
    return {protocol.reference: "#000000"} | dict(zip(others, cycle(COLOURS)))


def short(names: Iterable[Any], letters: int = 28) -> list[str]:
    """Without the middle, since names that are alike differ at either end."""
    start, end = letters // 2, (letters - 1) // 2
    return [name if len(name) <= letters else f"{name[:start]}…{name[-end:]}" for name in map(str, names)]


def with_interval(rows: pd.DataFrame) -> "pd.Series[str]":
    """From the columns value, lower and upper."""
    cells = [
        "undefined"
        if math.isnan(value)
        else f"{value:.3f}" + f" [{lower:.3f}, {upper:.3f}]" * (not math.isnan(lower))
        for value, lower, upper in rows[["value", "lower", "upper"]].to_numpy(float)
    ]
    return pd.Series(cells, rows.index, str)


def spread_out(rows: pd.DataFrame, index: list[str], columns: str, cells: "pd.Series[str]") -> pd.DataFrame:
    """A wide table of text, in the order of the long one."""
    wide = rows.assign(cell=cells).pivot_table("cell", index, columns, "first", "", sort=False)
    return wide.rename_axis(columns=None).reset_index()
