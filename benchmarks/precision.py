"""How far one mixed-precision batch strays from float32, in a pretrained backbone on real images.

Usage: precision.py FOLDER
"""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from audit.training.batches import Preprocess
from audit.training.kernels import FastKernels

SIZE, BATCH = 224, 16
WAYS = {
    "float16 autocast": (torch.float16, False),
    "bfloat16 autocast": (torch.bfloat16, False),
    "bfloat16 as audit runs it": (torch.bfloat16, True),
}


def features(network, images, precision, ours):
    kernels = FastKernels((), precision) if ours else nullcontext()
    with torch.no_grad(), kernels, torch.autocast("cpu", precision, enabled=precision != torch.float32):
        return network.forward_features(images).float()


def main():
    files = sorted(Path(sys.argv[1]).rglob("*.jpg"))
    chosen = np.random.default_rng(0).choice(files, (8, BATCH), replace=False)
    pixels = [
        [Image.open(file).convert("RGB").resize((SIZE, SIZE), Image.BILINEAR) for file in row]
        for row in chosen
    ]
    batches = [Preprocess(SIZE)(batch) for batch in torch.from_numpy(np.array(pixels))]
    for name in ("mobilenetv3_small_100.lamb_in1k", "resnet18.tv_in1k"):
        network = timm.create_model(name, pretrained=True).train()
        exact = torch.cat([features(network, batch, torch.float32, False) for batch in batches])
        for way, settings in WAYS.items():
            found = torch.cat([features(network, batch, *settings) for batch in batches])
            print(
                f"{name}, {way}: relative error of the last map {(found - exact).norm() / exact.norm():.1%}"
            )


if __name__ == "__main__":
    main()
