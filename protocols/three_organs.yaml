# The audit paper's six candidates and recipe on public ultrasound of three organs, at 128 px so that
# a CPU can do it. docs/ultrasound.md names the data and has the results. Freeze the manifests first:
#
#   audit split DATA/labels.csv --group case -o manifests/ultrasound.csv
#   audit split DATA/fetal --probe -o manifests/fetal.csv
name: three_organs
seeds: 10
datasets:
  ultrasound:
    manifest: ../manifests/ultrasound.csv
    probes: {fetal: ../manifests/fetal.csv}
training: {image_size: 128, epochs: 30, batch_size: 16, patience: 8}
candidates:
  Full-EDL: {model: full, loss: edl}
  Full-CE: {model: full, loss: ce}
  Expert-only-EDL: {model: expert_only, loss: edl}
  Simple-EDL: {model: simple, loss: edl}
  Simple-CE: {model: simple, loss: ce}
  Slim-CE: {model: simple, width: 256, loss: ce}
reference: Full-EDL
endpoints:
  macro_f1: {margin: 0.01}
  ts_nll: {margin: 0.02}
  ood_auroc: {veto: 0.03}
confidence: 0.90
interval: seeds
calibration: grid
