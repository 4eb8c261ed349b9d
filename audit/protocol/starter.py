"""The protocol that `audit init` writes."""

import json

from audit.data.manifest import Manifest
from audit.protocol.json_schema import FILE_NAME

MOST_FOR_ENSEMBLE = 20_000_000
"""Rows x inputs x trees a round x folds, with which the time of the ensemble's exact boosting grows."""
MOST_FOR_IMPORTANCE = 300
"""Inputs x trees a round. Each input is shuffled in turn, and the rows are predicted again."""

_START = """\
# yaml-language-server: $schema={schema}
# The first `audit run` locks this file, so settle it before. `audit run --pilot` locks nothing.
seeds: 10
datasets:
  {key}:
    manifest: ../manifests/{name}.csv
"""
_IMAGES = """\
    # probes: {{other: ../manifests/other.csv}} # images that it should doubt: `audit split DIR --probe`
training:
  image_size: {size}
  flip_probability: {flip} # 0 if a mirrored image could have another label
candidates:
  Full-EDL: {{model: full, loss: edl}} # attention, experts, a gate and an evidential loss
  Simple-CE: {{model: simple, loss: ce}} # the same backbone without them
  # Mine: {{model: my_net.py:build}}
"""
_TABLE = """\
# columns: {{without: [NAME]}} # leave out whatever was recorded after the outcome
candidates:
  {ensemble}
  LightGBM: {{model: lightgbm}}
  Logistic: {{model: logistic}}
  # Mine: {{model: my_model.py:build}}
analyses:
  overview:
  association:
  {deferral}
  {importance}
"""
_END = """\
# The reference is the model whose complexity is in question, such as the one that you propose.
# Another gets a PASS if it is not worse than that by more than each margin.
reference: {reference}
endpoints: # choose the losses that would not matter in your field
  macro_f1: {{margin: 0.01}}
  {loss}: {{margin: 0.02}}
"""
_SMALL_IMAGES = {"embedded": 32, "npz": 64}


def starter(name: str, manifest: Manifest, inputs: int) -> str:
    """`inputs` is the width of a table as estimators get it."""
    middle, reference = _for_table(manifest, inputs) if manifest.kind == "table" else _for_images(manifest)
    start = _START.format(schema=FILE_NAME, key=json.dumps(name, ensure_ascii=False), name=name)
    loss = "ts_nll" if (manifest.splits() == "cal").any() else "nll"
    return start + middle + _END.format(reference=reference, loss=loss)


def _for_images(manifest: Manifest) -> tuple[str, str]:
    flip = 0 if manifest.layout == "embedded" else 0.5  # the embedded images are digits
    return _IMAGES.format(size=_SMALL_IMAGES.get(str(manifest.layout), 224), flip=flip), "Full-EDL"


def _for_table(manifest: Manifest, inputs: int) -> tuple[str, str]:
    work = inputs * (len(manifest.classes) if len(manifest.classes) > 2 else 1)
    ensemble = work * len(manifest.rows) * (manifest.folds or 1) <= MOST_FOR_ENSEMBLE
    text = _TABLE.format(
        ensemble=_if_quick("Ensemble: {model: tree_ensemble}", ensemble),
        deferral="deferral:" if ensemble else "# deferral: # for the ensemble",
        importance=_if_quick("importance: {seeds: 3}", work <= MOST_FOR_IMPORTANCE),
    )
    return text, "Ensemble" if ensemble else "LightGBM"


def _if_quick(line: str, quick: bool) -> str:
    return line if quick else f"# {line} # slow on a table of this size"
