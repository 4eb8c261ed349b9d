#!/usr/bin/env bash
# The GPU tests, then the GPU benchmark. It needs no network if the hub's cache holds the weights, or
# if they are named: benchmarks/gpu.sh --weights /path/to/model.safetensors
set -euo pipefail
cd "$(dirname "$0")/.."

python -c 'import torch; print(torch.cuda.get_device_name(), "torch", torch.__version__)'
status=0
python -m pytest -q -m gpu || status=$?
python benchmarks/compare.py gpu --baseline-seeds 1 --baseline-epochs 3 "$@"
exit $status
