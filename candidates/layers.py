"""The layers that the audit paper's candidates share, and how new layers start (section 3.7)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from audit.training.contract import Model, Setup
from candidates.losses import objective
from candidates.settings import NetworkSettings, SimpleSettings


class Bottlenecks(nn.Module):
    """`count` independent bottlenecks of Eq. 1 on one map, run as one wide and one grouped convolution.

    Maps (N, C, H, W) to each one's spatial mean, (N, count, C). All that follows a bottleneck up to
    the global pooling is linear, so pooling here gives the same logits for less work.
    """

    def __init__(self, channels: int, settings: SimpleSettings, count: int = 1) -> None:
        super().__init__()
        self.count = count
        width, groups = count * settings.width, count * settings.norm_groups
        self.widen = nn.Conv2d(channels, width, 1, bias=False)
        self.norm1 = nn.GroupNorm(groups, width)
        self.narrow = nn.Conv2d(width, count * channels, 1, groups=count, bias=False)
        self.norm2 = nn.GroupNorm(groups, count * channels)

    def forward(self, features: Tensor) -> Tensor:
        hidden = F.relu(self.norm1(self.widen(features)))
        return self.norm2(self.narrow(hidden)).mean((2, 3)).unflatten(1, (self.count, -1))


class ResidualScale(nn.Module):
    """Multiplies by s = softplus(a) > 0 (Eq. 2), which starts at `initial`."""

    def __init__(self, initial: float) -> None:
        super().__init__()
        self.raw = nn.Parameter(torch.tensor(initial + math.log(-math.expm1(-initial))))

    def forward(self, residual: Tensor) -> Tensor:
        return F.softplus(self.raw) * residual


@torch.no_grad()
def assemble(network: nn.Module, settings: NetworkSettings, setup: Setup) -> Model:
    """Give the layers outside the backbone their initial weights, and the network its objective.

    Weights are normal, clipped at two standard deviations and multiplied by γ; biases are zero. A
    layer's `init_sd` attribute replaces the common standard deviation.
    """
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and not name.startswith("backbone."):
            draw = torch.randn(layer.weight.shape, generator=setup.generator(name)).clamp(-2, 2)
            layer.weight.copy_(draw * getattr(layer, "init_sd", setup.init_sd) * setup.init_gamma)
            if layer.bias is not None:
                layer.bias.zero_()
    return Model(network, objective(settings))
