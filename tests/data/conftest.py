import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def draw():
    """A function that writes a small image at each name under a root. No two paths get the same pixels."""

    def draw(root, names):
        for name in names:
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            generator = np.random.default_rng(zlib.crc32(f"{root.name}/{name}".encode()))
            Image.fromarray(generator.integers(0, 256, (9, 12, 3), dtype=np.uint8)).save(path)
        return root

    return draw


@pytest.fixture
def scans(tmp_path, draw):
    """Two class folders, each with ten patients of two images."""
    names = [f"{('benign', 'cyst')[p % 2]}/C{p}_{view}.png" for p in range(20) for view in range(2)]
    return draw(tmp_path / "scans", names)


@pytest.fixture
def listing(draw):
    """A function that writes a table of (path, label, case) rows, and their images."""

    def listing(path, rows):
        draw(path.parent, [row[0] for row in rows])
        lines = ["path,label,case", *(",".join(row) for row in rows)]
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return listing
