# The protocol of "A Controlled Audit of Architectural Complexity in Uncertainty-Aware Multi-Organ
# Ultrasound Classification" (arXiv 2608.28063). Its Table 2 lists the public collections.
# With the ten classes of each dataset in class folders, freeze the manifests first:
#
#   audit split DATA/d2 -o manifests/d2.csv
#   audit split DATA/d1 -o manifests/d1.csv
#   audit split DATA/fetal --probe -o manifests/fetal.csv
#   audit split DATA/lung --probe -o manifests/lung.csv
#
# The paper had no patient or video ids. If you have them, add --group or --group-regex.
name: ultrasound
seeds: 10
datasets:
  d2: # the primary audit
    manifest: ../manifests/d2.csv
    probes: {fetal: ../manifests/fetal.csv}
  d1: # the replication
    manifest: ../manifests/d1.csv
    probes: {lung: ../manifests/lung.csv}
    candidates: [Full-EDL, Simple-EDL, Simple-CE]
training: {image_size: 224, epochs: 30, batch_size: 16, patience: 8}
candidates:
  Full-EDL: {model: full, loss: edl}
  Full-CE: {model: full, loss: ce}
  Expert-only-EDL: {model: expert_only, loss: edl}
  Simple-EDL: {model: simple, loss: edl}
  Simple-CE: {model: simple, loss: ce}
  Slim-CE: {model: simple, width: 256, loss: ce}
  MobileNetV3-FC: {model: timm, name: mobilenetv3_small_100.lamb_in1k, context: true, seeds: 3}
  ResNet18-FC: {model: timm, name: resnet18.tv_in1k, context: true, seeds: 3}
reference: Full-EDL
endpoints:
  macro_f1: {margin: 0.01}
  ts_nll: {margin: 0.02}
  ood_auroc: {veto: 0.03}
confidence: 0.90
interval: seeds
calibration: grid
