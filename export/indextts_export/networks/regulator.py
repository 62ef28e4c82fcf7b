"""Defines the length regulator, which stretches semantic frames to mel frames."""

from torch import Tensor, nn
from torch.nn import functional as F


class RegulatorLayer(nn.Module):
    """Applies a convolution, a norm over the whole sequence, and Mish."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(width, width, 3, padding=1)
        self.norm = nn.GroupNorm(1, width)

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(self.norm(self.conv(x)))


class LengthRegulator(nn.Module):
    """Repeats semantic frames at the mel's rate, and smooths them into the flow model's condition."""

    def __init__(self, features: int, width: int, layers: int) -> None:
        super().__init__()
        self.enter = nn.Linear(features, width)
        self.layers = nn.Sequential(*(RegulatorLayer(width) for _ in range(layers)))
        self.leave = nn.Linear(width, width)

    def forward(self, semantic: Tensor, sources: Tensor) -> Tensor:
        """Takes in `sources`, for each mel frame, the index of the semantic frame that it repeats."""
        x = self.enter(semantic)
        x = x.gather(1, sources.long()[:, :, None].expand(-1, -1, x.shape[2]))
        return self.leave(self.layers(x.transpose(1, 2)).transpose(1, 2))
