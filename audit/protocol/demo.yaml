# The audit paper's six candidates on scikit-learn's digits 0 to 7, with 8 and 9 as the probe.
# The paper's schedules span 15 epochs. Here they are scaled to 5, so that each still acts.
seeds: 5
datasets:
  digits:
    manifest: ../manifests/digits.csv
    probes: {held_out: ../manifests/digits_held_out.csv}
training: # sized for two cores and a few minutes
  image_size: 32
  epochs: 6
  batch_size: 32
  backbone_lr: 5e-4
  router_freeze_epochs: 1
  flip_probability: 0 # a mirrored digit is not the same digit
  mixed_precision: false
candidates:
  Full-EDL: &full
    model: full
    loss: edl
    kl_epochs: 3
    balance: &balance {first_epoch: 3, epochs: 2}
    gate:
      warmup_epochs: 2
      anneal_epochs: 3
      early_floor_epochs: 2
      uncertainty_first_epoch: 3
      uncertainty_epochs: 2
      floor_epochs: 3
  Full-CE: {<<: *full, loss: ce}
  Expert-only-EDL: {model: expert_only, loss: edl, kl_epochs: 3, balance: *balance}
  Simple-EDL: {model: simple, loss: edl, kl_epochs: 3}
  Simple-CE: {model: simple, loss: ce}
  Slim-CE: {model: simple, width: 256, loss: ce}
reference: Full-EDL
endpoints:
  macro_f1: {margin: 0.01}
  ts_nll: {margin: 0.02}
  ood_auroc: {veto: 0.03}
