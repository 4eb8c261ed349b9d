"""Simple and Slim: the audit paper, section 3.3."""

from torch import Tensor, nn

from audit.training.contract import Model, Setup
from candidates.backbones import MobileNet
from candidates.layers import Bottlenecks, ResidualScale, assemble
from candidates.settings import SimpleSettings


class Simple(nn.Module):
    def __init__(self, settings: SimpleSettings, setup: Setup) -> None:
        super().__init__()
        self.backbone = MobileNet(setup)
        self.block = Bottlenecks(MobileNet.channels, settings)
        self.scale = ResidualScale(settings.residual_scale * setup.init_gamma)
        self.classifier = nn.Linear(MobileNet.channels, setup.num_classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(images)
        return self.classifier(features.mean((2, 3)) + self.scale(self.block(features).squeeze(1)))  # Eq. 2


def build(settings: SimpleSettings, setup: Setup) -> Model:
    return assemble(Simple(settings, setup), settings, setup)
