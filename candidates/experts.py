"""The evidential top-2 router, and Expert-only: the audit paper, section 3.4."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from audit.training.contract import Model, Output, Ramp, Setup
from candidates.backbones import MobileNet
from candidates.layers import Bottlenecks, ResidualScale, assemble
from candidates.losses import concentration, vacuity
from candidates.settings import ExpertSettings

EXPERTS = 4
CHOSEN = 2


class Routing(NamedTuple):
    weights: Tensor
    """(N, experts): the top two, renormalised, and zero elsewhere."""
    confidence: Tensor
    """(N,): the largest weight before the top two are chosen."""
    uncertainty: Tensor
    """(N,): experts / S."""
    penalty: Tensor
    """Eq. 14 times its scheduled coefficient."""

    def mix(self, outputs: Tensor) -> Tensor:
        """Eq. 3: (N, experts, C) to (N, C). Every expert is computed, which keeps shapes static."""
        return (self.weights[:, :, None] * outputs).sum(1)


class Router(nn.Module):
    def __init__(self, channels: int, settings: ExpertSettings) -> None:
        super().__init__()
        self.evidence = nn.Linear(channels, EXPERTS)
        self.evidence.init_sd = settings.router_init_sd  # type: ignore[assignment]
        balance = settings.balance
        self.balance_weight = Ramp(0, balance.weight, after=balance.first_epoch - 1, over=balance.epochs)

    def forward(self, pooled: Tensor) -> Routing:
        # In half precision experts tie often, and ties always go to the same expert.
        with torch.autocast(pooled.device.type, enabled=False):
            alpha = concentration(self.evidence(pooled.float()))
        soft = alpha / alpha.sum(1, keepdim=True)
        top = soft.topk(CHOSEN, dim=1)
        chosen = torch.zeros_like(soft).scatter(1, top.indices, 1.0)
        balance = EXPERTS * (soft.mean(0).square() + (chosen.mean(0) / CHOSEN).square()).sum()
        return Routing(
            weights=soft * chosen / top.values.sum(1, keepdim=True),
            confidence=top.values[:, 0],
            uncertainty=vacuity(alpha),
            penalty=self.balance_weight.value * balance,
        )


class ExpertOnly(nn.Module):
    def __init__(self, settings: ExpertSettings, setup: Setup) -> None:
        super().__init__()
        self.backbone = MobileNet(setup)
        self.router = Router(MobileNet.channels, settings)
        self.experts = Bottlenecks(MobileNet.channels, settings, EXPERTS)
        self.scale = ResidualScale(settings.residual_scale * setup.init_gamma)
        self.classifier = nn.Linear(MobileNet.channels, setup.num_classes)

    def forward(self, images: Tensor) -> Output:
        features = self.backbone(images)
        pooled = features.mean((2, 3))
        routing = self.router(pooled)
        logits = self.classifier(pooled + self.scale(routing.mix(self.experts(features))))
        return Output(logits, penalty=routing.penalty)


def build(settings: ExpertSettings, setup: Setup) -> Model:
    return assemble(ExpertOnly(settings, setup), settings, setup)
