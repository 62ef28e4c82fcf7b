"""Defines the diffusion transformer (DiT) that is the body of the flow model."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import LeftPaddedAttention, Rotary

ROTARY_BASE = 10000.0


def last_frames(x: Tensor, frames: int) -> Tensor:
    return x.narrow(1, x.shape[1] - frames, frames)


class Frames:
    """Holds what attention needs to know of a batch's frames. `padding` counts each row's leading ones."""

    def __init__(self, x: Tensor, padding: Tensor, head_size: int, first_position: Tensor | int = 0) -> None:
        indices = torch.arange(x.shape[1], device=x.device) - padding[:, None]
        exponents = torch.arange(0, head_size, 2, device=x.device) / head_size
        angles = (indices + first_position)[:, :, None] * (1 / ROTARY_BASE**exponents)
        self.cos, self.sin = angles.cos(), angles.sin()
        self.visible = indices >= 0  # There is one flag for each key.

    def attended(self, own: Tensor) -> Tensor:
        """Returns all that the frames attend to, given their own keys or values.

        It is called with the keys and then with the values of each layer in turn.
        """
        return own


class RecordedFrames(Frames):
    """Keeps every layer's keys and values."""

    def __init__(self, x: Tensor, head_size: int) -> None:
        super().__init__(x, x.new_zeros(x.shape[0], dtype=torch.int32), head_size)
        self.keys_and_values: list[Tensor] = []

    def attended(self, own: Tensor) -> Tensor:
        self.keys_and_values.append(own)
        return own


class FramesAfterPrompt(Frames):
    """Follows a prompt whose keys and values are given, as [batch, 2 * layers, padding + frames, width]."""

    def __init__(
        self, x: Tensor, padding: Tensor, head_size: int, prompt: Tensor, prompt_padding: Tensor
    ) -> None:
        prompt_frames = prompt.shape[2]
        super().__init__(x, padding, head_size, (prompt_frames - prompt_padding)[:, None])
        self._prompt = (prompt[:, index] for index in range(prompt.shape[1]))
        # Attention wants all padding first, so these frames' padding changes places with the prompt.
        places = torch.arange(prompt_frames + x.shape[1], device=x.device)
        shifted = places - padding[:, None]
        sources = torch.where(shifted < prompt_frames, shifted, places)
        sources = torch.where(shifted < 0, places + prompt_frames, sources)
        row_starts = torch.arange(x.shape[0], device=x.device)[:, None] * places.shape[0]
        self._sources = (sources + row_starts).flatten()
        self.visible = shifted >= prompt_padding[:, None]

    def attended(self, own: Tensor) -> Tensor:
        joined = torch.cat([next(self._prompt).to(own.dtype), own], dim=1)
        return joined.flatten(0, 1).index_select(0, self._sources).view_as(joined)


class AdaptiveRMSNorm(nn.Module):
    """Applies RMSNorm, and then the scale and the shift that the solver's time gives this norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-5)

    def forward(self, x: Tensor, modulation: Iterator[Tensor]) -> Tensor:
        scale, shift = next(modulation)[:, None].chunk(2, dim=2)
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
        modulation: Iterator[Tensor],
        frames: Frames,
        output_frames: int | None = None,
    ) -> Tensor:
        """Computes only the last `output_frames` frames, if that is given. They still attend to all."""
        if self.skip is not None:
            x = self.skip(torch.cat([x, skips.pop()], dim=2))
        query, key, value = self.qkv(self.attention_norm(x, modulation)).chunk(3, dim=2)
        query = self.rotary(query, frames.cos, frames.sin)
        key = frames.attended(self.rotary(key, frames.cos, frames.sin))
        value = frames.attended(value)
        if output_frames is not None:
            x = last_frames(x, output_frames)
            query = last_frames(query, output_frames)
        x = x + self.out(self.attention(query, key, value, frames.visible))
        hidden = self.feed_forward_norm(x, modulation)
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

    def forward(self, x: Tensor, modulation: Iterator[Tensor], frames: Frames, output_frames: int) -> Tensor:
        """Returns the last `output_frames` frames. Each norm in turn takes one part of `modulation`."""
        *early_layers, last_layer = self.layers
        skips: list[Tensor] = []
        for index, layer in enumerate(early_layers):
            x = layer(x, skips, modulation, frames)
            if index < self.middle:
                skips.append(x)
        x = last_layer(x, skips, modulation, frames, output_frames)
        return self.norm(x, modulation)
