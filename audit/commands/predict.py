"""`audit predict`: calibrated probabilities, an uncertainty and a defer flag for new images or rows."""

from pathlib import Path

import pandas as pd

from audit.atomic import write_file
from audit.commands.load import load
from audit.data.writing import csv_text
from audit.errors import InputError
from audit.inference.inputs import Given


def predict(
    folder: str | Path,
    *inputs: Given,
    candidate: str,
    output: str | Path | None = None,
    dataset: str | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """A line for each input, which is also written to `output`."""
    if output and Path(output).is_dir():
        raise InputError(f"{output}: is a folder. Give -o the name of a CSV file.")
    if output and Path(output).is_file():
        require_header(Path(output), ",uncertainty,defer", "prediction")
    table = load(folder, candidate, dataset=dataset, seed=seed, device=device).predict(*inputs)
    if output:
        write_file(Path(output), csv_text(table))
    return table


def require_header(path: Path, ending: str, noun: str) -> None:
    """Only a table that the same command wrote earlier may be replaced."""
    with path.open("rb") as existing:
        if not existing.readline(2**20).rstrip().endswith(ending.encode()):
            raise InputError(f"{path}: exists, and is no earlier {noun}. Choose another -o.")
