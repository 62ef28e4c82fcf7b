"""The flow model: a diffusion transformer with a WaveNet head, which moves noise towards a mel.

A sequence is the voice's prompt followed by the target frames. Only the target moves, so the last
transformer layer and the head skip every prompt frame that cannot reach it.

Sequences of different lengths share a batch by ending together. All padding comes first and is masked, so
the head's convolutions see each sequence's true end, and real frames get the result that they get alone.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import FullAttention, Rotary

TIME_FREQUENCIES = 128
ROTARY_BASE = 10000.0


@dataclass(frozen=True)
class FlowSize:
    mels: int
    condition: int
    style: int
    width: int
    inner: int
    heads: int
    layers: int
    wavenet_layers: int
    wavenet_kernel: int
    wavenet_dilation: int

    @property
    def merged(self) -> int:
        """Width of a frame's inputs side by side: noisy mel, prompt mel, condition, style."""
        return 2 * self.mels + self.width + self.style


def last(x: Tensor, frames: int) -> Tensor:
    return x.narrow(1, x.shape[1] - frames, frames)


@dataclass(frozen=True)
class Places:
    """Each frame's rotary angles, and whether it is real."""

    cos: Tensor
    sin: Tensor
    visible: Tensor


class FlowContext(nn.Module):
    """The part of the transformer's input that is the same at every step, with and without conditioning."""

    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        self.mels = size.mels
        self.condition = nn.Linear(size.condition, size.width)
        self.merge = nn.Linear(size.merged, size.width)

    def forward(
        self, prompt_mel: Tensor, prompt_condition: Tensor, condition: Tensor, style: Tensor
    ) -> Tensor:
        mel = F.pad(prompt_mel, (0, 0, 0, condition.shape[1]))
        condition = self.condition(torch.cat([prompt_condition, condition], dim=1))
        conditioned = torch.cat([mel, condition, style[:, None].expand(-1, mel.shape[1], -1)], dim=2)
        # Guidance zeroes the inputs, not their projections, so the condition's bias stays.
        blank = F.pad(self.condition.bias, (self.mels, style.shape[1])).expand_as(conditioned)
        both = torch.stack([conditioned, blank], dim=1)
        return F.linear(both, self.merge.weight[:, self.mels :], self.merge.bias)


class TimeEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.zeros(TIME_FREQUENCIES))
        self.up = nn.Linear(2 * TIME_FREQUENCIES, width)
        self.down = nn.Linear(width, width)

    def forward(self, time: Tensor) -> Tensor:
        angles = 1000 * time[:, None] * self.frequencies
        return self.down(F.silu(self.up(torch.cat([angles.cos(), angles.sin()], dim=1))))


class AdaptiveRMSNorm(nn.Module):
    int8_form = None  # It runs on one row, and its error would reach every frame.

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.modulation = nn.Linear(width, 2 * width)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.modulation(time)[:, None].chunk(2, dim=2)
        return self.norm(x) * scale + shift


class DiTBlock(nn.Module):
    int8_form = "rows"

    def __init__(self, size: FlowSize, takes_skip: bool) -> None:
        super().__init__()
        self.skip = nn.Linear(2 * size.width, size.width) if takes_skip else None
        self.attention_norm = AdaptiveRMSNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width, bias=False)
        self.rotary = Rotary(size.heads)
        self.attention = FullAttention(size.heads)
        self.out = nn.Linear(size.width, size.width, bias=False)
        self.feed_forward_norm = AdaptiveRMSNorm(size.width)
        self.gate = nn.Linear(size.width, size.inner, bias=False)
        self.up = nn.Linear(size.width, size.inner, bias=False)
        self.down = nn.Linear(size.inner, size.width, bias=False)

    def forward(
        self, x: Tensor, skips: list[Tensor], time: Tensor, places: Places, wanted: int | None
    ) -> Tensor:
        """With `wanted`, only that many frames at the end are computed and returned."""
        if self.skip is not None:
            x = self.skip(torch.cat([x, skips.pop()], dim=2))
        query, key, value = self.qkv(self.attention_norm(x, time)).chunk(3, dim=2)
        query, key = (self.rotary(part, places.cos, places.sin) for part in (query, key))
        if wanted is not None:
            x, query = last(x, wanted), last(query, wanted)
        x = x + self.out(self.attention(query, key, value, places.visible))
        hidden = self.feed_forward_norm(x, time)
        return x + self.down(F.silu(self.gate(hidden)) * self.up(hidden))


class DiT(nn.Module):
    """U-shaped: each layer of the second half also takes the output of its mirror image in the first."""

    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        self.middle = size.layers // 2
        self.head_size = size.width // size.heads
        self.layers = nn.ModuleList(DiTBlock(size, i > self.middle) for i in range(size.layers))
        self.norm = AdaptiveRMSNorm(size.width)

    def forward(self, x: Tensor, time: Tensor, wanted: int, padding: Tensor) -> Tensor:
        positions = torch.arange(x.shape[1], device=x.device) - padding[:, None]
        exponents = torch.arange(0, self.head_size, 2, device=x.device) / self.head_size
        angles = positions[:, :, None] * (1 / ROTARY_BASE**exponents)
        places = Places(angles.cos(), angles.sin(), positions >= 0)
        skips: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            x = layer(x, skips, time, places, wanted if index == len(self.layers) - 1 else None)
            if index < self.middle:
                skips.append(x)
        return self.norm(x, time)


class WaveNet(nn.Module):
    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        width, count = size.width, size.wavenet_layers
        dilations = [size.wavenet_dilation**i for i in range(count)]
        self.reaches = [dilation * (size.wavenet_kernel // 2) for dilation in dilations]
        self.time = nn.Linear(width, 2 * width * count)
        self.gates = nn.ModuleList(
            nn.Conv1d(width, 2 * width, size.wavenet_kernel, dilation=dilation) for dilation in dilations
        )
        # Each layer yields a residual and a share of the result. The last needs no residual.
        self.mixes = nn.ModuleList(nn.Conv1d(width, width * min(2, count - i), 1) for i in range(count))

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        shifts = self.time(time)[:, :, None].chunk(len(self.gates), dim=1)
        shares = []
        for gate, mix, reach, shift in zip(self.gates, self.mixes, self.reaches, shifts, strict=True):
            signal, opening = (gate(F.pad(x, (reach, reach), mode="reflect")) + shift).chunk(2, dim=1)
            *residual, share = mix(signal.tanh() * opening.sigmoid()).split(x.shape[1], dim=1)
            x = sum(residual, start=x)
            shares.append(share)
        return sum(shares[1:], start=shares[0]).transpose(1, 2)


class FlowEstimator(nn.Module):
    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        self.merge = nn.Linear(size.merged, size.width, bias=False)
        self.time = TimeEmbedding(size.width)
        self.transformer = DiT(size)
        self.skip = nn.Linear(size.width + size.mels, size.width)
        self.wavenet_time = TimeEmbedding(size.width)
        self.wavenet_in = nn.Linear(size.width, size.width)
        self.wavenet = WaveNet(size)
        self.bypass = nn.Linear(size.width, size.width)
        self.norm = nn.LayerNorm(size.width, eps=1e-6, elementwise_affine=False)
        self.modulation = nn.Linear(size.width, 2 * size.width)
        self.project = nn.Linear(size.width, size.width)
        self.to_mel = nn.Linear(size.width, size.mels)
        self.halo = sum(self.wavenet.reaches)

    def forward(self, mel: Tensor, context: Tensor, time: Tensor, padding: Tensor) -> Tensor:
        """The velocity of the target frames `mel`. The prompt must be at least as long as the halo."""
        _, frames, mels = mel.shape
        embedded = self.time(time)
        moving = F.linear(mel, self.merge.weight[:, :mels].to(mel.dtype))
        x = context + F.pad(moving, (0, 0, context.shape[1] - frames, 0))
        x = self.transformer(x, embedded, frames + self.halo, padding)
        x = self.skip(torch.cat([x, F.pad(mel, (0, 0, self.halo, 0))], dim=2))
        x = last(self.wavenet(self.wavenet_in(x), self.wavenet_time(time)) + self.bypass(x), frames)
        shift, scale = self.modulation(F.silu(embedded))[:, None].chunk(2, dim=2)
        return self.to_mel(self.project(self.norm(x) * (1 + scale) + shift))


class FlowStep(nn.Module):
    """One Euler step: the guidance branches share a batch, and their velocities are mixed by `weights`."""

    def __init__(self, size: FlowSize) -> None:
        super().__init__()
        self.estimator = FlowEstimator(size)

    def forward(
        self, mel: Tensor, context: Tensor, time: Tensor, weights: Tensor, padding: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`context` is [batch, branches, padding + prompt + frames, width], and `weights` [batch, branches].

        A target that is shorter than `mel` has zeros before it, as the prompt's frames do not move.
        """
        batch, branches = weights.shape
        mels, times, paddings = (
            x[:, None].expand(batch, branches, *x.shape[1:]).flatten(0, 1) for x in (mel, time, padding)
        )
        velocity = self.estimator(mels, context.flatten(0, 1), times, paddings).unflatten(0, weights.shape)
        return mel + (weights[:, :, None, None] * velocity).sum(1), velocity
