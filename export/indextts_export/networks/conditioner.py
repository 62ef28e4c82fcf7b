"""Defines the conformer and perceiver that sum up a clip's emotion or speaker as a few latents."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_runtime.kernels.operators import split_heads

from .attention import FullAttention, attend
from .layers import FeedForward, TimeConv

KERNEL = 15
POSITIONS = 5000
PERCEIVER_DEPTH = 2
PERCEIVER_HEAD_SIZE = 64


@dataclass(frozen=True)
class ConditionerSize:
    """Holds the dimensions of a conformer and of the perceiver that follows it."""

    features: int
    width: int
    inner: int
    heads: int
    layers: int
    latents: int
    latent_width: int
    latent_inner: int


class PositionAttention(nn.Module):
    """Scores keys by content and by absolute position: the model was trained with no relative shift."""

    def __init__(self, width: int, heads: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width, eps=eps)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.position = nn.Linear(width, width, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(heads, width // heads))
        self.position_bias = nn.Parameter(torch.zeros(heads, width // heads))

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        x = self.norm(x)
        query, key, value = (split_heads(part(x), self.heads) for part in (self.query, self.key, self.value))
        position_keys = split_heads(self.position(positions), self.heads)
        bias = (query + self.position_bias[:, None]) @ position_keys.transpose(2, 3)
        return self.out(attend(query + self.content_bias[:, None], key, value, bias))


class Convolution(nn.Module):
    """Applies a conformer's convolution module, which reads frames on both sides."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.depthwise = TimeConv(width, width, KERNEL, padding=KERNEL // 2, groups=width)
        self.inner_norm = nn.LayerNorm(width)
        self.down = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.depthwise(F.glu(self.up(self.norm(x))))
        return self.down(F.silu(self.inner_norm(x)))


class ConformerLayer(nn.Module):
    """Applies attention, convolution and a feed-forward, each with a residual."""

    def __init__(self, size: ConditionerSize) -> None:
        super().__init__()
        self.attention = PositionAttention(size.width, size.heads)
        self.convolution = Convolution(size.width)
        self.feed_forward = FeedForward(size.width, size.inner, nn.SiLU())
        self.norm = nn.LayerNorm(size.width)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        x = x + self.attention(x, positions)
        x = x + self.convolution(x)
        return self.norm(x + self.feed_forward(x))


class Subsampling(nn.Module):
    """Halves the frame rate. Its hidden layer is the largest tensor of the whole model."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, width, 3, stride=2)
        self.project = nn.Linear(width * ((features - 1) // 2), width)

    def forward(self, features: Tensor) -> Tensor:
        return self.project(F.relu(self.conv(features[:, None])).transpose(1, 2).flatten(2))


class Conformer(nn.Module):
    """Encodes a clip's features at half their frame rate."""

    int8_form = "blockwise"

    def __init__(self, size: ConditionerSize) -> None:
        super().__init__()
        self.scale = size.width**0.5
        self.subsample = Subsampling(size.features, size.width)
        self.positions = nn.Parameter(torch.zeros(1, POSITIONS, size.width))
        self.layers = nn.ModuleList(ConformerLayer(size) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)

    def forward(self, features: Tensor) -> Tensor:
        x = self.subsample(features) * self.scale
        positions = self.positions.narrow(1, 0, x.shape[1])
        for layer in self.layers:
            x = layer(x, positions)
        return self.norm(x)


class PerceiverLayer(nn.Module):
    """Lets the latents attend to themselves and to the clip, and then applies a GEGLU feed-forward."""

    def __init__(self, size: ConditionerSize) -> None:
        super().__init__()
        attention_width = size.heads * PERCEIVER_HEAD_SIZE
        self.query = nn.Linear(size.latent_width, attention_width, bias=False)
        self.key_value = nn.Linear(size.latent_width, 2 * attention_width, bias=False)
        self.attention = FullAttention(size.heads)
        self.out = nn.Linear(attention_width, size.latent_width, bias=False)
        self.up = nn.Linear(size.latent_width, 2 * size.latent_inner)
        self.down = nn.Linear(size.latent_inner, size.latent_width)

    def forward(self, latents: Tensor, clip: Tensor) -> Tensor:
        key, value = self.key_value(torch.cat([latents, clip], dim=1)).chunk(2, dim=-1)
        latents = latents + self.out(self.attention(self.query(latents), key, value))
        hidden, gate = self.up(latents).chunk(2, dim=-1)
        return latents + self.down(hidden * F.gelu(gate))


class Conditioner(nn.Module):
    """Resamples a clip's features, of any length, to a fixed number of latents."""

    def __init__(self, size: ConditionerSize) -> None:
        super().__init__()
        self.conformer = Conformer(size)
        same_width = size.width == size.latent_width
        self.project = nn.Identity() if same_width else nn.Linear(size.width, size.latent_width)
        self.latents = nn.Parameter(torch.zeros(size.latents, size.latent_width))
        self.layers = nn.ModuleList(PerceiverLayer(size) for _ in range(PERCEIVER_DEPTH))
        self.norm = nn.RMSNorm(size.latent_width, eps=1e-24)

    def forward(self, w2v_features: Tensor) -> Tensor:
        clip = self.project(self.conformer(w2v_features))
        latents = self.latents.expand(clip.shape[0], -1, -1)
        for layer in self.layers:
            latents = layer(latents, clip)
        return self.norm(latents)


class EmotionEncoder(nn.Module):
    """Computes a clip's emotion vector, at the talker's width."""

    def __init__(self, size: ConditionerSize, talker_width: int) -> None:
        super().__init__()
        self.conditioner = Conditioner(size)
        self.project = nn.Linear(size.latent_width, talker_width)
        self.mix = nn.Linear(talker_width, talker_width)

    def forward(self, w2v_features: Tensor) -> Tensor:
        return self.mix(self.project(self.conditioner(w2v_features)[:, 0]))


class StyleLatent(nn.Module):
    """Projects the style vector to the one speaker latent of IndexTTS-2.5, in place of a conditioner."""

    def __init__(self, style: int, talker_width: int) -> None:
        super().__init__()
        self.project = nn.Linear(style, talker_width)

    def forward(self, style: Tensor) -> Tensor:
        return self.project(style)[:, None]
