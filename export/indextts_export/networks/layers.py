"""Defines the small layers that several networks share."""

from torch import Tensor, nn


class TimeConv(nn.Conv1d):
    """Convolves along the time axis of [batch, time, channels]."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.transpose(1, 2)).transpose(1, 2)


class FeedForward(nn.Module):
    """Applies a layer norm and a two-layer MLP. The caller adds the residual."""

    def __init__(self, width: int, inner: int, activation: nn.Module, eps: float = 1e-5) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, eps=eps)
        self.up = nn.Linear(width, inner)
        self.activation = activation
        self.down = nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.activation(self.up(self.norm(x))))
