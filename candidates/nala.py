"""NALA spatial-reliability weighting: the audit paper, Eqs. 5 and 6."""

from torch import Tensor, nn
from torch.nn import functional as F

from candidates.layers import ResidualScale

# The paper gives no shapes. These are the ones that reproduce its parameter and MAC counts.
HIDDEN = 32


class Nala(nn.Module):
    def __init__(self, channels: int, initial_scale: float) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, HIDDEN, 1, bias=False)
        self.key = nn.Conv2d(channels, HIDDEN, 1, bias=False)
        self.attention = nn.Conv2d(HIDDEN, 1, 1)
        self.suppression = nn.Sequential(
            nn.Conv2d(channels, HIDDEN, 3, padding=1, bias=False),
            nn.BatchNorm2d(HIDDEN),
            nn.ReLU(),
            nn.Conv2d(HIDDEN, 1, 1),
        )
        self.scale = ResidualScale(initial_scale)

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, H, W) to the same shape."""
        query, key = self.query(features), self.key(features)
        attention = self.attention(F.relu(query) * F.relu(key) + F.elu(query) * F.elu(key)).sigmoid()
        reliability = attention * (1 - self.suppression(features).sigmoid())
        return features + features * self.scale(reliability)
