"""Defines Chatterbox's flow encoder: a transformer over speech tokens, then another at twice their rate."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_runtime.kernels.operators import join_heads, split_heads

from .attention import mask_scores
from .conditioner import PositionAttention
from .layers import FeedForward, TimeConv

LAYER_EPS = 1e-12


@dataclass(frozen=True)
class FlowEncoderSize:
    """Holds the dimensions of the flow encoder, which all releases of Chatterbox share."""

    tokens: int = 6561
    width: int = 512
    inner: int = 2048
    heads: int = 8
    token_layers: int = 6
    frame_layers: int = 4
    speaker: int = 192
    mels: int = 80


class RelativeAttention(PositionAttention):
    """Scores keys by content and by their distance from the query, as Transformer-XL does."""

    def forward(self, x: Tensor, distances: Tensor, visible: Tensor) -> Tensor:  # type: ignore[override]
        x = self.norm(x)
        query, key, value = (split_heads(part(x), self.heads) for part in (self.query, self.key, self.value))
        distance_keys = split_heads(self.position(distances), self.heads)
        scale = query.shape[-1] ** -0.5
        by_content = (scale * (query + self.content_bias[:, None])) @ key.transpose(2, 3)
        by_distance = (scale * (query + self.position_bias[:, None])) @ distance_keys.transpose(2, 3)
        scores = mask_scores(by_content + _relative_shift(by_distance), visible)
        return self.out(join_heads(scores.softmax(-1) @ value))


def _relative_shift(scores: Tensor) -> Tensor:
    """Turns a column for each distance, from `length` down to `1 - length`, into a column for each key.

    Query `i` finds key `j` in column `length - i + j`. So reading the same memory as a matrix with one column
    fewer lines the keys up.
    """
    length = scores.shape[2]
    shifted = scores.flatten(2)[:, :, length:].unflatten(2, (length, 2 * length - 1))
    return shifted.narrow(3, 0, length)


class RelativeLayer(nn.Module):
    """Applies relative attention and then a feed-forward, each with a residual."""

    int8_form = "per_channel"
    is_repeated = True

    def __init__(self, size: FlowEncoderSize) -> None:
        super().__init__()
        self.attention = RelativeAttention(size.width, size.heads, LAYER_EPS)
        self.feed_forward = FeedForward(size.width, size.inner, nn.SiLU(), LAYER_EPS)

    def forward(self, x: Tensor, distances: Tensor, visible: Tensor) -> Tensor:
        x = x + self.attention(x, distances, visible)
        return x + self.feed_forward(x)


class RelativeTransformer(nn.ModuleList):
    """Runs its layers in order, with one table of sinusoidal distance embeddings for all of them."""

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        _, length, width = x.shape
        rates = 10000 ** (torch.arange(0, width, 2, device=x.device) / -width)
        angles = (length - torch.arange(2 * length, device=x.device))[:, None] * rates
        distances = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[None]
        for layer in self:
            x = layer(x, distances, visible)
        return x


class InputProjection(nn.Module):
    """Projects and normalises a transformer's input, and scales it by the square root of its width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.project(x)) * x.shape[-1] ** 0.5


class FlowEncoder(nn.Module):
    """Encodes speech tokens and a speaker embedding as the conditions of Chatterbox's flow model."""

    def __init__(self, size: FlowEncoderSize) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.tokens, size.width)
        self.token_entry = InputProjection(size.width)
        self.frame_entry = InputProjection(size.width)
        self.ahead = TimeConv(size.width, size.width, 4)
        self.behind = TimeConv(size.width, size.width, 3)
        self.smooth = TimeConv(size.width, size.width, 5)
        self.token_layers = RelativeTransformer(RelativeLayer(size) for _ in range(size.token_layers))
        self.frame_layers = RelativeTransformer(RelativeLayer(size) for _ in range(size.frame_layers))
        self.norm = nn.LayerNorm(size.width)
        self.mu = nn.Linear(size.width, size.mels)
        self.speaker = nn.Linear(size.speaker, size.mels)

    def forward(self, tokens: Tensor, lengths: Tensor, speaker_embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Takes sequences that are padded at the end. `lengths` counts their real tokens."""
        length = tokens.shape[1]
        visible = torch.arange(length, device=tokens.device) < lengths[:, None]
        # Only one convolution looks ahead, and past a sequence's end it must find zeros.
        x = self.token_entry(self.tokens(tokens)) * visible[:, :, None]
        ahead = F.leaky_relu(self.ahead(F.pad(x, (0, 0, 0, 3))))
        x = self.token_layers(x + self.behind(F.pad(ahead, (0, 0, 2, 0))), visible)

        doubled = torch.stack([x, x], dim=2).flatten(1, 2)
        x = self.frame_entry(self.smooth(F.pad(doubled, (0, 0, 4, 0))))
        visible_frames = torch.arange(2 * length, device=tokens.device) < 2 * lengths[:, None]
        x = self.frame_layers(x, visible_frames)
        return self.mu(self.norm(x)), self.speaker(F.normalize(speaker_embedding, dim=1))
