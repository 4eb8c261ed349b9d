from pathlib import Path

import numpy as np
import pandas as pd

import audit
from audit.protocol.reading import read_protocol

PROTOCOL = """\
seeds: 2
datasets:
  d: {manifest: d.csv, probes: {far: far.csv}}
training: {image_size: 32, epochs: 5, batch_size: 8, head_lr: 3e-3, checkpoint: last}
candidates:
  Multiview: {model: multiview, channels: [8], width: 16}
  MCDO: {model: mc_dropout, channels: [8], width: 16, loss: mine.py:plain}
  Base: {model: single_view, channels: [8], width: 16}
reference: Multiview
endpoints: {accuracy: {margin: 0.05}}
analyses: [deferral, noise, convergence]
"""
LOSS = """\
from torch.nn import functional as F

def plain(logits, labels):
    return F.cross_entropy(logits, labels, reduction="none")
"""


def test_the_shipped_protocols_have_the_same_six_models():
    paper, small = (
        read_protocol(Path(__file__).parents[2] / "protocols" / f"{name}.yaml")
        for name in ("multiview", "multiview_digits")
    )
    models = [[each.model for each in file.entry.candidates.values()] for file in (paper, small)]
    assert models[0] == models[1] and len(models[0]) == 6


def test_an_audit_stores_each_models_uncertainty_and_sweeps_the_noise(fresh):
    fresh.protocol.write_text(PROTOCOL)
    (fresh.path / "mine.py").write_text(LOSS)
    assert not fresh.run(jobs=1).failures

    metrics = pd.read_csv(fresh.out / "metrics.csv").groupby(["metric", "candidate"])["value"].mean()
    assert metrics["accuracy"].min() > 0.9
    assert list(metrics["ood_uncertainty_auroc:far"].index) == ["MCDO", "Multiview"]
    noise = pd.read_csv(fresh.out / "analyses" / "noise.csv").set_index(["measure", "sigma", "candidate"])
    noise = noise["value"].sort_index()
    assert np.isfinite(noise).all() and noise["not_finite"].max() == 0
    np.testing.assert_allclose(noise["accuracy", 0], metrics["accuracy"])
    assert list(noise["uncertainty", 1e9].index) == ["MCDO", "Multiview"]
    assert noise["clean_accuracy"].nunique() == 1
    drawn = {path.stem for path in (fresh.out / "figures").iterdir()}
    assert {"noise-d", "convergence-d", "deferral-d-MCDO", "deferral-d-Multiview"} <= drawn

    stored = pd.read_parquet(fresh.out / "trials/d/MCDO/1/predictions.parquet").query("split == 'test'")
    row = stored.iloc[3]
    again = audit.load(fresh.out, "MCDO", seed=1).predict(fresh.path / "data" / row["id"])
    np.testing.assert_allclose(again["uncertainty"], row["uncertainty"], atol=1e-5)
    fused = audit.predict(fresh.out, fresh.path / "data", fresh.path / "far", candidate="Multiview")
    assert fused["defer"].equals(fused["uncertainty"] > 0.5)
