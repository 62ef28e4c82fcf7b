"""Defines the diffusion transformer (DiT) that is the body of the flow model."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import LeftPaddedAttention, Rotary

ROTARY_BASE = 10000.0


def last_frames(x: Tensor, frames: int) -> Tensor:
    return x.narrow(1, x.shape[1] - frames, frames)


@dataclass(frozen=True)
class FramePositions:
    """Holds what attention needs to know about each frame's position."""

    cos: Tensor
    sin: Tensor
    visible: Tensor  # It is false for padding.


class AdaptiveRMSNorm(nn.Module):
    """Applies RMSNorm, and then a scale and a shift that it computes from the time embedding."""

    int8_form = None  # The modulation runs once for a whole sequence, so its error would affect every frame.

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.modulation = nn.Linear(width, 2 * width)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.modulation(time)[:, None].chunk(2, dim=2)
        return self.norm(x) * scale + shift


class DiTBlock(nn.Module):
    """Applies self-attention with RoPE and then a SwiGLU feed-forward, each after an adaptive RMSNorm."""

    int8_form = "per_channel"

    def __init__(self, width: int, inner: int, heads: int, takes_skip: bool) -> None:
        super().__init__()
        self.skip = nn.Linear(2 * width, width) if takes_skip else None
        self.attention_norm = AdaptiveRMSNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.rotary = Rotary(heads)
        self.attention = LeftPaddedAttention(heads)
        self.out = nn.Linear(width, width, bias=False)
        self.feed_forward_norm = AdaptiveRMSNorm(width)
        self.gate = nn.Linear(width, inner, bias=False)
        self.up = nn.Linear(width, inner, bias=False)
        self.down = nn.Linear(inner, width, bias=False)

    def forward(
        self,
        x: Tensor,
        skips: list[Tensor],
        time: Tensor,
        positions: FramePositions,
        output_frames: int | None = None,
    ) -> Tensor:
        """Computes only the last `output_frames` frames, if that is given. They still attend to all."""
        if self.skip is not None:
            x = self.skip(torch.cat([x, skips.pop()], dim=2))
        query, key, value = self.qkv(self.attention_norm(x, time)).chunk(3, dim=2)
        query = self.rotary(query, positions.cos, positions.sin)
        key = self.rotary(key, positions.cos, positions.sin)
        if output_frames is not None:
            x = last_frames(x, output_frames)
            query = last_frames(query, output_frames)
        x = x + self.out(self.attention(query, key, value, positions.visible))
        hidden = self.feed_forward_norm(x, time)
        return x + self.down(F.silu(self.gate(hidden)) * self.up(hidden))


class DiT(nn.Module):
    """Stacks DiT blocks with U-ViT's long skip connections.

    Each block of the second half also takes the output of its mirror image in the first half.
    """

    def __init__(self, width: int, inner: int, heads: int, layers: int) -> None:
        super().__init__()
        self.middle = layers // 2
        self.head_size = width // heads
        self.layers = nn.ModuleList(
            DiTBlock(width, inner, heads, takes_skip=index > self.middle) for index in range(layers)
        )
        self.norm = AdaptiveRMSNorm(width)

    def forward(self, x: Tensor, time: Tensor, output_frames: int, padding: Tensor) -> Tensor:
        """Returns the last `output_frames` frames. `padding` counts each sequence's leading padded frames."""
        positions = self._positions(x, padding)
        *early_layers, last_layer = self.layers
        skips: list[Tensor] = []
        for index, layer in enumerate(early_layers):
            x = layer(x, skips, time, positions)
            if index < self.middle:
                skips.append(x)
        x = last_layer(x, skips, time, positions, output_frames)
        return self.norm(x, time)

    def _positions(self, x: Tensor, padding: Tensor) -> FramePositions:
        indices = torch.arange(x.shape[1], device=x.device) - padding[:, None]
        exponents = torch.arange(0, self.head_size, 2, device=x.device) / self.head_size
        angles = indices[:, :, None] * (1 / ROTARY_BASE**exponents)
        return FramePositions(angles.cos(), angles.sin(), visible=indices >= 0)
