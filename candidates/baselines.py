"""Any timm network as in the audit paper's Table 3: a backbone, pooling and one linear layer."""

from typing import Any

import torch
from torch import Tensor, nn

from audit.training.contract import Model, Setup
from candidates.backbones import create
from candidates.layers import assemble
from candidates.settings import TimmSettings


class Baseline(nn.Module):
    def __init__(self, settings: TimmSettings, setup: Setup) -> None:
        super().__init__()
        self.backbone: Any = create(settings.name, setup)
        # Some of timm's heads, as MobileNet's and VGG's, have hidden layers. Those are left out.
        self.hidden_head = self.backbone.head_hidden_size != self.backbone.num_features
        channels = self._drop_unused(torch.zeros(1, 3, setup.image_size, setup.image_size))
        self.classifier = nn.Linear(channels, setup.num_classes)

    def pooled(self, images: Tensor) -> Tensor:
        features = self.backbone.forward_features(images)
        if not self.hidden_head or features.ndim != 4:
            return self.backbone.forward_head(features, pre_logits=True)
        return features.mean((1, 2) if getattr(self.backbone, "output_fmt", "") == "NHWC" else (2, 3))

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.pooled(images))

    def _drop_unused(self, example: Tensor) -> int:
        """Delete the backbone's parts that `pooled` does not use, and return the width of its result."""
        pooled = self.eval().pooled(example)
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(pooled.sum(), parameters, allow_unused=True)
        unused = {parameter for parameter, grad in zip(parameters, gradients, strict=True) if grad is None}
        for name, child in list(self.backbone.named_children()):
            if (own := set(child.parameters())) and own <= unused:
                setattr(self.backbone, name, nn.Identity())
        self.train()
        return pooled.shape[1]


def build(settings: TimmSettings, setup: Setup) -> Model:
    return assemble(Baseline(settings, setup), settings, setup)
