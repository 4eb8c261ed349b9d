"""Times a data-free `audit check` of a manifest of 1,000,000 images, a third of a patient each."""

import hashlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from audit.data.manifest import SPLITS
from audit.splitting.freezing import write_manifest

ROWS = 1_000_000


def main():
    patients = np.arange(ROWS) // 3
    rows = pd.DataFrame(
        {
            "id": [f"class_{patient % 10}/P{patient}_{row}.png" for row, patient in enumerate(patients)],
            "split": np.random.default_rng(0).choice(SPLITS, ROWS, p=[0.65, 0.1, 0.05, 0.2])[patients],
            "label": [f"class_{patient % 10}" for patient in patients],
            "group": patients,
            "cluster": np.arange(ROWS),
            "sha256": [hashlib.sha256(b"%d" % row).hexdigest() for row in range(ROWS)],
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.csv")
        write_manifest(
            path, rows.sort_values("id"), "images", "folder", "absent", {"group_regex": r"(P\d+)"}, []
        )
        for case in ("with its sidecar", "without"):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "audit", "check", path], check=True, capture_output=True)
            print(f"{case}: {time.perf_counter() - start:.1f} s")
            path.with_suffix(".json").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
