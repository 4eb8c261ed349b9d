"""`audit explain`: what moved a candidate's probability for each input."""

import io
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from audit.analyses.drawing import save
from audit.analyses.evidence_figures import draw_layers
from audit.atomic import write_file
from audit.commands.load import load
from audit.commands.predict import require_header
from audit.data.groups import group_key
from audit.data.writing import csv_text
from audit.errors import InputError, suggestion
from audit.inference import contributions
from audit.inference.inputs import Given, find_samples
from audit.inference.predictor import Predictor
from audit.stats.belief import Maps

DRAWN_ROWS = 10


def explain(
    folder: str | Path,
    *inputs: Given,
    candidate: str,
    output: str | Path | None = None,
    target: str | None = None,
    dataset: str | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """For the class `target`, or each input's predicted one: feature contributions, or an image's four maps.

    They are also written into the folder `output`.
    """
    if not inputs:
        raise InputError("Give something to explain.")
    if output and Path(output).is_file():
        raise InputError(f"{output}: is a file. Give -o the name of a folder.")
    predictor = load(folder, candidate, dataset=dataset, seed=seed, device=device)
    classes = [group_key(name) for name in predictor.classes]
    if target is not None and group_key(target) not in classes:
        raise InputError(f"--class {target}: no such class. {suggestion(target, predictor.classes)}")
    place = None if target is None else classes.index(group_key(target))
    return (_rows if predictor.schema else _images)(
        predictor, inputs, place, Path(output) if output else None
    )


def _rows(
    predictor: Predictor, inputs: Sequence[Given], target: int | None, output: Path | None
) -> pd.DataFrame:
    assert predictor.schema
    stems = _stems([each if isinstance(each, str | Path) else "rows" for each in inputs])
    if output:
        for stem in stems:
            pictures = (output / f"{stem}-{number}.png" for number in range(DRAWN_ROWS))
            if (path := output / f"{stem}-contributions.csv").is_file():
                require_header(path, ",contribution,base,probability", "explanation")
            elif picture := next(filter(Path.exists, pictures), None):
                raise InputError(f"{picture}: exists, and is no earlier explanation. Choose another -o.")
    tables = [contributions.contributions(predictor, each, target) for each in inputs]
    for stem, table in zip(stems, tables, strict=True):
        if output:
            write_file(output / f"{stem}-contributions.csv", csv_text(table))
            save(output, stem, contributions.draw(table, len(predictor.schema.names), DRAWN_ROWS))
    return pd.concat(tables, ignore_index=True)


def _images(
    predictor: Predictor, inputs: Sequence[Given], target: int | None, output: Path | None
) -> pd.DataFrame:
    from audit.inference.maps import explain_images  # loads torch

    samples, rows = find_samples(inputs), []
    stems, sources = (
        _stems([sample.id for sample in samples]),
        {Path(str(each)).resolve() for each in samples},
    )
    # `x.png` is the name of an explanation, and just as likely that of a scan.
    for path in (output / f"{stem}.png" for stem in stems if output):
        if path.resolve() in sources or not _is_ours(path):
            raise InputError(
                f"{path.with_suffix('')}.* exists, and is no earlier explanation. Choose another -o."
            )
    predicted = predictor.predict(*inputs)["predicted"].map(predictor.classes.index).tolist()
    explained = explain_images(predictor, samples, predicted if target is None else [target] * len(samples))
    for sample, stem, (name, maps, layers) in zip(samples, stems, explained, strict=True):
        if output:
            np.savez_compressed(content := io.BytesIO(), **maps._asdict())
            write_file(output / f"{stem}.npz", content.getvalue())
            save(output, stem, (("", draw_layers(each)) for each in [layers]))
        rows.append({"id": str(sample), "class": name, **maps._asdict()})
    return pd.DataFrame(rows)


def _is_ours(picture: Path) -> bool:
    if not (maps := picture.with_suffix(".npz")).exists():
        return not picture.exists()
    return zipfile.is_zipfile(maps) and {each.stem for each in zipfile.Path(maps).iterdir()} == set(
        Maps._fields
    )


def _stems(paths: Sequence[str | Path]) -> list[str]:
    """A stem that has been taken gets a number."""
    taken, stems = Counter[str](), []
    for stem in (PurePath(path).stem for path in paths):
        name = stem
        while taken[name.casefold()]:
            taken[stem.casefold()] += 1
            name = f"{stem}-{taken[stem.casefold()]}"
        taken[name.casefold()] += 1
        stems.append(name)
    return stems
